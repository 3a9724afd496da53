// The constructors of expressions, and what each folds.

#include "ir/expr.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/complex.hpp"
#include "ir/graph.hpp"
#include "ir/kernel.hpp"
#include "ir/polynomial.hpp"

namespace gridfuse {
namespace {

// Longer conjunctions are left as written, which keeps building one linear.
constexpr std::size_t kMaxConjuncts = 48;

bool isConstant(Expr expr) { return expr.op() == Op::Const; }
bool equalsConstant(Expr expr, double value) {
  return isConstant(expr) && expr->value() == Scalar::ofFloat(expr.type(), value);
}

bool accepts(TypeRule rule, Type type) {
  if (isComplex(type)) return false;
  switch (rule) {
    case TypeRule::Special: return false;
    case TypeRule::Any:
    case TypeRule::Compare: return true;
    case TypeRule::Number: return type != Type::Bool;
    case TypeRule::Integer: return isInteger(type);
    case TypeRule::Bits: return !isFloat(type);
    case TypeRule::Float:
    case TypeRule::Maths: return isFloat(type);
  }
  return false;
}

bool commutes(Op op) {
  return op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max || op == Op::And ||
         op == Op::Or || op == Op::Xor || op == Op::Eq;
}

bool isPolynomial(Op op) {
  return op == Op::Neg || op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::FloorDiv ||
         op == Op::Mod;
}

bool olderThan(Expr a, Expr b) { return std::pair(a->newest, a->id) < std::pair(b->newest, b->id); }

/// Conditions on older variables come first, so that a loop's invariant part is a prefix.
Expr conjunction(Expr a, Expr b) {
  if (a.isFalse() || b.isTrue()) return a;
  if (b.isFalse() || a.isTrue()) return b;
  Exprs parts = conjuncts(a);
  for (const Expr part : conjuncts(b)) parts.push_back(part);
  if (parts.size() > kMaxConjuncts) return intern(Op::And, Type::Bool, 0, {a, b});
  std::ranges::sort(parts, olderThan);
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  Expr all = parts.front();
  for (const Expr part : std::span(parts).subspan(1)) {
    all = intern(Op::And, Type::Bool, 0, {all, part});
  }
  return all;
}

Expr foldUnary(Op op, Expr a) {
  if ((op == Op::Neg || op == Op::Not) && a.op() == op) return a.operand(0);
  if (op == Op::Not && (a.op() == Op::Lt || a.op() == Op::Le) && !isFloat(a.operand(0).type())) {
    return apply(a.op() == Op::Lt ? Op::Le : Op::Lt, {a.operand(1), a.operand(0)});
  }
  return {};
}

Expr foldFloat(Op op, Expr a, Expr b) {
  if ((op == Op::Min || op == Op::Max) && a == b) return a;
  if (!isConstant(b)) return {};
  if (op == Op::Mul && equalsConstant(b, 1)) return a;
  if (op == Op::Add && equalsConstant(b, -0.0)) return a;
  if (op == Op::Sub && equalsConstant(b, 0.0)) return a;
  // The reciprocal of a power of two is exact.
  int exponent = 0;
  const double divisor = b->value().asFloat();
  if (op == Op::Div && std::abs(std::frexp(divisor, &exponent)) == 0.5 &&
      std::abs(exponent) < 100) {
    return a * constant(a.type(), 1 / divisor);
  }
  return {};
}

/// Decides between indexes that differ by a constant.
Expr foldOrder(Op op, Expr a, Expr b) {
  std::optional<std::int64_t> gap;
  if (a == b) {
    gap = 0;
  } else if (a.type() == Type::I64 && !a->has(kWraps) && !b->has(kWraps) &&
             a->newest == b->newest) {
    gap = (b - a).asInt();
  }
  if (!gap) return {};
  if (op == Op::Min) return *gap >= 0 ? a : b;
  if (op == Op::Max) return *gap >= 0 ? b : a;
  if (op == Op::Eq) return boolean(*gap == 0);
  return boolean(op == Op::Lt ? *gap > 0 : *gap >= 0);
}

Expr foldInteger(Op op, Expr a, Expr b) {
  if (a.type() == Type::Bool) {
    if (op == Op::And || op == Op::Min) return conjunction(a, b);
    if (op == Op::Max) return a | b;
    if (op == Op::Or && (b.isTrue() || a == b)) return b;
  }
  if (op == Op::Min || op == Op::Max || op == Op::Eq || op == Op::Lt || op == Op::Le) {
    return foldOrder(op, a, b);
  }
  if (b.asInt() == 0) {
    if (op == Op::Mul || op == Op::And) return b;
    if (op == Op::Add || op == Op::Sub || op == Op::Or || op == Op::Xor || op == Op::Shl ||
        op == Op::Shr) {
      return a;
    }
  }
  if (b.asInt() == 1 && (op == Op::Mul || op == Op::FloorDiv)) return a;
  return {};
}

/// `x - x` under `abs(x) < limit`, which is what remains of a zero that carried a gradient.
bool isZeroIfFinite(Expr condition, Expr value) {
  return value.op() == Op::Sub && value.operand(0) == value.operand(1) &&
         condition.op() == Op::Lt && condition.operand(0).op() == Op::Abs &&
         condition.operand(0).operand(0) == value.operand(0);
}

/// Whether a cast from `from` to `to` keeps every value, and its kind.
bool widens(Type from, Type to) {
  if (isFloat(from) != isFloat(to)) return false;
  if (from == Type::Bool) return true;
  return bytesOf(to) > bytesOf(from) && !(isSigned(from) && isUnsigned(to));
}

}  // namespace

Expr Expr::ofInt(std::int64_t value) { return constant({Type::I64, static_cast<Bits>(value)}); }

std::optional<std::int64_t> Expr::asInt() const {
  if (op() != Op::Const || isFloat(type())) return std::nullopt;
  return static_cast<std::int64_t>(node_->payload);
}

bool Expr::isTrue() const { return type() == Type::Bool && asInt() == 1; }
bool Expr::isFalse() const { return type() == Type::Bool && asInt() == 0; }

Expr constant(Scalar value) { return intern(Op::Const, value.type, value.bits, {}); }
Expr constant(Type type, double value) {
  return cast(type, constant(Scalar::ofFloat(partOf(type), value)));
}
Expr boolean(bool value) { return constant({Type::Bool, Bits{value}}); }
Expr axis(int position) { return intern(Op::Axis, Type::I64, position, {}); }

Exprs axes(int count, int first) {
  Exprs all;
  for (int k = 0; k < count; ++k) all.push_back(axis(first + k));
  return all;
}

Expr symbol(Type type, std::string name, Interval range, bool varying) {
  return symbol(type, SymbolInfo{std::move(name), range, varying});
}

Expr symbol(Type type, SymbolInfo info) {
  const SymbolInfo* kept = Arena::current().keep(std::move(info));
  return intern(Op::Symbol, type, reinterpret_cast<Bits>(kept), {});
}

Expr apply(Op op, Exprs operands) {
  const OpInfo& info = infoOf(op);
  const Type type = operands.front().type();
  if (std::ssize(operands) != info.arity || !accepts(info.rule, type) ||
      std::ranges::any_of(operands, [&](Expr operand) { return operand.type() != type; })) {
    internalError(fmt::format("'{}' was given {} and {}", info.spelling, nameOf(type),
                              nameOf(operands.back().type())));
  }
  const Type result = info.rule == TypeRule::Compare ? Type::Bool : type;
  if (isHalf(type) && op != Op::StopGradient) {
    for (Expr& operand : operands) operand = cast(Type::F32, operand);
    return cast(result, apply(op, std::move(operands)));
  }
  if (info.rule != TypeRule::Maths && std::ranges::all_of(operands, isConstant)) {
    const auto bits = [&](int k) { return k < info.arity ? operands[k]->payload : 0; };
    return constant({result, evaluate(op, result, type, bits(0), bits(1), bits(2))});
  }
  if (type == Type::I64 && isPolynomial(op)) return normalise(op, operands);
  if (commutes(op) && !isConstant(operands[1]) &&
      (isConstant(operands[0]) || olderThan(operands[1], operands[0]))) {
    std::swap(operands[0], operands[1]);
  }
  Expr folded;
  if (info.arity == 1) folded = foldUnary(op, operands[0]);
  if (info.arity == 2)
    folded = (isFloat(type) ? foldFloat : foldInteger)(op, operands[0], operands[1]);
  return folded ? folded : intern(op, result, 0, std::move(operands));
}

Expr cast(Type type, Expr value) {
  if (value.type() == type) return value;
  if (isComplex(type) || isComplex(value.type())) return castComplex(type, value);
  if (isConstant(value)) {
    return constant({type, evaluate(Op::Cast, type, value.type(), value->payload)});
  }
  if (value.op() == Op::Cast && widens(value.operand(0).type(), value.type())) {
    return cast(type, value.operand(0));
  }
  return intern(Op::Cast, type, 0, {value});
}

Expr bitcast(Type type, Expr value) {
  if (value.type() == type) return value;
  if (bytesOf(type) != bytesOf(value.type())) internalError("a bitcast changes the width");
  if (isConstant(value)) {
    return constant({type, evaluate(Op::Bitcast, type, value.type(), value->payload)});
  }
  return intern(Op::Bitcast, type, 0, {value});
}

Expr select(Expr condition, Expr ifTrue, Expr ifFalse) {
  if (condition.type() != Type::Bool || ifTrue.type() != ifFalse.type()) {
    internalError("the operands of a select have the wrong types");
  }
  if (condition.isTrue() || ifTrue == ifFalse) return ifTrue;
  if (condition.isFalse()) return ifFalse;
  if (isComplex(ifTrue.type())) {
    return select(condition, Complex::of(ifTrue), Complex::of(ifFalse)).joined();
  }
  if (condition.op() == Op::Not) return select(condition.operand(0), ifFalse, ifTrue);
  if (isZeroIfFinite(condition, ifTrue) && equalsConstant(ifFalse, 0)) return ifFalse;
  if (ifFalse.isFalse()) return condition & ifTrue;
  if (ifTrue.isTrue()) return condition | ifFalse;
  if (ifTrue.op() == Op::Select && ifTrue.operand(0) == condition) ifTrue = ifTrue.operand(1);
  if (ifFalse.op() == Op::Select && ifFalse.operand(0) == condition) ifFalse = ifFalse.operand(2);
  if (ifTrue.op() == Op::Read && equalsConstant(ifFalse, 0) &&
      (ifTrue->mask() & condition) == ifTrue->mask()) {
    return ifTrue;
  }
  return intern(Op::Select, ifTrue.type(), 0, {condition, ifTrue, ifFalse});
}

Expr check(Expr value, Expr holds, const Site* site, const Exprs& details) {
  if (holds.isTrue()) return value;
  if (isComplex(value.type())) {
    return eachPart(value, [&](Expr part) { return check(part, holds, site, details); });
  }
  Exprs operands{value, holds};
  operands.insert(operands.end(), details.begin(), details.end());
  return intern(Op::Check, value.type(), reinterpret_cast<Bits>(site), std::move(operands));
}

Expr withOperands(Expr expr, Exprs operands) {
  if (operands == expr->operands) return expr;
  switch (expr.op()) {
    case Op::Read: return read(expr->grid(), std::span(operands).subspan(1), operands[0]);
    case Op::Load:
      return load({expr->buffer(), operands[0], operands[1], operands[2]}, operands[3]);
    case Op::Check:
      return check(operands[0], operands[1], expr->site(), {operands.begin() + 2, operands.end()});
    case Op::Cast: return cast(expr.type(), operands[0]);
    case Op::Bitcast: return bitcast(expr.type(), operands[0]);
    case Op::Select: return select(operands[0], operands[1], operands[2]);
    case Op::Complex: return Complex{operands[0], operands[1]}.joined();
    case Op::Real: return Complex::of(operands[0]).real;
    case Op::Imag: return Complex::of(operands[0]).imag;
    default: return apply(expr.op(), std::move(operands));
  }
}

Expr product(std::span<const Expr> factors) {
  Expr all = 1;
  for (const Expr factor : factors) all = all * factor;
  return all;
}

Exprs conjuncts(Expr condition) {
  Exprs parts;
  for (; condition.op() == Op::And && parts.size() < kMaxConjuncts;
       condition = condition.operand(0)) {
    parts.push_back(condition.operand(1));
  }
  if (!condition.isTrue()) parts.push_back(condition);
  std::ranges::reverse(parts);
  return parts;
}

}  // namespace gridfuse
