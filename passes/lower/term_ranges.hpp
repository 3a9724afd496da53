#pragma once

#include "passes/borders.hpp"
#include "passes/lower/emit_nest.hpp"

namespace gridfuse::passes {

/// The stretch of a phase's last axis outside which a filter drops every term of its sums, as at
/// the ends of a full convolution or above a diagonal.
class TermRange {
 public:
  TermRange(const Nest& flat, const Phase& phase, KernelBuilder& builder);

  /// The part of `range` that has terms for some point in `box`, over the nest's own axes.
  Range narrowed(const Range& range, std::span<const Bounds> box) const;
  /// The filter's conditions as true, and whether they are throughout `box`, over all the axes.
  [[nodiscard]] Interior interior(std::span<const Bounds> box) const;

 private:
  /// `condition` is `0 <= rest + k` if it `rises`, and `0 <= rest - k` if not.
  struct Limit {
    Expr condition, rest;
    bool rises;
  };

  KernelBuilder& builder_;
  std::vector<Limit> limits_;
};

}  // namespace gridfuse::passes
