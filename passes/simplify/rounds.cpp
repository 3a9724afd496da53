#include "passes/simplify/rounds.hpp"

#include <algorithm>

#include "passes/cost.hpp"
#include "passes/loops.hpp"
#include "passes/schedule/loop_kernels.hpp"

namespace gridfuse::passes {
namespace {

constexpr double kRoundCost = 1 << 26;
// A GPU's thread is slower, and hundreds of its rounds may be queued when the user gives up.
constexpr double kGpuRoundCost = 1 << 20;
constexpr int kHostParallelism = 16;
constexpr int kGpuParallelism = 1 << 14;

/// A single loop along an axis takes about as long as a pass over the data.
bool isBoundedByData(const Item& loop, const Graph& graph, const Context& context) {
  const Expr count = loop.control->count;
  const auto isUsed = [&](const Argument& argument) {
    return argument.number && uses(count, argument.number);
  };
  const auto isRegion = [](const Item& item) { return item.control == nullptr; };
  return count && context.knownAtCall(count) && nominal(count) < kRoundCost / 64 &&
         std::ranges::none_of(graph.arguments, isUsed) &&
         std::ranges::all_of(loop.bodies[0], isRegion);
}

void findLengths(const Sequence& items, const Graph& graph, Context& context,
                 std::unordered_map<const Control*, Expr>& lengths) {
  for (const Item& item : items) {
    if (!item.kernel) {
      for (const Sequence& body : item.bodies) findLengths(body, graph, context, lengths);
    } else if (!isBoundedByData(item, graph, context)) {
      const Expr points = product(item.kernel->extents);
      const int parallelism = context.machine.isGpu() ? kGpuParallelism : kHostParallelism;
      const Expr turns = context.knownAtCall(points)
                             ? cast(Type::F64, floorDiv(points, parallelism) + 1)
                             : constant(Type::F64, 1);
      const Expr length =
          constant(Type::F64, context.machine.isGpu() ? kGpuRoundCost : kRoundCost) /
          (turns * costOfIteration(item, context));
      lengths[item.control] =
          context.choices.pick(maximum(cast(Type::I64, length), 1), {Expr(1), Expr(3)});
    }
  }
}

}  // namespace

std::optional<Graph> cutIntoRounds(const Graph& graph, const Program& program, Context& context) {
  std::unordered_map<const Control*, Expr> lengths;
  findLengths(program.items, graph, context, lengths);
  if (lengths.empty()) return std::nullopt;
  std::unordered_map<const Control*, const Control*> cut;
  return GraphRewriter([&](Grid old, Grid grid) {
    if (!lengths.contains(old->control)) return grid;
    const Control*& loop = cut[old->control];
    if (loop == nullptr)
      context.rounds.insert(loop = inSegments(*grid->control, lengths[old->control], "round"));
    return loop->results[grid->position];
  })(graph);
}

}  // namespace gridfuse::passes
