#include <cstring>
#include <optional>

#include "runtime/host/memory.hpp"
#include "runtime/plans/steps.hpp"

namespace gridfuse {
namespace {

using cuda::check;
using cuda::driver;

/// Times launches with events, which it reads in batches so that the GPU seldom idles.
class LaunchTimer {
 public:
  explicit LaunchTimer(const Run& run) : run_(run), origin_(run.stream) {}

  template <class Start>
  void time(const Launch& launch, const Start& start) {
    constexpr std::size_t kBatch = 512;
    GpuEvent before(run_.stream);
    start();
    pending_.push_back({launch.kernel, static_cast<std::int64_t>(run_.registers[launch.bytes]),
                        std::move(before), GpuEvent(run_.stream)});
    if (pending_.size() == kBatch) flush();
  }

  void flush() {
    synchronize(run_.stream);
    for (const Timed& timed : pending_) {
      run_.profile->add(run_.executable.plan, timed.kernel, timed.bytes,
                        timed.before.secondsSince(origin_), timed.after.secondsSince(timed.before));
    }
    pending_.clear();
  }

 private:
  struct Timed {
    int kernel;
    std::int64_t bytes;
    GpuEvent before, after;
  };

  const Run& run_;
  GpuEvent origin_;
  std::vector<Timed> pending_;
};

/// Scratch memory from the caller's allocator, or from our pool.
class GpuMemory {
 public:
  explicit GpuMemory(const Run& run) : run_(run), gpu_(Gpu::get(run.executable.device.index)) {}

  [[nodiscard]] Gpu& gpu() const { return gpu_; }

  Bits allocateBlock(std::int64_t bytes) {
    const gridfuse_device device = run_.executable.device;
    if (!isCallers() || bytes < 0 || bytes > gpu_.info().memory) {
      return gpu_.allocate(bytes, run_.stream);
    }
    const void* block = run_.hooks.call(&gridfuse_callbacks::allocate_scratch, device,
                                        static_cast<std::size_t>(bytes));
    if (block == nullptr) outOfMemory(bytes, "the GPU");
    return addressOf(block);
  }

  void freeBlock(Bits address) {
    if (!isCallers()) return gpu_.free(address, run_.stream);
    run_.hooks.call(&gridfuse_callbacks::free_scratch, pointerTo(address));
  }

 private:
  [[nodiscard]] bool isCallers() const {
    return run_.hooks->allocate_scratch != nullptr && run_.hooks->free_scratch != nullptr;
  }

  const Run& run_;
  Gpu& gpu_;
};

class GpuQueue : public GpuMemory {
 public:
  explicit GpuQueue(const Run& run)
      : GpuMemory(run),
        run_(run),
        plan_(run.executable.plan),
        isCapturing_(isCapturing(run.stream)),
        parameters_(run.workspace.make<Bits>(run.executable.mostParameters + 1)),
        own_(*this, run.workspace) {
    if (run.executable.fetches) refuseCapture(run.stream, "to test a run-time condition");
    if (plan_.errorRecord != Plan::kNoRegister) {
      refuseCapture(run.stream, "to report an index or assertion that could not be proved");
      record_ = run.registers[plan_.errorRecord] = zeros(sizeof(ErrorRecord));
    }
    if (plan_.counters != Plan::kNoRegister) run.registers[plan_.counters] = counters();
    if (plan_.constantsAddress != Plan::kNoRegister) {
      run.registers[plan_.constantsAddress] =
          run.executable.gpuConstants.address(gpu(), isCapturing_);
    }
    if (run.profile != nullptr) timer_.emplace(run);
  }

  void copy(Bits to, Bits from, std::int64_t bytes) const {
    check(driver().copy(to, from, bytes, run_.stream), "copy GPU memory");
  }

  Bits fetch(Type type, Bits address) {
    Bits element = 0;
    run_.hooks.beforeBlocking();
    download(&element, address, bytesOf(type));
    awaitErrors();
    return Scalar::load(type, &element).bits;
  }

  void launch(const Launch& launch, std::size_t step) {
    const GpuKernel* kernel = run_.executable.gpuKernel(launch.kernel);
    if (kernel == nullptr) kernel = load(launch, step);
    if (isCapturing_) kernel->keepLoaded();
    const std::span parameters(parameters_, launch.parameters.size());
    std::ranges::transform(launch.parameters, parameters_,
                           [&](Register which) { return run_.registers[which]; });
    Bits indirect = 0;
    if (parameters.size() > KernelCode::kMaxDirectParameters) indirect = upload(parameters);
    const auto start = [&] {
      kernel->launch(static_cast<std::int64_t>(run_.registers[launch.groups]),
                     indirect != 0 ? &indirect : parameters_, run_.stream);
    };
    if (timer_) {
      timer_->time(launch, start);
    } else {
      start();
    }
    own_.free(indirect);
  }

  void finish() {
    if (record_ != 0) awaitErrors();
    if (timer_) timer_->flush();
  }

 private:
  Bits zeros(std::int64_t bytes) {
    const Bits address = own_.allocate(bytes);
    check(driver().fill(address, 0, bytes / 4, run_.stream), "clear GPU memory");
    return address;
  }

  /// A graph may be replayed on any stream, so it clears counters of its own.
  Bits counters() {
    const Bits shared = isCapturing_ ? 0 : gpu().counters(run_.stream);
    return shared != 0 ? shared : zeros(Plan::kCounters * sizeof(std::uint32_t));
  }

  const GpuKernel* load(const Launch& launch, std::size_t step) {
    run_.hooks.beforeBlocking();
    const Stopwatch clock;
    if (!isCapturing_) gpu().unloadRetired();
    run_.executable.loadGpuKernels(step, run_.registers);
    if (run_.profile != nullptr) run_.profile->compile_seconds += clock.seconds();
    return run_.executable.gpuKernel(launch.kernel);
  }

  Bits upload(std::span<const Bits> values) {
    const Bits address = own_.allocate(static_cast<std::int64_t>(values.size_bytes()));
    if (isCapturing_) {
      std::vector<std::uint32_t> words(2 * values.size());
      std::memcpy(words.data(), values.data(), values.size_bytes());
      writeWords(address, words, run_.stream);
    } else {
      // The driver has read pageable memory by the time that it returns.
      check(driver().upload(address, values.data(), values.size_bytes(), run_.stream),
            "copy a kernel's parameters");
    }
    return address;
  }

  void download(void* to, Bits from, std::size_t bytes) const {
    check(driver().download(to, from, bytes, run_.stream), "read GPU memory");
  }

  void awaitErrors() {
    ErrorRecord record{};
    run_.hooks.beforeBlocking();
    if (record_ != 0) download(record.data(), record_, sizeof record);
    synchronize(run_.stream);
    throwIfFailed(plan_, record);
  }

  const Run& run_;
  const Plan& plan_;
  bool isCapturing_;
  Bits* parameters_;
  Scratch<GpuMemory> own_;
  Bits record_ = 0;
  std::optional<LaunchTimer> timer_;
};

}  // namespace

void runOnGpu(const Run& run) {
  GpuQueue queue(run);
  runSteps(run, queue);
}

}  // namespace gridfuse
