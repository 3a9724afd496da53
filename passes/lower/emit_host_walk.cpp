#include <fmt/core.h>

#include <algorithm>

#include "ir/print.hpp"
#include "passes/borders.hpp"
#include "passes/indexing.hpp"
#include "passes/lower/emit_walk.hpp"
#include "passes/lower/groups.hpp"
#include "passes/schedule/register_tile.hpp"
#include "passes/schedule/walk.hpp"
#include "passes/selects.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kHostGroups = 16;

class WalkEmitter {
 public:
  WalkEmitter(const Walk& walk, KernelBuilder& builder)
      : region_(walk.region), builder_(builder), choices_(builder.context().choices), walk_(walk) {}

  KernelLaunch run(Expr work) {
    builder_.setLanes(walk_.lanes.back());
    const Expr groups = cutTiles();
    placeRings();
    for (std::size_t s = 0; s < region_.stages.size(); ++s) flat_.push_back(flatten(s));

    for (std::size_t s = 0; s < flat_.size(); ++s)
      builder_.allowStreaming(flat_[s], walk_.stages[s].axes.back(), isSkewed(s));
    prefetches_.resize(flat_.size());
    if (walk_.walked >= 0) planPrefetches();
    const auto step = [&](Expr position) {
      for (std::size_t s = 0; s < flat_.size(); ++s) emitStage(s, position);
    };
    if (const int walked = walk_.walked; walked < 0) {
      step({});
    } else {
      // Early stages start before the tile does, and its own rows still come in whole steps.
      const int rows = walk_.rowsPerStep;
      const int lead = (walk_.halo(walked) + rows - 1) / rows * rows;
      builder_.loop("row", begins_[walked] - lead, ends_[walked], rows, step);
    }
    return builder_.finish(groups, work, boolean(true),
                           fmt::format("walk of {} stages", flat_.size()));
  }

 private:
  /// Whether a stage's rows each start where its result is aligned, which one that fills a ring
  /// cannot.
  [[nodiscard]] bool isSkewed(std::size_t s) const {
    const auto hasRing = [&](Grid grid) { return walk_.rings.contains(grid); };
    return walk_.rowsPerStep == 1 && std::ranges::none_of(region_.stages[s].outputs(), hasRing);
  }

  /// Cuts each axis into tiles of nearly equal size, so that no size leaves a sliver.
  Expr cutTiles() {
    Exprs extents = walk_.extents();
    Exprs tiles(walk_.rank);
    Exprs counts(walk_.rank);
    Expr groups = 1;
    const auto cut = [&](int d, Expr most, int multiple) {
      extents[d] = builder_.size(extents[d]);
      tiles[d] =
          most == 1
              ? most
              : builder_.size(ceilDiv(ceilDiv(extents[d], ceilDiv(extents[d], most)), multiple) *
                              multiple);
      counts[d] = builder_.size(ceilDiv(extents[d], tiles[d]));
      groups = groups * counts[d];
    };
    for (int d = 0; d < walk_.rank; ++d) {
      if (d != walk_.walked) cut(d, walk_.tile[d], walk_.lanes[d]);
    }
    if (const int d = walk_.walked; d >= 0) {
      // Long walks repeat the least work, and short ones give the most groups.
      const int halo = std::max(walk_.halo(d), 2);
      const Expr even = floorDiv(extents[d] * groups, kHostGroups);
      const int least = choices_.pick(4 * halo, {1, 3});
      cut(d, minimum(maximum(even, least), walk_.longestWalk()), walk_.rowsPerStep);
    }
    const Exprs digits = digitsOf(builder_, builder_.group(), counts);
    for (int d = 0; d < walk_.rank; ++d) {
      begins_.push_back(builder_.letIndex("begin", digits[d] * tiles[d]));
      ends_.push_back(
          builder_.letIndex("end", begins_[d] + minimum(tiles[d], extents[d] - begins_[d])));
    }
    return groups;
  }

  void placeRings() {
    for (const Grid grid : region_.outputs()) {
      if (!walk_.rings.contains(grid)) continue;
      const Walk::Ring& ring = walk_.rings.at(grid);

      const Grid memory = builder_.newMemory({.name = printName(grid),
                                              .type = grid->type,
                                              .place = Place::Tile,
                                              .count = walk_.ringElements(grid)});
      const auto isPadded = [&ring, grid](Expr read, const Exprs& domain) {
        const Facts facts = Facts().inside(domain);
        for (int d = 0; d < grid->rank(); ++d) {
          const bool isSmall = std::ranges::count(ring.dimensions, d) == 0 && grid->sizes[d] != 1;
          if (isSmall && !facts.proves(inRange(read->indexes()[d], grid->sizes[d]))) return false;
        }
        return std::ranges::none_of(read->indexes(), [](Expr index) { return index->has(kRead); });
      };
      builder_.place(grid,
                     {memory,
                      [=, this](std::span<const Expr> indexes) {
                        Expr offset = walk_.walked < 0
                                          ? Expr(0)
                                          : mod(indexes[ring.dimensions[walk_.walked]], ring.rows);
                        for (int d = 0; d < grid->rank(); ++d) {
                          if (std::ranges::count(ring.dimensions, d) == 0 && grid->sizes[d] != 1)
                            offset = offset * grid->sizes[d] + indexes[d];
                        }
                        for (int d = walk_.walked + 1; d < walk_.rank; ++d) {
                          offset = offset * ring.extents[d - walk_.walked - 1] +
                                   indexes[ring.dimensions[d]] - begins_[d] -
                                   walk_.innerWindow(ring.stage, d).low;
                        }
                        return offset + walk_.slack;
                      },
                      isPadded});
    }
  }

  /// Whether a point of a stage is the tile's own, and not in its halo.
  [[nodiscard]] Expr ownedBy(std::size_t s) const {
    Expr owned = boolean(true);
    for (int d = 0; d < walk_.rank; ++d) {
      const Expr index = axis(walk_.stages[s].axes[d]);
      if (walk_.stages[s].window[d].low < 0) owned = owned & le(begins_[d], index);
      if (walk_.stages[s].window[d].high > 0) owned = owned & lt(index, ends_[d]);
    }
    return owned;
  }

  /// The stage's flat nest, which writes each grid to its ring, to memory, or both.
  Nest flatten(std::size_t s) {
    const Nest& nest = region_.stages[s];
    Nest flat = nest;
    Rewriter wrap = walk_.unwrapping(s);
    for (Phase& phase : flat.phases) rewrite(phase, [&](Expr expr) { return wrap(expr); });
    for (Sink& sink : flat.sinks) sink.value = wrap(sink.value);
    flat = builder_.flatten(flat);
    flat.rewrite(SelectPruner());
    const Expr owned = ownedBy(s);
    for (std::size_t k = 0; k < nest.sinks.size(); ++k) {
      const Sink& sink = nest.sinks[k];
      if (!walk_.isKept(sink.grid)) continue;
      if (!walk_.rings.contains(sink.grid)) {
        flat.sinks[k].mask = flat.sinks[k].mask & owned;
        continue;
      }
      const KernelBuilder::Placement memory = builder_.global(sink.grid);
      builder_.bufferOf(memory.memory)->readOnly = false;
      flat.sinks.push_back(
          {memory.memory, {memory.offset(sink.indexes)}, flat.sinks[k].value, owned});
    }
    return flat;
  }

  /// Shares out among the stages the asking for the next step's rows of main memory, which then
  /// arrive while the stages compute.
  void planPrefetches() {
    struct Stream {
      std::size_t stage;
      Grid grid;
      Exprs indexes, slab;
    };
    std::vector<Stream> streams;
    for (std::size_t s = 0; s < region_.stages.size(); ++s) {
      const Nest& nest = region_.stages[s];
      if (nest.rank() != walk_.rank || !nest.phases.empty()) return;
      const auto note = [&](Grid grid, std::span<const Expr> indexes) {
        Exprs inside;
        for (const Expr index : indexes) inside.push_back(interiorIndex(index, nest.extents));
        if (!readsIn(inside).empty() || std::ssize(axesIn(inside)) < walk_.rank) return;
        // Each slab of a tape is a stream of its own, but channels that lie side by side are one.
        Exprs slab(inside.begin(), inside.end() - 1);
        std::erase_if(slab, [](Expr index) { return index->has(kAxis); });
        const auto same = std::ranges::find_if(
            streams, [&](const Stream& each) { return each.grid == grid && each.slab == slab; });
        if (same == streams.end()) {
          streams.push_back({s, grid, inside, slab});
        } else if (same->stage == s && leadOf(inside) > leadOf(same->indexes)) {
          same->indexes = inside;
        }
      };
      for (const Expr each : readsIn(nest.expressions())) {
        if (!walk_.rings.contains(each->grid())) note(each->grid(), each->indexes());
      }
      for (const Sink& sink : nest.sinks) {
        if (walk_.isKept(sink.grid)) note(sink.grid, sink.indexes);
      }
    }
    const int walked = walk_.walked;
    const auto stages = std::ssize(flat_);
    int turn = 1;
    for (const Stream& stream : streams) {
      const KernelBuilder::Placement memory = builder_.global(stream.grid);
      const auto ask = [&](std::int64_t s, Expr rows) {
        Exprs ahead = axes(walk_.rank);
        ahead[walked] =
            ahead[walked] + rows +
            (walk_.stages[stream.stage].window[walked].high - walk_.stages[s].window[walked].high);
        prefetches_[s].push_back(
            read(memory.memory, Exprs{memory.offset(axisRewriter(ahead)(stream.indexes))}));
      };
      if (walk_.rank - walked == 2) {
        for (int row = 0; row < walk_.rowsPerStep; ++row)
          ask(turn++ % stages, walk_.rowsPerStep + row);
        continue;
      }
      // The stages take a plane's rows in turn, and otherwise ask for what is there already.
      for (std::int64_t s = 0; s < stages; ++s)
        ask(s, select(eq(mod(axis(walked + 1) + turn, stages), s), 1, 0));
      ++turn;
    }
  }

  /// How far ahead along the walked axis an access is.
  [[nodiscard]] std::int64_t leadOf(const Exprs& indexes) const {
    for (const Expr index : indexes) {
      if (const auto offset = (index - axis(walk_.walked)).asInt()) return *offset;
    }
    return 0;
  }

  Schedule scheduleOf(std::size_t s) {
    const Nest& nest = flat_[s];
    Schedule schedule{.lanes = builder_.lanes(),
                      .axes = AxisSchedules(nest.extents.size()),
                      .separatesBorders = true,
                      .prefetches = prefetches_[s]};
    for (const Phase& phase : nest.phases) schedule.phases.emplace_back(phase.extents.size());
    const bool tilesRegisters = reusesOperands(nest);
    for (int d = 0; d < walk_.rank; ++d) {
      AxisSchedule& own = schedule.axes[walk_.stages[s].axes[d]];
      own.lanes = walk_.lanes[d];
      own.unroll = d == walk_.walked ? walk_.rowsPerStep : walk_.unroll[d];
      if (d <= walk_.walked) own.steps = 1;
    }
    if (tilesRegisters) chooseRegisterTile(nest, schedule, builder_.context());
    return schedule;
  }

  void emitStage(std::size_t s, Expr position) {
    const Nest& nest = flat_[s];
    const Schedule schedule = scheduleOf(s);
    Share share{wholeRanges(nest.extents, schedule.axes)};
    const auto fillsSlab = [](const Sink& sink) {
      return sink.grid->base != nullptr && sink.mask.isTrue();
    };
    if (std::ranges::any_of(region_.stages[s].sinks, fillsSlab)) share.usually = ownedBy(s);
    for (std::size_t p = 0; p < nest.phases.size(); ++p)
      share.phases.push_back(wholeRanges(nest.phases[p].extents, schedule.phases[p]));
    Expr runs = boolean(true);
    for (int d = 0; d < walk_.rank; ++d) {
      const int k = walk_.stages[s].axes[d];
      const Interval window =
          d > walk_.walked ? walk_.innerWindow(s, d) : walk_.stages[s].window[d];
      Expr begin = begins_[d] + window.low;
      Expr end = ends_[d] + window.high;
      if (!walk_.runsPastTheEnds(s, d)) {
        end = minimum(end, builder_.size(nest.extents[k]));
        if (window.low < 0) begin = maximum(begin, 0);
      }
      if (d == walk_.walked) {
        begin = maximum(begin, position + window.high);
        end = minimum(end, position + window.high + walk_.rowsPerStep);
      }
      Range& range = share.axes[k];
      range = {builder_.letIndex("from", begin), builder_.letIndex("to", end), d <= walk_.walked};
      runs = runs & lt(range.begin, range.end);
    }
    builder_.branch(runs, [&] { emitNest(builder_, nest, schedule, share); });
  }

  const Item& region_;
  KernelBuilder& builder_;
  Choices& choices_;
  const Walk& walk_;
  std::vector<Nest> flat_;
  std::vector<Exprs> prefetches_;
  /// The points that this group's tile owns.
  Exprs begins_, ends_;
};

}  // namespace

KernelLaunch lowerHostWalk(const Walk& walk, KernelBuilder builder, Expr work) {
  return WalkEmitter(walk, builder).run(work);
}

}  // namespace gridfuse::passes
