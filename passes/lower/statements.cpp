#include "passes/lower/statements.hpp"

#include <algorithm>

#include "ir/statements.hpp"
#include "passes/cost.hpp"

namespace gridfuse::passes {
namespace {

void forEachStatement(Block& block, const std::function<void(const Parts&)>& each) {
  for (Statement& statement : block) {
    const Parts parts = partsOf(statement);
    each(parts);
    for (Block* inner : parts.blocks) forEachStatement(*inner, each);
  }
}

Exprs expressionsOf(Block& block) {
  Exprs all;
  rewriteExpressions(block, [&](Expr expr) { return all.emplace_back(expr); });
  return all;
}

/// The loads that every run of the block makes, which are therefore safe before it.
ExprSet certainLoads(Block& block) {
  ExprSet loads;
  Exprs evaluated;
  for (Statement& statement : block) {
    const Parts parts = partsOf(statement);
    for (const Expr* expr : parts.evaluated) evaluated.push_back(*expr);
    if (std::holds_alternative<Break>(statement)) break;
    if (parts.blocks.empty()) continue;
    const ExprSet first = certainLoads(*parts.blocks.front());
    const ExprSet second = parts.blocks.size() > 1 ? certainLoads(*parts.blocks.back()) : first;
    std::ranges::copy_if(first, std::inserter(loads, loads.end()),
                         [&](Expr load) { return second.contains(load); });
  }
  visit(
      evaluated,
      [&](Expr node) {
        if (node.op() == Op::Load) loads.insert(node);
      },
      kLoad);
  return loads;
}

Exprs invariantsOf(For& loop, bool isGpu) {
  ExprSet changing{loop.symbol};
  forEachStatement(loop.body, [&](const Parts& parts) {
    changing.insert(parts.defined.begin(), parts.defined.end());
  });
  const ExprSet safe = isGpu ? ExprSet() : certainLoads(loop.body);
  const Exprs roots = expressionsOf(loop.body);
  Exprs invariants;
  ExprSet found;
  const auto keep = [&](Expr expr) {
    if (!expr->operands.empty() && !changing.contains(expr) && found.insert(expr).second)
      invariants.push_back(expr);
  };
  visit(roots, [&](Expr node) {
    const bool stays = node.op() == Op::Load && !(node->buffer()->readOnly && safe.contains(node));
    if (!stays &&
        std::ranges::none_of(node->operands, [&](Expr e) { return changing.contains(e); }))
      return;
    changing.insert(node);
    std::ranges::for_each(node->operands, keep);
  });
  std::ranges::for_each(roots, keep);
  if (!isGpu) return invariants;
  Exprs costly;
  visit(invariants, [&](Expr node) {
    if (branchesOnAGpu(node)) costly.push_back(node);
  });
  return costly;
}

}  // namespace

void rewriteExpressions(Block& block, const std::function<Expr(Expr)>& rewriter) {
  forEachStatement(block, [&](const Parts& parts) {
    for (Expr* expr : parts.evaluated) *expr = rewriter(*expr);
  });
}

std::vector<const Buffer*> buffersOf(Block& block) {
  std::vector<const Buffer*> buffers;
  std::unordered_set<const Buffer*> seen{nullptr};
  const auto add = [&](const Buffer* buffer) {
    if (seen.insert(buffer).second) buffers.push_back(buffer);
  };
  visit(
      expressionsOf(block),
      [&](Expr node) {
        if (node.op() == Op::Load) add(node->buffer());
      },
      kLoad);
  forEachStatement(block, [&](const Parts& parts) { std::ranges::for_each(parts.buffers, add); });
  return buffers;
}

void hoistInvariants(Block& block, bool isGpu) {
  Block result;
  for (Statement& statement : block) {
    for (Block* inner : partsOf(statement).blocks) hoistInvariants(*inner, isGpu);
    if (For* loop = std::get_if<For>(&statement)) {
      for (const Expr invariant : invariantsOf(*loop, isGpu))
        result.emplace_back(Let{{}, invariant});
    }
    result.push_back(std::move(statement));
  }
  block = std::move(result);
}

}  // namespace gridfuse::passes
