#include "passes/partition/windows.hpp"

#include <algorithm>
#include <cmath>

#include "passes/indexing.hpp"

namespace gridfuse::partition {
namespace {

/// Clipped to an axis of `size`, sorted and joined.
Pieces tidy(Pieces pieces, std::int64_t size) {
  std::ranges::sort(pieces, {}, &Interval::low);
  Pieces joined;
  for (const Interval piece : pieces) {
    const Interval inside{std::max<std::int64_t>(piece.low, 0), std::min(piece.high, size - 1)};
    if (inside.low > inside.high) continue;
    if (joined.empty() || inside.low > joined.back().high + 1) joined.push_back(inside);
    joined.back() = hull(joined.back(), inside);
  }
  return joined;
}

/// Adds the piece as it lies on a ring, once for each turn that may fall on the axis.
void addTurns(Pieces& pieces, Interval piece, std::int64_t period) {
  const std::int64_t start = (piece.low % period + period) % period;
  for (const std::int64_t low : {start - period, start, start + period}) {
    pieces.push_back({low, low + lengthOf(piece) - 1});
  }
}

}  // namespace

WindowPlacer::WindowPlacer(const Stage& stage, const Measure& measure)
    : stage_(stage), measure_(measure), halos_(stage.tracks.size()) {
  for (const Part& part : stage.parts) {
    addPart(part, part.dimensions, part.grid->sizes);
    addPart(part, part.domain, part.grid->domain());
  }
  for (const auto& [part, array] : stage.outputs) {
    const Covers& covers = stage.combines ? part->domain : part->dimensions;
    const Box box = measure.boxOf(stage.combines ? part->grid->domain() : part->grid->sizes);
    for (std::size_t k = 0; k < covers.size(); ++k) {
      if (covers[k].track == kWhole) continue;
      Interval& sizes = halos_[covers[k].track].outputSizes;
      sizes = hull(sizes, {lengthOf(box[k]), lengthOf(box[k])});
    }
  }
}

void WindowPlacer::addPart(const Part& part, const Covers& covers, const Exprs& extents) {
  for (std::size_t k = 0; k < covers.size(); ++k) {
    const auto [number, reach] = covers[k];
    if (number == kWhole) continue;
    const Track& track = stage_.tracks[number];
    Halo& halo = halos_[number];
    const std::int64_t excess = measure_.sizeOf(extents[k], part.grid->location) - track.size;
    const std::int64_t margin = part.margins.contains(number) ? part.margins.at(number) : 0;
    // A longer grid has its extra points at a window's end, but none at a seam.
    const std::int64_t slack = margin + std::abs(excess);
    halo.reach = hull(halo.reach, reach + (track.hasSeam ? Interval{-slack, slack}
                                                         : Interval{-margin, margin - excess}));
    halo.slack = std::max(halo.slack, slack);
    halo.leastLength = std::max(halo.leastLength, 1 - excess);
  }
}

bool WindowPlacer::hasHalo(int track) const {
  const Halo& halo = halos_[track];
  return magnitudeOf(halo.reach) > 0 || halo.slack > 0;
}

Pieces WindowPlacer::cut(int track, const ChunkLengths& chunks) const {
  const Split& split = stage_.tracks[track].split;
  const std::vector<std::int64_t>& lengths = chunks[split.argument][split.dimension];
  const Interval sizes = halos_[track].outputSizes;
  // No output is left on this track, so one task will do.
  if (sizes.low > sizes.high) return {{0, 0}};
  Pieces owned{{0, sizes.high - 1}};
  // Past the argument's end an index has wrapped round. One that does so in great strides would
  // otherwise make a task of each point.
  const double further =
      static_cast<double>(std::ranges::max(lengths)) * std::max(1.0, split.scale / kNear);
  double passed = 0;
  for (std::size_t chunk = 0;; ++chunk) {
    passed += chunk < lengths.size() ? static_cast<double>(lengths[chunk]) : further;
    const std::int64_t start = std::llround(passed / split.scale);
    // A border adds no chunk of its own.
    if (start + (chunk + 1 < lengths.size() ? 0 : 2 * kNear) >= sizes.low) return owned;
    if (start == owned.back().low) continue;
    owned.back().high = start - 1;
    owned.push_back({start, sizes.high - 1});
  }
}

Windows WindowPlacer::place(const Box& owned, std::int64_t steps) const {
  Windows windows;
  for (int track = 0; track < std::ssize(stage_.tracks); ++track) {
    Pieces wanted;
    if (track < stage_.cutTracks) {
      const Interval step = stage_.stepReach ? (*stage_.stepReach)[track] : Interval{0, 0};
      wanted = {owned[track] + Interval{step.low * (steps - 1), step.high * (steps - 1)}};
    }
    for (const Track::Source& source : stage_.tracks[track].sources) {
      std::ranges::copy(reachedBy(source, windows), std::back_inserter(wanted));
    }
    if (track >= stage_.cutTracks) wanted = tidy(wanted, stage_.tracks[track].size);
    windows.push_back(enclose(track, wanted));
  }
  return windows;
}

Pieces WindowPlacer::reachedBy(const Track::Source& source, const Windows& windows) const {
  const auto& [reader, index] = source;
  std::vector<Box> boxes{measure_.boxOf(reader->grid->domain())};
  for (const int k : passes::axesIn(index)) {
    if (reader->domain[k].track == kWhole) continue;
    std::vector<Box> narrower;
    for (const Box& box : boxes) {
      for (const Interval piece : needed(windows, reader->domain[k], lengthOf(box[k]))) {
        narrower.emplace_back(box)[k] = piece;
      }
    }
    boxes = std::move(narrower);
  }
  const std::int64_t period =
      index.op() == Op::Mod ? measure_.valueOf(index.operand(1)).value_or(0) : 0;
  Pieces pieces;
  for (const Box& box : boxes) {
    if (period > 0) {
      addTurns(pieces, measure_.rangeOf(unwrapped(index), box), period);
    } else {
      pieces.push_back(measure_.rangeOf(index, box));
    }
  }
  return period > 0 ? tidy(pieces, period) : pieces;
}

Window WindowPlacer::enclose(int number, const Pieces& wanted) const {
  const Track& track = stage_.tracks[number];
  const Halo& halo = halos_[number];
  if (track.size == 0) return {};
  Pieces pieces;
  for (const Interval piece : wanted) {
    if (track.wraps) {
      addTurns(pieces, piece + halo.reach, track.size);
    } else {
      pieces.push_back(piece + halo.reach);
    }
  }
  pieces = tidy(pieces, track.size);
  if (pieces.empty()) pieces = {{0, 0}};

  const std::int64_t least = std::min(halo.leastLength, track.size);
  const std::int64_t length = std::max(lengthOf(hull(pieces.front(), pieces.back())), least);
  Window window{length, std::min(pieces.front().low, track.size - length), length, 0, wanted};
  for (std::size_t k = 1; track.hasSeam && k < pieces.size(); ++k) {
    const std::int64_t seam = std::max({pieces[k - 1].high + 1, halo.slack, least});
    const std::int64_t gap = std::min(pieces[k].low, track.size - halo.slack) - seam;
    if (track.size - gap < window.length) window = {track.size - gap, 0, seam, gap, wanted};
  }
  return window;
}

Pieces WindowPlacer::needed(const Windows& windows, Cover cover, std::int64_t size) const {
  const Track& track = stage_.tracks[cover.track];
  Pieces pieces;
  for (const Interval piece : windows[cover.track].wanted) {
    pieces.push_back(piece + cover.reach);
    if (track.wraps) addTurns(pieces, pieces.back(), track.size);
  }
  return tidy(pieces, size);
}

Pieces WindowPlacer::held(const Windows& windows, Cover cover, std::int64_t size) const {
  if (cover.track == kWhole) return {{0, size - 1}};
  const Window& window = windows[cover.track];
  if (window.gap > 0) return {{0, window.seam - 1}, {window.seam + window.gap, size - 1}};
  const std::int64_t length = window.length + size - stage_.tracks[cover.track].size;
  return {{window.origin, window.origin + length - 1}};
}

}  // namespace gridfuse::partition
