#include "passes/simplify/overwriting.hpp"

#include <algorithm>

#include "ir/loop_scopes.hpp"
#include "passes/indexing.hpp"
#include "passes/loops.hpp"
#include "passes/simplify/updates.hpp"

namespace gridfuse::passes {
namespace {

Expr whole(Grid grid) { return read(grid, axes(grid->rank())); }

Grid negated(Grid grid) {
  const Grid map = makeMap(grid->sizes, -whole(grid), grid->location);
  map->name = grid->name;
  return map;
}

/// The carried grid, perhaps updated, that `next` only negates; or null.
Grid negatedIn(Grid next) {
  if (next->kind != GridKind::Map || !isFloat(next->type) || next->body.op() != Op::Neg)
    return nullptr;
  const Expr value = next->body.operand(0);
  if (value.op() != Op::Read) return nullptr;
  const Grid source = value->grid();
  const bool isState = firstVersionOf(source)->kind == GridKind::Carried;
  return isState && source->sizes == next->sizes && value == whole(source) ? source : nullptr;
}

/// Who reads what in one loop's body.
class Body {
 public:
  explicit Body(const Control& loop) : loop_(loop), grids_(loop.carried) {
    varying_.insert(grids_.begin(), grids_.end());
    for (const Grid grid : reachable(loop.next, firstIdOf(loop))) {
      for (const Grid operand : operandsOf(grid)) {
        if (!varying_.contains(operand)) continue;
        readers_[operand].push_back(grid);
        if (varying_.insert(grid).second) grids_.push_back(grid);
      }
    }
  }

  /// A reduction or an inner loop would lose more fusion to updates than they save.
  [[nodiscard]] bool isStencil() const {
    bool shifts = false;
    for (const Grid grid : grids_) {
      if (grid->kind == GridKind::Reduce || grid->kind == GridKind::Result) return false;
      if (grid->kind != GridKind::Map || largeAxes(grid->sizes).size() < 2) continue;
      for (const Expr read : readsIn(grid->body)) {
        shifts |= varying_.contains(read->grid()) && read->grid()->rank() == grid->rank() &&
                  offsetsOf(read).value_or(Exprs(grid->rank(), 0)) != Exprs(grid->rank(), 0);
      }
    }
    return shifts;
  }

  /// The carried grid that `map` can be written over, or null.
  [[nodiscard]] Grid spentBy(Grid map) const {
    // A stencil that reads it could no longer be in the same walk.
    const auto updatesIt = [&](Grid reader) { return reader->base == map; };
    if (map->kind != GridKind::Map || largeAxes(map->sizes).size() < 2 ||
        (readers_.contains(map) && std::ranges::none_of(readers_.at(map), updatesIt))) {
      return nullptr;
    }
    for (const Grid carried : loop_.carried) {
      int budget = kMostPaths;
      if (carried->type == map->type && carried->sizes == map->sizes &&
          leadsOnlyTo(carried, map, Exprs(map->rank(), 0), budget)) {
        return carried;
      }
    }
    return nullptr;
  }

 private:
  static constexpr int kMostPaths = 64;

  /// If each index is its own axis plus a constant.
  static std::optional<Exprs> offsetsOf(Expr read) {
    Exprs offsets;
    for (const Expr index : read->indexes()) {
      offsets.push_back(index - axis(static_cast<int>(offsets.size())));
      if (!offsets.back().asInt()) return std::nullopt;
    }
    return offsets;
  }

  /// Whether every use of `grid` ends in `target`, with offsets that add up to nothing.
  bool leadsOnlyTo(Grid grid, Grid target, const Exprs& offsets, int& budget) const {
    if (grid == target) return offsets == Exprs(offsets.size(), 0);
    if (--budget < 0 || std::ranges::count(loop_.next, grid) > 0 || !readers_.contains(grid))
      return false;
    for (const Grid reader : readers_.at(grid)) {
      if (reader->kind != GridKind::Map || reader->rank() != grid->rank()) return false;
      for (const Expr read : readsIn(reader->body)) {
        if (read->grid() != grid) continue;
        std::optional<Exprs> further = offsetsOf(read);
        if (!further) return false;
        for (std::size_t d = 0; d < offsets.size(); ++d) (*further)[d] = (*further)[d] + offsets[d];
        if (!leadsOnlyTo(reader, target, *further, budget)) return false;
      }
    }
    return true;
  }

  const Control& loop_;
  Grids grids_;  ///< those that depend on what is carried
  std::unordered_set<Grid> varying_;
  std::unordered_map<Grid, Grids> readers_;
};

}  // namespace

Grids overwriteCarried(const Control& loop) {
  const Body body(loop);
  if (!body.isStencil()) return loop.results;
  Control copy = blankLoop(loop, loop.initial, loop.count);
  std::unordered_map<Grid, Grid> bases;
  GraphRewriter rewrite([&](Grid old, Grid map) {
    if (!bases.contains(old)) return map;
    return makeScatter(Write::Distinct, bases.at(old), map->sizes, axes(map->rank()), map->body,
                       boolean(true), map->location);
  });
  Grids state = copy.carried;
  copy.next = loop.next;
  for (std::size_t k = 0; k < loop.carried.size(); ++k) {
    const Grid source = negatedIn(loop.next[k]);
    if (source == nullptr) continue;
    state[k] = negated(copy.carried[k]);
    copy.initial[k] = negated(loop.initial[k]);
    copy.next[k] = source;
  }
  skipInvariants(rewrite, loop);
  enterIteration(rewrite, loop, copy.counter, state);
  for (const Grid next : loop.next) {
    const Grid map = firstVersionOf(next);
    const Grid spent = negatedIn(next) == nullptr ? body.spentBy(map) : nullptr;
    if (spent != nullptr)
      bases[map] = copy.carried[std::ranges::find(loop.carried, spent) - loop.carried.begin()];
  }
  if (bases.empty()) return loop.results;
  copy.next = rewrite(copy.next);
  Grids results = makeControl(std::move(copy))->results;
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (negatedIn(loop.next[k]) != nullptr) results[k] = negated(results[k]);
  }
  return results;
}

}  // namespace gridfuse::passes
