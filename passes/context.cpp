#include "passes/context.hpp"

#include <algorithm>

#include "passes/cost.hpp"

namespace gridfuse::passes {

void Context::learnCounters(const Graph& graph) {
  for (const Grid grid : reachable(graph.roots())) {
    const Control* loop = grid->control;
    if (loop != nullptr && loop->count) facts.assume(lt(loop->counter, loop->count));
  }
}

bool Context::knownAtCall(Expr expr) const {
  if (expr->has(kAxis | kRead | kCheck)) return false;
  if (!expr->has(kSymbol)) return true;
  if (expr.op() == Op::Symbol) return arguments.contains(expr);
  if (const auto found = areKnown.find(expr); found != areKnown.end()) return found->second;
  const bool known = std::ranges::all_of(expr->operands, [&](Expr e) { return knownAtCall(e); });
  return areKnown[expr] = known;
}

bool Context::isThinNow(Expr extent, Expr points, int most) {
  // With fewer, every axis is thin. Random schedules mostly ask for none, since tests are small.
  constexpr int kManyPoints = 24;
  const Expr isThin =
      le(2, extent) & le(extent, most) & le(choices.pick(kManyPoints, {0, 0}), points);
  return !extent.asInt() && knownAtCall(isThin) && substitute(isThin, arguments).isTrue();
}

bool Context::betOn(Bet kind, Expr condition) {
  condition = facts.simplify(condition);
  if (!knownAtCall(condition)) return choices.pick(nominal(condition) != 0);
  condition = choices.pick(condition, {boolean(true), boolean(true), boolean(false)});
  if (condition.asInt()) return condition.isTrue();
  if (kind < firstAllowed) return false;
  pays = pays & condition;
  firstMade = std::min(firstMade, kind);
  return true;
}

}  // namespace gridfuse::passes
