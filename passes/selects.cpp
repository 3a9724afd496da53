#include "passes/selects.hpp"

namespace gridfuse::passes {

Expr SelectPruner::assuming(Expr known, Expr expr) {
  // Reads and checks are evaluated whatever is selected, so they must stay safe.
  if (expr.op() <= Op::Check || !expr->has(kRead)) return expr;
  if (const auto found = done_[known].find(expr); found != done_[known].end()) return found->second;
  Exprs operands = expr->operands;
  Expr result;
  if (expr.op() == Op::Select && !operands[0]->has(kRead)) {
    const Expr condition = operands[0];
    if ((condition & known) == known) {
      result = assuming(known, operands[1]);
    } else {
      // Only the innermost condition is assumed, so that an arm has few versions.
      const Expr other = operands[2];
      const bool isOpposite = other.op() == Op::Select && other.operand(0) == ~condition;
      result = select(condition, assuming(condition, operands[1]),
                      assuming(known, isOpposite ? other.operand(1) : other));
    }
  } else {
    for (Expr& operand : operands) operand = assuming(known, operand);
    result = withOperands(expr, std::move(operands));
  }
  return done_[known][expr] = result;
}

}  // namespace gridfuse::passes
