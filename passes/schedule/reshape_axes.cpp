// Changes of a nest's axes that keep its points.

#include <algorithm>
#include <utility>

#include "ir/polynomial.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/schedule/schedule.hpp"

namespace gridfuse::passes {
namespace {

/// Whether `expressions` use axes `k` and `k + 1` only as `k * inner + (k + 1)`.
bool stepsAsOne(const Exprs& expressions, int k, Expr inner) {
  Exprs indexes = axes(k + 2);
  indexes[k] = 0;
  indexes[k + 1] = axis(k) * inner + axis(k + 1);
  return axisRewriter(indexes)(expressions) == expressions;
}

/// Drops axis `k`, out of `rank`.
Rewriter without(int k, int rank) {
  Exprs indexes = axes(rank - 1);
  indexes.insert(indexes.begin() + k, 0);
  return axisRewriter(indexes);
}

void join(Exprs& extents, int k) {
  extents[k + 1] = extents[k] * extents[k + 1];
  extents.erase(extents.begin() + k);
}

/// A divisor of the last axis that also divides its extent, and the quotient.
std::optional<std::pair<Expr, Expr>> rowsOf(const Nest& nest) {
  std::optional<std::pair<Expr, Expr>> rows;
  const auto consider = [&](Expr node) {
    if ((node.op() != Op::FloorDiv && node.op() != Op::Mod) || rows ||
        node.operand(0) != axis(nest.rank() - 1) || isSmall(node.operand(1)))
      return;
    const Division division = divideTerms(nest.extents.back(), node.operand(1));
    if (division.remainder == 0) rows = {node.operand(1), division.quotient};
  };
  visit(nest.expressions(), consider, kAxis);
  return rows;
}

}  // namespace

void separateRemainders(Nest& nest) {
  if (nest.rank() == 0) return;
  const Expr last = axis(nest.rank() - 1);
  const Expr extent = nest.extents.back();
  const int divisor = smallDivisorOf(nest.expressions(), last);
  const auto isOrdered = [](const Sink* sink) { return sink->write != Write::Distinct; };
  if (divisor == 0 || std::ranges::any_of(nest.allSinks(), isOrdered)) return;
  Nest whole{.extents = nest.extents, .lines = nest.lines};
  whole.extents.back() = ceilDiv(extent, divisor);
  for (const Phase& phase : nest.phases) whole.phases.push_back({phase.extents});
  for (int remainder = 0; remainder < divisor; ++remainder) {
    const Expr index = divisor * last + remainder;
    const Expr exists =
        remainder == 0 || mod(extent, divisor) == 0 ? boolean(true) : lt(index, extent);
    Rewriter at([&](Expr expr) {
      if (exists.isTrue() || (expr.op() != Op::Read && expr.op() != Op::Check)) return expr;
      Exprs operands = expr->operands;
      if (expr.op() == Op::Check) operands[1] = operands[1] | ~exists;
      if (expr.op() == Op::Read)
        operands[0] = operands[0] & (uses(expr, last) ? exists : lt(remainder, extent));
      return withOperands(expr, std::move(operands));
    });
    at.replace(last, index);
    Nest part = nest;
    for (Phase& phase : part.phases) {
      for (Reduction& reduction : phase.reductions) {
        const Expr own = symbol(reduction.result.type(), reduction.result->symbol());
        at.replace(std::exchange(reduction.result, own), own);
      }
    }
    part.rewrite([&](Expr expr) { return at(expr); });
    const auto add = [&](const std::vector<Sink>& from, std::vector<Sink>& to) {
      for (const Sink& sink : from) to.emplace_back(sink).mask = sink.mask & exists;
    };
    for (std::size_t p = 0; p < part.phases.size(); ++p) {
      std::ranges::copy(part.phases[p].reductions, std::back_inserter(whole.phases[p].reductions));
      add(part.phases[p].sinks, whole.phases[p].sinks);
    }
    add(part.sinks, whole.sinks);
  }
  nest = std::move(whole);
}

void separateRows(Nest& nest, const Facts& facts) {
  while (nest.rank() > 0 && nest.phases.empty()) {
    const auto rows = rowsOf(nest);
    if (!rows || !facts.proves(le(0, rows->first))) return;
    const Expr row = axis(nest.rank() - 1);
    const Expr column = axis(nest.rank());
    Rewriter at({}, kAxis);
    at.replace(floorDiv(row, rows->first), row);
    at.replace(mod(row, rows->first), column);
    at.replace(row, row * rows->first + column);
    nest.rewrite([&](Expr expr) { return at(expr); });
    nest.extents.back() = rows->second;
    nest.extents.push_back(rows->first);
    rewrite(nest.sinks, facts.inside(nest.extents).simplifier());
  }
}

void mergeAxes(Nest& nest, std::vector<bool>& serial) {
  int widest = 0;
  for (Phase& phase : nest.phases) {
    for (int k = static_cast<int>(phase.extents.size()) - 2; k >= 0; --k) {
      if (!stepsAsOne(expressionsOf(phase), nest.rank() + k, phase.extents[k + 1])) continue;
      Rewriter rewriter =
          without(nest.rank() + k, nest.rank() + static_cast<int>(phase.extents.size()));
      rewrite(phase, [&](Expr expr) { return rewriter(expr); });
      join(phase.extents, k);
    }
    widest = std::max(widest, static_cast<int>(phase.extents.size()));
  }
  for (int k = nest.rank() - 2; k >= 0; --k) {
    if (serial[k] != serial[k + 1] || !stepsAsOne(nest.expressions(), k, nest.extents[k + 1]))
      continue;
    Rewriter rewriter = without(k, nest.rank() + widest);
    nest.rewrite([&](Expr expr) { return rewriter(expr); });
    join(nest.extents, k);
    serial.erase(serial.begin() + k);
  }
}

}  // namespace gridfuse::passes
