#pragma once

#include <vector>

#include "ir/kernel.hpp"
#include "ir/machine.hpp"
#include "ir/plan.hpp"
#include "ir/trace.hpp"

namespace gridfuse {

/// Machine code for each kernel, generated on up to `threads`. Dumps "llvm", then "ptx" or "asm",
/// each once, with the text of every kernel.
std::vector<KernelCode> generateCode(const std::vector<Kernel>& kernels, const Machine& machine,
                                     const Trace& trace, int threads = 1);

}  // namespace gridfuse
