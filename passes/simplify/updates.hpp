#pragma once

#include "ir/graph.hpp"

namespace gridfuse::passes {

/// The axes of a box that are not channels or the like.
std::vector<int> largeAxes(const Exprs& sizes);

/// A box of elements, as seen from the grid that it lies in.
struct Placement {
  /// Whether an element is in the box, and if so which of the box's points it is.
  Expr inside;
  Exprs point;
  /// Whether the box lies at constant distances from the grid's ends.
  bool isAnchored = true;
};

/// Of the elements at `indexes`, for each point of `extents`, in a grid of `sizes`. Gives nothing
/// unless each index is fixed or follows an axis of its own, and no data decides it.
std::optional<Placement> placementOf(const Exprs& indexes, const Exprs& extents,
                                     const Exprs& sizes);

/// A slice assignment as a map over the whole grid, or null if its box does not lie at constant
/// distances from the grid's ends.
///
///   u[1:-1] = v   becomes   [v[i - 1] if 1 <= i < n - 1 else u[i] for i in grid(n)]
Grid updateAsMap(Grid update);

/// How far off each element is that an update copies from its own base, if it does just that and
/// they are near, as in `u[0] = u[1]`. As a map, such a border is a view.
std::optional<Exprs> copiedFrom(Grid update);

/// The grid that a chain of updates starts from.
Grid firstVersionOf(Grid grid);

/// Whether an update writes most of its grid.
bool isWide(Grid update);

}  // namespace gridfuse::passes
