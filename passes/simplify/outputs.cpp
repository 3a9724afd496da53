#include "passes/simplify/outputs.hpp"

#include <algorithm>

namespace gridfuse::passes {
namespace {

/// Gives each update of a constant grid its own, since filling costs less than copying.
Graph separateFills(const Graph& graph) {
  std::unordered_set<Grid> taken;
  const auto sharesFill = [&](Grid grid) {
    return grid->base != nullptr && grid->base->kind == GridKind::Map &&
           grid->base->body.op() == Op::Const && !taken.insert(grid->base).second;
  };
  if (std::ranges::none_of(reachable(graph.roots()), sharesFill)) return graph;
  taken.clear();
  return GraphRewriter([&](Grid /*old*/, Grid grid) {
    if (!sharesFill(grid)) return grid;
    GridNode own = *grid;
    own.base = makeGrid(*grid->base);
    return makeGrid(std::move(own));
  })(graph);
}

bool updates(Grid grid, Grid input) {
  while (grid != input && (grid->kind == GridKind::Scatter || grid->kind == GridKind::Result)) {
    if (grid->kind == GridKind::Scatter) {
      grid = grid->base;
    } else if (grid->control->kind == ControlKind::Loop) {
      grid = grid->control->initial[grid->position];
    } else {
      grid = grid->control->ifTrue[grid->position];
    }
  }
  return grid == input;
}

}  // namespace

Graph separateOutputs(Graph graph) {
  graph = separateFills(graph);
  std::unordered_set<Grid> taken;
  for (Argument& argument : graph.arguments) {
    const Grid value = argument.written;
    if (value == nullptr) continue;
    if (!updates(value, argument.grid)) {
      const Exprs all = axes(value->rank());
      argument.written = makeScatter(Write::Distinct, argument.grid, argument.grid->sizes, all,
                                     read(value, all), boolean(true), value->location);
    }
    taken.insert(argument.written);
  }
  for (Grid& result : graph.results) {
    const bool isGiven = result->kind == GridKind::Input || result->kind == GridKind::Table;
    if (isGiven || !taken.insert(result).second) {
      result = makeMap(result->sizes, read(result, axes(result->rank())), result->location);
    }
  }
  return graph;
}

}  // namespace gridfuse::passes
