// The driver's calls for memory.

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "tests/stand_in/stand_in.h"
#include "tests/stand_in/state.hpp"

namespace gridfuse::stand_in {
namespace {

struct Allocations {
  Handles<CUmemoryPool, CUdevice> pools;
  std::map<CUdeviceptr, std::size_t> live;  ///< with their sizes
  /// Those made during a capture.
  std::set<CUdeviceptr> ofGraphs;
};

Allocations& allocations() {
  static auto& allocations = *new Allocations;
  return allocations;
}

CUdeviceptr allocate(std::size_t size) {
  return allocations().live.emplace(state().memory.allocate(size), size).first->first;
}

}  // namespace
}  // namespace gridfuse::stand_in

using namespace gridfuse::stand_in;

long standInLiveAllocations() {
  return inspect([] { return std::ssize(allocations().live); });
}

CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  return call([&] {
    currentDevice();
    *free = *total = std::size_t{1} << 40;
    for (const auto& [address, size] : allocations().live) *free -= size;
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return call([&] {
    require(state().hasPools, "the GPU has no memory pools", CUDA_ERROR_NOT_SUPPORTED);
    require(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
            "a pool must be pinned memory of a device");
    useDevice(properties->location.id);
    *pool = allocations().pools.add(properties->location.id);
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return release([&] { allocations().pools.remove(pool); });
}
CUresult cuMemPoolTrimTo(CUmemoryPool pool, std::size_t /*keep*/) {
  return call([&] { allocations().pools[pool]; });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute /*attribute*/,
                               void* /*value*/) {
  return call([&] { allocations().pools[pool]; });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  return call([&] {
    currentDevice();
    requireNoCapture();
    *address = allocate(size);
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, std::size_t size, CUmemoryPool pool,
                                 CUstream stream) {
  return call([&] {
    useStream(stream);
    allocations().pools[pool];
    *address = allocate(size);
    if (isCapturing(stream)) allocations().ofGraphs.insert(*address);
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return release([&] {
    useStream(stream);
    require(allocations().ofGraphs.erase(address) == 1 || !isCapturing(stream),
            "a capturing stream can free only a graph's memory");
    require(allocations().live.erase(address) == 1, "memory that is not allocated is freed");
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
