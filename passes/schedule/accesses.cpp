#include "passes/schedule/accesses.hpp"

#include <algorithm>
#include <cmath>

#include "ir/polynomial.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"

namespace gridfuse::passes {
namespace {

constexpr double kStridedCost = 3;

constexpr double kWriteFactor = 4;
constexpr int kLargestShuffledStride = 4;

/// Whether an unknown step along axis `k` is likely to be a stream's shortest, as in `a[:, ::2]`.
bool isLeastStride(const Stream& stream, int k) {
  const Expr own = stream.slopes[k];
  if (!own || own.asInt()) return false;
  for (int other = 0; other < std::ssize(stream.slopes); ++other) {
    const Expr slope = stream.slopes[other];
    if (!slope || slope == 0 || other == k) continue;
    const double lead = std::abs(nominal(slope)) - std::abs(nominal(own));
    if (lead < 0 || (lead == 0 && other > k)) return false;
  }
  return true;
}

}  // namespace

std::vector<Stream> streamsOf(const Nest& nest, std::optional<std::size_t> phase) {
  const Phase* inner = phase ? &nest.phases[*phase] : nullptr;
  const int rank = nest.rank() + (phase ? static_cast<int>(inner->extents.size()) : 0);
  std::vector<Stream> streams;
  const auto add = [&](Expr read, Grid memory, Expr offset, double weight) {
    Stream& stream = streams.emplace_back(Stream{read, memory, offset, {}, weight});
    for (int k = 0; k < rank; ++k) {
      const auto line = linearIn(offset, axis(k));
      stream.slopes.push_back(line && !line->slope->has(kAxis | kRead) ? line->slope : Expr());
    }
  };
  const auto addLevel = [&](const Exprs& expressions, const std::vector<Sink>& sinks,
                            double weight) {
    for (const Expr read : readsIn(expressions))
      add(read, read->grid(), read->indexes()[0], weight);
    for (const Sink& sink : sinks) add({}, sink.grid, sink.indexes[0], weight);
  };
  if (phase) addLevel(expressionsOf(*inner), inner->sinks, 1);
  addLevel(expressionsOf(nest.sinks), nest.sinks, phase ? 1 / nominalPoints(inner->extents) : 1);
  return streams;
}

bool gathers(const Nest& nest) {
  return std::ranges::any_of(readsIn(nest.expressions()), [](Expr read) {
    return std::ranges::any_of(read->indexes(), isPickedByData);
  });
}

double laneCost(const std::vector<Stream>& streams, int k, Expr extent, int lanes) {
  double cost = 2;
  for (const Stream& stream : streams) {
    const auto slope = stream.slopes[k] ? stream.slopes[k].asInt() : std::nullopt;
    const double each = slope == 0 || stream.isDense(k) ? 1
                        : slope && std::abs(*slope) <= kLargestShuffledStride
                            ? kStridedCost
                            : (stream.read ? 1 : kWriteFactor) *
                                  (isLeastStride(stream, k) ? kGatherCost / 2 : kGatherCost);
    cost += each * stream.weight;
  }
  const double points = nominalPoints(std::span(&extent, 1));
  const double filled = extent.asInt() ? points / (std::ceil(points / lanes) * lanes) : 1;
  return cost / filled * (isSmall(extent) ? 4 : 1);
}

}  // namespace gridfuse::passes
