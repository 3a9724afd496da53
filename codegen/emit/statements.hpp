#pragma once

#include "codegen/emit/target.hpp"

namespace gridfuse::codegen {

/// Adds `kernel` to the builder's module as one function, statement by statement. The passes have
/// done the scheduling, so nothing is moved or unrolled. With `lines`, it has a line table.
void emitKernel(Builder& builder, Target& target, const Kernel& kernel, bool lines);

}  // namespace gridfuse::codegen
