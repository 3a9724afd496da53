#include "passes/simplify/long_sums.hpp"

#include <algorithm>

#include "passes/cost.hpp"
#include "passes/indexing.hpp"

namespace gridfuse::passes {
namespace {

// Fewer terms do not repay the pass that interleaves the parts.
constexpr double kEnoughTerms = 96;
constexpr double kMostParts = 9;

bool isZero(Expr term) {
  if (term.op() == Op::Mul) return isZero(term.operand(0)) && isZero(term.operand(1));
  return term == constant(term.type(), 0);
}

/// The sum at the indexes that leave these remainders.
Grid partOf(Grid reduce, const std::vector<int>& periods, const std::vector<int>& remainders,
            const Facts& facts) {
  Exprs domain = reduce->domain();
  Exprs at = axes(static_cast<int>(domain.size()));
  for (int k = 0; k < reduce->rank(); ++k) {
    domain[k] = ceilDiv(domain[k] - remainders[k], periods[k]);
    at[k] = (domain[k] == 1 ? Expr(0) : at[k] * periods[k]) + remainders[k];
  }
  Expr body = substituteAxes(reduce->body, at);
  for (int k = reduce->rank(); k < std::ssize(domain); ++k) {
    const auto isZeroAt = [&](Expr index) {
      return isZero(facts.inside(domain).simplify(substitute(body, {{axis(k), index}})));
    };
    if (!isSmall(domain[k])) continue;
    while (*domain[k].asInt() > 1 && isZeroAt(domain[k] - 1)) domain[k] = domain[k] - 1;
  }
  const auto terms = domain.begin() + reduce->rank();
  return makeReduce(Op::Add, {domain.begin(), terms}, {terms, domain.end()},
                    facts.inside(domain).simplify(body), reduce->location);
}

}  // namespace

Grid separateStridedSum(Grid reduce, const Facts& facts, Choices& choices) {
  const auto isConstant = [](Expr extent) { return extent.asInt().has_value(); };
  if (reduce->combine != Op::Add || !isFloat(reduce->type) ||
      !std::ranges::all_of(reduce->extents, isConstant) ||
      nominalPoints(reduce->extents) < choices.pick(kEnoughTerms, {1.0}))
    return reduce;
  std::vector<int> periods;
  for (int k = 0; k < reduce->rank(); ++k)
    periods.push_back(std::max(smallDivisorOf(std::span(&reduce->body, 1), axis(k)), 1));
  const double parts = nominalPoints(Exprs(periods.begin(), periods.end()));
  if (parts == 1 || parts > kMostParts) return reduce;

  Expr value = constant(reduce->type, 0);
  for (const std::vector<int>& remainders : pointsOf(periods)) {
    Expr isHere = boolean(true);
    Exprs indexes;
    for (int k = 0; k < reduce->rank(); ++k) {
      isHere = isHere & eq(mod(axis(k), periods[k]), remainders[k]);
      indexes.push_back(floorDiv(axis(k), periods[k]));
    }
    const Grid part = partOf(reduce, periods, remainders, facts);
    value = select(isHere, read(part, indexes, isHere), value);
  }
  return makeMap(reduce->sizes, value, reduce->location);
}

Grid separateProducts(Grid reduce) {
  if (reduce->combine != Op::Add || reduce->body.op() != Op::Add ||
      !std::ranges::all_of(reduce->body->operands, isContraction) ||
      nominalPoints(reduce->extents) < kEnoughTerms)
    return reduce;
  const auto sumOf = [&](int k) {
    return read(makeReduce(Op::Add, reduce->sizes, reduce->extents, reduce->body.operand(k),
                           reduce->location),
                axes(reduce->rank()));
  };
  const Expr first = sumOf(0);
  return makeMap(reduce->sizes, first + sumOf(1), reduce->location);
}

}  // namespace gridfuse::passes
