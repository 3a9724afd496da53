#include "passes/gradient/solve.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "ir/polynomial.hpp"
#include "passes/indexing.hpp"

namespace gridfuse::gradient {
namespace {

/// While solving, the grid's own axes are numbered from here, clear of the reader's.
constexpr int kFirstElementAxis = 1024;

bool isDivision(Expr expr) {
  return (expr.op() == Op::FloorDiv || expr.op() == Op::Mod) && expr->has(kAxis);
}

bool hasDivision(Expr root) {
  bool found = false;
  visit(root, [&](Expr expr) { found = found || isDivision(expr); }, kAxis);
  return found;
}

/// Orders a divisor before its multiples.
std::pair<std::size_t, std::int64_t> degreeOf(Expr divisor) {
  const Polynomial polynomial = Polynomial::of(divisor);
  if (polynomial.terms.empty()) return {};
  return {polynomial.terms[0].factors.size(), polynomial.terms[0].coefficient};
}

class Solver {
 public:
  Solver(const Exprs& extents, const Exprs& sizes, const Facts& facts)
      : outerFacts_(facts), facts_(facts.inside(extents)), sizes_(sizes) {
    for (Expr size : sizes) facts_.assume(le(1, size));
    for (Expr extent : extents) point_.push_back(addVariable(extent));
  }

  std::optional<Readers> run(const Exprs& indexes) {
    addEquations(indexes);
    if (!removeDivisions()) return std::nullopt;
    for (std::size_t k = 0; k < extents_.size(); ++k) {
      if (extents_[k] == 1) define(axis(static_cast<int>(k)), 0);
    }
    for (const Equation& equation : equations_) {
      if (!solve(equation)) return std::nullopt;
    }
    return finish();
  }

 private:
  struct Equation {
    Expr zero;
    /// If it has variables that are still free, those are solved for, and the others summed over.
    Expr preferred;
  };

  /// `slope * variable`, where a falling one is counted from its far end.
  struct Unknown {
    Expr variable, extent, slope;
    bool falls = false;

    /// Converts between the variable and its count, in either direction.
    [[nodiscard]] Expr flipped(Expr value) const { return falls ? extent - 1 - value : value; }
  };

  struct Quotient {
    Expr dividend, divisor, quotient, remainder;
  };

  Expr addVariable(Expr extent) {
    extents_.push_back(extent);
    free_.push_back(axis(static_cast<int>(extents_.size()) - 1));
    return free_.back();
  }

  /// A reshape's indexes are the digits of one number, which makes a simpler equation.
  void addEquations(const Exprs& indexes) {
    for (std::size_t first = 0; first < indexes.size(); ++first) {
      Expr index = indexes[first];
      Expr element = axis(kFirstElementAxis + static_cast<int>(first));
      Expr zero = index - element;
      for (std::size_t last = first + 1; last < indexes.size() && hasDivision(index); ++last) {
        index = facts_.simplify(index * sizes_[last] + indexes[last]);
        element = element * sizes_[last] + axis(kFirstElementAxis + static_cast<int>(last));
        if (hasDivision(index)) continue;
        zero = index - element;
        // Digits are unique only in range.
        for (; first < last; ++first) {
          const Expr isDigit = inRange(indexes[first + 1], sizes_[first + 1]);
          conditions_.push_back(facts_.simplify(isDigit));
        }
      }
      equations_.push_back({zero});
    }
  }

  /// Gives each `a // d` and `a % d` variables q and r, with the equation `a == q * d + r`.
  bool removeDivisions() {
    Exprs zeros;
    for (const Equation& equation : equations_) zeros.push_back(equation.zero);
    Exprs divisions;
    visit(
        zeros,
        [&](Expr e) {
          if (isDivision(e) && e.op() == Op::FloorDiv) divisions.push_back(e);
        },
        kAxis);
    std::ranges::stable_sort(divisions, {}, [](Expr e) { return degreeOf(e.operand(1)); });
    const bool usesQuotient = !divisions.empty();

    std::vector<Quotient> quotients;
    std::vector<Equation> added;
    const auto replaceDivision = [&](Expr expr) {
      if (!isDivision(expr)) return expr;
      const Expr dividend = expr.operand(0);
      const Expr divisor = expr.operand(1);
      auto known = std::ranges::find_if(quotients, [&](const Quotient& q) {
        return q.dividend == dividend && q.divisor == divisor;
      });
      if (known == quotients.end()) {
        if (!isAffine(dividend) || divisor->has(kAxis) || !facts_.proves(le(1, divisor)))
          return expr;
        known = quotients.insert(known, split(dividend, divisor, usesQuotient, added));
      }
      return expr.op() == Op::Mod ? known->remainder : known->quotient;
    };
    Rewriter rewriter(replaceDivision, kAxis);
    // The digits of one number must share their variables: a // (d * e) is (a // d) // e.
    for (auto outer = divisions.begin(); outer != divisions.end(); ++outer) {
      for (const Expr inner :
           std::ranges::subrange(divisions.begin(), outer) | std::views::reverse) {
        const Division ratio = divideTerms(outer->operand(1), inner.operand(1));
        if (inner.operand(0) != outer->operand(0) || ratio.remainder != 0) continue;
        rewriter.replace(*outer, replaceDivision(floorDiv(rewriter(inner), ratio.quotient)));
        break;
      }
    }
    for (Equation& equation : equations_) {
      equation.zero = rewriter(equation.zero);
      if (!isAffine(equation.zero)) return false;
    }
    equations_.insert(equations_.end(), added.rbegin(), added.rend());
    return true;
  }

  Quotient split(Expr dividend, Expr divisor, bool usesQuotient, std::vector<Equation>& added) {
    const Bounds bounds = boundsOver(dividend, extents_);
    const Expr span = bounds.high - bounds.low + 1;
    const Expr remainder = addVariable(nonNegative(divisor));
    if (!usesQuotient && facts_.proves(le(span, divisor))) {
      // A rotation meets each remainder once.
      added.push_back({dividend - bounds.low - mod(remainder - bounds.low, divisor), dividend});
      return {dividend, divisor, {}, remainder};
    }
    if (std::optional<Equation> turn =
            usesQuotient ? std::nullopt : rotation(dividend, divisor, remainder)) {
      added.push_back(*turn);
      return {dividend, divisor, {}, remainder};
    }
    const Expr lowest = facts_.simplify(floorDiv(bounds.low, divisor));
    const Expr highest = facts_.simplify(floorDiv(bounds.high, divisor));
    const Expr count = addVariable(nonNegative(highest - lowest + 1));
    implied_.insert(count);
    added.push_back({dividend - (lowest + count) * divisor - remainder, dividend});
    return {dividend, divisor, lowest + count, remainder};
  }

  /// A window that wraps: wherever its other variables stand, one meets each remainder once.
  [[nodiscard]] std::optional<Equation> rotation(Expr dividend, Expr divisor,
                                                 Expr remainder) const {
    for (const Expr variable : point_) {
      const std::optional<Linear> line = linearIn(dividend, variable);
      if (line && (line->slope == 1 || line->slope == -1) && extents_[variable->axis()] == divisor)
        return Equation{variable - mod(line->slope * (remainder - line->rest), divisor), variable};
    }
    return std::nullopt;
  }

  [[nodiscard]] Expr nonNegative(Expr extent) const {
    return outerFacts_.simplify(maximum(extent, 0));
  }

  [[nodiscard]] bool isAffine(Expr expr) const {
    return std::ranges::all_of(free_, [&](Expr variable) {
      const auto linear = linearIn(expr, variable);
      return linear && !linear->slope->has(kAxis);
    });
  }

  [[nodiscard]] Expr resolved(Expr expr) const {
    for (const auto& [variable, value] : definitions_) {
      if (uses(expr, variable)) expr = substitute(expr, {{variable, value}});
    }
    return expr;
  }

  void define(Expr variable, Expr value) {
    std::erase(free_, variable);
    definitions_.emplace_back(variable, value);
    if (!implied_.contains(variable))
      conditions_.push_back(inRange(value, extents_[variable->axis()]));
  }
  void define(const Unknown& unknown, Expr count) {
    define(unknown.variable, unknown.flipped(count));
  }

  bool solve(const Equation& equation) {
    Expr rest = resolved(equation.zero);
    Exprs candidates = free_;
    if (equation.preferred) {
      const Expr preferred = resolved(equation.preferred);
      std::erase_if(candidates, [&](Expr variable) { return !uses(preferred, variable); });
      if (candidates.empty()) candidates = free_;
    }
    std::vector<Unknown> unknowns;
    for (Expr variable : candidates) {
      const auto linear = linearIn(rest, variable);
      if (!linear || linear->slope == 0) continue;
      const bool falls = !facts_.proves(le(1, linear->slope));
      if (falls && !facts_.proves(le(linear->slope, -1))) return false;
      const Expr extent = extents_[variable->axis()];
      unknowns.push_back({variable, extent, falls ? -linear->slope : linear->slope, falls});
      rest = falls ? linear->rest + linear->slope * (extent - 1) : linear->rest;
    }
    Expr total = -rest;
    bool oftenFits = false;
    while (const std::optional<std::size_t> leading = leadingDigit(unknowns)) {
      const Unknown digit = unknowns[*leading];
      // The last digit leaves no remainder, so x[2 * i] and x[2 * i + 1] can share one division.
      const bool isExact = unknowns.size() == 1 && digit.slope.asInt();
      const Expr phase = isExact ? mod(-Polynomial::of(total).constantTerm(), digit.slope) : 0;
      define(digit, floorDiv(total + phase, digit.slope));
      total = mod(total + phase, digit.slope) - phase;
      oftenFits = isFew(digit.slope);
      unknowns.erase(unknowns.begin() + static_cast<std::ptrdiff_t>(*leading));
    }
    if (!unknowns.empty()) return solveOverlapping(unknowns, total);
    const Expr offset = Polynomial::of(total).constantTerm();
    conditions_.push_back(eq(total - offset, -offset));
    // Searching a long axis for the one point that fits would be quadratic.
    Expr searched = 1;
    for (const Expr variable : free_) {
      if (uses(total, variable)) searched = searched * extents_[variable->axis()];
    }
    return isFew(searched) || (searched.asInt() && oftenFits);
  }

  /// Whether it is bearable that only one in so many terms of a sum counts.
  static bool isFew(Expr count) {
    constexpr std::uint64_t kMostMisses = 64;
    return static_cast<std::uint64_t>(count.asInt().value_or(-1)) <= kMostMisses;
  }

  /// The unknown whose slope is more than all the others can add up to.
  [[nodiscard]] std::optional<std::size_t> leadingDigit(
      const std::vector<Unknown>& unknowns) const {
    Expr reach = 0;
    for (const Unknown& unknown : unknowns) reach = reach + unknown.slope * (unknown.extent - 1);
    for (std::size_t k = 0; k < unknowns.size(); ++k) {
      const Unknown& unknown = unknowns[k];
      if (facts_.proves(lt(reach - unknown.slope * (unknown.extent - 1), unknown.slope))) return k;
    }
    return std::nullopt;
  }

  /// A window that slides: solves for the longest axis, and leaves the window's to be summed.
  bool solveOverlapping(std::vector<Unknown> unknowns, Expr total) {
    std::ranges::stable_sort(unknowns, std::greater{}, [](const Unknown& unknown) {
      return unknown.extent.asInt().value_or(Interval{}.high);
    });
    const Unknown& longest = unknowns[0];
    const Unknown& second = unknowns[1];
    const bool isPlainWindow = unknowns.size() == 2 && second.slope == 1;
    if (!longest.slope.asInt()) return false;
    if (!second.extent.asInt()) {
      if (!isPlainWindow || longest.slope != 1) return false;
      // Either may be the shorter, so only the stretch where both are in range is visited.
      const Expr step = addVariable(outerFacts_.simplify(minimum(longest.extent, second.extent)));
      const Expr tap = maximum(total - longest.extent + 1, 0) + step;
      define(second, tap);
      define(longest, total - tap);
    } else if (isPlainWindow && longest.slope != 1) {
      const Expr step = addVariable(ceilDiv(second.extent, longest.slope));
      define(second, mod(total, longest.slope) + longest.slope * step);
      define(longest, floorDiv(total, longest.slope) - step);
    } else {
      if (!isFew(longest.slope)) return false;
      for (const Unknown& tap : std::span(unknowns).subspan(1)) {
        total = total - tap.slope * tap.flipped(tap.variable);
      }
      define(longest, floorDiv(total, longest.slope));
      conditions_.push_back(eq(mod(total, longest.slope), 0));
    }
    return true;
  }

  [[nodiscard]] Readers finish() const {
    Readers readers{.covered = boolean(true), .valid = boolean(true)};
    const int rank = static_cast<int>(sizes_.size());
    Rewriter rename({}, kAxis);
    for (int k = 0; k < rank; ++k) rename.replace(axis(kFirstElementAxis + k), axis(k));
    Exprs domain = sizes_;
    for (Expr variable : free_) {
      rename.replace(variable, axis(static_cast<int>(domain.size())));
      domain.push_back(extents_[variable->axis()]);
    }
    readers.extents.assign(domain.begin() + rank, domain.end());

    Exprs all = point_;
    all.insert(all.end(), conditions_.begin(), conditions_.end());
    for (Expr& expr : all) expr = rename(resolved(expr));
    all = outerFacts_.inside(domain).simplify(all);
    readers.point.assign(all.begin(), all.begin() + std::ssize(point_));
    for (Expr condition : std::span(all).subspan(point_.size())) {
      for (Expr part : conjuncts(condition)) {
        Expr& conjunction = usesAxesFrom(part, sizes_.size()) ? readers.valid : readers.covered;
        conjunction = conjunction & part;
      }
    }
    return readers;
  }

  const Facts& outerFacts_;
  /// These may assume that neither the domain nor the grid is empty: the conditions tell if one is.
  Facts facts_;
  Exprs sizes_;
  Exprs extents_;
  Exprs point_;
  Exprs free_;
  /// Variables whose range follows from the others'.
  ExprSet implied_;
  std::vector<Equation> equations_;
  std::vector<std::pair<Expr, Expr>> definitions_;
  Exprs conditions_;
};

}  // namespace

bool usesAxesFrom(Expr expr, std::size_t first) {
  const std::vector<int> used = passes::axesIn(expr);
  return !used.empty() && std::cmp_greater_equal(used.back(), first);
}

std::optional<Readers> findReaders(const Exprs& indexes, const Exprs& extents, const Exprs& sizes,
                                   const Facts& facts) {
  if (extents == sizes && indexes == axes(static_cast<int>(sizes.size()))) {
    return Readers{indexes, {}, boolean(true), boolean(true)};
  }
  bool gathers = false;
  visit(indexes, [&](Expr e) { gathers |= e.op() == Op::Read && e->has(kAxis); }, kRead);
  if (gathers) return std::nullopt;
  return Solver(extents, sizes, facts).run(indexes);
}

}  // namespace gridfuse::gradient
