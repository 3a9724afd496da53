#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "ir/plan.hpp"
#include "runtime/cuda/driver.hpp"

namespace gridfuse {

inline constexpr int kOldestCapability = 75;

struct GpuInfo {
  std::string name;
  Machine machine;
  int multiprocessors = 0;
  std::int64_t memory = 0;
  bool hasPools = false;  ///< a virtual GPU may have none
};

/// As in 12010, for CUDA 12.1.
int driverVersion();
int gpuCount();
/// Starts no context.
GpuInfo describeGpu(int index);

/// A device's primary context, which other libraries share, and our memory pool in it. It lasts as
/// long as the process. Its functions need a GpuScope, unless they say otherwise.
class Gpu {
 public:
  /// Throws a Device error if there is no such GPU, or it does not work.
  static Gpu& get(int index);

  [[nodiscard]] const GpuInfo& info() const { return info_; }
  [[nodiscard]] cuda::Context context() const { return context_; }

  /// Both in the order of `stream`. No bytes give address 0. Without pools, `free` waits.
  Bits allocate(std::int64_t bytes, cuda::Stream stream) const;
  void free(Bits address, cuda::Stream stream) const noexcept;

  /// Unloading a module waits for the GPU and breaks a capture, and a destructor cannot tell
  /// whether one is under way. So this only notes the module, and needs no GpuScope.
  void retire(cuda::Module module);
  /// The same for a block that no pool owns.
  void retire(cuda::Address block);
  void unloadRetired();

  /// Plan::counters for a stream that is not capturing; 0 if too many streams have asked.
  Bits counters(cuda::Stream stream);

  std::atomic<double> bandwidth = 0;  ///< see gridfuse_bandwidth; 0 until it is measured

 private:
  struct Counters {
    unsigned long long stream;
    Bits address;
  };

  explicit Gpu(int index);
  void createPool();
  [[nodiscard]] Bits findCounters(unsigned long long stream) const;

  int index_;
  GpuInfo info_;
  cuda::Context context_ = nullptr;
  cuda::MemoryPool pool_ = nullptr;
  std::mutex mutex_;
  std::array<Counters, 128> counters_{};
  std::atomic<std::size_t> counterCount_ = 0;
  std::vector<cuda::Module> retired_;
  std::vector<cuda::Address> retiredBlocks_;
};

/// Makes a GPU's context current, and then puts back the thread's own.
class GpuScope {
 public:
  explicit GpuScope(const Gpu& gpu);
  ~GpuScope();
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;

 private:
  bool pushed_ = false;
};

/// Lets this thread set things up while a CUDA graph is being captured, as no part of it.
class OutsideCapture {
 public:
  OutsideCapture();
  ~OutsideCapture();
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  int mode_ = cuda::kCaptureModeRelaxed;
};

bool isCapturing(cuda::Stream stream);
/// Throws if `stream` is capturing. `why` completes "it waits for the GPU …".
void refuseCapture(cuda::Stream stream, const char* why);
void synchronize(cuda::Stream stream);
/// Writes a few words with no wait, and with no reference to host memory for a graph to keep.
void writeWords(Bits address, std::span<const std::uint32_t> words, cuda::Stream stream);

class GpuEvent {
 public:
  /// Records it on `stream`.
  GpuEvent(cuda::Stream stream, unsigned flags = 0);
  [[nodiscard]] cuda::Event get() const { return event_.get(); }
  /// Both must have happened.
  [[nodiscard]] double secondsSince(const GpuEvent& earlier) const;

 private:
  struct Destroy {
    void operator()(cuda::Event event) const { cuda::driver().destroyEvent(event); }
  };
  std::unique_ptr<void, Destroy> event_;
};

}  // namespace gridfuse
