// Which schedule a CPU gives a nest.

#include <algorithm>

#include "ir/polynomial.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/schedule/register_tile.hpp"
#include "passes/schedule/scheduler.hpp"

namespace gridfuse::passes {
namespace {

// Enough work, for each lane, to hide the start of a group, yet leave many groups.
constexpr double kGroupCost = 8192;
constexpr int kTileSteps = 256;
constexpr int kHardwareStreams = 8;
constexpr int kPrefetchBytes = 1024;
constexpr int kPrefetchTerms = 16;
constexpr int kOneRowVectors = 8;
constexpr double kLongChain = 50;
constexpr double kManyChains = 600;

class CpuScheduler : Scheduler {
 public:
  using Scheduler::Scheduler;

  std::vector<Schedule> run() {
    if (std::optional<Schedule> tiled = transposed()) return {*tiled};
    return hostVariants();
  }

 private:
  [[nodiscard]] Schedule asTask(Schedule schedule) const {
    schedule.separatesBorders = true;
    for (int k = 0; k < nest_.rank(); ++k) schedule.axes[k].serial = serial_[k];
    const double steps = kGroupCost / (cost_ + 2);
    schedule.minSteps = choices_.pick(std::clamp(static_cast<int>(steps), 8, 512), {1, 2, 5});
    return schedule;
  }

  /// Independent sums in flight, as long as the code stays short.
  int unrollForLatency(double cost) {
    return choices_.pick(cost <= 12 ? 4 : cost <= 100 ? 2 : 1, {1, 2, 3});
  }

  void lanesAlongTerms(Schedule& schedule) {
    for (std::size_t p = 0; p < nest_.phases.size(); ++p) {
      const Phase& phase = nest_.phases[p];
      if (phase.extents.empty()) continue;
      AxisSchedule& last = schedule.phases[p].back();
      last.lanes = vector_;
      if (!reusesOperands(nest_) && !isSmall(phase.extents.back()) && !phase.reductions.empty())
        last.unroll = unrollForLatency(costOf(expressionsOf(phase)));
    }
    schedule.description = describeLanesAlongTerms(schedule);
    if (reusesOperands(nest_)) tileRegisters(schedule, kTileSteps);
  }

  /// Rows that turn out to be a few coordinates or colours get a lane each.
  std::vector<Schedule> hostVariants() {
    const Schedule usual = onHost();
    std::vector variants = reusesOperands(nest_) ? withSmallerTile(usual) : std::vector{usual};
    const Expr isShort =
        context_.facts.simplify(le(longestRow(), choices_.pick(std::max(vector_ / 2, kThin), {2})));
    if (!alongTerms_ || nest_.rank() == 0 || longestRow().asInt() || isShort.isFalse() ||
        (reusesOperands(nest_) && nest_.phases[0].extents.size() > 1))
      return variants;
    for (Schedule& variant : variants) variant.when = variant.when & ~isShort;
    Schedule& inLanes = variants.emplace_back(asTask(plain(vector_)));
    inLanes.axes.back().lanes = vector_;
    inLanes.splits = inLanes.separatesBorders = false;
    inLanes.blockSteps = 0;
    inLanes.when = isShort;
    inLanes.description = "a lane for each short row";
    return variants;
  }

  std::vector<Schedule> withSmallerTile(const Schedule& tile) {
    std::vector<Schedule> variants = withOneRow(tile);
    // Few columns would leave most of a tile's vectors empty.
    if (alongTerms_ || tile.axes.back().unroll == 1 ||
        !context_.isThinNow(nest_.extents.back(), product(nest_.extents), vector_))
      return variants;
    const Expr isNarrow = variants[0].when & le(nest_.extents.back(), vector_);
    variants[0].when = variants[0].when & ~isNarrow;
    Schedule& narrow = variants.emplace_back(tile);
    narrow.axes.back().unroll = 1;
    narrow.prefetches.clear();
    narrow.when = isNarrow;
    narrow.description += ", one vector wide";
    return variants;
  }

  /// Narrow weights come from memory faster than a tile of mostly masked rows can take them.
  std::vector<Schedule> withOneRow(Schedule tile) {
    const auto isWeights = [](const Stream& stream) {
      return stream.read && stream.weight == 1 && bytesOf(stream.memory->type) < 4 &&
             stream.slopes[0] == 0;
    };
    if (nest_.rank() != 2 || nest_.extents[0].asInt() || tile.axes[0].unroll == 1 ||
        std::ranges::none_of(streamsOf(nest_, 0), isWeights))
      return {tile};
    Schedule row = tile;
    row.axes[0].unroll = 1;
    if (!alongTerms_ && !nest_.extents[1].asInt()) {
      row.axes[1].unroll = kOneRowVectors;
      row.prefetches.clear();
      prefetchTerms(row);
    }
    row.when = le(nest_.extents[0], 1);
    row.description += ", for one row";
    tile.when = ~row.when;
    return {tile, row};
  }

  Schedule onHost() {
    const bool hasAxes = nest_.rank() > 0 || alongTerms_;
    Schedule schedule = asTask(plain(hasAxes ? vector_ : 1));
    schedule.description = hasAxes ? "lanes along the densest axis" : "one point";
    if (alongTerms_) {
      lanesAlongTerms(schedule);
      if (nest_.phases.size() > 1) prefetchNextRow(schedule);
    } else if (hasAxes) {
      schedule.axes.back().lanes = vector_;
      if (reusesOperands(nest_)) {
        tileRegisters(schedule, kTileSteps);
        prefetchTerms(schedule);
      } else if (schedule.splits || nest_.phases.size() > 1) {
        schedule.axes.back().unroll = unrollForLatency(cost_);
      } else if (nest_.phases.empty() && nest_.rank() > 1) {
        shareRowWork(schedule);
      }
      if (nest_.phases.empty() && schedule.shared.empty()) prefetchStreams(schedule);
    }
    return schedule;
  }

  /// A tile's terms lie a whole row apart, which the hardware does not follow.
  void prefetchTerms(Schedule& schedule) const {
    const Exprs& terms = nest_.phases[0].extents;
    if (terms.empty() || isSmall(terms.back())) return;
    for (const Stream& stream : streamsOf(nest_, 0)) {
      const Expr row = stream.slopes.back();
      if (!stream.read || !row || row.asInt() || stream.slopes[nest_.rank() - 1] != 1 ||
          !stream.isRegular())
        continue;
      const int line = kCacheLine / bytesOf(stream.memory->type);
      const int last = schedule.axes.back().span() - 1;
      for (int k = 0; k < last + line; k += line) {
        schedule.prefetches.push_back(
            read(stream.memory, Exprs{stream.offset + kPrefetchTerms * row + std::min(k, last)}));
      }
    }
  }

  /// The last pass over a kept row needs no memory, so the next row can arrive meanwhile.
  void prefetchNextRow(Schedule& schedule) const {
    const Exprs& extents = nest_.phases[0].extents;
    if (nest_.rank() == 0 || extents.empty() || extents != nest_.phases.back().extents ||
        isSmall(extents.back()))
      return;
    for (const Stream& stream : streamsOf(nest_, 0)) {
      const Expr row = stream.slopes[nest_.rank() - 1];
      if (!stream.read || !row || row == 0 ||
          !stream.isDense(static_cast<int>(stream.slopes.size()) - 1) || !stream.isRegular())
        continue;
      schedule.prefetches.push_back(read(stream.memory, Exprs{stream.offset + row}));
    }
  }

  /// A CPU follows only a few streams by itself, and falls behind on those during long arithmetic.
  void prefetchStreams(Schedule& schedule) const {
    Exprs ahead;
    ExprSet lines;
    for (const Stream& stream : streamsOf(nest_, std::nullopt)) {
      const Expr slope = stream.slopes.back();
      if (!slope || slope.asInt().value_or(1) < 1 || !stream.isRegular()) continue;
      const Expr row = stream.offset - Polynomial::of(stream.offset).constantTerm();
      const int size = bytesOf(stream.memory->type);
      // An unknown stride is most often 2, and then a vector spans two lines.
      for (int line = 0; line < (slope.asInt() ? 1 : 2); ++line) {
        const Expr wanted = read(
            stream.memory, Exprs{row + slope * (kPrefetchBytes / size) + line * kCacheLine / size});
        if (lines.insert(wanted).second) ahead.push_back(wanted);
      }
    }
    if (std::ssize(gridsReadBy(ahead)) > kHardwareStreams || cost_ > kSharedWork)
      schedule.prefetches = std::move(ahead);
  }

  /// Drops the part of an offset that a row's data decides, where that data masks the access. A CPU
  /// takes hundreds of cycles over a masked vector on a page that is not mapped.
  Expr nearItsBuffer(Expr offset, Expr mask, ExprSet& offsets) const {
    const auto isOfTheRow = [&](Expr e) {
      return e->has(kRead) && !uses(e, axis(nest_.rank() - 1));
    };
    Expr allowed = boolean(true);
    for (const Expr part : conjuncts(mask)) {
      if (isOfTheRow(part)) allowed = allowed & part;
    }
    Polynomial computed = Polynomial::of(offset);
    std::erase_if(computed.terms, [&](const Polynomial::Term& term) {
      return !isOfTheRow(Polynomial{{term}}.expr());
    });
    if (allowed.isTrue() || computed.terms.empty()) return offset;
    return offset - computed.expr() + *offsets.insert(select(allowed, computed.expr(), 0)).first;
  }

  void shareRowWork(Schedule& schedule) {
    Rewriter safely(
        [&](Expr expr) {
          if (expr.op() != Op::Read) return expr;
          return read(expr->grid(),
                      Exprs{nearItsBuffer(expr->indexes()[0], expr->mask(), schedule.offsets)},
                      expr->mask());
        },
        kRead);
    nest_.rewrite([&](Expr expr) { return safely(expr); });
    for (Sink& sink : nest_.sinks)
      sink.indexes[0] = nearItsBuffer(sink.indexes[0], sink.mask, schedule.offsets);

    const Expr lanes = axis(nest_.rank() - 1);
    const Expr rows = axis(nest_.rank() - 2);
    Exprs shared;
    ExprSet seen;
    const auto collect = [&](const auto& self, Expr expr) -> void {
      if (!expr->has(kRead) || !seen.insert(expr).second) return;
      const bool isSum = expr.type() == Type::I64 && expr.op() == Op::Add;
      if (uses(expr, lanes) || isSum) {
        for (const Expr operand : expr->operands) self(self, operand);
      } else if (expr.op() != Op::Read && uses(expr, rows)) {
        shared.push_back(expr);
      }
    };
    for (const Expr expr : nest_.expressions()) collect(collect, expr);
    // An update in place must read each row only after it has written the rows before.
    const Grids written = nest_.outputs();
    const Grids read = gridsReadBy(shared);
    if (shared.empty() || std::ranges::find_first_of(read, written) != read.end() ||
        !choices_.pick(costOf(shared) > kSharedWork))
      return;
    schedule.shared = std::move(shared);
    schedule.minSteps = choices_.pick(512, {1, 5});
    // Cores that add to neighbouring cache lines would take them from each other.
    if (std::ranges::count(serial_, true) > 0)
      schedule.axes.back().steps = choices_.pick(256 / context_.machine.vectorBytes, {1});
    schedule.description = "lanes along the channels";
  }

  std::optional<Schedule> transposed() {
    std::optional<Schedule> schedule = withTile(vector_);
    if (!schedule) return schedule;
    schedule = asTask(std::move(*schedule));
    const int along = schedule->transposition->along;
    const int across = schedule->transposition->across;
    AxisSchedules& level = schedule->splits ? schedule->phases[0] : schedule->axes;
    // Long rows suit the prefetcher, and the tile still fits the second-level cache.
    level[along] = {.lanes = vector_, .steps = choices_.pick(256 / vector_, {1, 2})};
    level[across].steps = choices_.pick(128, {3, 16});
    // A tile's rows are too short for the hardware to follow.
    for (const Stream& stream : streamsOf(nest_, firstPhase())) {
      if (stream.weight < 1 || !stream.isDense(along) || !stream.slopes[across] ||
          !stream.isRegular())
        continue;
      schedule->prefetches.push_back(
          read(stream.memory, Exprs{stream.offset + stream.slopes[across]}));
    }
    return schedule;
  }
};

/// The lanes that fill a vector if all the data is narrow and can be loaded whole, or 1.
int narrowLanes(const Nest& nest, const Machine& machine) {
  const auto isWhole = [](const Stream& stream) {
    return stream.weight < 1 ||
           std::ranges::any_of(
               stream.slopes, [](Expr s) { return s == 1; }) ||
           !stream.offset->has(kAxis);
  };
  const auto phase = nest.phases.empty() ? std::nullopt : std::optional<std::size_t>(0);
  return std::ranges::all_of(streamsOf(nest, phase), isWhole)
             ? machine.vectorBytes / widestBytes(nest)
             : 1;
}

/// Whether a point's operations mostly wait for each other, and are too many for a core to see the
/// next point's. Two vectors then take each operation in turn.
bool hasLongChains(const Nest& nest) {
  const Exprs expressions = nest.expressions();
  return std::ranges::any_of(expressions, [](Expr e) { return e->has(kMaths) && e->has(kAxis); }) &&
         !gathers(nest) && !reusesOperands(nest) && costOf(expressions) >= kLongChain &&
         costOf(expressions) <= kManyChains;
}

}  // namespace

int widestBytes(const Nest& nest) {
  int widest = 1;
  visit(
      nest.expressions(), [&](Expr node) { widest = std::max(widest, bytesOf(node.type())); },
      kRead);
  for (const Sink* sink : nest.allSinks()) widest = std::max(widest, bytesOf(sink->grid->type));
  return widest;
}

int hostLanes(const Nest& nest, const Machine& machine) {
  // By the types in memory: f64 numbers and i64 indexes round f32 work should not halve its lanes.
  int narrowest = 8;
  int widest = 1;
  const auto note = [&](Type type) {
    if (type != Type::Bool && isFloat(type)) narrowest = std::min(narrowest, bytesOf(type));
    widest = std::max(widest, bytesOf(type));
  };
  for (const Expr read : readsIn(nest.expressions())) note(read.type());
  for (const Sink* sink : nest.allSinks()) note(sink->grid->type);
  for (const Phase& phase : nest.phases) {
    for (const Reduction& reduction : phase.reductions) note(reduction.term.type());
  }
  return machine.vectorBytes / (widest == 8 && narrowest == 8 ? 8 : 4);
}

std::vector<Schedule> scheduleForCpu(Nest& nest, std::vector<bool> serial, Context& context) {
  const int vectors = context.choices.pick(hasLongChains(nest) ? 2 : 1, {1, 1, 1, 2});
  const int lanes =
      std::max(vectors * hostLanes(nest, context.machine), narrowLanes(nest, context.machine));
  return CpuScheduler(nest, std::move(serial), context, lanes).run();
}

}  // namespace gridfuse::passes
