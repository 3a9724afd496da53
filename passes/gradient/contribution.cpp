#include "passes/gradient/contribution.hpp"

#include <algorithm>

#include "ir/polynomial.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"

namespace gridfuse::gradient {
namespace {

/// Along an axis this short, visiting every element costs no more than picking one.
constexpr std::int64_t kShortAxis = 8;

bool isLong(Expr extent) { return extent.asInt().value_or(kShortAxis + 1) > kShortAxis; }

bool isView(Grid grid) { return grid->kind == GridKind::Map && grid->body.op() == Op::Read; }

/// Solving visits only points that are in range, where the check of an index cannot fail.
Exprs withoutRangeChecks(std::span<const Expr> indexes) {
  const auto unwrap = [](Expr e) {
    return e.op() == Op::Check && e->has(kAxis) ? e.operand(0) : e;
  };
  return Rewriter(unwrap, kCheck)(indexes);
}

bool wrapsAtBorders(Expr read, const Exprs& extents) {
  return std::ranges::any_of(read->indexes(),
                             [&](Expr index) { return isWrappedBorder(index, extents); });
}

std::optional<Readers> readersOf(Expr read, const Exprs& extents, const Facts& facts) {
  if (wrapsAtBorders(read, extents)) return std::nullopt;
  return findReaders(withoutRangeChecks(read->indexes()), extents,
                     facts.simplify(read->grid()->sizes), facts);
}

bool showsEveryElement(Grid view, const Facts& facts) {
  const Contribution own = contributionOf(view->sizes, view->body, {}, view, facts);
  return own.readers && own.readers->covered.isTrue();
}

/// The read behind a read of a view, if the view does not mask it away.
Expr readBehind(Expr read) {
  const Expr inlined = inlineRead(read);
  if (inlined.op() != Op::Select) return inlined.op() == Op::Read ? inlined : Expr();
  return inlined.operand(inlined.operand(1).op() == Op::Read ? 1 : 2);
}

}  // namespace

Contribution contributionOf(const Exprs& extents, Expr read, const Adjoint& adjoint, Grid reader,
                            const Facts& facts) {
  Contribution contribution{facts.simplify(extents), read, adjoint, reader};
  const auto isPlain = [](Expr operand) { return operand->operands.empty(); };
  if (!std::ranges::all_of(read->operands, isPlain)) {
    const Expr simple = facts.inside(extents).simplify(read);
    if (simple.op() == Op::Read) contribution.read = simple;
  }
  contribution.readers = readersOf(contribution.read, contribution.extents, facts);
  return contribution;
}

Contribution contributionTo(Grid target, const Adjoint& adjoint, const Facts& facts) {
  return contributionOf(target->sizes, read(target, axes(target->rank())), adjoint, nullptr, facts);
}

Contribution foldViews(Contribution contribution, const GridSet& kept, const Facts& facts) {
  while (isView(contribution.target()) && !kept.contains(contribution.target())) {
    const Grid view = contribution.target();
    const Expr behind = readBehind(contribution.read);
    if (!behind || behind.op() != Op::Read) break;
    Contribution folded = contributionOf(contribution.extents, behind, contribution.adjoint,
                                         contribution.reader, facts);
    if (contribution.readers) {
      // A gather is scattered once for all its readers, and a sum is taken only inside a slice.
      if (!folded.readers) break;
      if (!folded.readers->extents.empty() && wrapsAtBorders(view->body, view->sizes)) break;
      if (!contribution.readers->extents.empty() && !showsEveryElement(view, facts)) break;
    }
    contribution = std::move(folded);
  }
  return contribution;
}

bool isWrappedBorder(Expr index, const Exprs& extents) {
  if (index.op() != Op::Mod || index->has(kRead | kCheck | kWraps)) return false;
  const Expr period = index.operand(1);
  const std::optional<int> along = passes::shiftedAxis(index.operand(0));
  if (!along || period->has(kAxis) || !isLong(period)) return false;
  const Expr extent = extents[*along];
  const Expr periods =
      period.asInt() ? floorDiv(extent, period) : divideTerms(extent, period).quotient;
  return periods == 1 && passes::nominal(extent - period) > 0;
}

bool isThin(const Exprs& extents, std::span<const Expr> indexes, const Exprs& sizes) {
  std::ptrdiff_t longAxes = 0;
  for (int k = 0; k < std::ssize(extents); ++k) {
    const auto usesAxis = [&](Expr index) { return uses(index, axis(k)); };
    if (isLong(extents[k]) && std::ranges::any_of(indexes, usesAxis)) ++longAxes;
  }
  return longAxes < std::ranges::count_if(sizes, isLong);
}

}  // namespace gridfuse::gradient
