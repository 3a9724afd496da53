#include "passes/nest.hpp"

#include <algorithm>
#include <ranges>

#include "passes/indexing.hpp"

namespace gridfuse::passes {
namespace {

/// Renumbers axes `first` onwards, and returns their extents in the new order.
Rewriter reordering(Exprs& extents, const std::vector<int>& order, int first) {
  Exprs replacements = axes(first + static_cast<int>(order.size()));
  const Exprs before = extents;
  for (int k = 0; k < std::ssize(order); ++k) {
    replacements[first + order[k]] = axis(first + k);
    extents[k] = before[order[k]];
  }
  return axisRewriter(replacements);
}

}  // namespace

Exprs expressionsOf(const std::vector<Sink>& sinks) {
  Exprs all;
  for (const Sink& sink : sinks) {
    all.insert(all.end(), sink.indexes.begin(), sink.indexes.end());
    all.insert(all.end(), {sink.value, sink.mask});
  }
  return all;
}

Exprs expressionsOf(const Phase& phase) {
  Exprs all = expressionsOf(phase.sinks);
  for (const Reduction& reduction : phase.reductions) all.push_back(reduction.term);
  return all;
}

void rewrite(std::vector<Sink>& sinks, const std::function<Expr(Expr)>& rewriter) {
  for (Sink& sink : sinks) {
    for (Expr& index : sink.indexes) index = rewriter(index);
    sink.value = rewriter(sink.value);
    sink.mask = rewriter(sink.mask);
  }
}

void rewrite(Phase& phase, const std::function<Expr(Expr)>& rewriter) {
  for (Reduction& reduction : phase.reductions) reduction.term = rewriter(reduction.term);
  rewrite(phase.sinks, rewriter);
}

void Nest::rewrite(const std::function<Expr(Expr)>& rewriter) {
  for (Phase& phase : phases) passes::rewrite(phase, rewriter);
  passes::rewrite(sinks, rewriter);
}

void Nest::reorder(const std::vector<int>& order) {
  if (std::ranges::is_sorted(order)) return;
  Rewriter rewriter = reordering(extents, order, 0);
  rewrite([&](Expr expr) { return rewriter(expr); });
}

void Nest::reorder(Phase& phase, const std::vector<int>& order) const {
  if (std::ranges::is_sorted(order)) return;
  Rewriter rewriter = reordering(phase.extents, order, rank());
  passes::rewrite(phase, [&](Expr expr) { return rewriter(expr); });
}

void Nest::forEachLevel(const Level& each) const {
  for (const Phase& phase : phases) {
    each(concatenated(extents, phase.extents), expressionsOf(phase), phase.sinks);
  }
  each(extents, expressionsOf(sinks), sinks);
}

std::vector<const Sink*> Nest::allSinks() const {
  std::vector<const Sink*> all;
  for (const Phase& phase : phases) {
    for (const Sink& sink : phase.sinks) all.push_back(&sink);
  }
  for (const Sink& sink : sinks) all.push_back(&sink);
  return all;
}

Exprs Nest::expressions() const {
  Exprs all = expressionsOf(sinks);
  for (const Phase& phase : phases) all = concatenated(all, expressionsOf(phase));
  return all;
}

Grids Nest::outputs() const {
  Grids grids;
  for (const Sink* sink : allSinks()) {
    if (std::ranges::count(grids, sink->grid) == 0) grids.push_back(sink->grid);
  }
  return grids;
}

Grids Nest::inputs() const {
  Exprs exprs = concatenated(expressions(), extents);
  for (const Phase& phase : phases) exprs = concatenated(exprs, phase.extents);
  const Grids written = outputs();
  for (const Grid output : written) exprs = concatenated(exprs, output->sizes);
  Grids grids = gridsReadBy(exprs);
  for (const Grid output : written) {
    const Grid base = baseOf(output);
    if (base != nullptr && std::ranges::count(grids, base) == 0) grids.push_back(base);
  }
  return grids;
}

Grid Nest::firstUpdateOf(Grid output) const {
  // An update's sinks follow those of its base.
  for (const Sink& sink : std::views::reverse(sinks)) {
    if (sink.grid == output->base) output = output->base;
  }
  return output;
}

bool areContractions(const std::vector<Reduction>& reductions) {
  return std::ranges::all_of(reductions, [](const Reduction& r) { return isContraction(r.term); });
}

Expr termAt(Expr term, bool fused, const std::function<Expr(Expr)>& at) {
  return fused ? intern(Op::Mul, term.type(), 0, {at(term.operand(0)), at(term.operand(1))})
               : at(term);
}

Expr withTerm(Op op, Expr running, Expr term, bool fused) {
  const bool isProduct = fused && op == Op::Add && term.op() == Op::Mul && isFloat(term.type());
  return isProduct ? apply(Op::Fma, {term.operand(0), term.operand(1), running})
                   : apply(op, {running, term});
}

Expr settled(Op op, Expr running, bool fused) {
  return fused && op == Op::Add ? running + constant(running.type(), 0) : running;
}

Nest copyNest(Grid to, Grid from) {
  Nest nest;
  Exprs indexes;
  for (const Expr size : to->sizes) {
    indexes.push_back(size == 1 ? Expr(0) : axis(nest.rank()));
    if (size != 1) nest.extents.push_back(size);
  }
  nest.sinks.push_back({to, indexes, read(from, indexes), boolean(true)});
  if (to->location.line > 0) nest.lines.insert(to->location.line);
  return nest;
}

}  // namespace gridfuse::passes
