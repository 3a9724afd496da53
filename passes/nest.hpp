#pragma once

#include <functional>
#include <set>
#include <vector>

#include "ir/graph.hpp"

namespace gridfuse::passes {

/// `grid[indexes] = value` where `mask` holds.
struct Sink {
  Grid grid = nullptr;
  Exprs indexes;
  Expr value, mask;
  Write write = Write::Distinct;
};

struct Reduction {
  Op op = Op::Add;
  Expr term;
  Expr result;  ///< a symbol for the total, which later phases and the nest's sinks may use
};

/// Work over further axes, which follow the nest's own.
struct Phase {
  Exprs extents;
  std::vector<Reduction> reductions;
  std::vector<Sink> sinks;
};

/// One loop nest. At each of its independent points the phases run in order, then the sinks. Within
/// a phase or the sinks, a point reads everything before it writes anything.
///
///   x - mean(x, axis=1, keepdims=True)   is a nest over rows, with a phase that sums and one that
///   stores
struct Nest {
  Exprs extents;
  std::vector<Phase> phases;
  std::vector<Sink> sinks;
  std::set<int> lines;

  [[nodiscard]] int rank() const { return static_cast<int>(extents.size()); }
  /// Of the phases, then its own.
  [[nodiscard]] std::vector<const Sink*> allSinks() const;
  /// All but the extents.
  [[nodiscard]] Exprs expressions() const;
  void rewrite(const std::function<Expr(Expr)>& rewriter);
  /// Makes `order[k]` the k-th of its own axes.
  void reorder(const std::vector<int>& order);
  /// The same for the axes of a phase, counted from 0.
  void reorder(Phase& phase, const std::vector<int>& order) const;

  /// The grids that it writes, each once, and those that it needs first.
  [[nodiscard]] Grids outputs() const;
  [[nodiscard]] Grids inputs() const;
  /// Of the updates here that lead up to an output, and so share its memory, the first.
  [[nodiscard]] Grid firstUpdateOf(Grid output) const;
  /// What that one starts from. Two outputs may start from one grid, each with a copy of its own.
  [[nodiscard]] Grid baseOf(Grid output) const { return firstUpdateOf(output)->base; }

  /// Calls `each` with the extents of the axes in scope, for each phase and then for the sinks.
  using Level = std::function<void(const Exprs& domain, const Exprs& expressions,
                                   const std::vector<Sink>& sinks)>;
  void forEachLevel(const Level& each) const;
};

Exprs expressionsOf(const std::vector<Sink>& sinks);
Exprs expressionsOf(const Phase& phase);
void rewrite(std::vector<Sink>& sinks, const std::function<Expr(Expr)>& rewriter);
void rewrite(Phase& phase, const std::function<Expr(Expr)>& rewriter);

/// Whether a phase's products are added without rounding them first.
bool areContractions(const std::vector<Reduction>& reductions);
/// A term at one place. A fused product stays one of two factors, even if either is 1 there.
Expr termAt(Expr term, bool fused, const std::function<Expr(Expr)>& at);
/// A running result with one more term.
Expr withTerm(Op op, Expr running, Expr term, bool fused);
/// A running result as if it were added to a total. Only a fused sum can have become -0.0.
Expr settled(Op op, Expr running, bool fused);

/// The nest that copies `from` into `to`.
Nest copyNest(Grid to, Grid from);

}  // namespace gridfuse::passes
