#pragma once

#include <deque>
#include <vector>

#include "passes/partition/shifts.hpp"
#include "passes/partition/splits.hpp"

namespace gridfuse::partition {

struct Part;
inline constexpr int kWhole = -1;

/// An axis along which a chunk has one window, shared by grids that read each other at small
/// offsets.
struct Track {
  /// A grid's size along the track is near `whole`, and in a window is as near to `length`.
  Expr whole;
  std::int64_t size = 0;

  /// Numbers that each chunk is given. Index i of a window stands for position `origin + i`, and
  /// from `seam` on for `gap` positions further: a window that wraps is the axis less its middle.
  Expr length, origin, seam, gap;
  bool wraps = false;    ///< some offset wraps round its ends
  bool hasSeam = false;  ///< a window may be in two pieces

  /// A stage's first tracks are cut as this says.
  Split split;
  /// The windows of the others hold what these strided, flipped or distant indexes reach.
  struct Source {
    const Part* reader;
    Expr index;
  };
  std::vector<Source> sources;
};

/// What a chunk has along one axis of a grid.
struct Cover {
  int track = kWhole;
  /// The offsets, from the points that are wanted of the track, at which the grid must be right.
  Interval reach{0, 0};
};
using Covers = std::vector<Cover>;

/// A grid, as one stage has it.
struct Part {
  Grid grid = nullptr;
  Covers dimensions, domain;
  /// The array that it is read from; or else the stage computes it.
  std::optional<int> given;

  struct Access {
    Part* operand = nullptr;
    /// For each dimension, unless it is whole or on a track of its own.
    std::vector<std::optional<Local>> shifts;
  };
  std::unordered_map<Expr, Access> reads;
  /// A scatter's base, or all that a loop or a branch names outside itself.
  std::vector<Part*> operands;
  /// The comparisons that a window decides by itself.
  ExprMap comparisons;
  /// For each track: how far from a window's ends its points must be.
  std::unordered_map<int, std::int64_t> margins;
};

/// What each chunk computes in one task.
struct Stage {
  const Control* loop = nullptr;  ///< the innermost that it is inside
  std::deque<Track> tracks;
  int cutTracks = 0;
  std::deque<Part> parts;

  struct Output {
    Part* part;
    int array;
  };
  std::vector<Output> outputs;
  /// Whether they are partial results, of the terms that a chunk owns.
  bool combines = false;
  /// If it is the whole body of `loop` and can take many steps at once: how far along each cut
  /// track one step reaches.
  std::optional<Box> stepReach;
};

/// A loop that runs above the stages, as rounds of them. These are arrays.
struct OuterLoop {
  const Control* control = nullptr;
  const Control* parent = nullptr;
  std::int64_t count = 0;
  std::vector<int> initial, carried, next, results;
};

/// Arrays are numbered, the graph's arguments first.
struct Stages {
  std::deque<Stage> stages;
  std::deque<OuterLoop> loops;
  /// One for each of the graph's results, and then for each of its effects.
  std::vector<int> roots;
};

/// Divides a prepared graph. A stage ends at a reduction along a split axis, at a loop's body, and
/// at a grid that several stages or several windows would otherwise compute.
Stages formStages(const Graph& graph, const SplitAxes& splits, const Measure& measure);

}  // namespace gridfuse::partition
