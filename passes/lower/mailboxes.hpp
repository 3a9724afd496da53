#pragma once

#include "passes/lower/builder.hpp"

namespace gridfuse::passes {

/// Passes partial results between the groups of a resident loop in one trip through memory, where
/// a barrier takes three. Each word holds 32 bits of a result beside the iteration's number, so a
/// reader can tell that it has arrived.
class Mailboxes {
 public:
  Mailboxes(KernelBuilder& builder, const std::vector<Reduction>& reductions, Expr boxes,
            Expr iteration);

  /// The flat sinks that put one value for each reduction in a box.
  [[nodiscard]] std::vector<Sink> posting(Expr box, const Exprs& values) const;
  /// If so, the groups must wait for each other between posting and collecting.
  [[nodiscard]] Expr mayHoldRubbish() const { return eq(iteration_, constant(Type::U32, 0)); }
  /// Waits for the first `count` boxes, and gives every lane their totals.
  Exprs collect(Expr count);

 private:
  [[nodiscard]] Expr offsetOf(Expr box, int word, Expr half) const;
  Exprs await(Expr box, Expr mask);

  KernelBuilder& builder_;
  const std::vector<Reduction>& reductions_;
  Expr boxes_, iteration_, half_, stamp_;
  int words_ = 0;
  Grid memory_;
};

}  // namespace gridfuse::passes
