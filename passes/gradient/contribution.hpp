#pragma once

#include <optional>

#include "passes/gradient/activity.hpp"
#include "passes/gradient/adjoint.hpp"
#include "passes/gradient/solve.hpp"

namespace gridfuse::gradient {

/// What one read owes to the cotangent of the grid that it reads: `adjoint` at each point of
/// `extents` goes to the element read there.
struct Contribution {
  Exprs extents;
  Expr read;
  Adjoint adjoint;
  /// Null if it is no grid's: a seed, or what has been summed so far.
  Grid reader = nullptr;
  /// If these are not known, it must be scattered.
  std::optional<Readers> readers;

  [[nodiscard]] Grid target() const { return read->grid(); }
};

Contribution contributionOf(const Exprs& extents, Expr read, const Adjoint& adjoint, Grid reader,
                            const Facts& facts);
/// `adjoint` for each element of `target`.
Contribution contributionTo(Grid target, const Adjoint& adjoint, const Facts& facts);

/// Moves a contribution from a view to the grid behind it, and so on, as long as that makes no
/// more work. It never passes one of `kept`.
Contribution foldViews(Contribution contribution, const GridSet& kept, const Facts& facts);

/// Whether `index` wraps round once at each end of a domain a little longer than its period, as in
/// a wrapped padding. Most elements then have one reader, so a sum over periods would be waste.
bool isWrappedBorder(Expr index, const Exprs& extents);

/// Whether a domain touches far fewer elements than the grid has, like one row of a matrix.
bool isThin(const Exprs& extents, std::span<const Expr> indexes, const Exprs& sizes);

}  // namespace gridfuse::gradient
