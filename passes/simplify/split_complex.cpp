#include "passes/simplify/split_complex.hpp"

#include <algorithm>

#include "ir/complex.hpp"
#include "passes/indexing.hpp"

namespace gridfuse {
namespace {

using passes::concatenated;

bool holdsComplex(const Grids& grids) {
  return std::ranges::any_of(grids, [](Grid grid) { return isComplex(grid->type); });
}

bool isZero(Expr expr) { return expr == constant(expr.type(), 0); }
Expr whole(Grid grid) { return read(grid, axes(grid->rank())); }
Exprs withPairAxis(const Exprs& sizes) { return concatenated(sizes, Exprs{2}); }
Expr interleaved(Complex z, int pairAxis) { return select(eq(axis(pairAxis), 0), z.real, z.imag); }

Grid mapLike(Grid like, Expr body) { return makeMap(like->sizes, body, like->location); }

Expr reduced(Grid like, Op combine, Expr term) {
  return whole(makeReduce(combine, like->sizes, like->extents, term, like->location));
}

/// Sums the two products in one part of a complex product apart, so that each is a plain
/// multiply-add for a register tile. A real factor then needs only one of them.
Expr sumOf(Grid like, Expr term) {
  const bool isFiltered = term.op() == Op::Select && isZero(term.operand(2));
  const Expr both = isFiltered ? term.operand(1) : term;
  const auto isProduct = [](Expr expr) { return expr.op() == Op::Mul; };
  if ((both.op() != Op::Add && both.op() != Op::Sub) ||
      !std::ranges::all_of(both->operands, isProduct) ||
      std::ranges::none_of(both->operands, passes::isContraction)) {
    return reduced(like, Op::Add, term);
  }
  Exprs sums;
  for (const Expr product : both->operands) {
    const Expr kept = isFiltered ? select(term.operand(0), product, term.operand(2)) : product;
    sums.push_back(std::ranges::any_of(product->operands, isZero) ? constant(term.type(), 0)
                                                                  : reduced(like, Op::Add, kept));
  }
  return apply(both.op(), sums);
}

/// The first NaN, as in NumPy, or else the extreme by the real part and then the imaginary one.
Complex extremeOf(Grid like, Complex term) {
  constexpr std::int64_t kNowhere = std::numeric_limits<std::int64_t>::max();
  Expr position = 0;
  for (int k = 0; k < std::ssize(like->extents); ++k) {
    position = position * like->extents[k] + axis(like->rank() + k);
  }
  const Expr firstNan = reduced(like, Op::Min, select(isNan(term), position, kNowhere));
  const Expr isFirstNan = eq(firstNan, position);
  const Expr noNan = eq(firstNan, kNowhere);
  const Expr loser = identityOf(like->combine, term.real.type());
  const Expr real = reduced(like, like->combine, select(isFirstNan | noNan, term.real, loser));
  const Expr wins = isFirstNan | (noNan & eq(term.real, real));
  return {real, reduced(like, like->combine, select(wins, term.imag, loser))};
}

/// A loop, as each part of a product needs both parts of the one before.
Complex productOf(Grid like, Complex term) {
  const Type type = term.real.type();
  Control loop{.location = like->location,
               .counter = makeCounter("term"),
               .count = product(like->extents),
               .initial = {mapLike(like, constant(type, 1)), mapLike(like, constant(type, 0))},
               .condition = boolean(true)};
  for (const Grid part : loop.initial) loop.carried.push_back(makeCarried(part, like->location));
  Exprs point(like->extents.size());
  Expr rest = loop.counter;
  for (std::size_t k = point.size(); k-- > 0;) {
    point[k] = k == 0 ? rest : mod(rest, like->extents[k]);
    rest = floorDiv(rest, like->extents[k]);
  }
  Rewriter at = axisRewriter(concatenated(axes(like->rank()), point));
  const Complex factor{at(term.real), at(term.imag)};
  const Complex before{whole(loop.carried[0]), whole(loop.carried[1])};
  const Complex next = select(eq(loop.counter, 0), factor, before * factor);
  loop.next = {mapLike(like, next.real), mapLike(like, next.imag)};
  const Grids& results = makeControl(std::move(loop))->results;
  return {whole(results[0]), whole(results[1])};
}

/// Rewrites the graph as it is, noting beside each complex grid the real ones that stand for it.
/// Real expressions read those, so that in the end nothing reaches a complex grid.
class Splitter {
 public:
  explicit Splitter(const Graph& graph) : graph_(graph) {
    for (const Grid grid : reachable(graph.roots())) {
      if (grid->control == nullptr) continue;
      differentiated_.insert(grid->control->inputs.begin(), grid->control->inputs.end());
    }
  }

  Graph run() {
    GraphRewriter rewriter([this](Grid old, Grid grid) { return split(old, grid); },
                           [this](Expr expr) {
                             if (expr.op() != Op::Real && expr.op() != Op::Imag) return expr;
                             const Complex z = partsOf(expr.operand(0));
                             return expr.op() == Op::Real ? z.real : z.imag;
                           });
    rewriter.onEntering([this](const Control& loop) { splitCarried(loop); });
    Graph graph = rewriter(graph_);
    for (Argument& argument : graph.arguments) {
      if (argument.grid == nullptr || !isComplex(argument.grid->type)) continue;
      argument.layout.order.push_back(argument.grid->rank());
      argument.layout.strides.push_back(Stride::Dense);
      argument.grid = splits_.at(argument.grid).pairs;
      if (argument.written != nullptr) argument.written = pairsOf(argument.written);
    }
    for (Grid& result : graph.results) {
      graph.complexResults.push_back(isComplex(result->type));
      if (isComplex(result->type)) result = joinedParts(result);
    }
    return graph;
  }

 private:
  struct Split {
    Grids parts;
    /// If the parts are views: the grid with a last axis of 2 that they are views of.
    Grid pairs = nullptr;
    /// Whether it may lie in an argument that is assigned into, and so is changed as `pairs`.
    bool staysPaired = false;
  };

  /// Of a read of a complex grid, or of a pair of expressions that are already real.
  [[nodiscard]] Complex partsOf(Expr value) const {
    if (value.op() != Op::Read) return Complex::of(value);
    const auto part = [&](Grid grid) {
      return zeros_.contains(grid) ? grid->body : read(grid, value->indexes(), value->mask());
    };
    const Grids& parts = splits_.at(value->grid()).parts;
    return {part(parts[0]), part(parts[1])};
  }

  [[nodiscard]] bool staysPaired(Grid grid) const {
    return isComplex(grid->type) && splits_.at(grid).staysPaired;
  }

  [[nodiscard]] Grid joinedParts(Grid grid) const {
    const Grid joined = makeMap(withPairAxis(grid->sizes),
                                interleaved(partsOf(whole(grid)), grid->rank()), grid->location);
    joined->name = grid->name;
    return joined;
  }

  [[nodiscard]] Grid pairsOf(Grid grid) const {
    return staysPaired(grid) ? splits_.at(grid).pairs : joinedParts(grid);
  }

  /// `real` has the two parts, or the one grid of pairs.
  void note(Grid grid, Grids real) {
    Split& split = splits_[grid];
    if (real.size() == 1) {
      split = {.pairs = real[0], .staysPaired = true};
      split.pairs->name = grid->name;
      const auto view = [&](int part) {
        return mapLike(grid, read(split.pairs, concatenated(axes(grid->rank()), Exprs{part})));
      };
      real = {view(0), view(1)};
    }
    for (int part = 0; part < 2 && !grid->name.empty(); ++part) {
      real[part]->name = grid->name + (part == 0 ? "_real" : "_imag");
    }
    split.parts = std::move(real);
  }

  /// The real grids that stand for `grid` among a control's.
  [[nodiscard]] Grids standIns(Grid grid, bool paired) const {
    if (!isComplex(grid->type)) return {grid};
    return paired ? Grids{pairsOf(grid)} : splits_.at(grid).parts;
  }

  void splitCarried(const Control& loop) {
    for (std::size_t k = 0; k < loop.carried.size(); ++k) {
      if (!isComplex(loop.carried[k]->type)) continue;
      Grids real = standIns(loop.initial[k], staysPaired(loop.initial[k]));
      for (Grid& grid : real) grid = makeCarried(grid, loop.location);
      note(loop.carried[k], std::move(real));
    }
  }

  /// For each result of `control`, the real ones that stand for it.
  std::vector<Grids> splitControl(const Control& control) const {
    const auto isPaired = [&](std::size_t k) {
      if (control.kind == ControlKind::Loop) return staysPaired(control.initial[k]);
      if (control.kind == ControlKind::Vjp) return staysPaired(control.inputs[k]);
      return staysPaired(control.ifTrue[k]) || staysPaired(control.ifFalse[k]);
    };
    Control real = control;
    for (const auto list :
         {&Control::initial, &Control::carried, &Control::next, &Control::ifTrue, &Control::ifFalse,
          &Control::inputs, &Control::outputs, &Control::seeds}) {
      const bool matchesResults = list != &Control::outputs && list != &Control::seeds;
      (real.*list).clear();
      for (std::size_t k = 0; k < (control.*list).size(); ++k) {
        std::ranges::copy(standIns((control.*list)[k], matchesResults && isPaired(k)),
                          std::back_inserter(real.*list));
      }
    }
    auto next = makeControl(std::move(real))->results.begin();
    std::vector<Grids> results;
    for (const Grid result : control.results) {
      const int count = isComplex(result->type) && !isPaired(result->position) ? 2 : 1;
      results.emplace_back(next, next + count);
      next += count;
    }
    return results;
  }

  [[nodiscard]] Grids splitScatter(Grid grid) const {
    const Complex value = partsOf(grid->body);
    if (staysPaired(grid->base)) {
      const auto pairAxis = static_cast<int>(grid->extents.size());
      return {makeScatter(grid->write, pairsOf(grid->base), withPairAxis(grid->extents),
                          concatenated(grid->indexes, axes(1, pairAxis)),
                          interleaved(value, pairAxis), grid->mask, grid->location)};
    }
    const auto onto = [&](int part, Expr body) {
      return makeScatter(grid->write, splits_.at(grid->base).parts[part], grid->extents,
                         grid->indexes, body, grid->mask, grid->location);
    };
    return {onto(0, value.real), onto(1, value.imag)};
  }

  [[nodiscard]] Complex elementOf(Grid grid) const {
    const Complex body = partsOf(grid->body);
    if (grid->kind == GridKind::Map) return body;
    if (grid->combine == Op::Add) return {sumOf(grid, body.real), sumOf(grid, body.imag)};
    return grid->combine == Op::Mul ? productOf(grid, body) : extremeOf(grid, body);
  }

  Grid split(Grid old, Grid grid) {
    if (const Control* control = grid->control) {
      if (!holdsComplex(control->results) && !holdsComplex(control->outputs)) return grid;
      const auto [results, isNew] = controls_.try_emplace(control);
      if (isNew) results->second = splitControl(*control);
      const Grids& real = results->second[grid->position];
      if (!isComplex(grid->type)) return real[0];
      note(grid, real);
    } else if (!isComplex(grid->type)) {
      return grid;
    } else if (grid->kind == GridKind::Input) {
      GridNode pairs = *grid;
      pairs.type = partOf(grid->type);
      pairs.sizes = withPairAxis(grid->sizes);
      note(grid, {makeGrid(std::move(pairs))});
      splits_[grid].staysPaired = graph_.arguments[grid->position].written != nullptr;
    } else if (grid->kind == GridKind::Scatter) {
      note(grid, splitScatter(grid));
    } else {
      const Complex element = elementOf(grid);
      note(grid, {mapLike(grid, element.real), mapLike(grid, element.imag)});
      for (const Grid part : splits_[grid].parts) {
        if (isZero(part->body) && !differentiated_.contains(old)) zeros_.insert(part);
      }
    }
    return grid;
  }

  const Graph& graph_;
  std::unordered_map<Grid, Split> splits_;
  std::unordered_map<const Control*, std::vector<Grids>> controls_;
  /// Parts that their readers take as the constant 0, unless a gradient is by them.
  std::unordered_set<Grid> zeros_, differentiated_;
};

}  // namespace

Graph splitComplex(const Graph& graph) {
  Grids roots = graph.roots();
  for (const Argument& argument : graph.arguments) {
    if (argument.grid != nullptr) roots.push_back(argument.grid);
  }
  return holdsComplex(reachable(roots)) ? Splitter(graph).run() : graph;
}

}  // namespace gridfuse
