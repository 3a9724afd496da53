#pragma once

#include "passes/context.hpp"

namespace gridfuse::passes {

/// Writes out each loop of a few iterations that works on its grids point by point, as one over a
/// window's taps or a cell's corners does. It then fuses with its neighbours, and needs no tape.
///
///   for i in range(5): y += w[i] * x[i : i + n]   becomes   y + w[0] * x[:n] + w[1] * x[1 : n + 1]
///   …
Graph writeOutShortLoops(const Graph& graph, Context& context);

}  // namespace gridfuse::passes
