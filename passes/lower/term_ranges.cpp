#include "passes/lower/term_ranges.hpp"

#include <algorithm>

#include "ir/polynomial.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/intervals.hpp"

namespace gridfuse::passes {
namespace {

/// The conditions without which a reduction's term adds nothing.
Exprs filterOf(const Reduction& reduction) {
  const Expr term = reduction.term;
  const bool filters = reduction.op == Op::Add && term.op() == Op::Select &&
                       term.operand(2) == constant(term.type(), 0) && !term->has(kCheck);
  return filters ? conjuncts(term.operand(0)) : Exprs();
}

Bounds boundsIn(Expr expr, std::span<const Bounds> box) {
  std::unordered_map<Expr, Bounds> variables;
  for (int k = 0; k < std::ssize(box); ++k) variables[axis(k)] = box[k];
  return boundsOver(expr, variables);
}

}  // namespace

TermRange::TermRange(const Nest& flat, const Phase& phase, KernelBuilder& builder)
    : builder_(builder) {
  if (builder.isGpu() || !phase.sinks.empty() || phase.reductions.empty() ||
      phase.extents.empty() || isSmall(phase.extents.back()))
    return;
  const int last = flat.rank() + static_cast<int>(phase.extents.size()) - 1;
  for (const Expr condition : filterOf(phase.reductions[0])) {
    const auto isOf = [&](const Reduction& reduction) {
      return std::ranges::count(filterOf(reduction), condition) > 0;
    };
    if ((condition.op() != Op::Lt && condition.op() != Op::Le) || condition->has(kWraps | kRead) ||
        condition.operand(0).type() != Type::I64 || !std::ranges::all_of(phase.reductions, isOf))
      continue;
    const Expr gap = gapOf(condition);
    const auto line = linearIn(gap, axis(last));
    if (!line || (line->slope != 1 && line->slope != -1)) continue;
    const std::vector<int> used = axesIn(line->rest);
    if ((used.empty() || used.back() < flat.rank()) &&
        builder.isHost(substituteAxes(line->rest, Exprs(flat.rank(), 0))))
      limits_.push_back({condition, line->rest, line->slope == 1});
  }
}

Range TermRange::narrowed(const Range& range, std::span<const Bounds> box) const {
  if (limits_.empty() || range.once) return range;
  Expr begin = range.begin;
  Expr end = range.end;
  for (const Limit& limit : limits_) {
    const Expr most = boundsIn(limit.rest, box).high;
    if (most && limit.rises) begin = maximum(begin, -most);
    if (most && !limit.rises) end = minimum(end, most + 1);
  }
  begin = builder_.letIndex("first", minimum(begin, range.end));
  return {begin, builder_.letIndex("stop", maximum(end, begin))};
}

Interior TermRange::interior(std::span<const Bounds> box) const {
  Interior interior{{}, boolean(true)};
  for (const Limit& limit : limits_) {
    const Expr least = boundsIn(limit.rest, box).low;
    if (!least) continue;
    interior.values[limit.condition] = boolean(true);
    interior.holds =
        interior.holds & le(0, limit.rises ? least + box.back().low : least - box.back().high);
  }
  return interior;
}

}  // namespace gridfuse::passes
