#include "runtime/cuda/gpu.hpp"

#include <utility>

#include "runtime/host/memory.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

using cuda::check;
using cuda::driver;

constexpr int kMaxGpus = 64;
constexpr unsigned long long kDefaultStreamId = ~0ULL;

cuda::Device deviceAt(int index) {
  if (const int count = gpuCount(); index < 0 || index >= count) {
    reject(ErrorKind::Device, "there is no GPU cuda:{}; this machine has {}", index, count);
  }
  cuda::Device device = 0;
  check(driver().device(&device, index), "find the GPU");
  return device;
}

}  // namespace

int driverVersion() {
  int version = 0;
  check(driver().driverVersion(&version), "query the driver");
  return version;
}

int gpuCount() {
  int count = 0;
  check(driver().deviceCount(&count), "count the GPUs");
  return std::min(count, kMaxGpus);
}

GpuInfo describeGpu(int index) {
  const cuda::Device device = deviceAt(index);
  const auto attribute = [&](int which) {
    int value = 0;
    check(driver().deviceAttribute(&value, which, device), "query the GPU");
    return value;
  };
  std::array<char, 256> name{};
  check(driver().deviceName(name.data(), name.size() - 1, device), "query the GPU");
  std::size_t memory = 0;
  check(driver().deviceMemory(&memory, device), "query the GPU");
  Machine machine{DeviceKind::Cuda};
  machine.computeCapability =
      10 * attribute(cuda::kComputeCapabilityMajor) + attribute(cuda::kComputeCapabilityMinor);
  return {name.data(), machine, attribute(cuda::kMultiprocessorCount),
          static_cast<std::int64_t>(memory), attribute(cuda::kHasMemoryPools) != 0};
}

Gpu& Gpu::get(int index) {
  static constinit std::array<std::atomic<Gpu*>, kMaxGpus> gpus{};
  static constinit std::mutex mutex;
  if (index >= 0 && index < kMaxGpus) {
    if (Gpu* gpu = gpus[index].load(std::memory_order_acquire)) return *gpu;
  }
  deviceAt(index);
  const std::lock_guard lock(mutex);
  if (gpus[index] == nullptr) gpus[index] = new Gpu(index);
  return *gpus[index];
}

Gpu::Gpu(int index) : index_(index), info_(describeGpu(index)) {
  if (info_.machine.computeCapability < kOldestCapability) {
    reject(ErrorKind::Device, "the GPU {} is {}, and gridfuse needs sm_{} or later", info_.name,
           info_.machine.arch(), kOldestCapability);
  }
  // Code for earlier GPUs is in a PTX that any driver with our calls can read.
  if (info_.machine.computeCapability >= 90 && driverVersion() < 12010) {
    reject(ErrorKind::Device, "the GPU {} needs a driver for CUDA 12.1 or later", info_.name);
  }
  const cuda::Device device = deviceAt(index);
  const OutsideCapture outside;
  check(driver().retainContext(&context_, device), "start the GPU");
  try {
    if (info_.hasPools) createPool();
  } catch (...) {
    if (pool_ != nullptr) driver().destroyPool(pool_);
    driver().releaseContext(device);
    throw;
  }
}

void Gpu::createPool() {
  const GpuScope scope(*this);
  const cuda::PoolProperties properties{.device = index_};
  check(driver().createPool(&pool_, &properties), "create a pool of GPU memory");
  // By default a pool gives all its memory back at each wait. Other libraries need some too.
  std::uint64_t kept = info_.memory / 4;
  check(driver().setPoolAttribute(pool_, cuda::kPoolReleaseThreshold, &kept),
        "create a pool of GPU memory");
}

Bits Gpu::allocate(std::int64_t bytes, cuda::Stream stream) const {
  if (bytes == 0) return 0;
  if (bytes < 0 || bytes > info_.memory) outOfMemory(bytes, "the GPU");
  cuda::Address address = 0;
  if (!info_.hasPools) refuseCapture(stream, "to free memory, since this GPU has no memory pools");
  const cuda::Result result = info_.hasPools ? driver().allocate(&address, bytes, pool_, stream)
                                             : driver().allocateNow(&address, bytes);
  if (result == cuda::kOutOfMemory) outOfMemory(bytes, "the GPU");
  check(result, "allocate GPU memory");
  return address;
}

void Gpu::free(Bits address, cuda::Stream stream) const noexcept {
  if (address == 0) return;
  if (info_.hasPools) {
    driver().free(address, stream);
  } else {
    driver().synchronize(stream);
    driver().freeNow(address);
  }
}

void Gpu::retire(cuda::Module module) {
  const std::lock_guard lock(mutex_);
  retired_.push_back(module);
}

void Gpu::retire(cuda::Address block) {
  const std::lock_guard lock(mutex_);
  retiredBlocks_.push_back(block);
}

void Gpu::unloadRetired() {
  const OutsideCapture outside;
  std::unique_lock lock(mutex_);
  const std::vector<cuda::Module> modules = std::exchange(retired_, {});
  const std::vector<cuda::Address> blocks = std::exchange(retiredBlocks_, {});
  lock.unlock();
  for (cuda::Module module : modules) driver().unloadModule(module);
  for (const cuda::Address block : blocks) driver().freeNow(block);
}

Bits Gpu::findCounters(unsigned long long stream) const {
  for (const Counters& counters : std::span(counters_).first(counterCount_)) {
    if (counters.stream == stream) return counters.address;
  }
  return 0;
}

Bits Gpu::counters(cuda::Stream stream) {
  // A handle may be reused while its old stream still runs, but an id never is.
  unsigned long long id = kDefaultStreamId;
  if (stream != nullptr) check(driver().streamId(stream, &id), "use the CUDA stream");
  if (const Bits address = findCounters(id)) return address;
  const std::lock_guard lock(mutex_);
  if (const Bits address = findCounters(id); address != 0 || counterCount_ == counters_.size()) {
    return address;
  }
  // Not from the pool, which would then hold a large block for a caller with its own allocator.
  const OutsideCapture outside;
  cuda::Address address = 0;
  check(driver().allocateNow(&address, Plan::kCounters * sizeof(std::uint32_t)),
        "allocate GPU memory");
  const cuda::Result result = driver().fill(address, 0, Plan::kCounters, stream);
  if (result != cuda::kSuccess) driver().freeNow(address);
  check(result, "clear GPU memory");
  counters_[counterCount_] = {id, address};
  ++counterCount_;
  return address;
}

GpuScope::GpuScope(const Gpu& gpu) {
  cuda::Context current = nullptr;
  if (driver().currentContext(&current) == cuda::kSuccess && current == gpu.context()) return;
  check(driver().pushContext(gpu.context()), "use the GPU");
  pushed_ = true;
}

GpuScope::~GpuScope() {
  cuda::Context popped = nullptr;
  if (pushed_) driver().popContext(&popped);
}

OutsideCapture::OutsideCapture() { check(driver().exchangeCaptureMode(&mode_), "use the GPU"); }
OutsideCapture::~OutsideCapture() { driver().exchangeCaptureMode(&mode_); }

bool isCapturing(cuda::Stream stream) {
  if (stream == nullptr) return false;  // the default stream cannot be captured
  int status = 0;
  check(driver().isCapturing(stream, &status), "use the CUDA stream");
  return status != 0;
}

void refuseCapture(cuda::Stream stream, const char* why) {
  if (!isCapturing(stream)) return;
  reject(ErrorKind::Call, "this call cannot be captured in a CUDA graph: it waits for the GPU {}",
         why);
}

void synchronize(cuda::Stream stream) { check(driver().synchronize(stream), "finish GPU work"); }

void writeWords(Bits address, std::span<const std::uint32_t> words, cuda::Stream stream) {
  for (const std::uint32_t word : words) {
    check(driver().fill(address, word, 1, stream), "write GPU memory");
    address += sizeof word;
  }
}

GpuEvent::GpuEvent(cuda::Stream stream, unsigned flags) {
  cuda::Event event = nullptr;
  check(driver().createEvent(&event, flags), "create a CUDA event");
  event_.reset(event);
  check(driver().recordEvent(event, stream), "record a CUDA event");
}

double GpuEvent::secondsSince(const GpuEvent& earlier) const {
  float milliseconds = 0;
  check(driver().elapsedTime(&milliseconds, earlier.get(), get()), "time GPU work");
  return milliseconds * 1e-3;
}

}  // namespace gridfuse
