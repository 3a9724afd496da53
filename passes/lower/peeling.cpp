// Takes the test for borders out of a CPU's innermost loops.

#include <algorithm>

#include "ir/polynomial.hpp"
#include "ir/statements.hpp"
#include "passes/intervals.hpp"
#include "passes/lower/statements.hpp"

namespace gridfuse::passes {
namespace {

bool anyStatement(Block& block, bool (*test)(const Statement&)) {
  return std::ranges::any_of(block, [&](Statement& statement) {
    return test(statement) || std::ranges::any_of(partsOf(statement).blocks, [&](Block* inner) {
             return anyStatement(*inner, test);
           });
  });
}

/// The indexes at which a condition holds: none unless `possible`, else from `low` up to `high`.
struct Stretch {
  Expr possible, low, high;
};

std::optional<Stretch> stretchOf(Expr condition, const For& loop) {
  Stretch stretch{boolean(true), loop.begin, loop.end};
  if (condition->has(kLoad | kVarying) || !uses(condition, loop.symbol)) return std::nullopt;
  for (const Expr part : conjuncts(condition)) {
    if (!uses(part, loop.symbol)) {
      stretch.possible = stretch.possible & part;
      continue;
    }
    if ((part.op() != Op::Le && part.op() != Op::Lt) || part->has(kWraps)) return std::nullopt;
    const std::optional<Linear> line = linearIn(gapOf(part), loop.symbol);
    if (!line || (line->slope != 1 && line->slope != -1)) return std::nullopt;
    if (line->slope == 1) stretch.low = maximum(stretch.low, -line->rest);
    if (line->slope == -1) stretch.high = minimum(stretch.high, line->rest + 1);
  }
  return stretch;
}

/// Nothing unless the body is prefetches and then a choice between two paths without loops.
std::optional<Block> peeled(For& loop) {
  If* choice = loop.body.empty() ? nullptr : std::get_if<If>(&loop.body.back());
  // A program's own loops go in steps of 1, and their conditions need not be about borders.
  if (choice == nullptr || choice->ifFalse.empty() || loop.step.asInt().value_or(1) == 1)
    return std::nullopt;
  Block before(loop.body.begin(), loop.body.end() - 1);
  const auto isWork = [](const Statement& s) {
    return !std::holds_alternative<Prefetch>(s) && !std::holds_alternative<If>(s);
  };
  const auto jumps = [](const Statement& s) { return std::holds_alternative<Break>(s); };
  const auto repeats = [](const Statement& s) { return std::holds_alternative<For>(s); };
  const std::optional<Stretch> stretch = stretchOf(choice->condition, loop);
  if (!stretch || anyStatement(before, isWork) || anyStatement(loop.body, jumps) ||
      anyStatement(choice->ifTrue, repeats))
    return std::nullopt;

  const auto over = [&](Expr begin, Expr end, Expr condition, Block& path) {
    Block body = before;
    std::ranges::move(path, std::back_inserter(body));
    Block inner;
    inner.emplace_back(For{loop.symbol, begin, end, loop.step, std::move(body)});
    return If{condition & lt(begin, end), std::move(inner), {}};
  };
  const auto stepAtOrAfter = [&](Expr index) {
    return loop.begin + ceilDiv(index - loop.begin, loop.step) * loop.step;
  };
  const Expr first = symbol(Type::I64, "inside");
  const Expr last = symbol(Type::I64, "outside");
  const Expr side = symbol(Type::I64, "side", {0, 1});
  const Expr isFirst = eq(side, 0);
  Block sides;
  sides.emplace_back(over(select(isFirst, loop.begin, last),
                          select(isFirst, minimum(first, loop.end), loop.end), boolean(true),
                          choice->ifFalse));
  sides.emplace_back(over(first, last, isFirst, choice->ifTrue));
  Block block;
  block.emplace_back(Let{first, stepAtOrAfter(minimum(stretch->low, loop.end))});
  block.emplace_back(
      Let{last, select(stretch->possible,
                       maximum(stepAtOrAfter(maximum(stretch->high, loop.begin)), first), first)});
  block.emplace_back(For{side, 0, 2, 1, std::move(sides)});
  return block;
}

}  // namespace

void peelBorders(Block& block, ExprSet& locals) {
  Block result;
  for (Statement& statement : block) {
    For* loop = std::get_if<For>(&statement);
    std::optional<Block> parts = loop != nullptr ? peeled(*loop) : std::nullopt;
    if (!parts) {
      for (Block* inner : partsOf(statement).blocks) peelBorders(*inner, locals);
      result.push_back(std::move(statement));
      continue;
    }
    for (Statement& part : *parts) {
      for (const Expr defined : partsOf(part).defined) locals.insert(defined);
      result.push_back(std::move(part));
    }
  }
  block = std::move(result);
}

}  // namespace gridfuse::passes
