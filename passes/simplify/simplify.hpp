#pragma once

#include "ir/graph.hpp"
#include "passes/context.hpp"

namespace gridfuse::passes {

/// Afterwards equal sizes are one expression, equal grids are one grid, and there is no plain copy.
/// Small sums are written out, and an update of all but the margins is a map, so that both can
/// fuse. A loop's condition reads no grid of its body but those that it carries.
Graph simplify(const Graph& graph, Context& context);

}  // namespace gridfuse::passes
