#pragma once

#include "passes/context.hpp"
#include "passes/program.hpp"

namespace gridfuse::passes {

/// Whether a region's updates can be done in place by a walk, whose tiles run in any order. Each
/// must fill a slab, as of a tape, and no stage may read what any has written. On a CPU an update
/// may read the very elements that it replaces, or write only at some points.
bool canUpdateInWalk(const Item& region, const Context& context);

}  // namespace gridfuse::passes
