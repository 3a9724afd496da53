#include "passes/simplify/simplify.hpp"

#include <algorithm>
#include <map>

#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/loops.hpp"
#include "passes/simplify/long_sums.hpp"
#include "passes/simplify/updates.hpp"
#include "passes/unset.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kMaxWrittenOutTerms = 4;
constexpr int kMaxWrittenOutWindow = 32;
constexpr int kLongestPickedAxis = 256;
// Thin updates in one map, each of which costs a test at every point.
constexpr int kMaxBorders = 6;

Grid named(Grid grid, Grid like) {
  if (grid->name.empty()) grid->name = like->name;
  return grid;
}

/// Whether each reduced axis slides along an axis of the result, and no term is shared among many
/// results, which a register tile would serve better.
bool isPlainWindow(Grid reduce) {
  std::vector<bool> slides(reduce->extents.size());
  for (const Expr read : readsIn(reduce->body)) {
    bool isWindow = false;
    for (const Expr index : read->indexes()) {
      const std::vector<int> used = axesIn(index);
      if (used.size() < 2 || used.front() >= reduce->rank()) continue;
      for (const int k : used) {
        if (k >= reduce->rank()) isWindow = slides[k - reduce->rank()] = true;
      }
    }
    for (int k = 0; isWindow && k < reduce->rank(); ++k) {
      if (reduce->sizes[k] != 1 && !uses(read, axis(k))) return false;
    }
  }
  for (std::size_t k = 0; k < slides.size(); ++k) {
    if (!slides[k] && reduce->extents[k] != 1) return false;
  }
  return true;
}

/// A sum whose filter keeps one place of a short axis, as the gradient of a `stack` does, without
/// that axis.
Grid withoutPickedAxis(Grid reduce) {
  const Expr body = reduce->body;
  if (body.op() != Op::Select || body.operand(2) != identityOf(reduce->combine, reduce->type) ||
      body->has(kCheck))
    return reduce;
  for (int k = 0; k < std::ssize(reduce->extents); ++k) {
    const int d = reduce->rank() + k;
    Expr filter = boolean(true);
    for (const Expr part : conjuncts(body.operand(0))) {
      if (!part->has(kRead | kSymbol) && axesIn(part) == std::vector{d}) filter = filter & part;
    }
    const std::int64_t extent = reduce->extents[k].asInt().value_or(0);
    if (filter.isTrue() || extent < 2 || extent > kLongestPickedAxis) continue;
    Exprs kept;
    for (int place = 0; place < extent; ++place) {
      if (!substitute(filter, {{axis(d), place}}).isFalse()) kept.emplace_back(place);
    }
    if (kept.size() != 1) continue;
    Exprs extents = reduce->extents;
    extents[k] = 1;
    return withoutPickedAxis(
        named(makeReduce(reduce->combine, reduce->sizes, extents,
                         substitute(body, {{axis(d), kept[0]}}), reduce->location),
              reduce));
  }
  return reduce;
}

Grid writeOutReduction(Grid reduce) {
  if (!std::ranges::all_of(reduce->extents, [](Expr e) { return e.asInt().has_value(); }))
    return reduce;
  const double terms = nominalPoints(reduce->extents);
  if (terms > kMaxWrittenOutWindow || (terms > kMaxWrittenOutTerms && !isPlainWindow(reduce))) {
    return reduce;
  }
  std::vector<int> extents;
  for (const Expr extent : reduce->extents) extents.push_back(static_cast<int>(*extent.asInt()));
  const bool fused = reduce->combine == Op::Add && isContraction(reduce->body);
  // Each row of a window is summed apart, so that neighbouring windows share those sums.
  Expr total;
  Expr row;
  for (const std::vector<int>& point : pointsOf(extents)) {
    Rewriter at =
        axisRewriter(concatenated(axes(reduce->rank()), Exprs(point.begin(), point.end())));
    if (fused) {
      total = apply(Op::Fma, {at(reduce->body.operand(0)), at(reduce->body.operand(1)),
                              total ? total : constant(reduce->type, 0)});
      continue;
    }
    row = row ? apply(reduce->combine, {row, at(reduce->body)}) : at(reduce->body);
    if (!point.empty() && point.back() + 1 < extents.back()) continue;
    total = total ? apply(reduce->combine, {total, row}) : row;
    row = {};
  }
  if (!total) total = identityOf(reduce->combine, reduce->type);
  return named(makeMap(reduce->sizes, total, reduce->location), reduce);
}

/// Whether the value that an update writes is made from its own base.
bool readsItsBase(Grid update) {
  std::unordered_set<Grid> seen;
  for (Grids pending = gridsReadBy(std::span(&update->body, 1)); !pending.empty();) {
    const Grid grid = pending.back();
    pending.pop_back();
    if (grid == update->base) return true;
    if (grid->id > update->base->id && seen.insert(grid).second)
      std::ranges::copy(operandsOf(grid), std::back_inserter(pending));
  }
  return false;
}

/// Leaves Write::Last only where the device can keep the order of the points.
Grid resolveCollisions(Grid scatter, const Machine& machine) {
  if (scatter->write != Write::Last) return scatter;
  const std::size_t colliding = collidingAxes(scatter->indexes, scatter->extents).size();
  if (colliding == 1 && !machine.isGpu()) return scatter;
  GridNode distinct = *scatter;
  distinct.write = Write::Distinct;
  if (colliding > 0) distinct.mask = winningPoints(scatter);
  return makeGrid(std::move(distinct));
}

Grid copiedGrid(Grid map) {
  if (map->body.op() != Op::Read || !map->body->mask().isTrue()) return nullptr;
  const Grid source = map->body->grid();
  if (source->sizes != map->sizes) return nullptr;
  for (int d = 0; d < map->rank(); ++d) {
    if (map->body->indexes()[d] != axis(d) && map->sizes[d] != 1) return nullptr;
  }
  return source;
}

/// Makes the loop carry its condition, worked out at the end of the iteration before.
const Control* rotate(const Control* loop) {
  const auto isCarried = [&](Grid grid) { return std::ranges::count(loop->carried, grid) > 0; };
  if (std::ranges::all_of(gridsReadBy(std::span(&loop->condition, 1)), isCarried)) return loop;
  const auto conditionAt = [&](const Grids& state, Expr counter) {
    GraphRewriter rewriter;
    enterIteration(rewriter, *loop, counter, state);
    const Expr reached = loop->count ? lt(counter, loop->count) : boolean(true);
    return makeMap({}, underMask(rewriter(loop->condition), reached), loop->location);
  };
  Control rotated = *loop;
  rotated.initial.push_back(conditionAt(loop->initial, 0));
  rotated.carried.push_back(makeCarried(rotated.initial.back(), loop->location));
  rotated.next.push_back(conditionAt(loop->next, loop->counter + 1));
  rotated.condition = read(rotated.carried.back());
  return makeControl(std::move(rotated));
}

class Simplifier {
 public:
  explicit Simplifier(Context& context) : context_(context) {}

  Graph run(const Graph& graph) {
    GraphRewriter rewriter([this](Grid /*old*/, Grid grid) { return simplify(grid); });
    rewriter.onEntering([&](const Control& loop) {
      // What the loop hands on unchanged is an invariant. Its `next` grids are still the old ones.
      for (std::size_t k = 0; k < loop.next.size(); ++k) {
        if (loop.next[k]->kind == GridKind::Carried && rewriter(loop.next[k]) == loop.carried[k])
          rewriter.replace(loop.next[k], loop.initial[k]);
      }
      if (loop.count) facts_.assume(lt(loop.counter, loop.count));
      simplifySize_ = facts_.simplifier();
    });
    return rewriter(graph);
  }

 private:
  Grid simplify(Grid grid) {
    if (grid->kind == GridKind::Carried) return grid;
    if (grid->kind == GridKind::Result) return simplifyResult(grid);
    grid = withSimpleSizes(grid);
    if (grid->kind == GridKind::Reduce) grid = writeOutReduction(withoutPickedAxis(grid));
    if (grid->kind == GridKind::Reduce)
      grid = named(separateStridedSum(grid, facts_, context_.choices), grid);
    if (grid->kind == GridKind::Reduce) grid = named(separateProducts(grid), grid);
    if (grid->kind == GridKind::Scatter)
      grid = simplifyUpdate(resolveCollisions(grid, context_.machine));
    if (grid->kind == GridKind::Map) {
      if (const Grid source = copiedGrid(grid)) return named(source, grid);
    }
    return grid->kind == GridKind::Input || isUnset(grid) ? grid : named(unique(grid), grid);
  }

  /// A thin update stays one, to be done in place, unless its base is being written whole anyway.
  Grid simplifyUpdate(Grid update) {
    const int borders = bordersIn_[update->base] + 1;
    const bool joinsItsBase = update->base->kind == GridKind::Map && borders <= kMaxBorders &&
                              (copiedFrom(update) || !readsItsBase(update));
    const Grid map = isWide(update) || joinsItsBase ? updateAsMap(update) : nullptr;
    if (map == nullptr) return update;
    bordersIn_[map] = isWide(update) ? 0 : borders;
    return named(map, update);
  }

  Grid simplifyResult(Grid result) {
    const Control* control = result->control;
    const int k = result->position;
    if (control->kind == ControlKind::Branch) {
      const Expr condition = simplifySize_(control->condition);
      if (condition.isTrue() || control->ifTrue[k] == control->ifFalse[k])
        return control->ifTrue[k];
      return condition.isFalse() ? control->ifFalse[k] : result;
    }
    if (control->count == 0 || control->next[k] == control->carried[k] ||
        control->next[k] == control->initial[k])
      return control->initial[k];
    const auto [place, isNew] = rotated_.try_emplace(control);
    if (isNew) place->second = rotate(control);
    return place->second->results[k];
  }

  Grid withSimpleSizes(Grid grid) {
    GridNode node = *grid;
    for (Expr& size : node.sizes) size = simplifySize_(size);
    for (Expr& extent : node.extents) extent = simplifySize_(extent);
    if (node.base != nullptr) node.sizes = node.base->sizes;
    return node.sizes == grid->sizes && node.extents == grid->extents ? grid
                                                                      : makeGrid(std::move(node));
  }

  Grid unique(Grid grid) {
    std::vector<Bits> key = grid->values;
    for (const Expr expr : expressionsOf(grid)) key.push_back(expr->id);
    key.insert(key.end(), {static_cast<Bits>(grid->kind), static_cast<Bits>(grid->type),
                           static_cast<Bits>(grid->combine), static_cast<Bits>(grid->write),
                           grid->sizes.size(), reinterpret_cast<Bits>(grid->base)});
    return grids_.try_emplace(std::move(key), grid).first->second;
  }

  Context& context_;
  Facts facts_ = context_.facts;
  std::function<Expr(Expr)> simplifySize_ = facts_.simplifier();
  std::map<std::vector<Bits>, Grid> grids_;
  std::unordered_map<Grid, int> bordersIn_;
  std::unordered_map<const Control*, const Control*> rotated_;
};

}  // namespace

Graph simplify(const Graph& graph, Context& context) { return Simplifier(context).run(graph); }

}  // namespace gridfuse::passes
