#pragma once

#include <span>

#include "ir/graph.hpp"

namespace gridfuse::gradient {

/// Derivatives by half floats are kept in f32, and rounded once at the end.
constexpr Type adjointType(Type type) { return isHalf(type) ? Type::F32 : type; }

/// The derivative of the loss by some value, at each point of a domain:
/// `scale * value` where `live` holds, and elsewhere exactly 0.
struct Adjoint {
  /// The same at every point and safe to compute anywhere, so it stays out of sums and grids.
  Expr scale;
  Expr value;
  /// False where a select dropped the element. There `value` may be anything, even NaN.
  Expr live;
  /// Whether `value` is known to be 0 where `live` is false.
  bool zeroed = false;
  /// Whether zeros of `value` may be dropped elements too, whose mask a sum or a loop has lost.
  bool holes = false;

  static Adjoint of(Expr value);

  [[nodiscard]] Type type() const { return value.type(); }
  [[nodiscard]] bool dropsElements() const { return holes || !live.isTrue(); }

  [[nodiscard]] Adjoint times(Expr factor) const;
  [[nodiscard]] Adjoint times(double factor) const { return times(constant(type(), factor)); }
  [[nodiscard]] Adjoint over(Expr divisor) const;
  [[nodiscard]] Adjoint where(Expr condition) const;
  [[nodiscard]] Adjoint as(Type type) const;
  /// With `scale` multiplied into `value`.
  [[nodiscard]] Adjoint unscaled() const;
  /// With `rewrite` applied to the parts that may use axes.
  [[nodiscard]] Adjoint rewritten(const std::function<Expr(Expr)>& rewrite) const;

  /// The derivative as one expression.
  [[nodiscard]] Expr expr() const;
};

/// Of one part or more. A scale or a mask that all of them share is kept apart.
Adjoint sum(std::span<const Adjoint> parts);

/// Whether it is the same at every point, and safe to compute outside its grid's domain.
bool isUniform(Expr expr);
bool isFiniteConstant(Expr expr);

}  // namespace gridfuse::gradient
