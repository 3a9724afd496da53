// Which schedule a GPU gives a nest.

#include <algorithm>

#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/schedule/register_tile.hpp"
#include "passes/schedule/scheduler.hpp"

namespace gridfuse::passes {
namespace {

constexpr std::size_t kManyLoads = 16;
// Rows up to these lengths go to one thread, and to one warp.
constexpr int kThreadRow = 12;
constexpr int kWarpRow = 1024;
// With fewer results than this, threads are better spent along the terms.
constexpr int kFewResults = 64;
constexpr int kTileSteps = 32;
constexpr int kTileLanes = 128;
constexpr int kColumnGroups = 512;
constexpr int kColumnRegisters = 64;
// Four warps for each scheduler. Left to itself, the driver spills addresses to fit more.
constexpr int kManyRegisters = 128;

class GpuScheduler : Scheduler {
 public:
  using Scheduler::Scheduler;

  std::vector<Schedule> run() {
    if (std::optional<Schedule> tiled = transposed()) return {*tiled};
    return nest_.phases.empty() ? std::vector{threadForEachPoint()} : gpuReductions();
  }

 private:
  /// Loads in flight, as long as the code stays short.
  int unrollForLatency(double cost) {
    return choices_.pick(cost <= 80 ? 4 : cost <= 160 ? 2 : 1, {1, 2, 3});
  }

  void useRegisterTile(Schedule& schedule) {
    tileRegisters(schedule, kTileSteps);
    schedule.registers = kManyRegisters;
    schedule.separatesBorders = choices_.pick(true);
    if (schedule.maxSteps > 0) schedule.maxSteps = 256;
  }

  void lanesAlongTerms(Schedule& schedule, int lanes) {
    for (std::size_t p = 0; p < nest_.phases.size(); ++p) {
      AxisSchedules& inner = schedule.phases[p];
      const Exprs& extents = nest_.phases[p].extents;
      if (inner.empty()) continue;
      // A block along one axis would leave most of its last step idle.
      const bool twoAxes = lanes > kWarp && inner.size() > 1 && !isSmall(extents[inner.size() - 2]);
      inner.back().lanes = twoAxes ? kWarp : lanes;
      if (twoAxes) inner[inner.size() - 2].lanes = lanes / kWarp;
      if (!reusesOperands(nest_) && !isSmall(extents.back())) {
        inner.back().unroll = unrollForLatency(costOf(expressionsOf(nest_.phases[p])));
        // Only the first pass over a kept row waits for main memory.
        if (inner.back().lanes > kWarp && p == 0 && nest_.phases.size() > 1)
          inner.back().unroll *= 2;
      }
    }
    schedule.description = describeLanesAlongTerms(schedule);
    if (reusesOperands(nest_)) useRegisterTile(schedule);
  }

  int pointsForEachThread() {
    const auto moves = [&](Expr expr) { return uses(expr, axis(nest_.rank() - 1)); };
    Exprs loads = readsIn(nest_.expressions());
    std::erase_if(loads, std::not_fn(moves));
    // A thread's points share the work of finding where their row gathers.
    const auto gathersByRow = [&](Expr load) {
      const Exprs sources = readsIn(load->indexes());
      return !sources.empty() && std::ranges::none_of(sources, moves);
    };
    if (std::ranges::any_of(loads, gathersByRow)) return unrollForLatency(0);
    // With no loads there is no latency to hide, and many keep memory busy by themselves.
    return (loads.empty() && cost_ > kSharedWork) || loads.size() > kManyLoads
               ? 1
               : unrollForLatency(cost_);
  }

  /// Gives a thread several rows of a stencil, along the axis where they share the most loads.
  bool shareRows(Schedule& schedule) {
    const int rows = choices_.pick(cost_ <= 40 ? 8 : cost_ <= 400 ? 4 : 2, {2, 3});
    const std::vector<Stream> streams = streamsOf(nest_, std::nullopt);
    int best = -1;
    std::size_t fewest = streams.size() * rows * 3 / 4;
    for (int k = 0; k + 1 < nest_.rank(); ++k) {
      ExprSet elements;
      std::size_t loads = 0;
      for (const Stream& stream : streams) {
        for (int row = 0; row < rows; ++row) {
          const bool isShared =
              stream.read && stream.slopes[k] && stream.slopes[k] != 0 &&
              !elements.insert(read(stream.memory, Exprs{stream.offset + row * stream.slopes[k]}))
                   .second;
          loads += isShared ? 0 : 1;
        }
      }
      if (loads < fewest && !isSmall(nest_.extents[k]))
        std::tie(best, fewest) = std::pair(k, loads);
    }
    if (best >= 0) schedule.axes[best].unroll = rows;
    return best >= 0;
  }

  Schedule threadForEachPoint() {
    const bool onePoint = nest_.rank() == 0;
    Schedule schedule = plain(
        onePoint ? 1 : choices_.pick(reusesOperands(nest_) ? kTileLanes : kGpuLanes, {32, 64}));
    schedule.description = onePoint ? "one point" : "lanes along the densest axis";
    if (onePoint) return schedule;
    schedule.axes.back().spread = true;
    if (reusesOperands(nest_)) {
      useRegisterTile(schedule);
    } else if (nest_.phases.empty() && !isSmall(nest_.extents.back())) {
      schedule.registers = gathers(nest_) ? kManyRegisters : 0;
      if (!shareRows(schedule)) schedule.axes.back().unroll = pointsForEachThread();
    }
    for (std::size_t p = 0; p < nest_.phases.size() && !reusesOperands(nest_); ++p) {
      const Exprs& extents = nest_.phases[p].extents;
      if (!extents.empty() && !isSmall(extents.back()))
        schedule.phases[p].back().unroll = unrollForLatency(cost_);
    }
    if (schedule.splits && !reusesOperands(nest_) && cost_ <= kSharedWork) {
      // One thread adds all of a result's chunks, so fewer blocks have more loads in flight
      // instead.
      schedule.groups = kColumnGroups;
      schedule.registers = kColumnRegisters;
      schedule.phases[0].back().unroll *= 2;
    }
    return schedule;
  }

  Schedule teamForEachRow(int lanes) {
    Schedule schedule = plain(nest_.rank() == 0 || lanes > kWarp ? lanes : kGpuLanes);
    schedule.splits = schedule.splits && lanes == schedule.lanes;
    schedule.wideTotals = false;
    if (readsIn(nest_.expressions()).size() > kManyLoads) schedule.registers = kManyRegisters;
    lanesAlongTerms(schedule, lanes);
    return schedule;
  }

  std::vector<Schedule> gpuReductions() {
    const Expr row = longestRow();
    const Expr results = product(nest_.extents);
    const Expr few = lt(results, choices_.pick(kFewResults, {3}));
    const Expr shortRow = le(row, choices_.pick(kThreadRow, {1, 4}));
    const Expr longRow = lt(choices_.pick(kWarpRow, {4, 9}), row);
    const bool fewConstant = results.asInt() && !row.asInt();
    Expr thread = alongTerms_ ? shortRow : ~(few & longRow);
    Expr warp = alongTerms_ ? ~shortRow & ~longRow : boolean(false);
    if (alongTerms_ && fewConstant) thread = warp = boolean(false);
    if (reusesOperands(nest_) && !alongTerms_) thread = boolean(true);
    std::vector<Schedule> variants;
    const auto offer = [&](Expr when, const auto& make) {
      when = context_.facts.simplify(when);
      if (!when.isFalse()) variants.emplace_back(make()).when = when;
    };
    offer(thread, [&] { return threadForEachPoint(); });
    offer(warp, [&] { return teamForEachRow(kWarp); });
    offer(~thread & ~warp,
          [&] { return teamForEachRow(reusesOperands(nest_) ? kTileLanes : kGpuLanes); });
    return variants;
  }

  std::optional<Schedule> transposed() {
    std::optional<Schedule> schedule = withTile(kGpuLanes);
    if (!schedule) return schedule;
    AxisSchedules& level = schedule->splits ? schedule->phases[0] : schedule->axes;
    level[schedule->transposition->along] = {
        .lanes = kWarp,
        .unroll =
            choices_.pick(cost_ <= 60 && schedule->transposition->reads.size() == 1 ? 2 : 1, {1}),
        .steps = 1};
    level[schedule->transposition->across] = {
        .lanes = kGpuLanes / kWarp, .unroll = choices_.pick(cost_ <= 12 ? 8 : 4, {1}), .steps = 1};
    schedule->wideTotals = false;
    return schedule;
  }
};

}  // namespace

std::vector<Schedule> scheduleForGpu(Nest& nest, std::vector<bool> serial, Context& context) {
  return GpuScheduler(nest, std::move(serial), context, kWarp).run();
}

}  // namespace gridfuse::passes
