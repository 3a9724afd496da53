#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "runtime/cuda/gpu.hpp"

namespace gridfuse {

/// A kernel that the driver has assembled and loaded.
class GpuKernel {
 public:
  /// Needs no GpuScope.
  GpuKernel(Gpu& gpu, const KernelCode& code);
  ~GpuKernel();

  /// `parameter` points to the kernel's one parameter. A persistent kernel gets only as many
  /// groups as can run at once.
  void launch(std::int64_t groups, void* parameter, cuda::Stream stream) const;
  /// A captured graph does not own its kernels, and may be replayed after their program is gone.
  void keepLoaded() const { isKept_ = true; }

 private:
  struct Retire {
    Gpu* gpu;
    void operator()(cuda::Module module) const { gpu->retire(module); }
  };

  std::unique_ptr<void, Retire> module_;
  cuda::Function function_ = nullptr;
  unsigned lanes_, sharedBytes_;
  bool cooperative_;
  int residentGroups_ = 0;  ///< 0 unless it is persistent
  mutable std::atomic<bool> isKept_ = false;
};

}  // namespace gridfuse
