#pragma once

#include <functional>

#include "passes/partition/stages.hpp"

namespace gridfuse::partition {

/// Gives the stage's part of a grid that has these tracks, with its reach widened to these.
using Demand = std::function<Part*(Grid grid, const Covers& dimensions)>;

/// Adds a track for an axis of this extent, and gives its number.
int addTrack(Stage& stage, Expr whole, std::int64_t size);

/// Works out what a part that the stage computes needs of each operand, and demands that. Refuses
/// the program if no window would do.
void demandOperands(Stage& stage, Part& part, const SplitAxes& splits, const Measure& measure,
                    const Demand& demand);

}  // namespace gridfuse::partition
