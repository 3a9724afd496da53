#pragma once

#include <optional>
#include <string>
#include <vector>

#include "passes/context.hpp"
#include "passes/nest.hpp"

// Schedules are chosen for flat nests: those whose every access has one index, an offset in memory.

namespace gridfuse::passes {

inline constexpr int kCacheLine = 64;
inline constexpr int kWarp = 32;
inline constexpr int kGpuLanes = 256;
/// The bytes that one instruction of a GPU thread can move.
inline constexpr int kWidestAccess = 16;
inline constexpr int kMaxUnroll = 12;
/// For each point, of all the operands that pass through a tile.
inline constexpr int kMaxTransposedBytes = 12;

struct AxisSchedule {
  int lanes = 1;
  /// Points that each lane takes in one step of the loop.
  int unroll = 1;
  /// Whether a lane's points are far apart, so that neighbouring GPU threads stay neighbours.
  bool spread = false;
  /// Steps for each group, or 0 to choose at the call.
  int steps = 0;
  /// Whether one group takes all of it, in order, since its points may write one element.
  bool serial = false;

  [[nodiscard]] int span() const { return lanes * unroll; }
};
using AxisSchedules = std::vector<AxisSchedule>;

/// The lanes that these axes take together.
int lanesOf(const AxisSchedules& level);

/// Operands that lie along another axis than the lanes do, and pass through a tile.
struct Transposition {
  Exprs reads;
  int across = 0;  ///< the axis that they lie along
  int along = 0;   ///< the lanes' axis
};

struct Schedule {
  /// Of a group. If the axes take fewer, each team of that many works on a point of its own.
  int lanes = 1;
  AxisSchedules axes;
  std::vector<AxisSchedules> phases;

  /// Whether groups may share a reduction, the last to finish adding their partial results.
  bool splits = false;
  /// If so, about how many groups there should be; 0 for enough to fill the device.
  int groups = 0;
  /// Steps that a sum runs in its own type before it is added to a total; 0 for no totals.
  int blockSteps = 0;
  bool wideTotals = false;
  /// For each GPU thread; 0 to let the driver choose.
  int registers = 0;
  /// Steps that a group should take at least, and at most; 0 for no limit.
  int minSteps = 1, maxSteps = 0;
  /// Whether points away from every border take a path without masks.
  bool separatesBorders = false;
  std::optional<Transposition> transposition;
  /// On a CPU: costly values that are the same along the lanes' axis, such as where a point samples
  /// its channels. They are worked out first, for a vector of rows at once. Some are `offsets`.
  Exprs shared;
  ExprSet offsets;

  /// Reads of what a CPU will need soon, asked for in each step of the last innermost loop.
  Exprs prefetches;

  /// On a GPU: reads, and positions of sinks, whose neighbouring elements move in one instruction.
  std::vector<Exprs> wideReads;
  std::vector<std::vector<std::size_t>> wideSinks;

  /// At which sizes this is the variant to launch.
  Expr when = boolean(true);
  std::string description;

  [[nodiscard]] int teamLanes() const;
};

/// Writes out the remainders of the last axis, if indexes divide it by a small constant, as those
/// of an upsampling or a strided filter's gradient do. Gathers then become dense reads:
///
///   y[i] = x[i // 2]   becomes   y[2 * i] = x[i]; y[2 * i + 1] = x[i]
void separateRemainders(Nest& nest);

/// Makes two axes of the last, if indexes divide it by the length of a row, as those of a reshape
/// or a tiling do. Gathers then become dense or transposed reads:
///
///   y[i] = x[i % n]   becomes   y[i * n + j] = x[j]
void separateRows(Nest& nest, const Facts& facts);

/// Writes out the phases, and the axes that are dense in memory, if in the call that is being
/// compiled they have a few colours or coordinates. The nest is then for the sizes at which the
/// result holds, and gives the bits that it gave.
Expr writeOutThinAxes(Nest& nest, Context& context);

/// Joins neighbouring axes that every access steps through as one. `serial` follows the axes.
void mergeAxes(Nest& nest, std::vector<bool>& serial);

/// One schedule for each range of sizes. It may move the lanes' axis innermost.
std::vector<Schedule> scheduleNest(Nest& nest, std::vector<bool> serial, Context& context);

/// The size of the widest type that the nest's data takes on its way.
int widestBytes(const Nest& nest);
/// The lanes of a host vector for this nest's types.
int hostLanes(const Nest& nest, const Machine& machine);

}  // namespace gridfuse::passes
