#pragma once

#include "codegen/emit/builder.hpp"

namespace gridfuse::codegen {

/// The part of `emitInlineMaths` that takes its argument's exponent apart: logarithms, the inverse
/// hyperbolic functions, powers and cube roots. Gives null for other functions.
Value emitThroughLogarithm(Builder& builder, Op op, const Values& operands,
                           llvm::function_ref<Value()> library);

}  // namespace gridfuse::codegen
