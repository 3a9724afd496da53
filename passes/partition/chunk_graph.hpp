#pragma once

#include <functional>

#include "passes/partition/windows.hpp"

namespace gridfuse::partition {

/// One chunk of a stage.
struct Chunk {
  Box owned;  ///< along the cut tracks
  Windows windows;
  /// The same for the last step of a round: what is right in every step.
  Windows lastStep;
};

/// The function that every chunk of a stage runs. Its arguments are, in order:
///  - each size and number of the whole call;
///  - the counter of each loop that it is inside, outermost first, and then the steps to take;
///  - the numbers that place the chunk;
///  - a window of each input.
/// Its results are windows of the outputs. The arrays' layouts and all examples are left unset.
struct ChunkGraph {
  Graph graph;
  std::vector<std::function<std::int64_t(const Chunk&)>> numbers;
  std::vector<const Part*> inputs;
};

/// `loops` are those that the stage is inside, outermost first.
ChunkGraph buildChunkGraph(const Graph& whole, const Stage& stage,
                           std::span<const OuterLoop* const> loops, const WindowPlacer& placer,
                           const Measure& measure);

}  // namespace gridfuse::partition
