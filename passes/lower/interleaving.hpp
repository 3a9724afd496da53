#pragma once

#include <span>
#include <vector>

#include "ir/kernel.hpp"

namespace gridfuse::passes {

/// Cuts `stores` into runs, most of them single. The stores of a longer run leave no gaps between
/// a CPU's lanes, as those of complex parts or colours do, so they can be whole vectors.
std::vector<std::span<const Store>> interleavedRuns(std::span<const Store> stores);

Statement storeAsOne(std::span<const Store> run, Store::Mode mode);

}  // namespace gridfuse::passes
