#pragma once

#include <functional>

#include "passes/context.hpp"
#include "passes/program.hpp"

namespace gridfuse::passes {

/// The grids that a value of a nest over these extents needs repacked copies of.
using CopiesOf = std::function<Grids(Expr value, const Exprs& extents)>;

/// Adds a result up one term at a time, in place, if each term needs a copy of its own and those
/// are large beside it. Only one copy then lives at a time. A GPU would pay for the launches.
///
///   y = a[:, i] + b[:, j]   becomes   y = a[:, i]; y += b[:, j]
void addInTurns(Program& program, Context& context, const CopiesOf& copiesOf);

}  // namespace gridfuse::passes
