#include "passes/fusion/first_nest.hpp"

#include <fmt/core.h>

#include "passes/box.hpp"
#include "passes/indexing.hpp"
#include "passes/unset.hpp"

namespace gridfuse::passes {
namespace {

/// Writes out the `stacked` axes, and the innermost others that have at most `budget` points
/// between them. `extents` start at axis `offset` of the grid's domain.
Box boxOf(const Exprs& extents, int offset, const std::vector<int>& stacked, std::int64_t budget,
          int first) {
  return {extents, first, [&](int k) {
            if (std::ranges::count(stacked, offset + k) > 0) return true;
            const std::int64_t extent = extents[k].asInt().value();
            const bool fits = extent >= 1 && extent <= budget;
            if (fits) budget /= extent;
            return fits;
          }};
}

}  // namespace

Nest nestOf(Grid grid, Expr body, const std::vector<int>& stacked) {
  const Box outer = boxOf(grid->kind == GridKind::Scatter ? grid->extents : grid->sizes, 0, stacked,
                          kMaxWrittenOutPoints, 0);
  const std::vector<Exprs> points = outer.points();
  Nest nest{outer.remaining()};
  const bool joinsTerms =
      grid->kind == GridKind::Reduce && points.size() == 1 && !isContraction(body);
  const Box inner = boxOf(grid->extents, grid->rank(), stacked,
                          joinsTerms ? kMaxWrittenOutPoints : 1, nest.rank());
  if (isUnset(grid) && nest.rank() > 0) nest.extents[0] = 0;
  if (grid->kind == GridKind::Reduce) nest.phases.push_back({inner.remaining()});
  for (const Exprs& indexes : points) {
    Rewriter at = axisRewriter(indexes);
    Sink sink{grid, indexes, {}, boolean(true)};
    if (grid->kind == GridKind::Reduce) {
      Expr terms;
      for (const Exprs& further : inner.points()) {
        const Expr term = substituteAxes(body, concatenated(indexes, further));
        terms = terms ? apply(grid->combine, {terms, term}) : term;
      }
      sink.value = symbol(grid->type,
                          SymbolInfo{.name = fmt::format("total{}_{}", grid->id, nest.sinks.size()),
                                     .isData = true});
      nest.phases[0].reductions.push_back({grid->combine, terms, sink.value});
    } else if (grid->kind == GridKind::Scatter) {
      sink = {grid, at(grid->indexes), at(body), at(grid->mask), grid->write};
    } else {
      sink.value = at(body);
    }
    nest.sinks.push_back(std::move(sink));
  }
  return nest;
}

}  // namespace gridfuse::passes
