#include "passes/gradient/derivatives.hpp"

#include <fmt/core.h>

#include <numbers>

namespace gridfuse::gradient {
namespace {

Expr call(Op op, Expr operand) { return apply(op, {operand}); }

Expr signOf(Expr x) {
  const Expr zero = constant(x.type(), 0);
  return cast(x.type(), lt(zero, x)) - cast(x.type(), lt(x, zero));
}

/// For a divisor that is 0 only where its numerator is.
Expr nonZero(Expr x) { return select(eq(x, constant(x.type(), 0)), constant(x.type(), 1), x); }

/// The adjoint of the operand `x` of `y = op(x)`.
Adjoint throughUnary(Op op, Expr x, Expr y, const Adjoint& d) {
  const Expr one = constant(x.type(), 1);
  switch (op) {
    case Op::Neg: return d.times(-1);
    case Op::Abs: return d.times(signOf(x));
    case Op::Sqrt: return d.times(0.5).over(y);
    case Op::Cbrt: return d.times(1.0 / 3).over(y * y);
    case Op::Exp: return d.times(y);
    case Op::Exp2: return d.times(std::numbers::ln2).times(y);
    case Op::Expm1: return d.times(call(Op::Exp, x));
    case Op::Log: return d.over(x);
    case Op::Log2: return d.times(std::numbers::log2e).over(x);
    case Op::Log10: return d.times(std::numbers::log10e).over(x);
    case Op::Log1p: return d.over(x + one);
    case Op::Sin: return d.times(call(Op::Cos, x));
    case Op::Cos: return d.times(-1).times(call(Op::Sin, x));
    case Op::Tan: return d.times(one + y * y);
    case Op::Asin: return d.over(call(Op::Sqrt, (one - x) * (one + x)));
    case Op::Acos: return d.times(-1).over(call(Op::Sqrt, (one - x) * (one + x)));
    case Op::Atan: return d.over(one + x * x);
    case Op::Sinh: return d.times(call(Op::Cosh, x));
    case Op::Cosh: return d.times(call(Op::Sinh, x));
    case Op::Tanh: return d.times(one - y * y);
    case Op::Asinh: return d.over(apply(Op::Hypot, {x, one}));
    case Op::Acosh: return d.over(call(Op::Sqrt, x - one) * call(Op::Sqrt, x + one));
    case Op::Atanh: return d.over((one - x) * (one + x));
    case Op::Erf: return d.times(2 * std::numbers::inv_sqrtpi).times(call(Op::Exp, -(x * x)));
    default: internalError(fmt::format("'{}' has no derivative", infoOf(op).spelling));
  }
}

Adjoint throughPower(bool byBase, Expr base, Expr exponent, Expr y, const Adjoint& d) {
  const Expr zero = constant(y.type(), 0);
  if (byBase) {
    const Expr lowered = apply(Op::Pow, {base, exponent - constant(y.type(), 1)});
    const Expr isFinite = eq(lowered - lowered, zero);
    return d.times(exponent).times(select(eq(exponent, zero) & ~isFinite, zero, lowered));
  }
  return d.times(select(eq(base, zero) & le(zero, exponent), zero, y * call(Op::Log, base)));
}

/// The adjoint of `a`, if `first`, or else of `b`, where `y = op(a, b)`.
Adjoint throughBinary(Op op, bool first, Expr a, Expr b, Expr y, const Adjoint& d) {
  const Expr self = first ? a : b;
  const Expr other = first ? b : a;
  const Expr one = constant(y.type(), 1);
  switch (op) {
    case Op::Add: return d;
    case Op::Sub: return first ? d : d.times(-1);
    case Op::Mul: return d.times(other);
    case Op::Div: return first ? d.over(b) : d.over(b).times(-1).times(y);
    case Op::Min:
    case Op::Max:
      return d.times(select(eq(a, b), constant(y.type(), 0.5), one))
          .where(~(op == Op::Max ? lt(self, other) : lt(other, self)));
    case Op::CopySign: return d.times(signOf(a) * apply(Op::CopySign, {one, b}));
    case Op::Fmod: return first ? d : d.times(call(Op::Round, (y - a) / b));
    case Op::Pow: return throughPower(first, a, b, y, d);
    case Op::Atan2: {
      // The squares of tiny operands would be 0.
      const Expr radius = nonZero(apply(Op::Hypot, {a, b}));
      return d.times(first ? 1 : -1).times(other / radius / radius);
    }
    case Op::Hypot: return d.times(self / nonZero(y));
    default: internalError(fmt::format("'{}' has no derivative", infoOf(op).spelling));
  }
}

Adjoint throughOperand(Expr expr, int k, Expr result, const Adjoint& d) {
  const Op op = expr.op();
  if (op == Op::Cast) return d.as(adjointType(expr.operand(0).type()));
  if (op == Op::Select) return d.where(k == 1 ? expr.operand(0) : ~expr.operand(0));
  if (op == Op::Fma) return k == 2 ? d : d.times(expr.operand(1 - k));
  if (op == Op::Check) {
    // The gradient of a gather must report a bad index even if the gather itself is dropped.
    Exprs operands = expr->operands;
    Adjoint checked = d;
    operands[0] = d.value;
    checked.value = withOperands(expr, std::move(operands));
    return checked;
  }
  if (expr->operands.size() == 1) return throughUnary(op, expr.operand(0), result, d);
  return throughBinary(op, k == 0, expr.operand(0), expr.operand(1), result, d);
}

/// Makes `part`, which was derived from `whole`, 0 where a zero of `whole` met an infinity or NaN.
/// A zero that met a finite factor is left alone: its own derivative may be needed.
Adjoint keepHoles(const Adjoint& part, const Adjoint& whole) {
  if (part.value == cast(part.type(), whole.value) && isFiniteConstant(part.scale)) return part;
  Adjoint kept = part.unscaled();
  const Expr lost = eq(whole.value, constant(whole.type(), 0)) & ne(kept.value, kept.value);
  kept.value = select(lost, constant(part.type(), 0), kept.value);
  return kept;
}

Expr total(Grid reduce, Op combine, Expr term) {
  return read(makeReduce(combine, reduce->sizes, reduce->extents, term, reduce->location),
              axes(reduce->rank()));
}

/// The product of the other terms. Zeros are counted, not divided by. They are also summed, which
/// gives 0 but has the derivative that a second gradient needs.
Expr productOfOthers(Grid reduce) {
  const Expr term = reduce->body;
  const Expr zero = constant(term.type(), 0);
  const Expr isZero = eq(term, zero);
  const Expr ownZero = select(isZero, term, zero);
  const Expr otherZeros = total(reduce, Op::Add, cast(Type::I64, isZero)) - cast(Type::I64, isZero);
  const Expr ofNonZeros = total(reduce, Op::Mul, nonZero(term)) / nonZero(term);
  const Expr withOneZero = ofNonZeros * (total(reduce, Op::Add, ownZero) - ownZero);
  return select(eq(otherZeros, 0), ofNonZeros, select(eq(otherZeros, 1), withOneZero, zero));
}

}  // namespace

std::vector<ReadAdjoint> differentiate(Expr body, Expr result, const Adjoint& adjoint,
                                       const GridSet& active) {
  Exprs order;
  std::unordered_map<Expr, std::vector<Adjoint>> parts;
  const auto leadsToActive = [&](Expr expr, int k) {
    return passesDerivative(expr, k) && parts.contains(expr.operand(k));
  };
  const auto collect = [&](Expr expr) {
    bool isActive = expr.op() == Op::Read && active.contains(expr->grid());
    for (int k = 0; k < std::ssize(expr->operands); ++k) isActive |= leadsToActive(expr, k);
    if (!isActive) return;
    order.push_back(expr);
    parts[expr];
  };
  visit(body, collect, kRead);
  if (!parts.contains(body)) return {};

  const Adjoint whole = adjoint.holes ? adjoint.unscaled() : adjoint;
  parts[body].push_back(whole);
  std::vector<ReadAdjoint> reads;
  for (auto each = order.rbegin(); each != order.rend(); ++each) {
    const Expr expr = *each;
    if (parts[expr].empty()) continue;
    const Adjoint d = sum(parts[expr]);
    if (expr.op() == Op::Read) {
      reads.push_back({expr, whole.holes ? keepHoles(d, whole) : d});
    } else if (expr.op() == Op::Mul && expr.operand(0) == expr.operand(1)) {
      parts[expr.operand(0)].push_back(d.times(2).times(expr.operand(0)));
    } else {
      for (int k = 0; k < std::ssize(expr->operands); ++k) {
        if (!leadsToActive(expr, k)) continue;
        parts[expr.operand(k)].push_back(throughOperand(expr, k, expr == body ? result : expr, d));
      }
    }
  }
  return {reads.rbegin(), reads.rend()};
}

Adjoint spreadOverTerms(Grid reduce, const Adjoint& adjoint) {
  const Exprs place = axes(reduce->rank());
  const auto stored = [&](Expr value) {
    return read(makeMap(reduce->sizes, value, reduce->location), place);
  };
  const Expr term = reduce->body;
  // The mask is applied before the terms are visited, so a convolution's adjoint is one again.
  Adjoint d = adjoint.live.isTrue() ? adjoint : Adjoint::of(stored(adjoint.expr()));
  const bool isPlain = (term.op() == Op::Cast ? term.operand(0) : term).op() == Op::Read;
  d.holes = adjoint.dropsElements() && (isPlain || reduce->rank() == 0);
  // What drops the whole grid, as a branch does, costs the terms nothing.
  for (const Expr part : conjuncts(adjoint.live)) {
    if (isUniform(part)) d = d.where(part);
  }
  if (reduce->combine == Op::Add) return d;
  if (reduce->combine == Op::Mul) return d.times(productOfOthers(reduce));

  const Expr wins = eq(term, read(reduce, place)) | ne(term, term);
  const Expr ties = total(reduce, Op::Add, cast(reduce->type, wins));
  Adjoint share = Adjoint::of(stored(d.expr() / ties)).where(wins);
  share.holes = d.holes;
  return share;
}

}  // namespace gridfuse::gradient
