#pragma once

#include <vector>

#include "passes/context.hpp"
#include "passes/pipeline.hpp"
#include "passes/program.hpp"

namespace gridfuse::passes {

struct ProgramVersion {
  Program program;
  Expr pays;
};

/// Gives every grid memory for just as long as it is needed, lowers every region, and writes the
/// plan that runs them. An update takes over its base's memory where nothing else needs it, and a
/// time loop alternates between two blocks so that its last step lands in the result.
///
/// A call runs the first version that pays. The last always does.
Lowered planProgram(const Graph& graph, const std::vector<ProgramVersion>& versions,
                    Context& context);

}  // namespace gridfuse::passes
