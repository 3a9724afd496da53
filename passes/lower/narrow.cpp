#include <algorithm>
#include <map>
#include <ranges>

#include "passes/lower/statements.hpp"

namespace gridfuse::passes {
namespace {

class Narrower {
 public:
  Narrower(Intervals& intervals, const Narrowing& narrowing)
      : intervals_(intervals), narrowing_(narrowing) {}

  void run(Block& block) {
    for (Statement& statement : block) {
      if (auto* store = std::get_if<Store>(&statement)) {
        store->to = narrowed(store->to);
        store->value = same(store->value);
      } else if (auto* wideLoad = std::get_if<WideLoad>(&statement)) {
        wideLoad->from = narrowed(wideLoad->from);
      } else if (auto* wideStore = std::get_if<WideStore>(&statement)) {
        wideStore->to = narrowed(wideStore->to);
        for (Expr& value : wideStore->values) value = same(value);
      } else if (auto* loop = std::get_if<For>(&statement)) {
        for (Expr* expr : {&loop->begin, &loop->end, &loop->step}) *expr = same(*expr);
        run(loop->body);
      } else if (auto* choice = std::get_if<If>(&statement)) {
        choice->condition = same(choice->condition);
        run(choice->ifTrue);
        run(choice->ifFalse);
      } else {
        Block one{std::move(statement)};
        rewriteExpressions(one, [&](Expr expr) { return same(expr); });
        statement = std::move(one[0]);
      }
    }
  }

 private:
  [[nodiscard]] bool gains(Expr expr) const {
    return narrowing_.everywhere ? !narrowing_.isHost(expr) : expr->has(kVarying);
  }

  bool fits(Expr expr) {
    const Interval range = intervals_(expr);
    return range.low >= INT32_MIN && range.high <= INT32_MAX;
  }

  bool operandsFit(Expr expr) {
    return std::ranges::all_of(expr->operands,
                               [&](Expr e) { return e.type() != Type::I64 || fits(e); });
  }

  Access narrowed(Access access) {
    const bool narrows =
        narrowing_.offsetsFit && gains(access.offset) && access.offset.type() == Type::I64;
    const auto offset = [&](Expr expr) { return narrows ? low(expr) : same(expr); };
    return {access.buffer, offset(access.offset), offset(access.laneStride), same(access.mask)};
  }

  /// The same value, of the same type.
  Expr same(Expr expr) {
    if (expr->operands.empty() || (!gains(expr) && !expr->has(kLoad))) return expr;
    if (const auto found = same_.find(expr); found != same_.end()) return found->second;
    const Expr result = rewriteSame(expr);
    return same_[expr] = result;
  }

  Expr rewriteSame(Expr expr) {
    const Op op = expr.op();
    if (op == Op::Load) return load(narrowed(accessOf(expr)), expr.operand(3));
    if (op == Op::And && expr.type() == Type::Bool && narrowing_.everywhere) return byIndex(expr);
    const Expr first = expr.operand(0);
    if (gains(expr) && first.type() == Type::I64) {
      if (op == Op::Cast &&
          (fits(first) || (isInteger(expr.type()) && bytesOf(expr.type()) <= 4))) {
        return cast(expr.type(), low(first));
      }
      if ((op == Op::Eq || op == Op::Lt || op == Op::Le) && operandsFit(expr)) {
        return apply(op, {low(first), low(expr.operand(1))});
      }
      if ((op == Op::FloorDiv || op == Op::Mod) && operandsFit(expr) && fits(expr))
        return cast(Type::I64, low(expr));
    }
    Exprs operands;
    for (const Expr operand : expr->operands) operands.push_back(same(operand));
    // Sums keep their order, which is by the depth of their variables.
    return intern(op, expr.type(), expr->payload, std::move(operands));
  }

  /// Joins the bounds on one index first, so that masks with a row or a column in common share it.
  Expr byIndex(Expr condition) {
    const auto join = [](Expr a, Expr b) { return a ? intern(Op::And, Type::Bool, 0, {a, b}) : b; };
    std::map<int, Expr> bounds;
    for (const Expr part : conjuncts(condition)) {
      Expr& same = bounds[narrowing_.isHost(part) ? 0 : newestIndex(part)];
      same = join(same, this->same(part));
    }
    Expr all;
    for (const auto& [index, part] : bounds) all = join(all, part);
    return all;
  }

  int newestIndex(Expr comparison) const {
    const auto moving = std::ranges::find_if_not(comparison->operands, narrowing_.isHost);
    return moving == comparison->operands.end() ? comparison->id : (*moving)->id;
  }

  /// The low 32 bits of an i64.
  Expr low(Expr expr) {
    if (const auto found = low_.find(expr); found != low_.end()) return found->second;
    const Expr result = rewriteLow(expr);
    return low_[expr] = result;
  }

  /// Adds what the plan knows last, since that is all that tells a thread's rows apart.
  Expr lowSum(Expr sum) {
    Exprs terms;
    for (; sum.op() == Op::Add; sum = sum.operand(0)) terms.push_back(sum.operand(1));
    terms.push_back(sum);
    Expr result;
    const auto add = [&](Expr term) {
      if (term != 0)
        result = result ? intern(Op::Add, Type::I32, 0, {result, low(term)}) : low(term);
    };
    Expr known = 0;
    Expr constant = 0;
    for (const Expr term : std::views::reverse(terms)) {
      if (gains(term)) {
        add(term);
      } else {
        Expr& part = term.asInt() ? constant : known;
        part = part + term;
      }
    }
    add(known);
    add(constant);
    return result;
  }

  Expr rewriteLow(Expr expr) {
    const Op op = expr.op();
    if (expr->operands.empty() || !gains(expr)) return cast(Type::I32, same(expr));
    if (op == Op::Add && narrowing_.everywhere) return lowSum(expr);
    if (op == Op::Add || op == Op::Mul)
      return intern(op, Type::I32, 0, {low(expr.operand(0)), low(expr.operand(1))});
    if (op == Op::Select)
      return select(same(expr.operand(0)), low(expr.operand(1)), low(expr.operand(2)));
    const bool divides = op == Op::FloorDiv || op == Op::Mod;
    if ((!divides && op != Op::Min && op != Op::Max) || !operandsFit(expr) || !fits(expr)) {
      return cast(Type::I32, same(expr));
    }
    const Expr a = expr.operand(0);
    const Expr b = expr.operand(1);
    if (!divides || intervals_(a).low < 0 || !narrowing_.isHost(b) ||
        (intervals_(b).low < 0 && !narrowing_.isNeverNegative(b))) {
      return apply(op, {low(a), low(b)});
    }
    const Expr dividend = bitcast(Type::U32, low(a));
    if (b.asInt()) return bitcast(Type::I32, apply(op, {dividend, cast(Type::U32, b)}));
    const Expr quotient = multiplyToDivide(dividend, b);
    // A remainder by 0 is 0.
    return op == Op::FloorDiv ? quotient : low(a) * low(minimum(b, 1)) - quotient * low(b);
  }

  /// Exact for dividends below 2^31: the multiplier's error, times one, stays below the shift.
  static Expr multiplyToDivide(Expr dividend, Expr divisor) {
    const Expr shift = 95 - apply(Op::LeadingZeros, {maximum(divisor - 1, 0)});
    const Expr multiplier = cast(Type::U32, ceilDiv(apply(Op::Shl, {1, shift}), divisor));
    const Expr wide =
        intern(Op::Cast, Type::U64, 0, {dividend}) * intern(Op::Cast, Type::U64, 0, {multiplier});
    return cast(Type::I32, apply(Op::Shr, {wide, cast(Type::U64, cast(Type::U8, shift))}));
  }

  Intervals& intervals_;
  const Narrowing& narrowing_;
  ExprMap same_, low_;
};

}  // namespace

void narrowIndexes(Block& block, Intervals& intervals, const Narrowing& narrowing) {
  Narrower(intervals, narrowing).run(block);
}

}  // namespace gridfuse::passes
