#pragma once

#include <llvm/IR/IntrinsicsX86.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "codegen/emit/builder.hpp"

namespace gridfuse::codegen {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr long double kLn2 = std::numbers::ln2_v<long double>;
/// The operand of an AVX-512 intrinsic that asks for the usual rounding.
inline constexpr int kCurrentRounding = 4;

/// What differs between f32 and f64.
struct Format {
  int fractionBits, exponentBias;
  /// Outside these, exp is 0 or infinite.
  double expLow, expHigh;
  /// Past this, `1 + exp(-x)` is 1.
  double negligible;
};
inline constexpr Format kSingle{23, 127, -104, 89, 20};
inline constexpr Format kDouble{52, 1023, -746, 710, 40};

/// The steps that inline maths functions are made of, on vectors of the type of `like`.
class Approximations {
 public:
  Approximations(Builder& builder, Value like, llvm::function_ref<Value()> library)
      : builder_(builder),
        like_(like),
        library_(library),
        format_(isSingle() ? kSingle : kDouble) {}

  [[nodiscard]] bool isSingle() const { return like_->getType()->getScalarType()->isFloatTy(); }

  /// A whole number as a float, and in the low bits of an integer.
  struct Whole {
    Value value, bits;
  };

  [[nodiscard]] bool hasAvx512() const { return builder_.machine().vectorBytes == 64; }
  [[nodiscard]] Value real(double value) const { return Builder::real(like_, value); }
  Value add(Value a, Value b) { return builder_.CreateFAdd(a, b); }
  Value subtract(Value a, Value b) { return builder_.CreateFSub(a, b); }
  Value divide(Value a, Value b) { return builder_.CreateFDiv(a, b); }
  Value sqrt(Value x) { return builder_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x); }
  Value multiply(Value a, Value b) { return builder_.CreateFMul(a, b); }
  Value fma(Value a, Value b, Value c) { return builder_.fma(a, b, c); }

  Value atMost(Value x, double limit) { return builder_.atMost(x, real(limit)); }

  /// `result`, but the library's where `size` is above `limit`.
  Value upTo(double limit, Value size, Value result) {
    return builder_.patchLanes(builder_.CreateFCmpOGT(size, real(limit)), library_, result);
  }

  Value polynomial(Value x, llvm::ArrayRef<double> coefficients) {
    Value sum = real(coefficients.back());
    for (const double coefficient : llvm::reverse(coefficients.drop_back())) {
      sum = fma(sum, x, real(coefficient));
    }
    return sum;
  }

  /// `x + c0 x^3 + c1 x^5 + …`
  Value oddPolynomial(Value x, llvm::ArrayRef<double> coefficients) {
    Value square = multiply(x, x);
    return fma(multiply(square, polynomial(square, coefficients)), x, x);
  }

  /// Adding this to a small float rounds it to a whole number, which the sum's low bits then hold.
  [[nodiscard]] double rounder() const { return std::ldexp(1.5, format_.fractionBits); }
  Whole wholeOf(Value shifted) {
    return {add(shifted, real(-rounder())), builder_.floatToBits(shifted)};
  }
  Whole nearest(Value x, double factor) { return wholeOf(fma(x, real(factor), real(rounder()))); }

  /// `x - n * period`, with the period as a sum of `parts` floats.
  Value reduce(Value x, Value n, long double period, int parts) {
    for (int i = 0; i < parts; ++i) {
      const double part = isSingle() ? static_cast<float>(period) : static_cast<double>(period);
      x = fma(n, real(-part), x);
      period -= part;
    }
    return x;
  }

  /// `1 / first! + r / (first + 1)! + …`, by default far enough for f64.
  Value expSeries(Value r, int first, int last = 13) {
    std::vector<double> coefficients;
    double factorial = 1;
    for (int power = 1; power <= last; ++power) {
      factorial *= power;
      if (power >= first) coefficients.push_back(1 / factorial);
    }
    return polynomial(r, coefficients);
  }

  /// Only the low bits of `exponent` count, and the result must be normal.
  Value powerOfTwo(Value exponent) {
    Value biased = builder_.CreateAdd(exponent, Builder::integer(exponent, format_.exponentBias));
    return builder_.bitsToFloat(builder_.CreateShl(biased, format_.fractionBits));
  }

  /// `x * 2^n`, which may overflow or be subnormal.
  Value scale(Value x, const Whole& n) {
    if (hasAvx512()) {
      return avx512(isSingle() ? llvm::Intrinsic::x86_avx512_mask_scalef_ps_512
                               : llvm::Intrinsic::x86_avx512_mask_scalef_pd_512,
                    {x, n.value});
    }
    Value half = builder_.CreateLShr(n.bits, 1);
    return multiply(multiply(x, powerOfTwo(half)), powerOfTwo(builder_.CreateSub(n.bits, half)));
  }

  /// Calls an intrinsic with no lane masked. Some take an `immediate` after their vectors.
  Value avx512(llvm::Intrinsic::ID intrinsic, const Values& vectors, Value immediate = nullptr) {
    return builder_.inRegisters(vectors, [&](Values arguments) {
      if (immediate != nullptr) arguments.push_back(immediate);
      Value everyLane = builder_.getInt(llvm::APInt::getAllOnes(Builder::lanesOf(arguments[0])));
      arguments.append(
          {Builder::real(arguments[0], 0), everyLane, builder_.getInt32(kCurrentRounding)});
      return builder_.CreateIntrinsic(intrinsic, arguments);
    });
  }

 protected:
  // NOLINTBEGIN(misc-non-private-member-variables-in-classes)
  Builder& builder_;
  Value like_;
  llvm::function_ref<Value()> library_;
  Format format_;
  // NOLINTEND(misc-non-private-member-variables-in-classes)
};

}  // namespace gridfuse::codegen
