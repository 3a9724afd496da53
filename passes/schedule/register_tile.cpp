#include "passes/schedule/register_tile.hpp"

#include <algorithm>
#include <cmath>

#include "ir/polynomial.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/schedule/accesses.hpp"

namespace gridfuse::passes {
namespace {

// What a GPU spends on the address and the mask of loads that are a constant distance apart.
constexpr double kRowCost = 4;
// And on a cache line, which mostly comes from the second level.
constexpr double kLineCost = 8;

constexpr int kFewCombinations = 1000;

/// Estimates the time of one multiply-add under a choice of unrolling.
class TileModel {
 public:
  TileModel(const Nest& nest, const Schedule& schedule, const Machine& machine)
      : extents_(concatenated(nest.extents, nest.phases[0].extents)),
        rank_(nest.rank()),
        sums_(static_cast<int>(nest.phases[0].reductions.size())),
        isGpu_(machine.isGpu()) {
    for (const AxisSchedules* level : {&schedule.axes, &schedule.phases[0]}) {
      axes_.insert(axes_.end(), level->begin(), level->end());
    }
    const int width =
        isGpu_ ? std::max(1, bytesOf(nest.phases[0].reductions[0].term.type()) / 4) : 1;
    maxSums_ = isGpu_ ? 48 / width : machine.vectorBytes == 64 ? 24 : 12;
    // The scales of quantised factors need registers too.
    if (!isGpu_ && readsIn(nest.phases[0].reductions[0].term).size() > 2)
      maxSums_ = maxSums_ * 2 / 3;
    // Each total takes a register too.
    if (isGpu_ && schedule.blockSteps > 0) maxSums_ = maxSums_ * 2 / 3;
    // Larger bodies gain little and take long to compile.
    maxProducts_ = isGpu_ ? 900 : 4 * maxSums_;
    for (Stream& stream : streamsOf(nest, 0)) {
      if (stream.weight == 1 && stream.read) add(stream);
    }
  }

  [[nodiscard]] std::vector<int> optionsFor(int k) const {
    std::vector<int> options{axes_[k].unroll};
    if (axes_[k].unroll > 1 || axes_[k].steps > 0) return options;
    const std::int64_t extent = extents_[k].asInt().value_or(0);
    const bool dividesIt = extent > 0 && axes_[k].lanes == 1 && (k >= rank_ || extent <= 64);
    if (k >= rank_ && !isSmall(extents_[k])) {
      // A GPU's threads along the terms need several steps' loads in flight.
      if (isGpu_ && axes_[k].lanes > 1) options.insert(options.end(), {2, 4});
      return options;
    }
    // An outer axis of unknown size, such as a batch, is often 1.
    if (extent == 0 && k < rank_ - 2) return options;
    for (int unroll = 2; unroll <= (axes_[k].lanes > 1 ? 4 : kMaxUnroll); ++unroll) {
      const bool fits = extent == 0 || std::int64_t{unroll} * axes_[k].lanes <= extent;
      if (dividesIt ? extent % unroll == 0 : fits && 24 % unroll == 0) {
        options.push_back(unroll);
      }
    }
    return options;
  }

  [[nodiscard]] bool fits(const std::vector<int>& unrolls) const {
    int points = sums_;
    int sums = sums_;
    for (int k = 0; k < std::ssize(unrolls); ++k) {
      points *= unrolls[k];
      if (points > (k < rank_ ? std::max(maxSums_, sums_) : std::max(maxProducts_, sums_)))
        return false;
      if (k < rank_) sums = points;
    }
    if (!isGpu_) return true;
    // A GPU's compiler starts many of a step's loads at once, each into a register.
    double registers = sums;
    for (const Operand& operand : operands_) {
      if (operand.cost > 1) registers += 0.6 * distinctLoads(operand, unrolls);
    }
    return registers <= 1.7 * maxSums_;
  }

  [[nodiscard]] double cost(const std::vector<int>& unrolls) const {
    double products = sums_;
    double sums = sums_;
    double waste = 1;
    for (int k = 0; k < std::ssize(unrolls); ++k) {
      products *= unrolls[k];
      if (k < rank_) sums *= unrolls[k];
      // Ragged ends compute points that nobody wants.
      if (!extents_[k].asInt()) waste += (unrolls[k] * axes_[k].lanes - 1) / 600.0;
    }
    double loads = 2;
    for (const Operand& operand : operands_) {
      loads += operand.cost * distinctLoads(operand, unrolls);
      if (isGpu_) loads += kRowCost * distinctRows(operand, unrolls, INT32_MAX);
      if (isGpu_ && operand.cost > 1)
        loads += kLineCost * distinctRows(operand, unrolls, kWarp / 2);
    }
    // Too few sums in flight wait for each other.
    const double latency = isGpu_ ? 1 : std::max(1.0, 8 / sums);
    return waste * (latency + loads / products);
  }

 private:
  /// The reads of one piece of memory that move alike.
  struct Operand {
    Grid memory;
    Exprs slopes;
    std::vector<std::int64_t> starts, steps;
    double cost;
    /// The starts less their constants.
    std::vector<std::int64_t> rows;
    std::vector<bool> isSpread;
  };

  void add(const Stream& stream) {
    auto same = std::ranges::find_if(operands_, [&](const Operand& operand) {
      return operand.memory == stream.memory && operand.slopes == stream.slopes;
    });
    if (same == operands_.end()) {
      Operand operand{stream.memory, stream.slopes, {}, {}, 1};
      for (int k = 0; k < std::ssize(axes_); ++k) {
        // An unknown step is one that no other axis shares.
        const double step = stream.slopes[k] ? nominal(stream.slopes[k]) : 1000003.0 * (k + 1);
        const bool isInterleaved = k + 1 == rank_ || k + 1 == std::ssize(axes_);
        const bool apart = axes_[k].spread && step != 0;
        operand.steps.push_back(static_cast<std::int64_t>(std::fmod(step, 1e12)) *
                                (isInterleaved ? axes_[k].lanes : 1) * (apart ? 67 : 1));
        operand.isSpread.push_back(apart);
        // A vector that is not aligned spans two cache lines.
        if ((axes_[k].lanes > 1 || axes_[k].spread) && step != 0) operand.cost = 2;
      }
      operands_.push_back(std::move(operand));
      same = operands_.end() - 1;
    }
    same->starts.push_back(
        static_cast<std::int64_t>(std::fmod(nominal(stream.read->indexes()[0]), 1e12)));
    same->rows.push_back(same->starts.back() - Polynomial::of(stream.offset).constantTerm());
  }

  static double distinctLoads(const Operand& operand, const std::vector<int>& unrolls) {
    std::vector<std::int64_t> offsets = operand.starts;
    for (std::size_t k = 0; k < unrolls.size(); ++k) {
      if (unrolls[k] == 1 || operand.steps[k] == 0) continue;
      const std::size_t count = offsets.size();
      for (std::size_t n = count; n < count * unrolls[k]; ++n)
        offsets.push_back(offsets[n - count] + operand.steps[k]);
    }
    std::ranges::sort(offsets);
    return static_cast<double>(std::unique(offsets.begin(), offsets.end()) - offsets.begin());
  }

  /// Loads count as one if constant steps shorter than `near` lie between them.
  static double distinctRows(Operand operand, const std::vector<int>& unrolls, int near) {
    for (std::size_t k = 0; k < unrolls.size(); ++k) {
      if (operand.slopes[k] && operand.slopes[k].asInt() && !operand.isSpread[k] &&
          std::abs(operand.steps[k]) < near)
        operand.steps[k] = 0;
    }
    operand.starts = operand.rows;
    return distinctLoads(operand, unrolls);
  }

  Exprs extents_;
  AxisSchedules axes_;
  int rank_;
  int sums_;
  bool isGpu_;
  int maxSums_ = 0;

  int maxProducts_ = 0;
  std::vector<Operand> operands_;
};

}  // namespace

bool reusesOperands(const Nest& nest) {
  if (nest.phases.size() != 1 || nest.rank() == 0 || !nest.phases[0].sinks.empty()) return false;
  const std::vector<Reduction>& reductions = nest.phases[0].reductions;
  if (!std::ranges::all_of(reductions, [](const Reduction& r) {
        return r.op == Op::Add && r.term.op() == Op::Mul;
      })) {
    return false;
  }
  return std::ranges::any_of(reductions,
                             [](const Reduction& r) { return isContraction(r.term); }) &&
         costOf(expressionsOf(nest.phases[0])) <= 12.0 * static_cast<double>(reductions.size());
}

void chooseRegisterTile(const Nest& nest, Schedule& schedule, Context& context) {
  const TileModel model(nest, schedule, context.machine);
  const int rank = nest.rank() + static_cast<int>(nest.phases[0].extents.size());
  std::vector<std::vector<int>> options;
  std::vector<int> best;
  for (int k = 0; k < rank; ++k) best.push_back(options.emplace_back(model.optionsFor(k)).front());

  double bestCost = model.cost(best);
  const auto consider = [&](const std::vector<int>& trial) {
    if (!model.fits(trial)) return;
    const double cost = model.cost(trial) * context.choices.pick(1.0, {0.5, 2.0});
    if (cost < bestCost * 0.999) std::tie(best, bestCost) = std::pair(trial, cost);
  };
  std::vector<int> counts;
  double combinations = 1;
  for (const std::vector<int>& each : options)
    combinations *= counts.emplace_back(std::ssize(each));
  if (context.machine.isGpu() && combinations <= kFewCombinations) {
    for (std::vector<int>& trial : pointsOf(counts)) {
      for (int k = 0; k < rank; ++k) trial[k] = options[k][trial[k]];
      consider(trial);
    }
  }
  // Descent over pairs of axes: reuse often appears only when two are unrolled together.
  std::vector<int> start;
  for (int round = 0; round < 3 && start != best; ++round) {
    start = best;
    for (int a = 0; a < rank; ++a) {
      for (int b = a + 1; b < rank; ++b) {
        for (const int unrollA : options[a]) {
          for (const int unrollB : options[b]) {
            std::vector<int> trial = start;
            trial[a] = unrollA;
            trial[b] = unrollB;
            consider(trial);
          }
        }
      }
    }
  }
  for (int k = 0; k < rank; ++k) {
    (k < nest.rank() ? schedule.axes[k] : schedule.phases[0][k - nest.rank()]).unroll = best[k];
  }
}

}  // namespace gridfuse::passes
