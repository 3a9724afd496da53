#pragma once

#include <array>
#include <vector>

#include "passes/schedule/schedule.hpp"

namespace gridfuse::passes {

/// A GPU's schedule for large reductions whose terms pair the points of two sides, such as a matrix
/// product, a wide filter or all distances. Each side's own axes count as one, and so do the terms.
/// A block takes a tile of results, and works out each side's part of a few terms at a time into
/// shared memory.
struct StagedProduct {
  struct Side {
    /// The largest parts of the terms that use no axis of the other side.
    Exprs values;
    std::vector<int> axes;
    /// Whether memory holds its terms side by side, and not its points.
    bool isDenseAlongTerms = false;
    int lanes = 1;
  };
  /// The first has the nest's last axis.
  std::array<Side, 2> sides;
  std::vector<int> sharedAxes;
  /// A thread's points of each side.
  int unroll = 1;
  /// The terms in a step.
  int depth = 1;
  /// How many blocks share the terms of a tile.
  Expr chunks = 1;
  bool isContraction = false;
  Expr when;
};

/// One for each range of sizes at which it pays; none if the flat nest is no such sum.
std::vector<StagedProduct> stageProduct(const Nest& nest, Context& context);

/// Those of the nest's extents.
Exprs extentsAt(const Nest& nest, const std::vector<int>& axes);

}  // namespace gridfuse::passes
