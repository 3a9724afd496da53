#pragma once

#include "passes/partition/splits.hpp"

namespace gridfuse::partition {

/// Writes a graph so that what a point needs shows in the indexes of its reads. Afterwards no view
/// is read, and flattened axes are apart again. Among split grids there is no branch, and no slice
/// assignment that cuts across a split dimension.
///
///   u[0] = u[-2]   becomes   [u[(i - 2) % n] if i == 0 else u[i] for i in grid(n)]
Graph prepare(const Graph& graph, const ChunkedDimensions& chunked);

}  // namespace gridfuse::partition
