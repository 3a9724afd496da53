#include "passes/simplify/time_steps.hpp"

#include <algorithm>

#include "ir/loop_scopes.hpp"
#include "passes/borders.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/loops.hpp"
#include "passes/simplify/overwriting.hpp"
#include "passes/simplify/thin_accesses.hpp"
#include "passes/simplify/updates.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kShortPass = 3;

/// The offsets at which a grid depends on the carried ones, along each large axis.
using Reach = std::vector<Interval>;

/// A GPU's walk only fills whole slabs.
bool canFillInWalk(Grid record, const Machine& machine) {
  if (!isKnownAhead(record->mask) || !std::ranges::all_of(record->indexes, isKnownAhead))
    return false;
  if (!record->mask.isTrue()) return !machine.isGpu();
  Exprs moving = record->indexes;
  std::erase_if(moving, [](Expr index) { return !index->has(kAxis); });
  return moving == axes(static_cast<int>(record->extents.size()));
}

/// Measures one step of a loop, if it is a stencil.
class Stencil {
 public:
  Stencil(const Control& loop, const Machine& machine) {
    Grids state;
    Grids roots;
    for (std::size_t k = 0; k < loop.carried.size(); ++k) {
      const Grid next = loop.next[k];
      const bool isLog = isRecord(loop, k) && canFillInWalk(next, machine);
      if (!isLog) state.push_back(loop.carried[k]);
      roots.push_back(isLog ? makeMap(next->extents, next->body) : next);
    }
    for (const Grid carried : state) {
      rank_ = std::max(rank_, largeAxes(carried->sizes).size());
      bytesPerPoint_ += bytesOf(carried->type);
    }
    for (const Grid carried : state) reach_[carried] = Reach(rank_, {0, 0});
    for (const Grid grid : reachable(roots, firstIdOf(loop)))
      valid_ = valid_ && add(grid, loop.counter);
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

 private:
  bool add(Grid grid, Expr counter) {
    if (reach_.contains(grid)) return largeAxes(grid->sizes).size() == rank_;
    const auto varies = [&](Grid operand) { return reach_.contains(operand); };
    if (!std::ranges::any_of(operandsOf(grid), varies)) return true;
    const std::vector<int> large = largeAxes(grid->sizes);
    if (grid->kind != GridKind::Map || large.size() != rank_ || grid->body->has(kCheck) ||
        std::ranges::any_of(grid->sizes, [&](Expr size) { return uses(size, counter); })) {
      return false;
    }
    Reach reach(rank_, {INT32_MAX, INT32_MIN});
    for (const Expr read : readsIn(grid->body)) {
      if (!varies(read->grid())) continue;
      const std::vector<int> source = largeAxes(read->grid()->sizes);
      for (std::size_t k = 0; k < rank_; ++k) {
        const auto offset =
            (interiorIndex(read->indexes()[source[k]], grid->sizes) - axis(large[k])).asInt();
        if (!offset) return false;
        const Interval further = reach_[read->grid()][k];
        reach[k] = {std::min(reach[k].low, further.low + *offset),
                    std::max(reach[k].high, further.high + *offset)};
      }
    }
    if (!isView(grid)) cost_ += operationsIn(grid->body) + 0.5;
    reach_[grid] = std::move(reach);
    return true;
  }

  std::unordered_map<Grid, Reach> reach_;
  std::size_t rank_ = 0;
  std::int64_t halo_ = 0;
  double bytesPerPoint_ = 0;
  double cost_ = 0;
  bool valid_ = true;
};

/// `count` iterations of `steps` steps each, the first of which has the number `first`.
const Control* repeat(const Control& loop, const Grids& initial, Expr first, Expr count,
                      int steps) {
  Control copy = blankLoop(loop, initial, count);
  for (int step = 0; step < steps; ++step) {
    GraphRewriter rewriter;
    enterIteration(rewriter, loop, first + copy.counter * steps + step, copy.next);
    copy.next = rewriter(loop.next);
  }
  return makeControl(std::move(copy));
}

Grids unrolled(const Control* loop, Context& context) {
  const bool isGpu = context.machine.isGpu();
  Control inPasses = *loop;
  if (!isGpu) inPasses.next = spreadThinAccesses(*loop);
  int steps = Stencil(inPasses, context.machine).stepsPerPass();
  if (steps > 1) steps = context.choices.pick(steps, {1, 2, 3});
  steps = static_cast<int>(std::min<std::int64_t>(steps, loop->count.asInt().value_or(steps)));
  if (steps <= 1) return isGpu ? loop->results : overwriteCarried(*loop);
  std::vector lengths{steps, 1};
  // On a GPU a single step takes nearly as long as a pass, and a kernel costs nothing until it
  // runs.
  if (isGpu && steps > kShortPass + 1) lengths.insert(lengths.begin() + 1, kShortPass);
  Grids state = loop->initial;
  Expr done = 0;
  Expr left = loop->count;
  for (const int length : lengths) {
    const Expr passes = floorDiv(left, length);
    if (passes != 0)
      state = repeat(length == 1 ? *loop : inPasses, state, done, passes, length)->results;
    done = done + passes * length;
    left = mod(left, length);
  }
  return state;
}

}  // namespace

Graph unrollTimeSteps(const Graph& graph, Context& context) {
  return replaceLoops(graph, isCounted,
                      [&](const Control& loop) { return unrolled(&loop, context); });
}

}  // namespace gridfuse::passes
