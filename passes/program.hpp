#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "passes/nest.hpp"

namespace gridfuse::passes {

struct Item;
struct LoopKernel;
using Sequence = std::vector<Item>;

/// A region, which becomes one kernel, or a loop or a branch.
struct Item {
  /// A region has one nest, or several that walk their grids together.
  std::vector<Nest> stages;
  /// The grids that pass from stage to stage in a tile, and need no memory.
  Grids staged;

  /// A nest that does the work of the only stage, at the sizes where `when` holds.
  struct Variant {
    Nest nest;
    Expr when;
  };
  std::optional<Variant> variant;

  const Control* control = nullptr;
  std::vector<Sequence> bodies;  ///< a loop's body, or a branch's two arms

  /// Set if the loop runs inside one kernel, and not in the plan.
  std::shared_ptr<const LoopKernel> kernel;

  /// The grids that it defines, and those from before it that it needs.
  [[nodiscard]] Grids outputs() const;
  [[nodiscard]] Grids inputs() const;
  /// Whether a loop needs `grid` other than to start with.
  [[nodiscard]] bool readsInside(Grid grid) const;
  /// What body `k` leaves for the control.
  [[nodiscard]] const Grids& yields(std::size_t k) const;
  /// Pairs of an output and the input that it would best replace in memory.
  [[nodiscard]] std::vector<std::pair<Grid, Grid>> updates() const;
};

/// The axes of a grid, from the largest stride to the smallest.
using Order = std::vector<int>;

/// A graph after fusion: what runs, in order.
struct Program {
  Sequence items;
  Grids roots;   ///< in the order of `Graph::roots`
  Grids tables;  ///< those that are read from memory; no item makes them
  /// Why each grid that is not inlined is kept apart from its readers.
  std::unordered_map<Grid, std::string> reasons;
  std::unordered_map<Grid, Order> orders;
};

/// Follows updates back from `grid` for as long as `items` make them.
Grid originOf(Grid grid, const Sequence& items);

std::string print(const Program& program);

}  // namespace gridfuse::passes
