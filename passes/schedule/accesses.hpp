#pragma once

#include <optional>
#include <vector>

#include "passes/nest.hpp"

namespace gridfuse::passes {

/// How a flat nest steps through one piece of memory.
struct Stream {
  Expr read;  ///< null for a sink
  Grid memory = nullptr;
  Expr offset;
  /// By axis; null where the offset is not linear in it.
  Exprs slopes;
  /// How often it runs, relative to the nest's innermost point.
  double weight = 1;

  /// Whether its addresses can be worked out ahead, with no data and no check.
  [[nodiscard]] bool isRegular() const { return !offset->has(kRead | kCheck); }
  [[nodiscard]] bool isDense(int k) const { return slopes[k] == 1 || slopes[k] == -1; }
};

/// The streams of phase `phase` and of the nest's sinks, over the axes of both.
std::vector<Stream> streamsOf(const Nest& nest, std::optional<std::size_t> phase);

/// Whether data picks an element that the nest reads, point by point.
bool gathers(const Nest& nest);

/// Roughly the time for each point if the lanes run along axis `k`.
double laneCost(const std::vector<Stream>& streams, int k, Expr extent, int lanes);

}  // namespace gridfuse::passes
