// The driver's calls for devices and contexts.

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "tests/stand_in/stand_in.h"
#include "tests/stand_in/state.hpp"

namespace gridfuse::stand_in {
namespace {

struct Objects {
  std::mutex mutex;
  /// How often each device's primary context is retained. A context's handle is its count's
  /// address.
  std::map<CUdevice, int> retained;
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

void useDevice(CUdevice device) {
  requireStarted();
  require(device >= 0 && device < state().gpus, "there is no such device",
          CUDA_ERROR_INVALID_DEVICE);
}

CUdevice currentDevice() {
  requireStarted();
  return deviceOf(currentContext());
}

}  // namespace gridfuse::stand_in

using namespace gridfuse::stand_in;

void standInFailCall(long n) {
  inspect([&] { return state().failingCall = n == 0 ? 0 : state().calls + n; });
}
long standInCalls() {
  return inspect([] { return state().calls; });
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
  return call([&] { *version = setting("GRIDFUSE_STAND_IN_VERSION", CUDA_VERSION); });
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
    std::snprintf(name, size, "Stand-in GPU");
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
