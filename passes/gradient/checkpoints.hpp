#pragma once

#include <unordered_set>

#include "passes/gradient/history.hpp"

namespace gridfuse::gradient {

using LoopSet = std::unordered_set<const Control*>;

/// The loops whose tapes may be too large in the call that is being compiled. For the others it
/// adds guards, so that a call with larger tapes gets a version of its own.
LoopSet findOversizedLoops(const TapedResults& taped, Graph& graph);

/// Turns each of these loops of n steps into about sqrt(n) segments of as many steps. Its gradient
/// then saves the state once for each segment, and tapes one segment at a time.
Graph splitIntoSegments(const Graph& graph, const LoopSet& loops);

}  // namespace gridfuse::gradient
