#include "ir/facts.hpp"

#include <algorithm>
#include <cmath>

#include "ir/polynomial.hpp"

namespace gridfuse {

struct Facts::Known {
  Exprs assumed;
  ExprSet holds;
  ExprMap equal;
  /// Expressions that are not negative, each under its newest atom.
  std::unordered_map<Expr, Exprs> constraints;
  Exprs extents;
};

namespace {

bool isIndex(Expr expr) { return expr.type() == Type::I64 && !expr->has(kWraps); }

/// The atom that proofs eliminate first: the bounds of an atom name only older ones.
Expr newestAtom(Expr expr) {
  Expr newest;
  for (const Polynomial::Term& term : Polynomial::of(expr).terms) {
    if (term.factors.empty()) continue;
    const Expr atom = term.factors.back();
    if (!newest || std::pair(atom->newest, atom->id) > std::pair(newest->newest, newest->id)) {
      newest = atom;
    }
  }
  return newest;
}

/// `expr` as `slope * atom + rest`, where other atoms may still have `atom` inside them.
std::optional<Linear> splitAt(Expr expr, Expr atom) {
  Linear parts{0, 0};
  Polynomial rest;
  for (Polynomial::Term& term : Polynomial::of(expr).terms) {
    const auto power = std::erase(term.factors, atom);
    if (power > 1) return std::nullopt;
    if (power == 1) {
      parts.slope = parts.slope + Polynomial{{term}}.expr();
    } else {
      rest.terms.push_back(std::move(term));
    }
  }
  parts.rest = rest.expr();
  return parts;
}

/// Whether the coefficients of a product could wrap, and so prove what is false.
bool mayOverflow(Expr a, Expr b) {
  const auto largest = [](Expr expr) {
    double most = 0;
    for (const Polynomial::Term& term : Polynomial::of(expr).terms)
      most = std::max(most, std::abs(static_cast<double>(term.coefficient)));
    return most;
  };
  constexpr double kSafeCoefficient = 0x1p56;
  return largest(a) * largest(b) > kSafeCoefficient;
}

}  // namespace

/// Proves inequalities by eliminating one atom at a time, newest first.
class Prover {
 public:
  explicit Prover(const Facts& facts) : known_(facts.known_ ? *facts.known_ : nothing_) {}

  Rewriter simplifier() {
    return Rewriter([this](Expr expr) { return simplify(expr); });
  }

 private:
  static constexpr int kStepsPerProof = 120;
  /// A size that is halved again and again would make every proof go through all its history.
  static constexpr int kDeepestDivisions = 8;

  Expr simplify(Expr expr) {
    if (const auto found = known_.equal.find(expr); found != known_.equal.end()) {
      return found->second;
    }
    if (expr.type() == Type::Bool && expr.op() != Op::Const) return decide(expr);
    if (expr.type() != Type::I64) return expr;
    const Op op = expr.op();
    if (op == Op::Min || op == Op::Max) {
      const Expr a = expr.operand(0);
      const Expr b = expr.operand(1);
      if (atMost(a, b, 0)) return op == Op::Min ? a : b;
      if (atMost(b, a, 0)) return op == Op::Min ? b : a;
    }
    if (op == Op::Abs && atMost(0, expr.operand(0), 0)) return expr.operand(0);
    if (!isIndex(expr)) return expr;
    if (op == Op::FloorDiv || op == Op::Mod) return divide(op, expr.operand(0), expr.operand(1));
    return op == Op::Add ? recombine(expr) : expr;
  }

  Expr decide(Expr condition) {
    if (known_.holds.contains(condition)) return boolean(true);
    const Op op = condition.op();
    if (!known_.holds.empty() && op != Op::And && known_.holds.contains(~condition)) {
      return boolean(false);
    }
    if ((op != Op::Lt && op != Op::Le && op != Op::Eq) || !isSigned(condition.operand(0).type())) {
      return condition;
    }
    const Expr a = condition.operand(0);
    const Expr b = condition.operand(1);
    if (atMost(b, a, op == Op::Lt ? 0 : 1)) return boolean(false);
    if (op != Op::Eq) return atMost(a, b, op == Op::Lt ? 1 : 0) ? boolean(true) : condition;
    if (atMost(a, b, 1)) return boolean(false);
    return atMost(a, b, 0) && atMost(b, a, 0) ? boolean(true) : condition;
  }

  /// Whether `a + gap <= b`.
  bool atMost(Expr a, Expr b, int gap) {
    if (intervals_(a).high + __int128{gap} <= intervals_(b).low) return true;
    if (!isIndex(a) || !isIndex(b)) return false;
    steps_ = 0;
    shallowest_ = std::max(a->divisions, b->divisions) - kDeepestDivisions;
    return nonNegative(b - a - gap);
  }

  Expr divide(Op op, Expr a, Expr divisor) {
    const bool isOldSize = !a->has(kAxis) && a->divisions > kDeepestDivisions;
    if (isOldSize || !atMost(1, divisor, 0)) return apply(op, {a, divisor});
    if (op == Op::FloorDiv && a.op() == Op::FloorDiv && atMost(1, a.operand(1), 0) &&
        !mayOverflow(a.operand(1), divisor)) {
      return divide(op, a.operand(0), a.operand(1) * divisor);
    }
    const Division whole = divideTerms(a, divisor);
    for (const int carry : {0, 1, -1}) {
      const Expr rest = whole.remainder - carry * divisor;
      if (atMost(0, rest, 0) && atMost(rest, divisor, 1)) {
        return op == Op::Mod ? rest : whole.quotient + carry;
      }
    }
    return apply(op, {a, divisor});
  }

  /// `a // d * d + a % d` is `a`.
  Expr recombine(Expr sum) {
    for (const Polynomial::Term& term : Polynomial::of(sum).terms) {
      for (const Expr atom : term.factors) {
        if (atom.op() != Op::Mod || !atMost(1, atom.operand(1), 0)) continue;
        const Expr quotient = divide(Op::FloorDiv, atom.operand(0), atom.operand(1));
        const auto parts = splitAt(sum, atom);
        if (!parts || quotient.op() != Op::FloorDiv || !uses(parts->rest, quotient)) continue;
        const Expr joined =
            parts->rest + parts->slope * (atom.operand(0) - quotient * atom.operand(1));
        const auto left = splitAt(joined, quotient);
        if (left && left->slope == 0) return recombine(joined);
      }
    }
    return sum;
  }

  bool nonNegative(Expr expr) {
    if (const auto value = expr.asInt()) return *value >= 0;
    if (const auto found = proved_.find(expr); found != proved_.end()) return found->second;
    if (++steps_ > kStepsPerProof || expr->has(kWraps)) return false;
    const bool result = eliminate(expr);
    if (steps_ <= kStepsPerProof) proved_[expr] = result;
    return result;
  }

  bool eliminate(Expr expr) {
    const Expr atom = newestAtom(expr);
    const auto parts = splitAt(expr, atom);
    if (!parts) return allTermsNonNegative(expr);
    const Expr slope = parts->slope;
    const Expr rest = parts->rest;
    const auto at = [&](Expr value) {
      return !mayOverflow(slope, value) && nonNegative(slope * value + rest);
    };
    const bool rises = nonNegative(slope);
    if (rises || nonNegative(-slope)) {
      for (const Expr constraint : constraintsOn(atom, rises)) {
        // It is `scale * atom + other >= 0`.
        const auto bound = splitAt(constraint, atom);
        const std::int64_t scale = bound ? bound->slope.asInt().value_or(0) : 0;
        if (scale == 0 || (scale > 0) != rises || mayOverflow(scale, rest) ||
            mayOverflow(slope, bound->rest))
          continue;
        const Expr scaled = scale * rest - slope * bound->rest;
        // The value is an integer, so being above -1 is enough.
        if (nonNegative((rises ? scaled : -scaled) + (std::abs(scale) - 1))) return true;
      }
    }
    if (atom.op() == Op::Min || atom.op() == Op::Max)
      return at(atom.operand(0)) && at(atom.operand(1));
    return atom.op() == Op::Select && at(atom.operand(1)) && at(atom.operand(2));
  }

  bool allTermsNonNegative(Expr expr) {
    return std::ranges::all_of(Polynomial::of(expr).terms, [&](const Polynomial::Term& term) {
      return term.coefficient > 0 &&
             std::ranges::all_of(term.factors, [&](Expr f) { return f != expr && nonNegative(f); });
    });
  }

  /// Expressions that are not negative and may bound `atom` from below or above.
  Exprs constraintsOn(Expr atom, bool below) {
    Exprs all;
    if (const auto found = known_.constraints.find(atom); found != known_.constraints.end()) {
      all = found->second;
    }
    const Op op = atom.op();
    if (op == (below ? Op::Max : Op::Min)) {
      for (const Expr side : atom->operands) all.push_back(below ? atom - side : side - atom);
    }
    if (op == Op::Abs && below) all.push_back(atom);
    if (op == Op::FloorDiv || op == Op::Mod) boundDivision(atom, below, all);
    const Bounds range = intervals_.bounds(atom);
    if (below && range.low) all.push_back(atom - range.low);
    if (!below && range.high) all.push_back(range.high - atom);
    return all;
  }

  void boundDivision(Expr atom, bool below, Exprs& constraints) {
    const Expr a = atom.operand(0);
    const Expr divisor = atom.operand(1);
    if (!nonNegative(divisor - 1) ||
        (atom->divisions < shallowest_ && !atom->has(kAxis) && atom.op() == Op::FloorDiv))
      return;
    if (atom.op() == Op::Mod) {
      constraints.push_back(below ? atom : divisor - 1 - atom);
      return;
    }
    if (divisor.asInt())
      constraints.push_back(below ? divisor * (atom + 1) - 1 - a : a - divisor * atom);
    if (below) {
      if (nonNegative(a)) constraints.push_back(atom);
    } else if (const Expr high = boundsOver(a, known_.extents).high) {
      const Division whole = divideTerms(high + 1, divisor);
      if (whole.remainder == 0) constraints.push_back(whole.quotient - 1 - atom);
    }
  }

  static inline const Facts::Known nothing_;
  const Facts::Known& known_;
  Intervals intervals_;
  std::unordered_map<Expr, bool> proved_;
  int steps_ = 0;
  int shallowest_ = 0;
};

void Facts::assume(Expr condition) {
  condition = simplify(condition);
  if (condition.isTrue()) return;
  if (!known_ || known_.use_count() > 1)
    known_ = std::make_shared<Known>(known_ ? *known_ : Known{});
  for (const Expr part : conjuncts(condition)) {
    known_->assumed.push_back(part);
    known_->holds.insert(part);
    const bool negated = part.op() == Op::Not;
    const Expr comparison = negated ? part.operand(0) : part;
    const Op op = comparison.op();
    if (op != Op::Lt && op != Op::Le && op != Op::Eq) continue;
    if (!isIndex(comparison.operand(0)) || !isIndex(comparison.operand(1))) continue;
    const Expr gap = simplify(comparison.operand(1) - comparison.operand(0));
    if (negated) {
      if (proves(le(0, gap))) constrain(gap - 1);
      if (proves(le(gap, 0))) constrain(-gap - 1);
    } else if (op != Op::Eq) {
      constrain(op == Op::Lt ? gap - 1 : gap);
    } else if (!solve(gap)) {
      constrain(gap);
      constrain(-gap);
    }
  }
}

void Facts::constrain(Expr nonNegative) {
  const Expr newest = newestAtom(nonNegative);
  if (!newest) return;
  // From `k < max(n, 0)` follows `k < n`, since the other side is impossible.
  for (const Polynomial::Term& term : Polynomial::of(nonNegative).terms) {
    if (term.factors.size() != 1) continue;
    const Expr atom = term.factors[0];
    if (atom.op() != (term.coefficient > 0 ? Op::Max : Op::Min)) continue;
    const auto with = [&](int side) {
      return nonNegative + term.coefficient * (atom.operand(side) - atom);
    };
    for (const int side : {0, 1}) {
      if (!proves(lt(with(side), 0))) continue;
      constrain(with(1 - side));
      break;
    }
  }
  // Of two that differ by a constant only the tighter is kept, so a chain of slices stays linear.
  Exprs& constraints = known_->constraints[newest];
  std::erase_if(constraints, [&](Expr older) { return (older - nonNegative).asInt() >= 0; });
  constraints.push_back(nonNegative);
}

bool Facts::solve(Expr zero) {
  const Expr unknown = newestAtom(zero);
  if (!unknown || (unknown.op() != Op::Symbol && unknown.op() != Op::Axis)) return false;
  const auto parts = linearIn(zero, unknown);
  if (!parts || (parts->slope != 1 && parts->slope != -1)) return false;
  const Expr value = -parts->slope * parts->rest;
  for (auto& [from, to] : known_->equal) to = substitute(to, {{unknown, value}});
  known_->equal[unknown] = value;
  // What was known of the symbol is now known of its value.
  for (const Expr earlier : Exprs(known_->assumed)) {
    if (uses(earlier, unknown)) assume(earlier);
  }
  if (Intervals()(unknown).low == 0) assume(le(0, value));
  return true;
}

Facts Facts::inside(std::span<const Expr> extents) const {
  Facts facts = *this;
  const Exprs simple = simplify(extents);
  for (const Expr extent : simple) {
    const auto terms = Polynomial::of(extent).terms;
    if (terms.size() == 1 && terms[0].factors.size() > 1) {
      for (const Expr factor : terms[0].factors) facts.assume(ne(factor, 0));
    }
    if (!extent.asInt()) facts.assume(le(1, extent));
  }
  facts.known_ = std::make_shared<Known>(facts.known_ ? *facts.known_ : Known{});
  facts.known_->extents = simple;
  for (int k = 0; k < std::ssize(simple); ++k) {
    if (simple[k] == 1) facts.known_->equal[axis(k)] = 0;
    facts.known_->constraints[axis(k)].push_back(simple[k] - 1 - axis(k));
    facts.known_->holds.insert(lt(axis(k), simple[k]));
  }
  return facts;
}

bool Facts::proves(Expr condition) const { return simplify(condition).isTrue(); }

Expr Facts::simplify(Expr expr) const {
  return expr.op() == Op::Const ? expr : Prover(*this).simplifier()(expr);
}

std::function<Expr(Expr)> Facts::simplifier() const {
  struct State {
    explicit State(Facts known) : facts(std::move(known)) {}
    Facts facts;
    Prover prover{facts};
    Rewriter rewriter = prover.simplifier();
  };
  return [state = std::make_shared<State>(*this)](Expr expr) { return state->rewriter(expr); };
}

Exprs Facts::simplify(std::span<const Expr> exprs) const {
  return Prover(*this).simplifier()(exprs);
}

}  // namespace gridfuse
