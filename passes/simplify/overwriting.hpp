#pragma once

#include "ir/graph.hpp"

namespace gridfuse::passes {

/// For a counted loop over a stencil that takes one step at a time, and so lives on the cache:
/// makes it keep fewer grids there. A new grid overwrites a carried one of which it needs only its
/// own element, and a grid that would be carried negated is carried as it is.
///
///   before, now = now, step(now) - before   becomes   before[:] = step(now) - before, and a swap
///
/// Gives what replaces the loop's results.
Grids overwriteCarried(const Control& loop);

}  // namespace gridfuse::passes
