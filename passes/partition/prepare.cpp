#include "passes/partition/prepare.hpp"

#include <algorithm>
#include <map>

#include "ir/polynomial.hpp"
#include "passes/gradient/gradient.hpp"
#include "passes/indexing.hpp"
#include "passes/intervals.hpp"
#include "passes/simplify/prune.hpp"
#include "passes/simplify/simplify.hpp"

namespace gridfuse::partition {
namespace {

using passes::axesIn;
using passes::readsIn;

/// A map, reduction or scatter with `rewrite` applied to all that its points compute.
GridNode withPoints(GridNode node, const std::function<Expr(Expr)>& rewrite) {
  node.body = rewrite(node.body);
  if (node.mask) node.mask = rewrite(node.mask);
  for (Expr& index : node.indexes) index = rewrite(index);
  return node;
}

/// Inlines the reads of maps that `picks`, and those that this uncovers.
Expr inlined(Expr expr, const std::function<bool(Expr read)>& picks) {
  Rewriter rewriter(
      [&](Expr node) {
        const bool isMap = node.op() == Op::Read && node->grid()->kind == GridKind::Map;
        return isMap && picks(node) ? rewriter(inlineRead(node)) : node;
      },
      kRead);
  return rewriter(expr);
}

/// A read at `[k // inner, k % inner]`.
struct FlatAxis {
  int position;
  Expr outer, inner;
};

std::optional<FlatAxis> findFlatAxis(const GridNode& node) {
  for (const Expr read : readsIn(expressionsOf(&node))) {
    for (const Expr index : read->indexes()) {
      if (index.op() != Op::Mod || index.operand(0).op() != Op::Axis) continue;
      const Expr flat = index.operand(0);
      const Division whole = divideTerms(node.domain()[flat->axis()], index.operand(1));
      if (whole.remainder == 0 &&
          std::ranges::count_if(read->indexes(), [&](Expr e) { return uses(e, flat); }) > 1) {
        return FlatAxis{flat->axis(), whole.quotient, index.operand(1)};
      }
    }
  }
  return std::nullopt;
}

/// A flat grid becomes a view of one with both axes, so its readers are unflattened in turn.
Grid unflattened(GridNode node, const Facts& facts) {
  node = withPoints(node, facts.inside(node.domain()).simplifier());
  const std::optional<FlatAxis> flat = findFlatAxis(node);
  if (!flat) return makeGrid(std::move(node));
  const int k = flat->position;
  Exprs point = axes(static_cast<int>(node.domain().size()) + 1);
  point[k] = axis(k) * flat->inner + axis(k + 1);
  point.erase(point.begin() + k + 1);
  GridNode apart = withPoints(node, axisRewriter(point));
  const int own = node.kind == GridKind::Scatter ? 0 : node.rank();
  Exprs& extents = k < own ? apart.sizes : apart.extents;
  const auto place = extents.begin() + (k < own ? k : k - own);
  *place = flat->inner;
  extents.insert(place, flat->outer);
  const Grid grid = unflattened(std::move(apart), facts);
  if (k >= own) return grid;
  Exprs indexes = axes(own);
  indexes[k] = mod(axis(k), flat->inner);
  indexes.insert(indexes.begin() + k, floorDiv(axis(k), flat->inner));
  return makeMap(node.sizes, read(grid, indexes), node.location);
}

Graph withoutViews(const Graph& graph) {
  return GraphRewriter([&](Grid /*old*/, Grid grid) {
    if (!grid->body) return grid;
    const auto isView = [](Expr read) { return passes::isView(read->grid()); };
    GridNode node = withPoints(*grid, [&](Expr expr) { return inlined(expr, isView); });
    return passes::isView(&node)
               ? makeGrid(withPoints(node, graph.facts.inside(node.sizes).simplifier()))
               : unflattened(std::move(node), graph.facts);
  })(graph);
}

/// As Write::Add does.
Expr added(Expr a, Expr b) { return a.type() == Type::Bool ? a | b : a + b; }

/// A scatter into a box, with any steps, as a map over its whole grid. Null if it is another kind.
Grid asMap(Grid scatter) {
  if (scatter->write == Write::Max) return nullptr;
  Exprs point(scatter->extents.size());
  Expr inside = boolean(true);
  for (int d = 0; d < scatter->rank(); ++d) {
    const Expr index = scatter->indexes[d];
    const std::vector<int> used = axesIn(index);
    if (used.empty()) {
      inside = inside & eq(axis(d), index);
      continue;
    }
    const int k = used.front();
    const std::optional<Linear> line = linearIn(index, axis(k));
    if (used.size() > 1 || point[k] || !line || !line->slope.asInt()) return nullptr;
    const std::int64_t step = std::abs(*line->slope.asInt());
    const Expr distance = (axis(d) - line->rest) * (line->slope == step ? 1 : -1);
    point[k] = floorDiv(distance, step);
    inside = inside & inRange(distance, step * scatter->extents[k]) & eq(mod(distance, step), 0);
  }
  for (std::size_t k = 0; k < point.size(); ++k) {
    if (!point[k] && scatter->extents[k] != 1) return nullptr;
    if (!point[k]) point[k] = 0;
  }
  const auto at = [&](Expr expr) {
    const Expr value = read(makeMap(scatter->extents, expr), point, inside);
    return value.op() == Op::Read ? inlineRead(value) : value;
  };
  if (!scatter->mask.isTrue()) inside = at(scatter->mask);
  const Expr old = read(scatter->base, axes(scatter->rank()));
  const Expr value =
      scatter->write == Write::Add ? added(old, at(scatter->body)) : at(scatter->body);
  return makeMap(scatter->sizes, select(inside, value, old), scatter->location);
}

/// The axes that `mask` holds at one position, and those positions.
std::map<int, Expr> pinsOf(Expr mask, const Exprs& domain) {
  std::map<int, Bounds> bounds;
  for (const Expr part : conjuncts(mask)) {
    const Op op = part.op();
    const std::vector<int> used = axesIn(part);
    if ((op != Op::Lt && op != Op::Le && op != Op::Eq) || used.size() != 1 || part->has(kRead) ||
        part.operand(0).type() != Type::I64) {
      continue;
    }
    const int k = used.front();
    const auto line = linearIn(passes::gapOf(part), axis(k));
    if (!line || (line->slope != 1 && line->slope != -1)) continue;
    Bounds& side = bounds.try_emplace(k, Bounds{0, domain[k] - 1}).first->second;
    if (side.low == side.high) continue;
    if (op == Op::Eq || line->slope == 1) side.low = -line->slope * line->rest;
    if (op == Op::Eq || line->slope == -1) side.high = -line->slope * line->rest;
  }
  std::map<int, Expr> pins;
  for (const auto& [k, side] : bounds) {
    if (side.low == side.high) pins[k] = side.low;
  }
  return pins;
}

class Exposer {
 public:
  Exposer(const Graph& graph, const ChunkedDimensions& chunked)
      : measure_(graph), splits_(graph, chunked, measure_) {}

  Graph run(const Graph& graph) {
    GraphRewriter rewriter([&](Grid old, Grid rebuilt) {
      const Grid exposed = measure_.scopes().contains(old) ? expose(old) : nullptr;
      if (exposed == nullptr) return rebuilt;
      exposed->name = old->name;
      return rewriter(exposed);
    });
    return rewriter(graph);
  }

 private:
  /// In terms of the old operands; null if it stays as it is.
  Grid expose(Grid grid) {
    if (const Control* branch = grid->control; branch != nullptr) {
      if (branch->kind != ControlKind::Branch || !splits_.involves(branch)) return nullptr;
      const auto arm = [&](const Grids& arms) {
        return read(arms[grid->position], axes(grid->rank()));
      };
      return makeMap(grid->sizes,
                     select(branch->condition, arm(branch->ifTrue), arm(branch->ifFalse)),
                     grid->location);
    }
    if (!grid->body) return nullptr;
    const std::size_t splitCount = splitAxesOf(splits_.ofGrid(grid)).size();
    if (grid->kind != GridKind::Scatter) return withExposedReads(grid, splitCount);
    const auto isCutAcross = [&](int d) { return !wholeAxis(grid, d); };
    if (std::ranges::any_of(splitAxesOf(splits_.ofGrid(grid)), isCutAcross)) {
      if (const Grid map = asMap(grid)) return withExposedReads(map, splitCount);
    }
    if (!splits_.combines(grid) || grid->write != Write::Add) return withExposedReads(grid, 0);
    // Each chunk adds its terms to zeros, so that the base counts once.
    GridNode terms = *withExposedReads(grid, 0);
    terms.base = makeMap(grid->sizes, constant(grid->type, 0), grid->location);
    const Exprs all = axes(grid->rank());
    return makeMap(grid->sizes, added(read(grid->base, all), read(makeGrid(std::move(terms)), all)),
                   grid->location);
  }

  Grid withExposedReads(Grid grid, std::size_t splitCount) {
    const Exprs domain = grid->domain();
    // A border is computed where it is written, from the elements beside it.
    const auto isBorder = [&](Expr read) {
      return splitAxesOf(splits_.ofGrid(read->grid())).size() < splitCount &&
             read->mask()->has(kAxis);
    };
    Rewriter exposeIndexes(
        [&](Expr node) { return node.op() == Op::Read ? withExposedIndexes(node, domain) : node; },
        kRead);
    return makeGrid(
        withPoints(*grid, [&](Expr expr) { return exposeIndexes(inlined(expr, isBorder)); }));
  }

  Expr withExposedIndexes(Expr access, const Exprs& domain) {
    const Grid source = access->grid();
    Exprs indexes(access->indexes().begin(), access->indexes().end());
    const std::map<int, Expr> pins = pinsOf(access->mask(), domain);
    for (const int d : splitAxesOf(splits_.ofGrid(source))) {
      Expr& index = indexes[d];
      index = inlined(index, [](Expr /*read*/) { return true; });
      const Expr size = source->sizes[d];
      const std::optional<int> shifted = passes::shiftedAxis(index);
      const bool isPinned = !index->has(kAxis) && pins.contains(d);
      if (!isPinned && (!shifted || !access->mask()->has(kAxis))) continue;
      const int k = isPinned ? d : *shifted;
      const Expr offset = index - (isPinned ? pins.at(d) : axis(k));
      if (!measure_.isNear(size - domain[k])) continue;
      // What one end takes from the other is beside it, as on a ring.
      for (const int turns : {-1, 1, 0}) {
        const Expr near = offset + turns * size;
        if (measure_.isNear(near)) index = turns == 0 ? axis(k) + near : mod(axis(k) + near, size);
      }
    }
    return read(source, indexes, access->mask());
  }

  Measure measure_;
  SplitAxes splits_;
};

}  // namespace

Graph prepare(const Graph& graph, const ChunkedDimensions& chunked) {
  passes::Context context{Machine{}, graph.facts, passes::Choices(0)};
  const Graph plain =
      withoutViews(passes::pruneControls(passes::simplify(expandGradients(graph), context)));
  return Exposer(plain, chunked).run(plain);
}

}  // namespace gridfuse::partition
