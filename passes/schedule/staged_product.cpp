#include "passes/schedule/staged_product.hpp"

#include <algorithm>
#include <ranges>

#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/schedule/accesses.hpp"
#include "passes/schedule/register_tile.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kDepth = 8;
constexpr std::size_t kMostValues = 2;
constexpr int kFewestPoints = 24;
constexpr int kFewestTerms = 16;
// Longer sums need totals to stay accurate, and with few tiles must be split among blocks.
constexpr int kMostTerms = 1 << 16;
constexpr int kTermsForEachTile = 256;
constexpr int kEnoughLargeTiles = 192;
// A thread repeats what follows the sum for each of its results.
constexpr double kMaxSinkCost = 100;

/// Whole windows of a filter, so that a term's place in the window is a constant.
int depthFor(const Exprs& extents) {
  std::int64_t window = 1;
  for (const Expr extent : std::views::reverse(extents)) {
    if (!isSmall(extent) || window * *extent.asInt() > 2 * kDepth) break;
    window *= std::max<std::int64_t>(*extent.asInt(), 1);
  }
  return static_cast<int>(window * std::max<std::int64_t>((kDepth + window / 2) / window, 1));
}

bool isDenseAlongTerms(const Nest& nest, const StagedProduct::Factor& factor) {
  const Exprs reads = readsIn(factor.values);
  int votes = 0;
  for (const Stream& stream : streamsOf(nest, 0)) {
    if (std::ranges::count(reads, stream.read) == 0) continue;
    votes += stream.isDense(factor.axes.back())                           ? -1
             : stream.isDense(static_cast<int>(stream.slopes.size()) - 1) ? 1
                                                                          : 0;
  }
  return votes > 0;
}

bool isPlain(const Sink& sink) {
  return sink.write == Write::Distinct && sink.mask.isTrue() && !sink.indexes[0]->has(kRead);
}

std::optional<StagedProduct> findFactors(const Nest& nest) {
  StagedProduct staged{.factors = {{{.lanes = 16}, {.lanes = 8}}},
                       .depth = depthFor(nest.phases[0].extents)};
  for (const Reduction& sum : nest.phases[0].reductions) {
    const int first = uses(sum.term.operand(0), axis(nest.rank() - 1)) ? 0 : 1;
    std::array<std::size_t, 2>& product = staged.products.emplace_back();
    for (int side = 0; side < 2; ++side) {
      Exprs& values = staged.factors[side].values;
      const Expr value = sum.term.operand(side == 0 ? first : 1 - first);
      product[side] = std::ranges::find(values, value) - values.begin();
      if (product[side] == values.size()) values.push_back(value);
      if (values.size() > kMostValues || axesIn(value) != axesIn(values[0]) ||
          value.type() != values[0].type())
        return std::nullopt;
    }
  }
  auto& [a, b] = staged.factors;
  for (int k = 0; k < nest.rank(); ++k) {
    const bool inA = uses(a.values[0], axis(k));
    (inA == uses(b.values[0], axis(k)) ? staged.sharedAxes : inA ? a.axes : b.axes).push_back(k);
  }
  if (a.axes.empty() || b.axes.empty() || a.axes.back() != nest.rank() - 1) return std::nullopt;
  for (StagedProduct::Factor& factor : staged.factors)
    factor.isDenseAlongTerms = isDenseAlongTerms(nest, factor);
  return staged;
}

}  // namespace

Exprs extentsAt(const Nest& nest, const std::vector<int>& axes) {
  Exprs extents;
  for (const int k : axes) extents.push_back(nest.extents[k]);
  return extents;
}

std::vector<StagedProduct> stageProduct(const Nest& nest, Context& context) {
  if (!context.machine.isGpu() || !reusesOperands(nest) ||
      costOf(expressionsOf(nest.sinks)) > kMaxSinkCost || !std::ranges::all_of(nest.sinks, isPlain))
    return {};
  std::optional<StagedProduct> staged = findFactors(nest);
  if (!staged) return {};
  const Expr terms = product(nest.phases[0].extents);
  const bool isForced = context.choices.pick(false);
  Expr pays = le(isForced ? 1 : kFewestTerms, terms) & le(terms, kMostTerms);
  for (const StagedProduct::Factor& factor : staged->factors)
    pays = pays & le(isForced ? 1 : kFewestPoints, product(extentsAt(nest, factor.axes)));
  const auto tilesOf = [&](int unroll) {
    Expr tiles = product(extentsAt(nest, staged->sharedAxes));
    for (const StagedProduct::Factor& factor : staged->factors)
      tiles = tiles * ceilDiv(product(extentsAt(nest, factor.axes)), factor.lanes * unroll);
    return tiles;
  };
  pays = pays & le(terms, kTermsForEachTile * (tilesOf(4) + 1));
  const StagedProduct::Factor& second = staged->factors[1];
  const Expr isLarge = staged->products.size() * bytesOf(second.values[0].type()) > 4
                           ? boolean(false)
                           : le(context.choices.pick(kEnoughLargeTiles, {1}), tilesOf(8)) &
                                 lt(4 * second.lanes, product(extentsAt(nest, second.axes)));
  std::vector<StagedProduct> variants;
  for (const auto& [unroll, when] : {std::pair(8, isLarge), {4, ~isLarge}}) {
    staged->unroll = unroll;
    staged->when = context.facts.simplify(pays & when);
    if (!staged->when.isFalse()) variants.push_back(*staged);
  }
  return variants;
}

}  // namespace gridfuse::passes
