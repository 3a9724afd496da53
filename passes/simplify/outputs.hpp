#pragma once

#include "ir/graph.hpp"

namespace gridfuse::passes {

/// Afterwards every result is a grid of its own, and every argument that is assigned into ends as a
/// chain of updates of that argument, so that both can be computed where the caller wants them.
Graph separateOutputs(Graph graph);

}  // namespace gridfuse::passes
