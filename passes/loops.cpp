#include "passes/loops.hpp"

#include <algorithm>

#include "ir/loop_scopes.hpp"
#include "ir/polynomial.hpp"
#include "passes/indexing.hpp"

namespace gridfuse::passes {

Control blankLoop(const Control& loop, Grids initial, Expr count, std::string name) {
  if (name.empty()) name = loop.counter->symbol().name;
  Control blank{.location = loop.location,
                .counter = makeCounter(std::move(name)),
                .count = count,
                .initial = std::move(initial),
                .condition = boolean(true)};
  for (const Grid like : loop.carried) blank.carried.push_back(makeCarried(like, like->location));
  blank.next = blank.carried;
  return blank;
}

void enterIteration(GraphRewriter& rewriter, const Control& loop, Expr trip, const Grids& state) {
  rewriter.skipOlderThan(firstIdOf(loop));
  rewriter.replace(loop.counter, trip);
  for (std::size_t k = 0; k < loop.carried.size(); ++k) rewriter.replace(loop.carried[k], state[k]);
}

void skipInvariants(GraphRewriter& rewriter, const Control& loop) {
  rewriter.skipOlderThan(firstIdOf(loop));
  const LoopScopes scopes(loop.results, firstIdOf(loop));
  for (const Grid grid : scopes.grids()) {
    if (!scopes.isInside(grid, &loop)) rewriter.replace(grid, grid);
  }
}

const Control* inSegments(const Control& loop, Expr length, std::string name) {
  const Expr segments = loop.count ? maximum(floorDiv(loop.count - 1, length) + 1, 0) : Expr();
  Control outer = blankLoop(loop, loop.initial, segments, std::move(name));
  const Expr first = outer.counter * length;
  GraphRewriter atFirst;
  enterIteration(atFirst, loop, first, outer.carried);
  outer.condition = atFirst(loop.condition);

  const Expr steps = loop.count ? maximum(minimum(length, loop.count - first), 0) : length;
  Control inner = blankLoop(loop, outer.carried, steps);
  GraphRewriter atEach;
  enterIteration(atEach, loop, first + inner.counter, inner.carried);
  inner.condition = atEach(loop.condition);
  inner.next = atEach(loop.next);
  outer.next = makeControl(std::move(inner))->results;
  return makeControl(std::move(outer));
}

Graph replaceLoops(const Graph& graph, const std::function<bool(Grid)>& chosen,
                   const std::function<Grids(const Control&)>& replacement) {
  if (std::ranges::none_of(reachable(graph.roots()), chosen)) return graph;
  std::unordered_map<const Control*, Grids> replacements;
  return GraphRewriter([&](Grid /*old*/, Grid grid) {
    if (!chosen(grid)) return grid;
    Grids& results = replacements[grid->control];
    if (results.empty()) results = replacement(*grid->control);
    return results[grid->position];
  })(graph);
}

bool isCounted(Grid result) {
  const Control* loop = result->control;
  return loop != nullptr && loop->kind == ControlKind::Loop && loop->count &&
         loop->condition.isTrue();
}

bool isRecord(const Control& loop, std::size_t k) {
  const Grid next = loop.next[k];
  const auto movesOn = [&](Expr index) {
    const std::optional<Linear> line = linearIn(index, loop.counter);
    return line && line->slope.asInt().value_or(0) != 0 && !index->has(kAxis | kRead);
  };
  if (next->base != loop.carried[k] || next->write != Write::Distinct ||
      std::ranges::none_of(next->indexes, movesOn)) {
    return false;
  }
  Grids roots = gridsReadBy(concatenated(expressionsOf(next), Exprs{loop.condition}));
  for (std::size_t other = 0; other < loop.next.size(); ++other) {
    if (other != k) roots.push_back(loop.next[other]);
  }
  return std::ranges::count(reachable(roots, next->base->id), next->base) == 0;
}

}  // namespace gridfuse::passes
