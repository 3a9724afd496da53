#pragma once

#include <optional>

#include "passes/program.hpp"

namespace gridfuse::passes {

/// The region as registers can hold it. Its stages have only their large axes, and pass on only
/// fields: staged grids of one element at each point, with their dimensions in the order of those
/// axes. `withLoads` adds first stages that bring in the operands which are read near the point.
std::optional<Item> splitIntoFields(const Item& region, bool withLoads);

}  // namespace gridfuse::passes
