#include "passes/fusion/first_nest.hpp"

#include <fmt/core.h>

#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/unset.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kMaxWrittenOutPoints = 4;

/// A box whose innermost small axes are written out, and whose others are axes of a nest.
class Box {
 public:
  /// At most `budget` points are written out. The axes that remain are numbered from `first`.
  Box(const Exprs& extents, std::int64_t budget, int first) : written_(extents.size(), 1) {
    for (std::size_t k = extents.size(); k-- > 0;) {
      const std::int64_t extent = extents[k].asInt().value_or(0);
      if (extent < 1 || extent > budget) continue;
      written_[k] = static_cast<int>(extent);
      budget /= extent;
    }
    for (std::size_t k = 0; k < extents.size(); ++k) {
      const bool remains = extents[k] != written_[k];
      axes_.push_back(remains ? axis(first + static_cast<int>(remaining.size())) : Expr());
      if (remains) remaining.push_back(extents[k]);
    }
  }

  /// The box's indexes at each point that is written out.
  [[nodiscard]] std::vector<Exprs> points() const {
    std::vector<Exprs> all;
    for (const std::vector<int>& point : pointsOf(written_)) {
      Exprs& indexes = all.emplace_back(axes_);
      for (std::size_t k = 0; k < point.size(); ++k) {
        if (!indexes[k]) indexes[k] = point[k];
      }
    }
    return all;
  }

  Exprs remaining;

 private:
  std::vector<int> written_;
  Exprs axes_;
};

}  // namespace

Nest nestOf(Grid grid, Expr body) {
  const Box outer(grid->kind == GridKind::Scatter ? grid->extents : grid->sizes,
                  kMaxWrittenOutPoints, 0);
  const std::vector<Exprs> points = outer.points();
  Nest nest{outer.remaining};
  const bool joinsTerms =
      grid->kind == GridKind::Reduce && points.size() == 1 && !isContraction(body);
  const Box inner(grid->extents, joinsTerms ? kMaxWrittenOutPoints : 1, nest.rank());
  if (isUnset(grid) && nest.rank() > 0) nest.extents[0] = 0;
  if (grid->kind == GridKind::Reduce) nest.phases.push_back({inner.remaining});
  for (const Exprs& indexes : points) {
    Rewriter at = axisRewriter(indexes);
    Sink sink{grid, indexes, {}, boolean(true)};
    if (grid->kind == GridKind::Reduce) {
      Expr terms;
      for (const Exprs& further : inner.points()) {
        const Expr term = substituteAxes(body, concatenated(indexes, further));
        terms = terms ? apply(grid->combine, {terms, term}) : term;
      }
      sink.value = symbol(grid->type, fmt::format("total{}_{}", grid->id, nest.sinks.size()));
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
