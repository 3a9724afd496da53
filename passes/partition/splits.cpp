#include "passes/partition/splits.hpp"

#include <algorithm>
#include <cmath>

#include "passes/indexing.hpp"

namespace gridfuse::partition {
namespace {

/// The axis that moves an index furthest, and by how much at each step.
struct Lead {
  int axis = 0;
  double slope = 0;
};

std::optional<Lead> leadOf(Expr index, const Exprs& domain, const Measure& measure) {
  const Box whole = measure.boxOf(domain);
  const auto centreAt = [&](int k, std::int64_t position) {
    Box point = whole;
    for (Interval& side : point) side.low = side.high = side.high / 2;
    point[k] = {position, position};
    const Interval range = measure.rangeOf(unwrapped(index), point);
    return static_cast<double>(range.low + range.high) / 2;
  };
  std::optional<Lead> lead;
  std::pair<bool, double> best;
  for (const int k : passes::axesIn(index)) {
    // Measured away from the ends, where an index may be clamped.
    const std::int64_t first = whole[k].high / 3;
    const std::int64_t last = whole[k].high - first;
    if (first == last) continue;
    const double slope =
        std::abs(centreAt(k, last) - centreAt(k, first)) / static_cast<double>(last - first);
    const std::pair score{measure.usesSizes(domain[k]), slope * static_cast<double>(last)};
    if (slope == 0 || score <= best) continue;
    best = score;
    lead = {k, std::abs(slope - 1) < 0.1 ? 1 : slope};
  }
  return lead;
}

}  // namespace

std::vector<int> splitAxesOf(const Splits& splits) {
  std::vector<int> positions;
  for (int k = 0; k < std::ssize(splits); ++k) {
    if (splits[k]) positions.push_back(k);
  }
  return positions;
}

std::optional<int> wholeAxis(Grid scatter, int dimension) {
  const Expr index = scatter->indexes[dimension];
  if (index.op() != Op::Axis || scatter->extents[index->axis()] != scatter->sizes[dimension]) {
    return std::nullopt;
  }
  // A diagonal does not cover its grid.
  if (std::ranges::count(scatter->indexes, index) > 1) return std::nullopt;
  return index->axis();
}

SplitAxes::SplitAxes(const Graph& graph, const ChunkedDimensions& chunked, const Measure& measure)
    : chunked_(chunked), measure_(measure) {
  const LoopScopes& scopes = measure.scopes();
  for (const Grid grid : scopes.grids()) {
    Found& found = grids_[grid] = {Splits(grid->sizes.size()), Splits(grid->domain().size())};
    if (grid->kind != GridKind::Input) continue;
    for (int d = 0; d < std::ssize(chunked[grid->position]); ++d) {
      if (chunked[grid->position][d]) found.dimensions[d] = {grid->position, d};
    }
  }
  for (int position = 0; position < std::ssize(chunked); ++position) {
    for (int d = 0; d < std::ssize(chunked[position]); ++d) {
      if (!chunked[position][d]) continue;
      sizes_.emplace_back(graph.arguments[position].grid->sizes[d], Split{position, d});
    }
  }
  // What a loop carries is split if any iteration leaves it so.
  while (std::exchange(changed_, false)) {
    for (const Grid grid : scopes.grids()) visitGrid(grid);
  }
  for (const Grid grid : scopes.grids()) {
    const auto split = [&](Grid operand) { return isSplit(operand); };
    if (!isSplit(grid) && std::ranges::none_of(operandsOf(grid), split)) continue;
    controls_.insert(scopes.loopsOf(grid).begin(), scopes.loopsOf(grid).end());
    if (grid->control != nullptr) controls_.insert(grid->control);
  }
}

void SplitAxes::visitGrid(Grid grid) {
  if (const Control* control = grid->control) {
    // All that it carries, since a result that nobody uses is not visited.
    for (std::size_t k = 0; k < control->carried.size(); ++k) {
      adopt(control->carried[k], control->initial[k]);
      adopt(control->carried[k], control->next[k]);
    }
    for (const Grids* list : {&control->carried, &control->ifTrue, &control->ifFalse}) {
      if (!list->empty()) adopt(grid, (*list)[grid->position]);
    }
  }
  if (!grid->body) return;
  for (const Expr read : passes::readsIn(expressionsOf(grid))) {
    const Splits& splits = ofGrid(read->grid());
    for (const int d : splitAxesOf(splits)) {
      follow(read->indexes()[d], read->grid()->sizes[d], splits[d], grid);
    }
  }
  Found& found = grids_.at(grid);
  if (grid->kind != GridKind::Scatter) {
    for (int d = 0; d < grid->rank(); ++d) adopt(found.dimensions[d], found.domain[d]);
    return;
  }
  adopt(grid, grid->base);
  for (int d = 0; d < grid->rank(); ++d) {
    if (grid->indexes[d]->has(kRead)) continue;
    if (const auto k = wholeAxis(grid, d)) adopt(found.domain[*k], found.dimensions[d]);
    if (const auto lead = leadOf(grid->indexes[d], grid->extents, measure_)) {
      Split split = found.domain[lead->axis];
      split.scale /= lead->slope;
      adopt(found.dimensions[d], split);
    }
  }
}

void SplitAxes::follow(Expr index, Expr size, Split split, Grid reader) {
  const Exprs domain = reader->domain();
  const std::optional<Lead> lead = leadOf(index, domain, measure_);
  // A few elements are fetched, not shared out.
  if (!lead || (measure_.isNear(domain[lead->axis]) && !measure_.isNear(size))) return;
  split.scale *= lead->slope;
  adopt(grids_.at(reader).domain[lead->axis], split);
}

void SplitAxes::adopt(Split& split, Split from) {
  if (split || !from) return;
  split = from;
  changed_ = true;
}

void SplitAxes::adopt(Grid grid, Grid from) {
  for (int d = 0; d < grid->rank(); ++d) adopt(grids_.at(grid).dimensions[d], ofGrid(from)[d]);
}

bool SplitAxes::combines(Grid grid) const {
  std::vector<int> left = splitAxesOf(ofDomain(grid));
  for (int d = 0; d < grid->rank(); ++d) {
    std::erase(left, grid->kind == GridKind::Scatter ? wholeAxis(grid, d).value_or(-1) : d);
  }
  return !left.empty();
}

bool SplitAxes::isSlight(Grid grid) const {
  const auto isLong = [&](Expr size) { return size != 1; };
  return std::ranges::all_of(ofGrid(grid), [&](Split split) {
    return !split ||
           std::ranges::count_if(grid->sizes, isLong) < std::ssize(chunked_[split.argument]);
  });
}

Splits SplitAxes::bySizes(Grid grid) const {
  Splits splits(grid->sizes.size());
  for (int d = 0; d < grid->rank(); ++d) {
    const auto same = std::ranges::find(sizes_, grid->sizes[d], &std::pair<Expr, Split>::first);
    if (same != sizes_.end() && !measure_.isNear(grid->sizes[d])) splits[d] = same->second;
  }
  return splits;
}

}  // namespace gridfuse::partition
