#pragma once

#include "passes/lower/builder.hpp"
#include "passes/schedule/schedule.hpp"

namespace gridfuse::passes {

/// The part of an axis that a group takes.
struct Range {
  Expr begin, end;
  /// Whether one step of the schedule covers it, so that it needs no loop.
  bool once = false;
  /// Whether it is a whole number of steps.
  bool exact = false;
  /// The distance between a lane's points, on an axis that is `spread`.
  Expr spread;
};

/// The part of a nest that a group takes.
struct Share {
  std::vector<Range> axes;
  std::vector<std::vector<Range>> phases;
  /// False in lanes that only make up a group's number, and must change nothing.
  Expr active = boolean(true);
  /// Bounds on the axes that hold at most points, which the path without masks may assume.
  Expr usually = boolean(true);

  /// Of a split reduction: this group has chunk `chunk` of `chunks`, for tile `tile` of `tiles`.
  Expr chunk = 0, chunks = 1, tile = 0, tiles = 1;
};

/// All of an axis.
Range wholeRange(Expr extent, const AxisSchedule& schedule);
std::vector<Range> wholeRanges(const Exprs& extents, const AxisSchedules& level);

/// Emits the loops of a flat nest over one group's share of it. The share's ranges over the nest's
/// own axes must not be empty.
void emitNest(KernelBuilder& builder, const Nest& nest, const Schedule& schedule,
              const Share& share);

}  // namespace gridfuse::passes
