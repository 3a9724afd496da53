#include "passes/fusion/in_place.hpp"

#include <algorithm>
#include <numeric>

#include "ir/polynomial.hpp"
#include "passes/cost.hpp"
#include "passes/fusion/dependences.hpp"
#include "passes/indexing.hpp"

namespace gridfuse::passes {
namespace {

/// Even and odd elements, say: the gap is not a multiple of the steps' common divisor.
bool interleave(Expr a, Expr b) {
  std::int64_t step = 0;
  Expr gap = 0;
  for (const auto& [index, sign] : {std::pair(a, 1), std::pair(b, -1)}) {
    for (const Polynomial::Term& term : Polynomial::of(index).terms) {
      const Expr part = Polynomial{{term}}.expr();
      if (part->has(kAxis)) {
        step = std::gcd(step, term.coefficient);
      } else {
        gap = gap + sign * part;
      }
    }
  }
  return step > 1 && mod(gap, step).asInt().value_or(0) != 0;
}

Exprs indexesOf(Expr read) { return {read->indexes().begin(), read->indexes().end()}; }

/// Gives `value` a nest over the axes that it uses, and returns the read that replaces it.
Expr saveFirst(Expr value, const Exprs& domain, Location location, Sequence& added,
               Program& program) {
  const std::vector<int> used = axesIn(value);
  Exprs sizes;
  Exprs at;
  Exprs renumbered(domain.size(), 0);
  Expr runs = boolean(true);
  for (int k = 0; k < std::ssize(domain); ++k) {
    if (std::ranges::count(used, k) == 0) {
      // Its reads were proved in range only for a domain that is not empty.
      runs = runs & lt(0, domain[k]);
      continue;
    }
    renumbered[k] = axis(static_cast<int>(sizes.size()));
    sizes.push_back(domain[k]);
    at.push_back(axis(k));
  }
  const Grid saved = makeMap(sizes, underMask(substituteAxes(value, renumbered), runs), location);
  program.reasons[saved] = "an assignment overwrites what it is made from";
  const Sink sink{saved, axes(saved->rank()), saved->body, boolean(true)};
  added.push_back({.stages = {Nest{.extents = sizes, .sinks = {sink}, .lines = {location.line}}}});
  return read(saved, at);
}

/// Saves the parts of `base` that `nest` reads, if they are less than all of it.
void saveReads(Nest& nest, Grid base, const std::function<bool(Grid)>& isReady, Sequence& added,
               Program& program) {
  const Exprs domain =
      nest.phases.empty() ? nest.extents : concatenated(nest.extents, nest.phases[0].extents);
  Exprs reads = readsIn(nest.expressions());
  std::erase_if(reads, [&](Expr read) { return read->grid() != base; });
  double points = 0;
  for (const Expr read : reads) {
    Exprs extents;
    for (const int k : axesIn(read)) extents.push_back(domain[k]);
    points += nominalPoints(extents);
  }
  if (points >= nominalPoints(base->sizes) ||
      !std::ranges::all_of(gridsReadBy(concatenated(reads, domain)), isReady)) {
    return;
  }
  Rewriter rewriter({}, kRead);
  for (const Expr read : reads) {
    rewriter.replace(read, saveFirst(read, domain, nest.outputs()[0]->location, added, program));
  }
  nest.rewrite([&](Expr expr) { return rewriter(expr); });
}

void saveOwnOperands(Nest& nest, Grid base, Sequence& added, Program& program) {
  const auto save = [&](Expr expr) {
    if (std::ranges::count(gridsReadBy(std::span(&expr, 1)), base) == 0) return expr;
    return saveFirst(expr, nest.extents, nest.outputs()[0]->location, added, program);
  };
  nest.rewrite(save);
}

void protect(Sequence& items, const Grids& yields, Program& program, const Facts& facts) {
  if (std::ranges::all_of(items, [](const Item& item) { return item.updates().empty(); })) return;
  Dependences dependences(items, yields);
  std::unordered_map<Grid, int> makers;
  for (int k = 0; k < std::ssize(items); ++k) {
    for (const Grid output : items[k].outputs()) makers[output] = k;
  }
  Sequence added;
  for (int k = 0; k < std::ssize(items); ++k) {
    const auto isReady = [&](Grid grid) {
      const auto maker = makers.find(grid);
      return maker == makers.end() || (maker->second != k && !dependences.needs(maker->second, k));
    };
    for (const auto& [output, base] : items[k].updates()) {
      const std::size_t known = added.size();
      if (items[k].control == nullptr && !canUpdateInPlace(items[k].stages[0], output, facts)) {
        saveOwnOperands(items[k].stages[0], base, added, program);
      }
      for (const int reader : dependences.readersOf(base)) {
        if (items[reader].control == nullptr && dependences.needs(reader, k)) {
          saveReads(items[reader].stages[0], base, isReady, added, program);
        }
      }
      for (const Item& item : std::span(added).subspan(known)) makers[item.outputs()[0]] = k;
    }
  }
  std::ranges::move(added, std::back_inserter(items));
  Dependences(items, yields).sort();
}

bool variesByPoint(Expr index) {
  bool varies = index->has(kAxis);
  const auto note = [&](Expr node) {
    varies = varies || (node.op() == Op::Symbol && node->symbol().isData);
  };
  visit(index, note, kWraps);
  return varies;
}

}  // namespace

bool neverMeet(const Exprs& a, const Exprs& domainOfA, const Exprs& b, const Exprs& domainOfB,
               const Facts& facts) {
  for (std::size_t d = 0; d < a.size(); ++d) {
    if ((a[d] - b[d]).asInt().value_or(0) != 0 && !variesByPoint(a[d])) return true;
  }
  if (a == b) return false;
  Facts running = facts;
  for (const Expr extent : concatenated(domainOfA, domainOfB)) running.assume(le(1, extent));
  const auto below = [&](Bounds x, Bounds y) {
    return x.high && y.low && running.proves(lt(x.high, y.low));
  };
  for (std::size_t d = 0; d < a.size(); ++d) {
    if (a[d]->has(kWraps) || b[d]->has(kWraps)) continue;
    const Bounds x = boundsOver(a[d], domainOfA);
    const Bounds y = boundsOver(b[d], domainOfB);
    if (interleave(a[d], b[d]) || below(x, y) || below(y, x)) return true;
  }
  return false;
}

bool canUpdateInPlace(const Nest& nest, Grid output, const Facts& facts) {
  struct Touch {
    Exprs indexes, domain;
    std::size_t level;
    Write write;
  };
  const Grid base = nest.baseOf(output);
  std::unordered_set<Grid> chain;
  for (const Grid grid : nest.outputs()) {
    if (grid->base == base || chain.contains(grid->base)) chain.insert(grid);
  }
  std::vector<Touch> reads;
  std::vector<Touch> writes;
  std::size_t level = 0;
  nest.forEachLevel(
      [&](const Exprs& domain, const Exprs& expressions, const std::vector<Sink>& sinks) {
        for (const Expr read : readsIn(expressions)) {
          if (read->grid() == base) reads.push_back({indexesOf(read), domain, level});
        }
        for (const Sink& sink : sinks) {
          if (chain.contains(sink.grid))
            writes.push_back({sink.indexes, domain, level, sink.write});
        }
        ++level;
      });
  if (nest.rank() == 0 && nest.phases.empty()) return true;
  for (const Touch& write : writes) {
    for (const Touch& read : reads) {
      // A reduction ends only when all its lanes have read their terms.
      const bool readFirst =
          read.level == write.level ||
          (read.level < write.level && !nest.phases[read.level].reductions.empty());
      const bool ownElement = read.indexes == write.indexes && write.write == Write::Distinct &&
                              collidingAxes(write.indexes, write.domain).empty();
      if (readFirst && ownElement) continue;
      if (!neverMeet(read.indexes, read.domain, write.indexes, write.domain, facts)) return false;
    }
  }
  return true;
}

void protectUpdates(Program& program, Context& context) {
  forEachSequence(program.items, program.roots, [&](Sequence& items, const Grids& yields) {
    protect(items, yields, program, context.facts);
  });
}

}  // namespace gridfuse::passes
