#pragma once

#include "ir/plan.hpp"

namespace gridfuse {

/// The folder that GRIDFUSE_PERF_DIR names, if any.
std::string perfFolder();

/// Adds a loaded kernel to this process's jitdump file in `perfFolder()`, if there is one.
/// `perf inject --jit` then gives samples in it the kernel's name and the user's lines.
void announceToPerf(const KernelCode& code, const char* pages);

}  // namespace gridfuse
