#pragma once

#include <optional>

#include "passes/lower/builder.hpp"

namespace gridfuse::passes {

/// A kernel for a scatter whose many points collide in few bins, as a histogram's do. Each group
/// takes a chunk of the points and has bins of its own. A CPU's last group adds those up in order,
/// and a GPU's groups keep theirs in shared memory and add them with atomics.
std::optional<KernelLaunch> lowerWithPrivateBins(const Nest& nest, KernelBuilder builder,
                                                 Expr work);

}  // namespace gridfuse::passes
