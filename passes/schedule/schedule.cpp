#include "passes/schedule/schedule.hpp"

#include <algorithm>
#include <numeric>

#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/schedule/register_tile.hpp"
#include "passes/schedule/scheduler.hpp"

namespace gridfuse::passes {
namespace {

std::vector<int> movedLast(int count, int k) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + k, order.begin() + k + 1, order.end());
  return order;
}

/// How a nest moves between the ends of a reshape's long rows, where no quotient changes.
Nest withinRows(Nest nest) {
  Rewriter rewriter(
      [](Expr node) {
        const bool divides = node.op() == Op::FloorDiv || node.op() == Op::Mod;
        if (!divides || node->has(kWraps | kRead) || isSmall(node.operand(1))) return node;
        return node.op() == Op::Mod ? node.operand(0) : constant(node.type(), 0);
      },
      kAxis);
  nest.rewrite([&](Expr expr) { return rewriter(expr); });
  return nest;
}

}  // namespace

Scheduler::Scheduler(Nest& nest, std::vector<bool> serial, Context& context, int vector)
    : nest_(nest),
      serial_(std::move(serial)),
      context_(context),
      choices_(context.choices),
      vector_(vector),
      cost_(costOf(nest.expressions())) {
  placeLanes();
}

std::optional<std::size_t> Scheduler::firstPhase() const {
  return nest_.phases.empty() ? std::nullopt : std::optional<std::size_t>(0);
}

Expr Scheduler::longestRow() const {
  Expr row = 0;
  for (const Phase& phase : nest_.phases) row = maximum(row, product(phase.extents));
  return row;
}

std::pair<int, double> Scheduler::cheapest(const std::vector<Stream>& streams, const Exprs& extents,
                                           int first) {
  std::pair best(-1, 1e300);
  for (int k = static_cast<int>(extents.size()) - 1; k >= 0; --k) {
    const double cost =
        laneCost(streams, first + k, extents[k], vector_) * choices_.pick(1.0, {1.0, 0.1});
    if (cost < best.second * 0.99) best = {k, cost};
  }
  return best;
}

void Scheduler::placeLanes() {
  const Nest seen = withinRows(nest_);
  const auto [outer, outerCost] = cheapest(streamsOf(seen, firstPhase()), nest_.extents, 0);
  for (std::size_t p = 0; p < nest_.phases.size(); ++p) {
    Phase& phase = nest_.phases[p];
    const auto [inner, innerCost] = cheapest(streamsOf(seen, p), phase.extents, nest_.rank());
    // Lanes along the terms must be combined, which short rows do not repay.
    const double combining = 1 + 2 * vector_ / nominalPoints(phase.extents);
    if (p == 0) alongTerms_ = inner >= 0 && (outer < 0 || innerCost * combining < outerCost);
    if (inner >= 0 && (alongTerms_ || !isSmall(phase.extents[inner]))) {
      nest_.reorder(phase, movedLast(static_cast<int>(phase.extents.size()), inner));
    }
  }
  if (outer < 0 || alongTerms_) return;
  nest_.reorder(movedLast(nest_.rank(), outer));
  std::rotate(serial_.begin() + outer, serial_.begin() + outer + 1, serial_.end());
}

Schedule Scheduler::plain(int lanes) const {
  Schedule schedule{.lanes = lanes, .axes = AxisSchedules(nest_.extents.size())};
  for (const Phase& phase : nest_.phases) schedule.phases.emplace_back(phase.extents.size());
  const bool hasLongPhase = std::ranges::any_of(nest_.phases, [](const Phase& phase) {
    return !std::ranges::all_of(phase.extents, [](Expr e) { return e.asInt().has_value(); }) ||
           nominalPoints(phase.extents) > 1024;
  });
  schedule.splits = hasLongPhase && nest_.phases.size() == 1 && !nest_.phases[0].reductions.empty();
  schedule.blockSteps = choices_.pick(32, {1, 2});
  schedule.wideTotals = true;
  return schedule;
}

void Scheduler::tileRegisters(Schedule& schedule, int minSteps) {
  schedule.wideTotals = false;
  schedule.blockSteps = choices_.pick(256, {1, 2});
  schedule.minSteps = choices_.pick(minSteps, {1, 2, 5});
  // Few results share their operands through the cache only if each chunk of terms is short, and
  // then it needs no totals.
  const bool fewResults =
      std::ranges::all_of(nest_.extents, [](Expr e) { return e.asInt().has_value(); }) &&
      nominalPoints(nest_.extents) <= 4000;
  if (fewResults && schedule.splits) schedule.maxSteps = 512;
  if (schedule.maxSteps > 0 || !schedule.splits) schedule.blockSteps = 0;
  chooseRegisterTile(nest_, schedule, context_);
  schedule.description = "register tile, " + schedule.description;
}

std::string Scheduler::describeLanesAlongTerms(const Schedule& schedule) const {
  return nest_.phases.size() > 1 ? "row kept, lanes along the row"
         : schedule.splits       ? "split reduction, lanes along the terms"
                                 : "lanes along the terms";
}

std::optional<Schedule> Scheduler::withTile(int lanes) {
  const bool allTerms =
      nest_.rank() == 0 && nest_.phases.size() == 1 && !nest_.phases[0].reductions.empty();
  const Exprs& extents = allTerms ? nest_.phases[0].extents : nest_.extents;
  const int along = static_cast<int>(extents.size()) - 1;
  if ((!allTerms && !nest_.phases.empty()) || along < 1 || isSmall(extents[along]) ||
      std::ranges::count(serial_, true) > 0) {
    return std::nullopt;
  }
  Transposition tile{{}, -1, along};
  int bytes = 0;
  for (const Stream& stream : streamsOf(nest_, firstPhase())) {
    if (!stream.read || stream.weight < 1 || !stream.read->mask().isTrue() ||
        stream.read->indexes()[0]->has(kRead | kCheck) || !stream.slopes[along] ||
        std::abs(stream.slopes[along].asInt().value_or(99)) <= 4) {
      continue;
    }
    // The parts of complex elements lie two apart, and colours three or four.
    int across = along;
    for (int step = 1; step <= 4 && across >= along; ++step)
      across = static_cast<int>(std::ranges::find(stream.slopes, step) - stream.slopes.begin());
    const int mostBytes = context_.machine.isGpu() ? kMaxTransposedBytes : bytesOf(Type::C128);
    if (across >= along || isSmall(extents[across]) ||
        (tile.across >= 0 && across != tile.across) ||
        bytes + bytesOf(stream.memory->type) > mostBytes) {
      continue;
    }
    bytes += bytesOf(stream.memory->type);
    tile.across = across;
    tile.reads.push_back(stream.read);
  }
  if (tile.reads.empty() || !choices_.pick(true, {true, false})) return std::nullopt;

  Schedule schedule = plain(lanes);
  for (AxisSchedule& other : allTerms ? schedule.phases[0] : schedule.axes) other.steps = 1;
  schedule.splits = allTerms;
  schedule.description = allTerms ? "tile, split reduction" : "tile";
  schedule.transposition = std::move(tile);
  return schedule;
}

int lanesOf(const AxisSchedules& level) {
  int lanes = 1;
  for (const AxisSchedule& each : level) lanes *= each.lanes;
  return lanes;
}

int Schedule::teamLanes() const {
  int inner = 1;
  for (const AxisSchedules& phase : phases) inner = std::max(inner, lanesOf(phase));
  return inner * lanesOf(axes);
}

std::vector<Schedule> scheduleNest(Nest& nest, std::vector<bool> serial, Context& context) {
  return (context.machine.isGpu() ? scheduleForGpu : scheduleForCpu)(nest, std::move(serial),
                                                                     context);
}

}  // namespace gridfuse::passes
