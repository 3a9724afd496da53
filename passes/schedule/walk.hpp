#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "passes/context.hpp"
#include "passes/program.hpp"

namespace gridfuse::passes {

/// How stages that read each other at small offsets share a tile. A group walks the tile's rows,
/// each stage a little ahead of its readers, and keeps the last rows of each staged grid in a ring:
/// in its cache on a CPU, and in registers on a GPU.
///
/// Axes here are the stages' large ones, which correspond in order.
struct Walk {
  struct Stage {
    std::vector<int> axes;  ///< of its nest
    /// What it computes, as offsets from the tile's own first and last points.
    std::vector<Interval> window;
  };
  struct Ring {
    std::size_t stage = 0;
    std::vector<int> dimensions;  ///< of the grid
    /// The lowest row that a reader still needs, as an offset from the walk's position.
    std::int64_t lowest = 0;
    /// On a CPU: the rows kept, and the elements along each axis inside the walked one.
    int rows = 1;
    std::vector<int> extents;
  };
  /// A stage reads a ring at these offsets along each axis.
  struct Edge {
    std::size_t reader;
    Expr read;
    std::vector<Interval> offsets;
  };

  /// On a GPU, split into fields.
  Item region;
  std::vector<Stage> stages;
  std::unordered_map<Grid, Ring> rings;
  std::vector<Edge> edges;
  int rank = 0;
  int walked = -1;  ///< the axes outside it have no halo; -1 if there is only the lanes' axis
  /// Along each axis: what all the stages compute between them.
  std::vector<Interval> reach;
  /// Along such an axis a window runs on past the end, and its points stand for those at the start.
  std::vector<bool> periodic;

  int rowsPerStep = 1;
  /// Along each axis: the most points that a tile owns, the lanes, and the points of each lane.
  std::vector<int> tile, lanes, unroll;
  /// Elements before a CPU's ring. Whole vectors read a little outside it, and need no mask.
  int slack = 0;
  /// How many rows early a GPU loads its operands, that many at a time.
  int rowsAhead = 0;

  [[nodiscard]] int halo(int d) const { return static_cast<int>(reach[d].high - reach[d].low); }
  /// Whether a tile has an axis between the walked one and the last.
  [[nodiscard]] bool hasMiddle() const { return rank - walked == 3; }
  [[nodiscard]] bool isKept(Grid grid) const;
  /// The extents that the tiles must cover.
  [[nodiscard]] Exprs extents() const;
  [[nodiscard]] bool runsPastTheEnds(std::size_t stage, int d) const;
  /// Rewrites a stage's values along periodic axes: rings are indexed without the remainder, and
  /// all else with one.
  [[nodiscard]] Rewriter unwrapping(std::size_t stage) const;

  /// A stage's window along an inner axis, as whole vectors of a CPU, so that stores are aligned.
  [[nodiscard]] Interval innerWindow(std::size_t stage, int d) const;
  /// The most rows that a CPU's group walks.
  [[nodiscard]] int longestWalk() const { return std::max(16 * halo(walked), 64); }
  /// The elements of a CPU's ring, with the slack at both ends.
  [[nodiscard]] std::int64_t ringElements(Grid grid) const;
  /// Whether a GPU's stage only loads an operand, and so can run `rowsAhead`.
  [[nodiscard]] bool onlyLoads(std::size_t stage) const;
};

/// Fills in the tile, if one fits.
bool chooseTile(Walk& walk, const Context& context, Choices& choices);

/// Nothing if the stages do not read each other at constant offsets, or no tile fits.
std::optional<Walk> planWalk(const Item& region, Context& context);

/// Joins nests into walks where that keeps grids out of memory.
void formWalks(Program& program, Context& context);

}  // namespace gridfuse::passes
