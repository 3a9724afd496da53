#include "frontend/values/types.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

namespace gridfuse::frontend {
namespace {

int kindOf(Type type) { return isComplex(type) ? 3 : isFloat(type) ? 2 : isInteger(type) ? 1 : 0; }

/// The narrowest float type that NumPy takes to hold every value of `type`.
Type floatHolding(Type type) {
  if (isFloat(type)) return type;
  return bytesOf(type) == 1 ? Type::F16 : bytesOf(type) == 2 ? Type::F32 : Type::F64;
}

}  // namespace

Value typeValue(Type type) {
  static constexpr auto kTypes = [] {
    std::array<ElementType, kTypeCount> types{};
    for (int k = 0; k < kTypeCount; ++k) types[k].type = static_cast<Type>(k);
    return types;
  }();
  return &kTypes[static_cast<int>(type)];
}

Type promote(Type a, Type b) {
  if (a > b) std::swap(a, b);
  if (a == b || a == Type::Bool) return b;
  if (isComplex(b)) return complexOf(promote(partOf(a), partOf(b)));
  if (isFloat(b)) {
    if (isFloat(a)) return isHalf(b) ? Type::F32 : b;
    return bytesOf(a) == 1 ? b : std::max(b, floatHolding(a));
  }
  if (isSigned(a) == isSigned(b)) return b;
  if (bytesOf(a) > bytesOf(b)) return a;
  return b == Type::U8    ? Type::I16
         : b == Type::U16 ? Type::I32
         : b == Type::U32 ? Type::I64
                          : Type::F64;
}

Type promote(const Context& context, std::span<const OperandType> operands) {
  std::optional<Type> strong;
  Type weak = Type::Bool;
  // Floats first, since NumPy pairs each integer with the float and not with another integer.
  for (const bool floats : {true, false}) {
    for (const OperandType& operand : operands) {
      if (isInexact(operand.type) != floats) continue;
      if (operand.weak) {
        weak = std::max(weak, operand.type);
      } else {
        strong = promote(strong.value_or(operand.type), operand.type);
      }
    }
  }
  if (!strong) return weak;
  if (kindOf(weak) <= kindOf(*strong)) return *strong;
  if (isComplex(weak)) return complexOf(quotientType(context, *strong));
  return isFloat(weak) ? quotientType(context, *strong) : weak;
}

Type quotientType(const Context& context, Type type) {
  if (isInexact(type)) return type;
  return bytesOf(type) <= 2 ? context.defaultFloat : Type::F64;
}

Type floatType(const Context& context, std::span<const OperandType> operands) {
  const Type common = promote(context, operands);
  if (isInexact(common)) return common;
  if (std::ranges::all_of(operands, &OperandType::weak)) return Type::F64;
  Type widest = context.defaultFloat == Type::F32 ? Type::F32 : Type::F16;
  for (const OperandType& operand : operands) {
    widest = std::max(widest, floatHolding(operand.weak ? common : operand.type));
  }
  return widest;
}

Type gridType(const Context& context, Type number) {
  if (isComplex(number)) return complexOf(context.defaultFloat);
  return isFloat(number) ? context.defaultFloat : number;
}

bool castsWithinKind(Type from, Type to) {
  return kindOf(from) <= kindOf(to) && !(isSigned(from) && isUnsigned(to));
}

Expr convertNumber(Context& context, Expr number, Type type) {
  if (isComplex(number.type()) && !isComplex(type) && type != Type::Bool) {
    context.refuse(fmt::format("a complex number cannot be converted to {}", nameOf(type)),
                   "take its .real or its abs(), or make the grid complex");
  }
  if (!isInteger(number.type()) || !isInteger(type) || number.type() == type) {
    return cast(type, number);
  }
  const int bits = 8 * bytesOf(type) - (isSigned(type) ? 1 : 0);
  Expr fits = boolean(false);
  if (number.type() == Type::I64) {
    fits = le(isSigned(type) ? -(std::int64_t{1} << bits) : 0, number);
    if (bits < 63) fits = fits & lt(number, std::int64_t{1} << bits);
  }
  return context.checked(
      cast(type, number), fits,
      {fmt::format("the integer {{}} is out of range for {}", nameOf(type)), {number}});
}

}  // namespace gridfuse::frontend
