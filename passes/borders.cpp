#include "passes/borders.hpp"

#include <algorithm>

#include "ir/polynomial.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/intervals.hpp"

namespace gridfuse::passes {
namespace {

class InteriorFinder {
 public:
  InteriorFinder(const Exprs& domain, std::span<const Bounds> box,
                 const std::function<bool(Expr)>& isFixed)
      : domain_(domain), origin_(domain.size(), 0), isFixed_(isFixed) {
    for (int k = 0; k < std::ssize(domain); ++k) {
      const auto extent = static_cast<std::int64_t>(std::min(nominal(domain[k]), 1e9));
      middle_[axis(k)] =
          isSmall(domain[k]) ? Bounds{0, extent - 1} : Bounds{extent / 4, 3 * extent / 4};
      here_[axis(k)] = box[k];
    }
  }

  Interior run(const Exprs& expressions) {
    Interior interior{{}, boolean(true)};
    Rewriter inside([this](Expr node) { return resolve(node); }, kAxis);
    visit(
        expressions,
        [&](Expr node) {
          if (node->has(kWraps | kRead | kCheck) || isFloat(node.type())) return;
          if (const Expr value = inside(node); value != node) interior.values[node] = value;
        },
        kAxis);
    interior.holds = withoutImplied(holds_);
    return interior;
  }

 private:
  Expr resolve(Expr node) {
    if (node->operands.empty() || node.operand(0).type() != Type::I64) return node;
    const Expr before = holds_;
    const Expr value = resolveIndexes(node);
    if (holds_ == before) return value;
    // The gaps between an index and a limit such as `sys.maxsize` wrap.
    for (const Expr operand : node->operands) {
      const Expr first = substituteAxes(operand, origin_);
      if (!hasAnyNumber(first) || !isFixed_(first)) continue;
      holds_ = holds_ & lt(apply(Op::Abs, {cast(Type::F64, first)}), constant(Type::F64, 0x1p60));
    }
    return value;
  }

  Expr resolveIndexes(Expr node) {
    const Expr a = node.operand(0);
    const Expr b = node->operands.back();
    switch (node.op()) {
      case Op::Lt:
        return require({b - a - 1}) ? boolean(true) : require({a - b}) ? boolean(false) : node;
      case Op::Le:
        return require({b - a}) ? boolean(true) : require({a - b - 1}) ? boolean(false) : node;
      case Op::Eq:
        return avoid(a - b) || require({b - a - 1}) || require({a - b - 1}) ? boolean(false) : node;
      case Op::Min: return require({b - a}) ? a : require({a - b}) ? b : node;
      case Op::Max: return require({b - a}) ? b : require({a - b}) ? a : node;
      case Op::Abs: return require({a}) ? a : require({-a}) ? -a : node;
      case Op::Mod:
        // A shift may have been wrapped already, so that -1 is n - 1.
        for (const Expr value : {a, a - b}) {
          if (!b.asInt() && require({value, b - 1 - value})) return value;
        }
        [[fallthrough]];
      case Op::FloorDiv: {
        const Expr quotient = sharedQuotient(a, b);
        return !quotient ? node : node.op() == Op::Mod ? a - quotient * b : quotient;
      }
      default: return node;
    }
  }

  /// A reshape's long rows seldom end inside a short box. This requires that they do not.
  Expr sharedQuotient(Expr dividend, Expr divisor) {
    if (dividend->has(kWraps | kRead | kCheck) || divisor->has(kWraps) || !isFixed_(divisor))
      return {};
    const auto [low, high] = boundsOver(dividend, here_);
    const std::int64_t width = low && high ? (high - low).asInt().value_or(0) : 0;
    // A box of two rows costs little to divide, and often does span the end of a ring.
    if (width <= 2 || nominal(divisor) < 2.0 * static_cast<double>(width)) return {};
    const Expr quotient = floorDiv(low, divisor);
    holds_ = holds_ & le(1, divisor) & lt(high, (quotient + 1) * divisor);
    return quotient;
  }

  /// If `gap` is 0 at one place along a long axis, which may be anywhere, requires that the box
  /// lies to either side of it.
  bool avoid(Expr gap) {
    const std::vector<int> used = axesIn(gap);
    if (used.size() != 1 || gap->has(kWraps) || isSmall(domain_[used[0]])) return false;
    const Expr along = axis(used[0]);
    const Expr place = shiftedAxis(gap) ? along - gap : along + gap;
    const Bounds box = here_[along];
    if (place->has(kAxis) || place.asInt() || (domain_[used[0]] - place).asInt() ||
        !isFixed_(place) || !box.low || !box.high) {
      return false;
    }
    holds_ = holds_ & (lt(place, box.low) | lt(box.high, place));
    return true;
  }

  /// If none of `sums` is negative in the middle of the domain, requires that of the box too.
  bool require(const Exprs& sums) {
    Exprs lows;
    for (const Expr sum : sums) {
      if (sum->has(kWraps) || !isFixed_(substituteAxes(sum, origin_))) return false;
      const Expr usually = boundsOver(sum, middle_).low;
      if (!usually || nominal(usually) < 0 || !lows.emplace_back(boundsOver(sum, here_).low))
        return false;
    }
    for (const Expr low : lows) holds_ = holds_ & le(0, low);
    return true;
  }

  const Exprs& domain_;
  Exprs origin_;
  const std::function<bool(Expr)>& isFixed_;
  std::unordered_map<Expr, Bounds> middle_, here_;
  Expr holds_ = boolean(true);
};

}  // namespace

Interior findInterior(const Exprs& expressions, const Exprs& domain, std::span<const Bounds> box,
                      const std::function<bool(Expr)>& isFixed) {
  return InteriorFinder(domain, box, isFixed).run(expressions);
}

Expr withoutImplied(Expr condition) {
  Expr result = boolean(true);
  std::vector<std::pair<Expr, std::int64_t>> least;
  for (const Expr part : conjuncts(condition)) {
    if ((part.op() != Op::Le && part.op() != Op::Lt) || part.operand(0).type() != Type::I64) {
      result = result & part;
      continue;
    }
    const Expr gap = gapOf(part);
    const std::int64_t constant = Polynomial::of(gap).constantTerm();
    const auto same =
        std::ranges::find(least, gap - constant, &std::pair<Expr, std::int64_t>::first);
    if (same == least.end()) {
      least.emplace_back(gap - constant, constant);
    } else {
      same->second = std::min(same->second, constant);
    }
  }
  for (const auto& [sum, constant] : least) result = result & le(0, sum + constant);
  return result;
}

Expr interiorIndex(Expr index, const Exprs& domain) {
  if (index->operands.empty()) return index;
  const std::vector<Bounds> anywhere(domain.size(), {0, 0});
  const ExprMap values = findInterior({index}, domain, anywhere, [](Expr) { return true; }).values;
  return values.contains(index) ? values.at(index) : index;
}

}  // namespace gridfuse::passes
