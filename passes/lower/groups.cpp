#include "passes/lower/groups.hpp"

#include <algorithm>

namespace gridfuse::passes {
namespace {

// A long reduction is split until there are about this many groups, which must stay below the
// number of counters.
constexpr int kHostGroups = 128;
constexpr int kGpuGroups = 1024;
// Ctrl-C is noticed only between groups.
constexpr int kLongestChunk = 1 << 20;

}  // namespace

Groups::Groups(KernelBuilder& builder, const Nest& nest, const Schedule& schedule)
    : builder_(builder), schedule_(schedule), teams_(schedule.lanes / schedule.teamLanes()) {
  Expr outerSteps = 1;
  Expr innerSteps = 0;
  for (int k = 0; k < nest.rank(); ++k)
    outerSteps = outerSteps * axes_.emplace_back(measure(nest.extents[k], schedule.axes[k])).steps;
  for (std::size_t p = 0; p < nest.phases.size(); ++p) {
    Expr steps = 1;
    phases_.emplace_back();
    for (std::size_t k = 0; k < nest.phases[p].extents.size(); ++k) {
      steps =
          steps *
          phases_[p].emplace_back(measure(nest.phases[p].extents[k], schedule.phases[p][k])).steps;
    }
    innerSteps = innerSteps + steps;
  }

  Expr budget = stepBudget(ceilDiv(outerSteps, teams_), innerSteps);
  if (schedule.splits) {
    for (std::size_t k = phases_[0].size(); k-- > 0;) {
      cut(phases_[0][k], schedule.phases[0][k], budget);
      chunks_ = chunks_ * phases_[0][k].tiles;
    }
    // With no terms there is still a result.
    chunks_ = builder.size(maximum(chunks_, 1));
  } else if (!nest.phases.empty()) {
    budget = floorDiv(budget, maximum(innerSteps, 1));
  }
  for (int k = 0; k < nest.rank(); ++k) {
    if (schedule.axes[k].serial) budget = floorDiv(budget, axes_[k].steps);
  }
  if (builder.isGpu()) budget = 0;
  tiles_ = 1;
  for (std::size_t k = axes_.size(); k-- > 0;) {
    if (!schedule.axes[k].serial) cut(axes_[k], schedule.axes[k], budget);
    tiles_ = tiles_ * axes_[k].tiles;
  }
  tiles_ = builder.size(tiles_);
  blocks_ = builder.size(ceilDiv(tiles_, teams_));
  count_ = blocks_ * chunks_;
}

Groups::Cut Groups::measure(Expr extent, const AxisSchedule& schedule) {
  Cut axis{.extent = builder_.size(extent)};
  axis.steps = ceilDiv(axis.extent, schedule.span());
  if (schedule.spread && schedule.unroll > 1) {
    // Whole warps keep a long axis's accesses aligned.
    axis.steps = axis.spread = builder_.size(
        select(lt(axis.steps, 4 * kWarp), axis.steps, ceilDiv(axis.steps, kWarp) * kWarp),
        schedule.unroll);
  }
  axis.tile = axis.extent;
  axis.tiles = minimum(axis.extent, 1);
  return axis;
}

Expr Groups::stepBudget(Expr outerSteps, Expr innerSteps) const {
  if (!schedule_.splits) return schedule_.minSteps;
  // Rounding up keeps a reduction whole once there are enough results.
  const int enough = builder_.isGpu() ? kGpuGroups : kHostGroups;
  Expr budget =
      maximum(ceilDiv(outerSteps * innerSteps, schedule_.groups > 0 ? schedule_.groups : enough),
              schedule_.minSteps);
  if (schedule_.maxSteps > 0) budget = minimum(budget, schedule_.maxSteps);
  if (axes_.empty()) budget = minimum(budget, kLongestChunk);
  return budget;
}

void Groups::cut(Cut& axis, const AxisSchedule& schedule, Expr& budget) {
  Expr steps = schedule.steps > 0 ? Expr(schedule.steps) : maximum(budget, 1);
  if (axis.steps == 1) steps = 1;
  budget = budget == 0 ? budget : floorDiv(budget, axis.steps);
  axis.once = steps == 1;
  axis.tiles = builder_.size(ceilDiv(axis.steps, steps));
  if (!steps.asInt()) steps = minimum(steps, axis.steps);
  axis.tile = axis.spread ? Expr(1) : builder_.size(steps * schedule.span());
}

std::vector<Range> Groups::rangesOf(const std::vector<Cut>& cuts, const AxisSchedules& level,
                                    Expr number) {
  Exprs radices;
  for (const Cut& axis : cuts)
    radices.push_back(axis.tile == axis.extent && !axis.once ? Expr(1) : axis.tiles);
  const Exprs digits = digitsOf(builder_, number, radices);
  std::vector<Range> ranges;
  for (std::size_t k = 0; k < cuts.size(); ++k) {
    const Cut& axis = cuts[k];
    Range range = wholeRange(axis.extent, level[k]);
    if (radices[k] != 1 || axis.spread) {
      range.begin =
          builder_.letIndex("begin", digits[k] * axis.tile, axis.spread ? level[k].unroll : 1);
      range.once = axis.once;
      if (!axis.once)
        range.end =
            builder_.letIndex("end", range.begin + minimum(axis.tile, axis.extent - range.begin));
      range.spread = axis.spread;
      range.exact = range.exact && (!axis.spread || axis.spread * level[k].unroll == axis.extent);
    }
    ranges.push_back(range);
  }
  return ranges;
}

Share Groups::shareOf(Expr group) {
  Share share{.chunks = chunks_, .tiles = blocks_};
  // Tiles of one chunk run side by side, and share its operands through the cache.
  const Exprs parts = digitsOf(builder_, group, {chunks_, blocks_});
  share.chunk = parts[0];
  Expr tile = share.tile = parts[1];
  if (teams_ > 1) {
    tile = builder_.letIndex(
        "team",
        tile * teams_ + floorDiv(cast(Type::I64, lane(schedule_.lanes)), schedule_.teamLanes()));
    share.active = lt(tile, tiles_);
    tile = builder_.letIndex("point", minimum(tile, maximum(tiles_ - 1, 0)));
  }
  share.axes = rangesOf(axes_, schedule_.axes, tile);
  for (std::size_t p = 0; p < phases_.size(); ++p) {
    share.phases.push_back(rangesOf(phases_[p], schedule_.phases[p], share.chunk));
  }
  return share;
}

Exprs digitsOf(KernelBuilder& builder, Expr number, const Exprs& radices) {
  Exprs digits(radices.size(), 0);
  const auto outermost = static_cast<std::size_t>(
      std::ranges::find_if(radices, [](Expr radix) { return radix != 1; }) - radices.begin());
  for (std::size_t k = radices.size(); k-- > outermost;) {
    if (radices[k] == 1) continue;
    digits[k] = k == outermost ? number : builder.letIndex("digit", mod(number, radices[k]));
    if (k > outermost) number = builder.letIndex("rest", floorDiv(number, radices[k]));
  }
  return digits;
}

}  // namespace gridfuse::passes
