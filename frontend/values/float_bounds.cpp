#include "frontend/values/float_bounds.hpp"

#include <cmath>

namespace gridfuse::frontend {
namespace {

Expr number(double value) { return constant(Type::F64, value); }

/// Guardable bounds of an f64 wherever it is not NaN. Rounding keeps order, so an operation's
/// bounds are that operation on its operands'. A bound that is NaN at a call proves nothing.
class FloatBounds {
 public:
  explicit FloatBounds(Context& context) : context_(context) {}

  Bounds operator()(Expr expr) {
    if (context_.isGuardable(expr) && !expr->has(kMaths)) return {expr, expr};
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    // Every call works the bounds out, so they must stay short.
    if (++visited_ > kMostNodes || expr.type() != Type::F64) return anything();
    const Bounds bounds = compute(expr);
    return done_[expr] = bounds;
  }

 private:
  static constexpr int kMostNodes = 32;

  static Bounds anything() { return {number(-INFINITY), number(INFINITY)}; }

  static Bounds spanOf(const Exprs& values) {
    Bounds span{values[0], values[0]};
    for (const Expr value : values) span = {minimum(span.low, value), maximum(span.high, value)};
    return span;
  }

  static Bounds magnitude(Bounds a) {
    return {maximum(maximum(a.low, -a.high), number(0)), maximum(-a.low, a.high)};
  }

  Bounds ofInteger(Expr integer) {
    const Bounds exact = integer.type() == Type::I64 ? context_.extremes(integer) : Bounds{};
    const auto end = [&](Expr bound, double widest) {
      return bound && context_.isGuardable(bound) ? cast(Type::F64, bound) : number(widest);
    };
    return {end(exact.low, -0x1p64), end(exact.high, 0x1p64)};
  }

  static Bounds ofPair(Op op, Bounds a, Bounds b) {
    if (op == Op::Add) return {a.low + b.low, a.high + b.high};
    if (op == Op::Sub) return {a.low - b.high, a.high - b.low};
    const Bounds corners = spanOf({apply(op, {a.low, b.low}), apply(op, {a.low, b.high}),
                                   apply(op, {a.high, b.low}), apply(op, {a.high, b.high})});
    if (op != Op::Div) return corners;
    const Expr keepsSign = lt(number(0), b.low) | lt(b.high, number(0));
    return {select(keepsSign, corners.low, anything().low),
            select(keepsSign, corners.high, anything().high)};
  }

  Bounds compute(Expr expr) {
    const Op op = expr.op();
    const auto operand = [&](int k) { return (*this)(expr.operand(k)); };
    if (op == Op::Check) return operand(0);
    if (op == Op::Cast && !isFloat(expr.operand(0).type())) return ofInteger(expr.operand(0));
    if (op == Op::Neg) return {-operand(0).high, -operand(0).low};
    if (op == Op::Abs) return magnitude(operand(0));
    if (op == Op::Sin || op == Op::Cos || op == Op::Tanh) return {number(-1), number(1)};
    if (op == Op::Exp) {
      return {number(0), select(le(operand(0).high, number(0)), number(1), anything().high)};
    }
    if (op == Op::Sqrt) {
      return {apply(op, {maximum(operand(0).low, number(0))}), apply(op, {operand(0).high})};
    }
    if (op == Op::Select)
      return spanOf({operand(1).low, operand(1).high, operand(2).low, operand(2).high});
    if (op == Op::Mul && expr.operand(0) == expr.operand(1)) {
      const Bounds size = magnitude(operand(0));
      return {size.low * size.low, size.high * size.high};
    }
    const bool isArithmetic = op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Div ||
                              op == Op::Min || op == Op::Max;
    return isArithmetic ? ofPair(op, operand(0), operand(1)) : anything();
  }

  Context& context_;
  std::unordered_map<Expr, Bounds> done_;
  int visited_ = 0;
};

}  // namespace

Expr refutation(Context& context, Expr comparison) {
  const Op op = comparison.op();
  if ((op != Op::Lt && op != Op::Le) || comparison.operand(0).type() != Type::F64) return {};
  FloatBounds bounds(context);
  const Expr least = bounds(comparison.operand(0)).low;
  const Expr most = bounds(comparison.operand(1)).high;
  const Expr enough = op == Op::Lt ? le(most, least) : lt(most, least);
  return enough.isFalse() ? Expr() : enough;
}

}  // namespace gridfuse::frontend
