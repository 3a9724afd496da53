#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "ir/graph.hpp"

namespace gridfuse::passes {

/// Finds the short axes along which a grid joins different formulas, as a `stack` does. A loop over
/// such an axis computes every formula at each place, and written out it computes one.
class Stacks {
 public:
  /// What a point of a grid costs with all that may be substituted into it; 0 if it is in memory.
  using ChainCost = std::function<double(Grid)>;
  explicit Stacks(ChainCost chainCost) : chainCost_(std::move(chainCost)) {}

  /// Each map and reduction comes after its operands. `cost` is that of a point or a term.
  void add(Grid grid, double cost);
  /// The axes of the grid's domain that are best written out.
  [[nodiscard]] std::vector<int> axesOf(Grid grid) const;

 private:
  struct Stack {
    std::vector<int> axes;
    /// Of a point, in a loop over them and once they are written out.
    double looped = 0, written = 0;
  };

  void inherit(Stack& stack, Grid grid, Expr read) const;

  ChainCost chainCost_;
  std::unordered_map<Grid, Stack> stacks_;
};

}  // namespace gridfuse::passes
