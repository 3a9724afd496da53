#pragma once

#include "passes/lower/builder.hpp"
#include "passes/schedule/walk.hpp"

namespace gridfuse::passes {

/// Rings are in a tile, and each stage is a nest over a row of it.
KernelLaunch lowerHostWalk(const Walk& walk, KernelBuilder builder, Expr work);
/// Each thread keeps the rings of its own block of points in registers.
KernelLaunch lowerGpuWalk(const Walk& walk, KernelBuilder builder, Expr work);

}  // namespace gridfuse::passes
