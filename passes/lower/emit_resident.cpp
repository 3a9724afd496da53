#include "passes/lower/emit_resident.hpp"

#include <algorithm>

#include "passes/lower/groups.hpp"
#include "passes/lower/staging.hpp"

namespace gridfuse::passes {
namespace {

// More groups make each wait longer than they save.
constexpr int kMaxGroups = 128;

}  // namespace

ResidentEmitter::ResidentEmitter(KernelBuilder& builder)
    : builder_(builder), running_(builder.persist()) {
  builder.setLanes(kGpuLanes);
}

Expr ResidentEmitter::groups() const { return minimum(wanted_, kMaxGroups); }

void ResidentEmitter::waitForAll() {
  builder_.emit(Sync{builder_.barrier()});
  builder_.forget();
}

Expr ResidentEmitter::shareOut(const Nest& nest, const Schedule& schedule,
                               const std::function<void(Nest&, Share&)>& adapt) {
  Groups groups(builder_, nest, schedule);
  const Expr count = builder_.size(groups.count());
  wanted_ = maximum(wanted_, count);
  builder_.loop("group", builder_.group(), count, running_, [&](Expr group) {
    Nest adapted = nest;
    Share share = groups.shareOf(group);
    if (adapt) adapt(adapted, share);
    emitStaged(builder_, adapted, schedule, share);
    if (schedule.transposition) builder_.emit(Sync{});
  });
  return count;
}

/// Every group adds up all the partial results itself, which saves waiting twice.
void ResidentEmitter::reduceInEveryGroup(const Nest& flat, const Schedule& schedule, Expr parity) {
  Nest total{.phases = {Phase{}}, .sinks = flat.sinks, .lines = flat.lines};
  const Expr chunks = shareOut(flat, schedule, [&](Nest& nest, Share& share) {
    nest.sinks.clear();
    // A group may start the next iteration while another still reads this one's.
    const Expr first = parity * share.chunks;
    for (const Reduction& reduction : nest.phases[0].reductions) {
      const Grid partials = builder_.scratch(reduction.term.type(), 2 * share.chunks);
      nest.sinks.push_back({partials, {first + share.chunk}, reduction.result, boolean(true)});
      total.phases[0].reductions.push_back(
          {reduction.op, read(partials, Exprs{first + axis(0)}), reduction.result});
    }
    share.chunks = 1;
  });
  waitForAll();
  total.phases[0].extents = {chunks};
  const Schedule inEachWarp{.lanes = kGpuLanes, .phases = {{{.lanes = kWarp}}}};
  emitNest(builder_, total, inEachWarp, {.phases = {wholeRanges({chunks}, inEachWarp.phases[0])}});
}

void ResidentEmitter::emit(const Nest& nest, Expr parity) {
  Nest flat = builder_.flatten(nest);
  const bool isShared = flat.rank() > 0;
  if (!isShared && flat.phases.empty()) {
    emitNest(builder_, flat, {}, {});
  } else {
    std::vector<bool> serial(flat.extents.size());
    mergeAxes(flat, serial);
    for (Schedule& schedule : scheduleNest(flat, serial, builder_.context())) {
      schedule.splits =
          schedule.splits && (schedule.teamLanes() == 1 || schedule.teamLanes() == kGpuLanes);
      schedule.lanes = kGpuLanes;
      builder_.branch(schedule.when, [&] {
        if (isShared) {
          shareOut(flat, schedule, {});
        } else {
          reduceInEveryGroup(flat, schedule, parity);
        }
      });
    }
  }
  const auto changes = [&](Grid memory) { return builder_.bufferOf(memory)->coherent; };
  if (isShared || std::ranges::any_of(gridsReadBy(expressionsOf(flat.sinks)), changes))
    waitForAll();
}

}  // namespace gridfuse::passes
