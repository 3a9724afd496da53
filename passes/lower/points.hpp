#pragma once

#include "passes/lower/accumulators.hpp"

namespace gridfuse::passes {

/// Where a lane is along one axis.
struct Cursor {
  Expr first;   ///< its first point
  Expr stride;  ///< to its next
  int unroll = 1;
  Expr end;  ///< null if no point can be past the end
  bool firstIsInside = true;
  Bounds box;  ///< of all the points of all the lanes
  Expr begin;  ///< null if no point can be before the start
  bool alongWarp = false;
};

/// Where a lane is in the loops of a nest.
struct Position {
  const std::vector<Cursor>& cursors;
  /// On the path without masks: the conditions that are known, and how many axes have no ragged
  /// end.
  const ExprMap& interior;
  std::size_t wholeAxes;
  Expr active;
  /// Whether a row past the end reads the last one, and needs no mask.
  bool repeatsLastRow = false;
};

/// Gives an expression's value at one of a lane's points, where it touches nothing past an end.
class Point {
 public:
  Point(KernelBuilder& builder, const Position& position, const std::vector<int>& steps,
        const ExprMap& results);

  Expr operator()(Expr expr);
  /// Whether it is short of the end of every axis from `first` on.
  [[nodiscard]] Expr insideFrom(std::size_t first) const;
  [[nodiscard]] Expr live() const { return live_; }
  /// `loaded` has the runs that the lane's other points have read, by their first elements.
  void loadWide(const std::vector<Exprs>& runs, std::unordered_map<Expr, Exprs>& loaded);

 private:
  KernelBuilder& builder_;
  const ExprMap& interior_;
  ExprMap done_;
  Exprs inside_, readable_;
  int skewed_ = -1;  ///< the axis whose first lanes lie before its start
  Expr live_;
};

/// A GPU's compiler moves no load across a division or a maths function, so each point would wait
/// for memory in turn. This starts them all first.
void loadEarly(KernelBuilder& builder, const std::vector<Accumulators::Term>& terms,
               const std::vector<Store>& stores);

}  // namespace gridfuse::passes
