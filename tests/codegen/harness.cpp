#include "tests/codegen/harness.hpp"

#include <cuda.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "codegen/codegen.hpp"
#include "runtime/host/host_code.hpp"

namespace gridfuse::test {
namespace {

/// Memory that ends where an unmapped page begins.
class GuardedBytes {
 public:
  explicit GuardedBytes(std::size_t size)
      : size_(size),
        mapped_((size + kPage - 1) / kPage * kPage + kPage),
        pages_(static_cast<char*>(
            mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    mprotect(data() + size, kPage, PROT_NONE);
  }
  ~GuardedBytes() { munmap(pages_, mapped_); }
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;

  [[nodiscard]] char* data() const { return pages_ + mapped_ - kPage - size_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  static constexpr std::size_t kPage = 4096;
  std::size_t size_, mapped_;
  char* pages_;
};

/// By the position of the parameter that holds their address.
using Arrays = std::map<int, GuardedBytes>;

void runOnHost(const KernelCode& code, int groups, std::vector<Bits> parameters, Arrays& arrays) {
  for (auto& [position, bytes] : arrays)
    parameters[position] = reinterpret_cast<Bits>(bytes.data());
  const GuardedBytes tile(code.tileBytes);
  const HostCode loaded(code);
  loaded.entry()(parameters.data(), 0, groups / 2, tile.data());
  loaded.entry()(parameters.data(), groups / 2, groups, tile.data());
}

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  throw std::runtime_error(text);
}

CUdeviceptr upload(const void* data, std::size_t size) {
  CUdeviceptr address = 0;
  check(cuMemAlloc(&address, size));
  check(cuMemcpyHtoDAsync(address, data, size, nullptr));
  return address;
}

void runOnGpu(const KernelCode& code, int groups, std::vector<Bits> parameters, Arrays& arrays) {
  static CUcontext context = [] {
    CUcontext primary = nullptr;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&primary, 0));
    return primary;
  }();
  check(cuCtxSetCurrent(context));
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  check(cuModuleLoadDataEx(&module, code.image.c_str(), 0, nullptr, nullptr));
  check(cuModuleGetFunction(&function, module, code.name.c_str()));

  for (auto& [position, bytes] : arrays) parameters[position] = upload(bytes.data(), bytes.size());
  parameters.resize(std::max<std::size_t>(1, parameters.size()));
  CUdeviceptr table = upload(parameters.data(), parameters.size() * sizeof(Bits));
  void* argument = parameters.data();
  if (parameters.size() > KernelCode::kMaxDirectParameters) argument = &table;
  const auto shared = static_cast<unsigned>(code.tileBytes);
  check(code.cooperative ? cuLaunchCooperativeKernel(function, groups, 1, 1, code.lanes, 1, 1,
                                                     shared, nullptr, &argument)
                         : cuLaunchKernel(function, groups, 1, 1, code.lanes, 1, 1, shared, nullptr,
                                          &argument, nullptr));
  for (auto& [position, bytes] : arrays) {
    check(cuMemcpyDtoHAsync(bytes.data(), parameters[position], bytes.size(), nullptr));
    check(cuStreamSynchronize(nullptr));
    check(cuMemFree(parameters[position]));
  }
  check(cuMemFree(table));
  check(cuModuleUnload(module));
}

}  // namespace

TestKernel::TestKernel(const Machine& machine, int lanes)
    : kernel{.name = "test", .lanes = lanes, .group = symbol(Type::I32, "group", {0, 1 << 20})},
      machine_(machine) {}

Buffer* TestKernel::array(Type type, Elements elements) {
  Buffer* buffer = local(Place::Global, type, 1);
  buffer->parameter = static_cast<int>(parameters_.size());
  kernel.parameters.emplace_back();
  parameters_.push_back(0);
  contents_[buffer] = std::move(elements);
  return buffer;
}

Buffer* TestKernel::input(Type type, Elements elements) {
  Buffer* buffer = array(type, std::move(elements));
  buffer->readOnly = true;
  return buffer;
}

Buffer* TestKernel::local(Place place, Type type, std::int64_t count, bool varying) {
  Buffer* buffer = Arena::current().keep(Buffer{.name = "b" + std::to_string(kernel.buffers.size()),
                                                .type = type,
                                                .place = place,
                                                .count = count,
                                                .varying = varying});
  kernel.buffers.push_back(buffer);
  return buffer;
}

Expr TestKernel::number(Scalar value) {
  parameters_.push_back(value.bits);
  return kernel.parameters.emplace_back(symbol(value.type, "number"));
}

Access TestKernel::across(const Buffer* buffer, Expr offset, std::int64_t stride, Expr mask) const {
  const Expr step = constant(Scalar::ofInt(offset.type(), stride));
  if (!machine_.isGpu()) return {buffer, offset, step, mask};
  return at(buffer, cast(offset.type(), lane(kernel.lanes)) * step + offset, mask);
}

Access TestKernel::own(const Buffer* buffer) const {
  return across(buffer, kernel.group * i32(kernel.lanes));
}

std::string TestKernel::dump(std::string_view stage) const {
  std::string result;
  const auto keep = [&](std::string_view name, const std::string& text) {
    if (name == stage) result = text;
  };
  generateCode({kernel}, machine_, {.dump = keep, .verify = true});
  return result;
}

void TestKernel::run(int groups) {
  const KernelCode code = generateCode({kernel}, machine_, {.verify = true}).at(0);
  Arrays arrays;
  for (const auto& [buffer, elements] : contents_) {
    const int size = bytesOf(buffer->type);
    char* data = arrays.try_emplace(buffer->parameter, elements.size() * size).first->second.data();
    for (const Bits element : elements) {
      Scalar{buffer->type, element}.store(data);
      data += size;
    }
  }
  (machine_.isGpu() ? runOnGpu : runOnHost)(code, groups, parameters_, arrays);
  for (auto& [buffer, elements] : contents_) {
    const char* data = arrays.at(buffer->parameter).data();
    for (Bits& element : elements) {
      element = Scalar::load(buffer->type, data).bits;
      data += bytesOf(buffer->type);
    }
  }
}

void MachineTest::SetUp() {
  const int available = __builtin_cpu_supports("x86-64-v4")   ? 64
                        : __builtin_cpu_supports("x86-64-v3") ? 32
                                                              : 16;
  if (GetParam().vectorBytes > available) GTEST_SKIP() << "this CPU is not " << GetParam().arch();
}

std::string nameOfMachine(const testing::TestParamInfo<Machine>& info) {
  std::string name = info.param.arch();
  std::ranges::replace(name, '-', '_');
  return name;
}

std::vector<Type> allTypes() {
  std::vector<Type> types;
  for (int type = 0; type < kRealTypeCount; ++type) types.push_back(static_cast<Type>(type));
  return types;
}

Access at(const Buffer* buffer, Expr offset, Expr mask) {
  return {buffer, offset, constant(offset.type(), 0), mask};
}

Elements counting(Type type, std::int64_t count, std::int64_t first) {
  Elements elements;
  for (std::int64_t value = first; value < first + count; ++value) {
    elements.push_back(Scalar::ofInt(type, type == Type::Bool ? value % 3 : value).bits);
  }
  return elements;
}

bool isSame(Type type, Bits a, Bits b) {
  return a == b || (std::isnan(Scalar{type, a}.asFloat()) && std::isnan(Scalar{type, b}.asFloat()));
}

}  // namespace gridfuse::test
