#include "passes/lower/points.hpp"

#include "passes/cost.hpp"
#include "passes/indexing.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kMostEarlyLoads = 48;

/// Whether a lane's point `step` along an axis is short of the end.
Expr isInside(const Cursor& cursor, int step) {
  if (!cursor.end || (step == 0 && cursor.firstIsInside)) return boolean(true);
  const Expr point = cursor.first + cursor.stride * step;
  return cursor.begin && step == 0 ? le(cursor.begin, point) & lt(point, cursor.end)
                                   : lt(point, cursor.end);
}

}  // namespace

Point::Point(KernelBuilder& builder, const Position& position, const std::vector<int>& steps,
             const ExprMap& results)
    : builder_(builder), interior_(position.interior), live_(position.active) {
  for (std::size_t k = 0; k < steps.size(); ++k) {
    const Cursor& cursor = position.cursors[k];
    Expr point = cursor.first + cursor.stride * steps[k];
    const Expr inside = k < position.wholeAxes ? boolean(true) : isInside(cursor, steps[k]);
    const bool repeats = position.repeatsLastRow && cursor.firstIsInside && !inside.isTrue();
    if (repeats) point = minimum(point, cursor.end - 1);
    done_[axis(static_cast<int>(k))] = point;
    live_ = live_ & inside_.emplace_back(inside);
    readable_.push_back(repeats ? boolean(true) : inside);
    if (cursor.begin) skewed_ = static_cast<int>(k);
  }
  done_.insert(results.begin(), results.end());
}

Expr Point::operator()(Expr expr) {
  if (!expr->has(kAxis | kSymbol | kCheck)) return expr;
  if (const auto found = done_.find(expr); found != done_.end()) return found->second;
  if (const auto known = interior_.find(expr); known != interior_.end())
    return (*this)(known->second);
  Exprs operands;
  for (const Expr operand : expr->operands) operands.push_back((*this)(operand));
  if (expr.op() == Op::Check) operands[1] = operands[1] | ~live_;
  if (expr.op() == Op::Read && !live_.isTrue()) {
    // A tile has room round it, and a full mask bounds each axis that it names, from 0 on.
    const bool isFull = builder_.needsNoMask(expr->grid());
    const bool isInTile = isFull && builder_.bufferOf(expr->grid())->place != Place::Global;
    // A read that ignores an axis needs no mask for it, and can be shared along it.
    for (const int k : isInTile ? std::vector<int>() : axesIn(expr)) {
      if (!isFull || k == skewed_ || !uses(expr->mask(), axis(k)))
        operands[0] = operands[0] & readable_[k];
    }
  }
  const Expr result = withOperands(expr, std::move(operands));
  return done_[expr] = result;
}

Expr Point::insideFrom(std::size_t first) const {
  Expr all = boolean(true);
  for (const Expr condition : std::span(inside_).subspan(first)) all = all & condition;
  return all;
}

void Point::loadWide(const std::vector<Exprs>& runs, std::unordered_map<Expr, Exprs>& loaded) {
  for (const Exprs& run : runs) {
    const Expr first = (*this)(run[0]);
    // Its mask may be false here.
    if (first.op() != Op::Read) continue;
    Exprs& elements = loaded[first];
    if (elements.empty()) {
      elements = builder_.loadAdjacent(first->grid(), builder_.lower(first->indexes()[0]),
                                       builder_.lower(first->mask()), static_cast<int>(run.size()));
    }
    for (std::size_t k = 0; k < run.size(); ++k) done_[run[k]] = elements[k];
  }
}

void loadEarly(KernelBuilder& builder, const std::vector<Accumulators::Term>& terms,
               const std::vector<Store>& stores) {
  Exprs values;
  for (const Accumulators::Term& term : terms) values.push_back(term.value);
  for (const Store& store : stores) values.push_back(store.value);
  Exprs loads;
  bool branches = false;
  visit(values, [&](Expr node) {
    branches = branches || branchesOnAGpu(node);
    if (node.op() == Op::Load && !node.operand(0)->has(kLoad) &&
        node->buffer()->place == Place::Global)
      loads.push_back(node);
  });
  if (!branches || std::ssize(loads) > kMostEarlyLoads) return;
  for (const Expr load : loads) builder.emit(Let{{}, load});
}

}  // namespace gridfuse::passes
