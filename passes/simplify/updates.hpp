#pragma once

#include "ir/graph.hpp"

namespace gridfuse::passes {

/// A slice assignment as a map over the whole grid, or null if its box does not lie at constant
/// distances from the grid's ends.
///
///   u[1:-1] = v   becomes   [v[i - 1] if 1 <= i < n - 1 else u[i] for i in grid(n)]
Grid updateAsMap(Grid update);

/// How far off each element is that an update copies from its own base, if it does just that and
/// they are near, as in `u[0] = u[1]`. As a map, such a border is a view.
std::optional<Exprs> copiedFrom(Grid update);

/// Whether an update writes most of its grid.
bool isWide(Grid update);

}  // namespace gridfuse::passes
