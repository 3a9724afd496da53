#pragma once

#include <optional>

#include "passes/partition/measure.hpp"

// A chunk runs the program as if its window were the whole array, with the borders at the window's
// ends. That is right wherever an end is the array's own, and at some distance from any other.

namespace gridfuse::partition {

/// An axis of a grid's domain, of which a chunk has a window.
struct WindowedAxis {
  Expr axis;
  Expr whole;   ///< a size near the axis's extent
  Expr length;  ///< what that size is in the window
  Box box;      ///< the grid's whole domain
};

/// An index or a comparison that a window can compute by itself.
struct Local {
  Expr value;
  /// This close to either end of a window, it takes that end for the array's.
  std::int64_t margin = 0;
  /// Of an index: how far it is from the axis, and whether it wraps round the ends.
  Interval offsets{0, 0};
  bool wraps = false;
};

/// For an index into a dimension of `size` that is the axis plus a small offset, but may be
/// wrapped, clamped or reflected at the ends.
std::optional<Local> localIndex(Expr index, Expr size, const WindowedAxis& along,
                                const Measure& measure);

/// For a comparison of the axis with a position near an end.
std::optional<Local> localComparison(Expr comparison, const WindowedAxis& along,
                                     const Measure& measure);

}  // namespace gridfuse::partition
