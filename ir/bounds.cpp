// Bounds of integer expressions: symbolic over some variables, and numeric over all of them.

#include <algorithm>

#include "ir/facts.hpp"
#include "ir/polynomial.hpp"

namespace gridfuse {
namespace {

using Wide = __int128;

Interval rangeOf(Type type) {
  if (type == Type::Bool) return {0, 1};
  if (bytesOf(type) == 8 || isInexact(type)) return {};
  const std::int64_t count = std::int64_t{1} << (8 * bytesOf(type));
  return isSigned(type) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

/// The span of the candidates, or the whole type if it would wrap.
Interval spanOf(Type type, std::initializer_list<Wide> candidates) {
  const auto [low, high] = std::minmax(candidates);
  const Interval whole = rangeOf(type);
  if (low < whole.low || high > whole.high) return whole;
  return {static_cast<std::int64_t>(low), static_cast<std::int64_t>(high)};
}

class BoundsFinder {
 public:
  explicit BoundsFinder(const std::unordered_map<Expr, Bounds>& variables)
      : variables_(variables) {}

  Bounds operator()(Expr expr) {
    if (!moves(expr)) return {expr, expr};
    if (const auto found = variables_.find(expr); found != variables_.end()) return found->second;
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    const bool isSum = expr.op() == Op::Add || expr.op() == Op::Mul;
    const Bounds bounds = expr->has(kWraps) && !isSum ? intervals_.bounds(expr)
                          : isSum                     ? ofSum(expr)
                                                      : ofAtom(expr);
    return done_[expr] = bounds;
  }

 private:
  bool moves(Expr expr) const {
    return std::ranges::any_of(variables_, [&](const auto& v) { return uses(expr, v.first); });
  }

  static Expr both(Op op, Expr a, Expr b) { return a && b ? apply(op, {a, b}) : Expr(); }

  Bounds scaled(Bounds bounds, Expr factor) {
    const Expr low = both(Op::Mul, bounds.low, factor);
    const Expr high = both(Op::Mul, bounds.high, factor);
    if (neverNegative(factor)) return {low, high};
    if (neverNegative(-factor)) return {high, low};
    return {both(Op::Min, low, high), both(Op::Max, low, high)};
  }

  bool neverNegative(Expr expr) {
    return std::ranges::all_of(Polynomial::of(expr).terms, [&](const Polynomial::Term& term) {
      return term.coefficient > 0 &&
             std::ranges::all_of(term.factors, [&](Expr f) { return intervals_(f).low >= 0; });
    });
  }

  Bounds ofSum(Expr expr) {
    // Terms that move alike are bounded together: (W - 2) * i, not W * i and -2 * i.
    std::vector<std::pair<Expr, Expr>> slopes;
    Expr fixed = 0;
    for (Polynomial::Term& term : Polynomial::of(expr).terms) {
      const auto moving = std::ranges::find_if(term.factors, [&](Expr f) { return moves(f); });
      if (moving == term.factors.end()) {
        fixed = fixed + Polynomial{{term}}.expr();
        continue;
      }
      const Expr atom = *moving;
      term.factors.erase(moving);
      const Expr slope = Polynomial{{term}}.expr();
      if (atom == expr || moves(slope)) return intervals_.bounds(expr);
      const auto same = std::ranges::find(slopes, atom, &std::pair<Expr, Expr>::first);
      if (same == slopes.end()) {
        slopes.emplace_back(atom, slope);
      } else {
        same->second = same->second + slope;
      }
    }
    Bounds sum{fixed, fixed};
    for (const auto& [atom, slope] : slopes) {
      const Bounds part = scaled((*this)(atom), slope);
      sum = {both(Op::Add, sum.low, part.low), both(Op::Add, sum.high, part.high)};
    }
    return sum;
  }

  Bounds ofAtom(Expr expr) {
    const Op op = expr.op();
    if (op == Op::Select) {
      const Bounds a = (*this)(expr.operand(1));
      const Bounds b = (*this)(expr.operand(2));
      return {both(Op::Min, a.low, b.low), both(Op::Max, a.high, b.high)};
    }
    if (op == Op::Min || op == Op::Max) {
      const Bounds a = (*this)(expr.operand(0));
      const Bounds b = (*this)(expr.operand(1));
      const auto either = [&](Expr x, Expr y) { return x && y ? apply(op, {x, y}) : x ? x : y; };
      if (op == Op::Min) return {both(op, a.low, b.low), either(a.high, b.high)};
      return {either(a.low, b.low), both(op, a.high, b.high)};
    }
    if ((op == Op::FloorDiv || op == Op::Mod) && !moves(expr.operand(1)) &&
        neverNegative(expr.operand(1))) {
      const Expr divisor = expr.operand(1);
      if (op == Op::Mod)
        return {0, intervals_(divisor).low > 0 ? divisor - 1 : maximum(divisor - 1, 0)};
      const Bounds a = (*this)(expr.operand(0));
      return {both(op, a.low, divisor), both(op, a.high, divisor)};
    }
    return intervals_.bounds(expr);
  }

  const std::unordered_map<Expr, Bounds>& variables_;
  std::unordered_map<Expr, Bounds> done_;
  Intervals intervals_;
};

}  // namespace

Bounds boundsOver(Expr expr, const std::unordered_map<Expr, Bounds>& variables) {
  return BoundsFinder(variables)(expr);
}

Bounds boundsOver(Expr expr, std::span<const Expr> extents) {
  std::unordered_map<Expr, Bounds> variables;
  for (int k = 0; k < std::ssize(extents); ++k) variables[axis(k)] = {0, extents[k] - 1};
  return boundsOver(expr, variables);
}

bool hasAnyNumber(Expr expr) {
  bool found = false;
  const auto note = [&](Expr node) {
    found = found || (node.op() == Op::Symbol && node.type() == Type::I64 &&
                      node->symbol().range.high == INT64_MAX);
  };
  visit(expr, note, kSymbol);
  return found;
}

Interval Intervals::operator()(Expr expr) {
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  const Interval interval = compute(expr);
  return known_[expr] = interval;
}

Bounds Intervals::bounds(Expr expr) {
  const auto usable = [](Expr end) { return end->has(kWraps) ? Expr() : end; };
  const Interval interval = (*this)(expr);
  return {usable(interval.low), usable(interval.high)};
}

Interval Intervals::compute(Expr expr) {
  const Type type = expr.type();
  const Interval whole = rangeOf(type);
  // An interval cannot hold the upper half of u64.
  if (isInexact(type) || type == Type::U64) return whole;
  if (const auto value = expr.asInt()) return {*value, *value};
  if (type == Type::Bool) return whole;
  const auto operand = [&](int k) { return (*this)(expr.operand(k)); };
  switch (expr.op()) {
    case Op::Axis: return kSizeRange;
    case Op::Lane: return {0, static_cast<std::int64_t>(expr->payload) - 1};
    case Op::Symbol: {
      const Interval range = expr->symbol().range;
      return {std::max(range.low, whole.low), std::min(range.high, whole.high)};
    }
    case Op::Check: return operand(0);
    case Op::Cast: return spanOf(type, {operand(0).low, operand(0).high});
    case Op::Select:
      return spanOf(type, {operand(1).low, operand(1).high, operand(2).low, operand(2).high});
    case Op::Neg: return spanOf(type, {-Wide{operand(0).low}, -Wide{operand(0).high}});
    case Op::Abs: return spanOf(type, {0, std::max(-Wide{operand(0).low}, Wide{operand(0).high})});
    case Op::LeadingZeros: return {0, 64};
    default: break;
  }
  if (infoOf(expr.op()).arity != 2) return whole;
  const Interval a = operand(0);
  const Interval b = operand(1);
  switch (expr.op()) {
    case Op::Add: return spanOf(type, {Wide{a.low} + b.low, Wide{a.high} + b.high});
    case Op::Sub: return spanOf(type, {Wide{a.low} - b.high, Wide{a.high} - b.low});
    case Op::Mul:
      return spanOf(type, {Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low,
                           Wide{a.high} * b.high});
    case Op::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::FloorDiv: {
      if (b.low < 0) return whole;
      const std::int64_t least = std::max<std::int64_t>(b.low, 1);
      return spanOf(type, {0, a.low < 0 ? (Wide{a.low} - least + 1) / least : 0, a.high / least});
    }
    case Op::Mod: return b.low < 0 ? whole : Interval{0, std::max<std::int64_t>(b.high - 1, 0)};
    case Op::Shr: return spanOf(type, {0, a.low, a.high});
    case Op::And: return b.low >= 0 ? Interval{0, b.high} : whole;
    default: return whole;
  }
}

}  // namespace gridfuse
