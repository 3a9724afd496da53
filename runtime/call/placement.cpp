#include "runtime/call/placement.hpp"

#include <algorithm>
#include <charconv>

#include "runtime/arrays/array.hpp"
#include "runtime/cuda/gpu.hpp"
#include "runtime/host/system.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

std::optional<int> numberAfter(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return std::nullopt;
  int number = -1;
  const char* end = std::from_chars(text.begin() + prefix.size(), text.end(), number).ptr;
  return end == text.end() && number >= 0 ? std::optional(number) : std::nullopt;
}

gridfuse_device firstWorkingDevice() {
  int count = 1;
  for (int index = 0; index < count; ++index) {
    try {
      count = gpuCount();
      Gpu::get(index);
      return gridfuse_cuda(index);
    } catch (const Error&) {
      continue;
    }
  }
  return gridfuse_cpu();
}

}  // namespace

Placement::Placement(const char* name) {
  if (name == nullptr) return;
  const std::string_view text(name);
  index_ = numberAfter("cuda:", text);
  if (text == "cuda" || index_) {
    rule_ = Rule::Cuda;
  } else if (text == "cpu") {
    rule_ = Rule::Cpu;
  } else if (text == "auto") {
    rule_ = Rule::Auto;
  } else if (text == "interpreter") {
    rule_ = Rule::Interpreter;
  } else {
    reject(ErrorKind::Device, "unknown device '{}'; use auto, cpu, cuda, cuda:N or interpreter",
           text);
  }
}

gridfuse_device Placement::apply(gridfuse_device arrays) const {
  if (rule_ == Rule::Auto) {
    if (isGpu(arrays)) return arrays;
    static const gridfuse_device kBest = firstWorkingDevice();
    return kBest;
  }
  const gridfuse_device device =
      rule_ == Rule::Cuda ? gridfuse_cuda(index_.value_or(arrays.index)) : gridfuse_cpu();
  if (isGpu(arrays) && arrays != device) {
    reject(ErrorKind::Call, "an array is on {}, but the program was loaded for the device {}",
           nameOf(arrays), nameOf(device));
  }
  return device;
}

Machine machineOf(gridfuse_device device) {
  return isGpu(device) ? Gpu::get(device.index).info().machine : hostMachine();
}

Machine parseArch(std::string_view arch) {
  const auto* host = std::ranges::find(kHostMachines, arch, &Machine::arch);
  if (host != kHostMachines.end()) return *host;
  const int capability = numberAfter("sm_", arch).value_or(0);
  if (capability < kOldestCapability || capability > 999) {
    reject(ErrorKind::Device,
           "unknown architecture '{}'; use x86-64, x86-64-v3, x86-64-v4, or sm_{} or later", arch,
           kOldestCapability);
  }
  return {.kind = DeviceKind::Cuda, .computeCapability = capability};
}

}  // namespace gridfuse
