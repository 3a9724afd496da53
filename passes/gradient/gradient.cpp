#include "passes/gradient/gradient.hpp"

#include <algorithm>

#include "passes/gradient/checkpoints.hpp"
#include "passes/gradient/sweep.hpp"

namespace gridfuse {
namespace gradient {
namespace {

/// Gradients may add this many nodes, and some more for each that the program has, so that only a
/// tower of them is refused.
constexpr std::int64_t kMostAddedNodes = 1'000'000;
constexpr std::int64_t kAddedForEachNode = 10;

bool isVjp(Grid grid) {
  return grid->kind == GridKind::Result && grid->control->kind == ControlKind::Vjp;
}

bool stopsGradient(const Grids& grids) {
  Exprs exprs;
  for (Grid grid : grids) std::ranges::copy(expressionsOf(grid), std::back_inserter(exprs));
  bool found = false;
  visit(exprs, [&](Expr expr) { found = found || expr.op() == Op::StopGradient; });
  return found;
}

struct Expansion {
  Graph graph;
  TapedResults taped;
  /// The loop of the given graph that each loop is a copy of.
  std::unordered_map<const Control*, const Control*> originals;
};

Expansion expandVjps(const Graph& graph, std::int64_t allowance) {
  Expansion expansion;
  Workspace workspace{graph.facts, Arena::current().nextId() + allowance};
  GridSet inputs;
  for (Grid grid : reachable(graph.roots())) {
    if (isVjp(grid)) inputs.insert(grid->control->inputs.begin(), grid->control->inputs.end());
  }
  const auto seedOf = [&](Grid seed, Grid original) {
    const bool isConstant = seed->kind == GridKind::Map && seed->body.op() == Op::Const;
    const Expr value =
        isConstant && !inputs.contains(original) ? seed->body : read(seed, axes(seed->rank()));
    return Adjoint::of(cast(adjointType(seed->type), value));
  };
  std::unordered_map<const Control*, Grids> expanded;
  expansion.graph = GraphRewriter([&](Grid old, Grid rebuilt) {
    expansion.originals.emplace(rebuilt->control, old->control);
    if (!isVjp(rebuilt)) return rebuilt;
    const Control& vjp = *rebuilt->control;
    Grids& results = expanded[&vjp];
    if (results.empty()) {
      std::vector<Adjoint> seeds;
      for (std::size_t k = 0; k < vjp.seeds.size(); ++k) {
        seeds.push_back(seedOf(vjp.seeds[k], old->control->seeds[k]));
      }
      results = expandVjp(vjp, seeds, workspace);
    }
    results[rebuilt->position]->name = old->name;
    return results[rebuilt->position];
  })(graph);
  expansion.taped = std::move(workspace.taped);
  return expansion;
}

Expansion expandWithinMemory(const Graph& graph) {
  const std::int64_t allowance = kMostAddedNodes + kAddedForEachNode * Arena::current().nextId();
  Expansion expansion = expandVjps(graph, allowance);
  LoopSet oversized;
  for (const Control* loop : findOversizedLoops(expansion.taped, expansion.graph)) {
    if (expansion.originals.contains(loop)) oversized.insert(expansion.originals.at(loop));
  }
  if (oversized.empty()) return expansion;
  Graph segmented = splitIntoSegments(graph, oversized);
  segmented.guards = expansion.graph.guards;
  return expandVjps(segmented, allowance);
}

/// Drops StopGradient, and makes each loop that was taped run only as its copy.
Graph tidy(const Graph& graph, const TapedResults& taped) {
  GraphRewriter rewriter(
      [&](Grid old, Grid rebuilt) {
        const auto found = taped.find(old);
        return found == taped.end() ? rebuilt : rewriter(found->second);
      },
      [](Expr expr) { return expr.op() == Op::StopGradient ? expr.operand(0) : expr; });
  return rewriter(graph);
}

}  // namespace
}  // namespace gradient

Graph expandGradients(const Graph& graph) {
  using namespace gradient;
  const Grids grids = reachable(graph.roots());
  if (std::ranges::none_of(grids, isVjp)) return stopsGradient(grids) ? tidy(graph, {}) : graph;
  const Expansion expansion = expandWithinMemory(graph);
  const bool isTidy = expansion.taped.empty() && !stopsGradient(grids);
  return isTidy ? expansion.graph : tidy(expansion.graph, expansion.taped);
}

}  // namespace gridfuse
