// The driver's calls for devices, contexts, streams, events and memory.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <optional>
#include <set>

#include "tests/stand_in/stand_in.h"
#include "tests/stand_in/state.hpp"

namespace gridfuse::stand_in {
namespace {

struct Event {
  bool isTimed = true;
  std::optional<std::chrono::steady_clock::time_point> time;
};

struct Objects {
  std::mutex mutex;
  /// How often each device's primary context is retained. A context's handle is its count's
  /// address.
  std::map<CUdevice, int> retained;
  Handles<CUevent, Event> events;
  Handles<CUmemoryPool, CUdevice> pools;
  std::set<CUdeviceptr> allocations;
  std::set<CUstream> capturing, brokenCaptures;
  /// Those made during a capture.
  std::set<CUdeviceptr> graphAllocations;
};

/// Never destroyed, since calls may come from other libraries' destructors.
Objects& objects() {
  static auto& objects = *new Objects;
  return objects;
}

/// Trivial, so that it outlasts every destructor on its thread.
thread_local struct {
  CUcontext contexts[16];
  int depth;
} contextStack;

int setting(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : std::stoi(value);
}

CUresult run(const std::function<void()>& body, bool runsAnyway) {
  const std::lock_guard lock(objects().mutex);
  const bool fails = ++state().calls == state().failingCall;
  try {
    if (!fails || runsAnyway) body();
    return fails ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
  } catch (const Failure& failure) {
    if (!failure.reason.empty()) fmt::print(stderr, "stand-in driver: {}\n", failure.reason);
    return failure.result;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

void requireStarted() {
  require(state().started, "cuInit has not succeeded", CUDA_ERROR_NOT_INITIALIZED);
}

void useDevice(CUdevice device) {
  requireStarted();
  require(device >= 0 && device < state().gpus, "there is no such device",
          CUDA_ERROR_INVALID_DEVICE);
}

CUdevice deviceOf(CUcontext context) {
  for (auto& [device, count] : objects().retained) {
    if (count > 0 && context == reinterpret_cast<CUcontext>(&count)) return device;
  }
  throw Failure{CUDA_ERROR_INVALID_CONTEXT, "there is no live context"};
}

CUcontext currentContext() {
  return contextStack.depth == 0 ? nullptr : contextStack.contexts[contextStack.depth - 1];
}

void pushContext(CUcontext context) {
  deviceOf(context);
  require(contextStack.depth < std::ssize(contextStack.contexts),
          "contexts are pushed and not popped");
  contextStack.contexts[contextStack.depth++] = context;
}

int attributeOf(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return State::kMultiprocessors;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return state().computeCapability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return state().computeCapability % 10;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return State::kMaxThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return State::kDefaultSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return state().maxSharedBytes();
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH: return 1;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return state().hasPools ? 1 : 0;
    default: throw Failure{CUDA_ERROR_NOT_SUPPORTED, "an unknown device attribute"};
  }
}

void useUncapturedStream(CUstream stream) {
  useStream(stream);
  require(!objects().capturing.contains(stream), "a capturing stream cannot do that",
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUdeviceptr allocate(std::size_t size) {
  return *objects().allocations.insert(state().memory.allocate(size)).first;
}

}  // namespace

int State::maxSharedBytes() const {
  switch (computeCapability) {
    case 75: return 64 << 10;
    case 80: return 163 << 10;
    case 90:
    case 100: return 227 << 10;
    default: return 99 << 10;
  }
}

State& state() {
  static auto& state = *new State{.gpus = setting("GRIDFUSE_STAND_IN_GPUS", 1),
                                  .computeCapability = setting("GRIDFUSE_STAND_IN_ARCH", 90),
                                  .hasPools = setting("GRIDFUSE_STAND_IN_POOLS", 1) != 0,
                                  .failingCall = setting("GRIDFUSE_STAND_IN_FAIL_AT", 0)};
  return state;
}

CUresult call(const std::function<void()>& body) { return run(body, false); }
CUresult release(const std::function<void()>& body) { return run(body, true); }

long inspect(const std::function<long()>& figure) {
  const std::lock_guard lock(objects().mutex);
  return figure();
}

CUdevice currentDevice() {
  requireStarted();
  return deviceOf(currentContext());
}

void breakCaptures() { objects().brokenCaptures = objects().capturing; }

void useStream(CUstream stream) {
  const CUdevice device = currentDevice();
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return;
  require(state().streams[stream] == device, "a stream of another context",
          CUDA_ERROR_INVALID_HANDLE);
}

}  // namespace gridfuse::stand_in

using namespace gridfuse::stand_in;

void standInFailCall(long n) {
  inspect([&] { return state().failingCall = n == 0 ? 0 : state().calls + n; });
}
long standInCalls() {
  return inspect([] { return state().calls; });
}
long standInLiveAllocations() {
  return inspect([] { return std::ssize(objects().allocations); });
}
long standInLiveEvents() {
  return inspect([] { return objects().events.size(); });
}
long standInLiveStreams() {
  return inspect([] { return state().streams.size(); });
}

CUresult cuGetErrorString(CUresult result, const char** text) {
  switch (result) {
    case CUDA_SUCCESS: *text = "no error"; break;
    case CUDA_ERROR_INVALID_VALUE: *text = "invalid argument"; break;
    case CUDA_ERROR_OUT_OF_MEMORY: *text = "out of memory"; break;
    case CUDA_ERROR_NO_DEVICE: *text = "no CUDA-capable device is detected"; break;
    case CUDA_ERROR_INVALID_PTX: *text = "a PTX JIT compilation failed"; break;
    case CUDA_ERROR_ILLEGAL_ADDRESS: *text = "an illegal memory access was encountered"; break;
    case CUDA_ERROR_UNKNOWN: *text = "unknown error"; break;
    default: *text = "the stand-in driver refused; see standard error";
  }
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  return call([&] {
    require(flags == 0, "cuInit takes no flags");
    require(state().gpus > 0, "", CUDA_ERROR_NO_DEVICE);
    state().started = true;
  });
}

CUresult cuDriverGetVersion(int* version) {
  return call([&] { *version = CUDA_VERSION; });
}

CUresult cuDeviceGetCount(int* count) {
  return call([&] {
    requireStarted();
    *count = state().gpus;
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call([&] {
    useDevice(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return call([&] {
    useDevice(device);
    *fmt::format_to_n(name, size - 1, "Stand-in GPU").out = '\0';
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call([&] {
    useDevice(device);
    *value = attributeOf(attribute);
  });
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice device) {
  return call([&] {
    useDevice(device);
    *bytes = DeviceMemory::kCapacity;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call([&] {
    useDevice(device);
    *context = reinterpret_cast<CUcontext>(&++objects().retained[device]);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return release([&] {
    require(objects().retained[device] > 0, "the context is not retained",
            CUDA_ERROR_INVALID_CONTEXT);
    --objects().retained[device];
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return call([&] { *context = currentContext(); });
}
CUresult cuCtxPushCurrent(CUcontext context) {
  return call([&] { pushContext(context); });
}
CUresult cuCtxSynchronize() { return call(currentDevice); }

CUresult cuCtxPopCurrent(CUcontext* context) {
  return release([&] {
    require(contextStack.depth > 0, "there is no context to pop", CUDA_ERROR_INVALID_CONTEXT);
    if (context != nullptr) *context = currentContext();
    --contextStack.depth;
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return call([&] {
    contextStack.depth = std::max(0, contextStack.depth - 1);
    if (context != nullptr) pushContext(context);
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return call([&] { *stream = state().streams.add(currentDevice()); });
}

CUresult cuStreamDestroy(CUstream stream) {
  return release([&] { state().streams.remove(stream); });
}
CUresult cuStreamSynchronize(CUstream stream) {
  return call([&] { useUncapturedStream(stream); });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return call([&] {
    useUncapturedStream(stream);
    *id = reinterpret_cast<std::uintptr_t>(stream == nullptr ? CU_STREAM_LEGACY : stream);
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return call([&] {
    useStream(stream);
    *status = objects().capturing.contains(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                   : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

// No graph is made, and work still runs at once: a capture only refuses what a graph cannot hold.
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return call([&] { objects().capturing.insert(stream); });
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* /*graph*/) {
  return release([&] {
    objects().capturing.erase(stream);
    require(objects().brokenCaptures.erase(stream) == 0, "the GPU was waited for during a capture",
            CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return release([&] { std::swap(*mode, current); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return call([&] {
    useStream(stream);
    objects().events[event];
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return call([&] {
    currentDevice();
    *event = objects().events.add({.isTimed = (flags & CU_EVENT_DISABLE_TIMING) == 0});
  });
}

CUresult cuEventDestroy(CUevent event) {
  return release([&] { objects().events.remove(event); });
}
CUresult cuEventSynchronize(CUevent event) {
  return call([&] { objects().events[event]; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return call([&] {
    useStream(stream);
    objects().events[event].time = std::chrono::steady_clock::now();
  });
}

// cuda.h renames this to a version that drivers before 12.8 lack.
#undef cuEventElapsedTime
extern "C" [[gnu::visibility("default")]] CUresult cuEventElapsedTime(float* milliseconds,
                                                                      CUevent start, CUevent end) {
  return call([&] {
    const auto timeOf = [](const Event& event) {
      require(event.isTimed && event.time, "an event has no time", CUDA_ERROR_INVALID_HANDLE);
      return *event.time;
    };
    const auto elapsed = timeOf(objects().events[end]) - timeOf(objects().events[start]);
    *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return call([&] {
    require(state().hasPools, "the GPU has no memory pools", CUDA_ERROR_NOT_SUPPORTED);
    require(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
            "a pool must be pinned memory of a device");
    useDevice(properties->location.id);
    *pool = objects().pools.add(properties->location.id);
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return release([&] { objects().pools.remove(pool); });
}
CUresult cuMemPoolTrimTo(CUmemoryPool pool, std::size_t /*keep*/) {
  return call([&] { objects().pools[pool]; });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute /*attribute*/,
                               void* /*value*/) {
  return call([&] { objects().pools[pool]; });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  return call([&] {
    currentDevice();
    *address = allocate(size);
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, std::size_t size, CUmemoryPool pool,
                                 CUstream stream) {
  return call([&] {
    useStream(stream);
    objects().pools[pool];
    *address = allocate(size);
    if (objects().capturing.contains(stream)) objects().graphAllocations.insert(*address);
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return release([&] {
    useStream(stream);
    require(objects().graphAllocations.erase(address) == 1 || !objects().capturing.contains(stream),
            "a capturing stream can free only a graph's memory");
    require(objects().allocations.erase(address) == 1, "memory that is not allocated is freed");
    state().memory.release(address);
  });
}

CUresult cuMemFree(CUdeviceptr address) { return cuMemFreeAsync(address, nullptr); }

CUresult cuMemHostRegister(void* address, std::size_t size, unsigned /*flags*/) {
  return call([&] { state().memory.adopt({static_cast<std::byte*>(address), size}); });
}

CUresult cuMemHostUnregister(void* address) {
  return release([&] { state().memory.release(reinterpret_cast<std::uintptr_t>(address)); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, std::size_t count, CUstream stream) {
  return call([&] {
    useStream(stream);
    require(to % sizeof value == 0, "a misaligned fill");
    if (count == 0) return;
    std::fill_n(reinterpret_cast<unsigned*>(state().memory.bytesAt(to, count * sizeof value)),
                count, value);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t size, CUstream stream) {
  return call([&] {
    useStream(stream);
    if (size > 0) std::memcpy(state().memory.bytesAt(to, size), from, size);
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return call([&] {
    useStream(stream);
    if (size > 0) std::memcpy(to, state().memory.bytesAt(from, size), size);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return call([&] {
    useStream(stream);
    require(to + size <= from || from + size <= to, "the two sides of a copy overlap");
    const DeviceMemory& memory = state().memory;
    if (size > 0) std::memcpy(memory.bytesAt(to, size), memory.bytesAt(from, size), size);
  });
}
