// The shape of a walk's tile.

#include <algorithm>
#include <map>

#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/intervals.hpp"
#include "passes/schedule/schedule.hpp"
#include "passes/schedule/walk.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kHostSlack = 128;
constexpr std::int64_t kFirstCacheBytes = 40 << 10;
constexpr std::int64_t kSecondCacheBytes = 640 << 10;
// For indexes, masks and values in the making.
constexpr int kSpareRegisters = 32;
// Longer loops take long to compile, and miss the instruction cache.
constexpr double kMaxLoopCost = 4000;

/// The rows of a ring that lie behind the newest.
int rowsBehind(const Walk& walk, const Walk::Ring& ring) {
  if (walk.walked < 0) return 0;
  return static_cast<int>(walk.stages[ring.stage].window[walk.walked].high - ring.lowest);
}

/// The bytes of all rings, for a CPU's tile as it stands.
std::int64_t sizeRings(Walk& walk) {
  std::int64_t bytes = 0;
  for (auto& [grid, ring] : walk.rings) {
    ring.rows = rowsBehind(walk, ring) + walk.rowsPerStep;
    ring.extents.clear();
    for (int d = walk.walked + 1; d < walk.rank; ++d) {
      const Interval inner = walk.innerWindow(ring.stage, d);
      ring.extents.push_back(walk.tile[d] + static_cast<int>(inner.high - inner.low));
    }
    bytes += walk.ringElements(grid) * bytesOf(grid->type);
  }
  return bytes;
}

bool chooseHostTile(Walk& walk, const Machine& machine, Choices& choices) {
  walk.slack = kHostSlack;
  const int last = walk.rank - 1;
  // A vector that wraps is gathered, which more lanes only make dearer.
  int widest = walk.periodic[last] ? machine.vectorBytes : 1;
  for (const Nest& stage : walk.region.stages) widest = std::max(widest, widestBytes(stage));
  const int lanes = walk.lanes[last] =
      std::max(hostLanes(walk.region.stages.back(), machine), machine.vectorBytes / widest);
  walk.rowsPerStep = walk.walked < 0 || walk.hasMiddle() ? 1 : choices.pick(2, {1, 3});
  if (!walk.hasMiddle()) {
    for (walk.tile[last] = 2048; walk.tile[last] > 512 && sizeRings(walk) > kFirstCacheBytes;)
      walk.tile[last] /= 2;
    walk.tile[last] = choices.pick(walk.tile[last], {lanes, 2 * lanes});
    return sizeRings(walk) <= kSecondCacheBytes;
  }
  walk.tile[last] = choices.pick(320, {lanes});
  walk.unroll[last - 1] = choices.pick(1, {2, 3});
  int& middle = walk.tile[last - 1];
  for (middle = 64; middle > 8 && sizeRings(walk) > kSecondCacheBytes;) middle -= 4;
  // A halo that is much of the tile costs more than memory would.
  if (middle < 3 * walk.halo(last - 1)) return false;
  middle = choices.pick(middle, {2, 5});
  return sizeRings(walk) <= kSecondCacheBytes;
}

/// A block of threads, each with a block of points.
struct GpuShape {
  int lanes, unroll;
  int middleLanes, middleUnroll;
  int rows, ahead;
  int registers;
};

int registersFor(const Walk& walk, const GpuShape& shape) {
  int words = 0;
  for (const auto& [grid, ring] : walk.rings) {
    const int early = walk.onlyLoads(ring.stage) ? 2 * shape.ahead - 1 : 0;
    words += (rowsBehind(walk, ring) + early) * (bytesOf(grid->type) > 4 ? 2 : 1);
  }
  // One stage's newest row is in the making.
  int newest = 0;
  for (const Nest& nest : walk.region.stages) {
    int own = 0;
    for (const Sink& sink : nest.sinks) own += bytesOf(sink.grid->type) > 4 ? 2 : 1;
    newest = std::max(newest, own);
  }
  return (words + newest) * shape.unroll * shape.middleUnroll + kSpareRegisters;
}

/// At least what threads pass to their neighbours along the middle axis, and on the way to memory.
std::int64_t sharedBytesFor(const Walk& walk, const GpuShape& shape) {
  std::map<std::pair<Grid, std::int64_t>, Interval> crossings;
  for (const Walk::Edge& edge : walk.edges) {
    if (!walk.hasMiddle()) break;
    const Interval across = edge.offsets[walk.rank - 2];
    const std::int64_t lead = walk.stages[edge.reader].window[walk.walked].high;
    const Interval rows = edge.offsets[walk.walked];
    for (std::int64_t row = rows.low; row <= rows.high; ++row) {
      Interval& known = crossings.try_emplace({edge.read->grid(), lead + row}, 0, 0).first->second;
      known = hull(known, across);
    }
  }
  std::int64_t bytes = 0;
  for (const auto& [row, across] : crossings) {
    bytes += std::min<std::int64_t>(across.high - across.low, shape.middleUnroll) * shape.rows *
             bytesOf(row.first->type);
  }
  return (bytes + 16) * shape.unroll * shape.lanes * shape.middleLanes;
}

bool takeFirstThatFits(Walk& walk, const std::vector<GpuShape>& shapes, std::int64_t tileBytes) {
  double cost = 0;
  for (const Nest& nest : walk.region.stages) cost += operationsIn(nest.expressions());
  // A clamped read picks among the elements that it may mean.
  for (const Walk::Edge& edge : walk.edges) {
    double elements = 1;
    for (const Interval offsets : edge.offsets)
      elements *= static_cast<double>(offsets.high - offsets.low + 1);
    cost += elements - 1;
  }
  const int last = walk.rank - 1;
  return std::ranges::any_of(shapes, [&](const GpuShape& shape) {
    const auto cover = [&](int d, int lanes, int unroll) {
      walk.lanes[d] = lanes;
      walk.unroll[d] = unroll;
      walk.tile[d] = lanes * unroll - walk.halo(d);
      return 4 * walk.halo(d) <= lanes * unroll;
    };
    walk.rowsPerStep = shape.rows;
    walk.rowsAhead = shape.ahead;
    return cover(last, shape.lanes, shape.unroll) &&
           (!walk.hasMiddle() || cover(last - 1, shape.middleLanes, shape.middleUnroll)) &&
           cost * shape.unroll * shape.middleUnroll * shape.rows <= kMaxLoopCost &&
           registersFor(walk, shape) <= shape.registers && sharedBytesFor(walk, shape) <= tileBytes;
  });
}

bool chooseGpuTile(Walk& walk, Choices& choices, std::int64_t tileBytes) {
  // Without a halo the last axis may be a few channels, and nests share their rows as well.
  if (walk.halo(walk.rank - 1) == 0) return false;
  std::vector<GpuShape> shapes{{32, 4, 1, 1, 3, 3, 200},
                               {32, 4, 1, 1, 2, 1, 230},
                               {32, 2, 1, 1, 3, 3, 230},
                               {32, 2, 1, 1, 2, 1, 250},
                               {32, 1, 1, 1, 2, 2, 250}};
  if (walk.hasMiddle()) {
    shapes = {{32, 2, 8, 8, 2, 1, 230}, {32, 2, 8, 4, 2, 1, 230}, {16, 2, 16, 2, 2, 1, 230}};
  }
  if (walk.walked < 0) shapes = {{32, 8, 1, 1, 1, 0, 230}, {32, 4, 1, 1, 1, 0, 230}};
  std::ranges::rotate(shapes, shapes.begin() + choices.pick(0, {1, 2, 3}) % std::ssize(shapes));
  return takeFirstThatFits(walk, shapes, tileBytes);
}

}  // namespace

Interval Walk::innerWindow(std::size_t stage, int d) const {
  const Interval window = stages[stage].window[d];
  const int step = lanes[d];
  const auto up = [&](std::int64_t n) { return (n > 0 ? (n + step - 1) / step : n / step) * step; };
  return {-up(-window.low), up(window.high)};
}

std::int64_t Walk::ringElements(Grid grid) const {
  const Ring& ring = rings.at(grid);
  std::int64_t elements = ring.rows;
  for (int d = 0; d < grid->rank(); ++d) {
    if (std::ranges::count(ring.dimensions, d) == 0) elements *= grid->sizes[d].asInt().value();
  }
  std::int64_t beyond = 0;
  for (int d = walked + 1; d < rank; ++d) {
    const int extent = ring.extents[d - walked - 1];
    elements *= extent;
    // A stage's last step may start at its last point.
    beyond = beyond * extent + 2 * halo(d) + (d == rank - 1 ? 2 * slack : kMaxUnroll);
  }
  return slack + elements + beyond;
}

bool Walk::onlyLoads(std::size_t stage) const {
  return std::ranges::all_of(region.stages[stage].sinks, [&](const Sink& sink) {
    return sink.value.op() == Op::Read && rings.contains(sink.grid) &&
           std::ranges::none_of(gridsReadBy(std::span(&sink.value, 1)),
                                [&](Grid grid) { return rings.contains(grid); });
  });
}

bool chooseTile(Walk& walk, const Context& context, Choices& choices) {
  for (const auto list : {&Walk::tile, &Walk::lanes, &Walk::unroll})
    (walk.*list).assign(walk.rank, 1);
  return context.machine.isGpu() ? chooseGpuTile(walk, choices, context.walkTileBytes)
                                 : chooseHostTile(walk, context.machine, choices);
}

}  // namespace gridfuse::passes
