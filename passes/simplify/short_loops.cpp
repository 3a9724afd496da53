#include "passes/simplify/short_loops.hpp"

#include <algorithm>
#include <utility>

#include "ir/loop_scopes.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/loops.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kMostIterations = 32;
constexpr double kMostCost = kMaxNestCost / 2;

bool isShort(Grid result) {
  const auto isGrid = [](Grid grid) { return grid->rank() > 0; };
  return isCounted(result) &&
         result->control->count.asInt().value_or(INT64_MAX) <= kMostIterations &&
         std::ranges::any_of(result->control->carried, isGrid);
}

/// What an iteration costs at each point, or nothing if it is not all pointwise in its state.
std::optional<double> pointwiseCost(const Control& loop) {
  const LoopScopes scopes(loop.results, firstIdOf(loop));
  // Each grid that depends on the state, and the one place where it is read.
  std::unordered_map<Grid, std::optional<Exprs>> state;
  for (const Grid carried : loop.carried) state[carried];
  double cost = 0;
  for (const Grid grid : scopes.bodyOf(&loop)) {
    if (grid->kind == GridKind::Carried) continue;
    const auto moves = [&](Expr index) { return index->has(kRead) || uses(index, loop.counter); };
    const bool isFixedSlice = grid->kind == GridKind::Scatter && grid->write == Write::Distinct &&
                              std::ranges::none_of(grid->indexes, moves);
    if (grid->kind != GridKind::Map && !isFixedSlice) return std::nullopt;
    if (state.contains(grid->base)) state[grid];
    for (const Expr each : readsIn(grid->body)) {
      if (!state.contains(each->grid())) continue;
      const Exprs place(each->indexes().begin(), each->indexes().end());
      if (std::exchange(state[each->grid()], place).value_or(place) != place) return std::nullopt;
      state[grid];
    }
    cost += std::max(operationsIn(grid->body), 1.0);
  }
  return cost;
}

Grids writtenOut(const Control& loop, Choices& choices) {
  const std::int64_t count = loop.count.asInt().value();
  const double cost = pointwiseCost(loop).value_or(kMaxNestCost) * static_cast<double>(count);
  if (cost > kMostCost || !choices.pick(true, {true, false})) return loop.results;
  Grids state = loop.initial;
  for (std::int64_t trip = 0; trip < count; ++trip) {
    GraphRewriter rewriter;
    enterIteration(rewriter, loop, trip, state);
    state = rewriter(loop.next);
  }
  // A gradient may be by one result, and not by another that is equal to it.
  for (Grid& grid : state)
    grid = makeMap(grid->sizes, read(grid, axes(grid->rank())), loop.location);
  return state;
}

}  // namespace

Graph writeOutShortLoops(const Graph& graph, Context& context) {
  return replaceLoops(graph, isShort,
                      [&](const Control& loop) { return writtenOut(loop, context.choices); });
}

}  // namespace gridfuse::passes
