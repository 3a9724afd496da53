#pragma once

#include "ir/graph.hpp"

namespace gridfuse::passes {

/// A grid of which every element is written before it is used, so that nothing need fill it. To the
/// interpreter it is zeros, under a cast to their own type, which no constructor would leave.
inline Grid makeUnset(Type type, Exprs sizes, Location location) {
  return makeMap(std::move(sizes), intern(Op::Cast, type, 0, {constant(type, 0)}), location);
}

inline bool isUnset(Grid grid) {
  return grid->kind == GridKind::Map && grid->body.op() == Op::Cast &&
         grid->body.operand(0) == constant(grid->type, 0);
}

}  // namespace gridfuse::passes
