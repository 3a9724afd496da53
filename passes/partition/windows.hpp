#pragma once

#include <vector>

#include "passes/partition/stages.hpp"

namespace gridfuse::partition {

/// Positions along an axis, in order and apart.
using Pieces = std::vector<Interval>;

/// For each dimension of each argument, the lengths of its chunks.
using ChunkLengths = std::vector<std::vector<std::vector<std::int64_t>>>;

/// What one chunk has along one track. The first four are the track's numbers.
struct Window {
  std::int64_t length = 0, origin = 0, seam = 0, gap = 0;
  /// The positions at which the stage's outputs, or the readers of this track, must be right.
  Pieces wanted;

  [[nodiscard]] std::int64_t indexOf(std::int64_t position) const {
    return position - origin - (position >= origin + seam ? gap : 0);
  }
};
using Windows = std::vector<Window>;

/// Places the windows of one stage.
class WindowPlacer {
 public:
  WindowPlacer(const Stage& stage, const Measure& measure);

  /// Whether the windows of a cut track hold more than the positions that each chunk owns.
  [[nodiscard]] bool hasHalo(int track) const;
  /// The positions that each chunk owns along a cut track: near those of the argument's chunks.
  [[nodiscard]] Pieces cut(int track, const ChunkLengths& chunks) const;
  /// For the chunk that owns these positions, to take `steps` steps.
  [[nodiscard]] Windows place(const Box& owned, std::int64_t steps) const;

  /// The positions at which an axis of this size must be right.
  [[nodiscard]] Pieces needed(const Windows& windows, Cover cover, std::int64_t size) const;
  /// Those that a window holds.
  [[nodiscard]] Pieces held(const Windows& windows, Cover cover, std::int64_t size) const;

 private:
  struct Halo {
    Interval reach{0, 0};
    std::int64_t slack = 0;  ///< the least length of either piece, where there is a seam
    std::int64_t leastLength = 1;
    Interval outputSizes{INT64_MAX, 0};
  };

  void addPart(const Part& part, const Covers& covers, const Exprs& extents);
  [[nodiscard]] Pieces reachedBy(const Track::Source& source, const Windows& windows) const;
  [[nodiscard]] Window enclose(int track, const Pieces& wanted) const;

  const Stage& stage_;
  const Measure& measure_;
  std::vector<Halo> halos_;
};

}  // namespace gridfuse::partition
