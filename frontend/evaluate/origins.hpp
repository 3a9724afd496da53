#pragma once

#include <map>

#include "frontend/values/array.hpp"

namespace gridfuse::frontend {

/// What a gradient by one variable has to be taken by.
///
/// After `if c: x = 2 * y` the grid of `x` is a new one, which only later work reads. But the value
/// that `x` holds is `2 * y` or the old `x`, and the loss may have used either before the paths
/// met.
class Origins {
 public:
  /// Refuses an input that a loop sets together with the loss.
  Origins(Context& context, Grid input, Grid loss);

  /// The input, then each older grid that it may be and that the loss uses by another way.
  [[nodiscard]] const Grids& grids() const { return grids_; }
  /// The input's gradient, from one by each of `grids`.
  const Field* gradient(std::span<const Grid> gradients);

 private:
  [[nodiscard]] std::optional<Choice> choiceOf(Grid grid) const;
  const Field* gradientAs(Grid grid, const Field* otherwise);

  Context& context_;
  Grid input_;
  Grids grids_;
  /// Whether the input is a loop's result that may still be its initial grid.
  std::optional<Choice> skipped_;
  std::unordered_map<Grid, const Field*> gradients_;
  std::map<std::pair<Grid, const Field*>, const Field*> chosen_;
};

}  // namespace gridfuse::frontend
