#include "frontend/values/arithmetic.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "frontend/values/complex_arithmetic.hpp"

namespace gridfuse::frontend {
namespace {

constexpr int kHighestMultipliedPower = 16;
constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kSmallest = std::numeric_limits<std::int64_t>::min();

[[noreturn]] void refuseType(const Context& context, std::string_view what, Type type) {
  context.refuse(fmt::format("'{}' is not defined for {}", what, nameOf(type)),
                 type == Type::Bool ? "use ^ or ~, or convert with astype()" : "");
}

/// Also folds a maths function, which is for numbers only: a grid's bits belong to the device.
Expr applyToNumbers(Op op, const Exprs& operands) {
  const Expr result = apply(op, operands);
  const auto isConstant = [](Expr operand) { return operand.op() == Op::Const; };
  if (isConstant(result) || !std::ranges::all_of(operands, isConstant)) return result;
  return constant({result.type(), evaluate(op, result.type(), result.type(), operands[0]->payload,
                                           operands.back()->payload)});
}

Expr foldedForNumbers(Expr formula) {
  return Rewriter(
      [](Expr node) {
        const bool isMaths = infoOf(node.op()).rule == TypeRule::Maths;
        return isMaths ? applyToNumbers(node.op(), node->operands) : node;
      },
      kMaths)(formula);
}

Expr multipliedOut(Expr base, std::int64_t exponent,
                   const std::function<Expr(Expr, Expr)>& multiply) {
  if (exponent <= 1) return exponent == 1 ? base : constant(base.type(), 1);
  const Expr root = multipliedOut(base, exponent / 2, multiply);
  const Expr square = multiply(root, root);
  return exponent % 2 == 0 ? square : multiply(square, base);
}

/// Python's `//` or `%` of floats, which start from the exact remainder.
Expr divideFloats(Operator op, Expr a, Expr b) {
  const Type type = a.type();
  if (isHalf(type)) return cast(type, divideFloats(op, cast(Type::F32, a), cast(Type::F32, b)));
  const Expr zero = constant(type, 0);
  const Expr one = constant(type, 1);
  const Expr rest = apply(Op::Fmod, {a, b});
  const Expr opposed = ne(rest, zero) & apply(Op::Xor, {lt(b, zero), lt(rest, zero)});
  if (op == Operator::Remainder) {
    // Adding the signed zero, in place of picking it, keeps the gradient.
    const Expr signedZero = apply(Op::CopySign, {zero, b});
    const Expr exact = select(lt(b, zero), -(zero - rest), rest + signedZero);
    return select(opposed, rest + b, exact);
  }
  const Expr near = (a - rest) / b - select(opposed, one, zero);
  const Expr below = apply(Op::Floor, {near});
  const Expr whole = select(lt(constant(type, 0.5), near - below), below + one, below);
  return select(eq(b, zero), apply(Op::Floor, {a / b}),
                select(eq(near, zero), apply(Op::CopySign, {zero, a / b}), whole));
}

Expr compare(Operator op, Expr a, Expr b) {
  if (a.type() == Type::Bool && op != Operator::Equal && op != Operator::NotEqual) {
    return compare(op, cast(Type::U8, a), cast(Type::U8, b));
  }
  switch (op) {
    case Operator::Equal: return eq(a, b);
    case Operator::NotEqual: return ne(a, b);
    case Operator::Less: return lt(a, b);
    case Operator::LessEqual: return le(a, b);
    case Operator::Greater: return lt(b, a);
    default: return le(b, a);
  }
}

/// Integers compare exactly, even where no type holds both.
Expr compareIntegers(Operator op, const Operand& a, const Operand& b) {
  const Type left = a.value.type();
  const Type right = b.value.type();
  const auto holds = [](Type type, const Operand& number) {
    return number.weak && number.value.op() == Op::Const && number.value.type() == Type::I64 &&
           cast(Type::I64, cast(type, number.value)) == number.value &&
           (isSigned(type) || *number.value.asInt() >= 0);
  };
  const Type type = holds(left, b) ? left : holds(right, a) ? right : promote(left, right);
  if (!isFloat(type)) return compare(op, cast(type, a.value), cast(type, b.value));
  const Expr withSign = isSigned(left) ? a.value : b.value;
  const Expr ifNegative = isSigned(left) ? compare(op, 0, 1) : compare(op, 1, 0);
  return select(lt(withSign, constant(withSign.type(), 0)), ifNegative,
                compare(op, cast(Type::U64, a.value), cast(Type::U64, b.value)));
}

/// Python compares an int with a float exactly, where NumPy would round the int.
Expr compareWithFloat(Context& context, Operator op, Expr a, Expr b) {
  const Expr x = cast(Type::F64, a);
  const Expr y = cast(Type::F64, b);
  const auto [whole, other] = isFloat(a.type()) ? std::pair(b, a) : std::pair(a, b);
  const Expr exactBelow = constant(Type::F64, 0x1p53);
  const Expr most = context.magnitude(whole);
  if (lt(apply(Op::Abs, {other}), exactBelow).isTrue() ||
      (most && context.always(lt(most, exactBelow)))) {
    return compare(op, x, y);
  }
  const Expr ifBeyond = whole == a ? compare(op, 0, 1) : compare(op, 1, 0);
  const Expr ifClose = select(lt(other, constant(Type::F64, 0x1p63)),
                              compare(op, cast(Type::I64, a), cast(Type::I64, b)), ifBeyond);
  return select(eq(x, y), ifClose, compare(op, x, y));
}

/// An operator on operands that already have the result's type.
Expr operate(const Context& context, Operator op, Expr a, Expr b) {
  const Type type = a.type();
  if (op >= Operator::BitOr && op <= Operator::ShiftRight && isFloat(type)) {
    refuseType(context, infoOf(op).spelling, type);
  }
  switch (op) {
    case Operator::BitOr: return a | b;
    case Operator::BitXor: return apply(Op::Xor, {a, b});
    case Operator::BitAnd: return a & b;
    case Operator::ShiftLeft: return apply(Op::Shl, {a, b});
    case Operator::ShiftRight: return apply(Op::Shr, {a, b});
    case Operator::Plus: return type == Type::Bool ? a | b : a + b;
    case Operator::Times: return type == Type::Bool ? a & b : a * b;
    case Operator::Minus:
      if (type == Type::Bool) refuseType(context, "-", type);
      return a - b;
    case Operator::Divide: return a / b;
    case Operator::FloorDivide: return isFloat(type) ? divideFloats(op, a, b) : floorDiv(a, b);
    case Operator::Remainder: return isFloat(type) ? divideFloats(op, a, b) : mod(a, b);
    default: internalError("an operator has no elementwise meaning");
  }
}

/// Python's arithmetic on numbers. The prelude's is trusted, and has no checks.
class NumberArithmetic {
 public:
  explicit NumberArithmetic(Context& context) : context_(context) {}

  Expr operator()(Operator op, Expr a, Expr b) {
    const bool isBitwise = op >= Operator::BitOr && op <= Operator::BitAnd;
    Type type = std::max(a.type(), b.type());
    if (type == Type::U64) context_.fail(kOverflow);
    if (type == Type::Bool && !isBitwise) type = Type::I64;
    if (op == Operator::Power) return power(cast(type, a), b);
    if (op == Operator::Divide || op == Operator::FloorDivide || op == Operator::Remainder) {
      const Expr nonZero = ne(b, constant(b.type(), 0));
      if (op == Operator::Divide) type = Type::F64;
      const Expr result = operate(context_, op, cast(type, a), cast(type, b));
      const bool isPositive = b.type() == Type::I64 && !context_.isGuardable(b) &&
                              !context_.inPrelude && context_.always(lt(0, b));
      if (isPositive) return result;
      const Expr defined = ensure(result, nonZero, {"division by zero"});
      if (op != Operator::FloorDivide || type != Type::I64) return defined;
      return ensure(defined, ne(cast(type, a), kSmallest) | ne(cast(type, b), -1), kOverflow);
    }
    a = cast(type, a);
    b = cast(type, b);
    const Expr result = operate(context_, op, a, b);
    if (type != Type::I64 || isBitwise) return result;
    if (op != Operator::ShiftLeft && op != Operator::ShiftRight) return exact(op, a, b, result);
    const Expr shifted = ensure(result, le(0, b), {"the shift count {} is negative", {b}});
    if (op == Operator::ShiftRight) return shifted;
    return ensure(shifted, eq(apply(Op::Shr, {result, b}), a), kOverflow);
  }

 private:
  /// An integer stays bare, so that the index algebra can still see through it.
  Expr ensure(Expr result, Expr condition, const Message& message) {
    if (context_.inPrelude || condition.isTrue()) return result;
    const bool perElement = condition->has(kRead) && !context_.axesOf({&condition, 1}).empty();
    if (isFloat(result.type()) || perElement) return context_.checked(result, condition, message);
    context_.require(condition, message);
    return result;
  }

  Expr exact(Operator op, Expr a, Expr b, Expr result) {
    if (context_.inPrelude || context_.inTrial) return result;
    Intervals& intervals = context_.intervals;
    bool isSafe = true;
    for (const __int128 x : {intervals(a).low, intervals(a).high}) {
      for (const __int128 y : {intervals(b).low, intervals(b).high}) {
        const __int128 corner = op == Operator::Plus    ? x + y
                                : op == Operator::Minus ? x - y
                                                        : x * y;
        isSafe = isSafe && corner >= kSmallest && corner <= kLargest;
      }
    }
    if (isSafe) return result;
    if (!context_.isGuardable(a) || !context_.isGuardable(b)) {
      const Expr x = context_.magnitude(a);
      const Expr y = context_.magnitude(b);
      const Expr roomy = constant(Type::F64, kRoomyInteger);
      if (x && y && context_.always(lt(op == Operator::Times ? x * y : x + y, roomy)))
        return result;
    }
    const auto differ = [](Expr x, Expr y) { return apply(Op::Xor, {x, y}); };
    const Expr fits = op == Operator::Times  ? ~apply(Op::MulOverflows, {a, b})
                      : op == Operator::Plus ? le(0, differ(a, result) & differ(b, result))
                                             : le(0, differ(a, b) & differ(a, result));
    return ensure(result, fits, kOverflow);
  }

  Expr power(Expr base, Expr exponent) {
    const std::optional<std::int64_t> known = exponent.asInt();
    const auto times = [&](Expr a, Expr b) { return (*this)(Operator::Times, a, b); };
    if (base.type() == Type::I64 && known >= 0 && known < 64)
      return multipliedOut(base, *known, times);
    const Expr x = cast(Type::F64, base);
    const Expr y = cast(Type::F64, exponent);
    const Expr zero = constant(Type::F64, 0);
    if (base.type() == Type::I64 && (!known || known >= 0)) {
      exponent = cast(Type::I64, exponent);
      const Expr result = ensure(apply(Op::IntPow, {base, exponent}), le(0, exponent),
                                 {"an integer cannot be raised to the negative run-time power {}",
                                  {exponent},
                                  "make the base a float"});
      const Expr size = applyToNumbers(Op::Pow, {apply(Op::Abs, {x}), y});
      return ensure(result, lt(size, constant(Type::F64, 0x1p63)), kOverflow);
    }
    if (base.op() != Op::Const && known >= 0 && known <= kHighestMultipliedPower) {
      return multipliedOut(x, *known, times);
    }
    Expr result = applyToNumbers(Op::Pow, {x, y});
    result = ensure(result, ne(x, zero) | ~lt(y, zero), {"division by zero"});
    return ensure(result, ~lt(x, zero) | ~lt(apply(Op::Floor, {y}), y),
                  {"a fractional power of a negative number is complex",
                   {},
                   "make the base complex, with complex()"});
  }

  Context& context_;
};

/// The 1 of `base ** 0`, in a form that still uses `base`: its gradient is 0, and not the error of
/// a loss that ignores its input. LLVM folds it.
Expr zerothPower(Expr base) {
  return cast(base.type(), cast(Type::U8, cast(Type::Bool, base)) | constant(Type::U8, 1));
}

Expr gridPower(Context& context, const Operand& a, const Operand& b, Type type) {
  const Expr base = convert(context, a, type);
  if (b.weak && b.value.op() == Op::Const) {
    const double exponent = b.value->value().asFloat();
    const Expr wide = isHalf(type) ? cast(Type::F32, base) : base;
    if (exponent >= 0 && exponent <= kHighestMultipliedPower && exponent == std::floor(exponent)) {
      return cast(type, multipliedOut(wide, static_cast<int>(exponent), std::multiplies<>()));
    }
    if (isFloat(type) && exponent == 0.5) return apply(Op::Sqrt, {base});
    if (isFloat(type) && exponent == -1) return constant(type, 1) / base;
  }
  const Expr exponent = convert(context, b, type);
  if (isFloat(type)) return apply(Op::Pow, {base, exponent});
  const Expr result = apply(Op::IntPow, {base, exponent});
  if (!isSigned(b.value.type())) return result;
  return context.checked(
      result, le(constant(b.value.type(), 0), b.value),
      {"integers cannot be raised to the negative power {}", {b.value}, "make the base a float"});
}

Expr complexOperator(Context& context, Operator op, const Operand& a, const Operand& b, Type type) {
  const Complex x = Complex::of(cast(type, a.value));
  const Complex y = Complex::of(cast(type, b.value));
  const bool ofNumbers = a.weak && b.weak;
  const auto unless = [&](Expr byZero, Complex result) {
    if (!ofNumbers) return result.joined();
    const Expr folded = foldedForNumbers(result.joined());
    return context.inPrelude ? folded : context.checked(folded, ~byZero, {"division by zero"});
  };
  const auto isZero = [](Complex z) { return ~cast(Type::Bool, z.joined()); };
  const Expr zero = constant(partOf(type), 0);
  switch (op) {
    case Operator::Plus: return (x + y).joined();
    case Operator::Minus: return (x - y).joined();
    case Operator::Times: return (x * y).joined();
    case Operator::Divide: return unless(isZero(y), divideComplex(x, y, ofNumbers));
    case Operator::Power:
      return unless(isZero(x) & (lt(y.real, zero) | ne(y.imag, zero)), powerOfComplex(x, y));
    default: break;
  }
  const bool orders = op != Operator::Equal && op != Operator::NotEqual;
  if (!isComparison(op) || (orders && ofNumbers && !context.inPrelude)) {
    refuseType(context, infoOf(op).spelling, type);
  }
  return compareComplex(op, x, y);
}

}  // namespace

std::vector<OperandType> typesOf(Operands operands) {
  std::vector<OperandType> types;
  for (const Operand& operand : operands) types.push_back({operand.value.type(), operand.weak});
  return types;
}

Expr convert(Context& context, const Operand& operand, Type type) {
  return operand.weak ? convertNumber(context, operand.value, type) : cast(type, operand.value);
}

Expr unaryElement(Context& context, Operator op, const Operand& a) {
  Expr value = a.value;
  if (a.weak && value.type() == Type::Bool) value = cast(Type::I64, value);
  const Type type = value.type();
  if (op == Operator::Invert ? isInexact(type) : type == Type::Bool) {
    refuseType(context, infoOf(op).spelling, type);
  }
  if (op == Operator::Plus) return value;
  if (isComplex(type)) return eachPart(value, std::negate<>());
  if (!a.weak || isFloat(type)) return op == Operator::Minus ? -value : ~value;
  if (op == Operator::Minus && type == Type::U64 && value.asInt() == kSmallest) return kSmallest;
  return NumberArithmetic(context)(Operator::Minus, op == Operator::Minus ? 0 : -1, value);
}

Expr binaryElement(Context& context, Operator op, const Operand& a, const Operand& b) {
  const OperandType types[] = {{a.value.type(), a.weak}, {b.value.type(), b.weak}};
  if (isComparison(op) && isInteger(types[0].type) && isInteger(types[1].type)) {
    return compareIntegers(op, a, b);
  }
  Type type = promote(context, types);
  if (op == Operator::Power && isInexact(type) && !a.weak && b.weak && b.value.op() == Op::Const &&
      b.value->value().asFloat() == 0) {
    return zerothPower(cast(type, a.value));
  }
  if (isComplex(type)) return complexOperator(context, op, a, b, type);
  const bool hasInt = types[0].type == Type::I64 || types[1].type == Type::I64;
  if (isComparison(op) && a.weak && b.weak && hasInt && isFloat(type) && !context.inPrelude) {
    return compareWithFloat(context, op, a.value, b.value);
  }
  if (isComparison(op)) return compare(op, cast(type, a.value), cast(type, b.value));
  if (a.weak && b.weak) return NumberArithmetic(context)(op, a.value, b.value);
  if (op == Operator::Divide) {
    // A number has no say in how narrow the quotient of a bool grid is.
    const bool ofBool = (a.weak || b.weak) && (a.weak ? b : a).value.type() == Type::Bool;
    type = quotientType(context, ofBool ? Type::Bool : type);
  }
  const bool keepsBool = op <= Operator::BitAnd || (op >= Operator::Plus && op <= Operator::Times);
  if (type == Type::Bool && !keepsBool) type = Type::I8;
  if (op == Operator::Power) return gridPower(context, a, b, type);
  return operate(context, op, convert(context, a, type), convert(context, b, type));
}

Expr functionElement(Context& context, Op op, Operands operands) {
  const std::vector<OperandType> types = typesOf(operands);
  Type type = promote(context, types);
  const bool isNumber = std::ranges::all_of(operands, &Operand::weak);
  if (isComplex(type)) {
    Exprs values;
    for (const Operand& operand : operands) values.push_back(cast(type, operand.value));
    const Expr result = complexFunction(op, values);
    if (!result) refuseType(context, infoOf(op).spelling, type);
    return isNumber ? foldedForNumbers(result) : result;
  }
  const Expr first = operands[0].value;
  const bool rounds = op == Op::Floor || op == Op::Ceil || op == Op::Trunc;
  if (!isFloat(type) && rounds) return first;
  if (op == Op::Abs && isNumber && type == Type::Bool) return cast(Type::I64, first);
  if (op == Op::Abs && !isFloat(type) && !isSigned(type)) return first;
  if (op == Op::Abs && isNumber && type == Type::I64) {
    return maximum(first, unaryElement(context, Operator::Minus, operands[0]));
  }
  const TypeRule rule = infoOf(op).rule;
  const bool ofIntegers = !isFloat(type) && (op == Op::Fmod || op == Op::Fma);
  if (ofIntegers && type == Type::Bool) type = Type::I8;
  if (!ofIntegers && (rule == TypeRule::Float || rule == TypeRule::Maths)) {
    type = floatType(context, types);
  }
  Exprs values;
  for (const Operand& operand : operands) values.push_back(convert(context, operand, type));
  if (!ofIntegers) return isNumber ? applyToNumbers(op, values) : apply(op, values);
  if (op == Op::Fma) return values[0] * values[1] + values[2];
  const Expr zero = constant(type, 0);
  const Expr rest = mod(values[0], values[1]);
  const Expr opposed = apply(Op::Xor, {lt(values[0], zero), lt(values[1], zero)});
  return select(opposed & ne(rest, zero), rest - values[1], rest);
}

}  // namespace gridfuse::frontend
