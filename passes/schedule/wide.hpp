#pragma once

#include <functional>
#include <optional>

#include "passes/schedule/schedule.hpp"

namespace gridfuse::passes {

/// A flat nest whose points each stand for several neighbours along its last axis, so that a GPU
/// thread moves their elements in one instruction.
struct WideNest {
  Nest nest;
  /// Its `when` holds if the sizes divide and the addresses are aligned.
  Schedule schedule;
};

/// The wide form of a nest with the `plain` schedule, if that is worth another kernel.
std::optional<WideNest> widen(const Nest& nest, const Schedule& plain,
                              const std::function<Expr(Grid memory)>& addressOf, Context& context);

/// The same for a sum of products that waits for a narrow operand, along the axis of its lanes. The
/// terms are then added in another order, so there is a second form for addresses that are not
/// aligned, which must give the same bits.
std::vector<WideNest> widenSums(const Nest& nest, const Schedule& plain,
                                const std::function<Expr(Grid memory)>& addressOf,
                                Context& context);

}  // namespace gridfuse::passes
