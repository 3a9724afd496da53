#include "passes/cost.hpp"

#include <algorithm>
#include <cmath>

#include "passes/indexing.hpp"

namespace gridfuse::passes {
namespace {

constexpr double kNominalSize = 256;
constexpr int kLargestSmallExtent = 15;

double nominalOf(Expr expr, const std::unordered_map<Expr, double>& values) {
  const auto operand = [&](int k) { return values.at(expr.operand(k)); };
  switch (expr.op()) {
    case Op::Const: return expr->value().asFloat();
    case Op::Cast:
    case Op::Check: return operand(0);
    case Op::Select: return operand(0) != 0 ? operand(1) : operand(2);
    case Op::Not: return operand(0) == 0 ? 1 : 0;
    case Op::Add: return operand(0) + operand(1);
    case Op::Mul: return operand(0) * operand(1);
    case Op::FloorDiv: return std::floor(operand(0) / std::max(operand(1), 1.0));
    case Op::Mod:
      return operand(0) - operand(1) * std::floor(operand(0) / std::max(operand(1), 1.0));
    case Op::And:
    case Op::Min: return std::min(operand(0), operand(1));
    case Op::Or:
    case Op::Max: return std::max(operand(0), operand(1));
    case Op::Eq: return operand(0) == operand(1) ? 1 : 0;
    case Op::Lt: return operand(0) < operand(1) ? 1 : 0;
    case Op::Le: return operand(0) <= operand(1) ? 1 : 0;
    // A counter is half way.
    case Op::Symbol: return expr->symbol().isCounter ? kNominalSize / 2 : kNominalSize;
    default: return kNominalSize;
  }
}

}  // namespace

double nominal(Expr expr) {
  if (expr.op() == Op::Const) return expr->value().asFloat();
  std::unordered_map<Expr, double> values;
  visit(expr, [&](Expr node) { values.emplace(node, nominalOf(node, values)); });
  return values.at(expr);
}

double nominalPoints(std::span<const Expr> extents) {
  double points = 1;
  // Two unknowns may cancel, as in `stop - start`, yet the extent is not small.
  for (const Expr extent : extents)
    points *= std::max(nominal(extent), extent.asInt() ? 1.0 : 16.0);
  return points;
}

bool isSmall(Expr extent) { return extent.asInt() && *extent.asInt() <= kLargestSmallExtent; }

bool branchesOnAGpu(Expr expr) {
  return isFloat(expr.type()) &&
         (expr.op() == Op::Div || expr.op() == Op::Sqrt || expr.op() == Op::Fmod ||
          infoOf(expr.op()).rule == TypeRule::Maths);
}

double costOf(std::span<const Expr> roots) {
  double cost = 0;
  visit(
      roots,
      [&](Expr node) {
        // Sums of indexes fold into addresses, and conditions on them vanish away from the borders.
        const bool isIndex = !node->has(kRead) && !isFloat(node.type()) &&
                             (infoOf(node.op()).cost <= 2 || node->operands.back().asInt());
        if (!isIndex) cost += infoOf(node.op()).cost;
      },
      kAxis | kRead);
  return cost;
}

double operationsIn(std::span<const Expr> roots) {
  return costOf(roots) - static_cast<double>(readsIn(roots).size());
}

double costOf(std::span<const Expr> roots, const Machine& machine) {
  double cost = costOf(roots);
  visit(
      roots,
      [&](Expr node) {
        // Data that differs from lane to lane picks the element.
        const auto isComputed = [&](Expr index) {
          return isPickedByData(index) && index->newest == node->newest;
        };
        if (node.op() == Op::Read && std::ranges::any_of(node->indexes(), isComputed))
          cost += machine.isGpu() ? 2 : kGatherCost;
      },
      kRead);
  return cost;
}

}  // namespace gridfuse::passes
