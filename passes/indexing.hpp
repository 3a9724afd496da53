#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/graph.hpp"

// Small questions about index expressions that several passes ask.

namespace gridfuse::passes {

/// The positions of the axes that occur in `exprs`, in order.
std::vector<int> axesIn(std::span<const Expr> exprs);
inline std::vector<int> axesIn(Expr expr) { return axesIn(std::span(&expr, 1)); }

/// Each distinct read, those in an index before the read that uses it.
Exprs readsIn(std::span<const Expr> exprs);
inline Exprs readsIn(Expr expr) { return readsIn(std::span(&expr, 1)); }

/// The axis `k` if `index` is `axis(k)` plus something without axes.
std::optional<int> shiftedAxis(Expr index);

/// Whether data decides an index, point by point.
inline bool isPickedByData(Expr index) { return index->has(kRead) && index->has(kAxis); }

/// Whether neither data nor a check is in it.
inline bool isKnownAhead(Expr expr) { return !expr->has(kRead | kCheck); }

/// Whether a grid only picks elements of another, at indexes that no data decides.
bool isView(Grid grid);

inline constexpr int kLargestSmallDivisor = 4;
/// The one small constant by which indexes divide `variable`, or 0.
int smallDivisorOf(std::span<const Expr> exprs, Expr variable);

/// Where an element is. A reshape's quotient and remainder meet again here, if the grid is dense.
Expr offsetOf(std::span<const Expr> indexes, const Exprs& sizes, const Exprs& strides);

/// Every point of a box, in row-major order.
std::vector<std::vector<int>> pointsOf(std::span<const int> extents);

/// The axes of a scatter's domain along which two points may write one element.
std::vector<int> collidingAxes(std::span<const Expr> indexes, std::span<const Expr> extents);

/// Whether a term is a product whose factors use different axes, as in a filter or a matrix
/// product. Only sums of these use fused multiply-adds, so that `mean(x * x)` rounds as `x * x`
/// does.
bool isContraction(Expr term);

inline Exprs concatenated(std::span<const Expr> a, std::span<const Expr> b) {
  Exprs all(a.begin(), a.end());
  all.insert(all.end(), b.begin(), b.end());
  return all;
}

}  // namespace gridfuse::passes
