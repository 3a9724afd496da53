#include "passes/schedule/wide.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "ir/polynomial.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/schedule/accesses.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kMaxWidth = 8;
// Past this cost at each point, arithmetic hides the narrow accesses.
constexpr double kMaxCost = 120;
constexpr int kFirstWithWideAdditions = 90;

class Widener {
 public:
  Widener(const Nest& nest, const std::function<Expr(Grid)>& addressOf, const Machine& machine)
      : addressOf_(addressOf), machine_(machine), last_(axis(nest.rank() - 1)), nest_(nest) {}

  std::optional<WideNest> run(int width, Schedule schedule) {
    split(width);
    const Exprs reads = readsIn(nest_.expressions());
    const auto readRuns = findRuns(reads);
    Exprs writes;
    for (const Sink& sink : nest_.sinks) writes.push_back(read(sink.grid, sink.indexes, sink.mask));
    const auto sinkRuns = findRuns(writes);
    if (!readRuns || !sinkRuns) return std::nullopt;
    for (const Run& run : *readRuns) {
      Exprs& together = schedule.wideReads.emplace_back();
      for (const std::size_t k : run) together.push_back(reads[k]);
    }
    for (const Run& run : *sinkRuns) {
      const Sink& first = nest_.sinks[run[0]];
      const auto isAlike = [&](std::size_t k) { return nest_.sinks[k].write == first.write; };
      const bool addsWide = first.write == Write::Add && first.grid->type == Type::F32 &&
                            machine_.computeCapability >= kFirstWithWideAdditions;
      if (!std::ranges::all_of(run, isAlike) || !(first.write == Write::Distinct || addsWide))
        return std::nullopt;
    }
    schedule.wideSinks = *sinkRuns;
    schedule.when = when_;
    return WideNest{std::move(nest_), std::move(schedule)};
  }

 private:
  using Run = std::vector<std::size_t>;

  void split(int width) {
    when_ = eq(mod(nest_.extents.back(), width), 0);
    nest_.extents.back() = floorDiv(nest_.extents.back(), width);
    const std::vector<Sink> sinks = std::exchange(nest_.sinks, {});
    for (int k = 0; k < width; ++k) {
      Rewriter at({}, kAxis);
      at.replace(last_, width * last_ + k);
      std::vector<Sink> copies = sinks;
      rewrite(copies, [&](Expr expr) { return at(expr); });
      std::ranges::move(copies, std::back_inserter(nest_.sinks));
    }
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
      when_ = when_ & eq(mod(addressOf_(row->grid()), length * bytes), 0);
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
  if (widest == 0 || !context.choices.pick(pays && 1)) return std::nullopt;
  Schedule schedule = plain;
  schedule.axes[last].unroll = context.choices.pick(gathersRows ? 1 : 2, {1, 3});
  schedule.registers = 0;
  schedule.description += ", in wide accesses";
  return Widener(nest, addressOf, context.machine)
      .run(std::min(kWidestAccess / widest, kMaxWidth), std::move(schedule));
}

}  // namespace gridfuse::passes
