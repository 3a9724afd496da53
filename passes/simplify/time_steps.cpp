#include "passes/simplify/time_steps.hpp"

#include <algorithm>

#include "passes/borders.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/simplify/overwriting.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kShortPass = 3;
constexpr int kCachedBytes = 16 << 20;

/// The offsets at which a grid depends on the carried ones, along each large axis.
using Reach = std::vector<Interval>;

std::vector<int> largeAxes(Grid grid) {
  std::vector<int> large;
  for (int d = 0; d < grid->rank(); ++d) {
    if (!isSmall(grid->sizes[d])) large.push_back(d);
  }
  return large;
}

/// Whether all that a loop does with a carried grid is to fill a slab in each step, as with a tape.
bool isRecord(const Control& loop, std::size_t k) {
  const Grid next = loop.next[k];
  if (next->base != loop.carried[k] || next->write != Write::Distinct || !next->mask.isTrue() ||
      next->rank() == 0 || next->indexes[0]->has(kAxis | kRead) ||
      Exprs(next->indexes.begin() + 1, next->indexes.end()) !=
          axes(static_cast<int>(next->extents.size()))) {
    return false;
  }
  const auto usesIt = [&](Grid grid) {
    const Grids used = grid == next ? gridsReadBy(expressionsOf(grid)) : operandsOf(grid);
    return std::ranges::count(used, next) + std::ranges::count(used, next->base) > 0;
  };
  return std::ranges::count(loop.next, next->base) == 0 &&
         std::ranges::count(loop.next, next) == 1 &&
         std::ranges::none_of(reachable(loop.next, next->base->id), usesIt);
}

/// Measures one step of a loop, if it is a stencil.
class Stencil {
 public:
  explicit Stencil(const Control& loop) {
    Grids state;
    Grids roots;
    for (std::size_t k = 0; k < loop.carried.size(); ++k) {
      const Grid next = loop.next[k];
      const bool isLog = isRecord(loop, k);
      if (!isLog) state.push_back(loop.carried[k]);
      movesSlabs_ |= isLog;
      roots.push_back(isLog ? makeMap(next->extents, next->body) : next);
    }
    for (const Grid carried : state) {
      rank_ = std::max(rank_, largeAxes(carried).size());
      bytesPerPoint_ += bytesOf(carried->type);
      bytes_ = bytes_ + product(carried->sizes) * bytesOf(carried->type);
    }
    for (const Grid carried : state) reach_[carried] = Reach(rank_, {0, 0});
    for (const Grid grid : reachable(roots)) valid_ = valid_ && add(grid, loop.counter);
    for (const Grid next : loop.next) {
      if (!reach_.contains(next)) continue;
      for (const Interval offsets : reach_[next])
        halo_ = std::max(halo_, offsets.high - offsets.low);
    }
  }

  /// More steps save more traffic, but widen the halo that neighbouring tiles both compute.
  [[nodiscard]] int stepsPerPass() const {
    if (!valid_ || halo_ == 0 || rank_ > 3) return 1;
    const double haloBudget = rank_ == 3 ? 8 : 16;
    // Past this, arithmetic costs far more than the traffic that is left.
    const double worthwhile = 12 * kByteCost * bytesPerPoint_ / std::max(cost_, 1.0);
    return static_cast<int>(std::min({8.0, haloBudget / static_cast<double>(halo_), worthwhile}));
  }

  /// On a CPU whose cache holds the state, a pass saves no traffic. If each step also moves a slab,
  /// as of a tape, it would only turn one stream from memory into many.
  [[nodiscard]] Expr prefersSingleSteps() const {
    return movesSlabs_ && !bytes_->has(kRead) ? le(bytes_, kCachedBytes) : boolean(false);
  }

 private:
  bool add(Grid grid, Expr counter) {
    for (const Expr read : grid->body ? readsIn(grid->body) : Exprs()) {
      movesSlabs_ |= uses(read, counter) && read->grid()->rank() > grid->rank() &&
                     largeAxes(grid).size() == rank_;
    }
    if (reach_.contains(grid)) return largeAxes(grid).size() == rank_;
    const auto varies = [&](Grid operand) { return reach_.contains(operand); };
    if (!std::ranges::any_of(operandsOf(grid), varies)) return true;
    const std::vector<int> large = largeAxes(grid);
    if (grid->kind != GridKind::Map || large.size() != rank_ || grid->body->has(kCheck) ||
        std::ranges::any_of(grid->sizes, [&](Expr size) { return uses(size, counter); })) {
      return false;
    }
    Reach reach(rank_, {INT32_MAX, INT32_MIN});
    for (const Expr read : readsIn(grid->body)) {
      if (!varies(read->grid())) continue;
      const std::vector<int> source = largeAxes(read->grid());
      for (std::size_t k = 0; k < rank_; ++k) {
        const auto offset =
            (interiorIndex(read->indexes()[source[k]], grid->sizes) - axis(large[k])).asInt();
        if (!offset) return false;
        const Interval further = reach_[read->grid()][k];
        reach[k] = {std::min(reach[k].low, further.low + *offset),
                    std::max(reach[k].high, further.high + *offset)};
      }
    }
    if (!isView(grid))
      cost_ +=
          costOf(std::span(&grid->body, 1)) - static_cast<double>(readsIn(grid->body).size()) + 0.5;
    reach_[grid] = std::move(reach);
    return true;
  }

  std::unordered_map<Grid, Reach> reach_;
  std::size_t rank_ = 0;
  std::int64_t halo_ = 0;
  double bytesPerPoint_ = 0;
  double cost_ = 0;
  Expr bytes_ = 0;
  bool movesSlabs_ = false;
  bool valid_ = true;
};

/// `count` iterations of `steps` steps each, the first of which has the number `first`.
const Control* repeat(const Control& loop, const Grids& initial, Expr first, Expr count,
                      int steps) {
  Control copy{.location = loop.location,
               .counter = makeCounter(loop.counter->symbol().name),
               .count = count,
               .initial = initial,
               .condition = boolean(true)};
  for (const Grid grid : initial) copy.carried.push_back(makeCarried(grid, loop.location));
  copy.next = copy.carried;
  for (int step = 0; step < steps; ++step) {
    GraphRewriter rewriter;
    rewriter.replace(loop.counter, first + copy.counter * steps + step);
    for (std::size_t k = 0; k < initial.size(); ++k)
      rewriter.replace(loop.carried[k], copy.next[k]);
    copy.next = rewriter(loop.next);
  }
  return makeControl(std::move(copy));
}

Grids unrolled(const Control* loop, Context& context) {
  const Stencil stencil(*loop);
  int steps = stencil.stepsPerPass();
  if (steps > 1) steps = context.choices.pick(steps, {1, 2, 3});
  steps = static_cast<int>(std::min<std::int64_t>(steps, loop->count.asInt().value_or(steps)));
  if (steps <= 1) return context.machine.isGpu() ? loop->results : overwriteCarried(*loop);
  std::vector lengths{steps, 1};
  // On a GPU a single step takes nearly as long as a pass, and a kernel costs nothing until it
  // runs.
  if (context.machine.isGpu() && steps > kShortPass + 1)
    lengths.insert(lengths.begin() + 1, kShortPass);
  const Expr isCached = context.machine.isGpu()
                            ? boolean(false)
                            : context.choices.pick(stencil.prefersSingleSteps(), {boolean(false)});
  Grids state = loop->initial;
  Expr done = 0;
  Expr left = loop->count;
  for (const int length : lengths) {
    const Expr passes = length == 1 ? left : select(isCached, 0, floorDiv(left, length));
    if (passes != 0) {
      const Control* part = repeat(*loop, state, done, passes, length);
      state = length == 1 && !isCached.isFalse() ? overwriteCarried(*part) : part->results;
    }
    done = done + passes * length;
    left = select(isCached, left, mod(left, length));
  }
  return state;
}

bool isCounted(Grid grid) {
  const Control* loop = grid->control;
  return loop != nullptr && loop->kind == ControlKind::Loop && loop->count &&
         loop->condition.isTrue();
}

}  // namespace

Graph unrollTimeSteps(const Graph& graph, Context& context) {
  if (std::ranges::none_of(reachable(graph.roots()), isCounted)) return graph;
  std::unordered_map<const Control*, Grids> replacements;
  return GraphRewriter([&](Grid /*old*/, Grid grid) {
    if (!isCounted(grid)) return grid;
    Grids& replacement = replacements[grid->control];
    if (replacement.empty()) replacement = unrolled(grid->control, context);
    return replacement[grid->position];
  })(graph);
}

}  // namespace gridfuse::passes
