#include "ir/graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/complex.hpp"
#include "ir/polynomial.hpp"

namespace gridfuse {
namespace {

void append(Exprs& to, const Exprs& more) { to.insert(to.end(), more.begin(), more.end()); }

Expr linearIndex(const Exprs& indexes, const Exprs& sizes) {
  Expr position = 0;
  for (std::size_t k = 0; k < sizes.size(); ++k) position = position * sizes[k] + indexes[k];
  return position;
}

// So few points are compared in pairs, which needs no memory.
constexpr int kMaxComparedPoints = 4;

/// A scatter with one place for each axis that only runs along a dimension of its own, since the
/// same point wins all along it: in `a[rows] = b`, rows compete and not elements.
struct Contest {
  Exprs sizes, indexes, extents;
  /// Which rival a point belongs to, of how many.
  Exprs point, rivalExtents;
};

Contest contestOf(Grid scatter) {
  const auto rank = static_cast<int>(scatter->extents.size());
  Contest contest{scatter->sizes, scatter->indexes, scatter->extents, axes(rank), scatter->extents};
  for (int k = 0; k < rank; ++k) {
    const auto usesAxis = [&](Expr index) { return uses(index, axis(k)); };
    if (usesAxis(scatter->mask) || std::ranges::count_if(contest.indexes, usesAxis) != 1) continue;
    const auto d = std::ranges::find_if(contest.indexes, usesAxis) - contest.indexes.begin();
    const auto line = linearIn(contest.indexes[d], axis(k));
    if (!line || line->slope.asInt().value_or(0) == 0 || line->rest->has(kAxis)) continue;
    contest.indexes[d] = contest.point[k] = 0;
    contest.sizes[d] = contest.rivalExtents[k] = 1;
    // The other indexes are safe to read only if there are points.
    contest.extents[k] = minimum(contest.extents[k], 1);
  }
  return contest;
}

}  // namespace

Exprs GridNode::domain() const {
  if (kind == GridKind::Scatter) return extents;
  Exprs all = sizes;
  append(all, extents);
  return all;
}

Grid makeGrid(GridNode node) {
  Arena& arena = Arena::current();
  node.id = arena.nextId();
  return arena.keep(std::move(node));
}

Grid makeTable(Type type, Exprs sizes, std::vector<Bits> values, Location location) {
  return makeGrid({.kind = GridKind::Table,
                   .type = type,
                   .sizes = std::move(sizes),
                   .location = location,
                   .values = std::move(values)});
}

Grid makeMap(Exprs sizes, Expr body, Location location) {
  return makeGrid(
      {.type = body.type(), .sizes = std::move(sizes), .location = location, .body = body});
}

Grid makeReduce(Op combine, Exprs sizes, Exprs extents, Expr body, Location location) {
  return makeGrid({.kind = GridKind::Reduce,
                   .type = body.type(),
                   .sizes = std::move(sizes),
                   .location = location,
                   .body = body,
                   .extents = std::move(extents),
                   .combine = combine});
}

Grid makeScatter(Write write, Grid base, Exprs extents, Exprs indexes, Expr body, Expr mask,
                 Location location) {
  return makeGrid({.kind = GridKind::Scatter,
                   .type = base->type,
                   .sizes = base->sizes,
                   .location = location,
                   .body = body,
                   .extents = std::move(extents),
                   .base = base,
                   .indexes = std::move(indexes),
                   .mask = mask,
                   .write = write,
                   .name = base->name});
}

Grid makeCarried(Grid like, Location location) {
  return makeGrid({.kind = GridKind::Carried,
                   .type = like->type,
                   .sizes = like->sizes,
                   .location = location,
                   .name = like->name});
}

Expr makeCounter(std::string name) {
  return symbol(Type::I64,
                SymbolInfo{.name = std::move(name), .range = kSizeRange, .isCounter = true});
}

const Control* makeControl(Control control) {
  Arena& arena = Arena::current();
  Control* kept = arena.keep(std::move(control));
  kept->id = arena.nextId();
  kept->results.clear();
  const Grids& models = kept->kind == ControlKind::Loop     ? kept->carried
                        : kept->kind == ControlKind::Branch ? kept->ifTrue
                                                            : kept->inputs;
  for (const Grid model : models) {
    kept->results.push_back(makeGrid({.kind = GridKind::Result,
                                      .type = model->type,
                                      .sizes = model->sizes,
                                      .location = kept->location,
                                      .control = kept,
                                      .position = static_cast<int>(kept->results.size()),
                                      .name = kept->kind == ControlKind::Vjp ? "" : model->name}));
  }
  return kept;
}

Expr read(Grid grid, std::span<const Expr> indexes, Expr mask) {
  if (indexes.size() != grid->sizes.size()) internalError("a read has the wrong number of indexes");
  if (mask.isFalse()) return constant(grid->type, 0);
  Exprs operands{mask};
  operands.insert(operands.end(), indexes.begin(), indexes.end());
  return intern(Op::Read, grid->type, reinterpret_cast<Bits>(grid), std::move(operands));
}

Expr inBounds(std::span<const Expr> indexes, std::span<const Expr> sizes) {
  Expr all = boolean(true);
  for (std::size_t k = 0; k < sizes.size(); ++k) all = all & inRange(indexes[k], sizes[k]);
  return all;
}

Expr inlineRead(Expr read) {
  const Grid map = read->grid();
  const Expr mask = read->mask();
  if (mask.isTrue()) return substituteAxes(map->body, read->indexes());
  // The indexes may read grids themselves, and those reads keep their own masks.
  const Expr placeholder = symbol(Type::Bool, "mask");
  Rewriter rewriter({}, kAxis | kSymbol);
  rewriter.replace(placeholder, mask);
  for (int k = 0; k < map->rank(); ++k) rewriter.replace(axis(k), read->indexes()[k]);
  return select(mask, rewriter(underMask(map->body, placeholder)), constant(map->type, 0));
}

Expr identityOf(Op combine, Type type) {
  if (isComplex(type) && combine != Op::Mul) {
    const Expr part = identityOf(combine, partOf(type));
    return Complex{part, part}.joined();
  }
  if (combine == Op::Min) return constant(type, INFINITY);
  if (combine == Op::Max) return constant(type, type == Type::Bool ? 0 : -INFINITY);
  return constant(type, combine == Op::Mul ? 1 : 0);
}

Expr winningPoints(Grid scatter) {
  const Contest contest = contestOf(scatter);
  const Expr position = linearIndex(contest.point, contest.rivalExtents);
  const std::int64_t rivals = product(contest.rivalExtents).asInt().value_or(INT64_MAX);
  if (rivals > kMaxComparedPoints) {
    const Grid last =
        makeScatter(Write::Max, makeMap(contest.sizes, -1, scatter->location), contest.extents,
                    contest.indexes, position, scatter->mask, scatter->location);
    return scatter->mask & eq(read(last, contest.indexes, scatter->mask), position);
  }
  Expr wins = scatter->mask;
  for (std::int64_t later = 1; later < rivals; ++later) {
    Exprs point(contest.point.size());
    Expr rest = later;
    for (std::size_t k = point.size(); k-- > 0;) {
      point[k] = mod(rest, contest.rivalExtents[k]);
      rest = floorDiv(rest, contest.rivalExtents[k]);
    }
    Rewriter at = axisRewriter(point);
    Expr overwrites = lt(position, later) & at(scatter->mask);
    for (const Expr index : contest.indexes) overwrites = overwrites & eq(at(index), index);
    wins = wins & ~overwrites;
  }
  return wins;
}

Grid Graph::addArray(std::string name, const ArgumentSpec& spec) {
  Argument argument{.name = name, .layout = spec.layout};
  for (std::size_t k = 0; k < spec.exampleSizes.size(); ++k) {
    argument.sizes.push_back(symbol(Type::I64, fmt::format("{}.shape[{}]", name, k), kSizeRange));
    argument.strides.push_back(symbol(Type::I64, fmt::format("{}.strides[{}]", name, k)));
    examples[argument.sizes.back()] = spec.exampleSizes[k];
    if (!spec.exampleStrides.empty()) examples[argument.strides.back()] = spec.exampleStrides[k];
  }
  argument.grid = makeGrid({.kind = GridKind::Input,
                            .type = spec.type,
                            .sizes = argument.sizes,
                            .position = static_cast<int>(arguments.size()),
                            .name = std::move(name)});
  return arguments.emplace_back(std::move(argument)).grid;
}

Expr Graph::addNumber(std::string name, const ArgumentSpec& spec) {
  const Expr number = symbol(spec.type, name);
  examples[number] = spec.exampleValue;
  arguments.push_back({.name = std::move(name), .number = number});
  return number;
}

void Graph::addGuard(Guard guard) {
  if (facts.proves(guard.holds)) return;
  facts.assume(guard.holds);
  guards.push_back(std::move(guard));
}

std::optional<Scalar> Graph::example(Expr expr) const {
  if (expr->has(kAxis | kRead)) return std::nullopt;
  std::unordered_map<Expr, Bits> values;
  bool known = true;
  visit(expr, [&](Expr node) {
    const auto operand = [&](std::size_t k) {
      return k < node->operands.size() ? values[node->operands[k]] : 0;
    };
    if (node.op() == Op::Const) {
      values[node] = node->payload;
    } else if (node.op() == Op::Symbol) {
      known = known && examples.contains(node);
      values[node] = known ? examples.at(node) : 0;
    } else if (node.op() == Op::Check) {
      values[node] = operand(0);
    } else {
      values[node] = evaluate(node.op(), node.type(), node.operand(0).type(), operand(0),
                              operand(1), operand(2));
    }
  });
  return known ? std::optional(Scalar{expr.type(), values[expr]}) : std::nullopt;
}

Grids Graph::roots() const {
  Grids all = results;
  for (const Argument& argument : arguments) {
    if (argument.written != nullptr) all.push_back(argument.written);
  }
  all.insert(all.end(), effects.begin(), effects.end());
  return all;
}

Exprs expressionsOf(Grid grid) {
  Exprs all = grid->sizes;
  append(all, grid->extents);
  append(all, grid->indexes);
  if (grid->body) all.push_back(grid->body);
  if (grid->mask) all.push_back(grid->mask);
  if (grid->control != nullptr) {
    if (grid->control->count) all.push_back(grid->control->count);
    if (grid->control->condition) all.push_back(grid->control->condition);
  }
  return all;
}

Grids gridsReadBy(std::span<const Expr> exprs) {
  Grids grids;
  std::unordered_set<Grid> seen;
  visit(
      exprs,
      [&](Expr node) {
        if (node.op() == Op::Read && seen.insert(node->grid()).second)
          grids.push_back(node->grid());
      },
      kRead);
  return grids;
}

Grids operandsOf(Grid grid) {
  Grids all = gridsReadBy(expressionsOf(grid));
  if (grid->base != nullptr) all.push_back(grid->base);
  if (const Control* c = grid->control) {
    for (const Grids* list : {&c->initial, &c->carried, &c->next, &c->ifTrue, &c->ifFalse,
                              &c->outputs, &c->seeds, &c->inputs}) {
      all.insert(all.end(), list->begin(), list->end());
    }
  }
  std::ranges::sort(all, {}, &GridNode::id);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

Grids reachable(const Grids& roots, int oldest) {
  Grids all;
  std::unordered_set<Grid> seen;
  for (Grids pending = roots; !pending.empty();) {
    const Grid grid = pending.back();
    pending.pop_back();
    if (grid->id < oldest || !seen.insert(grid).second) continue;
    all.push_back(grid);
    for (const Grid operand : operandsOf(grid)) pending.push_back(operand);
  }
  std::ranges::sort(all, {}, &GridNode::id);
  return all;
}

}  // namespace gridfuse
