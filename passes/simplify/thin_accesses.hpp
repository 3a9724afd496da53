#pragma once

#include "ir/graph.hpp"

namespace gridfuse::passes {

/// The `next` grids of a loop, with what it does to a point or a row of its state done over all of
/// that state under a condition. Sources and probes can then be part of a stencil's pass.
///
///   u[y, x] += s   becomes   u = [u[i, j] + s if i == y and j == x else u[i, j] for i, j in …]
///   trace[t] = u[y]   becomes   trace[t, j] = u[i, j] for each i, j where i == y
///
/// Accesses of other forms stay as they are, as do all of a loop that only updates parts of a grid.
Grids spreadThinAccesses(const Control& loop);

}  // namespace gridfuse::passes
