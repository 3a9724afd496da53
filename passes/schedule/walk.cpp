#include "passes/schedule/walk.hpp"

#include <algorithm>

#include "passes/borders.hpp"
#include "passes/cost.hpp"
#include "passes/fusion/dependences.hpp"
#include "passes/indexing.hpp"
#include "passes/intervals.hpp"
#include "passes/schedule/accesses.hpp"
#include "passes/schedule/walk_fields.hpp"
#include "passes/schedule/walk_updates.hpp"

namespace gridfuse::passes {
namespace {

constexpr std::size_t kMaxStages = 24;
constexpr std::int64_t kMaxOffset = 64;

bool canBeStage(const Nest& nest) {
  const auto isWindow = [&](const Phase& phase) {
    return phase.sinks.empty() && std::ranges::all_of(phase.extents, isSmall);
  };
  // A stage may compute points that nobody wants from stale ones, so it must not check them.
  return std::ranges::all_of(nest.phases, isWindow) &&
         std::ranges::none_of(nest.expressions(), [](Expr e) { return e->has(kCheck); });
}

class WalkPlanner {
 public:
  WalkPlanner(Item region, const Facts& facts)
      : facts_(facts), walk_{.region = std::move(region)} {}

  /// All but the tile.
  std::optional<Walk> run() {
    if (!findAxes() || !findWindows() || !chooseAxis()) return std::nullopt;
    return std::move(walk_);
  }

 private:
  bool findAxes() {
    for (std::size_t s = 0; s < walk_.region.stages.size(); ++s) {
      const Nest& nest = walk_.region.stages[s];
      Walk::Stage& stage = walk_.stages.emplace_back();
      for (int k = 0; k < nest.rank(); ++k) {
        if (!isSmall(nest.extents[k])) stage.axes.push_back(k);
      }
      if (s == 0) walk_.rank = static_cast<int>(stage.axes.size());
      if (walk_.rank == 0 || std::ssize(stage.axes) != walk_.rank) return false;
      for (const Sink& sink : nest.sinks) {
        Walk::Ring& ring = made_[sink.grid] = {.stage = s};
        for (const int k : stage.axes) {
          ring.dimensions.push_back(
              static_cast<int>(std::ranges::find(sink.indexes, axis(k)) - sink.indexes.begin()));
        }
      }
    }
    return true;
  }

  /// How far `index` strays from the walk's axis `d`, which is `large[d]` in the reader's domain.
  std::optional<Interval> offsetsOf(Expr index, Expr size, int d, const std::vector<int>& large,
                                    const Exprs& domain) {
    const int k = large[d];
    const Expr inside = interiorIndex(index, domain);
    // Lanes past the end read rings unmasked, so a short extent must not be what bounds the offset.
    if (std::ranges::any_of(large, [&](int a) { return uses(inside - axis(k), axis(a)); })) {
      return std::nullopt;
    }
    const Bounds bounds = boundsOver(inside - axis(k), domain);
    const auto isNear = [](Expr end) {
      return end && std::abs(end.asInt().value_or(INT32_MAX)) <= kMaxOffset;
    };
    if (!isNear(bounds.low) || !isNear(bounds.high)) return std::nullopt;
    const Interval offsets{*bounds.low.asInt(), *bounds.high.asInt()};
    if (index == mod(inside, size) || index == mod(inside + size, size)) {
      walk_.periodic[d] = true;
      return size == domain[k] ? std::optional(offsets) : std::nullopt;
    }
    if (index != axis(k) || size != domain[k]) bounded_[d] = true;
    if (index == inside) return offsets;
    // A clamped index lies between its axis and where it would have been.
    const Interval clamped = hull(offsets, {0, 0});
    const bool holds = facts_.inside(domain).proves(le(axis(k) + clamped.low, index) &
                                                    le(index, axis(k) + clamped.high));
    if (holds) return clamped;
    const Interval strays = Intervals()(index - axis(k));
    return strays.low >= -kMaxOffset && strays.high <= kMaxOffset ? std::optional(strays)
                                                                  : std::nullopt;
  }

  bool findEdges(std::size_t reader) {
    const Nest& nest = walk_.region.stages[reader];
    bool constant = true;
    nest.forEachLevel([&](const Exprs& domain, const Exprs& expressions, const auto& /*sinks*/) {
      for (const Expr read : readsIn(expressions)) {
        const auto ring = made_.find(read->grid());
        if (ring == made_.end()) continue;
        Walk::Edge& edge = walk_.edges.emplace_back(Walk::Edge{reader, read, {}});
        for (int d = 0; d < walk_.rank; ++d) {
          const int dimension = ring->second.dimensions[d];
          const auto offsets = offsetsOf(read->indexes()[dimension], read->grid()->sizes[dimension],
                                         d, walk_.stages[reader].axes, domain);
          constant = constant && offsets;
          if (constant) edge.offsets.push_back(*offsets);
        }
      }
    });
    return constant;
  }

  bool findWindows() {
    walk_.periodic.resize(walk_.rank);
    bounded_.resize(walk_.rank);
    for (std::size_t s = walk_.region.stages.size(); s-- > 0;) {
      std::vector<Interval>& window = walk_.stages[s].window;
      const auto isKept = [&](Grid grid) { return walk_.isKept(grid); };
      if (window.empty()) window.assign(walk_.rank, {0, 0});
      if (std::ranges::any_of(walk_.region.stages[s].outputs(), isKept)) {
        for (Interval& side : window) side = hull(side, {0, 0});
      }
      const std::size_t first = walk_.edges.size();
      if (!findEdges(s)) return false;
      for (const Walk::Edge& edge : std::span(walk_.edges).subspan(first)) {
        const Grid grid = edge.read->grid();
        Walk::Ring& ring = walk_.rings.try_emplace(grid, made_[grid]).first->second;
        if (ring.stage >= s) return false;
        std::vector<Interval>& needed = walk_.stages[ring.stage].window;
        needed.resize(walk_.rank, {INT32_MAX, INT32_MIN});
        for (int d = 0; d < walk_.rank; ++d) {
          needed[d] = hull(needed[d], {window[d].low + edge.offsets[d].low,
                                       window[d].high + edge.offsets[d].high});
        }
      }
    }
    return true;
  }

  bool chooseAxis() {
    walk_.reach.assign(walk_.rank, {0, 0});
    int outermost = walk_.rank;
    for (int d = walk_.rank - 1; d >= 0; --d) {
      if (walk_.periodic[d] && bounded_[d]) return false;
      for (const Walk::Stage& stage : walk_.stages)
        walk_.reach[d] = hull(walk_.reach[d], stage.window[d]);
      if (walk_.halo(d) > 0) outermost = d;
    }
    const int walked = walk_.walked = std::min(outermost, walk_.rank - 2);
    if (walked < 0) return true;
    for (auto& [grid, ring] : walk_.rings) ring.lowest = INT32_MAX;
    for (const Walk::Edge& edge : walk_.edges) {
      std::int64_t& lowest = walk_.rings[edge.read->grid()].lowest;
      lowest = std::min(lowest,
                        walk_.stages[edge.reader].window[walked].high + edge.offsets[walked].low);
    }
    return walk_.rank - walked <= 3;
  }

  const Facts& facts_;
  Walk walk_;
  std::unordered_map<Grid, Walk::Ring> made_;
  /// The axes along which some ring is read at an offset that does not wrap.
  std::vector<bool> bounded_;
};

std::optional<Walk> planWith(const Item& region, const Context& context, Choices& choices) {
  double cost = 0;
  for (const Nest& stage : region.stages) cost += costOf(stage.expressions());
  if (region.stages.size() > kMaxStages || cost > kMaxNestCost ||
      !std::ranges::all_of(region.stages, canBeStage) || !canUpdateInWalk(region, context))
    return std::nullopt;
  const auto attempt = [&](std::optional<Item> stages) {
    std::optional<Walk> walk =
        stages ? WalkPlanner(std::move(*stages), context.facts).run() : std::nullopt;
    return walk && chooseTile(*walk, context, choices) ? std::move(walk) : std::nullopt;
  };
  if (!context.machine.isGpu()) return attempt(region);
  // A GPU hides a gather's latency with more threads than have room for rings.
  if (std::ranges::any_of(region.stages, gathers)) return std::nullopt;
  std::optional<Walk> walk = attempt(splitIntoFields(region, choices.pick(true)));
  return walk ? std::move(walk) : attempt(splitIntoFields(region, false));
}

/// The points of these extents for each point of the large ones.
double channelsOf(const Exprs& extents) {
  Exprs small;
  std::ranges::copy_if(extents, std::back_inserter(small), isSmall);
  return nominalPoints(small);
}

/// At each point: the traffic that a walk saves, less the work that its tiles repeat.
double gainOf(const Item& region, const Walk& walk, const Machine& machine) {
  std::unordered_set<Grid> read;
  for (const Nest& nest : region.stages)
    std::ranges::copy(nest.inputs(), std::inserter(read, read.end()));
  double gain = 0;
  for (const Grid grid : region.outputs()) {
    if (!read.contains(grid)) continue;
    const double passes = std::ranges::count(region.staged, grid) > 0 ? 2 : 1;
    gain += passes * channelsOf(grid->sizes) * bytesOf(grid->type) * kByteCost;
  }
  for (std::size_t s = 0; s < walk.stages.size(); ++s) {
    const Nest& nest = walk.region.stages[s];
    double repeats = 1;
    for (int d = std::max(walk.walked, 0); d < walk.rank; ++d) {
      // A GPU's lanes all run every stage.
      const Interval window = machine.isGpu() ? walk.reach[d] : walk.stages[s].window[d];
      repeats *= 1 + static_cast<double>(window.high - window.low) /
                         (d == walk.walked ? walk.longestWalk() : walk.tile[d]);
    }
    nest.forEachLevel([&](const Exprs& domain, const Exprs& expressions, const auto& sinks) {
      // Its rings are in registers.
      const double accesses = machine.isGpu() ? -static_cast<double>(readsIn(expressions).size())
                                              : static_cast<double>(sinks.size());
      gain -= (repeats - 1) * (costOf(expressions, machine) + accesses) * channelsOf(domain);
    });
  }
  return gain;
}

/// A walk's lanes take its last axis. Separate nests can merge a thin one with the axis before.
bool hasLongRows(const Walk& walk, Context& context) {
  const Exprs extents = walk.extents();
  const auto sums = [](const Nest& nest) { return !nest.phases.empty(); };
  return !context.isThinNow(extents.back(), product(extents)) ||
         std::ranges::any_of(walk.region.stages, sums) ||
         context.betOn(Bet::LongRows, lt(kThin, extents.back()));
}

}  // namespace

bool Walk::isKept(Grid grid) const { return std::ranges::count(region.staged, grid) == 0; }

Exprs Walk::extents() const {
  Exprs all(rank, 0);
  for (std::size_t s = 0; s < stages.size(); ++s) {
    const Nest& nest = region.stages[s];
    if (std::ranges::none_of(nest.outputs(), [&](Grid grid) { return isKept(grid); })) continue;
    for (int d = 0; d < rank; ++d) {
      const Expr extent = nest.extents[stages[s].axes[d]];
      all[d] = all[d] == 0 ? extent : maximum(all[d], extent);
    }
  }
  return all;
}

bool Walk::runsPastTheEnds(std::size_t stage, int d) const {
  return periodic[d] && (stages[stage].window[d].low != 0 || stages[stage].window[d].high != 0);
}

Rewriter Walk::unwrapping(std::size_t stage) const {
  const Nest& nest = region.stages[stage];
  const std::vector<int>& large = stages[stage].axes;
  Rewriter wrap({}, kAxis);
  if (std::ranges::count(periodic, true) == 0) return wrap;
  for (int d = 0; d < rank; ++d) {
    if (runsPastTheEnds(stage, d))
      wrap.replace(axis(large[d]), mod(axis(large[d]), nest.extents[large[d]]));
  }
  nest.forEachLevel([&](const Exprs& domain, const Exprs& expressions, const auto& /*sinks*/) {
    for (const Expr each : readsIn(expressions)) {
      const auto ring = rings.find(each->grid());
      if (ring == rings.end()) continue;
      Exprs indexes = wrap(each->indexes());
      for (int d = 0; d < rank; ++d) {
        const int dimension = ring->second.dimensions[d];
        if (periodic[d]) indexes[dimension] = interiorIndex(each->indexes()[dimension], domain);
      }
      wrap.replace(each, read(each->grid(), indexes, wrap(each->mask())));
    }
  });
  return wrap;
}

std::optional<Walk> planWalk(const Item& region, Context& context) {
  if (std::optional<Walk> walk = planWith(region, context, context.choices)) return walk;
  // A random tile may not fit where the tuned one does.
  Choices tuned(0);
  return planWith(region, context, tuned);
}

void formWalks(Program& program, Context& context) {
  Choices tuned(0);
  forEachSequence(program.items, program.roots, [&](Sequence& items, const Grids& yields) {
    Dependences dependences(items, yields);
    std::vector<double> gains(items.size());
    dependences.joinRegions(false, [&](int first, int second) -> std::optional<Item> {
      const Grids made = items[first].outputs();
      const Grids needed = items[second].inputs();
      if (std::ranges::find_first_of(needed, made) == needed.end()) return std::nullopt;
      Item region = items[first];
      std::ranges::copy(items[second].stages, std::back_inserter(region.stages));
      // LLVM takes more than linear time over one long kernel.
      constexpr std::size_t kMostOutputs = 96;
      const Grids outputs = region.outputs();
      if (outputs.size() > kMostOutputs) return std::nullopt;
      region.staged.clear();
      for (const Grid grid : outputs) {
        const bool isNeeded = dependences.isNeededOutside(grid, first, second);
        // Its memory can serve only one: those who need it, or one update that replaces it.
        if (std::ranges::count(outputs, grid, &GridNode::base) > (isNeeded ? 0 : 1))
          return std::nullopt;
        if (!isNeeded && grid->base == nullptr) region.staged.push_back(grid);
      }
      const std::optional<Walk> walk = planWith(region, context, tuned);
      const bool fits =
          walk && gainOf(region, *walk, context.machine) > gains[first] + gains[second];
      if (!fits || !context.choices.pick(true, {true, true, false}) || !hasLongRows(*walk, context))
        return std::nullopt;
      gains[first] = gains[second] = gainOf(region, *walk, context.machine);
      return region;
    });
    dependences.sort();
  });
}

}  // namespace gridfuse::passes
