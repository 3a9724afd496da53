#include "frontend/values/reshape.hpp"

#include <algorithm>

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

/// The lengths of the shortest leading runs of axes that hold equally many elements.
std::pair<std::size_t, std::size_t> shortestMatch(Span from, Span to) {
  for (std::size_t both = 1; both < from.size() + to.size(); ++both) {
    for (std::size_t i = both > to.size() ? both - to.size() : 0; i <= std::min(both, from.size());
         ++i) {
      if (product(from.first(i)) == product(to.first(both - i))) return {i, both - i};
    }
  }
  return {from.size(), to.size()};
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
  Span from = own;
  for (Span to = sizes; !from.empty();) {
    const auto [taken, made] = shortestMatch(from, to);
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
