#pragma once

#include "passes/schedule/accesses.hpp"
#include "passes/schedule/schedule.hpp"

namespace gridfuse::passes {

// From this cost on, a row's own work is worth sharing among its points.
inline constexpr double kSharedWork = 24;

/// What the two devices' heuristics share. Making one moves the best axis for the lanes innermost.
class Scheduler {
 public:
  Scheduler(Nest& nest, std::vector<bool> serial, Context& context, int vector);

 protected:
  [[nodiscard]] std::optional<std::size_t> firstPhase() const;
  [[nodiscard]] Expr longestRow() const;
  /// One point at a time, for a group of that many lanes.
  [[nodiscard]] Schedule plain(int lanes) const;
  void tileRegisters(Schedule& schedule, int minSteps);
  [[nodiscard]] std::string describeLanesAlongTerms(const Schedule& schedule) const;
  /// The start of a tile schedule, if some operands lie across the lanes.
  std::optional<Schedule> withTile(int lanes);

  // NOLINTBEGIN(misc-non-private-member-variables-in-classes)
  Nest& nest_;
  std::vector<bool> serial_;
  Context& context_;
  Choices& choices_;
  int vector_;
  double cost_;
  /// Whether the lanes run along the first phase's terms, and not along the nest's own points.
  bool alongTerms_ = false;
  // NOLINTEND(misc-non-private-member-variables-in-classes)

 private:
  /// The cheapest of `extents`, which start at axis `first`; the innermost of equals.
  std::pair<int, double> cheapest(const std::vector<Stream>& streams, const Exprs& extents,
                                  int first);
  void placeLanes();
};

std::vector<Schedule> scheduleForCpu(Nest& nest, std::vector<bool> serial, Context& context);
std::vector<Schedule> scheduleForGpu(Nest& nest, std::vector<bool> serial, Context& context);

}  // namespace gridfuse::passes
