#pragma once

#include <map>

#include "ir/graph.hpp"

namespace gridfuse::gradient {

struct OlderFirst {
  bool operator()(Grid a, Grid b) const { return a->id < b->id; }
};
template <class Value>
using ByGrid = std::map<Grid, Value, OlderFirst>;

/// From a loop's results to those of a copy that also writes tapes, and can run in its place.
using TapedResults = ByGrid<Grid>;

/// How often a loop runs. If it has a condition, a copy of it must run first and count.
Expr countTrips(const Control& loop);

/// Completes `backward`, whose `next` grids are written in terms of one iteration of `forward`, as
/// a loop over those iterations from the last to the first. Each recomputes its forward grids from
/// the carried ones that it needs, which a copy of `forward` saves: whole, or, where only a row or
/// so changes, just what is overwritten. Forward grids that are no larger are saved themselves.
///
/// `inner` is for loops inside `forward`. What this one's copy replaces is added to `taped`.
const Control* runBackward(const Control& forward, Control backward, const TapedResults& inner,
                           TapedResults& taped);

}  // namespace gridfuse::gradient
