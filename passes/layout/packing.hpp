#pragma once

#include <optional>

#include "passes/context.hpp"
#include "passes/program.hpp"

namespace gridfuse::passes {

/// The axis of a wide filter's output channels, which is best innermost, since they fill a CPU's
/// vectors whatever the size of the image and the stride.
std::optional<int> filterChannels(const Nest& nest, const Machine& machine);

/// Gives a CPU's large products and wide filters operands that a register tile reads straight
/// through: one cut into panels of a few vectors, which stay in the cache while every row passes,
/// and the other with its padding written out.
///
///   c[i, j] += a[i, k] * b[k, j]   becomes   c[i, 64 * p + j] += a[i, k] * panels[p, k, j]
void packProducts(Program& program, Context& context);

}  // namespace gridfuse::passes
