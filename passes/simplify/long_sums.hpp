#pragma once

#include "passes/context.hpp"

namespace gridfuse::passes {

/// Cuts a long sum whose terms depend on the remainders of its result's indexes into one sum for
/// each remainder, over only the terms that it has. A strided filter's gradient and its transpose
/// then become ordinary filters, and a map that interleaves them.
///
///   y[i] = sum(x[i // 2 - k] * w[i % 2 + 2 * k] for k in range(2) if i % 2 + 2 * k < 3)   becomes
///   even[i] = x[i] * w[0] + x[i - 1] * w[2];  odd[i] = x[i] * w[1]
Grid separateStridedSum(Grid reduce, const Facts& facts, Choices& choices);

/// Makes two sums of a long sum of two products, such as the gradient of `a @ a` has, so that each
/// can have a register tile.
Grid separateProducts(Grid reduce);

}  // namespace gridfuse::passes
