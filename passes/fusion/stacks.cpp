#include "passes/fusion/stacks.hpp"

#include <algorithm>
#include <map>

#include "passes/cost.hpp"
#include "passes/fusion/first_nest.hpp"
#include "passes/indexing.hpp"

namespace gridfuse::passes {
namespace {

constexpr double kMostPoints = 64;
// What a read costs for each element that lies between two lanes' own, until it is a gather.
constexpr double kCostOfStride = 2;

bool isShort(Expr extent) {
  return extent.asInt() && nominal(extent) > 1 && nominal(extent) <= kMostPoints;
}

double costOfStride(double stride) { return std::min(kCostOfStride * (stride - 1), kGatherCost); }

/// How many formulas `body` chooses among along each short axis that has several.
std::map<int, int> partsOf(Expr body, const Exprs& domain) {
  std::map<int, int> parts;
  const auto note = [&](Expr node) {
    if (node.op() != Op::Select || node.operand(0)->has(kRead | kSymbol) ||
        !node.operand(1)->has(kRead) || !node.operand(2)->has(kRead))
      return;
    const std::vector<int> used = axesIn(node.operand(0));
    if (used.size() == 1 && isShort(domain[used[0]])) ++parts.try_emplace(used[0], 1).first->second;
  };
  visit(body, note, kAxis);
  return parts;
}

}  // namespace

void Stacks::inherit(Stack& stack, Grid grid, Expr read) const {
  const auto source = stacks_.find(read->grid());
  if (source == stacks_.end() || chainCost_(read->grid()) == 0) return;
  const Exprs domain = grid->domain();
  // A stack that many points read, as those of a product do, will be in memory.
  if (nominalPoints(domain) > kMaxWrittenOutPoints * nominalPoints(read->grid()->sizes)) return;
  std::vector<int> axes;
  for (const int d : source->second.axes) {
    const Expr index = read->indexes()[d];
    const std::vector<int> used = axesIn(index);
    if (used.size() != 1 || index->has(kRead | kSymbol) || !isShort(domain[used[0]])) return;
    axes.push_back(used[0]);
  }
  std::ranges::copy(axes, std::back_inserter(stack.axes));
  const double own = isView(grid) ? 0 : costOf(std::span(&grid->body, 1));
  const double counted = std::clamp(stack.looped - own, 0.0, chainCost_(read->grid()));
  stack.looped += source->second.looped - counted;
  stack.written += source->second.written - counted;
}

void Stacks::add(Grid grid, double cost) {
  const Exprs domain = grid->domain();
  if (std::ranges::none_of(domain, isShort) || std::ranges::all_of(domain, isShort)) return;
  const std::map<int, int> ownParts = partsOf(grid->body, domain);
  if (!ownParts.empty()) {
    // Each part is smaller than the whole, yet is computed at all of its points.
    cost = costOf(std::span(&grid->body, 1));
    for (const Expr each : readsIn(grid->body)) cost += chainCost_(each->grid());
  }
  Stack stack{{}, cost, cost};
  Exprs others;
  for (const Expr each : readsIn(grid->body)) {
    const std::size_t before = stack.axes.size();
    inherit(stack, grid, each);
    if (stack.axes.size() == before) others.push_back(each);
  }
  // An operand that has a stack's axis, and all the others, is then read with a stride.
  for (const Expr each : others) {
    const std::vector<int> used = axesIn(each->indexes());
    const auto along = std::ranges::find_first_of(used, stack.axes);
    if (along != used.end() && along != used.begin())
      stack.written += costOfStride(nominal(domain[*along]));
  }
  for (const auto& [k, parts] : ownParts) {
    stack.axes.push_back(k);
    stack.written = stack.written / parts + costOfStride(std::max(nominal(domain[k]) / parts, 1.0));
  }
  if (stack.axes.empty() || stack.written > stack.looped) return;
  std::ranges::sort(stack.axes);
  stack.axes.erase(std::ranges::unique(stack.axes).begin(), stack.axes.end());
  stacks_[grid] = std::move(stack);
}

std::vector<int> Stacks::axesOf(Grid grid) const {
  const auto found = stacks_.find(grid);
  if (found == stacks_.end()) return {};
  const auto& [axes, looped, cost] = found->second;
  const Exprs domain = grid->domain();
  double points = 1;
  for (int k = 0; k < std::ssize(domain); ++k) {
    // The shortest axes are written out in any case.
    if (std::ranges::count(axes, k) > 0 ||
        (domain[k].asInt() && nominal(domain[k]) <= kMaxWrittenOutPoints))
      points *= nominal(domain[k]);
  }
  return points <= kMostPoints && points * cost <= 2 * kMaxNestCost ? axes : std::vector<int>();
}

}  // namespace gridfuse::passes
