#include <fmt/core.h>

#include <algorithm>

#include "passes/borders.hpp"
#include "passes/indexing.hpp"
#include "passes/lower/emit_walk.hpp"
#include "passes/lower/groups.hpp"
#include "passes/lower/register_rings.hpp"
#include "passes/selects.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kSector = 8;
constexpr int kWaveChoices = 3;
// Where borders take a slower path, more and shorter walks even out the groups' work.
constexpr int kExtraWaves = 2;
// Threads with more points than this would each write a sliver of many memory sectors.
constexpr int kMostDirectStores = 2;

class GpuWalkEmitter {
 public:
  GpuWalkEmitter(const Walk& walk, KernelBuilder& builder)
      : walk_(walk),
        builder_(builder),
        last_(walk.rank - 1),
        middle_(walk.hasMiddle() ? last_ - 1 : -1) {}

  KernelLaunch run(Expr work) {
    builder_.setLanes(walk_.lanes[last_] * (middle_ < 0 ? 1 : walk_.lanes[middle_]));

    for (int d = 0; d < walk_.rank; ++d)
      inside_.push_back(builder_.local(Type::Bool, "inside", true));
    for (std::size_t s = 0; s < walk_.stages.size(); ++s) stages_.push_back(prepare(s));
    const Expr groups = forEachTile([&] { walkTile(); });
    const auto computes = std::ranges::count(stages_, false, &Stage::onlyLoads);
    return builder_.finish(groups, work, boolean(true), fmt::format("walk of {} stages", computes));
  }

 private:
  using Element = RegisterRings::Element;

  /// A symbol that stands for a field's element at these offsets from the point.
  struct Tap {
    Expr symbol;
    Element offsets;
  };
  struct Stage {
    Nest flat;  ///< the sinks of fields have no grid
    std::vector<Tap> taps;
    bool onlyLoads = false;
    int lead = 0;
  };

  /// The read as a choice among elements at constant offsets.
  Expr asTaps(Expr each, const Exprs& domain, const Walk::Edge& edge) {
    Exprs indexes = axes(walk_.rank);
    const auto choose = [&](const auto& self, int d) -> Expr {
      if (d == walk_.rank) return read(each->grid(), indexes);
      Expr value;
      for (std::int64_t offset = edge.offsets[d].low; offset <= edge.offsets[d].high; ++offset) {
        indexes[d] = axis(d) + offset;
        const Expr here = self(self, d + 1);
        value = value ? select(eq(each->indexes()[d], indexes[d]), here, value) : here;
      }
      return value;
    };
    const Expr value = choose(choose, 0);
    if (each->mask().isTrue()) return value;
    // Padding costs one operation where the field is made, and not one for each read.
    Facts facts = builder_.context().facts.inside(domain);
    facts.assume(inBounds(edge.read->indexes(), each->grid()->sizes));
    if (value.op() != Op::Read || edge.read->mask()->has(kRead) || !facts.proves(edge.read->mask()))
      return select(each->mask(), value, constant(value.type(), 0));
    padded_.insert(each->grid());
    return value;
  }

  Stage prepare(std::size_t s) {
    const Nest& written = walk_.region.stages[s];
    Stage stage{.onlyLoads = walk_.onlyLoads(s)};
    if (walk_.walked >= 0) stage.lead = static_cast<int>(walk_.stages[s].window[walk_.walked].high);
    Rewriter wrap = walk_.unwrapping(s);
    Rewriter toTaps({}, kRead);
    for (const Walk::Edge& edge : walk_.edges) {
      if (edge.reader != s) continue;
      const Expr each = wrap(edge.read);
      const Expr masked = read(each->grid(), each->indexes(), toTaps(each->mask()));
      toTaps.replace(each, asTaps(masked, written.extents, edge));
    }
    Rewriter bind(
        [&](Expr expr) {
          if (expr.op() != Op::Read) return expr;
          if (walk_.rings.contains(expr->grid()))
            return stage.taps.emplace_back(tapOf(expr)).symbol;
          Expr mask = expr->mask();

          for (int d = 0; d < walk_.rank; ++d) {
            if (uses(expr, axis(d))) mask = mask & inside_[d];
          }
          return read(expr->grid(), expr->indexes(), mask);
        },
        kRead);
    SelectPruner prune;
    Nest nest = written;
    for (Sink& sink : nest.sinks) {
      sink.value = bind(prune(toTaps(wrap(sink.value))));
      if (!walk_.isKept(sink.grid)) sink.grid = nullptr;
    }
    stage.flat = builder_.flatten(nest);
    return stage;
  }

  Tap tapOf(Expr each) {
    const auto offset = [&](int d) {
      return d < 0 ? 0 : static_cast<int>((each->indexes()[d] - axis(d)).asInt().value());
    };
    return {builder_.local(each.type(), "tap", true),
            {each->grid(), offset(walk_.walked), offset(middle_), offset(last_)}};
  }

  /// Gives the number of groups to ask for.
  Expr forEachTile(const std::function<void()>& body) {
    const int walked = walk_.walked;
    Exprs extents = walk_.extents();
    Exprs lengths(walk_.rank);
    Exprs counts(walk_.rank, 1);
    for (int d = 0; d < walk_.rank; ++d) {
      extents[d] = builder_.size(extents[d]);
      if (d == walked) continue;
      // Rows of a tile start on memory sectors.
      const int most =
          d == last_ && walk_.tile[d] > kWarp ? walk_.tile[d] / kSector * kSector : walk_.tile[d];
      lengths[d] = most;
      counts[d] = builder_.size(ceilDiv(extents[d], most));
    }
    const Expr tiles = builder_.size(product(counts));
    const auto take = [&](Expr number) {
      Exprs digits = digitsOf(
          builder_, walked < 0 ? number : builder_.letIndex("tile", mod(number, tiles)), counts);
      if (walked >= 0) digits[walked] = floorDiv(number, tiles);
      for (int d = 0; d < walk_.rank; ++d) {
        begins_.push_back(builder_.letIndex("begin", digits[d] * lengths[d]));
        ends_.push_back(
            builder_.letIndex("end", begins_[d] + minimum(lengths[d], extents[d] - begins_[d])));
      }
      body();
    };
    if (walked < 0) {
      take(builder_.group());
      return tiles;
    }
    const int shortest = builder_.context().choices.pick(std::max(walk_.halo(walked), 4), {1, 3});
    const Expr mostWalks = builder_.size(ceilDiv(extents[walked], shortest));
    const Expr running = builder_.persist();
    lengths[walked] = walkLength(extents[walked], tiles, mostWalks, running);
    const Expr walks =
        builder_.letIndex("walks", tiles * quotient(extents[walked], lengths[walked]));
    builder_.loop("walk", builder_.group(), walks, running, take);
    return tiles * mostWalks;
  }

  /// Rounded up, in a form that 32 bits can hold.
  static Expr quotient(Expr count, Expr part) { return floorDiv(count - 1, part) + 1; }

  /// Long walks repeat the least work, but a last wave of groups that is part empty wastes more.
  Expr walkLength(Expr rows, Expr tiles, Expr mostWalks, Expr running) {
    const Expr fewest =
        builder_.letIndex("waves", quotient(tiles, running) + (middle_ < 0 ? kExtraWaves : 0));
    Expr best;
    Expr leastTime;
    for (int more = 0; more < kWaveChoices; ++more) {
      const Expr waves = fewest + more;
      const Expr walks = builder_.letIndex(
          "walks",
          minimum(floorDiv(builder_.letIndex("slots", waves * running), tiles), mostWalks));
      const Expr length = builder_.letIndex("rows", quotient(rows, walks));
      const Expr time =
          waves * (length + walk_.halo(walk_.walked) + walk_.rowsAhead + walk_.rowsPerStep);
      best = best ? select(lt(time, leastTime), length, best) : length;
      leastTime = leastTime ? minimum(time, leastTime) : time;
    }
    return builder_.letIndex("rows", best);
  }

  void walkTile() {
    const Expr thread = cast(Type::I64, lane(builder_.lanes()));
    column_ = builder_.letIndex("lane", mod(thread, walk_.lanes[last_]));
    firsts_ = begins_;
    for (const auto& [d, position] :
         {std::pair(last_, column_), {middle_, floorDiv(thread, walk_.lanes[last_])}}) {
      if (d >= 0)
        firsts_[d] = builder_.letIndex(
            "first", begins_[d] + walk_.reach[d].low + position * walk_.unroll[d]);
    }
    RegisterRings rings(walk_, builder_);
    const int walked = walk_.walked;
    if (walked < 0) {
      turn(rings, false);
      return;
    }
    hoistPaddingMasks();
    int lead = 0;
    for (std::size_t s = 0; s < stages_.size(); ++s) {
      const Interval window = walk_.stages[s].window[walked];
      lead = std::max(lead, static_cast<int>(window.high - window.low) +
                                (stages_[s].onlyLoads ? walk_.rowsAhead : 0));
    }
    builder_.loop("row", begins_[walked] - lead, ends_[walked], walk_.rowsPerStep,
                  [&](Expr position) {
                    firsts_[walked] = position;
                    // With a middle axis most tiles are at a border, and the slowest sets the pace.
                    const bool separates = builder_.context().choices.pick(middle_ < 0);
                    builder_.branch(
                        separates ? builder_.lower(findInteriors()) : boolean(false),
                        [&] { turn(rings, true); }, [&] { turn(rings, false); });
                  });
  }

  [[nodiscard]] int firstRowOf(const Stage& stage) const {
    return stage.lead + (stage.onlyLoads ? walk_.rowsAhead : 0);
  }

  /// The condition on which this turn needs no masks.
  Expr findInteriors() {
    Expr holds = boolean(true);
    for (const Stage& stage : stages_) {
      std::vector<Bounds> box;
      for (int d = 0; d < walk_.rank; ++d) {
        const bool isWalked = d == walk_.walked;
        const Expr low =
            isWalked ? firsts_[d] + firstRowOf(stage) : begins_[d] + walk_.reach[d].low;
        box.push_back(
            {low, low + (isWalked ? walk_.rowsPerStep : walk_.lanes[d] * walk_.unroll[d]) - 1});
      }
      Interior interior = findInterior(stage.flat.expressions(), stage.flat.extents, box,
                                       [&](Expr e) { return builder_.isHost(e); });
      for (int d = 0; d < walk_.rank; ++d)
        interior.holds =
            interior.holds & le(0, box[d].low) & lt(box[d].high, stage.flat.extents[d]);
      holds = holds & interior.holds;
      interiors_.push_back(std::move(interior.values));
    }
    return withoutImplied(holds);
  }

  [[nodiscard]] Exprs pointAt(const Element& element) const {
    Exprs point = firsts_;
    for (const auto& [d, offset] :
         {std::pair(walk_.walked, element.row), {middle_, element.y}, {last_, element.x}}) {
      if (d >= 0) point[d] = point[d] + offset;
    }
    return point;
  }

  [[nodiscard]] Expr isInside(std::size_t s, int d, Expr index) const {
    return walk_.runsPastTheEnds(s, d) ? boolean(true) : inRange(index, stages_[s].flat.extents[d]);
  }

  Expr paddingMask(std::size_t s, int d, Expr index) {
    return builder_.lower(
        select(isInside(s, d, index), ~constant(Type::U32, 0), constant(Type::U32, 0)));
  }

  void hoistPaddingMasks() {
    for (const Grid field : walk_.region.staged) {
      if (!padded_.contains(field)) continue;
      for (int d = walk_.walked + 1; d < walk_.rank; ++d) {
        for (int k = 0; k < walk_.unroll[d]; ++k)
          builder_.emit(Let{{}, paddingMask(walk_.rings.at(field).stage, d, firsts_[d] + k)});
      }
    }
  }

  /// A thread has too few predicates to select with, so words are cleared by bits.
  Expr zeroOutside(std::size_t s, const Exprs& point, Expr value) {
    Expr mask = ~constant(Type::U32, 0);
    for (int d = 0; d < last_; ++d) mask = mask & paddingMask(s, d, point[d]);
    const Expr ofColumn = paddingMask(s, last_, point[last_]);
    if (bytesOf(value.type()) == 4)
      return bitcast(value.type(), bitcast(Type::U32, value) & ofColumn & mask);
    return select(eq(ofColumn & mask, constant(Type::U32, 0)), constant(value.type(), 0), value);
  }

  [[nodiscard]] std::vector<Element> edgesWantedBy(const Stage& stage, int row) const {
    std::vector<Element> wanted;
    for (const Tap& tap : stage.taps) {
      for (int y = 0; tap.offsets.y != 0 && y < walk_.unroll[middle_]; ++y)
        wanted.push_back({tap.offsets.field, row + tap.offsets.row, y + tap.offsets.y, 0});
    }
    return wanted;
  }

  /// One turn of the loop, which moves every stage on by `rowsPerStep`.
  void turn(RegisterRings& rings, bool isInterior) {
    rings.restore();
    const int batch = std::max(walk_.rowsAhead, 1);
    for (int step = 0; step < walk_.rowsPerStep; ++step) {
      std::vector<Element> wanted;
      for (std::size_t s = 0; s < stages_.size(); ++s) {
        const Stage& stage = stages_[s];
        std::ranges::copy(edgesWantedBy(stage, stage.lead + step), std::back_inserter(wanted));
        for (int k = 0; stage.onlyLoads && step % batch == 0 && k < batch; ++k)
          emitRow(rings, s, firstRowOf(stage) + step + k, isInterior);
      }
      // Most edges are of older rows, and need only this one wait.
      rings.publish(wanted);
      for (std::size_t s = 0; s < stages_.size(); ++s) {
        if (stages_[s].onlyLoads) continue;
        rings.publish(edgesWantedBy(stages_[s], stages_[s].lead + step));
        emitRow(rings, s, stages_[s].lead + step, isInterior);
      }
      rings.forgetPublished();
    }
    rings.save();
  }

  void emitRow(RegisterRings& rings, std::size_t s, int row, bool isInterior) {
    const Stage& stage = stages_[s];
    if (!stage.flat.lines.empty()) builder_.setLine(*stage.flat.lines.rbegin());
    Exprs values;
    for (const Sink& sink : stage.flat.sinks)
      values.push_back(isInterior ? substitute(sink.value, interiors_[s]) : sink.value);
    for (int y = 0; y < (middle_ < 0 ? 1 : walk_.unroll[middle_]); ++y) {
      std::vector<Exprs> results(values.size());
      for (int x = 0; x < walk_.unroll[last_]; ++x) {
        const Exprs point = pointAt({nullptr, row, y, x});
        Rewriter at({}, kAxis | kSymbol);
        for (int d = 0; d < walk_.rank; ++d) {
          at.replace(axis(d), point[d]);
          at.replace(inside_[d], isInterior ? boolean(true) : isInside(s, d, point[d]));
        }
        for (const auto& [symbol, by] : stage.taps)
          at.replace(symbol, rings.get({by.field, row + by.row, y + by.y, x + by.x}));
        for (std::size_t k = 0; k < values.size(); ++k) {
          const Grid grid = walk_.region.stages[s].sinks[k].grid;
          Expr value = builder_.lower(at(values[k]));
          const bool isZeroAlready = stage.onlyLoads && std::ssize(axesIn(values[k])) == walk_.rank;
          if (padded_.contains(grid) && !isInterior && !isZeroAlready)
            value = zeroOutside(s, point, value);
          results[k].push_back(builder_.let("value", value));
          if (!walk_.isKept(grid)) rings.set({grid, row, y, x}, results[k].back());
        }
      }
      for (std::size_t k = 0; k < values.size(); ++k) {
        const Sink& sink = stage.flat.sinks[k];
        if (sink.grid != nullptr) storeRow(stage, sink, pointAt({nullptr, row, y, 0}), results[k]);
      }
    }
  }

  /// Passes a row through shared memory, so that neighbouring threads hold neighbouring points.
  Exprs interleaved(const Exprs& values) {
    const auto width = std::ssize(values);
    const auto [place, isNew] = turntables_.try_emplace(values[0].type());
    if (isNew)
      place->second = builder_.newMemory({.name = "row",
                                          .type = values[0].type(),
                                          .place = Place::Tile,
                                          .count = builder_.lanes() * width});
    const Expr thread = cast(Type::I64, lane(builder_.lanes()));
    builder_.emit(Sync{.inWarp = true});
    builder_.storeAdjacent(place->second, thread * width, boolean(true), values);
    builder_.emit(Sync{.inWarp = true});
    Exprs result;
    for (int x = 0; x < width; ++x) {
      const Expr offset = (thread - column_) * width + column_ + x * walk_.lanes[last_];
      result.push_back(builder_.loadAdjacent(place->second, offset, boolean(true), 1)[0]);
    }
    return result;
  }

  void storeRow(const Stage& stage, const Sink& sink, Exprs point, Exprs values) {
    const bool turns = std::ssize(values) > kMostDirectStores;
    if (turns) {
      values = interleaved(values);
      point[last_] = begins_[last_] + walk_.reach[last_].low + column_;
    }
    for (const Expr value : values) {
      Expr owned = boolean(true);
      for (int d = 0; d < walk_.rank; ++d)
        owned = owned & le(begins_[d], point[d]) &
                lt(point[d], minimum(ends_[d], builder_.size(stage.flat.extents[d])));
      builder_.emit(
          Store{builder_.access(sink.grid, builder_.lower(substituteAxes(sink.indexes[0], point)),
                                builder_.lower(owned)),
                value});
      point[last_] = point[last_] + (turns ? walk_.lanes[last_] : 1);
    }
  }

  const Walk& walk_;
  KernelBuilder& builder_;
  int last_, middle_;
  std::vector<Stage> stages_;
  /// Symbols for whether the point lies within its stage along each axis.
  Exprs inside_;
  /// The fields that must be 0 outside their stage.
  std::unordered_set<Grid> padded_;
  std::vector<ExprMap> interiors_;
  std::unordered_map<Type, Grid> turntables_;

  /// The points that the tile owns, and the thread's first point in this turn.
  Exprs begins_, ends_, firsts_;
  /// The thread's position along the last axis.
  Expr column_;
};

}  // namespace

KernelLaunch lowerGpuWalk(const Walk& walk, KernelBuilder builder, Expr work) {
  return GpuWalkEmitter(walk, builder).run(work);
}

}  // namespace gridfuse::passes
