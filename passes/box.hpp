#pragma once

#include <algorithm>

#include "passes/indexing.hpp"
#include "passes/nest.hpp"

namespace gridfuse::passes {

/// A box of points. Some of its axes are written out, and the others are axes of a nest.
class Box {
 public:
  /// `isWrittenOut` is asked about each axis of constant extent, innermost first. The axes that
  /// remain are numbered from `first`.
  Box(const Exprs& extents, int first, const std::function<bool(int)>& isWrittenOut)
      : counts_(extents.size(), 1), axes_(extents.size()) {
    for (int k = static_cast<int>(extents.size()); k-- > 0;) {
      const std::optional<std::int64_t> extent = extents[k].asInt();
      if (extent && isWrittenOut(k)) counts_[k] = static_cast<int>(*extent);
    }
    for (std::size_t k = 0; k < extents.size(); ++k) {
      if (extents[k] == counts_[k]) continue;
      axes_[k] = axis(first + static_cast<int>(remaining_.size()));
      remaining_.push_back(extents[k]);
    }
  }

  [[nodiscard]] const Exprs& remaining() const { return remaining_; }

  /// The box's indexes at each point that is written out.
  [[nodiscard]] std::vector<Exprs> points() const {
    std::vector<Exprs> all;
    for (const std::vector<int>& point : pointsOf(counts_)) {
      Exprs& indexes = all.emplace_back(axes_);
      for (std::size_t k = 0; k < point.size(); ++k) {
        if (!indexes[k]) indexes[k] = point[k];
      }
    }
    return all;
  }

  /// A copy of `sinks` for each of those points.
  [[nodiscard]] std::vector<Sink> writeOut(const std::vector<Sink>& sinks) const {
    std::vector<Sink> all;
    for (const Exprs& indexes : points()) {
      std::vector<Sink> copy = sinks;
      Rewriter at = axisRewriter(indexes);
      rewrite(copy, [&](Expr expr) { return at(expr); });
      std::ranges::move(copy, std::back_inserter(all));
    }
    return all;
  }

 private:
  std::vector<int> counts_;
  Exprs axes_, remaining_;
};

}  // namespace gridfuse::passes
