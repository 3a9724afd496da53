#include "passes/schedule/walk_updates.hpp"

#include <algorithm>

#include "passes/fusion/in_place.hpp"
#include "passes/indexing.hpp"

namespace gridfuse::passes {
namespace {

bool fillsSlab(const Sink& sink, const Nest& nest) {
  const auto isAxis = [](Expr index) { return index.op() == Op::Axis; };
  const auto isPlain = [&](Expr index) { return isAxis(index) || !index->has(kAxis | kRead); };
  return sink.write == Write::Distinct && sink.mask.isTrue() &&
         std::ranges::all_of(sink.indexes, isPlain) &&
         std::ranges::count_if(sink.indexes, isAxis) == nest.rank() &&
         std::ssize(axesIn(sink.indexes)) == nest.rank();
}

/// Whether it writes at the few points that a condition on indexes picks, as a probe does.
bool picksPoints(const Sink& sink) {
  return sink.write == Write::Distinct && !sink.mask.isTrue() && isKnownAhead(sink.mask) &&
         std::ranges::all_of(sink.indexes, isKnownAhead);
}

/// Whether all that an update continues in the region are updates, of other elements.
bool isApart(Grid update, const Grids& made, const Facts& facts) {
  for (Grid earlier = update->base; std::ranges::count(made, earlier) > 0;
       earlier = earlier->base) {
    if (earlier->base == nullptr ||
        !neverMeet(earlier->indexes, earlier->extents, update->indexes, update->extents, facts)) {
      return false;
    }
  }
  return true;
}

/// Whether the region reads what `update` writes, or what it replaces other than for its own value.
/// A tile does not store that value in its halo, where a neighbour may have written already.
bool shows(const Sink& update, const Item& region, bool mayReadItsOwn) {
  const auto touches = [&](const Exprs& exprs, bool isOwn) {
    return std::ranges::any_of(readsIn(exprs), [&](Expr read) {
      const bool isSafe = isOwn && std::ranges::equal(read->indexes(), update.indexes);
      return read->grid() == update.grid || (read->grid() == update.grid->base && !isSafe);
    });
  };
  return std::ranges::any_of(region.stages, [&](const Nest& nest) {
    const auto inPhase = [&](const Phase& phase) { return touches(expressionsOf(phase), false); };
    const auto inSink = [&](const Sink& sink) {
      return touches({sink.value}, mayReadItsOwn && &sink == &update);
    };
    return std::ranges::any_of(nest.phases, inPhase) || std::ranges::any_of(nest.sinks, inSink);
  });
}

}  // namespace

bool canUpdateInWalk(const Item& region, const Context& context) {
  const Grids made = region.outputs();
  return std::ranges::all_of(region.stages, [&](const Nest& nest) {
    return std::ranges::all_of(nest.sinks, [&](const Sink& sink) {
      return sink.grid->base == nullptr ||
             ((fillsSlab(sink, nest) || (!context.machine.isGpu() && picksPoints(sink))) &&
              isApart(sink.grid, made, context.facts) &&
              !shows(sink, region, !context.machine.isGpu()));
    });
  });
}

}  // namespace gridfuse::passes
