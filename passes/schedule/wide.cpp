#include "passes/schedule/wide.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "ir/polynomial.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/schedule/accesses.hpp"
#include "passes/schedule/register_tile.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kMaxWidth = 8;
// Past this cost at each point, arithmetic hides the narrow accesses.
constexpr double kMaxCost = 120;
// The rows of each operand in a tile of wide sums, and the narrow bytes that each row has in
// flight.
constexpr int kTileRows = 4;
constexpr int kBytesInFlight = 16;
constexpr int kFirstWithWideAdditions = 90;

class Widener {
 public:
  Widener(const Nest& nest, const std::function<Expr(Grid)>& addressOf, const Machine& machine)
      : addressOf_(addressOf), machine_(machine), last_(axis(nest.rank() - 1)), nest_(nest) {}

  std::optional<WideNest> run(int width, Schedule schedule) {
    split(width);
    Exprs writes;
    for (const Sink& sink : nest_.sinks) writes.push_back(read(sink.grid, sink.indexes, sink.mask));
    const auto sinkRuns = findRuns(writes);
    if (!sinkRuns || !findWideReads(nest_.expressions(), schedule)) return std::nullopt;
    for (const Run& run : *sinkRuns) {
      const Sink& first = nest_.sinks[run[0]];
      const auto isAlike = [&](std::size_t k) { return nest_.sinks[k].write == first.write; };
      const bool addsWide = first.write == Write::Add && first.grid->type == Type::F32 &&
                            machine_.computeCapability >= kFirstWithWideAdditions;
      if (!std::ranges::all_of(run, isAlike) || !(first.write == Write::Distinct || addsWide))
        return std::nullopt;
    }
    schedule.wideSinks = *sinkRuns;
    schedule.when = when_ & aligned_;
    return WideNest{std::move(nest_), std::move(schedule)};
  }

  std::vector<WideNest> runOnSums(int width, bool alongTerms, Schedule schedule) {
    alongTerms ? splitTerms(width) : split(width);
    Schedule wide = schedule;
    if (!findWideReads(expressionsOf(nest_.phases[0]), wide)) return {};
    wide.description += ", in wide accesses";
    wide.when = schedule.when & when_ & aligned_;
    schedule.when = schedule.when & when_ & ~aligned_;
    return {{nest_, std::move(wide)}, {nest_, std::move(schedule)}};
  }

 private:
  using Run = std::vector<std::size_t>;

  void split(int width) {
    when_ = eq(mod(nest_.extents.back(), width), 0);
    nest_.extents.back() = floorDiv(nest_.extents.back(), width);
    const std::vector<Sink> sinks = std::exchange(nest_.sinks, {});
    std::vector<Reduction> sums;
    if (!nest_.phases.empty()) sums.swap(nest_.phases[0].reductions);
    for (int k = 0; k < width; ++k) {
      Rewriter at({}, kAxis | kSymbol);
      at.replace(last_, width * last_ + k);
      for (const Reduction& sum : sums) {
        const Expr result = symbol(sum.result.type(), SymbolInfo{.name = "total", .isData = true});
        at.replace(sum.result, result);
        nest_.phases[0].reductions.push_back({sum.op, at(sum.term), result});
      }
      std::vector<Sink> copies = sinks;
      rewrite(copies, [&](Expr expr) { return at(expr); });
      std::ranges::move(copies, std::back_inserter(nest_.sinks));
    }
  }

  void splitTerms(int width) {
    Phase& phase = nest_.phases[0];
    last_ = axis(nest_.rank() + static_cast<int>(phase.extents.size()) - 1);
    when_ = eq(mod(phase.extents.back(), width), 0);
    phase.extents.back() = floorDiv(phase.extents.back(), width);
    for (Reduction& sum : phase.reductions) {
      const Expr product = sum.term;
      const auto at = [&](Expr expr, int k) {
        return substitute(expr, {{last_, width * last_ + k}});
      };
      sum.term = at(product, 0);
      for (int k = 1; k < width; ++k)
        sum.term = apply(Op::Fma, {at(product.operand(0), k), at(product.operand(1), k), sum.term});
    }
  }

  bool findWideReads(const Exprs& expressions, Schedule& schedule) {
    const Exprs reads = readsIn(expressions);
    const auto runs = findRuns(reads);
    for (const Run& run : runs.value_or(std::vector<Run>())) {
      Exprs& together = schedule.wideReads.emplace_back();
      for (const std::size_t k : run) together.push_back(reads[k]);
    }
    return runs.has_value();
  }

  /// Covers every access that steps evenly along the last axis, or gives nothing.
  std::optional<std::vector<Run>> findRuns(const Exprs& accesses) {
    // By their memory, mask and offset less its constant; then by that.
    std::unordered_map<Expr, std::multimap<std::int64_t, std::size_t>> rows;
    Exprs order;
    for (std::size_t k = 0; k < accesses.size(); ++k) {
      const Expr each = accesses[k];
      if (each.op() != Op::Read) return std::nullopt;
      const Expr offset = each->indexes()[0];
      const auto line = linearIn(offset, last_);
      if (!line || line->slope == 0) continue;
      if (line->slope.asInt().value_or(0) < 1) return std::nullopt;
      const std::int64_t constant = Polynomial::of(offset).constantTerm();
      const Expr row = read(each->grid(), Exprs{offset - constant}, each->mask());
      if (rows[row].empty()) order.push_back(row);
      rows[row].emplace(constant, k);
    }
    std::vector<Run> runs;
    for (const Expr row : order) {
      const int bytes = bytesOf(row.type());
      const Expr offset = row->indexes()[0];
      const std::int64_t length =
          std::gcd(*linearIn(offset, last_)->slope.asInt(), kWidestAccess / bytes);
      if (length == 1 || length * bytes < 4) return std::nullopt;
      require(offset, length);
      aligned_ = aligned_ & eq(mod(addressOf_(row->grid()), length * bytes), 0);
      for (auto& left = rows[row]; !left.empty();) {
        const std::int64_t first = left.begin()->first;
        Run& run = runs.emplace_back();
        for (int k = 0; k < length; ++k) {
          const auto next = left.find(first + k);
          if (first % length != 0 || next == left.end()) return std::nullopt;
          run.push_back(left.extract(next).mapped());
        }
      }
    }
    return when_.isFalse() ? std::nullopt : std::optional(runs);
  }

  /// Makes `offset` a multiple of `length` at every point.
  void require(Expr offset, std::int64_t length) {
    for (Polynomial::Term& term : Polynomial::of(offset).terms) {
      std::erase_if(term.factors,
                    [](Expr factor) { return factor->has(kAxis | kRead | kCheck | kMaths); });
      when_ = when_ & eq(mod(term.coefficient * product(term.factors), length), 0);
    }
  }

  const std::function<Expr(Grid)>& addressOf_;
  const Machine& machine_;
  Expr last_;
  Nest nest_;
  Expr when_;
  Expr aligned_ = boolean(true);
};

}  // namespace

std::optional<WideNest> widen(const Nest& nest, const Schedule& plain,
                              const std::function<Expr(Grid)>& addressOf, Context& context) {
  const int last = nest.rank() - 1;
  if (!context.machine.isGpu() || last < 0 || !nest.phases.empty() || plain.transposition ||
      isSmall(nest.extents[last]))
    return std::nullopt;
  int narrowest = kWidestAccess;
  int widest = 0;
  bool gathersRows = false;
  for (const Stream& stream : streamsOf(nest, std::nullopt)) {
    if (!stream.slopes[last] || stream.slopes[last] == 0) continue;
    narrowest = std::min(narrowest, bytesOf(stream.memory->type));
    widest = std::max(widest, bytesOf(stream.memory->type));
    gathersRows = gathersRows || stream.offset->has(kRead);
  }
  // Whole warps of four-byte accesses keep main memory busy as they are.
  const bool pays = gathersRows || (narrowest < 4 && costOf(nest.expressions()) <= kMaxCost);
  if (widest == 0 || !context.choices.pick(pays)) return std::nullopt;
  Schedule schedule = plain;
  schedule.axes[last].unroll = context.choices.pick(gathersRows ? 1 : 2, {1, 3});
  schedule.registers = 0;
  // Small blocks leave as soon as their own gathers arrive.
  if (gathersRows) schedule.lanes = 2 * kWarp;
  schedule.description += ", in wide accesses";
  return Widener(nest, addressOf, context.machine)
      .run(std::min(kWidestAccess / widest, kMaxWidth), std::move(schedule));
}

std::vector<WideNest> widenSums(const Nest& nest, const Schedule& plain,
                                const std::function<Expr(Grid)>& addressOf, Context& context) {
  if (!context.machine.isGpu() || !reusesOperands(nest) || nest.phases[0].extents.size() != 1 ||
      isSmall(nest.phases[0].extents[0]) || nest.phases[0].reductions.size() != 1 ||
      !isFloat(nest.phases[0].reductions[0].term.type()))
    return {};
  const bool alongTerms = plain.phases[0][0].lanes > 1;
  const int along = alongTerms ? nest.rank() : nest.rank() - 1;
  int narrowest = kWidestAccess;
  for (const Stream& stream : streamsOf(nest, 0)) {
    if (stream.weight == 1 && stream.read && stream.isDense(along))
      narrowest = std::min(narrowest, bytesOf(stream.memory->type));
  }
  if (narrowest >= 4 || !context.choices.pick(true)) return {};

  const int width = alongTerms ? kMaxWidth : kTileRows;
  Schedule schedule = plain;
  for (int k = 0; k < nest.rank(); ++k)
    schedule.axes[k].unroll = k == along ? 1 : std::min(schedule.axes[k].unroll, kTileRows);
  schedule.phases[0][0].unroll = (alongTerms ? 1 : 2) * kBytesInFlight / (width * narrowest);
  return Widener(nest, addressOf, context.machine)
      .runOnSums(width, alongTerms, std::move(schedule));
}

}  // namespace gridfuse::passes
