#include "runtime/cuda/kernel.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

using cuda::check;
using cuda::driver;

constexpr unsigned kSharedBytesWithoutOptIn = 48 << 10;

cuda::Module assemble(const KernelCode& code) {
  std::array<char, 1024> log{};
  std::array options{cuda::kJitErrorLog, cuda::kJitErrorLogBytes};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes this number in place of a pointer.
  std::array<void*, 2> values{log.data(), reinterpret_cast<void*>(log.size() - 1)};
  cuda::Module module = nullptr;
  const cuda::Result result = driver().loadModule(&module, code.image.c_str(), options.size(),
                                                  options.data(), values.data());
  if (result != cuda::kSuccess) {
    const char* separator = log[0] == 0 ? "" : ": ";
    cuda::fail(result,
               fmt::format("load the kernel {}{}{}", code.name, separator, log.data()).c_str());
  }
  return module;
}

}  // namespace

GpuKernel::GpuKernel(Gpu& gpu, const KernelCode& code)
    : module_(nullptr, Retire{&gpu}),
      lanes_(code.lanes),
      sharedBytes_(code.tileBytes),
      cooperative_(code.cooperative) {
  const GpuScope scope(gpu);
  const OutsideCapture outside;
  module_.reset(assemble(code));
  check(driver().findFunction(&function_, module_.get(), code.name.c_str()), "load a kernel");
  if (sharedBytes_ > kSharedBytesWithoutOptIn) {
    check(driver().setFunctionAttribute(function_, cuda::kMaxDynamicSharedBytes,
                                        static_cast<int>(sharedBytes_)),
          "give a kernel its shared memory");
  }
  if (code.persistent) {
    int each = 0;
    check(driver().occupancy(&each, function_, code.lanes, sharedBytes_), "size a launch");
    residentGroups_ = std::max(1, each * gpu.info().multiprocessors);
  }
}

GpuKernel::~GpuKernel() {
  if (isKept_) std::ignore = module_.release();
}

void GpuKernel::launch(std::int64_t groups, void* parameter, cuda::Stream stream) const {
  if (residentGroups_ != 0) groups = std::min<std::int64_t>(groups, residentGroups_);
  if (cooperative_) {
    return check(driver().launchCooperative(function_, static_cast<unsigned>(groups), 1, 1, lanes_,
                                            1, 1, sharedBytes_, stream, &parameter),
                 "launch a kernel");
  }
  if (groups > std::numeric_limits<std::int32_t>::max()) {
    reject(ErrorKind::Call, "a kernel needs {} blocks, more than a GPU can launch", groups);
  }
  check(driver().launch(function_, static_cast<unsigned>(groups), 1, 1, lanes_, 1, 1, sharedBytes_,
                        stream, &parameter, nullptr),
        "launch a kernel");
}

}  // namespace gridfuse
