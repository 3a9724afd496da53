#include <optional>

#include "runtime/host/memory.hpp"
#include "runtime/host/system.hpp"
#include "runtime/host/workers.hpp"
#include "runtime/plans/steps.hpp"

namespace gridfuse {
namespace {

constexpr std::int64_t kBriefNanoseconds = 5'000;
constexpr std::int64_t kSliceNanoseconds = 50'000'000;

/// Clearing these for each call would cost more than a small one does.
alignas(kHostAlignment) thread_local std::uint32_t counters[Plan::kCounters];

class HostQueue {
 public:
  explicit HostQueue(const Run& run)
      : run_(run),
        plan_(run.executable.plan),
        parameters_(run.workspace.make<Bits>(run.executable.mostParameters)) {
    if (plan_.errorRecord != Plan::kNoRegister) {
      run.registers[plan_.errorRecord] = addressOf(&record_);
    }
    if (plan_.counters != Plan::kNoRegister) run.registers[plan_.counters] = addressOf(counters);
    if (plan_.constantsAddress != Plan::kNoRegister) {
      run.registers[plan_.constantsAddress] = addressOf(plan_.constants.data());
    }
    if (run.profile != nullptr) clock_.emplace();
  }
  ~HostQueue() {
    if (tile_ != nullptr) freeHost(tile_);
  }
  HostQueue(const HostQueue&) = delete;
  HostQueue& operator=(const HostQueue&) = delete;

  static Bits allocateBlock(std::int64_t bytes) { return addressOf(allocateHost(bytes)); }
  static void freeBlock(Bits address) { freeHost(pointerTo(address)); }
  static Bits fetch(Type type, Bits address) { return Scalar::load(type, pointerTo(address)).bits; }
  void finish() {}

  void copy(Bits to, Bits from, std::int64_t bytes) {
    if (bytes > kBriefNanoseconds * kBytesPerNanosecond) run_.hooks.beforeBlocking();
    copyOnWorkers(to, from, bytes);
  }

  void launch(const Launch& launch, std::size_t step) {
    const Bits* registers = run_.registers;
    // Unsigned, so that an estimate that overflowed is large.
    const auto nanoseconds =
        static_cast<std::int64_t>(std::max(registers[launch.work] / kOperationsPerNanosecond,
                                           registers[launch.bytes] / kBytesPerNanosecond));
    const HostLaunch whole{run_.executable.hostEntry(launch.kernel), parameters_,
                           static_cast<std::int64_t>(registers[launch.groups]),
                           plan_.kernels[launch.kernel].tileBytes, nanoseconds};
    if (whole.tileBytes != 0 && tile_ == nullptr)
      tile_ = allocateHost(run_.executable.mostTileBytes);
    if (nanoseconds > kBriefNanoseconds) run_.hooks.beforeBlocking();
    const double start = clock_ ? clock_->seconds() : 0;
    if (nanoseconds > kSliceNanoseconds && run_.hooks->progress != nullptr) {
      runInSlices(launch, whole, step);
    } else {
      gather(launch);
      runGroups(whole, tile_);
    }
    if (clock_) {
      run_.profile->add(plan_, launch.kernel, static_cast<std::int64_t>(registers[launch.bytes]),
                        start, clock_->seconds() - start);
    }
    throwIfFailed(plan_, record_);
  }

 private:
  void gather(const Launch& launch) {
    Bits* parameter = parameters_;
    for (const Register which : launch.parameters) *parameter++ = run_.registers[which];
  }

  /// So that a launch of seconds can be interrupted.
  void runInSlices(const Launch& launch, const HostLaunch& whole, std::size_t step) {
    // Half-way counts must be neither seen by a callback's own call nor left for the next one.
    if (plan_.counters != Plan::kNoRegister) {
      ownCounters_.resize(Plan::kCounters);
      run_.registers[plan_.counters] = addressOf(ownCounters_.data());
    }
    gather(launch);
    const int threads = threadCount();
    const std::int64_t slices = whole.nanoseconds / kSliceNanoseconds;
    const std::int64_t size = (whole.groups / slices / threads + 1) * threads;
    for (HostLaunch slice = whole; slice.first < whole.groups; slice.first = slice.groups) {
      run_.progress.poll(step, slice.first, whole.groups);
      run_.hooks.beforeBlocking();
      slice.groups = std::min(whole.groups, slice.first + size);
      runGroups(slice, tile_);
    }
  }

  const Run& run_;
  const Plan& plan_;
  Bits* parameters_;
  void* tile_ = nullptr;
  ErrorRecord record_{};
  std::vector<std::uint32_t> ownCounters_;
  std::optional<Stopwatch> clock_;
};

}  // namespace

void runOnHost(const Run& run) {
  HostQueue queue(run);
  runSteps(run, queue);
}

}  // namespace gridfuse
