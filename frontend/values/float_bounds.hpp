#pragma once

#include "frontend/values/context.hpp"

namespace gridfuse::frontend {

/// A guardable condition which implies that an ordering of f64 numbers is false, or null.
///
///   not (709 < -(t - t0) ** 2)   follows from   709 >= -0.0
///
/// It lets `math.sin(rate * step)` in a time loop go without a check at each step.
Expr refutation(Context& context, Expr comparison);

}  // namespace gridfuse::frontend
