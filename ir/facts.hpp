#pragma once

#include <memory>
#include <span>

#include "ir/expr.hpp"

namespace gridfuse {

/// Both ends included. An end that is not known is null.
struct Bounds {
  Expr low;
  Expr high;
};

/// Bounds of an i64 expression while each of `variables` moves within its own, in terms of
/// everything else. They are reached if the expression is linear in the variables.
Bounds boundsOver(Expr expr, const std::unordered_map<Expr, Bounds>& variables);
/// The same while `axis(k)` runs over `extents[k]`, none of which is 0.
Bounds boundsOver(Expr expr, std::span<const Expr> extents);

/// Whether it uses an integer that, unlike a size, may have any value.
bool hasAnyNumber(Expr expr);

/// What holds whatever the variables are, from their types and declared ranges alone.
class Intervals {
 public:
  /// Overrides what would be worked out for `expr`.
  void assume(Expr expr, Interval interval) { known_[expr] = interval; }
  Interval operator()(Expr expr);
  /// The same as constants, less any end so far out that arithmetic on it could overflow.
  Bounds bounds(Expr expr);

 private:
  Interval compute(Expr expr);
  std::unordered_map<Expr, Interval> known_;
};

/// What is known about integers at some place in a program. Copies are cheap.
class Facts {
 public:
  /// Learns from comparisons of integers and conjunctions of them, and remembers any other.
  /// After an equality that can be solved for a symbol, `simplify` replaces the newest such symbol.
  void assume(Expr condition);
  /// These facts, and that each `axis(k)` lies within `extents[k]`.
  [[nodiscard]] Facts inside(std::span<const Expr> extents) const;

  /// False means "not proved".
  [[nodiscard]] bool proves(Expr condition) const;
  /// Decides comparisons, minima and maxima, and cancels divisions, where the facts allow.
  [[nodiscard]] Expr simplify(Expr expr) const;
  [[nodiscard]] Exprs simplify(std::span<const Expr> exprs) const;
  /// `simplify`, remembering its work from one call to the next.
  [[nodiscard]] std::function<Expr(Expr)> simplifier() const;

 private:
  friend class Prover;
  struct Known;
  void constrain(Expr nonNegative);
  /// Records `zero == 0` as the value of a symbol, if it can.
  bool solve(Expr zero);

  std::shared_ptr<Known> known_;
};

}  // namespace gridfuse
