#pragma once

#include <algorithm>

#include "ir/expr.hpp"

namespace gridfuse::passes {

/// The least interval that holds both.
inline Interval hull(Interval a, Interval b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

/// Of a comparison of indexes: a sum that is at least 0 just where `<` or `<=` holds, and 0 just
/// where `==` does.
inline Expr gapOf(Expr comparison) {
  return comparison.operand(1) - comparison.operand(0) - (comparison.op() == Op::Lt ? 1 : 0);
}

}  // namespace gridfuse::passes
