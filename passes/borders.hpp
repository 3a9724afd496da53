#pragma once

#include <functional>
#include <span>

#include "ir/facts.hpp"

namespace gridfuse::passes {

/// What indexes and conditions are everywhere but near a grid's borders.
///
///   i > 0 is true,   (i + 1) % n is i + 1,   max(i - 1, 0) is i - 1,
///   and i // n is the same throughout the box
struct Interior {
  ExprMap values;
  /// Whether all of them are so throughout the box that was asked about.
  Expr holds;
};

/// `box` bounds each axis of `domain`. An index counts only if `isFixed` accepts all but its axes.
Interior findInterior(const Exprs& expressions, const Exprs& domain, std::span<const Bounds> box,
                      const std::function<bool(Expr)>& isFixed);

/// A conjunction without those comparisons that another one, of the same sum, implies.
Expr withoutImplied(Expr condition);

/// An index as it is away from the borders of `domain`.
Expr interiorIndex(Expr index, const Exprs& domain);

}  // namespace gridfuse::passes
