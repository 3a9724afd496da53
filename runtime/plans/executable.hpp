#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "gridfuse/gridfuse.h"
#include "runtime/cuda/constants.hpp"
#include "runtime/cuda/kernel.hpp"
#include "runtime/host/host_code.hpp"
#include "runtime/plans/instruction.hpp"

namespace gridfuse {

/// A plan that is ready to run on one device, from any number of threads.
class Executable {
 public:
  Executable(Plan plan, gridfuse_device device);

  /// Gives the Guard that fails, or null.
  const Step* runPrologue(Bits* registers) const { return failedGuard(prologue_, registers); }
  /// The error of a Guard or Check.
  [[nodiscard]] Error failure(const Step& step, const Bits* registers) const;

  [[nodiscard]] KernelCode::HostEntry hostEntry(int kernel) const {
    return hostCode_[kernel].entry();
  }
  /// Null until it is loaded.
  [[nodiscard]] const GpuKernel* gpuKernel(int kernel) const {
    return gpuKernels_[kernel].ready.load(std::memory_order_acquire);
  }
  /// Loads, in parallel, the kernel of the Launch at `step` and those that may follow in this call.
  /// The driver takes tens of milliseconds over each, so variants for other sizes are left out.
  void loadGpuKernels(std::size_t step, const Bits* registers) const;

  const Plan plan;
  const gridfuse_device device;
  const std::vector<Instruction> body;
  const bool writesArguments, fetches;
  const std::int64_t mostTileBytes;
  const std::size_t mostParameters;
  mutable GpuConstants gpuConstants{plan.constants};

 private:
  struct LazyKernel {
    std::unique_ptr<GpuKernel> kernel;
    std::atomic<const GpuKernel*> ready = nullptr;
  };

  [[nodiscard]] std::vector<int> kernelsAhead(std::size_t step, const Bits* registers) const;

  std::vector<Instruction> prologue_;
  std::vector<HostCode> hostCode_;
  mutable std::vector<LazyKernel> gpuKernels_;
  mutable std::mutex loading_;
};

}  // namespace gridfuse
