#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "ir/loop_scopes.hpp"
#include "passes/intervals.hpp"

namespace gridfuse::partition {

/// An interval for each axis.
using Box = std::vector<Interval>;

/// Offsets up to this count as a stencil's.
inline constexpr std::int64_t kNear = 32;

using passes::hull;
inline Interval operator+(Interval a, Interval b) { return {a.low + b.low, a.high + b.high}; }
inline std::int64_t lengthOf(Interval a) { return a.high - a.low + 1; }
inline std::int64_t magnitudeOf(Interval a) { return std::max(std::abs(a.low), std::abs(a.high)); }

/// Throws the error for a program that cannot run on chunks.
[[noreturn]] void refuse(Location location, std::string_view why, std::string_view note = {});

/// Sizes and indexes as numbers, in the call that is being partitioned. It makes no expression, so
/// that the graphs made beside it do not differ from one call to the next.
class Measure {
 public:
  explicit Measure(const Graph& graph);

  [[nodiscard]] const LoopScopes& scopes() const { return scopes_; }
  [[nodiscard]] const Facts& facts() const { return graph_.facts; }

  /// Nothing if it depends on a counter or on data.
  [[nodiscard]] std::optional<std::int64_t> valueOf(Expr expr) const;
  /// The same, or else the program is refused.
  [[nodiscard]] std::int64_t sizeOf(Expr size, Location location) const;
  /// The values that an integer may take in the box, whatever the counters and the data are. Floats
  /// are followed too, since a resampler computes its indexes in them.
  [[nodiscard]] Interval rangeOf(Expr index, std::span<const Interval> box = {}) const;
  [[nodiscard]] Box boxOf(const Exprs& extents) const;

  [[nodiscard]] bool usesSizes(Expr expr) const;
  [[nodiscard]] static bool usesCounters(Expr expr);
  /// Whether an offset is small, and would be so on larger arrays too.
  [[nodiscard]] bool isNear(Expr offset, std::span<const Interval> box = {}) const;

 private:
  class RangeFinder;

  const Graph& graph_;
  LoopScopes scopes_;
  ExprSet sizes_;
};

}  // namespace gridfuse::partition
