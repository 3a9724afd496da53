// Walking and rewriting expressions.

#include <algorithm>
#include <array>
#include <memory_resource>

#include "ir/expr.hpp"

namespace gridfuse {
namespace {

/// The nodes that a search has met. Most searches are short enough to allocate nothing.
class Seen {
 public:
  bool insert(Expr expr) { return nodes_.insert(expr).second; }

 private:
  std::array<std::byte, 1024> first_;
  std::pmr::monotonic_buffer_resource memory_{first_.data(), first_.size()};
  std::pmr::unordered_set<Expr> nodes_{&memory_};
};

}  // namespace

void visit(std::span<const Expr> roots, const std::function<void(Expr)>& visitor, unsigned only) {
  Seen seen;
  const auto walk = [&](const auto& self, Expr expr) -> void {
    if ((only != 0 && !expr->has(only)) || !seen.insert(expr)) return;
    for (const Expr operand : expr->operands) self(self, operand);
    visitor(expr);
  };
  for (const Expr root : roots) walk(walk, root);
}

bool uses(Expr expr, Expr part) {
  Seen seen;
  const auto search = [&](const auto& self, Expr within) -> bool {
    if (within == part) return true;
    if (within->id < part->id || within->newest < part->newest || within->operands.empty() ||
        !seen.insert(within)) {
      return false;
    }
    for (const Expr operand : within->operands) {
      if (self(self, operand)) return true;
    }
    return false;
  };
  return search(search, expr);
}

Expr Rewriter::operator()(Expr expr) {
  if (only_ != 0 && !expr->has(only_)) return expr;
  if (const auto found = done_.find(expr); found != done_.end()) return found->second;
  const Exprs operands = (*this)(expr->operands);
  Expr result = withOperands(expr, operands);
  // Folding may give back a part of an operand, which the rule has seen already.
  const bool isLeafOrAccess = result.op() <= Op::Check;
  const bool seen = std::ranges::find(operands, result) != operands.end() ||
                    (isLeafOrAccess && result.op() != expr.op());
  if (rule_ && !seen) result = rule_(result);
  done_.emplace(expr, result);
  return result;
}

Exprs Rewriter::operator()(std::span<const Expr> exprs) {
  Exprs results;
  results.reserve(exprs.size());
  for (const Expr expr : exprs) results.push_back((*this)(expr));
  return results;
}

Expr substitute(Expr expr, const ExprMap& replacements) {
  Rewriter rewriter;
  for (const auto& [from, to] : replacements) rewriter.replace(from, to);
  return rewriter(expr);
}

Rewriter axisRewriter(std::span<const Expr> indexes) {
  Rewriter rewriter({}, kAxis);
  for (int k = 0; k < std::ssize(indexes); ++k) rewriter.replace(axis(k), indexes[k]);
  return rewriter;
}

Rewriter maskRewriter(Expr mask) {
  return Rewriter(
      [mask](Expr expr) {
        if (mask.isTrue() || (expr.op() != Op::Read && expr.op() != Op::Check)) return expr;
        Exprs operands = expr->operands;
        if (expr.op() == Op::Read) {
          operands[0] = operands[0] & mask;
        } else {
          operands[1] = operands[1] | ~mask;
        }
        return withOperands(expr, std::move(operands));
      },
      kRead | kCheck);
}

}  // namespace gridfuse
