#pragma once

#include "passes/lower/emit_nest.hpp"

namespace gridfuse::passes {

/// The running results of one phase's reductions, at each of a lane's points.
class Accumulators {
 public:
  struct Shape {
    std::size_t points = 1;
    /// Independent sums for one result, which hide the latency of an addition.
    std::size_t copies = 1;
    /// Lanes that share one result.
    int width = 1;
    bool varying = false;
    /// Whether there may be more terms than a window has.
    bool isLong = false;
    /// Whether float sums are added to totals now and then, so that they stay accurate.
    bool keepsTotals = false;
    bool wideTotals = false;
  };

  /// Starts each at its identity.
  Accumulators(KernelBuilder& builder, const std::vector<Reduction>& reductions, Shape shape);

  /// A term of reduction `reduction`, to be taken where `mask` holds. Both are lowered.
  struct Term {
    std::size_t reduction, point, copy;
    Expr value, mask;
  };
  /// With `fused`, products are added without rounding them first.
  void add(std::vector<Term> terms, bool fused);
  [[nodiscard]] bool hasTotals() const;
  void flush();
  /// For `any` and `all` with the lanes along the terms: whether no further term can change them.
  Expr isDecided();
  [[nodiscard]] std::size_t copies() const { return shape_.copies; }

  /// Gives `use` the results, by point and then by reduction. Under a split only one group does.
  void finish(const Share& share, const std::function<void(const Exprs&)>& use);

 private:
  struct Cell {
    Op op;
    Type type;
    std::vector<Grid> copies;
    Grid total = nullptr;
  };

  Grid newRegister(Type type, Expr initial, bool varying);
  Expr get(Grid cell);
  void set(Grid cell, Expr value);
  Expr joined(const Cell& cell);
  Exprs acrossLanes(Exprs values);
  /// Turns this group's `values` into those of all chunks, and says whether it has them.
  Expr joinChunks(const Share& share, Exprs& values);
  void addPartials(const Share& share, const std::vector<Grid>& partials,
                   const std::function<Expr(std::size_t, Expr)>& offset,
                   const std::vector<Grid>& into);

  KernelBuilder& builder_;
  Shape shape_;
  std::size_t reductions_;
  bool fused_ = false;
  std::vector<Cell> cells_;
};

}  // namespace gridfuse::passes
