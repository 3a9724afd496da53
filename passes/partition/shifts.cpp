#include "passes/partition/shifts.hpp"

#include <algorithm>

#include "ir/polynomial.hpp"

namespace gridfuse::partition {
namespace {

/// `slope * axis + multiple * whole + rest`, where the rest is small.
struct Line {
  std::int64_t slope = 0;
  int multiple = 0;
  Expr rest;
};

std::optional<Line> lineOf(Expr expr, const WindowedAxis& along, const Measure& measure) {
  const std::optional<Linear> parts = linearIn(expr, along.axis);
  if (!parts || std::abs(parts->slope.asInt().value_or(2)) > 1) return std::nullopt;
  std::optional<Line> best;
  const auto magnitude = [&](Expr rest) { return magnitudeOf(measure.rangeOf(rest, along.box)); };
  for (const int multiple : {0, 1, -1, 2}) {
    const Expr rest = parts->rest - multiple * along.whole;
    if (measure.isNear(rest, along.box) && (!best || magnitude(rest) < magnitude(best->rest))) {
      best = {*parts->slope.asInt(), multiple, rest};
    }
  }
  return best;
}

/// Minima and maxima of lines.
struct Piecewise {
  Expr local;
  Expr offset;  ///< from the axis
  /// Its value in the middle of a very long axis, in half lengths: 1 if it follows the axis there.
  std::int64_t middle = 0;
  std::int64_t largestRest = 0;
};

std::optional<Piecewise> piecewise(Expr expr, const WindowedAxis& along, const Measure& measure) {
  for (const Polynomial::Term& term : Polynomial::of(expr).terms) {
    if (term.coefficient != 1 || term.factors.size() != 1) continue;
    const Expr atom = term.factors.front();
    if ((atom.op() != Op::Min && atom.op() != Op::Max) || !uses(atom, along.axis)) continue;
    const auto a = piecewise(expr - atom + atom.operand(0), along, measure);
    const auto b = a ? piecewise(expr - atom + atom.operand(1), along, measure) : std::nullopt;
    if (!b) return std::nullopt;
    return Piecewise{
        apply(atom.op(), {a->local, b->local}), apply(atom.op(), {a->offset, b->offset}),
        atom.op() == Op::Min ? std::min(a->middle, b->middle) : std::max(a->middle, b->middle),
        std::max(a->largestRest, b->largestRest)};
  }
  const std::optional<Line> line = lineOf(expr, along, measure);
  if (!line) return std::nullopt;
  const std::int64_t middle = line->slope + 2 * std::int64_t{line->multiple};
  // A reflection about the middle belongs to neither end.
  if (middle == 1 && line->slope != 1) return std::nullopt;
  return Piecewise{expr + line->multiple * (along.length - along.whole), expr - along.axis, middle,
                   magnitudeOf(measure.rangeOf(line->rest, along.box))};
}

/// How much longer or shorter than `whole` the axis is.
std::int64_t excessOf(const WindowedAxis& along, const Measure& measure) {
  return std::abs(lengthOf(along.box[along.axis->axis()]) - measure.rangeOf(along.whole).high);
}

}  // namespace

std::optional<Local> localIndex(Expr index, Expr size, const WindowedAxis& along,
                                const Measure& measure) {
  const Expr excess = size - along.whole;
  if (index->has(kRead | kCheck) || !measure.isNear(excess) || !measure.valueOf(excess)) {
    return std::nullopt;
  }
  if (index.op() == Op::Mod && index.operand(1) == size) {
    const std::optional<Line> line = lineOf(index.operand(0), along, measure);
    if (!line || line->slope != 1) return std::nullopt;
    const Expr offset = line->rest - line->multiple * excess;
    // Windows are measured on a ring of the length `whole`, where this one wraps early or late.
    const std::int64_t jump = std::abs(*measure.valueOf(excess));
    return Local{.value = mod(along.axis + offset, along.length + excess),
                 .offsets = measure.rangeOf(offset, along.box) + Interval{-jump, jump},
                 .wraps = true};
  }
  const std::optional<Piecewise> pieces = piecewise(index, along, measure);
  if (!pieces || pieces->middle != 1) return std::nullopt;
  const bool bends = uses(pieces->offset, along.axis);
  return Local{pieces->local, bends ? 2 * pieces->largestRest + excessOf(along, measure) + 1 : 0,
               measure.rangeOf(pieces->offset, along.box)};
}

std::optional<Local> localComparison(Expr comparison, const WindowedAxis& along,
                                     const Measure& measure) {
  Exprs sides = comparison->operands;
  if (comparison->has(kRead | kCheck | kWraps)) return std::nullopt;
  const std::optional<Line> line = lineOf(sides[1] - sides[0], along, measure);
  if (!line || line->slope == 0 || (line->multiple != 0 && line->multiple != -line->slope)) {
    return std::nullopt;
  }
  const Expr change = line->multiple * (along.length - along.whole);
  if (measure.usesSizes(sides[0])) {
    sides[0] = sides[0] - change;
  } else {
    sides[1] = sides[1] + change;
  }
  return Local{apply(comparison.op(), std::move(sides)),
               magnitudeOf(measure.rangeOf(line->rest, along.box)) + excessOf(along, measure) + 1};
}

}  // namespace gridfuse::partition
