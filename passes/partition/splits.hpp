#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "passes/partition/measure.hpp"

namespace gridfuse::partition {

/// For each of a graph's arguments, which dimensions have several chunks.
using ChunkedDimensions = std::vector<std::vector<bool>>;

/// An axis is split as a dimension of an argument is, or not at all.
struct Split {
  int argument = -1;
  int dimension = 0;
  /// How many of the argument's elements one step along this axis passes.
  double scale = 1;

  explicit operator bool() const { return argument >= 0; }
};
using Splits = std::vector<Split>;

std::vector<int> splitAxesOf(const Splits& splits);

/// Which axes of each grid are split: those that run along a split dimension of what it reads.
class SplitAxes {
 public:
  SplitAxes(const Graph& graph, const ChunkedDimensions& chunked, const Measure& measure);

  [[nodiscard]] const Splits& ofGrid(Grid grid) const { return grids_.at(grid).dimensions; }
  [[nodiscard]] const Splits& ofDomain(Grid grid) const { return grids_.at(grid).domain; }
  [[nodiscard]] bool isSplit(Grid grid) const { return !splitAxesOf(ofGrid(grid)).empty(); }
  /// Whether each chunk computes a partial result: of a sum along a split axis, or of a histogram.
  [[nodiscard]] bool combines(Grid grid) const;
  /// Whether a loop or a branch makes or reads a split grid.
  [[nodiscard]] bool involves(const Control* control) const { return controls_.contains(control); }
  /// Whether it has fewer axes than the arguments that it is split as, like a profile of a volume.
  [[nodiscard]] bool isSlight(Grid grid) const;
  /// For a grid that is made from no chunks: as the arguments' dimensions of the same sizes.
  [[nodiscard]] Splits bySizes(Grid grid) const;

 private:
  struct Found {
    Splits dimensions, domain;
  };

  void visitGrid(Grid grid);
  void follow(Expr index, Expr size, Split split, Grid reader);
  void adopt(Split& split, Split from);
  void adopt(Grid grid, Grid from);

  const ChunkedDimensions& chunked_;
  const Measure& measure_;
  std::unordered_map<Grid, Found> grids_;
  std::unordered_set<const Control*> controls_;
  std::vector<std::pair<Expr, Split>> sizes_;
  bool changed_ = true;
};

/// The axis of a scatter's domain that runs along the whole of a dimension, if there is one.
std::optional<int> wholeAxis(Grid scatter, int dimension);

/// An index without the `% size` that wraps it.
inline Expr unwrapped(Expr index) { return index.op() == Op::Mod ? index.operand(0) : index; }

}  // namespace gridfuse::partition
