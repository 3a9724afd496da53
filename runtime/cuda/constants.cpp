#include "runtime/cuda/constants.hpp"

#include <memory>

namespace gridfuse {
namespace {

using cuda::check;
using cuda::driver;

cuda::Address upload(std::span<const Bits> values) {
  const OutsideCapture outside;
  // Not the caller's stream, which may be capturing or busy.
  cuda::Stream stream = nullptr;
  check(driver().createStream(&stream, cuda::kStreamNonBlocking), "create a CUDA stream");
  const std::unique_ptr<void, cuda::Result (*)(cuda::Stream)> owner(stream, driver().destroyStream);

  cuda::Address address = 0;
  check(driver().allocateNow(&address, values.size_bytes()), "allocate GPU memory");
  try {
    check(driver().upload(address, values.data(), values.size_bytes(), stream),
          "copy a program's tables");
    synchronize(stream);
  } catch (...) {
    driver().freeNow(address);
    throw;
  }
  return address;
}

}  // namespace

GpuConstants::~GpuConstants() {
  if (address_ != 0 && !isKept_) gpu_->retire(address_);
}

Bits GpuConstants::address(Gpu& gpu, bool isCapturing) {
  if (isCapturing) isKept_ = true;
  if (address_ != 0) return address_;
  const std::lock_guard lock(uploading_);
  gpu_ = &gpu;
  if (address_ == 0) address_ = upload(values_);
  return address_;
}

}  // namespace gridfuse
