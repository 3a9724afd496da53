#pragma once

#include <array>
#include <vector>

#include "passes/schedule/schedule.hpp"

namespace gridfuse::passes {

/// A GPU's schedule for a large sum of products, such as a matrix product or a wide filter. Each
/// factor's own axes count as one, and so do the terms. A block takes a tile of results, and works
/// out a few terms of each factor at a time into shared memory.
struct StagedProduct {
  struct Factor {
    /// Several if the nest has several sums, as a complex product has. They use the same axes.
    Exprs values;
    std::vector<int> axes;
    /// Whether memory holds its terms side by side, and not its points.
    bool isDenseAlongTerms = false;
    int lanes = 1;
  };
  /// The first has the nest's last axis.
  std::array<Factor, 2> factors;
  /// For each sum, which value of each factor it multiplies.
  std::vector<std::array<std::size_t, 2>> products;
  std::vector<int> sharedAxes;
  /// A thread's points of each factor.
  int unroll = 1;
  /// The terms in a step.
  int depth = 1;
  Expr when;
};

/// One for each range of sizes at which it pays; none if the flat nest is no such sum.
std::vector<StagedProduct> stageProduct(const Nest& nest, Context& context);

/// Those of the nest's extents.
Exprs extentsAt(const Nest& nest, const std::vector<int>& axes);

}  // namespace gridfuse::passes
