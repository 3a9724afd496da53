#include "passes/lower/emit_nest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "ir/polynomial.hpp"
#include "passes/borders.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/intervals.hpp"
#include "passes/lower/accumulators.hpp"
#include "passes/lower/interleaving.hpp"
#include "passes/lower/points.hpp"
#include "passes/lower/term_ranges.hpp"

namespace gridfuse::passes {
namespace {

Store::Mode modeOf(Write write) {
  return write == Write::Add   ? Store::Mode::Add
         : write == Write::Max ? Store::Mode::Max
                               : Store::Mode::Set;
}

/// Whether a phase is nothing but `any` and `all`, which one term can settle.
bool onlyDecides(const Phase& phase) {
  return phase.sinks.empty() && std::ranges::all_of(phase.reductions, [](const Reduction& r) {
           return r.term.type() == Type::Bool && !r.term->has(kCheck);
         });
}

/// A row past the end of a product may lie on a page that is not mapped, where a CPU takes hundreds
/// of cycles over a masked vector. A padded filter's rows must stay a constant apart, to share
/// loads.
bool repeatsLastRow(const Nest& nest, const KernelBuilder& builder) {
  const auto isPadded = [&](Grid memory) { return builder.needsNoMask(memory); };
  return !builder.isGpu() && !nest.phases.empty() &&
         std::ranges::none_of(gridsReadBy(nest.expressions()), isPadded);
}

class NestEmitter {
 public:
  NestEmitter(KernelBuilder& builder, const Nest& nest, const Schedule& schedule,
              const Share& share)
      : builder_(builder),
        nest_(nest),
        schedule_(schedule),
        share_(share),
        repeatsLastRow_(repeatsLastRow(nest, builder)) {}

  void run() {
    if (!nest_.lines.empty()) builder_.setLine(*nest_.lines.rbegin());
    loops(nest_.extents, schedule_.axes, share_.axes, 0, nest_.extents.size(), [&] {
      const auto isWindow = [](const Phase& phase) {
        return std::ranges::all_of(phase.extents, isSmall);
      };
      const bool allWindows = std::ranges::all_of(nest_.phases, isWindow) && phaseLanes() == 1;
      // A filter's window is too short to test inside, so the test goes round all of it.
      if (allWindows) {
        prefetch();
        separateBorders(nullptr, [&] { phasesFrom(0); });
      } else {
        phasesFrom(0);
      }
    });
  }

 private:
  [[nodiscard]] int phaseLanes() const { return schedule_.teamLanes() / lanesOf(schedule_.axes); }

  /// Bits `below` to `below * count` of the lane's number.
  [[nodiscard]] Expr laneCoordinate(int below, int count) const {
    if (count == 1) return 0;
    Expr bits =
        apply(Op::Shr, {lane(builder_.lanes()),
                        constant(Type::I32, std::countr_zero(static_cast<unsigned>(below)))});
    if (below * count < builder_.lanes()) bits = bits & constant(Type::I32, count - 1);
    return cast(Type::I64, bits);
  }

  [[nodiscard]] Cursor cursorAt(Expr start, const AxisSchedules& level, std::size_t k,
                                const Range& range) const {
    const AxisSchedule& own = level[k];
    const int below = lanesOf({level.begin() + static_cast<int>(k) + 1, level.end()});
    const Expr position = laneCoordinate(below, own.lanes);
    // Along the fastest axis neighbouring lanes take neighbouring points; elsewhere a lane does.
    const bool interleaved = below == 1 && own.lanes > 1;
    const Expr stride = range.spread ? range.spread : Expr(interleaved ? own.lanes : 1);
    const Expr last = range.spread ? start + stride * (own.unroll - 1) : start + (own.span() - 1);
    return {.first = start + position * (interleaved ? 1 : own.unroll),
            .stride = stride,
            .unroll = own.unroll,
            .end = range.exact || own.span() == 1 ? Expr() : range.end,
            .firstIsInside = own.lanes == 1 && !range.spread,
            .box = {start, last},
            .alongWarp = builder_.isGpu() && (interleaved || own.spread)};
  }

  /// How far before `begin` a row must start, for the stores that it streams to be aligned.
  Expr skewAt(Expr begin, int lanes) {
    const std::vector<Sink>& sinks = phase_ != nullptr ? phase_->sinks : nest_.sinks;
    const auto streamed = std::ranges::find_if(
        sinks, [&](const Sink& sink) { return !builder_.streams(sink.grid).isFalse(); });
    if (cursors_.empty() || streamed == sinks.end() ||
        std::ranges::any_of(cursors_, [](const Cursor& c) { return c.unroll > 1; }))
      return 0;
    const Expr offset = substituteAxes(streamed->indexes[0], concatenated(corner(), Exprs{begin}));
    return offset->has(kAxis) || usesTotal(offset)
               ? Expr(0)
               : select(builder_.streams(streamed->grid), mod(offset, lanes), 0);
  }

  /// A reduction's result has a value only at a point, not at the corner of a step.
  [[nodiscard]] bool usesTotal(Expr offset) const {
    return std::ranges::any_of(nest_.phases, [&](const Phase& phase) {
      return std::ranges::any_of(phase.reductions,
                                 [&](const Reduction& each) { return uses(offset, each.result); });
    });
  }

  [[nodiscard]] Exprs corner() const {
    Exprs lows;
    for (const Cursor& cursor : cursors_) lows.push_back(cursor.box.low);
    return lows;
  }

  /// Emits the loops over axes `from` to `to` of a level, round `body`.
  void loops(const Exprs& extents, const AxisSchedules& level, const std::vector<Range>& ranges,
             std::size_t from, std::size_t to, const std::function<void()>& body) {
    if (from == to) {
      body();
      return;
    }
    Range range = ranges[from];
    const Expr skew =
        level[from].lanes > 1 && !range.once ? skewAt(range.begin, level[from].lanes) : Expr(0);
    if (skew != 0) range = {builder_.letIndex("aligned", range.begin - skew), range.end};
    const auto step = [&](Expr start) {
      cursors_.push_back(cursorAt(start, level, from, range));
      if (skew != 0) cursors_.back().begin = ranges[from].begin;
      loops(extents, level, ranges, from + 1, to, body);
      cursors_.pop_back();
    };
    if (range.once) {
      step(range.begin);
    } else {
      builder_.loop(fmt::format("i{}", cursors_.size()), range.begin, range.end, level[from].span(),
                    step);
    }
  }

  /// Of the points that this step of the loops so far takes.
  [[nodiscard]] std::vector<Bounds> boxOver(const Exprs& domain) const {
    std::vector<Bounds> box;
    for (std::size_t k = 0; k < domain.size(); ++k)
      box.push_back(k < cursors_.size() ? cursors_[k].box : Bounds{0, domain[k] - 1});
    return box;
  }

  /// Emits `body` twice: without masks for where none is needed, and with them. It covers the rest
  /// of `phase`, or the whole nest.
  void separateBorders(const Phase* phase, const std::function<void()>& body) {
    if (!schedule_.separatesBorders || separated_ || cursors_.empty()) {
      body();
      return;
    }
    Interior all{{}, boolean(true)};
    double cost = 0;
    const auto include = [&](const Exprs& domain, const Exprs& expressions) {
      std::vector<Bounds> box = boxOver(domain);
      // A warp with a lane at the end of a row would take both paths.
      for (std::size_t k = 0; k < cursors_.size(); ++k) {
        if (cursors_[k].alongWarp) box[k] = {};
      }
      Interior interior =
          findInterior(expressions, domain, box, [&](Expr e) { return builder_.isHost(e); });
      cost += costOf(expressions);
      all.values.merge(interior.values);
      all.holds = all.holds & interior.holds;
    };
    if (phase != nullptr) {
      const Exprs domain = concatenated(nest_.extents, phase->extents);
      all = TermRange(nest_, *phase, builder_).interior(boxOver(domain));
      Rewriter decided({}, kAxis);
      for (const auto& [condition, value] : all.values) decided.replace(condition, value);
      include(domain, decided(expressionsOf(*phase)));
    } else if (nest_.phases.size() <= 1) {
      nest_.forEachLevel([&](const Exprs& domain, const Exprs& expressions, const auto& /*sinks*/) {
        include(domain, expressions);
      });
    }
    std::unordered_map<Expr, Bounds> box;
    for (int k = 0; k < std::ssize(cursors_); ++k) box[axis(k)] = cursors_[k].box;
    for (const Expr bound : conjuncts(share_.usually)) {
      all.values[bound] = boolean(true);
      all.holds = all.holds & le(0, boundsOver(gapOf(bound), box).low);
    }
    for (const Cursor& cursor : cursors_) {
      if (cursor.end) all.holds = all.holds & lt(cursor.box.high, cursor.end);
      if (cursor.begin) all.holds = all.holds & le(cursor.begin, cursor.box.low);
    }
    separated_ = true;
    hasFastPath_ = isWorthAPath(all, cost);
    builder_.branch(
        hasFastPath_ ? builder_.lower(all.holds) : boolean(false),
        [&] {
          interior_ = std::move(all.values);
          wholeAxes_ = cursors_.size();
          body();
          interior_.clear();
          wholeAxes_ = 0;
        },
        [&] { pointByPoint(0, body); });
    separated_ = hasFastPath_ = false;
  }

  /// A second path doubles the time to compile, which masks that are a small part of the work do
  /// not repay.
  bool isWorthAPath(const Interior& interior, double cost) {
    const bool masksAreCheap =
        builder_.context().machine.vectorBytes == 64 &&
        std::ranges::all_of(cursors_, [](const Cursor& c) { return c.unroll == 1; });
    // The hardware does not fetch ahead of masked loads.
    double masking = 4;
    for (const auto& [index, value] : interior.values)
      masking += index.type() == Type::Bool ? 1 : kGatherCost;
    if (builder_.isGpu()) return !interior.values.empty();
    return interior.holds.isTrue() ||
           builder_.context().choices.pick(!masksAreCheap || 12 * masking > cost);
  }

  void prefetch() {
    for (const Expr wanted : schedule_.prefetches) {
      if (usesTotal(wanted->indexes()[0])) continue;
      // A line that is streamed is best not in the cache.
      const Expr offset = builder_.lower(substituteAxes(wanted->indexes()[0], corner()));
      const AxisSchedule& last =
          (nest_.phases.empty() ? schedule_.axes : schedule_.phases.back()).back();
      const auto along =
          linearIn(wanted->indexes()[0], axis(static_cast<int>(cursors_.size()) - 1));
      const std::int64_t step =
          std::clamp<std::int64_t>(along ? along->slope.asInt().value_or(1) : 1, 1, 4);
      const std::int64_t lines =
          (last.span() * step * bytesOf(wanted.type()) + kCacheLine - 1) / kCacheLine;
      builder_.branch(~builder_.streams(wanted->grid()), [&] {
        for (int line = 0; line < lines; ++line) {
          builder_.emit(Prefetch{builder_.bufferOf(wanted->grid()),
                                 offset + line * kCacheLine / bytesOf(wanted.type())});
        }
      });
    }
  }

  /// Emits `body` for one of a lane's points at a time, which keeps rarely used code short.
  void pointByPoint(std::size_t k, const std::function<void()>& body) {
    if (k == cursors_.size()) {
      body();
      return;
    }
    const Cursor whole = cursors_[k];
    if (whole.unroll <= 2 || !nest_.phases.empty() || builder_.isGpu()) {
      pointByPoint(k + 1, body);
      return;
    }
    builder_.loop("point", 0, whole.unroll, 1, [&](Expr step) {
      cursors_[k] = {.first = whole.first + whole.stride * step,
                     .stride = 1,
                     .end = whole.end,
                     .firstIsInside = false,
                     .begin = whole.begin};
      pointByPoint(k + 1, body);
    });
    cursors_[k] = whole;
  }

  void phasesFrom(std::size_t p) {
    if (p == nest_.phases.size()) {
      points({}, nest_.sinks, nullptr, 1);
      return;
    }
    const Phase& phase = nest_.phases[p];
    phase_ = &phase;
    const AxisSchedules& level = schedule_.phases[p];
    std::vector<Range> ranges = share_.phases[p];
    if (!ranges.empty()) {
      ranges.back() =
          TermRange(nest_, phase, builder_).narrowed(ranges.back(), boxOver(nest_.extents));
    }
    // The innermost axis that is not a short window.
    std::size_t inner = level.size();
    while (inner > 0 && isSmall(phase.extents[inner - 1]) && level[inner - 1].lanes == 1) --inner;
    const int width = lanesOf(level);
    const bool isLong = inner > 0 && !std::ranges::all_of(phase.extents, isSmall);
    Accumulators sums(builder_, phase.reductions,
                      {.points = pointsOf(unrolls(0)).size(),
                       .copies = isLong && inner == level.size() && !builder_.isGpu()
                                     ? static_cast<std::size_t>(level.back().unroll)
                                     : 1,
                       .width = width,
                       .varying = builder_.lanes() > 1 &&
                                  (builder_.isGpu() || width * lanesOf(schedule_.axes) > 1),
                       .isLong = isLong,
                       .keepsTotals = isLong && schedule_.blockSteps > 0,
                       .wideTotals = schedule_.wideTotals});
    const auto window = [&] {
      loops(phase.extents, level, ranges, inner, level.size(),
            [&] { points(phase.reductions, phase.sinks, &sums, width); });
    };
    const bool stopsEarly =
        !builder_.isGpu() && width > 1 && isLong && !ranges[inner - 1].once && onlyDecides(phase);
    Expr runs = boolean(true);
    for (const Range& range : ranges) runs = runs & lt(range.begin, range.end);
    builder_.branch(runs, [&] {
      if (inner == 0) {
        window();
        return;
      }
      loops(phase.extents, level, ranges, 0, inner - 1, [&] {
        inBlocks(ranges[inner - 1], level[inner - 1], sums, [&](const Range& block) {
          std::vector<Range> narrowed = ranges;
          narrowed[inner - 1] = block;
          loops(phase.extents, level, narrowed, inner - 1, inner, [&] {
            if (p + 1 == nest_.phases.size()) prefetch();
            separateBorders(&phase, window);
            if (stopsEarly) builder_.emit(Break{sums.isDecided()});
          });
        });
      });
    });
    phase_ = nullptr;
    sums.finish(share_, [&](const Exprs& values) {
      const std::size_t count = phase.reductions.size();
      for (std::size_t k = 0; k < values.size(); ++k)
        results_[k / count][phase.reductions[k % count].result] = values[k];
      phasesFrom(p + 1);
    });
  }

  void inBlocks(const Range& range, const AxisSchedule& own, Accumulators& accumulators,
                const std::function<void(const Range&)>& body) {
    const int block = schedule_.blockSteps * own.span();
    if (!accumulators.hasTotals()) {
      body(range);
    } else if (range.once) {
      body(range);
      accumulators.flush();
    } else {
      builder_.loop("block", range.begin, range.end, block, [&](Expr begin) {
        body({begin, builder_.letIndex("stop", minimum(begin + block, range.end)), false,
              range.exact});
        accumulators.flush();
      });
    }
  }

  [[nodiscard]] std::vector<int> unrolls(std::size_t first) const {
    std::vector<int> all;
    for (const Cursor& cursor : std::span(cursors_).subspan(first)) all.push_back(cursor.unroll);
    return all;
  }

  /// Emits the work of all of a lane's points: reads first, then writes. `width` lanes take
  /// different points of the phase.
  void points(const std::vector<Reduction>& reductions, const std::vector<Sink>& sinks,
              Accumulators* sums, int width) {
    builder_.forget();
    const std::size_t rank = nest_.extents.size();
    std::vector<int> outer = unrolls(0);
    outer.resize(rank);
    const std::vector<std::vector<int>> outerPoints = pointsOf(outer);
    // A team's other lanes hold the same values, or read what the first has just written.
    const Expr leads = builder_.isGpu() && width < phaseLanes()
                           ? eq(laneCoordinate(1, phaseLanes()), 0)
                           : boolean(true);
    const bool fuses = areContractions(reductions);
    std::vector<Accumulators::Term> terms;
    std::vector<Store> stores;
    std::vector<WideStore> wideStores;
    std::unordered_map<Expr, Exprs> loaded;
    std::unordered_map<const Buffer*, Expr> streamed;
    for (const Sink& sink : sinks)
      streamed[builder_.bufferOf(sink.grid)] = builder_.streams(sink.grid);
    for (const std::vector<int>& inner : pointsOf(unrolls(rank))) {
      for (std::size_t n = 0; n < outerPoints.size(); ++n) {
        std::vector<int> steps = outerPoints[n];
        steps.insert(steps.end(), inner.begin(), inner.end());
        Point at(builder_,
                 {cursors_, interior_, wholeAxes_, share_.active & leads, repeatsLastRow_}, steps,
                 results_[n]);
        if (sums != nullptr || nest_.phases.empty()) at.loadWide(schedule_.wideReads, loaded);
        const std::size_t firstStore = stores.size();
        for (std::size_t r = 0; r < reductions.size(); ++r) {
          const std::size_t copy = inner.empty() ? 0 : inner.back() % sums->copies();
          terms.push_back(
              {r, n, copy,
               termAt(reductions[r].term, fuses, [&](Expr e) { return builder_.lower(at(e)); }),
               builder_.lower(at.insideFrom(rank))});
        }
        for (const Sink& sink : sinks) {
          const Expr value = builder_.lower(at(sink.value));
          // What a lane past the end keeps in its registers goes nowhere.
          const bool isPrivate = builder_.bufferOf(sink.grid)->place == Place::Owned;
          const Expr mask = builder_.lower(at(sink.mask) & (isPrivate ? boolean(true) : at.live()));
          stores.push_back(storeOf(sink, builder_.lower(at(sink.indexes[0])), value, mask, width));
        }
        for (const std::vector<std::size_t>& run : schedule_.wideSinks) {
          WideStore& wide = wideStores.emplace_back(stores[firstStore + run[0]].to, Exprs(),
                                                    stores[firstStore + run[0]].mode);
          for (const std::size_t k : run) {
            wide.values.push_back(builder_.let("value", stores[firstStore + k].value));
            stores[firstStore + k].to.mask = boolean(false);
          }
          for (const Expr part : {wide.to.offset, wide.to.mask}) builder_.emit(Let{{}, part});
        }
      }
    }
    if (builder_.isGpu()) loadEarly(builder_, terms, stores);
    if (!terms.empty()) sums->add(std::move(terms), fuses);
    std::erase_if(stores, [](const Store& store) { return store.to.mask.isFalse(); });
    for (const Store& store : stores) {
      for (const Expr part : {store.value, store.to.offset, store.to.mask}) {
        if (!part->operands.empty()) builder_.emit(Let{{}, part});
      }
    }
    for (WideStore& wide : wideStores) builder_.emit(std::move(wide));
    // Vectors at the borders of a skewed row are seldom whole. Others are, and one store that
    // misses the cache would hold up all those behind it.
    const auto isStreamed = [&](const Store& store) {
      return store.to.mask.isTrue() || !hasFastPath_ || !cursors_.back().begin;
    };
    for (const std::span<const Store> run : interleavedRuns(stores)) {
      builder_.branch(
          isStreamed(run[0]) ? streamed[run[0].to.buffer] : boolean(false),
          [&] { builder_.emit(storeAsOne(run, Store::Mode::Stream)); },
          [&] { builder_.emit(storeAsOne(run, run[0].mode)); });
    }
    builder_.forget();
  }

  Store storeOf(const Sink& sink, Expr offset, Expr value, Expr mask, int width) {
    Access to = builder_.access(sink.grid, offset, mask);
    const bool hasLanes = width * lanesOf(schedule_.axes) > 1;
    // Every lane adds its own term, even to one element.
    if (hasLanes && !variesByLane(to))
      to.mask = to.mask & le(constant(Type::I32, 0), lane(builder_.lanes()));
    return {to, value, modeOf(sink.write)};
  }

  KernelBuilder& builder_;
  const Nest& nest_;
  const Schedule& schedule_;
  const Share& share_;
  bool repeatsLastRow_;
  std::vector<Cursor> cursors_;
  /// The finished reductions at each of a lane's points.
  std::unordered_map<std::size_t, ExprMap> results_;

  const Phase* phase_ = nullptr;
  bool separated_ = false;
  bool hasFastPath_ = false;
  /// On the path without masks: the conditions that are known, and how many axes have no ragged
  /// end.
  ExprMap interior_;
  std::size_t wholeAxes_ = 0;
};

}  // namespace

Range wholeRange(Expr extent, const AxisSchedule& schedule) {
  const std::int64_t length = extent.asInt().value_or(-1);
  return {0, extent, length > 0 && length <= schedule.span(),
          length >= 0 && length % schedule.span() == 0};
}

std::vector<Range> wholeRanges(const Exprs& extents, const AxisSchedules& level) {
  std::vector<Range> ranges;
  std::ranges::transform(extents, level, std::back_inserter(ranges), wholeRange);
  return ranges;
}

void emitNest(KernelBuilder& builder, const Nest& nest, const Schedule& schedule,
              const Share& share) {
  NestEmitter(builder, nest, schedule, share).run();
}

}  // namespace gridfuse::passes
