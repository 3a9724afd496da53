#pragma once

#include <atomic>
#include <mutex>
#include <span>

#include "runtime/cuda/gpu.hpp"

namespace gridfuse {

/// A copy of a plan's constants on one GPU, made by the first call that needs it.
class GpuConstants {
 public:
  explicit GpuConstants(std::span<const Bits> values) : values_(values) {}
  ~GpuConstants();
  GpuConstants(const GpuConstants&) = delete;
  GpuConstants& operator=(const GpuConstants&) = delete;

  /// Ready for any stream. Needs a GpuScope. A graph may outlive the program, so once one is
  /// captured the copy is never freed.
  Bits address(Gpu& gpu, bool isCapturing);

 private:
  std::span<const Bits> values_;
  Gpu* gpu_ = nullptr;
  std::atomic<cuda::Address> address_ = 0;
  std::atomic<bool> isKept_ = false;
  std::mutex uploading_;
};

}  // namespace gridfuse
