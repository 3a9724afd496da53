#include "passes/schedule/staged_product.hpp"

#include <algorithm>
#include <ranges>

#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/schedule/accesses.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kDepth = 8;
constexpr int kLongestWindow = 12;
constexpr int kFewestPoints = 24;
constexpr int kFewestTerms = 16;
// Longer sums need totals to stay accurate; those of products may be as long as in other libraries.
constexpr int kMostTerms = 1024;
constexpr int kMostProducts = 1 << 16;
constexpr int kEnoughLargeTiles = 192;
// Fewer small tiles than this share out their terms.
constexpr int kEnoughBlocks = 512;
constexpr int kShortestChunk = 256;
constexpr int kMostChunks = 64;
constexpr std::size_t kMostSums = 4;
constexpr int kMostBytes = 32;
constexpr double kMaxTermCost = 24;
// A thread repeats what follows the sum for each of its results.
constexpr double kMaxSinkCost = 100;

/// Whole windows of a filter, so that a term's place in the window is a constant.
int depthFor(const Exprs& extents) {
  std::int64_t window = 1;
  for (const Expr extent : std::views::reverse(extents)) {
    if (!isSmall(extent) || window * *extent.asInt() > kLongestWindow) break;
    window *= std::max<std::int64_t>(*extent.asInt(), 1);
  }
  return static_cast<int>(window * std::max<std::int64_t>((kDepth + window / 2) / window, 1));
}

bool isDenseAlongTerms(const Nest& nest, const StagedProduct::Side& side) {
  const Exprs reads = readsIn(side.values);
  int votes = 0;
  for (const Stream& stream : streamsOf(nest, 0)) {
    if (std::ranges::count(reads, stream.read) == 0) continue;
    votes += stream.isDense(side.axes.back())                             ? -1
             : stream.isDense(static_cast<int>(stream.slopes.size()) - 1) ? 1
                                                                          : 0;
  }
  return votes > 0;
}

bool isPlain(const Sink& sink) {
  return sink.write == Write::Distinct && sink.mask.isTrue() && !sink.indexes[0]->has(kRead);
}

/// Sorts the axes by whether the reads that follow the last one use them, or the others, or both.
void findAxes(const Nest& nest, StagedProduct& staged) {
  std::array<Exprs, 2> reads;
  for (const Expr each : readsIn(expressionsOf(nest.phases[0])))
    reads[uses(each, axis(nest.rank() - 1)) ? 0 : 1].push_back(each);
  const std::array used{axesIn(reads[0]), axesIn(reads[1])};
  for (int k = 0; k < nest.rank(); ++k) {
    const bool inFirst = std::ranges::binary_search(used[0], k);
    const bool inSecond = std::ranges::binary_search(used[1], k);
    (inFirst == inSecond ? staged.sharedAxes : staged.sides[inFirst ? 0 : 1].axes).push_back(k);
  }
}

/// Whether the terms are cheap functions of the sides' values alone.
bool findValues(const Nest& nest, StagedProduct& staged) {
  ExprSet seen;
  double cost = 0;
  const auto split = [&](const auto& self, Expr expr) -> bool {
    if (!expr->has(kAxis | kRead | kCheck) || !seen.insert(expr).second) return true;
    const std::vector<int> used = axesIn(expr);
    for (const int s : {1, 0}) {
      if (std::ranges::find_first_of(used, staged.sides[1 - s].axes) != used.end()) continue;
      staged.sides[s].values.push_back(expr);
      return bytesOf(expr.type()) <= 4 || isFloat(expr.type()) || expr->has(kRead);
    }
    cost += infoOf(expr.op()).cost;
    return expr.op() != Op::Read && expr.op() != Op::Check &&
           std::ranges::all_of(expr->operands, [&](Expr operand) { return self(self, operand); });
  };
  return std::ranges::all_of(nest.phases[0].reductions,
                             [&](const Reduction& r) { return split(split, r.term); }) &&
         cost <= kMaxTermCost &&
         std::ranges::all_of(staged.sides,
                             [](const StagedProduct::Side& side) { return !side.values.empty(); });
}

std::optional<StagedProduct> findSides(const Nest& nest) {
  if (nest.rank() < 2 || nest.phases.size() != 1) return std::nullopt;
  const Phase& phase = nest.phases[0];
  if (phase.extents.empty() || !phase.sinks.empty() || phase.reductions.size() > kMostSums ||
      costOf(expressionsOf(nest.sinks)) > kMaxSinkCost || !std::ranges::all_of(nest.sinks, isPlain))
    return std::nullopt;
  StagedProduct staged{
      .sides = {{{.lanes = 16}, {.lanes = 8}}},
      .depth = depthFor(phase.extents),
      .isContraction = std::ranges::all_of(phase.reductions, [](const Reduction& r) {
        return r.op == Op::Add && isContraction(r.term);
      })};
  findAxes(nest, staged);
  if (staged.sides[0].axes.empty() || staged.sides[1].axes.empty() || !findValues(nest, staged))
    return std::nullopt;
  for (StagedProduct::Side& side : staged.sides)
    side.isDenseAlongTerms = isDenseAlongTerms(nest, side);
  return staged;
}

/// Of both sides' values at one point.
int bytesStaged(const StagedProduct& staged) {
  int bytes = 0;
  for (const StagedProduct::Side& side : staged.sides) {
    for (const Expr value : side.values) bytes += bytesOf(value.type());
  }
  return bytes;
}

}  // namespace

Exprs extentsAt(const Nest& nest, const std::vector<int>& axes) {
  Exprs extents;
  for (const int k : axes) extents.push_back(nest.extents[k]);
  return extents;
}

std::vector<StagedProduct> stageProduct(const Nest& nest, Context& context) {
  std::optional<StagedProduct> staged = context.machine.isGpu() ? findSides(nest) : std::nullopt;
  if (!staged || bytesStaged(*staged) > kMostBytes) return {};
  const std::vector<Reduction>& sums = nest.phases[0].reductions;
  const Expr terms = product(nest.phases[0].extents);
  const bool isForced = context.choices.pick(false);
  Expr pays = le(isForced ? 1 : kFewestTerms, terms);
  for (const StagedProduct::Side& side : staged->sides)
    pays = pays & le(isForced ? 1 : kFewestPoints, product(extentsAt(nest, side.axes)));
  const auto tilesOf = [&](int unroll) {
    Expr tiles = product(extentsAt(nest, staged->sharedAxes));
    for (const StagedProduct::Side& side : staged->sides)
      tiles = tiles * ceilDiv(product(extentsAt(nest, side.axes)), side.lanes * unroll);
    return tiles;
  };
  const Expr wanted = minimum(floorDiv(kEnoughBlocks, tilesOf(4)),
                              floorDiv(terms, context.choices.pick(kShortestChunk, {9})));
  const Expr chunks = maximum(minimum(wanted, kMostChunks), 1);
  pays = pays & le(terms, chunks * (staged->isContraction ? kMostProducts : kMostTerms));
  Expr isLarge = boolean(false);
  if (sums.size() == 1 && bytesOf(sums[0].term.type()) <= 4 && bytesStaged(*staged) <= 8) {
    const StagedProduct::Side& second = staged->sides[1];
    isLarge = le(context.choices.pick(kEnoughLargeTiles, {1}), tilesOf(8)) &
              lt(4 * second.lanes, product(extentsAt(nest, second.axes)));
  }
  std::vector<StagedProduct> variants;
  for (const auto& [unroll, when] : {std::pair(8, isLarge), {4, ~isLarge}}) {
    staged->unroll = unroll;
    staged->chunks = unroll == 8 ? Expr(1) : chunks;
    staged->when = context.facts.simplify(pays & when);
    if (!staged->when.isFalse()) variants.push_back(*staged);
  }
  return variants;
}

}  // namespace gridfuse::passes
