#include "passes/lower/staging.hpp"

#include <algorithm>

#include "ir/polynomial.hpp"
#include "passes/indexing.hpp"
#include "passes/lower/pieces.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kStripVectors = 8;
// How many rows ahead a strip asks for what it will gather.
constexpr int kRowsAhead = 8;

/// A range of one step ends where its axis does. This one ends where the group's share does.
Range exactly(Range range, const AxisSchedule& schedule) {
  if (range.once) range.end = minimum(range.end, range.begin + schedule.span());
  return range;
}

std::int64_t stepOf(Expr operand, const Transposition& tile) {
  return *linearIn(operand->indexes()[0], axis(tile.across))->slope.asInt();
}

/// How far the elements of `operand` lie after those of `first`, if they lie between them.
std::optional<std::int64_t> placeBetween(Expr first, Expr operand, const Transposition& tile) {
  const auto gap = (operand->indexes()[0] - first->indexes()[0]).asInt();
  const bool isBetween = first->grid() == operand->grid() && gap >= 0 && gap < stepOf(first, tile);
  return isBetween ? gap : std::nullopt;
}

/// The host's transposition of `operand`, over `ranges`, into `to[offset]`. The elements between
/// its own get rows too, and so do `more` after the last.
Transpose transposeOf(KernelBuilder& builder, Expr operand, Grid to, Expr offset,
                      const Transposition& tile, const std::vector<Range>& ranges,
                      std::int64_t more = 0) {
  const std::int64_t step = stepOf(operand, tile);
  Exprs corner;
  for (const Range& range : ranges) corner.push_back(range.begin);
  const Expr from = operand->indexes()[0];
  const auto length = [&](int k) { return ranges[k].end - ranges[k].begin; };
  return {builder.bufferOf(to),
          substituteAxes(offset, corner),
          floorDiv(linearIn(offset, axis(tile.across))->slope, step),
          builder.bufferOf(operand->grid()),
          substituteAxes(from, corner),
          linearIn(from, axis(tile.along))->slope,
          (length(tile.across) - 1) * step + 1 + more,
          length(tile.along)};
}

/// Copies the operands that lie across the lanes into tiles, and makes the nest read those.
void stageTransposed(KernelBuilder& builder, Nest& nest, const Schedule& schedule,
                     const Share& share) {
  const Transposition& transposition = *schedule.transposition;
  const bool inPhase = !nest.phases.empty();
  const AxisSchedules& level = inPhase ? schedule.phases[0] : schedule.axes;
  std::vector<Range> ranges = inPhase ? share.phases[0] : share.axes;
  const int along = transposition.along;
  const int across = transposition.across;
  const auto length = [&](int k) { return level[k].steps * level[k].span(); };
  for (const int k : {along, across})
    ranges[k].end = builder.letIndex("end", minimum(ranges[k].end, ranges[k].begin + length(k)));
  // The spare columns put a column's elements in different banks, or different cache sets.
  const int pitch = length(along) + (builder.isGpu() ? 1 : builder.lanes());
  Exprs corner;
  Expr runs = boolean(true);
  for (const Range& range : ranges) {
    corner.push_back(range.begin);
    runs = runs & lt(range.begin, range.end);
  }

  Rewriter fromTiles({}, kRead);
  Nest copy{.extents = {length(along), length(across)}};
  Exprs swapped = corner;
  swapped[along] = axis(0);
  swapped[across] = axis(1);
  ExprSet staged;
  Exprs operands = transposition.reads;
  std::ranges::stable_sort(operands, {},
                           [](Expr e) { return Polynomial::of(e->indexes()[0]).constantTerm(); });
  for (const Expr operand : operands) {
    if (staged.contains(operand)) continue;
    const std::int64_t step = builder.isGpu() ? 1 : stepOf(operand, transposition);
    const Expr inTile =
        (axis(across) - ranges[across].begin) * step * pitch + axis(along) - ranges[along].begin;
    const Grid tile = builder.newMemory({.name = "tile",
                                         .type = operand.type(),
                                         .place = Place::Tile,
                                         .count = step * pitch * length(across)});
    fromTiles.replace(operand, read(tile, std::span(&inTile, 1)));
    copy.sinks.push_back(
        {tile, {substituteAxes(inTile, swapped)}, substituteAxes(operand, swapped), boolean(true)});
    if (builder.isGpu()) continue;
    std::int64_t more = 0;
    for (const Expr other : operands) {
      const auto place = placeBetween(operand, other, transposition);
      if (!place || !staged.insert(other).second) continue;
      fromTiles.replace(other, read(tile, Exprs{inTile + *place * pitch}));
      more = std::max(more, *place);
    }
    builder.branch(runs, [&] {
      builder.emit(transposeOf(builder, operand, tile, inTile, transposition, ranges, more));
    });
  }
  if (builder.isGpu()) {
    const int rows = level[across].lanes;
    const int columns = std::min(level[along].lanes, length(across));
    const Schedule turned{
        .lanes = schedule.lanes,
        .axes = {{schedule.lanes / columns, std::max(1, length(along) * columns / schedule.lanes)},
                 {columns, rows * level[across].unroll / columns}}};
    const Share part{.axes = {{ranges[along].begin, ranges[along].end, true},
                              {ranges[across].begin, ranges[across].end, true}}};
    builder.branch(runs, [&] { emitNest(builder, copy, turned, part); });
    builder.emit(Sync{});
  }
  nest.rewrite([&](Expr expr) { return fromTiles(expr); });
}

/// Works out the shared values for a strip of rows at a time, with the lanes along the strip.
void emitInStrips(KernelBuilder& builder, const Nest& nest, const Schedule& schedule, Share share,
                  int k) {
  const Range range = exactly(share.axes[k], schedule.axes[k]);
  const int rows = nest.rank() - 2;
  const int length = k == rows ? kStripVectors * schedule.lanes : 1;
  builder.loop("strip", range.begin, range.end, length, [&](Expr begin) {
    share.axes[k] = {begin, builder.letIndex("stop", minimum(begin + length, range.end)), k < rows};
    if (k < rows) {
      emitInStrips(builder, nest, schedule, share, k + 1);
      return;
    }
    Nest shared{.extents = {nest.extents.begin(), nest.extents.end() - 1}, .lines = nest.lines};
    const Expr position = axis(rows) - begin;
    Rewriter fromTiles({}, kAxis);
    for (const Expr value : schedule.shared) {
      const Expr kept =
          builder.isNarrow() && schedule.offsets.contains(value) ? cast(Type::I32, value) : value;
      const Grid tile = builder.newMemory(
          {.name = "shared", .type = kept.type(), .place = Place::Tile, .count = length});
      shared.sinks.push_back({tile, {position}, kept, boolean(true)});
      fromTiles.replace(value, cast(value.type(), read(tile, std::span(&position, 1))));
    }
    Schedule alongRows{.lanes = schedule.lanes, .axes = AxisSchedules(rows + 1)};
    alongRows.axes[rows].lanes = schedule.lanes;
    emitNest(builder, shared, alongRows, {{share.axes.begin(), share.axes.end() - 1}});
    Nest rest = nest;
    rest.rewrite([&](Expr expr) { return fromTiles(expr); });
    Schedule prefetching = schedule;
    Exprs ahead = axes(nest.rank());
    ahead[rows] = minimum(axis(rows) + kRowsAhead, share.axes[rows].end - 1);
    const auto ask = [&](Grid memory, Expr offset) {
      const Grids tiles = gridsReadBy(std::span(&offset, 1));
      const auto isTile = [&](Grid grid) { return builder.bufferOf(grid)->place == Place::Tile; };
      if (tiles.empty() || !std::ranges::all_of(tiles, isTile)) return;
      prefetching.prefetches.push_back(read(memory, Exprs{substituteAxes(offset, ahead)}));
    };
    for (const Expr each : readsIn(rest.expressions())) ask(each->grid(), each->indexes()[0]);
    for (const Sink& sink : rest.sinks) ask(sink.grid, sink.indexes[0]);
    emitNest(builder, rest, prefetching, share);
  });
}

/// Whether the nest only copies its transposed operand, and now has.
bool transposeDirectly(KernelBuilder& builder, const Nest& nest, const Schedule& schedule,
                       const Share& share) {
  const Transposition& tile = *schedule.transposition;
  if (builder.isGpu() || nest.sinks.size() != 1 || !nest.phases.empty()) return false;
  const Sink& sink = nest.sinks[0];
  const auto along = linearIn(sink.indexes[0], axis(tile.along));
  const auto across = linearIn(sink.indexes[0], axis(tile.across));
  if (sink.value != tile.reads[0] || stepOf(sink.value, tile) != 1 || !sink.mask.isTrue() ||
      sink.write != Write::Distinct || sink.indexes[0]->has(kRead | kCheck) || !along ||
      along->slope != 1 || !across || across->slope->has(kAxis)) {
    return false;
  }
  std::vector<Range> ranges;
  std::ranges::transform(share.axes, schedule.axes, std::back_inserter(ranges), exactly);
  builder.emit(transposeOf(builder, sink.value, sink.grid, sink.indexes[0], tile, ranges));
  return true;
}

/// Whether the nest joins grids, and has been emitted a piece at a time.
bool emitInPieces(KernelBuilder& builder, const Nest& nest, Schedule schedule, Share share) {
  if (builder.isGpu()) return false;
  const std::vector<Piece> pieces = piecesOf(nest, builder);
  // Those were chosen for all the pieces' streams at once.
  schedule.prefetches.clear();
  const std::vector<Range> ranges = share.axes;
  for (const Piece& piece : pieces) {
    const Range whole = exactly(ranges[piece.axis], schedule.axes[piece.axis]);
    const Range& range = share.axes[piece.axis] = {
        builder.letIndex("begin", maximum(whole.begin, builder.size(piece.begin))),
        builder.letIndex("end", minimum(whole.end, builder.size(piece.end)))};
    builder.branch(lt(range.begin, range.end),
                   [&] { emitNest(builder, piece.nest, schedule, share); });
  }
  return !pieces.empty();
}

}  // namespace

void emitStaged(KernelBuilder& builder, Nest nest, const Schedule& schedule, const Share& share) {
  if (!schedule.shared.empty()) {
    emitInStrips(builder, nest, schedule, share, 0);
    return;
  }
  if (schedule.transposition) {
    if (transposeDirectly(builder, nest, schedule, share)) return;
    stageTransposed(builder, nest, schedule, share);
  } else if (emitInPieces(builder, nest, schedule, share)) {
    return;
  }
  emitNest(builder, nest, schedule, share);
}

}  // namespace gridfuse::passes
