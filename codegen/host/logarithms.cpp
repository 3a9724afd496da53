#include "codegen/host/logarithms.hpp"

#include "codegen/host/approximations.hpp"

namespace gridfuse::codegen {
namespace {

namespace Intrinsic = llvm::Intrinsic;

// A minimax fit from fit_polynomials.py, lowest power first.
constexpr double kLog[] = {-0.5000006F,  0.33333546F, -0.24993488F, 0.1997721F,
                           -0.16822393F, 0.14982295F, -0.12066584F, 0.054141942F};
/// What an f64 of log(2) leaves out.
constexpr double kLn2Rest = 0x1.abc9e3b39803fp-56;

/// The coefficients of `s^first` and every other power up to `s^last` in `log((1 + s) / (1 - s))`.
std::vector<double> logSeries(int first, int last) {
  std::vector<double> coefficients;
  for (int power = first; power <= last; power += 2) coefficients.push_back(2.0 / power);
  return coefficients;
}

class Logarithms : public Approximations {
 public:
  using Approximations::Approximations;

  Value log(Value x) {
    const auto [mantissa, exponent] = split(x);
    return fma(exponent, real(std::numbers::ln2), logNearOne(mantissa));
  }

  Value log2(Value x) {
    const auto [mantissa, exponent] = split(x);
    return fma(logNearOne(mantissa), real(std::numbers::log2e), exponent);
  }

  Value log10(Value x) {
    const auto [mantissa, exponent] = split(x);
    // log10(2) in two positive parts, so that whole powers of ten come out whole.
    constexpr double kHigh = 0x1.344p-2;
    constexpr auto kLow = static_cast<double>(kLn2 * std::numbers::log10e_v<long double> - kHigh);
    Value rest =
        fma(logNearOne(mantissa), real(std::numbers::log10e), multiply(exponent, real(kLow)));
    return fma(exponent, real(kHigh), rest);
  }

  Value log1p(Value x) {
    Value sum = add(x, real(1));
    // What rounding the sum lost, to first order. It is NaN only where the logarithm is not finite.
    Value lost = divide(builder_.CreateFSub(x, add(sum, real(-1))), sum);
    return builder_.CreateSelect(builder_.CreateFCmpOEQ(sum, real(1)), x,
                                 add(log(sum), builder_.atMost(real(1), lost)));
  }

  Value asinh(Value x) {
    Value size = builder_.abs(x);
    Value share = divide(size, add(sqrt(fma(x, x, real(1))), real(1)));
    return upTo(0x1p60, size, builder_.CreateCopySign(log1p(fma(size, share, size)), x));
  }

  Value acosh(Value x) {
    Value t = add(x, real(-1));
    return upTo(0x1p60, x, log1p(fma(sqrt(t), sqrt(add(x, real(1))), t)));
  }

  Value atanh(Value x) {
    Value size = builder_.abs(x);
    Value twice = log1p(divide(add(size, size), builder_.CreateFSub(real(1), size)));
    return builder_.CreateCopySign(multiply(twice, real(0.5)), x);
  }

  Value pow(Value x, Value y) {
    Value result = isSingle() ? powInDoubles(x, y) : powInPairs(x, y);
    const auto isBetween = [&](Value value, double low, double high) {
      return builder_.CreateAnd(builder_.CreateFCmpOGT(value, real(low)),
                                builder_.CreateFCmpOLT(value, real(high)));
    };
    Value isPlain = builder_.CreateAnd(isBetween(x, 0, kInfinity), isBetween(y, -0x1p60, 0x1p60));
    // Images are full of zeros, and so are masked lanes.
    Value isZero = builder_.CreateAnd(builder_.CreateIsNull(builder_.floatToBits(x)),
                                      builder_.CreateFCmpOGT(y, real(0)));
    return builder_.patchLanes(builder_.CreateNot(builder_.CreateOr(isPlain, isZero)), library_,
                               builder_.CreateSelect(isZero, x, result));
  }

  Value cbrt(Value x) {
    Value size = builder_.abs(x);
    // A third of the leading bits, taken from a constant, is within 4% of 1 / cbrt(size).
    const int lowBits = isSingle() ? 0 : 32;
    Value bits = builder_.floatToBits(size);
    Value leading = builder_.CreateTrunc(builder_.CreateLShr(bits, lowBits),
                                         Builder::shapedLike(x, builder_.getInt32Ty()));
    leading = builder_.CreateSub(Builder::integer(leading, isSingle() ? 0x54a2fa8c : 0x553ef0ff),
                                 builder_.CreateUDiv(leading, Builder::integer(leading, 3)));
    Value inverse = builder_.bitsToFloat(
        builder_.CreateShl(builder_.CreateZExt(leading, bits->getType()), lowBits));
    for (int step = 0; step < (isSingle() ? 1 : 2); ++step) {
      // The series of (1 - error)^(-1/3).
      Value error =
          fma(builder_.CreateFNeg(multiply(size, inverse)), multiply(inverse, inverse), real(1));
      inverse =
          fma(multiply(inverse, error), polynomial(error, {1.0 / 3, 2.0 / 9, 14.0 / 81}), inverse);
    }
    Value slope = multiply(inverse, inverse);
    Value root = multiply(size, slope);
    Value rest = fma(builder_.CreateFNeg(multiply(root, root)), root, size);
    root = fma(rest, multiply(slope, real(1.0 / 3)), root);
    Value isZero = builder_.CreateFCmpOEQ(x, real(0));
    Value isHard = builder_.CreateOr(builder_.CreateFCmpOLT(size, real(0x1p-100)),
                                     builder_.CreateFCmpUGT(size, real(0x1p100)));
    return builder_.patchLanes(builder_.CreateAnd(isHard, builder_.CreateNot(isZero)), library_,
                               builder_.CreateSelect(isZero, x, builder_.CreateCopySign(root, x)));
  }

 private:
  /// `mantissa * 2^exponent`, with the mantissa from 0.75 up to 1.5. Where there is no such pair,
  /// one of them is what the logarithm should be.
  struct Split {
    Value mantissa, exponent;
  };

  /// A number with twice the bits: the second part is what rounding the first lost.
  struct Pair {
    Value high, low;
  };

  Value logNearOne(Value mantissa) {
    Value f = add(mantissa, real(-1));
    if (isSingle()) return fma(multiply(f, f), polynomial(f, kLog), f);
    Value s = divide(f, add(f, real(2)));
    Value square = multiply(s, s);
    return fma(s, fma(square, polynomial(square, logSeries(3, 23)), builder_.CreateFNeg(f)), f);
  }

  Value powInDoubles(Value x, Value y) {
    const auto widened = [&](Value value) {
      return builder_.CreateFPExt(value, Builder::shapedLike(x, builder_.getDoubleTy()));
    };
    const auto [mantissa, exponent] = split(x);
    Value m = widened(mantissa);
    Approximations wide(builder_, m, library_);
    Value s = divide(add(m, wide.real(-1)), add(m, wide.real(1)));
    Value logarithm = fma(multiply(s, wide.real(std::numbers::log2e)),
                          wide.polynomial(multiply(s, s), logSeries(1, 13)), widened(exponent));
    Value t = builder_.clamp(multiply(logarithm, widened(y)), -200, 200);
    const Whole n = wide.nearest(t, 1);
    Value r = multiply(subtract(t, n.value), wide.real(std::numbers::ln2));
    Value result = multiply(fma(wide.expSeries(r, 1, 8), r, wide.real(1)), wide.powerOfTwo(n.bits));
    return builder_.CreateFPTrunc(result, x->getType());
  }

  Pair exactProduct(Value a, Value b) {
    Value high = multiply(a, b);
    return {high, fma(a, b, builder_.CreateFNeg(high))};
  }
  /// `large` is 0, or at least as large as `small`.
  Pair orderedSum(Pair large, Pair small) {
    Value high = add(large.high, small.high);
    Value lost = add(subtract(large.high, high), small.high);
    return {high, add(lost, add(large.low, small.low))};
  }
  Pair times(Pair a, Value high, Value low = nullptr) {
    const Pair product = exactProduct(a.high, high);
    Value rest = fma(a.low, high, product.low);
    return {product.high, low != nullptr ? fma(a.high, low, rest) : rest};
  }

  Pair preciseLog(Value x) {
    const auto [mantissa, exponent] = split(x);
    Value f = add(mantissa, real(-1));
    Value inverse = divide(real(1), add(f, real(2)));
    Value s = multiply(f, inverse);
    // f - s * (2 + f), whose first step is exact.
    Value sLow = multiply(fma(builder_.CreateFNeg(s), f, fma(s, real(-2), f)), inverse);
    const Pair square = times({s, sLow}, s, sLow);
    const Pair cube = times(square, s, sLow);
    Value tail = multiply(square.high, polynomial(square.high, logSeries(5, 27)));
    constexpr double kTwoThirds = 2.0 / 3;
    const Pair factor = orderedSum({real(kTwoThirds), real(0x1p-53 / 3)}, {tail, real(0)});
    const Pair near =
        orderedSum({add(s, s), add(sLow, sLow)}, times(cube, factor.high, factor.low));
    const Pair ln2{real(std::numbers::ln2), real(kLn2Rest)};
    return orderedSum(times(ln2, exponent), near);
  }

  Value powInPairs(Value x, Value y) {
    const Pair t = times(preciseLog(x), y);
    Value high = builder_.clamp(t.high, format_.expLow, format_.expHigh);
    const Whole n = nearest(high, std::numbers::log2e);
    Value r = fma(n.value, real(-std::numbers::ln2), high);
    // Far past the range the second part is no longer small.
    Value low = fma(n.value, real(-kLn2Rest), builder_.clamp(t.low, -0x1p-30, 0x1p-30));
    Value curve = multiply(multiply(r, r), expSeries(r, 2, 14));
    Value rest = fma(low, add(add(r, curve), real(1)), curve);
    const Pair sum = orderedSum({real(1), real(0)}, {r, rest});
    return scale(add(sum.high, sum.low), n);
  }

  Split split(Value x) { return hasAvx512() ? splitByInstructions(x) : splitByBits(x); }

  Split splitByInstructions(Value x) {
    constexpr int kThreeQuartersUpAndNanIfNegative = 0b1111;
    Value mantissa = avx512(isSingle() ? Intrinsic::x86_avx512_mask_getmant_ps_512
                                       : Intrinsic::x86_avx512_mask_getmant_pd_512,
                            {x}, builder_.getInt32(kThreeQuartersUpAndNanIfNegative));
    const auto exponentOf = [&](Value value) {
      return avx512(isSingle() ? Intrinsic::x86_avx512_mask_getexp_ps_512
                               : Intrinsic::x86_avx512_mask_getexp_pd_512,
                    {value});
    };
    return {mantissa, builder_.CreateFSub(exponentOf(x), exponentOf(mantissa))};
  }

  Split splitByBits(Value x) {
    Value isSmall = builder_.CreateFCmpOLT(x, real(std::ldexp(2, -format_.exponentBias)));
    Value bits = builder_.floatToBits(builder_.CreateSelect(isSmall, multiply(x, real(0x1p60)), x));
    Value whole = builder_.CreateAShr(builder_.CreateSub(bits, builder_.floatToBits(real(0.75))),
                                      format_.fractionBits);
    Value mantissa = builder_.bitsToFloat(
        builder_.CreateSub(bits, builder_.CreateShl(whole, format_.fractionBits)));
    Value exponent = builder_.CreateFSub(
        builder_.CreateSIToFP(
            builder_.CreateTrunc(whole, Builder::shapedLike(x, builder_.getInt32Ty())),
            x->getType()),
        builder_.CreateSelect(isSmall, real(60), real(0)));
    Value notPositive = builder_.CreateSelect(builder_.CreateFCmpOEQ(x, real(0)), real(-kInfinity),
                                              real(std::numeric_limits<double>::quiet_NaN()));
    exponent = builder_.CreateSelect(builder_.CreateFCmpOEQ(x, real(kInfinity)), x, exponent);
    return {mantissa,
            builder_.CreateSelect(builder_.CreateFCmpOGT(x, real(0)), exponent, notPositive)};
  }
};

}  // namespace

Value emitThroughLogarithm(Builder& builder, Op op, const Values& operands,
                           llvm::function_ref<Value()> library) {
  Value x = operands[0];
  Logarithms maths(builder, x, library);
  switch (op) {
    case Op::Log: return maths.log(x);
    case Op::Log2: return maths.log2(x);
    case Op::Log10: return maths.log10(x);
    case Op::Log1p: return maths.log1p(x);
    case Op::Asinh: return maths.asinh(x);
    case Op::Acosh: return maths.acosh(x);
    case Op::Atanh: return maths.atanh(x);
    case Op::Pow: return maths.pow(x, operands[1]);
    case Op::Cbrt: return maths.cbrt(x);
    default: return nullptr;
  }
}

}  // namespace gridfuse::codegen
