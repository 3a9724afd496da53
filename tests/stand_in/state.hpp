#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "tests/stand_in/failure.hpp"
#include "tests/stand_in/memory.hpp"

namespace gridfuse::stand_in {

/// Live objects of one kind. A handle is never used twice.
template <class Handle, class T>
class Handles {
 public:
  Handle add(T object) {
    const auto handle = reinterpret_cast<Handle>(next_ += 16);  // NOLINT(performance-no-int-to-ptr)
    objects_.emplace(handle, std::move(object));
    return handle;
  }
  T& operator[](Handle handle) {
    require(objects_.contains(handle), "a handle is not live", CUDA_ERROR_INVALID_HANDLE);
    return objects_.at(handle);
  }
  void remove(Handle handle) {
    (*this)[handle];
    objects_.erase(handle);
  }
  [[nodiscard]] long size() const { return std::ssize(objects_); }

 private:
  std::map<Handle, T> objects_;
  std::uintptr_t next_ = 0;
};

/// What the parts of the driver share. Only `call` and `release` make it safe to touch.
struct State {
  static constexpr int kMultiprocessors = 3;
  static constexpr int kMaxThreads = 1024;
  static constexpr int kDefaultSharedBytes = 48 << 10;

  int gpus = 1;
  int computeCapability = 90;
  bool hasPools = true;
  bool started = false;
  long calls = 0, failingCall = 0;
  DeviceMemory memory;
  /// Each stream's device.
  Handles<CUstream, CUdevice> streams;

  [[nodiscard]] int maxSharedBytes() const;
};
State& state();

/// The body of a driver call: it runs alone, unless this call is the one to fail.
CUresult call(const std::function<void()>& body);
/// The same, for a call that gives something back, and so takes effect even when it fails.
CUresult release(const std::function<void()>& body);
/// Reads a figure, without counting as a call.
long inspect(const std::function<long()>& figure);

/// Throws unless there is such a device.
void useDevice(CUdevice device);
/// The device of this thread's current context. Throws if there is none.
CUdevice currentDevice();
/// Throws unless the stream belongs to the current context.
void useStream(CUstream stream);
bool isCapturing(CUstream stream);
/// For a call that a capture on any stream forbids, unless this thread's capture mode is relaxed.
void requireNoCapture();
/// For a call that waits for the whole GPU: every capture under way then ends in an error.
void breakCaptures();

}  // namespace gridfuse::stand_in
