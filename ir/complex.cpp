#include "ir/complex.hpp"

namespace gridfuse {

Complex Complex::of(Expr value) {
  if (!isComplex(value.type())) return {value, constant(value.type(), 0)};
  if (value.op() == Op::Complex) return {value.operand(0), value.operand(1)};
  const Type part = partOf(value.type());
  return {intern(Op::Real, part, 0, {value}), intern(Op::Imag, part, 0, {value})};
}

Expr Complex::joined() const {
  const Type type = complexOf(real.type());
  if (real.type() != partOf(type) || imag.type() != real.type()) {
    internalError("the parts of a complex value have the wrong types");
  }
  if (real.op() == Op::Real && imag.op() == Op::Imag && real->operands == imag->operands) {
    return real.operand(0);
  }
  return intern(Op::Complex, type, 0, {real, imag});
}

Expr eachPart(Expr value, const std::function<Expr(Expr)>& change) {
  if (!isComplex(value.type())) return change(value);
  const auto [real, imag] = Complex::of(value);
  return Complex{change(real), change(imag)}.joined();
}

Expr castComplex(Type type, Expr value) {
  const auto [real, imag] = Complex::of(value);
  if (type == Type::Bool) return cast(type, real) | cast(type, imag);
  if (!isComplex(type)) return cast(type, real);
  return Complex{cast(partOf(type), real), cast(partOf(type), imag)}.joined();
}

}  // namespace gridfuse
