#pragma once

#include "passes/nest.hpp"

namespace gridfuse::passes {

/// The nest of one grid, before anything is substituted into it.
Nest nestOf(Grid grid, Expr body);

}  // namespace gridfuse::passes
