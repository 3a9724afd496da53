#pragma once

#include <functional>

#include "ir/facts.hpp"
#include "ir/kernel.hpp"

// Passes over a kernel's statements.

namespace gridfuse::passes {

/// Replaces each expression that a statement evaluates, in nested blocks too.
void rewriteExpressions(Block& block, const std::function<Expr(Expr)>& rewriter);

/// Each buffer that the block touches, once.
std::vector<const Buffer*> buffersOf(Block& block);

/// Evaluates before each loop what does not change in it. A CPU's loops must run at least once. A
/// GPU's own compiler knows better what is worth a register, but moves nothing that branches.
void hoistInvariants(Block& block, bool isGpu);

/// Runs the steps of a loop that take the path without masks in a loop of their own, between those
/// that come before and after. The symbols that this makes are added to `locals`.
void peelBorders(Block& block, ExprSet& locals);

struct Narrowing {
  bool offsetsFit;
  /// Otherwise only vectors are narrowed, since a CPU's scalar addresses have 64 bits anyway.
  bool everywhere;
  std::function<bool(Expr)> isHost;
  std::function<bool(Expr)> isNeverNegative;
};

/// Does index arithmetic in 32 bits where the result is the same, and divides by a size with a
/// multiplier that the plan computes.
void narrowIndexes(Block& block, Intervals& intervals, const Narrowing& narrowing);

}  // namespace gridfuse::passes
