#pragma once

#include "frontend/syntax/tree.hpp"
#include "ir/complex.hpp"

namespace gridfuse::frontend {

// NumPy's complex operators and functions, as real arithmetic on the parts. Gradients come from
// that arithmetic too, so no formula has a kink where its function has none.

/// Orders by the real part, and then by the imaginary one.
Expr compareComplex(Operator op, Complex a, Complex b);
/// `dividesTwice` is Python's way with numbers, where NumPy multiplies by one reciprocal.
Complex divideComplex(Complex a, Complex b, bool dividesTwice = false);
Complex powerOfComplex(Complex base, Complex exponent);
/// One of the IR's functions. Null if it is not defined for complex values.
Expr complexFunction(Op op, const Exprs& operands);

}  // namespace gridfuse::frontend
