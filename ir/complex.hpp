#pragma once

#include "ir/expr.hpp"

namespace gridfuse {

/// The parts of a complex expression, which is always a read or one Op::Complex. Only the front end
/// makes such expressions, and `splitComplex` leaves none for the passes.
struct Complex {
  Expr real, imag;

  /// A real value has an imaginary part of 0.
  static Complex of(Expr value);
  [[nodiscard]] Expr joined() const;
};

inline Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imag + b.imag}; }
inline Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imag - b.imag}; }
inline Complex operator*(Complex a, Complex b) {
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

inline Complex select(Expr condition, Complex ifTrue, Complex ifFalse) {
  return {select(condition, ifTrue.real, ifFalse.real),
          select(condition, ifTrue.imag, ifFalse.imag)};
}
inline Expr isNan(Complex z) { return ne(z.real, z.real) | ne(z.imag, z.imag); }

/// `change` of a real value, or of each part of a complex one.
Expr eachPart(Expr value, const std::function<Expr(Expr)>& change);
/// As NumPy's `astype`: to a real type it drops the imaginary part, but for bool.
Expr castComplex(Type type, Expr value);

}  // namespace gridfuse
