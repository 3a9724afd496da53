#include "frontend/values/reshape.hpp"

#include <algorithm>
#include <functional>

#include "ir/polynomial.hpp"

namespace gridfuse::frontend {
namespace {

using Span = std::span<const Expr>;

Expr offsetOf(Span indexes, Span sizes) {
  Expr offset = 0;
  for (std::size_t k = 0; k < sizes.size(); ++k) offset = offset * sizes[k] + indexes[k];
  return offset;
}

void inferSize(Context& context, Expr total, Exprs& sizes) {
  Expr* unknown = nullptr;
  Expr known = 1;
  for (Expr& size : sizes) {
    const Expr negative = lt(size, 0);
    if (!context.isGuardable(size) || !context.decide(negative)) {
      context.require(~negative, {"the size {} is negative", {size}});
      size = context.nonNegative(size);
      known = known * size;
    } else if (std::exchange(unknown, &size) != nullptr) {
      context.fail({"only one size of a reshape can be -1"});
    }
  }
  if (unknown == nullptr) return;
  context.require(ne(known, 0), {"cannot infer a size beside one that is 0"});
  // Sizes cancel even where a constant factor does not.
  const std::vector<Polynomial::Term> terms = Polynomial::of(known).terms;
  const Expr factor = terms.size() == 1 ? terms[0].coefficient : 1;
  const Division division = divideTerms(total, divideTerms(known, factor).quotient);
  *unknown = division.remainder == 0 ? floorDiv(division.quotient, factor) : floorDiv(total, known);
}

using Likeness = std::function<bool(Expr from, Expr to)>;

/// Whether `part` is `whole`, or would be if its quotients by constants had no remainders.
bool isRoundedDown(Context& context, Expr part, Expr whole) {
  const std::vector<Polynomial::Term> terms = Polynomial::of(part).terms;
  if (terms.size() != 1 || terms[0].coefficient < 0 || part == whole) return part == whole;
  Expr exact = terms[0].coefficient;
  for (const Expr factor : terms[0].factors) {
    const bool rounds = factor.op() == Op::FloorDiv && factor.operand(1).asInt() > 0;
    const Expr unrounded = rounds ? factor.operand(0) : factor;
    if (!context.proves(le(0, unrounded))) return false;
    exact = exact * unrounded;
    if (rounds) whole = whole * factor.operand(1);
  }
  return exact == whole;
}

/// The lengths of the shortest leading runs of axes that hold equally many elements.
std::pair<std::size_t, std::size_t> shortestMatch(Span from, Span to, const Likeness& areLike) {
  for (std::size_t both = 1; both < from.size() + to.size(); ++both) {
    for (std::size_t i = both > to.size() ? both - to.size() : 0; i <= std::min(both, from.size());
         ++i) {
      if (areLike(product(from.first(i)), product(to.first(both - i)))) return {i, both - i};
    }
  }
  return {from.size(), to.size()};
}

/// If one side is the other with its sizes rounded down, as `(h // 2, 2, w // 2, 2)` is `(h, w)`,
/// then equal totals mean that each run of axes is equal, or that there are no elements.
Likeness likenessOf(Context& context, Span from, Span to) {
  const Likeness splits = [&context](Expr a, Expr b) { return isRoundedDown(context, b, a); };
  const Likeness joins = [&context](Expr a, Expr b) { return isRoundedDown(context, a, b); };
  for (const Likeness& areLike : {splits, joins}) {
    const auto matchesAll = [&](Span a, Span b) {
      while (!a.empty() || !b.empty()) {
        const auto [taken, made] = shortestMatch(a, b, areLike);
        if (!areLike(product(a.first(taken)), product(b.first(made)))) return false;
        a = a.subspan(taken);
        b = b.subspan(made);
      }
      return true;
    };
    if (product(from) != product(to) && matchesAll(from, to)) return areLike;
  }
  return std::equal_to<>();
}

bool isContiguous(Context& context, const Array& array) {
  if (!array.storage->rowMajor) return false;
  const Array flat = flattened(array);
  const Expr skew = context.simplify(offsetOf(flat.indexes, flat.parent->sizes) -
                                     offsetOf(axes(array.rank()), array.sizes));
  return !skew->has(kAxis) || !context.graph.facts.inside(array.sizes).simplify(skew)->has(kAxis);
}

}  // namespace

const Array* reshape(Context& context, const Array& array, Exprs sizes, bool contiguous) {
  const Exprs own = context.simplify(array.sizes);
  sizes = context.simplify(sizes);
  const Expr total = product(own);
  inferSize(context, total, sizes);
  const Expr fits = eq(total, product(sizes));
  context.require(fits, {"cannot reshape {} elements into a shape of {}", {total, product(sizes)}});

  // Axes are matched in small groups, so that those that do not change need no division.
  Exprs indexes;
  bool joinsAxes = false;
  const Likeness areLike = likenessOf(context, own, sizes);
  Span from = own;
  for (Span to = sizes; !from.empty();) {
    const auto [taken, made] = shortestMatch(from, to, areLike);
    const int first = static_cast<int>(sizes.size() - to.size());
    const Expr offset = offsetOf(axes(static_cast<int>(made), first), to.first(made));
    for (std::size_t k = 0; k < taken; ++k) {
      const Expr above = floorDiv(offset, product(from.subspan(k + 1, taken - k - 1)));
      indexes.push_back(from[k] == 1 ? 0 : k == 0 ? above : mod(above, from[k]));
    }
    joinsAxes = joinsAxes || taken - std::ranges::count(from.first(taken), Expr(1)) > 1;
    from = from.subspan(taken);
    to = to.subspan(made);
  }

  Array view = viewOf(context, array, sizes, indexes);
  if (!context.proves(fits)) view.mask = fits;
  if (!joinsAxes && !contiguous) return keepView(context, std::move(view));
  if (isContiguous(context, array)) {
    view.permuted = false;
    return keepView(context, std::move(view));
  }
  Array* copy = makeArray(context, sizes, elementThrough(context, view), false);
  copy->readOnly = array.readOnly;
  copy->storage->inherit(*array.storage, copy->storage->birth);
  return copy;
}

}  // namespace gridfuse::frontend
