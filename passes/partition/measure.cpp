#include "passes/partition/measure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/polynomial.hpp"

namespace gridfuse::partition {
namespace {

/// Doubles hold every index of a real array exactly, and do not wrap.
struct Range {
  double low = -INFINITY;
  double high = INFINITY;
  bool mayBeNan = false;
};
constexpr Range kAnyFloat{.mayBeNan = true};

Range spanOf(std::initializer_list<double> ends) {
  if (!std::ranges::all_of(ends, [](double end) { return std::isfinite(end); })) return kAnyFloat;
  return {std::min(ends), std::max(ends)};
}

Range smaller(Range a, Range b) { return {std::min(a.low, b.low), std::min(a.high, b.high)}; }
Range larger(Range a, Range b) { return {std::max(a.low, b.low), std::max(a.high, b.high)}; }

Range ofSelect(Expr select, Range condition, Range ifTrue, Range ifFalse) {
  if (condition.low == condition.high) return condition.low == 1 ? ifTrue : ifFalse;
  Range range{smaller(ifTrue, ifFalse).low, larger(ifTrue, ifFalse).high};
  // This is how `clip` bounds a float.
  if (const Expr test = select.operand(0); test.op() == Op::Lt || test.op() == Op::Le) {
    if (test->operands == Exprs{select.operand(1), select.operand(2)})
      range = smaller(ifTrue, ifFalse);
    if (test->operands == Exprs{select.operand(2), select.operand(1)})
      range = larger(ifTrue, ifFalse);
  }
  // A NaN fails any comparison, and so picks the other side whatever that is.
  if (!ifTrue.mayBeNan) return range;
  return {smaller(range, ifFalse).low, larger(range, ifFalse).high, true};
}

Range times(Range a, Range b) {
  return spanOf({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
}

Range quotient(Range a, Range b) {
  if (b.low <= 0 && b.high >= 0) return kAnyFloat;
  return spanOf({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
}

Range remainder(Range a, Range b) {
  if (b.low <= 0) return {};
  const double start = std::floor(a.low / b.low) * b.low;
  if (b.low == b.high && a.high - start < b.low) return {a.low - start, a.high - start};
  return {0, b.high - 1};
}

/// What is left of a range once its values are of `type`.
Range fitted(Range range, Type type) {
  if (type == Type::F64) return range;
  if (type == Type::F32) {
    return {static_cast<float>(range.low), static_cast<float>(range.high), range.mayBeNan};
  }
  if (isFloat(type)) return kAnyFloat;
  const Range whole{Scalar::ofFloat(type, type == Type::Bool ? 0 : -INFINITY).asFloat(),
                    Scalar::ofFloat(type, INFINITY).asFloat()};
  // An end that has been rounded says nothing, as a later difference may cancel it.
  constexpr double kExact = 0x1p53;
  if (std::abs(range.low) >= kExact) range.low = whole.low;
  if (std::abs(range.high) >= kExact) range.high = whole.high;
  return range.low < whole.low || range.high > whole.high ? whole : Range{range.low, range.high};
}

/// Only a short table's elements are known, such as the offsets of a stencil.
Range ofRead(Expr read) {
  constexpr std::size_t kLongestTable = 1024;
  const Grid table = read->grid();
  if (table->kind != GridKind::Table || table->values.size() > kLongestTable) return kAnyFloat;
  Range range =
      read->mask().isTrue() && !table->values.empty() ? Range{INFINITY, -INFINITY} : Range{0, 0};
  for (const Bits bits : table->values) {
    const double value = Scalar{table->type, bits}.asFloat();
    if (std::isnan(value)) return kAnyFloat;
    range = {std::min(range.low, value), std::max(range.high, value)};
  }
  return range;
}

bool usesSymbol(Expr expr, const std::function<bool(Expr)>& matches) {
  bool found = false;
  visit(expr, [&](Expr node) { found |= node.op() == Op::Symbol && matches(node); }, kSymbol);
  return found;
}

}  // namespace

class Measure::RangeFinder {
 public:
  RangeFinder(const Measure& measure, std::span<const Interval> box)
      : measure_(measure), box_(box) {}

  Range operator()(Expr expr) {
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    const Range range = fitted(compute(expr), expr.type());
    return done_[expr] = range;
  }

 private:
  Range compute(Expr expr) {
    const Op op = expr.op();
    if (op == Op::Axis) {
      const Interval side = box_[expr->axis()];
      return {static_cast<double>(side.low), static_cast<double>(side.high)};
    }
    if (op == Op::Const || op == Op::Symbol) return ofLeaf(expr);
    if (op == Op::Read) return ofRead(expr);
    if (expr.type() == Type::I64 && (op == Op::Add || op == Op::Mul)) return ofSum(expr);
    const Range a = (*this)(expr.operand(0));
    const Range b = (*this)(expr->operands.back());
    Range range = ofOperation(expr, a, b);
    range.mayBeNan |= a.mayBeNan || b.mayBeNan;
    return range;
  }

  Range ofLeaf(Expr leaf) {
    if (const auto value = measure_.graph_.example(leaf)) return spanOf({value->asFloat()});
    const Control* loop = measure_.scopes_.ownerOf(leaf);
    if (loop == nullptr || !loop->count) return {};
    return {0, std::max((*this)(loop->count).high - 1, 0.0)};
  }

  /// Terms that move alike are bounded together: (W - 2) * i, not W * i and -2 * i.
  Range ofSum(Expr sum) {
    std::vector<std::pair<Exprs, double>> slopes;
    for (const Polynomial::Term& term : Polynomial::of(sum).terms) {
      auto slope = static_cast<double>(term.coefficient);
      Exprs moving;
      for (const Expr factor : term.factors) {
        // A sum of data, which may wrap, is not in normal form.
        if (factor == sum) return {};
        const Range range = (*this)(factor);
        if (range.low == range.high) {
          slope *= range.low;
        } else {
          moving.push_back(factor);
        }
      }
      const auto same = std::ranges::find(slopes, moving, &std::pair<Exprs, double>::first);
      if (same == slopes.end()) {
        slopes.emplace_back(std::move(moving), slope);
      } else {
        same->second += slope;
      }
    }
    Range total{0, 0};
    for (const auto& [factors, slope] : slopes) {
      Range term{slope, slope};
      for (const Expr factor : factors) term = times(term, (*this)(factor));
      total = spanOf({total.low + term.low, total.high + term.high});
    }
    return total;
  }

  Range ofOperation(Expr expr, Range a, Range b) {
    const auto rising = [](Range r, double (*f)(double)) { return Range{f(r.low), f(r.high)}; };
    const auto truth = [&](bool always, bool ever) {
      return a.mayBeNan || b.mayBeNan ? Range{0, 1} : Range{always ? 1.0 : 0.0, ever ? 1.0 : 0.0};
    };
    switch (expr.op()) {
      case Op::Check:
      case Op::StopGradient: return a;
      case Op::Cast: {
        if (isFloat(expr.type())) return a;
        if (expr.type() == Type::Bool) return {};
        const Range whole = rising(a, std::trunc);
        return a.mayBeNan ? spanOf({0, whole.low, whole.high}) : whole;
      }
      case Op::Select: return ofSelect(expr, a, (*this)(expr.operand(1)), b);
      case Op::Lt: return truth(a.high < b.low, a.low < b.high);
      case Op::Le: return truth(a.high <= b.low, a.low <= b.high);
      case Op::Eq:
        return truth(a.high <= b.low && b.high <= a.low, a.low <= b.high && b.low <= a.high);
      case Op::Neg: return {-a.high, -a.low};
      case Op::Abs: return {std::max({0.0, a.low, -a.high}), std::max(-a.low, a.high)};
      case Op::Add: return spanOf({a.low + b.low, a.high + b.high});
      case Op::Sub: return spanOf({a.low - b.high, a.high - b.low});
      case Op::Mul: return times(a, b);
      case Op::Div: return quotient(a, b);
      case Op::FloorDiv: return rising(quotient(a, b), std::floor);
      case Op::Mod: return remainder(a, b);
      case Op::Min: return smaller(a, b);
      case Op::Max: return larger(a, b);
      case Op::Floor: return rising(a, std::floor);
      case Op::Ceil: return rising(a, std::ceil);
      case Op::Trunc: return rising(a, std::trunc);
      case Op::Round: return rising(a, std::nearbyint);
      default: return kAnyFloat;
    }
  }

  const Measure& measure_;
  std::span<const Interval> box_;
  std::unordered_map<Expr, Range> done_;
};

void refuse(Location location, std::string_view why, std::string_view note) {
  throw Error(ErrorKind::Compile, location,
              fmt::format("this cannot be split into chunks: {}", why), note);
}

Measure::Measure(const Graph& graph) : graph_(graph), scopes_(graph.roots()) {
  for (const Argument& argument : graph.arguments) {
    sizes_.insert(argument.sizes.begin(), argument.sizes.end());
  }
}

std::optional<std::int64_t> Measure::valueOf(Expr expr) const {
  const std::optional<Scalar> value = graph_.example(expr);
  return value ? std::optional(value->asInt()) : std::nullopt;
}

std::int64_t Measure::sizeOf(Expr size, Location location) const {
  const std::optional<std::int64_t> value = valueOf(size);
  if (!value) refuse(location, "a size or a count here is not known at the call");
  return *value;
}

Interval Measure::rangeOf(Expr index, std::span<const Interval> box) const {
  const Range range = RangeFinder(*this, box)(index);
  const auto end = [](double value) {
    constexpr auto kFar = static_cast<double>(kSizeRange.high);
    return static_cast<std::int64_t>(std::clamp(value, -kFar, kFar));
  };
  return {end(range.low), end(range.high)};
}

Box Measure::boxOf(const Exprs& extents) const {
  Box box;
  for (const Expr extent : extents) {
    box.push_back({0, std::max<std::int64_t>(rangeOf(extent).high - 1, 0)});
  }
  return box;
}

bool Measure::usesSizes(Expr expr) const {
  return usesSymbol(expr, [&](Expr symbol) { return sizes_.contains(symbol); });
}

bool Measure::usesCounters(Expr expr) {
  return usesSymbol(expr, [](Expr symbol) { return symbol->symbol().isCounter; });
}

bool Measure::isNear(Expr offset, std::span<const Interval> box) const {
  return !offset->has(kRead) && !usesSizes(offset) && magnitudeOf(rangeOf(offset, box)) <= kNear;
}

}  // namespace gridfuse::partition
