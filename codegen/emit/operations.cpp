#include "codegen/emit/operations.hpp"

#include <llvm/IR/PatternMatch.h>

#include "codegen/emit/casts.hpp"

namespace gridfuse::codegen {
namespace {

namespace Intrinsic = llvm::Intrinsic;
namespace Match = llvm::PatternMatch;

/// Rounds towards zero. `divisor` is not 0, and not -1 if it is signed.
Value truncatedQuotient(Builder& builder, Type type, Value dividend, Value divisor) {
  const auto inIntegers = [&] {
    return isSigned(type) ? builder.CreateSDiv(dividend, divisor)
                          : builder.CreateUDiv(dividend, divisor);
  };
  // x86 divides no integer vectors. A float that holds both sides gives the right whole part.
  const auto inFloats = [&](Type wide) {
    Value quotient = builder.CreateFDiv(emitCast(builder, wide, type, dividend),
                                        emitCast(builder, wide, type, divisor));
    return isSigned(type) ? builder.CreateFPToSI(quotient, dividend->getType())
                          : builder.CreateFPToUI(quotient, dividend->getType());
  };
  if (Builder::lanesOf(dividend) == 1) return inIntegers();
  if (bytesOf(type) < 8) {
    if (llvm::isa<llvm::Constant>(divisor)) return inIntegers();
    return inFloats(bytesOf(type) == 4 ? Type::F64 : Type::F32);
  }
  // Only AVX-512 converts vectors of 64-bit integers.
  if (builder.machine().vectorBytes < 64) return inIntegers();
  Value size = isSigned(type)
                   ? builder.CreateBinaryIntrinsic(Intrinsic::abs, dividend, builder.getFalse())
                   : dividend;
  Value isHuge = builder.CreateICmpUGT(size, Builder::integer(size, std::int64_t{1} << 52));
  return builder.patchLanes(isHuge, inIntegers, inFloats(Type::F64));
}

/// FloorDiv or Mod by a positive constant, which LLVM turns into a multiplication.
Value divideByConstant(Builder& builder, Op op, Type type, Value a, const llvm::APInt& divisor) {
  Value b = llvm::ConstantInt::get(a->getType(), divisor);
  if (divisor.isPowerOf2()) {
    if (op == Op::Mod) return builder.CreateAnd(a, divisor - 1);
    return isSigned(type) ? builder.CreateAShr(a, divisor.logBase2())
                          : builder.CreateLShr(a, divisor.logBase2());
  }
  const auto unsignedQuotient = [&](Value size) {
    return bytesOf(type) == 8 ? truncatedQuotient(builder, Type::U64, size, b)
                              : builder.CreateUDiv(size, b);
  };
  Value quotient = nullptr;
  if (isSigned(type)) {
    // For a negative a, floor(a / b) is ~(~a / b).
    Value sign = builder.CreateAShr(a, divisor.getBitWidth() - 1);
    quotient = builder.CreateXor(unsignedQuotient(builder.CreateXor(a, sign)), sign);
  } else {
    quotient = unsignedQuotient(a);
  }
  return op == Op::Mod ? builder.CreateSub(a, builder.CreateMul(quotient, b)) : quotient;
}

Value divide(Builder& builder, Op op, Type type, Value a, Value b) {
  const llvm::APInt* known = nullptr;
  if (Match::match(b, Match::m_APInt(known)) &&
      (isSigned(type) ? known->isStrictlyPositive() : !known->isZero())) {
    return divideByConstant(builder, op, type, a, *known);
  }
  // The divisors that could trap, 0 and -1, leave no remainder, and their quotient is a * b.
  Value one = Builder::integer(a, 1);
  Value traps = isSigned(type) ? builder.CreateICmpULE(builder.CreateAdd(b, one), one)
                               : builder.CreateIsNull(b);
  Value divisor = builder.CreateSelect(traps, one, b);
  Value quotient = truncatedQuotient(builder, type, a, divisor);
  if (isSigned(type)) {
    Value remainder = builder.CreateSub(a, builder.CreateMul(quotient, divisor));
    Value roundedUp = builder.CreateAnd(builder.CreateIsNotNull(remainder),
                                        builder.CreateIsNeg(builder.CreateXor(remainder, b)));
    quotient = builder.CreateAdd(quotient, builder.CreateSExt(roundedUp, a->getType()));
  }
  if (op == Op::Mod) return builder.CreateSub(a, builder.CreateMul(quotient, divisor));
  return builder.CreateSelect(traps, builder.CreateAnd(builder.CreateNeg(a), b), quotient);
}

Value integerPower(Builder& builder, Type type, Value base, Value exponent) {
  Value one = Builder::integer(base, 1);
  Value first = one;
  if (isSigned(type)) {
    Value isUnit = builder.CreateICmpEQ(
        builder.CreateBinaryIntrinsic(Intrinsic::abs, base, builder.getFalse()), one);
    Value isNegative = builder.CreateIsNeg(exponent);
    first = builder.CreateZExt(builder.CreateOr(isUnit, builder.CreateNot(isNegative)),
                               base->getType());
    exponent = builder.CreateSelect(isNegative, builder.CreateAnd(exponent, one), exponent);
  }
  Values carried{first, base, exponent};
  builder.doWhile(carried, [&] {
    Value product = carried[0];
    Value square = carried[1];
    Value isOdd = builder.CreateIsNotNull(builder.CreateAnd(carried[2], one));
    carried = {builder.CreateSelect(isOdd, builder.CreateMul(product, square), product),
               builder.CreateMul(square, square), builder.CreateLShr(carried[2], one)};
    return builder.any(builder.CreateIsNotNull(carried[2]));
  });
  return carried[0];
}

Value shift(Builder& builder, Op op, Type type, Value value, Value count) {
  Value most = Builder::integer(count, 8 * bytesOf(type) - 1);
  if (op == Op::Shr && isSigned(type)) {
    return builder.CreateAShr(value, builder.CreateBinaryIntrinsic(Intrinsic::umin, count, most));
  }
  // Without the mask, NVPTX drops the select below and looks at only 32 bits of the count.
  Value places = bytesOf(type) == 8 ? builder.CreateAnd(count, most) : count;
  Value shifted =
      op == Op::Shl ? builder.CreateShl(value, places) : builder.CreateLShr(value, places);
  return builder.CreateSelect(builder.CreateICmpULE(count, most), shifted,
                              Builder::integer(value, 0));
}

Value integerOperation(Builder& builder, Op op, Type type, const Values& operands) {
  Value a = operands.front();
  Value b = operands.back();
  const bool hasSign = isSigned(type);
  switch (op) {
    case Op::Neg: return builder.CreateNeg(a);
    case Op::Abs:
      return hasSign ? builder.CreateBinaryIntrinsic(Intrinsic::abs, a, builder.getFalse()) : a;
    case Op::Not: return builder.CreateNot(a);
    case Op::Add: return builder.CreateAdd(a, b);
    case Op::Sub: return builder.CreateSub(a, b);
    case Op::Mul: return builder.CreateMul(a, b);
    case Op::FloorDiv:
    case Op::Mod: return divide(builder, op, type, a, b);
    case Op::IntPow: return integerPower(builder, type, a, b);
    case Op::Min:
      if (type == Type::Bool) return builder.CreateAnd(a, b);
      return builder.CreateBinaryIntrinsic(hasSign ? Intrinsic::smin : Intrinsic::umin, a, b);
    case Op::Max:
      if (type == Type::Bool) return builder.CreateOr(a, b);
      return builder.CreateBinaryIntrinsic(hasSign ? Intrinsic::smax : Intrinsic::umax, a, b);
    case Op::And: return builder.CreateAnd(a, b);
    case Op::Or: return builder.CreateOr(a, b);
    case Op::Xor: return builder.CreateXor(a, b);
    case Op::Shl:
    case Op::Shr: return shift(builder, op, type, a, b);
    case Op::LeadingZeros:
      return builder.CreateBinaryIntrinsic(Intrinsic::ctlz, a, builder.getFalse());
    case Op::MulOverflows:
      return builder.CreateExtractValue(
          builder.CreateBinaryIntrinsic(
              hasSign ? Intrinsic::smul_with_overflow : Intrinsic::umul_with_overflow, a, b),
          1);
    case Op::Eq: return builder.CreateICmpEQ(a, b);
    case Op::Lt: return hasSign ? builder.CreateICmpSLT(a, b) : builder.CreateICmpULT(a, b);
    case Op::Le: return hasSign ? builder.CreateICmpSLE(a, b) : builder.CreateICmpULE(a, b);
    default: internalError("a kernel applies a float operation to integers");
  }
}

Value floatOperation(Builder& builder, Target& target, Op op, Type type, const Values& operands) {
  if (op == Op::Fmod || infoOf(op).rule == TypeRule::Maths) return target.maths(op, type, operands);
  Value a = operands.front();
  Value b = operands.back();
  switch (op) {
    case Op::Neg: return builder.CreateFNeg(a);
    case Op::Abs: return builder.abs(a);
    case Op::Add: return builder.CreateFAdd(a, b);
    case Op::Sub: return builder.CreateFSub(a, b);
    case Op::Mul: return builder.CreateFMul(a, b);
    case Op::Div: return builder.CreateFDiv(a, b);
    case Op::Min:
    case Op::Max: return target.extremum(op, a, b);
    case Op::Eq: return builder.CreateFCmpOEQ(a, b);
    case Op::Lt: return builder.CreateFCmpOLT(a, b);
    case Op::Le: return builder.CreateFCmpOLE(a, b);
    case Op::Sqrt: return builder.CreateUnaryIntrinsic(Intrinsic::sqrt, a);
    case Op::Floor: return builder.CreateUnaryIntrinsic(Intrinsic::floor, a);
    case Op::Ceil: return builder.CreateUnaryIntrinsic(Intrinsic::ceil, a);
    case Op::Trunc: return builder.CreateUnaryIntrinsic(Intrinsic::trunc, a);
    case Op::Round: return builder.CreateUnaryIntrinsic(Intrinsic::rint, a);
    case Op::CopySign: return builder.CreateCopySign(a, b);
    case Op::Fma: return builder.fma(operands[0], operands[1], operands[2]);
    default: internalError("a kernel applies an integer operation to floats");
  }
}

}  // namespace

Value emitOperation(Builder& builder, Target& target, Op op, Type type, Values operands) {
  if (isHalf(type)) {
    for (Value& operand : operands) operand = emitCast(builder, Type::F32, type, operand);
    Value result = emitOperation(builder, target, op, Type::F32, std::move(operands));
    return infoOf(op).rule == TypeRule::Compare ? result
                                                : emitCast(builder, type, Type::F32, result);
  }
  builder.unify(operands);
  return isFloat(type) ? floatOperation(builder, target, op, type, operands)
                       : integerOperation(builder, op, type, operands);
}

}  // namespace gridfuse::codegen
