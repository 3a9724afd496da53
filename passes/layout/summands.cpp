#include "passes/layout/summands.hpp"

#include <algorithm>

#include "passes/indexing.hpp"

namespace gridfuse::passes {
namespace {

bool onlyMakesAResult(const Item& item, const Program& program) {
  if (item.stages.size() != 1 || !item.stages[0].phases.empty() || item.stages[0].sinks.size() != 1)
    return false;
  const Grid grid = item.stages[0].sinks[0].grid;
  const auto readsIt = [&](const Item& other) {
    return std::ranges::count(other.inputs(), grid) > 0;
  };
  return grid->kind == GridKind::Map && isFloat(grid->type) &&
         item.stages[0].sinks[0].value.op() == Op::Add &&
         std::ranges::count(program.roots, grid) == 1 &&
         std::ranges::none_of(program.items, readsIt);
}

/// In the order in which they are added, or nothing if that should be done in one pass.
Exprs termsOf(const Nest& nest, Context& context, const CopiesOf& copiesOf) {
  const auto copies = [&](Expr value) { return copiesOf(value, nest.extents); };
  Expr rest = nest.sinks[0].value;
  Expr elements = 0;
  for (const Grid grid : copies(rest)) elements = elements + product(grid->sizes);
  Exprs terms;
  while (rest.op() == Op::Add && copies(rest).size() > 1) {
    const int last = copies(rest.operand(0)).size() == 1 ? 0 : 1;
    const Expr others = rest.operand(1 - last);
    if (copies(rest.operand(last)).size() != 1 || copies(others).size() + 1 != copies(rest).size())
      break;
    terms.push_back(rest.operand(last));
    rest = others;
  }
  const Expr outweigh = lt(2 * product(nest.extents), elements);
  if (terms.empty() || !context.betOn(Bet::LargeCopies, outweigh)) return {};
  terms.push_back(rest);
  std::ranges::reverse(terms);
  return terms;
}

}  // namespace

void addInTurns(Program& program, Context& context, const CopiesOf& copiesOf) {
  if (context.machine.isGpu()) return;
  Sequence items;
  for (const Item& item : program.items) {
    const Exprs terms =
        onlyMakesAResult(item, program) ? termsOf(item.stages[0], context, copiesOf) : Exprs();
    if (terms.empty()) {
      items.push_back(item);
      continue;
    }
    const Sink& whole = item.stages[0].sinks[0];
    Grid total = nullptr;
    for (const Expr term : terms) {
      Sink& sink = items.emplace_back(item).stages[0].sinks[0];
      sink.value = total == nullptr ? term : read(total, sink.indexes) + term;
      sink.grid = total == nullptr
                      ? whole.grid
                      : makeScatter(Write::Distinct, total, item.stages[0].extents, sink.indexes,
                                    sink.value, sink.mask, total->location);
      total = sink.grid;
      total->name = whole.grid->name;
      program.reasons[total] = program.reasons.at(whole.grid);
    }
    std::ranges::replace(program.roots, whole.grid, total);
  }
  program.items = std::move(items);
}

}  // namespace gridfuse::passes
