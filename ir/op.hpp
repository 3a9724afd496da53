#pragma once

#include <cstdint>
#include <string_view>

#include "ir/type.hpp"

namespace gridfuse {

/// What an operation's operands may be. All of them have one type, unless the rule is Special.
enum class TypeRule : std::uint8_t {
  Special,  ///< see the operation's constructor
  Any,      ///< the result has the operands' type
  Number,   ///< the same, but not bool
  Integer,
  Bits,  ///< integers or bool
  Float,
  Maths,    ///< floats, and the last bits depend on the device's maths library
  Compare,  ///< the result is bool
};

// Name, spelling, arity (-1: varies), type rule, cost in additions. Every operation is total:
//  - integers wrap; FloorDiv and Mod round as Python's do, and give 0 for a divisor of 0;
//  - a shift by the type's width or more, or by a negative count, shifts every bit out;
//  - IntPow with a negative exponent gives 0, except for bases 1 and -1;
//  - Min and Max give NaN if either side is NaN, and order -0.0 below 0.0; Round goes to even;
//  - Cast from a float to an integer truncates and saturates, with NaN giving 0; to bool is `!= 0`.
// Packages store these values, so new ones go at the end.
#define GRIDFUSE_OPS(X)                           \
  X(Const, "const", 0, Special, 0)                \
  X(Axis, "axis", 0, Special, 0)                  \
  X(Symbol, "symbol", 0, Special, 0)              \
  X(Lane, "lane", 0, Special, 0)                  \
  X(Read, "read", -1, Special, 1)                 \
  X(Load, "load", 4, Special, 1)                  \
  X(Check, "check", -1, Special, 1)               \
  X(Cast, "astype", 1, Special, 1)                \
  X(Bitcast, "bitcast", 1, Special, 0)            \
  X(Select, "where", 3, Special, 1)               \
  X(StopGradient, "stop_gradient", 1, Any, 0)     \
  X(Neg, "-", 1, Number, 1)                       \
  X(Abs, "abs", 1, Number, 1)                     \
  X(Not, "~", 1, Bits, 1)                         \
  X(Add, "+", 2, Number, 1)                       \
  X(Sub, "-", 2, Number, 1)                       \
  X(Mul, "*", 2, Number, 1)                       \
  X(Div, "/", 2, Float, 6)                        \
  X(FloorDiv, "//", 2, Integer, 12)               \
  X(Mod, "%", 2, Integer, 12)                     \
  X(IntPow, "**", 2, Integer, 30)                 \
  X(Min, "minimum", 2, Any, 2)                    \
  X(Max, "maximum", 2, Any, 2)                    \
  X(And, "&", 2, Bits, 1)                         \
  X(Or, "|", 2, Bits, 1)                          \
  X(Xor, "^", 2, Bits, 1)                         \
  X(Shl, "<<", 2, Integer, 1)                     \
  X(Shr, ">>", 2, Integer, 1)                     \
  X(LeadingZeros, "leading_zeros", 1, Integer, 1) \
  X(MulOverflows, "mul_overflows", 2, Compare, 4) \
  X(Eq, "==", 2, Compare, 1)                      \
  X(Lt, "<", 2, Compare, 1)                       \
  X(Le, "<=", 2, Compare, 1)                      \
  X(Sqrt, "sqrt", 1, Float, 8)                    \
  X(Floor, "floor", 1, Float, 1)                  \
  X(Ceil, "ceil", 1, Float, 1)                    \
  X(Trunc, "trunc", 1, Float, 1)                  \
  X(Round, "round", 1, Float, 1)                  \
  X(CopySign, "copysign", 2, Float, 1)            \
  X(Fma, "fma", 3, Float, 1)                      \
  X(Fmod, "fmod", 2, Float, 60)                   \
  X(Pow, "power", 2, Maths, 100)                  \
  X(Exp, "exp", 1, Maths, 14)                     \
  X(Exp2, "exp2", 1, Maths, 20)                   \
  X(Expm1, "expm1", 1, Maths, 50)                 \
  X(Log, "log", 1, Maths, 25)                     \
  X(Log2, "log2", 1, Maths, 25)                   \
  X(Log10, "log10", 1, Maths, 40)                 \
  X(Log1p, "log1p", 1, Maths, 50)                 \
  X(Sin, "sin", 1, Maths, 30)                     \
  X(Cos, "cos", 1, Maths, 30)                     \
  X(Tan, "tan", 1, Maths, 40)                     \
  X(Asin, "asin", 1, Maths, 40)                   \
  X(Acos, "acos", 1, Maths, 40)                   \
  X(Atan, "atan", 1, Maths, 40)                   \
  X(Atan2, "atan2", 2, Maths, 50)                 \
  X(Sinh, "sinh", 1, Maths, 50)                   \
  X(Cosh, "cosh", 1, Maths, 50)                   \
  X(Tanh, "tanh", 1, Maths, 30)                   \
  X(Asinh, "asinh", 1, Maths, 100)                \
  X(Acosh, "acosh", 1, Maths, 100)                \
  X(Atanh, "atanh", 1, Maths, 80)                 \
  X(Cbrt, "cbrt", 1, Maths, 50)                   \
  X(Hypot, "hypot", 2, Maths, 30)                 \
  X(Erf, "erf", 1, Maths, 30)                     \
  X(Complex, "complex", 2, Special, 0)            \
  X(Real, "real", 1, Special, 0)                  \
  X(Imag, "imag", 1, Special, 0)

enum class Op : std::uint8_t {
#define GRIDFUSE_OP_NAME(name, ...) name,
  GRIDFUSE_OPS(GRIDFUSE_OP_NAME)
#undef GRIDFUSE_OP_NAME
};

struct OpInfo {
  std::string_view spelling;
  int arity;
  TypeRule rule;
  int cost;
};

inline constexpr OpInfo kOps[] = {
#define GRIDFUSE_OP_INFO(name, spelling, arity, rule, cost) {spelling, arity, TypeRule::rule, cost},
    GRIDFUSE_OPS(GRIDFUSE_OP_INFO)
#undef GRIDFUSE_OP_INFO
};

constexpr const OpInfo& infoOf(Op op) { return kOps[static_cast<int>(op)]; }

}  // namespace gridfuse
