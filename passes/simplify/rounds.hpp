#pragma once

#include "passes/context.hpp"
#include "passes/program.hpp"

namespace gridfuse::passes {

/// Cuts each loop that `program` runs inside a kernel, and that may take long, into rounds of some
/// milliseconds. The plan runs the rounds, so Ctrl-C is noticed and no GPU watchdog fires.
///
///   for i in range(n): …   becomes
///   for r in range(ceil(n / k)): for j in range(min(k, n - r * k)): …
///
/// Gives nothing if there is no such loop.
std::optional<Graph> cutIntoRounds(const Graph& graph, const Program& program, Context& context);

}  // namespace gridfuse::passes
