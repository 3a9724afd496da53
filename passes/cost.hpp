#pragma once

#include <span>

#include "ir/expr.hpp"
#include "ir/machine.hpp"

// The cost model. Sizes are unknown when compiling, so it compares choices at nominal ones, in
// units of one addition.

namespace gridfuse::passes {

/// What moving a byte to or from main memory costs.
inline constexpr double kByteCost = 4;
/// What an element costs when each lane has its own address.
inline constexpr double kGatherCost = 24;
/// Past this cost a nest gains nothing from more fusion, and LLVM's time grows faster than its
/// size.
inline constexpr double kMaxNestCost = 1500;
/// The assumed count of a loop.
inline constexpr double kNominalTrips = 64;

/// The value of a size or a condition when every unknown has a typical size.
double nominal(Expr expr);
double nominalPoints(std::span<const Expr> extents);

/// A constant extent such as a colour, a coordinate or a filter's window. It takes no lanes.
bool isSmall(Expr extent);

/// Whether a GPU's code for this one operation has a branch, for rare operands.
bool branchesOnAGpu(Expr expr);

/// Of evaluating all of `roots` at one point, shared parts counted once.
double costOf(std::span<const Expr> roots);
/// That of its arithmetic alone.
double operationsIn(std::span<const Expr> roots);
inline double operationsIn(Expr expr) { return operationsIn(std::span(&expr, 1)); }
/// `costOf` on a given device: a CPU pays dearly for a gather, and a GPU does not.
double costOf(std::span<const Expr> roots, const Machine& machine);

}  // namespace gridfuse::passes
