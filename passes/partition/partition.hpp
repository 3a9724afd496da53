#pragma once

#include <optional>
#include <vector>

#include "passes/partition/windows.hpp"

namespace gridfuse::partition {

/// How to run a function on arrays that are in chunks. Arrays are numbered, the graph's arguments
/// first, and each is made once, or once in each round of a loop.
struct Partition {
  struct Output {
    int array = 0;
    Type type = Type::F32;
    std::vector<std::vector<std::int64_t>> chunks;  ///< their lengths, along each dimension
    /// How the tasks that give the same chunk are combined. If they are not, they give equal
    /// values.
    std::optional<Op> combine;
  };
  struct Task {
    std::vector<std::int64_t> numbers;
    /// For each input and each of its dimensions: the positions to join into a window.
    std::vector<std::vector<Pieces>> reads;
    struct Write {
      std::vector<std::size_t> chunk;
      Box kept;  ///< of the window that the task gives
    };
    std::vector<Write> writes;  ///< one for each output
  };
  /// A stage, or else a loop over steps, each round of which takes `stride` of its iterations.
  struct Step {
    std::optional<std::size_t> graph;
    std::vector<int> inputs;
    std::vector<Output> outputs;
    std::vector<Task> tasks;

    OuterLoop loop;
    std::int64_t stride = 1;
    std::vector<Step> body;
  };

  /// See ChunkGraph. They depend on which dimensions are chunked, but not on how.
  std::vector<Graph> graphs;
  std::vector<Step> steps;
  /// The results, and then arrays that are computed only for their checks.
  std::vector<int> roots;
};

/// Throws a Compile error at the first line that cannot be split. Without `chunks` there are only
/// the graphs. See docs/dask.md.
Partition partition(const Graph& graph, const ChunkedDimensions& chunked,
                    const ChunkLengths* chunks);

}  // namespace gridfuse::partition
