#include "passes/lower/emit_resident.hpp"

#include <algorithm>

#include "passes/lower/groups.hpp"
#include "passes/lower/mailboxes.hpp"
#include "passes/lower/staging.hpp"

namespace gridfuse::passes {
namespace {

// More groups make each wait longer than they save.
constexpr int kMaxGroups = 128;
// Of the 64 KiB that every GPU has, leaving some for sums.
constexpr int kMaxTileBytes = 48 << 10;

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

bool ResidentEmitter::claimTiles(const Schedule& schedule) {
  const Transposition& tile = *schedule.transposition;
  const AxisSchedules& level = schedule.phases.empty() ? schedule.axes : schedule.phases[0];
  int bytes = tileBytes_;
  for (const Expr operand : tile.reads)
    bytes += (level[tile.along].span() + 1) * level[tile.across].span() * bytesOf(operand.type());
  if (bytes > kMaxTileBytes) return false;
  tileBytes_ = bytes;
  return true;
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
void ResidentEmitter::reduceInEveryGroup(const Nest& flat, const Schedule& schedule,
                                         Expr iteration) {
  const Phase& phase = flat.phases[0];
  std::optional<Mailboxes> mail;
  const Expr chunks = shareOut(flat, schedule, [&](Nest& nest, Share& share) {
    mail.emplace(builder_, phase.reductions, maximum(share.chunks, kMaxGroups), iteration);
    Exprs results;
    for (const Reduction& reduction : phase.reductions) results.push_back(reduction.result);
    nest.sinks = mail->posting(share.chunk, results);
    share.chunks = 1;
  });
  // A group with no chunk posts too, or the others could get two iterations ahead of it.
  builder_.branch(le(chunks, builder_.group()), [&] {
    Exprs identities;
    for (const Reduction& reduction : phase.reductions)
      identities.push_back(identityOf(reduction.op, reduction.term.type()));
    builder_.branch(eq(cast(Type::I64, lane(kGpuLanes)), 0), [&] {
      emitNest(builder_, {.sinks = mail->posting(builder_.group(), identities)}, {}, {});
    });
  });
  builder_.branch(phase.sinks.empty() ? mail->mayHoldRubbish() : boolean(true),
                  [&] { waitForAll(); });
  const Exprs totals = mail->collect(builder_.letIndex("posts", maximum(chunks, running_)));
  ExprMap results;
  for (std::size_t k = 0; k < totals.size(); ++k) results[phase.reductions[k].result] = totals[k];
  Nest after{.sinks = flat.sinks, .lines = flat.lines};
  after.rewrite([&](Expr expr) { return substitute(expr, results); });
  emitNest(builder_, after, {}, {});
}

void ResidentEmitter::emit(const Nest& nest, Expr iteration) {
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
      schedule.groups = kMaxGroups;
      // The groups wait for the slowest, so short chunks matter more than loads in flight.
      if (!isShared && !schedule.transposition && !schedule.phases[0].empty())
        schedule.phases[0].back().unroll = std::min(schedule.phases[0].back().unroll, 2);
      if (schedule.transposition && !claimTiles(schedule)) schedule.transposition.reset();
      builder_.branch(schedule.when, [&] {
        if (isShared) {
          shareOut(flat, schedule, {});
        } else {
          reduceInEveryGroup(flat, schedule, iteration);
        }
      });
    }
  }
  const auto changes = [&](Grid memory) { return builder_.bufferOf(memory)->coherent; };
  if (isShared || std::ranges::any_of(gridsReadBy(expressionsOf(flat.sinks)), changes))
    waitForAll();
}

}  // namespace gridfuse::passes
