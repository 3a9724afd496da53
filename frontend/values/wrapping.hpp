#pragma once

#include "frontend/values/context.hpp"

namespace gridfuse::frontend {

/// The element of a grid of these sizes, made safe to wrap. The index algebra takes it that sums
/// and products of sizes, numbers and indexes never do, so a guard keeps it small, or else it is
/// hidden.
Expr allowWrapping(Context& context, const Exprs& sizes, Expr element);

}  // namespace gridfuse::frontend
