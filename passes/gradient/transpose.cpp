#include "passes/gradient/transpose.hpp"

#include <algorithm>

#include "passes/indexing.hpp"

namespace gridfuse::gradient {
namespace {

/// How far into a product its factors are looked for.
constexpr int kDeepestFactor = 6;

Expr noneEmpty(const Exprs& extents, const Facts& facts) {
  Expr all = boolean(true);
  for (Expr extent : extents) all = all & lt(0, extent);
  return facts.simplify(all);
}

/// Masks each read that is not known to be in range.
Expr confine(Expr root, const Facts& facts) {
  const auto keepInRange = [&](Expr expr) {
    if (expr.op() != Op::Read) return expr;
    const Expr inside = facts.simplify(inBounds(expr->indexes(), expr->grid()->sizes));
    return read(expr->grid(), expr->indexes(), expr->mask() & inside);
  };
  return Rewriter(keepInRange, kRead)(root);
}

Expr checkOnlyWhere(Expr root, Expr condition) {
  const auto excuse = [&](Expr expr) {
    if (expr.op() != Op::Check) return expr;
    Exprs operands = expr->operands;
    operands[1] = operands[1] | ~condition;
    return withOperands(expr, std::move(operands));
  };
  return Rewriter(excuse, kCheck)(root);
}

/// `value` where `condition` holds, else 0. A product of reads needs no select: it is enough to
/// mask them, and even one that `isShared` may go unmasked.
Expr zeroUnless(Expr condition, Expr value, const std::function<bool(Expr)>& isShared = {}) {
  if (condition.isTrue()) return value;
  bool masksOne = false;
  const auto mask = [&](const auto& self, Expr expr, int depth) -> Expr {
    if (isFiniteConstant(expr)) return expr;
    if (expr.op() == Op::Read) {
      if (isShared && isShared(expr)) return expr;
      masksOne = true;
      return read(expr->grid(), expr->indexes(), expr->mask() & condition);
    }
    const bool keepsZero = expr.op() == Op::Mul || expr.op() == Op::Neg || expr.op() == Op::Cast;
    if (!keepsZero || depth == kDeepestFactor) return {};
    Exprs operands;
    for (Expr operand : expr->operands) {
      operands.push_back(self(self, operand, depth + 1));
      if (!operands.back()) return {};
    }
    return withOperands(expr, std::move(operands));
  };
  const Expr masked = mask(mask, value, 0);
  return masked && masksOne ? masked : select(condition, value, constant(value.type(), 0));
}

struct Factors {
  Expr inside, outside;
};

/// Splits a product into what uses an axis from `rank` on, and what does not.
Factors splitFactors(Expr expr, std::size_t rank, int depth = 0) {
  const Expr one = constant(expr.type(), 1);
  if (!usesAxesFrom(expr, rank)) return {one, expr};
  const Op op = expr.op();
  if ((op != Op::Mul && op != Op::Div) || depth == kDeepestFactor) return {expr, one};
  const Factors a = splitFactors(expr.operand(0), rank, depth + 1);
  const Factors b = splitFactors(expr.operand(1), rank, depth + 1);
  return {apply(op, {a.inside, b.inside}), apply(op, {a.outside, b.outside})};
}

/// `factor` times the sum of `body` over `extents`.
struct Sum {
  Share factor;
  Exprs extents;
  Expr body;
  Grid reader = nullptr;
};

/// `term` is over `sizes` and then `readers.extents`.
Sum factorSum(const Exprs& sizes, const Readers& readers, Adjoint term, Grid reader,
              const Facts& facts) {
  const std::size_t rank = sizes.size();
  const Expr hasTerms = noneEmpty(readers.extents, facts);
  const Expr valid = readers.valid & readers.covered;
  term = term.rewritten([&](Expr expr) { return checkOnlyWhere(expr, hasTerms); });

  Sum sum{{Adjoint::of(constant(term.type(), 1)), readers.covered}, readers.extents, {}, reader};
  Adjoint& factor = sum.factor.adjoint;
  if (usesAxesFrom(term.live, rank)) {
    sum.body = term.where(valid).expr();
    factor.holes = true;
    return sum;
  }
  // A filter's weights are the same for every element, so its sum only masks the other factor.
  const auto isWeight = [&](Expr read) {
    return std::ranges::none_of(axes(static_cast<int>(rank)),
                                [&](Expr own) { return uses(valid, own) && uses(read, own); });
  };
  const Factors factors = splitFactors(term.value, rank);
  sum.body = zeroUnless(valid, factors.inside, isWeight);
  factor = Adjoint{term.scale, factors.outside, term.live, false, term.holes};
  if (factor.value->has(kRead) || factor.live->has(kRead)) {
    const Facts inside = facts.inside(sizes);
    factor = factor.rewritten([&](Expr expr) { return confine(expr, inside); });
  }
  if (!isFiniteConstant(factor.unscaled().value)) sum.factor.covered = readers.covered & hasTerms;
  return sum;
}

Share reduceSum(const Exprs& sizes, const Sum& sum) {
  Expr total = cast(sum.body.type(), product(sum.extents));
  if (!isFiniteConstant(sum.body)) {
    const Location location = sum.reader == nullptr ? Location{} : sum.reader->location;
    total = read(makeReduce(Op::Add, sizes, sum.extents, sum.body, location),
                 axes(static_cast<int>(sizes.size())));
  } else {
    total = total * sum.body;
  }
  return {sum.factor.adjoint.times(total), sum.factor.covered};
}

/// Adds `more` into `sum` if one reduction can do for both.
bool mergeSums(Sum& sum, const Sum& more) {
  Adjoint& factor = sum.factor.adjoint;
  const Adjoint& other = more.factor.adjoint;
  if (sum.reader != more.reader || sum.extents != more.extents || factor.live != other.live ||
      sum.factor.covered != more.factor.covered) {
    return false;
  }
  const bool sameValue = factor.value == other.value;
  const auto termOf = [&](const Adjoint& outside, Expr body) {
    return Adjoint{outside.scale, sameValue ? body : outside.value * body, boolean(true)};
  };
  const Adjoint both = gradient::sum({{termOf(factor, sum.body), termOf(other, more.body)}});
  sum.body = both.value;
  factor.scale = both.scale;
  factor.holes = factor.holes || other.holes;
  if (!sameValue) factor.value = constant(factor.type(), 1);
  return true;
}

/// The read's mask, less what any element of the grid meets.
Expr maskBeyondRange(Expr read) {
  const Exprs range = conjuncts(inBounds(read->indexes(), read->grid()->sizes));
  Expr mask = boolean(true);
  for (Expr part : conjuncts(read->mask())) {
    if (!part->has(kAxis) || std::ranges::find(range, part) == range.end()) mask = mask & part;
  }
  return mask;
}

/// A contribution's adjoint over the target's axes, and then those of its readers.
Adjoint seenFromTarget(const Contribution& contribution, const Exprs& sizes, const Facts& facts) {
  const Readers& readers = *contribution.readers;
  const Expr mask = maskBeyondRange(contribution.read);
  const Expr valid = readers.valid & readers.covered;
  const bool isInPlace = readers.point == axes(static_cast<int>(readers.point.size()));
  if (isInPlace && valid.isTrue()) return contribution.adjoint.where(mask);

  const Facts inside = facts.inside(passes::concatenated(sizes, readers.extents));
  Rewriter toTarget = axisRewriter(readers.point);
  const auto move = [&](Expr expr) {
    expr = inside.simplify(toTarget(expr));
    return valid.isTrue() ? expr : checkOnlyWhere(confine(expr, inside), valid);
  };
  return contribution.adjoint.rewritten(move).where(move(mask));
}

}  // namespace

std::vector<Share> gatherContributions(const std::vector<Contribution>& contributions,
                                       const Facts& facts) {
  if (contributions.empty()) return {};
  const Exprs sizes = facts.simplify(contributions.front().target()->sizes);
  std::vector<Share> shares;
  std::vector<Sum> sums;
  for (const Contribution& contribution : contributions) {
    const Readers& readers = *contribution.readers;
    const Adjoint term = seenFromTarget(contribution, sizes, facts);
    if (readers.extents.empty()) {
      shares.push_back({term, readers.covered});
      continue;
    }
    const Sum sum = factorSum(sizes, readers, term, contribution.reader, facts);
    if (std::ranges::none_of(sums, [&](Sum& known) { return mergeSums(known, sum); })) {
      sums.push_back(sum);
    }
  }
  for (const Sum& sum : sums) shares.push_back(reduceSum(sizes, sum));
  return shares;
}

Contribution sumBroadcastAxes(const Contribution& contribution, const Facts& facts) {
  const Exprs& extents = contribution.extents;
  Exprs sizes;
  Readers summed{Exprs(extents.size(), 0), {}, boolean(true), boolean(true)};
  const auto isUsed = [&](int k) { return uses(contribution.read, axis(k)); };
  for (int k = 0; k < std::ssize(extents); ++k) {
    if (!isUsed(k)) continue;
    summed.point[k] = axis(static_cast<int>(sizes.size()));
    sizes.push_back(extents[k]);
  }
  for (int k = 0; k < std::ssize(extents); ++k) {
    if (isUsed(k) || extents[k] == 1) continue;
    summed.point[k] = axis(static_cast<int>(sizes.size() + summed.extents.size()));
    summed.extents.push_back(extents[k]);
  }
  if (summed.extents.empty()) return contribution;

  Rewriter reorder = axisRewriter(summed.point);
  const Adjoint term = contribution.adjoint.rewritten([&](Expr expr) { return reorder(expr); });
  const Share share = reduceSum(sizes, factorSum(sizes, summed, term, contribution.reader, facts));
  // The read was only promised to be in range, and checked, while the summed axes had a point.
  const Expr access = confine(reorder(contribution.read), facts.inside(sizes));
  if (access.op() != Op::Read) return contribution;
  return contributionOf(sizes, checkOnlyWhere(access, noneEmpty(summed.extents, facts)),
                        spreadOverAll(share), contribution.reader, facts);
}

Adjoint spreadOverAll(const Share& share) {
  if (share.covered.isTrue()) return share.adjoint;
  if (!share.adjoint.live.isTrue()) return share.adjoint.where(share.covered);
  Adjoint spread = isFiniteConstant(share.adjoint.scale) ? share.adjoint : share.adjoint.unscaled();
  spread.value = zeroUnless(share.covered, spread.value);
  return spread;
}

}  // namespace gridfuse::gradient
