#include "passes/gradient/cotangent.hpp"

#include <algorithm>

#include "passes/gradient/transpose.hpp"

namespace gridfuse::gradient {
namespace {

/// Each thin contribution that is gathered costs a pass over the whole grid.
constexpr std::ptrdiff_t kMostThinGathers = 8;

/// The grid whose elements `expr` reads in order, if that is all it does.
Grid wholeGridIn(Expr expr, const Exprs& sizes, const Facts& facts) {
  if (expr.op() != Op::Read) return nullptr;
  const Grid grid = expr->grid();
  const bool isWhole = expr == read(grid, axes(grid->rank())) &&
                       facts.simplify(grid->sizes) == facts.simplify(sizes);
  return isWhole ? grid : nullptr;
}

/// An argument is on no line, so its cotangent is put on that of a reader.
Location locationOf(Grid grid, Grid reader) {
  return grid->location.line == 0 && reader != nullptr ? reader->location : grid->location;
}

Grid mapLike(Grid like, const Exprs& sizes, Expr body, Grid reader = nullptr) {
  const Grid map = makeMap(sizes, body, locationOf(like, reader));
  if (!like->name.empty()) map->name = (body.type() == Type::Bool ? "live_" : "d_") + like->name;
  return map;
}

Expr stored(Expr expr, Grid like, const Exprs& sizes, Grid reader, SharedMaps& maps) {
  if (expr.op() == Op::Const) return expr;
  const Expr core = expr.op() == Op::Not ? expr.operand(0) : expr;
  const auto readsGrid = [](Expr operand) { return operand->has(kRead); };
  if (core.op() == Op::Read && std::ranges::none_of(core->operands, readsGrid)) return expr;
  std::vector<int> key{expr->id};
  for (const Expr size : sizes) key.push_back(size->id);
  Grid& map = maps[key];
  if (map == nullptr) map = mapLike(like, sizes, expr, reader);
  return read(map, axes(map->rank()));
}

/// Each tap of a written-out window is seen from another point, so what the taps' adjoints have in
/// common could not be shared there.
void storeBeforeMoving(Contribution& contribution, SharedMaps& maps) {
  const Readers& readers = *contribution.readers;
  if (!readers.extents.empty() || readers.covered.isTrue()) return;
  contribution.adjoint = contribution.adjoint.rewritten([&](Expr part) {
    return stored(part, contribution.target(), contribution.extents, contribution.reader, maps);
  });
}

bool coversAll(const Contribution& contribution) {
  return contribution.readers && contribution.readers->covered.isTrue();
}

bool isThin(const Contribution& contribution) {
  return contribution.readers && !coversAll(contribution) &&
         gradient::isThin(contribution.extents, contribution.read->indexes(),
                          contribution.target()->sizes);
}

/// Whether it is a whole grid that is handed from update to update, and so can change in place.
bool isRunningTotal(const Contribution& contribution, const Facts& facts) {
  const Grid target = contribution.target();
  if (wholeGridIn(contribution.read, contribution.extents, facts) == nullptr) return false;
  const Grid grid = wholeGridIn(contribution.adjoint.expr(), target->sizes, facts);
  return grid != nullptr && (grid->kind == GridKind::Scatter || grid->kind == GridKind::Carried ||
                             grid->kind == GridKind::Result);
}

bool dropsElements(const Contribution& contribution) {
  return contribution.adjoint.dropsElements() || contribution.read->mask()->has(kRead);
}

Adjoint sumOfShares(const std::vector<Share>& shares) {
  const bool masked =
      std::ranges::any_of(shares, [](const Share& share) { return !share.adjoint.live.isTrue(); });
  std::vector<Adjoint> parts;
  parts.reserve(shares.size());
  for (const Share& share : shares) {
    parts.push_back(masked ? share.adjoint.where(share.covered) : spreadOverAll(share));
  }
  return sum(parts);
}

Grid scatterOnto(Grid base, const Contribution& contribution) {
  const Adjoint& adjoint = contribution.adjoint;
  const std::span<const Expr> indexes = contribution.read->indexes();
  const Grid reader = contribution.reader == nullptr ? base : contribution.reader;
  return makeScatter(Write::Add, base, contribution.extents, {indexes.begin(), indexes.end()},
                     adjoint.unscaled().value, contribution.read->mask() & adjoint.live,
                     reader->location);
}

}  // namespace

Adjoint cotangentFrom(std::vector<Contribution> contributions, const Facts& facts,
                      SharedMaps& maps) {
  const Grid target = contributions.front().target();
  const Grid reader = contributions.back().reader;
  const auto isTotal = [&](const Contribution& each) { return isRunningTotal(each, facts); };
  // No element is dropped if one reader keeps them all.
  const bool keepsAll = std::ranges::any_of(contributions, [&](const Contribution& each) {
    return coversAll(each) && !dropsElements(each) && each.reader != nullptr && !isTotal(each);
  });
  const auto thin = std::ranges::count_if(contributions, [](const auto& c) { return isThin(c); });
  const bool scattersThin =
      thin > kMostThinGathers || (thin > 0 && std::ranges::any_of(contributions, isTotal));

  std::vector<Contribution> gathered;
  std::vector<Contribution> scattered;
  for (Contribution& each : contributions) {
    const bool scatters = !each.readers || (scattersThin && isThin(each));
    if (scatters || (!coversAll(each) && each.readers->valid.isTrue())) {
      each = sumBroadcastAxes(each, facts);
    }
    const bool gathers = !scatters && each.readers;
    if (gathers) storeBeforeMoving(each, maps);
    (gathers ? gathered : scattered).push_back(std::move(each));
  }

  std::optional<Adjoint> total;
  if (!gathered.empty()) total = sumOfShares(gatherContributions(gathered, facts));
  if (!scattered.empty()) {
    Grid grid = cotangentGrid(target, total, facts, reader);
    for (const Contribution& each : scattered) grid = scatterOnto(grid, each);
    total = adjointIn(
        grid, (total && total->dropsElements()) || std::ranges::any_of(scattered, dropsElements));
  }
  total->holes = total->holes && !keepsAll;
  if (total->scale->has(kRead)) total->scale = stored(total->scale, target, {}, reader, maps);
  return total->rewritten(
      [&](Expr part) { return stored(part, target, target->sizes, reader, maps); });
}

Grid cotangentGrid(Grid like, const std::optional<Adjoint>& adjoint, const Facts& facts,
                   Grid reader) {
  const Expr value = adjoint ? adjoint->expr() : constant(adjointType(like->type), 0);
  const Grid whole = wholeGridIn(value, like->sizes, facts);
  return whole != nullptr ? whole : mapLike(like, like->sizes, value, reader);
}

Adjoint adjointIn(Grid cotangent, bool holes) {
  Adjoint adjoint = Adjoint::of(read(cotangent, axes(cotangent->rank())));
  adjoint.holes = holes;
  return adjoint;
}

}  // namespace gridfuse::gradient
