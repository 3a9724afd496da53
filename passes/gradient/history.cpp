#include "passes/gradient/history.hpp"

#include <algorithm>
#include <unordered_set>

#include "ir/loop_scopes.hpp"
#include "passes/cost.hpp"
#include "passes/gradient/contribution.hpp"
#include "passes/loops.hpp"
#include "passes/unset.hpp"

namespace gridfuse::gradient {
namespace {

constexpr double kMarginForBorders = 1.05;

Exprs prefixed(Expr first, Exprs rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

/// A copy of a loop, to which more carried grids can be added.
class LoopCopy {
 public:
  explicit LoopCopy(const Control& loop)
      : copy_(passes::blankLoop(loop, loop.initial, loop.count)) {
    passes::enterIteration(rewrite, loop, copy_.counter, copy_.carried);
    copy_.condition = rewrite(loop.condition);
    copy_.next = rewrite(loop.next);
  }

  [[nodiscard]] Expr counter() const { return copy_.counter; }

  /// Gives the new result's position.
  std::size_t carry(Grid initial, const std::function<Grid(Grid carried)>& next) {
    copy_.initial.push_back(initial);
    copy_.carried.push_back(makeCarried(initial, initial->location));
    copy_.next.push_back(next(copy_.carried.back()));
    return copy_.next.size() - 1;
  }

  /// With `trips`, which is how often the loop runs, its condition is not needed.
  const Grids& finish(Expr trips = {}) {
    if (trips) {
      copy_.count = trips;
      copy_.condition = boolean(true);
    }
    return makeControl(copy_)->results;
  }

  /// From the original's grids and counter to the copy's.
  GraphRewriter rewrite;

 private:
  Control copy_;
};

/// All that says where a scatter writes.
Exprs placementOf(Grid scatter) {
  Exprs exprs = prefixed(scatter->mask, scatter->indexes);
  exprs.insert(exprs.end(), scatter->extents.begin(), scatter->extents.end());
  return exprs;
}

class History {
 public:
  explicit History(const Control& loop) : loop_(loop), trips_(countTrips(loop)) {
    for (std::size_t k = 0; k < loop.carried.size(); ++k) {
      states_.push_back({.updates = undoableUpdates(k)});
    }
  }

  [[nodiscard]] Expr trips() const { return trips_; }

  /// Runs the loop again, saving what `roots` need of it.
  void record(const Grids& roots, TapedResults& taped) {
    markNeeded(roots);
    if (std::ranges::none_of(states_, &State::isNeeded)) return;
    LoopCopy copy(loop_);
    for (Grid grid : cheaperToSave(roots)) {
      for (State& state : states_) state.isNeeded = false;
      intermediates_[grid] = save(copy, grid->sizes, read(grid, axes(grid->rank())));
    }
    for (std::size_t k = 0; k < states_.size(); ++k) {
      State& state = states_[k];
      if (!state.isNeeded) continue;
      const Grid carried = loop_.carried[k];
      if (!state.updates) {
        state.tapes.push_back(save(copy, carried->sizes, read(carried, axes(carried->rank()))));
        continue;
      }
      for (Grid update : *state.updates) {
        state.tapes.push_back(
            save(copy, update->extents, read(update->base, update->indexes, update->mask)));
      }
    }
    results_ = copy.finish(trips_);
    for (std::size_t k = 0; k < states_.size(); ++k) taped.emplace(loop_.results[k], results_[k]);
  }

  /// Makes `rewrite` give the forward loop's grids as they were in iteration `trip`.
  void replay(Expr trip, GraphRewriter& rewrite, Control& backward) const {
    rewrite.replace(loop_.counter, trip);
    const auto restore = [&](Grid grid, std::size_t tape) {
      const Grid restored = makeMap(grid->sizes, savedIn(tape, trip), grid->location);
      restored->name = grid->name;
      rewrite.replace(grid, restored);
    };
    for (const auto& [grid, tape] : intermediates_) restore(grid, tape);
    for (std::size_t k = 0; k < states_.size(); ++k) {
      if (states_[k].isNeeded && !states_[k].updates)
        restore(loop_.carried[k], states_[k].tapes[0]);
    }
    for (std::size_t k = 0; k < states_.size(); ++k) {
      if (states_[k].isNeeded && states_[k].updates) undoUpdates(k, trip, rewrite, backward);
    }
  }

 private:
  struct State {
    /// The scatters that turn the carried grid into its next, last first, if they can be undone.
    std::optional<Grids> updates;
    bool isNeeded = false;
    /// Positions among the results: one for each update, or one for the whole grid.
    std::vector<std::size_t> tapes;
  };

  /// The most that an extent can be in any iteration, or null.
  [[nodiscard]] Expr longest(Expr extent) const {
    if (!uses(extent, loop_.counter)) return extent;
    const Expr high = boundsOver(extent, {{loop_.counter, {0, trips_ - 1}}}).high;
    return high ? maximum(high, 0) : high;
  }

  [[nodiscard]] std::optional<Grids> undoableUpdates(std::size_t k) const {
    const auto isUpdated = [&](Grid grid) {
      const auto found = std::ranges::find(loop_.carried, grid);
      if (found == loop_.carried.end()) return false;
      const Grid next = loop_.next[found - loop_.carried.begin()];
      return next->kind == GridKind::Scatter || next == grid;
    };
    const auto isBounded = [&](Expr extent) { return !extent->has(kRead) && longest(extent); };
    Grids updates;
    for (Grid grid = loop_.next[k]; grid != loop_.carried[k]; grid = grid->base) {
      if (grid->kind != GridKind::Scatter || !isThin(grid->extents, grid->indexes, grid->sizes) ||
          !std::ranges::all_of(grid->extents, isBounded) ||
          std::ranges::any_of(reachable(gridsReadBy(placementOf(grid)), firstIdOf(loop_)),
                              isUpdated)) {
        return std::nullopt;
      }
      updates.push_back(grid);
    }
    return updates;
  }

  void markNeeded(Grids pending) {
    std::unordered_map<Grid, State*> versions;
    for (std::size_t k = 0; k < states_.size(); ++k) {
      versions[loop_.carried[k]] = &states_[k];
      for (Grid update : states_[k].updates.value_or(Grids{})) versions[update] = &states_[k];
    }
    const auto push = [&](const Grids& more) {
      pending.insert(pending.end(), more.begin(), more.end());
    };
    const int oldest = firstIdOf(loop_);
    std::unordered_set<Grid> seen;
    while (!pending.empty()) {
      const Grid grid = pending.back();
      pending.pop_back();
      if (grid->id < oldest || !seen.insert(grid).second) continue;
      const auto version = versions.find(grid);
      if (version == versions.end()) {
        push(operandsOf(grid));
      } else if (State& state = *version->second; !std::exchange(state.isNeeded, true)) {
        for (Grid update : state.updates.value_or(Grids{})) push(gridsReadBy(placementOf(update)));
      }
    }
  }

  /// The very grids of an iteration that `roots` read, if they take no more room than the carried
  /// ones from which they would be computed again. Otherwise none.
  [[nodiscard]] Grids cheaperToSave(const Grids& roots) const {
    const int oldest = firstIdOf(loop_);
    std::unordered_set<Grid> varying(loop_.carried.begin(), loop_.carried.end());
    const auto varies = [&](Grid grid) { return varying.contains(grid); };
    for (Grid grid : reachable(loop_.next, oldest)) {
      if (std::ranges::any_of(operandsOf(grid), varies)) varying.insert(grid);
    }
    const auto bytesIn = [](Grid grid) {
      return passes::nominalPoints(grid->sizes) * bytesOf(grid->type);
    };
    double room = 0;
    for (std::size_t k = 0; k < states_.size(); ++k) {
      if (states_[k].isNeeded && states_[k].updates) return {};
      if (states_[k].isNeeded) room += kMarginForBorders * bytesIn(loop_.carried[k]);
    }
    const auto changes = [&](Expr size) { return size->newest >= oldest; };
    Grids used;
    std::unordered_set<Grid> seen;
    for (Grids pending = roots; !pending.empty();) {
      const Grid grid = pending.back();
      pending.pop_back();
      if (grid->id < oldest || !seen.insert(grid).second) continue;
      if (grid->kind == GridKind::Result ||
          (varies(grid) && std::ranges::any_of(grid->sizes, changes)))
        return {};
      if (varies(grid)) {
        room -= bytesIn(used.emplace_back(grid));
      } else {
        std::ranges::copy(operandsOf(grid), std::back_inserter(pending));
      }
    }
    std::ranges::sort(used, OlderFirst());
    return room >= 0 ? used : Grids();
  }

  /// Adds a tape of `value`, a read, over `extents` in each iteration.
  std::size_t save(LoopCopy& copy, const Exprs& extents, Expr value) const {
    Exprs sizes{trips_};
    for (Expr extent : extents) sizes.push_back(longest(extent));
    const Grid blank = passes::makeUnset(value.type(), sizes, loop_.location);
    blank->name = "tape";
    return copy.carry(blank, [&](Grid tape) {
      return makeScatter(Write::Distinct, tape, copy.rewrite(extents),
                         prefixed(copy.counter(), axes(tape->rank() - 1)), copy.rewrite(value),
                         boolean(true), loop_.location);
    });
  }

  [[nodiscard]] Expr savedIn(std::size_t position, Expr trip) const {
    const Grid tape = results_[position];
    return read(tape, prefixed(trip, axes(tape->rank() - 1)));
  }

  /// The backward loop carries the grid too, starting from its last value.
  void undoUpdates(std::size_t k, Expr trip, GraphRewriter& rewrite, Control& backward) const {
    const State& state = states_[k];
    Grid version = makeCarried(results_[k], loop_.location);
    backward.initial.push_back(results_[k]);
    backward.carried.push_back(version);
    for (std::size_t step = 0; step < state.tapes.size(); ++step) {
      const Grid update = (*state.updates)[step];
      rewrite.replace(update, version);
      version =
          makeScatter(update->write == Write::Distinct ? Write::Distinct : Write::Last, version,
                      rewrite(update->extents), rewrite(update->indexes),
                      savedIn(state.tapes[step], trip), rewrite(update->mask), update->location);
    }
    rewrite.replace(loop_.carried[k], version);
    backward.next.push_back(version);
  }

  const Control& loop_;
  Expr trips_;
  std::vector<State> states_;
  ByGrid<std::size_t> intermediates_;  ///< saved in place of the states, with their tapes
  Grids results_;
};

}  // namespace

Expr countTrips(const Control& loop) {
  if (!loop.condition || loop.condition.isTrue()) return loop.count;
  LoopCopy copy(loop);
  const Grid none = makeMap({}, 0, loop.location);
  none->name = "trips";
  const std::size_t position = copy.carry(
      none, [&](Grid /*carried*/) { return makeMap({}, copy.counter() + 1, loop.location); });
  return read(copy.finish()[position]);
}

const Control* runBackward(const Control& forward, Control backward, const TapedResults& inner,
                           TapedResults& taped) {
  const Grids next = backward.next;
  History history(forward);
  history.record(next, taped);

  backward.kind = ControlKind::Loop;
  backward.location = forward.location;
  backward.counter = makeCounter("back_" + forward.counter->symbol().name);
  backward.count = history.trips();
  backward.condition = boolean(true);
  GraphRewriter rewrite;
  rewrite.skipOlderThan(firstIdOf(forward));
  history.replay(backward.count - 1 - backward.counter, rewrite, backward);
  for (const auto& [result, replacement] : inner) rewrite.replace(result, rewrite(replacement));
  std::ranges::copy(rewrite(next), backward.next.begin());
  return makeControl(std::move(backward));
}

}  // namespace gridfuse::gradient
