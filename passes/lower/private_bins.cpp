#include "passes/lower/private_bins.hpp"

#include <algorithm>

#include "passes/indexing.hpp"
#include "passes/lower/emit_nest.hpp"

namespace gridfuse::passes {
namespace {

// A chunk has at least this many points, and this many for each bin, which it clears and hands on.
constexpr int kChunkPoints = 8192;
constexpr int kPointsForEachBin = 8;
constexpr int kHostChunks = 64;
constexpr int kGpuChunks = 1024;
constexpr int kSharedBytes = 16 << 10;

bool canKeepBins(const Nest& nest, bool isGpu) {
  const auto accumulates = [&](const Sink& sink) {
    const Type type = sink.grid->type;
    const auto colliding = std::ssize(collidingAxes(sink.indexes, nest.extents));
    // A CPU shares out any axis along which points cannot collide.
    return (sink.write == Write::Add || sink.write == Write::Max) &&
           sink.write == nest.sinks[0].write && type != Type::Bool && !isHalf(type) &&
           (isGpu ? colliding > 0 : colliding == nest.rank());
  };
  return nest.rank() > 0 && nest.phases.empty() && std::ranges::all_of(nest.sinks, accumulates);
}

class BinEmitter {
 public:
  BinEmitter(const Nest& nest, KernelBuilder& builder)
      : nest_(nest),
        builder_(builder),
        choices_(builder.context().choices),
        write_(nest.sinks[0].write) {}

  std::optional<KernelLaunch> run(Expr work) {
    Expr allBins = 0;
    for (const Grid output : nest_.outputs()) {
      if (nest_.firstUpdateOf(output) != output) continue;
      targets_.push_back({output, product(output->sizes)});
      allBins = allBins + targets_.back().count;
    }
    const Expr least = choices_.pick(maximum(kPointsForEachBin * allBins, kChunkPoints), {Expr(3)});
    const Expr chunks =
        minimum(floorDiv(product(nest_.extents), least),
                builder_.isGpu() ? Expr(kGpuChunks) : minimum(nest_.extents[0], kHostChunks));
    chunks_ = builder_.size(chunks);
    Expr when = le(2, chunks);
    for (Target& target : targets_) when = when & allocate(target);
    when = builder_.context().facts.simplify(when);
    if (when.isFalse()) return std::nullopt;

    // While the bins are still those of the plan.
    std::vector<Nest> flushes;
    for (const Target& target : targets_) flushes.push_back(flush(target));
    for (const Grid output : nest_.outputs()) placeInBins(output);
    Nest flat = builder_.flatten(nest_);
    if (builder_.isGpu()) {
      std::vector<bool> serial(flat.extents.size());
      mergeAxes(flat, serial);
      if (flat.rank() > 1) return std::nullopt;
    }
    builder_.setLanes(builder_.isGpu() ? kGpuLanes : hostLanes(flat, builder_.context().machine));

    for (const Target& target : targets_) {
      const Sink clear{target.bins, {target.start + axis(0)}, nothing(target), boolean(true)};
      emit({.extents = {builder_.size(target.count)}, .sinks = {clear}});
    }
    builder_.emit(Sync{});
    emitChunk(flat);
    builder_.emit(Sync{});
    const Expr isLast = builder_.isGpu() ? boolean(true) : arrive();
    builder_.branch(isLast, [&] { std::ranges::for_each(flushes, [&](auto& n) { emit(n); }); });
    return builder_.finish(chunks_, work, when, "private bins");
  }

 private:
  /// One grid that the nest accumulates into.
  struct Target {
    Grid output;
    Expr count;
    Grid bins = nullptr;
    Expr pitch, start;
  };

  /// Gives the condition on which there is room.
  Expr allocate(Target& target) {
    const Type type = target.output->type;
    if (builder_.isGpu()) {
      const std::int64_t room = kSharedBytes / bytesOf(type) / std::ssize(targets_);
      target.bins =
          builder_.newMemory({.name = "bins", .type = type, .place = Place::Tile, .count = room});
      target.pitch = target.start = 0;
      return le(target.count, room);
    }
    // Cores must not share a cache line, nor the pair of lines that is fetched together.
    const int apart = 2 * kCacheLine / bytesOf(type);
    target.pitch = builder_.size(target.count + apart);
    target.bins = builder_.scratch(type, chunks_ * target.pitch);
    target.start = builder_.group() * target.pitch;
    return boolean(true);
  }

  [[nodiscard]] Expr nothing(const Target& target) const {
    const Type type = target.output->type;
    if (write_ == Write::Max) return identityOf(Op::Max, type);
    // Only -0.0 leaves every bin as it is.
    return constant(type, -0.0);
  }

  Expr offsetIn(const Target& target, std::span<const Expr> indexes) {
    Expr offset = 0;
    for (std::size_t d = 0; d < indexes.size(); ++d)
      offset = offset * builder_.size(target.output->sizes[d]) + indexes[d];
    return offset;
  }

  void placeInBins(Grid output) {
    const Target& target =
        *std::ranges::find(targets_, nest_.firstUpdateOf(output), &Target::output);
    builder_.place(output, {target.bins, [this, &target](std::span<const Expr> indexes) {
                              return target.start + offsetIn(target, indexes);
                            }});
  }

  /// The flat nest that hands on a GPU group's bins, or on a CPU those of all groups.
  Nest flush(const Target& target) {
    Nest nest{.extents = {builder_.isGpu() ? Expr(1) : chunks_}};
    Exprs indexes = axes(target.output->rank(), 1);
    for (const Expr size : target.output->sizes) nest.extents.push_back(builder_.size(size));
    const Expr value = read(target.bins, Exprs{axis(0) * target.pitch + offsetIn(target, indexes)});
    const KernelBuilder::Placement to = builder_.placementOf(target.output);
    builder_.bufferOf(to.memory)->readOnly = false;
    // A GPU's atomic addition of an unused bin would flush a subnormal that is there.
    const Expr isUsed = builder_.isGpu() && value.type() == Type::F32
                            ? ne(bitcast(Type::U32, value), bitcast(Type::U32, nothing(target)))
                            : boolean(true);
    nest.sinks.push_back({to.memory, {to.offset(indexes)}, value, isUsed, write_});
    std::vector<bool> serial(nest.extents.size());
    serial[0] = target.output->rank() > 0;
    mergeAxes(nest, serial);
    return nest;
  }

  [[nodiscard]] Schedule scheduleOf(const Nest& flat) const {
    Schedule schedule{.lanes = builder_.lanes(), .axes = AxisSchedules(flat.extents.size())};
    schedule.axes.back().lanes = builder_.lanes();
    return schedule;
  }

  void emit(const Nest& flat) {
    const Schedule schedule = scheduleOf(flat);
    builder_.branch(lt(0, product(flat.extents)), [&] {
      emitNest(builder_, flat, schedule, {wholeRanges(flat.extents, schedule.axes)});
    });
  }

  void emitChunk(const Nest& flat) {
    Schedule schedule = scheduleOf(flat);
    if (builder_.isGpu()) schedule.axes.back().unroll = 4;
    Exprs extents;
    for (const Expr extent : flat.extents) extents.push_back(builder_.size(extent));
    Share share{wholeRanges(extents, schedule.axes)};
    const int step = schedule.axes[0].span();
    const Expr length = builder_.size(ceilDiv(ceilDiv(extents[0], step), chunks_) * step);
    const Expr begin = builder_.letIndex("begin", minimum(builder_.group() * length, extents[0]));
    share.axes[0] = {begin, builder_.letIndex("end", begin + minimum(length, extents[0] - begin))};
    builder_.branch(lt(begin, extents[0]), [&] { emitNest(builder_, flat, schedule, share); });
  }

  Expr arrive() {
    const Expr isLast = builder_.local(Type::Bool, "last", false);
    builder_.emit(
        Arrive{isLast, builder_.counters(), constant(Type::I32, 0), cast(Type::I32, chunks_)});
    return isLast;
  }

  const Nest& nest_;
  KernelBuilder& builder_;
  Choices& choices_;
  Write write_;
  std::vector<Target> targets_;
  Expr chunks_;
};

}  // namespace

std::optional<KernelLaunch> lowerWithPrivateBins(const Nest& nest, KernelBuilder builder,
                                                 Expr work) {
  if (!canKeepBins(nest, builder.isGpu())) return std::nullopt;
  return BinEmitter(nest, builder).run(work);
}

}  // namespace gridfuse::passes
