#include "ir/polynomial.hpp"

#include <algorithm>

namespace gridfuse {
namespace {

using Term = Polynomial::Term;

// Beyond these an operand stays one atom, so that arithmetic on integer data cannot blow up.
constexpr std::size_t kMaxTerms = 32;
constexpr std::size_t kMaxFactors = 12;
constexpr std::size_t kUsualTerms = 8;

// Coefficients wrap as i64 does, which keeps the normal form exact for any data.
std::int64_t wrappingSum(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<Bits>(a) + static_cast<Bits>(b));
}
std::int64_t wrappingProduct(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<Bits>(a) * static_cast<Bits>(b));
}

bool factorBefore(Expr a, Expr b) {
  return std::pair(a->newest, a->id) < std::pair(b->newest, b->id);
}

bool termBefore(const Term& a, const Term& b) {
  if (a.factors.empty() || b.factors.empty()) return !a.factors.empty() && b.factors.empty();
  return std::lexicographical_compare(a.factors.rbegin(), a.factors.rend(), b.factors.rbegin(),
                                      b.factors.rend(), factorBefore);
}

Polynomial collect(std::vector<Term> terms) {
  std::ranges::sort(terms, termBefore);
  Polynomial sum;
  sum.terms.reserve(terms.size());
  for (Term& term : terms) {
    if (!sum.terms.empty() && sum.terms.back().factors == term.factors) {
      sum.terms.back().coefficient = wrappingSum(sum.terms.back().coefficient, term.coefficient);
    } else {
      sum.terms.push_back(std::move(term));
    }
  }
  std::erase_if(sum.terms, [](const Term& term) { return term.coefficient == 0; });
  return sum;
}

Expr node(Op op, Expr a, Expr b) { return intern(op, Type::I64, 0, {a, b}); }

Term termOf(Expr expr) {
  if (const auto value = expr.asInt()) return {{}, *value};
  Term term{{}, 1};
  Expr rest = expr;
  for (; rest.op() == Op::Mul; rest = rest.operand(0)) {
    if (term.factors.size() == kMaxFactors) return {{expr}, 1};
    if (const auto value = rest.operand(1).asInt()) {
      term.coefficient = wrappingProduct(term.coefficient, *value);
    } else {
      term.factors.push_back(rest.operand(1));
    }
  }
  term.factors.push_back(rest);
  std::ranges::sort(term.factors, factorBefore);
  return term;
}

Polynomial multiply(const Polynomial& a, const Polynomial& b) {
  std::vector<Term> terms;
  for (const Term& x : a.terms) {
    for (const Term& y : b.terms) {
      Term& term = terms.emplace_back(Term{{}, wrappingProduct(x.coefficient, y.coefficient)});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), factorBefore);
    }
  }
  return collect(std::move(terms));
}

Expr normalProduct(Expr a, Expr b) {
  Polynomial x = Polynomial::of(a);
  Polynomial y = Polynomial::of(b);
  const bool isData = a->has(kWraps) && b->has(kWraps);
  if (isData || x.terms.size() * y.terms.size() > kMaxTerms) {
    if (x.terms.size() > 1) x.terms = {{{a}, 1}};
    if (y.terms.size() > 1) y.terms = {{{b}, 1}};
  }
  return multiply(x, y).expr();
}

Expr normalDivision(Op op, Expr a, Expr b) {
  const auto divisor = b.asInt();
  if (a.asInt() == 0 || divisor == 0 || (op == Op::Mod && divisor == 1)) return 0;
  if (divisor == 1) return a;
  if (!divisor || *divisor < 0 || a->has(kWraps) || b->has(kWraps)) return node(op, a, b);
  const auto [quotient, rest] = divideTerms(a, b);
  const Expr part = rest.asInt() ? apply(op, {rest, b}) : node(op, rest, b);
  return op == Op::Mod ? part : quotient + part;
}

}  // namespace

Polynomial Polynomial::of(Expr expr) {
  std::vector<Term> terms;
  terms.reserve(kUsualTerms);
  Expr rest = expr;
  for (; rest.op() == Op::Add; rest = rest.operand(0)) {
    if (terms.size() == kMaxTerms) return {{{{expr}, 1}}};
    terms.push_back(termOf(rest.operand(1)));
  }
  terms.push_back(termOf(rest));
  std::ranges::reverse(terms);
  return collect(std::move(terms));
}

Expr Polynomial::expr() const {
  Expr sum;
  for (const Term& term : terms) {
    Expr part;
    for (const Expr factor : term.factors) part = part ? node(Op::Mul, part, factor) : factor;
    if (!part) {
      part = term.coefficient;
    } else if (term.coefficient != 1) {
      part = node(Op::Mul, part, term.coefficient);
    }
    sum = sum ? node(Op::Add, sum, part) : part;
  }
  return sum ? sum : Expr(0);
}

std::int64_t Polynomial::constantTerm() const {
  return !terms.empty() && terms.back().factors.empty() ? terms.back().coefficient : 0;
}

Expr normalise(Op op, const Exprs& operands) {
  if (op == Op::Mul) return normalProduct(operands[0], operands[1]);
  if (op == Op::FloorDiv || op == Op::Mod) return normalDivision(op, operands[0], operands[1]);
  std::vector<Term> terms = Polynomial::of(operands.back()).terms;
  if (op != Op::Add) {
    for (Term& term : terms) term.coefficient = wrappingProduct(term.coefficient, -1);
  }
  if (op != Op::Neg)
    std::ranges::move(Polynomial::of(operands[0]).terms, std::back_inserter(terms));
  return collect(std::move(terms)).expr();
}

std::optional<Linear> linearIn(Expr expr, Expr variable) {
  std::vector<Term> slope;
  Polynomial rest;
  for (Term& term : Polynomial::of(expr).terms) {
    const auto power = std::erase(term.factors, variable);
    if (power > 1 || std::ranges::any_of(term.factors, [&](Expr f) { return uses(f, variable); })) {
      return std::nullopt;
    }
    (power == 1 ? slope : rest.terms).push_back(std::move(term));
  }
  return Linear{collect(std::move(slope)).expr(), rest.expr()};
}

Division divideTerms(Expr expr, Expr divisor) {
  const Polynomial by = Polynomial::of(divisor);
  if (by.terms.empty()) return {0, expr};
  // The quotient's terms are found from the divisor's largest one, as in long division.
  const Term& leading =
      *std::ranges::max_element(by.terms, {}, [](const Term& term) { return term.factors.size(); });
  Division result{0, expr};
  for (std::size_t round = 0; round < by.terms.size(); ++round) {
    std::vector<Term> whole;
    for (const Term& term : Polynomial::of(result.remainder).terms) {
      if (leading.coefficient <= 0 || term.coefficient % leading.coefficient != 0 ||
          !std::ranges::includes(term.factors, leading.factors, factorBefore)) {
        continue;
      }
      Term& part = whole.emplace_back(Term{{}, term.coefficient / leading.coefficient});
      std::ranges::set_difference(term.factors, leading.factors, std::back_inserter(part.factors),
                                  factorBefore);
    }
    if (whole.empty()) break;
    const Expr quotient = collect(std::move(whole)).expr();
    result = {result.quotient + quotient, result.remainder - quotient * divisor};
  }
  return result;
}

}  // namespace gridfuse
