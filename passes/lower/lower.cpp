#include "passes/lower/lower.hpp"

#include <algorithm>

#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/lower/advice.hpp"
#include "passes/lower/emit_loop.hpp"
#include "passes/lower/emit_product.hpp"
#include "passes/lower/emit_walk.hpp"
#include "passes/lower/groups.hpp"
#include "passes/lower/private_bins.hpp"
#include "passes/lower/staging.hpp"
#include "passes/schedule/wide.hpp"

namespace gridfuse::passes {
namespace {

bool isNarrow(const Item& item, const Surroundings& surroundings) {
  Exprs counts;
  for (const Nest& nest : item.stages) {
    counts.push_back(countOf(nest.extents));
    for (const Phase& phase : nest.phases) counts.push_back(countOf(phase.extents));
  }
  for (const Grids& grids : {item.inputs(), item.outputs()}) {
    for (const Grid grid : grids) {
      const auto storage = surroundings.storage.find(grid);
      if (storage != surroundings.storage.end()) counts.push_back(storage->second.span);
    }
  }
  return std::ranges::all_of(counts, surroundings.staysNarrow);
}

Expr workOf(const Item& region, const Machine& machine) {
  Expr work = 0;
  for (const Nest& nest : region.stages) {
    nest.forEachLevel(
        [&](const Exprs& domain, const Exprs& expressions, const std::vector<Sink>& sinks) {
          // An access takes about as long as four operations.
          const auto accesses = static_cast<double>(readsIn(expressions).size() + sinks.size());
          work = work + product(domain) *
                            static_cast<std::int64_t>(costOf(expressions, machine) + 3 * accesses);
        });
  }
  return work;
}

std::vector<bool> serialAxes(const Nest& nest) {
  std::vector<bool> serial(nest.extents.size());
  for (const Sink& sink : nest.sinks) {
    if (sink.write == Write::Distinct) continue;
    for (const int k : collidingAxes(sink.indexes, nest.extents)) serial[k] = true;
  }
  return serial;
}

/// A reshape's quotient and remainder meet again in an offset.
void cancelDivisions(Nest& flat, const KernelBuilder& builder) {
  bool divides = false;
  // Such a read also runs outside the nest's extents, where the facts below do not hold.
  bool readsPastEnd = false;
  const auto inspect = [&](Expr node) {
    divides = divides || node.op() == Op::Mod;
    readsPastEnd = readsPastEnd || (node.op() == Op::Read && builder.needsNoMask(node->grid()));
  };
  visit(flat.expressions(), inspect, kAxis);
  if (!divides || readsPastEnd) return;
  const Facts& facts = builder.context().facts;
  rewrite(flat.sinks, facts.inside(flat.extents).simplifier());
  for (Phase& phase : flat.phases)
    rewrite(phase, facts.inside(concatenated(flat.extents, phase.extents)).simplifier());
}

KernelLaunch lowerVariant(const Nest& flat, const Schedule& schedule, KernelBuilder builder,
                          Expr work) {
  builder.setLanes(schedule.lanes);
  builder.setRegisters(schedule.registers);
  // A register tile writes too little to gain, and a lane's other points may be in other rows.
  const bool alongPhase = !flat.phases.empty() && !flat.phases.back().sinks.empty() &&
                          !flat.phases.back().extents.empty();
  if (schedule.lanes > 1 && (flat.phases.empty() || alongPhase) && schedule.shared.empty()) {
    builder.allowStreaming(
        flat,
        flat.rank() + (alongPhase ? static_cast<int>(flat.phases.back().extents.size()) : 0) - 1,
        true);
  }
  Groups groups(builder, flat, schedule);
  const Share share = groups.shareOf(builder.group());
  emitStaged(builder, flat, schedule, share);
  return builder.finish(groups.count(), work, schedule.when, schedule.description);
}

std::vector<KernelLaunch> lowerNest(const Nest& nest, KernelBuilder base, Expr work,
                                    const Surroundings& surroundings) {
  std::vector<bool> serial = serialAxes(nest);
  Nest flat = base.flatten(nest);
  cancelDivisions(flat, base);
  if (std::ranges::count(serial, true) == 0) {
    if (!base.isGpu()) separateRows(flat, base.context().facts);
    separateRemainders(flat);
    serial.resize(flat.extents.size());
  }
  mergeAxes(flat, serial);
  const auto addressOf = [&](Grid memory) { return base.addressOf(memory); };
  std::vector<KernelLaunch> launches;
  Expr otherwise = boolean(true);
  Nest thin = flat;
  if (const Expr when = base.isGpu() ? boolean(false) : writeOutThinAxes(thin, base.context());
      !when.isFalse()) {
    std::vector<bool> none(thin.extents.size());
    mergeAxes(thin, none);
    for (Schedule& schedule : scheduleNest(thin, none, base.context())) {
      schedule.when = schedule.when & when;
      schedule.description += ", with a thin axis written out";
      launches.push_back(lowerVariant(thin, schedule, base.fork(), work));
    }
    otherwise = ~when;
  }
  for (const StagedProduct& staged : stageProduct(flat, base.context())) {
    launches.push_back(lowerProduct(flat, staged, base.fork(), work));
    otherwise = otherwise & ~staged.when;
  }
  for (Schedule& schedule : scheduleNest(flat, serial, base.context())) {
    schedule.when = schedule.when & otherwise;
    if (schedule.when.isFalse()) continue;
    adviseOnOrder(nest, flat, schedule, base, surroundings);
    for (const WideNest& sums : widenSums(flat, schedule, addressOf, base.context())) {
      launches.push_back(lowerVariant(sums.nest, sums.schedule, base.fork(), work));
      schedule.when = schedule.when & ~sums.schedule.when;
    }
    const std::optional<WideNest> wide = widen(flat, schedule, addressOf, base.context());
    if (wide) schedule.when = ~wide->schedule.when;
    launches.push_back(lowerVariant(flat, schedule, base.fork(), work));
    if (wide) launches.push_back(lowerVariant(wide->nest, wide->schedule, base.fork(), work));
  }
  return launches;
}

std::vector<KernelLaunch> lowerRegion(const Item& region, const KernelBuilder& builder, Expr work,
                                      const Surroundings& surroundings) {
  std::vector<KernelLaunch> launches;
  const auto offer = [&](const Nest& nest, Expr when) {
    if (when.isFalse()) return;
    for (KernelLaunch& launch : lowerNest(nest, builder.fork(), work, surroundings)) {
      launch.when = launch.when & when;
      launches.push_back(std::move(launch));
    }
  };
  Expr otherwise = boolean(true);
  if (region.variant) {
    offer(region.variant->nest, region.variant->when);
    otherwise = ~region.variant->when;
  } else if (auto binned = lowerWithPrivateBins(region.stages[0], builder.fork(), work)) {
    otherwise = ~launches.emplace_back(std::move(*binned)).when;
  }
  offer(region.stages[0], otherwise);
  return launches;
}

}  // namespace

Expr countOf(const Exprs& extents) {
  Expr count = constant(Type::F64, 1);
  for (const Expr extent : extents) count = count * cast(Type::F64, extent);
  return count;
}

std::vector<KernelLaunch> lowerItem(const Item& item, const Surroundings& surroundings,
                                    Context& context) {
  KernelBuilder builder(surroundings, context,
                        context.choices.pick(true, {true, false}) && isNarrow(item, surroundings));
  adviseOnArguments(item, surroundings);
  if (item.kernel) return {lowerLoop(item, std::move(builder))};
  if (item.stages.size() == 1)
    return lowerRegion(item, builder, workOf(item, context.machine), surroundings);
  const auto lowerWalk = context.machine.isGpu() ? lowerGpuWalk : lowerHostWalk;
  return {lowerWalk(planWalk(item, context).value(), std::move(builder),
                    workOf(item, context.machine))};
}

}  // namespace gridfuse::passes
