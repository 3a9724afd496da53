#include "frontend/values/complex_arithmetic.hpp"

#include <cmath>
#include <numbers>
#include <optional>

namespace gridfuse::frontend {
namespace {

// NumPy multiplies out whole powers below this, so that `1j ** 2` is exactly -1.
constexpr int kMultipliedPowers = 100;

Expr call(Op op, Expr a) { return apply(op, {a}); }
Expr call(Op op, Expr a, Expr b) { return apply(op, {a, b}); }
Expr abs(Expr x) { return call(Op::Abs, x); }
Complex swapped(Complex z) { return {z.imag, z.real}; }
Complex scaled(Complex z, Expr factor) { return {z.real * factor, z.imag * factor}; }

/// NaN unless it is a constant.
double valueOf(Expr x) { return x.op() == Op::Const ? x->value().asFloat() : NAN; }

/// The functions of one precision.
class Maths {
 public:
  explicit Maths(Type type) : type_(type) {}

  /// Smith's method, which squares nothing and so does not overflow.
  [[nodiscard]] Complex divide(Complex a, Complex b, bool dividesTwice = false) const {
    const Expr isSteep = b.imag == zero_ ? boolean(false) : lt(abs(b.real), abs(b.imag));
    const auto [large, small] = select(isSteep, swapped(b), b);
    const Expr ratio = small / large;
    const Expr length = large + small * ratio;
    const auto [u, v] = select(isSteep, Complex{ratio, one_}, Complex{one_, ratio});
    const Complex turned{a.real * u + a.imag * v, a.imag * u - a.real * v};
    return select(isZero(b), scaled(a, infinity_),
                  dividesTwice ? Complex{turned.real / length, turned.imag / length}
                               : scaled(turned, one_ / length));
  }

  [[nodiscard]] Complex power(Complex a, Complex b) const {
    const double known = valueOf(b.imag) == 0 ? valueOf(b.real) : NAN;
    if (known == 0.5) return sqrt(a);
    const Expr rounded = call(Op::Round, b.real);
    const Expr isWhole =
        eq(b.imag, zero_) & eq(rounded, b.real) & lt(abs(rounded), number(kMultipliedPowers));
    const Expr count = select(isWhole, rounded, zero_);
    Complex result = wholePower(a, cast(Type::I32, count));
    if (!isWhole.isTrue()) {
      // For a whole exponent this factor is 1, and is there for the gradient by the exponent.
      const Complex rest = exp(Complex{b.real - count, b.imag} * log(a));
      const Complex both = result * rest;
      result = isWhole.isFalse() ? rest : select(isWhole, select(isNan(both), result, both), rest);
    }
    if (isWhole.isTrue() && known >= 0) return result;
    const Expr ofZero = select(lt(zero_, b.real), zero_, number(NAN));
    return select(isZero(a) & ~(isWhole & le(zero_, b.real)), Complex{ofZero, ofZero}, result);
  }

  [[nodiscard]] Complex exp(Complex z) const {
    // In two factors, since the size may overflow where neither part does.
    const Expr root = call(Op::Exp, z.real * half_);
    const Expr angle = select(eq(z.real, -infinity_) & ~isFinite(z.imag), zero_, z.imag);
    const Expr imag = root * call(Op::Sin, angle) * root;
    return {root * call(Op::Cos, angle) * root,
            select(eq(angle, zero_) & ne(imag, imag), angle, imag)};
  }

  [[nodiscard]] Complex expm1(Complex z) const {
    const Expr sine = call(Op::Sin, z.imag * half_);
    return {call(Op::Expm1, z.real) * call(Op::Cos, z.imag) - two_ * sine * sine, exp(z).imag};
  }

  [[nodiscard]] Complex log(Complex z) const {
    const auto [large, small] = select(lt(abs(z.real), abs(z.imag)), swapped(z), z);
    return logarithm(z, apply(Op::Fma, {small, small, (large - one_) * (large + one_)}));
  }

  [[nodiscard]] Complex log1p(Complex z) const {
    return logarithm({z.real + one_, z.imag},
                     apply(Op::Fma, {z.imag, z.imag, z.real * (z.real + two_)}));
  }

  [[nodiscard]] Complex sqrt(Complex z) const {
    const Expr isLeft = lt(z.real, zero_);
    const auto [x, y] = scaled(z, byMagnitude(z, [](double scale) { return scale; }));
    const Expr large = call(Op::Sqrt, (select(isLeft, -x, x) + call(Op::Hypot, x, y)) * half_) *
                       byMagnitude(z, [](double scale) { return 1 / std::sqrt(scale); });
    const Expr small = select(eq(large, zero_), z.imag, z.imag / (large * two_));
    const Complex root = select(isLeft, scaled({small, large}, signOf(z.imag)), {large, small});
    return select(eq(abs(z.imag), infinity_), Complex{infinity_, z.imag}, root);
  }

  [[nodiscard]] Complex sinh(Complex z) const {
    return {times(call(Op::Sinh, z.real), call(Op::Cos, z.imag)),
            times(call(Op::Cosh, z.real), call(Op::Sin, z.imag))};
  }

  [[nodiscard]] Complex cosh(Complex z) const {
    return {call(Op::Cosh, z.real) * call(Op::Cos, z.imag),
            times(call(Op::Sinh, z.real), call(Op::Sin, z.imag))};
  }

  [[nodiscard]] Complex tanh(Complex z) const {
    const Expr along = call(Op::Tanh, z.real);
    const Expr across = call(Op::Tan, select(isFinite(z.real) | isFinite(z.imag), z.imag, zero_));
    // Its square is 1 - along * along, without the cancellation.
    const Expr decay = call(Op::Exp, select(lt(z.real, zero_), z.real, -z.real));
    const Expr secant = two_ * decay / (one_ + decay * decay);
    const Expr length = one_ + along * across * (along * across);
    return {along * (one_ + across * across) / length, across * secant * secant / length};
  }

  // Kahan's formulas, which get their branch cuts from those of the roots.

  [[nodiscard]] Complex asin(Complex z) const {
    const Complex a = sqrt({one_ - z.real, -z.imag});
    const Complex b = sqrt({one_ + z.real, z.imag});
    return {call(Op::Atan2, z.real, times(a.real, b.real) - times(a.imag, b.imag)),
            call(Op::Asinh, times(a.real, b.imag) - times(a.imag, b.real))};
  }

  [[nodiscard]] Complex acos(Complex z) const {
    const Complex a = sqrt({one_ - z.real, -z.imag});
    const Complex b = sqrt({one_ + z.real, z.imag});
    return {two_ * call(Op::Atan2, a.real, b.real),
            call(Op::Asinh, times(a.imag, b.real) - times(a.real, b.imag))};
  }

  [[nodiscard]] Complex acosh(Complex z) const {
    const Complex a = sqrt({z.real - one_, z.imag});
    const Complex b = sqrt({z.real + one_, z.imag});
    return {call(Op::Asinh, times(a.real, b.real) + times(a.imag, b.imag)),
            two_ * call(Op::Atan2, a.imag, b.real)};
  }

  [[nodiscard]] Complex atanh(Complex z) const {
    const Expr sign = signOf(z.real);
    const Expr x = z.real * sign;
    const Expr gap = call(Op::Hypot, one_ - x, z.imag);
    const Expr growth =
        select(lt(gap, number(0x1p-40)), two_ * call(Op::Log, two_ / gap),
               select(eq(gap, infinity_), zero_, call(Op::Log1p, x / gap / gap * number(4))));
    const Expr run = (one_ - x) * (one_ + x) - z.imag * z.imag;
    const Expr rise = select(eq(gap, infinity_), zero_ * signOf(z.imag), z.imag);
    return {sign * growth * number(0.25), call(Op::Atan2, rise, run * half_) * half_};
  }

  [[nodiscard]] Expr number(double value) const { return constant(type_, value); }

 private:
  [[nodiscard]] Expr isZero(Complex z) const { return eq(z.real, zero_) & eq(z.imag, zero_); }
  [[nodiscard]] Expr isFinite(Expr x) const { return lt(abs(x), infinity_); }
  [[nodiscard]] Expr signOf(Expr x) const { return call(Op::CopySign, one_, x); }

  /// A product in which 0 wins over infinity and NaN.
  [[nodiscard]] Expr times(Expr a, Expr b) const {
    return select(ne(a * b, a * b) & (eq(a, zero_) | eq(b, zero_)), zero_ * signOf(a) * signOf(b),
                  a * b);
  }

  /// `function` of the power of 4 that brings `z` away from both ends of the range of floats.
  [[nodiscard]] Expr byMagnitude(Complex z, double (*function)(double)) const {
    constexpr double kFar = 0x1p60;
    const Expr size = maximum(abs(z.real), abs(z.imag));
    return select(lt(number(kFar), size), number(function(1 / kFar)),
                  select(lt(size, number(1 / kFar)), number(function(kFar)), number(function(1))));
  }

  /// `excess` is the square of the size less 1, which keeps its digits near the unit circle.
  [[nodiscard]] Complex logarithm(Complex z, Expr excess) const {
    const auto [x, y] = scaled(z, byMagnitude(z, [](double scale) { return scale; }));
    const Expr far = call(Op::Log, call(Op::Hypot, x, y)) -
                     byMagnitude(z, [](double scale) { return std::log(scale); });
    return {select(lt(abs(excess), half_), call(Op::Log1p, excess) * half_, far),
            call(Op::Atan2, z.imag, z.real)};
  }

  /// By repeated squaring. `count` is an i32 below kMultipliedPowers in size.
  [[nodiscard]] Complex wholePower(Complex base, Expr count) const {
    const Complex one{one_, zero_};
    const auto hasBits = [&](int bits) {
      return cast(Type::Bool, abs(count) & constant(Type::I32, bits));
    };
    Complex result = one;
    for (int bit = 1; bit < kMultipliedPowers; bit *= 2, base = base * base) {
      result = select(hasBits(bit), select(hasBits(bit - 1), result * base, base), result);
    }
    return select(lt(count, constant(Type::I32, 0)), divide(one, result), result);
  }

  Type type_;
  Expr zero_ = number(0), half_ = number(0.5), one_ = number(1), two_ = number(2);
  Expr infinity_ = number(INFINITY);
};

std::optional<Complex> functionOf(Op op, Complex z) {
  const Maths maths(z.real.type());
  switch (op) {
    case Op::Round: return Complex{call(op, z.real), call(op, z.imag)};
    case Op::Sqrt: return maths.sqrt(z);
    case Op::Exp: return maths.exp(z);
    case Op::Exp2: return maths.exp(scaled(z, maths.number(std::numbers::ln2)));
    case Op::Expm1: return maths.expm1(z);
    case Op::Log: return maths.log(z);
    case Op::Log2: return scaled(maths.log(z), maths.number(std::numbers::log2e));
    case Op::Log10: return scaled(maths.log(z), maths.number(std::numbers::log10e));
    case Op::Log1p: return maths.log1p(z);
    case Op::Sinh: return maths.sinh(z);
    case Op::Cosh: return maths.cosh(z);
    case Op::Tanh: return maths.tanh(z);
    case Op::Asin: return maths.asin(z);
    case Op::Acos: return maths.acos(z);
    case Op::Acosh: return maths.acosh(z);
    case Op::Atanh: return maths.atanh(z);
    // Each of the others is one of those, mirrored in the diagonal or turned by a right angle.
    case Op::Sin: return swapped(maths.sinh(swapped(z)));
    case Op::Cos: return maths.cosh({-z.imag, z.real});
    case Op::Tan: return swapped(maths.tanh(swapped(z)));
    case Op::Asinh: return swapped(maths.asin(swapped(z)));
    case Op::Atan: return swapped(maths.atanh(swapped(z)));
    default: return std::nullopt;
  }
}

}  // namespace

Expr compareComplex(Operator op, Complex a, Complex b) {
  const Expr same = eq(a.real, b.real) & eq(a.imag, b.imag);
  if (op == Operator::Equal || op == Operator::NotEqual) {
    return op == Operator::Equal ? same : ~same;
  }
  if (op == Operator::Greater || op == Operator::GreaterEqual) std::swap(a, b);
  const Expr before =
      (lt(a.real, b.real) & ~isNan(a) & ~isNan(b)) | (eq(a.real, b.real) & lt(a.imag, b.imag));
  return op == Operator::Less || op == Operator::Greater ? before : before | same;
}

Complex divideComplex(Complex a, Complex b, bool dividesTwice) {
  return Maths(a.real.type()).divide(a, b, dividesTwice);
}

Complex powerOfComplex(Complex base, Complex exponent) {
  return Maths(base.real.type()).power(base, exponent);
}

Expr complexFunction(Op op, const Exprs& operands) {
  const Complex a = Complex::of(operands.front());
  const Complex b = Complex::of(operands.back());
  if (op == Op::Abs) return call(Op::Hypot, a.real, a.imag);
  if (op == Op::Fma) return (a * Complex::of(operands[1]) + b).joined();
  if (op == Op::Min || op == Op::Max) {
    const Operator wins = op == Op::Min ? Operator::LessEqual : Operator::GreaterEqual;
    return select(isNan(a) | compareComplex(wins, a, b), a, b).joined();
  }
  const std::optional<Complex> result = functionOf(op, a);
  return result ? result->joined() : Expr();
}

}  // namespace gridfuse::frontend
