#include "codegen/host/inline_maths.hpp"

#include <llvm/IR/IntrinsicsX86.h>

#include <array>
#include <cmath>
#include <numbers>

#include "codegen/host/approximations.hpp"
#include "codegen/host/logarithms.hpp"

namespace gridfuse::codegen {
namespace {

namespace Intrinsic = llvm::Intrinsic;

constexpr double kPi = std::numbers::pi;

// Minimax fits from fit_polynomials.py, lowest power first.
constexpr double kExp[] = {0.9999997F, 0.4999915F, 0.16667648F, 0.041897867F, 0.008289737F};
constexpr double kExpm1[] = {0.49999997F, 0.16666546F, 0.041667435F, 0.008366258F, 0.0013870646F};
constexpr double kSin[] = {-0.1666666F, 0.0083330665F, -0.00019809435F, 2.6051127e-06F};
constexpr double kAtan[] = {-0.33333153F,  0.19993769F,  -0.14211024F, 0.10665893F,
                            -0.075519934F, 0.043209426F, -0.01636652F, 0.0029203598F};
constexpr double kAsin[] = {0.16666752F, 0.074953094F, 0.04546915F, 0.024184778F, 0.042158306F};
constexpr double kTan[] = {0.33333123F, 0.13339698F,   0.053335946F,
                           0.02470154F, 0.0026812695F, 0.009646651F};

/// erf has a polynomial round each of 16 multiples of this.
constexpr double kErfSpacing = 17.0 / 64;
constexpr int kErfPieces = 16;
constexpr float kErf[][kErfPieces] = {
    {0.0F, 0.29282323F, 0.54752845F, 0.740237F, 0.8670583F, 0.93965334F, 0.9757977F, 0.9914503F,
     0.997346F, 0.9992774F, 0.9998277F, 0.99996406F, 0.99999344F, 0.999999F, 0.9999999F, 1.0F},
    {1.1283792F, 1.0515082F, 0.85091394F, 0.5979623F, 0.36490288F, 0.1933731F, 0.08898772F,
     0.03556145F, 0.01234082F, 0.0037189808F, 0.0009732381F, 0.0002211717F, 4.3647087e-05F,
     7.4799086e-06F, 1.1131472e-06F, 1.4385472e-07F},
    {-1.3911707e-05F, -0.27929473F, -0.45204183F, -0.47650367F, -0.38771427F, -0.25682008F,
     -0.1418235F, -0.066132516F, -0.02623F, -0.008899879F, -0.002578486F, -0.00064434606F,
     -0.00013619241F, -3.9003542e-05F, -1.5698217e-05F, -8.506437e-06F},
    {-0.3756105F, -0.30100086F, -0.12355179F, 0.053814054F, 0.15299219F, 0.16293995F, 0.12102756F,
     0.0701102F, 0.033037692F, 0.012929801F, 0.00425338F, 0.0011850189F, 0.00028105866F,
     5.6955883e-05F, 9.888451e-06F, 1.4738756e-06F},
    {-0.0060871043F, 0.13167003F, 0.18232667F, 0.13716236F, 0.048425823F, -0.022402551F,
     -0.04892899F, -0.04246513F, -0.026066363F, -0.012025349F, -0.0052028457F, -0.0016402785F,
     -0.0005739633F, 0.0006550649F, 0.0006375857F, 0.00044673687F},
    {0.1348878F, 0.07358341F, -0.0010556765F, -0.059186816F, -0.06597142F, -0.036966708F,
     -0.00516969F, 0.010946865F, 0.012447404F, 0.008073578F, 0.003828292F, 0.0014286485F,
     0.0004333999F, 0.00010880449F, 2.2853235e-05F, 4.0465675e-06F}};

class InlineMaths : public Approximations {
 public:
  using Approximations::Approximations;

  Value exp(Value x) {
    x = builder_.clamp(x, format_.expLow, format_.expHigh);
    const Whole n = nearest(x, std::numbers::log2e);
    return scale(expNearZero(reduce(x, n.value, kLn2, 2)), n);
  }

  Value exp2(Value x) {
    x = builder_.clamp(x, format_.expLow * 1.5, format_.expHigh * 1.5);
    const Whole n = nearest(x, 1);
    return scale(expNearZero(multiply(subtract(x, n.value), real(std::numbers::ln2))), n);
  }

  Value expm1(Value x) {
    x = builder_.clamp(x, -format_.negligible, format_.expHigh);
    const Whole n = nearest(x, std::numbers::log2e);
    // Working with halves keeps the largest power from overflowing.
    Value half = powerOfTwo(builder_.CreateSub(n.bits, Builder::integer(n.bits, 1)));
    Value result = fma(half, expm1NearZero(reduce(x, n.value, kLn2, 2)), add(half, real(-0.5)));
    Value isTiny = builder_.CreateFCmpOLT(builder_.abs(x), real(0x1p-60));
    return builder_.CreateSelect(isTiny, x, add(result, result));
  }

  Value tanh(Value x) {
    Value twice = atMost(builder_.abs(add(x, x)), format_.negligible);
    const Whole n = nearest(twice, std::numbers::log2e);
    Value power = powerOfTwo(n.bits);
    Value t = fma(power, expm1NearZero(reduce(twice, n.value, kLn2, isSingle() ? 1 : 2)),
                  add(power, real(-1)));
    return builder_.CreateCopySign(divide(t, add(t, real(2))), x);
  }

  Value sinh(Value x) {
    Value size = builder_.abs(x);
    Value t = expm1(size);
    Value result = multiply(add(t, divide(t, add(t, real(1)))), real(0.5));
    return upTo(format_.expHigh - 1, size, builder_.CreateCopySign(result, x));
  }

  Value cosh(Value x) {
    Value size = builder_.abs(x);
    Value t = expm1(size);
    Value result = fma(multiply(t, real(0.5)), divide(t, add(t, real(1))), real(1));
    return upTo(format_.expHigh - 1, size, result);
  }

  Value hypot(Value x, Value y) {
    Value result = sqrt(fma(x, x, multiply(y, y)));
    // The squares may have overflowed or underflowed.
    Value isTiny =
        builder_.CreateAnd(builder_.CreateFCmpOLT(result, real(0x1p-50)),
                           builder_.CreateFCmpONE(add(builder_.abs(x), builder_.abs(y)), real(0)));
    Value isHard = builder_.CreateOr(isTiny, builder_.CreateFCmpUEQ(result, real(kInfinity)));
    return builder_.patchLanes(isHard, library_, result);
  }

  /// Exact, as C's is.
  Value fmod(Value x, Value y) {
    Value size = builder_.abs(x);
    Value period = builder_.abs(y);
    Value count = builder_.CreateUnaryIntrinsic(Intrinsic::trunc, divide(size, period));
    Value rest = fma(builder_.CreateFNeg(count), period, size);
    // The quotient may have been rounded up to a whole number.
    rest = builder_.CreateSelect(builder_.CreateFCmpOLT(rest, real(0)), add(rest, period), rest);
    Value isHard =
        builder_.CreateOr(builder_.CreateFCmpOGT(count, real(rounder())), builder_.isNan(rest));
    return builder_.patchLanes(isHard, library_, builder_.CreateCopySign(rest, x));
  }

  Value erf(Value x) {
    Value size = atMost(builder_.abs(x), (kErfPieces - 1) * kErfSpacing);
    const Whole piece = nearest(size, 1 / kErfSpacing);
    Value distance = reduce(size, piece.value, kErfSpacing, 1);
    Value sum = nullptr;
    for (const auto& coefficients : llvm::reverse(kErf)) {
      Value coefficient = lookUp(coefficients, piece.bits);
      sum = sum == nullptr ? coefficient : fma(sum, distance, coefficient);
    }
    return builder_.CreateCopySign(sum, x);
  }

  /// The same in f64, from Taylor series.
  Value wideErf(Value x) {
    constexpr double kSpacing = 13.0 / 32;
    constexpr int kDegree = 16;
    std::array<std::array<double, kErfPieces>, kDegree + 1> series{};
    for (int piece = 0; piece < kErfPieces; ++piece) {
      const long double centre = piece * kSpacing;
      series[0][piece] = static_cast<double>(std::erf(centre));
      long double before = 0;
      long double slope = 2 * std::numbers::inv_sqrtpi_v<long double> * std::exp(-centre * centre);
      for (int power = 1; power <= kDegree; ++power) {
        series[power][piece] = static_cast<double>(slope / power);
        before = std::exchange(slope, -2 * (centre * slope + before) / power);
      }
    }
    Value size = atMost(builder_.abs(x), (kErfPieces - 1) * kSpacing);
    const Whole piece = nearest(size, 1 / kSpacing);
    Value distance = reduce(size, piece.value, kSpacing, 1);
    Value sum = nullptr;
    for (const llvm::ArrayRef<double> coefficients : llvm::reverse(series)) {
      const auto half = [&](std::size_t first) {
        return llvm::ConstantDataVector::get(builder_.getContext(), coefficients.slice(first, 8));
      };
      Value coefficient = builder_.inRegisters({piece.bits}, [&](const Values& part) {
        return builder_.CreateIntrinsic(Intrinsic::x86_avx512_vpermi2var_pd_512,
                                        {half(0), part[0], half(8)});
      });
      sum = sum == nullptr ? coefficient : fma(sum, distance, coefficient);
    }
    return builder_.CreateCopySign(sum, x);
  }

  Value tan(Value x) {
    Value size = builder_.abs(x);
    const Whole n = nearest(size, 2 / kPi);
    Value t = oddPolynomial(reduce(size, n.value, std::numbers::pi_v<long double> / 2, 3), kTan);
    Value isOdd = builder_.CreateIsNeg(builder_.CreateShl(n.bits, 31));
    t = builder_.CreateSelect(isOdd, divide(real(-1), t), t);
    return upTo(0x1p14, size, multiply(t, builder_.CreateCopySign(real(1), x)));
  }

  Value asinOrAcos(Op op, Value x) {
    Value size = builder_.abs(x);
    // Near 1, asin(x) is pi / 2 - 2 * asin(sqrt((1 - x) / 2)).
    Value isSteep = builder_.CreateFCmpOGT(size, real(0.5));
    Value angle = oddPolynomial(
        builder_.CreateSelect(isSteep, sqrt(fma(size, real(-0.5), real(0.5))), size), kAsin);
    if (op == Op::Asin) {
      return builder_.CreateCopySign(
          builder_.CreateSelect(isSteep, fma(angle, real(-2), real(kPi / 2)), angle), x);
    }
    return builder_.CreateSelect(
        isSteep, mirrorIf(builder_.CreateFCmpOLT(x, real(0)), kPi, add(angle, angle)),
        subtract(real(kPi / 2), builder_.CreateCopySign(angle, x)));
  }

  Value atan(Value x) {
    Value size = builder_.abs(x);
    Value isSteep = builder_.CreateFCmpOGT(size, real(1));
    Value angle = oddPolynomial(builder_.CreateSelect(isSteep, divide(real(1), size), size), kAtan);
    return builder_.CreateCopySign(mirrorIf(isSteep, kPi / 2, angle), x);
  }

  Value sinOrCos(Op op, Value x) {
    Value size = builder_.abs(x);
    Value result = op == Op::Sin ? sin(x, size) : cos(size);
    // Further out, three floats of pi are too few.
    return upTo(0x1p14, size, result);
  }

  Value atan2(Value y, Value x) {
    Value height = builder_.abs(y);
    Value width = builder_.abs(x);
    Value isSteep = builder_.CreateFCmpOGT(height, width);
    Value ratio = divide(builder_.CreateSelect(isSteep, width, height),
                         builder_.CreateSelect(isSteep, height, width));
    // Two zeros or two infinities have no ratio.
    Value diagonal =
        builder_.CreateSelect(builder_.CreateFCmpOEQ(width, real(0)), real(0), real(1));
    ratio = builder_.CreateSelect(builder_.CreateFCmpOEQ(height, width), diagonal, ratio);
    Value angle = mirrorIf(isSteep, kPi / 2, oddPolynomial(ratio, kAtan));
    angle = mirrorIf(builder_.CreateIsNeg(builder_.floatToBits(x)), kPi, angle);
    return builder_.CreateCopySign(angle, y);
  }

 private:
  Value mirrorIf(Value condition, double from, Value angle) {
    return builder_.CreateSelect(condition, builder_.CreateFSub(real(from), angle), angle);
  }

  Value expNearZero(Value r) {
    return fma(isSingle() ? polynomial(r, kExp) : expSeries(r, 1), r, real(1));
  }
  Value expm1NearZero(Value r) {
    return fma(multiply(r, r), isSingle() ? polynomial(r, kExpm1) : expSeries(r, 2), r);
  }

  /// `table[index % 16]`, by permuting registers.
  Value lookUp(llvm::ArrayRef<float> table, Value index) {
    const auto permute = [&](Intrinsic::ID intrinsic, llvm::ArrayRef<float> part) {
      return builder_.inRegisters({index}, [&](const Values& indexes) {
        return builder_.CreateIntrinsic(
            intrinsic, {llvm::ConstantDataVector::get(builder_.getContext(), part), indexes[0]});
      });
    };
    if (hasAvx512()) return permute(Intrinsic::x86_avx512_permvar_sf_512, table);
    return builder_.CreateSelect(builder_.CreateIsNeg(builder_.CreateShl(index, 28)),
                                 permute(Intrinsic::x86_avx2_permps, table.drop_front(8)),
                                 permute(Intrinsic::x86_avx2_permps, table.take_front(8)));
  }

  /// `sin(x - n * pi)`, negated where the sign bit of `sign` is set.
  Value reducedSin(Value x, Value n, Value sign) {
    Value result =
        builder_.floatToBits(oddPolynomial(reduce(x, n, std::numbers::pi_v<long double>, 3), kSin));
    return builder_.bitsToFloat(builder_.CreateXor(result, sign));
  }

  Value sin(Value x, Value size) {
    const Whole n = nearest(size, 1 / kPi);
    Value sign = builder_.CreateXor(builder_.floatToBits(x), builder_.floatToBits(size));
    return reducedSin(size, n.value, builder_.CreateXor(sign, builder_.CreateShl(n.bits, 31)));
  }

  Value cos(Value size) {
    const Whole n = wholeOf(add(fma(size, real(1 / kPi), real(0.5)), real(rounder())));
    return reducedSin(size, add(n.value, real(-0.5)), builder_.CreateShl(n.bits, 31));
  }
};

}  // namespace

Value emitInlineMaths(Builder& builder, Op op, const Values& operands,
                      llvm::function_ref<Value()> library) {
  if (Value result = emitThroughLogarithm(builder, op, operands, library)) return result;
  Value x = operands[0];
  InlineMaths maths(builder, x, library);
  switch (op) {
    case Op::Exp: return maths.exp(x);
    case Op::Exp2: return maths.exp2(x);
    case Op::Expm1: return maths.expm1(x);
    case Op::Tanh: return maths.tanh(x);
    case Op::Sinh: return maths.sinh(x);
    case Op::Cosh: return maths.cosh(x);
    case Op::Hypot: return maths.hypot(x, operands[1]);
    case Op::Fmod: return maths.fmod(x, operands[1]);
    default: break;
  }
  if (!maths.isSingle()) return op == Op::Erf && maths.hasAvx512() ? maths.wideErf(x) : nullptr;
  switch (op) {
    case Op::Erf: return maths.erf(x);
    case Op::Sin:
    case Op::Cos: return maths.sinOrCos(op, x);
    case Op::Tan: return maths.tan(x);
    case Op::Asin:
    case Op::Acos: return maths.asinOrAcos(op, x);
    case Op::Atan: return maths.atan(x);
    case Op::Atan2: return maths.atan2(x, operands[1]);
    default: return nullptr;
  }
}

}  // namespace gridfuse::codegen
