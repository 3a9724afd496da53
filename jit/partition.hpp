#pragma once

#include "jit/stages.hpp"

namespace gridfuse {

/// The graph of the stage that gridfuse_partition named, for a task with these arguments. It
/// partitions the whole call again, so a name is all that a worker needs besides the program.
Graph stageGraph(const Module& module, const FunctionName& name, const Signature& signature);

}  // namespace gridfuse
