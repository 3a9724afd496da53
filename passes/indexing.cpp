#include "passes/indexing.hpp"

#include <algorithm>
#include <set>

#include "ir/polynomial.hpp"

namespace gridfuse::passes {

std::vector<int> axesIn(std::span<const Expr> exprs) {
  std::vector<int> positions;
  visit(
      exprs,
      [&](Expr node) {
        if (node.op() == Op::Axis) positions.push_back(node->axis());
      },
      kAxis);
  std::ranges::sort(positions);
  return positions;
}

Exprs readsIn(std::span<const Expr> exprs) {
  Exprs reads;
  visit(
      exprs,
      [&](Expr node) {
        if (node.op() == Op::Read) reads.push_back(node);
      },
      kRead);
  return reads;
}

std::optional<int> shiftedAxis(Expr index) {
  const std::vector<int> used = axesIn(index);
  if (used.size() != 1 || (index - axis(used[0]))->has(kAxis)) return std::nullopt;
  return used[0];
}

bool isView(Grid grid) {
  return grid->kind == GridKind::Map && grid->body.op() == Op::Read &&
         std::ranges::none_of(grid->body->operands, isPickedByData);
}

int smallDivisorOf(std::span<const Expr> exprs, Expr variable) {
  std::set<std::int64_t> divisors;
  visit(
      exprs,
      [&](Expr node) {
        if ((node.op() != Op::FloorDiv && node.op() != Op::Mod) || node.type() != Type::I64 ||
            node->has(kWraps))
          return;
        if (uses(node, variable)) divisors.insert(node.operand(1).asInt().value_or(0));
      },
      kAxis);
  const bool isSmall =
      divisors.size() == 1 && *divisors.begin() > 1 && *divisors.begin() <= kLargestSmallDivisor;
  return isSmall ? static_cast<int>(*divisors.begin()) : 0;
}

Expr offsetOf(std::span<const Expr> indexes, const Exprs& sizes, const Exprs& strides) {
  Expr offset = 0;
  for (std::size_t d = 0; d < strides.size(); ++d) offset = offset + indexes[d] * strides[d];
  for (std::size_t d = 0; d < strides.size(); ++d) {
    if (indexes[d].op() != Op::Mod || indexes[d].operand(1) != sizes[d]) continue;
    const Expr whole = indexes[d].operand(0);
    // The index algebra makes one division of two.
    const Expr direct = floorDiv(whole, sizes[d]);
    const Expr quotient = whole.op() != Op::FloorDiv || uses(offset, direct) || whole->has(kWraps)
                              ? direct
                              : floorDiv(whole.operand(0), whole.operand(1) * sizes[d]);
    const Expr joined = offset + (whole - quotient * sizes[d] - indexes[d]) * strides[d];
    if (!uses(joined, quotient)) offset = joined;
  }
  return offset;
}

std::vector<std::vector<int>> pointsOf(std::span<const int> extents) {
  std::vector<std::vector<int>> points{{}};
  for (const int extent : extents) {
    std::vector<std::vector<int>> longer;
    for (const std::vector<int>& point : points) {
      for (int index = 0; index < extent; ++index) longer.emplace_back(point).push_back(index);
    }
    points = std::move(longer);
  }
  return points;
}

std::vector<int> collidingAxes(std::span<const Expr> indexes, std::span<const Expr> extents) {
  std::vector<int> colliding;
  for (int k = 0; k < std::ssize(extents); ++k) {
    const bool apart = std::ranges::any_of(indexes, [&](Expr index) {
      const auto line = linearIn(index, axis(k));
      return line && line->slope.asInt().value_or(0) != 0 && !line->rest->has(kAxis);
    });
    if (!apart && extents[k] != 1) colliding.push_back(k);
  }
  return colliding;
}

bool isContraction(Expr term) {
  if (term.op() != Op::Mul || !isFloat(term.type())) return false;
  // A mask may use any axis.
  const auto axesOf = [](Expr factor) {
    return factor.op() == Op::Read ? axesIn(factor->indexes()) : axesIn(factor);
  };
  const std::vector<int> left = axesOf(term.operand(0));
  const std::vector<int> right = axesOf(term.operand(1));
  return !left.empty() && !right.empty() && left != right;
}

}  // namespace gridfuse::passes
