#include "passes/gradient/adjoint.hpp"

#include <algorithm>
#include <cmath>

namespace gridfuse::gradient {
namespace {

/// Whether it is so near to 1 that a product with it stays in range if the whole derivative does.
bool isModest(Expr factor, int depth = 0) {
  constexpr int kDeepest = 8;
  if (factor.op() == Op::Const) {
    const double size = std::abs(factor->value().asFloat());
    return size > 0x1p-24 && size < 0x1p24;
  }
  if (factor.op() == Op::Cast && !isFloat(factor.operand(0).type())) return true;
  const auto isToo = [&](Expr operand) { return isModest(operand, depth + 1); };
  return (factor.op() == Op::Mul || factor.op() == Op::Div || factor.op() == Op::Cast) &&
         depth < kDeepest && std::ranges::all_of(factor->operands, isToo);
}

/// Whether `factor` can join `scale`. Two that are tiny or huge might leave the type's range.
bool joins(Expr scale, Expr factor) {
  return isUniform(factor) && (isModest(scale) || isModest(factor));
}

Expr scaled(Expr scale, Expr value) {
  return scale == constant(scale.type(), -1) ? -value : scale * value;
}

/// Keeps the constant factors of a scale together, as its last one.
Expr rescaled(Expr scale, Expr factor) {
  if (scale.op() != Op::Mul || scale.operand(1).op() != Op::Const) return scale * factor;
  if (factor.op() == Op::Const) return scale.operand(0) * (scale.operand(1) * factor);
  return scale.operand(0) * factor * scale.operand(1);
}

Expr plus(Expr a, Expr b) {
  if (b.op() == Op::Neg) return a - b.operand(0);
  return a.op() == Op::Neg ? b - a.operand(0) : a + b;
}

Expr anyLive(std::span<const Adjoint> parts) {
  ExprSet seen;
  Expr any = boolean(false);
  for (const Adjoint& part : parts) {
    if (seen.contains(~part.live)) return boolean(true);
    if (seen.insert(part.live).second) any = any | part.live;
  }
  return any;
}

}  // namespace

bool isUniform(Expr expr) {
  if (expr->has(kAxis | kCheck)) return false;
  return std::ranges::all_of(gridsReadBy(std::span(&expr, 1)),
                             [](Grid grid) { return grid->rank() == 0; });
}

bool isFiniteConstant(Expr expr) {
  return expr.op() == Op::Const && std::isfinite(expr->value().asFloat());
}

Adjoint Adjoint::of(Expr value) {
  const Expr one = constant(value.type(), 1);
  return Adjoint{one, one, boolean(true)}.times(value);
}

Adjoint Adjoint::times(Expr factor) const {
  Adjoint product = *this;
  if (joins(scale, factor)) {
    product.scale = rescaled(scale, factor);
  } else {
    product.value = value * factor;
    product.zeroed = false;
  }
  return product;
}

Adjoint Adjoint::over(Expr divisor) const {
  Adjoint quotient = *this;
  if (joins(scale, divisor)) {
    quotient.scale = scale / divisor;
  } else {
    quotient.value = value / divisor;
    quotient.zeroed = false;
  }
  return quotient;
}

Adjoint Adjoint::where(Expr condition) const {
  if (condition.isTrue()) return *this;
  // A scale that may be infinite cannot be applied after the mask, so it is applied once, here.
  Adjoint masked = isFiniteConstant(scale) ? *this : unscaled();
  masked.live = live & condition;
  masked.zeroed = false;
  return masked;
}

Adjoint Adjoint::as(Type type) const {
  // A narrower type may hold the product, yet neither factor.
  Adjoint converted = bytesOf(type) < bytesOf(value.type()) ? unscaled() : *this;
  converted.scale = cast(type, converted.scale);
  converted.value = cast(type, converted.value);
  return converted;
}

Adjoint Adjoint::unscaled() const {
  return {constant(type(), 1), scaled(scale, value), live, zeroed && isFiniteConstant(scale),
          holes};
}

Adjoint Adjoint::rewritten(const std::function<Expr(Expr)>& rewrite) const {
  return {scale, rewrite(value), rewrite(live), zeroed, holes};
}

Expr Adjoint::expr() const {
  const Adjoint whole = unscaled();
  return whole.zeroed ? whole.value : select(live, whole.value, constant(type(), 0));
}

Adjoint sum(std::span<const Adjoint> parts) {
  const Adjoint& first = parts.front();
  const auto shared = [&](Expr Adjoint::* member) {
    return std::ranges::all_of(parts, [&](const Adjoint& p) { return p.*member == first.*member; });
  };
  const bool sameLive = shared(&Adjoint::live);
  const bool sameScale = shared(&Adjoint::scale) && (sameLive || isFiniteConstant(first.scale));
  const Expr one = constant(first.type(), 1);

  Adjoint total{sameScale ? first.scale : one, {}, sameLive ? first.live : anyLive(parts), true};
  for (Adjoint part : parts) {
    if (sameScale) part.scale = one;
    part = part.unscaled();
    const Expr value = sameLive ? part.value : part.expr();
    total.value = total.value ? plus(total.value, value) : value;
    total.zeroed = total.zeroed && (part.zeroed || !sameLive);
    total.holes = total.holes || part.holes;
  }
  return total;
}

}  // namespace gridfuse::gradient
