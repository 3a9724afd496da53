#include "tests/stand_in/ptx/arithmetic.hpp"

#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

namespace gridfuse::stand_in {
namespace {

using Table = std::initializer_list<std::pair<std::string_view, Compute>>;

Compute find(std::string_view name, Table table) {
  for (const auto& [key, compute] : table) {
    if (key == name) return compute;
  }
  return nullptr;
}

template <class T>
T as(Bits bits) {
  T value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
Bits bitsOf(T value) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<std::uint32_t>(value);
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<Bits>(value);
  else
    return static_cast<Bits>(value);
}

/// Makes a function of up to four operands an instruction. The first `Typed` are of type T, and the
/// rest stay Bits.
template <class T, int Typed = 4, class F>
Compute lift(F /*function*/) {
  return [](const Instruction&, Bits a, Bits b, Bits c, Bits d) -> Bits {
    using B = std::conditional_t<(Typed > 1), T, Bits>;
    using C = std::conditional_t<(Typed > 2), T, Bits>;
    if constexpr (std::is_invocable_v<F, T>)
      return bitsOf(F()(as<T>(a)));
    else if constexpr (std::is_invocable_v<F, T, B>)
      return bitsOf(F()(as<T>(a), as<B>(b)));
    else if constexpr (std::is_invocable_v<F, T, B, C>)
      return bitsOf(F()(as<T>(a), as<B>(b), as<C>(c)));
    else
      return bitsOf(F()(as<T>(a), as<B>(b), as<C>(c), d));
  };
}

template <class T>
Compute comparison(std::string_view name) {
  return find(name, {{"eq", lift<T>(std::equal_to<T>())},
                     {"ne", lift<T>([](T a, T b) { return a < b || a > b; })},
                     {"lt", lift<T>(std::less<T>())},
                     {"le", lift<T>(std::less_equal<T>())},
                     {"gt", lift<T>(std::greater<T>())},
                     {"ge", lift<T>(std::greater_equal<T>())},
                     {"equ", lift<T>([](T a, T b) { return !(a < b || a > b); })},
                     {"neu", lift<T>(std::not_equal_to<T>())},
                     {"ltu", lift<T>([](T a, T b) { return !(a >= b); })},
                     {"leu", lift<T>([](T a, T b) { return !(a > b); })},
                     {"gtu", lift<T>([](T a, T b) { return !(a <= b); })},
                     {"geu", lift<T>([](T a, T b) { return !(a < b); })},
                     {"nan", lift<T>([](T a, T b) { return !(a <= b || a > b); })},
                     {"num", lift<T>([](T a, T b) { return a <= b || a > b; })}});
}

/// Instructions that treat the bits of every type alike.
Compute untyped(std::string_view name) {
  return find(name,
              {{"mov", lift<Bits>([](Bits a) { return a; })},
               {"cvta", lift<Bits>([](Bits a) { return a; })},
               {"selp", lift<Bits>([](Bits a, Bits b, Bits c) { return (c & 1) != 0 ? a : b; })},
               {"not", lift<Bits>(std::bit_not<Bits>())},
               {"and", lift<Bits>(std::bit_and<Bits>())},
               {"or", lift<Bits>(std::bit_or<Bits>())},
               {"xor", lift<Bits>(std::bit_xor<Bits>())},
               {"exch", lift<Bits>([](Bits /*old*/, Bits value) { return value; })}});
}

/// A 32-bit sum whose fourth operand is the carry. The carry out is bit 32 of the result.
Compute withCarry(const Mnemonic& mnemonic) {
  using Word = std::uint32_t;
  if (mnemonic.name.starts_with("add"))
    return lift<Word>([](Word a, Word b, Word, Bits carry) { return carry + a + b; });
  if (mnemonic.name.starts_with("sub"))
    return lift<Word>([](Word a, Word b, Word, Bits carry) { return Bits{a} - b - carry; });
  if (mnemonic.has("hi"))
    return lift<Word>(
        [](Word a, Word b, Word c, Bits carry) { return (Bits{a} * b >> 32) + c + carry; });
  return lift<Word>([](Word a, Word b, Word c, Bits carry) { return carry + Word{a * b} + c; });
}

Bits permuteBytes(std::uint32_t low, std::uint32_t high, Bits selector) {
  Bits result = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    Bits byte = (Bits{high} << 32 | low) >> 8 * (selector & 7) & 0xff;
    if ((selector & 8) != 0) byte = byte >= 0x80 ? 0xff : 0;
    result |= byte << 8 * i;
  }
  return result;
}

Compute wordOnly(const Mnemonic& mnemonic) {
  using Word = std::uint32_t;
  if (mnemonic.name == "prmt" && mnemonic.modifiers.size() == 1) {
    return lift<Word>([](Word a, Word b, Word c) { return permuteBytes(a, b, c); });
  }
  if (mnemonic.name != "shf" || !mnemonic.has("wrap")) return nullptr;
  if (mnemonic.has("l"))
    return lift<Word>([](Word a, Word b, Word c) { return (Bits{b} << 32 | a) << (c & 31) >> 32; });
  return lift<Word>([](Word a, Word b, Word c) { return (Bits{b} << 32 | a) >> (c & 31); });
}

template <class T>
Compute integerInstruction(const Mnemonic& mnemonic) {
  using Unsigned = std::make_unsigned_t<T>;
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
  static constexpr unsigned kWidth = 8 * sizeof(T);
  if (mnemonic.name == "setp") return comparison<T>(mnemonic.modifiers[0]);
  if (mnemonic.has("hi"))
    return find(mnemonic.name, {{"mul", lift<T>([](T a, T b) { return Wide{a} * b >> kWidth; })}});
  const Compute compute = find(
      mnemonic.name,
      {{"neg", lift<Bits>(std::negate<Bits>())},
       {"add", lift<Bits>(std::plus<Bits>())},
       {"sub", lift<Bits>(std::minus<Bits>())},
       // The whole product serves for both `.lo` and `.wide`.
       {"mul", lift<T>([](T a, T b) { return bitsOf(a) * bitsOf(b); })},
       {"mad", lift<T, 2>([](T a, T b, Bits c) { return bitsOf(a) * bitsOf(b) + c; })},
       // A GPU's division never traps, and gives anything for 0.
       {"div", lift<T>([](T a, T b) { return b == 0 ? ~Wide{0} : Wide{a} / b; })},
       {"rem", lift<T>([](T a, T b) { return b == 0 ? ~Wide{0} : Wide{a} % b; })},
       {"abs", lift<T>([](T a) { return a > 0 ? bitsOf(a) : -bitsOf(a); })},
       {"min", lift<T>([](T a, T b) { return std::min(a, b); })},
       {"max", lift<T>([](T a, T b) { return std::max(a, b); })},
       {"inc", lift<T>([](T old, T limit) { return old >= limit ? 0 : bitsOf(old) + 1; })},
       {"cas", lift<T>([](T old, T expected, T value) { return old == expected ? value : old; })},
       {"clz", lift<Unsigned>([](Unsigned a) { return std::countl_zero(a); })},
       {"popc", lift<Unsigned>([](Unsigned a) { return std::popcount(a); })},
       {"shl",
        lift<Bits>([](Bits a, std::uint32_t count) { return count < kWidth ? a << count : 0; })},
       {"shr",
        lift<T, 1>([](T a, std::uint32_t count) { return Wide{a} >> std::min(count, kWidth); })},
       {"bfe", lift<T, 1>([](T a, std::uint8_t start, std::uint8_t length) {
          const Wide field = Wide{a} >> std::min<unsigned>(start, kWidth);
          const unsigned spare = 128 - std::min<unsigned>(length, kWidth);
          return length == 0 ? 0 : field << spare >> spare;
        })},
       {"bfi", lift<Bits>([](Bits field, Bits base, std::uint8_t start, std::uint8_t length) {
          if (start >= kWidth) return base;
          const Bits mask = (length >= 64 ? ~Bits{0} : (Bits{1} << length) - 1) << start;
          return (base & ~mask) | (field << start & mask);
        })}});
  return compute != nullptr ? compute : wordOnly(mnemonic);
}

template <class T, bool IsMax, bool KeepsNan>
Compute extremum() {
  return lift<T>([](T a, T b) {
    if (std::isunordered(a, b)) return KeepsNan ? a + b : std::isnan(a) ? b : a;
    return (a < b || (a == b && std::signbit(a))) == IsMax ? b : a;
  });
}

template <class T>
Compute floatInstruction(const Mnemonic& mnemonic) {
  if (mnemonic.name == "setp") return comparison<T>(mnemonic.modifiers[0]);
  if (mnemonic.has("NaN")) {
    return find(mnemonic.name,
                {{"min", extremum<T, false, true>()}, {"max", extremum<T, true, true>()}});
  }
  return find(mnemonic.name,
              {{"neg", lift<T>(std::negate<T>())},
               {"abs", lift<T>([](T a) { return std::abs(a); })},
               {"add", lift<T>(std::plus<T>())},
               {"sub", lift<T>(std::minus<T>())},
               {"mul", lift<T>(std::multiplies<T>())},
               {"div", lift<T>(std::divides<T>())},
               {"fma", lift<T>([](T a, T b, T c) { return std::fma(a, b, c); })},
               {"min", extremum<T, false, false>()},
               {"max", extremum<T, true, false>()},
               {"copysign", lift<T>([](T sign, T size) { return std::copysign(size, sign); })},
               {"rcp", lift<T>([](T a) { return 1 / a; })},
               {"sqrt", lift<T>([](T a) { return std::sqrt(a); })},
               {"rsqrt", lift<T>([](T a) { return static_cast<T>(1 / std::sqrt(double{a})); })},
               {"ex2", lift<T>([](T a) { return std::exp2(a); })},
               {"lg2", lift<T>([](T a) { return std::log2(a); })}});
}

Bits convert(Type to, Type from, Bits bits) {
  return evaluate(Op::Cast, to, from, Scalar::load(from, &bits).bits);
}

/// `cvt`, after rounding a float to a whole number with `Round`.
template <double Round(double)>
Bits convertWhole(const Instruction& cvt, Bits a, Bits /*b*/, Bits /*c*/, Bits /*d*/) {
  const double value = as<double>(convert(Type::F64, cvt.sourceType, a));
  if (std::isnan(value) && isInteger(cvt.type) &&
      (cvt.sourceType == Type::F64 || bytesOf(cvt.type) == 8)) {
    return Bits{1} << (8 * bytesOf(cvt.type) - 1);
  }
  return convert(cvt.type, Type::F64, bitsOf(Round(value)));
}

Compute conversion(const Mnemonic& mnemonic) {
  const Compute whole = find(mnemonic.modifiers[0], {{"rni", convertWhole<::rint>},
                                                     {"rzi", convertWhole<::trunc>},
                                                     {"rmi", convertWhole<::floor>},
                                                     {"rpi", convertWhole<::ceil>}});
  if (whole != nullptr) return whole;
  return [](const Instruction& cvt, Bits a, Bits, Bits, Bits) {
    return convert(cvt.type, cvt.sourceType, a);
  };
}

Bits flush(Type type, Bits bits) {
  return type == Type::F32 && std::fpclassify(as<float>(bits)) == FP_SUBNORMAL ? bits & 1U << 31
                                                                               : bits;
}

Bits withModifiers(const Instruction& instruction, Bits a, Bits b, Bits c, Bits d) {
  if (instruction.flushes) {
    for (Bits* operand : {&a, &b, &c}) *operand = flush(instruction.sourceType, *operand);
  }
  if (instruction.rounding != FE_TONEAREST) std::fesetround(instruction.rounding);
  Bits result = instruction.plain(instruction, a, b, c, d);
  if (instruction.rounding != FE_TONEAREST) std::fesetround(FE_TONEAREST);
  if (instruction.saturates) result = bitsOf(std::fmin(std::fmax(as<float>(result), 0.0F), 1.0F));
  return instruction.flushes ? flush(instruction.type, result) : result;
}

Bits throughFloat(const Instruction& instruction, Bits a, Bits b, Bits c, Bits d) {
  for (Bits* operand : {&a, &b, &c})
    *operand = convert(Type::F32, instruction.sourceType, *operand);
  const Bits result = instruction.plain(instruction, a, b, c, d);
  return instruction.type == Type::Bool ? result : convert(instruction.type, Type::F32, result);
}

Compute typed(const Mnemonic& mnemonic, Type type) {
  switch (type) {
    case Type::I16: return integerInstruction<std::int16_t>(mnemonic);
    case Type::I32: return integerInstruction<std::int32_t>(mnemonic);
    case Type::I64: return integerInstruction<std::int64_t>(mnemonic);
    case Type::U16: return integerInstruction<std::uint16_t>(mnemonic);
    case Type::U32: return integerInstruction<std::uint32_t>(mnemonic);
    case Type::U64: return integerInstruction<std::uint64_t>(mnemonic);
    case Type::F16:
    case Type::BF16:
    case Type::F32: return floatInstruction<float>(mnemonic);
    case Type::F64: return floatInstruction<double>(mnemonic);
    default: return nullptr;
  }
}

}  // namespace

std::optional<Type> typeNamed(std::string_view modifier) {
  if (modifier == "pred") return Type::Bool;
  std::string name(modifier);
  if (name.starts_with('s')) name[0] = 'i';
  if (name.starts_with('b') && name != "bf16") name[0] = 'u';
  for (int index = 0; index < kRealTypeCount; ++index) {
    if (nameOf(static_cast<Type>(index)) == name) return static_cast<Type>(index);
  }
  return std::nullopt;
}

void decodeArithmetic(const Mnemonic& mnemonic, Instruction& instruction) {
  Compute& compute = instruction.compute;
  compute = untyped(mnemonic.name);
  if (compute != nullptr) return;
  const std::string_view name = mnemonic.name;
  if (mnemonic.has("cc") || name == "addc" || name == "subc" || name == "madc") {
    if (instruction.type == Type::U32) compute = withCarry(mnemonic);
    return;
  }
  compute = name == "cvt" ? conversion(mnemonic) : typed(mnemonic, instruction.type);
  if (compute == nullptr) return;

  if (name == "setp") instruction.type = Type::Bool;
  instruction.rounding = mnemonic.has("rz")   ? FE_TOWARDZERO
                         : mnemonic.has("rm") ? FE_DOWNWARD
                         : mnemonic.has("rp") ? FE_UPWARD
                                              : FE_TONEAREST;
  instruction.flushes |= mnemonic.has("ftz");
  instruction.saturates = mnemonic.has("sat");
  if (instruction.saturates && instruction.type != Type::F32) {
    compute = nullptr;
  } else if (isHalf(instruction.sourceType) && name != "cvt") {
    instruction.plain = std::exchange(compute, throughFloat);
  } else if (instruction.flushes || instruction.saturates || instruction.rounding != FE_TONEAREST) {
    instruction.plain = std::exchange(compute, withModifiers);
  }
}

}  // namespace gridfuse::stand_in
