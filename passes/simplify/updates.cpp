#include "passes/simplify/updates.hpp"

#include <algorithm>

#include "passes/cost.hpp"
#include "passes/indexing.hpp"

namespace gridfuse::passes {

namespace {

constexpr int kFurthestCopy = 2;

}  // namespace

std::optional<Exprs> copiedFrom(Grid update) {
  Expr source = update->body;
  while (source.op() == Op::Read && source->mask().isTrue() && source->grid() != update->base &&
         isView(source->grid()))
    source = inlineRead(source);
  if (source.op() != Op::Read || source->grid() != update->base || !source->mask().isTrue())
    return std::nullopt;
  Exprs offsets;
  for (int d = 0; d < update->rank(); ++d) {
    const Expr offset = offsets.emplace_back(source->indexes()[d] - update->indexes[d]);
    if (std::abs(offset.asInt().value_or(INT32_MAX)) > kFurthestCopy) return std::nullopt;
  }
  return offsets;
}

std::vector<int> largeAxes(const Exprs& sizes) {
  std::vector<int> large;
  for (int d = 0; d < std::ssize(sizes); ++d) {
    if (!isSmall(sizes[d])) large.push_back(d);
  }
  return large;
}

Grid firstVersionOf(Grid grid) {
  while (grid->base != nullptr) grid = grid->base;
  return grid;
}

bool isWide(Grid update) {
  return 2 * nominalPoints(update->extents) >= nominalPoints(update->sizes);
}

std::optional<Placement> placementOf(const Exprs& indexes, const Exprs& extents,
                                     const Exprs& sizes) {
  Placement box{boolean(true), Exprs(extents.size(), 0)};
  for (int d = 0; d < std::ssize(sizes); ++d) {
    const Expr size = sizes[d];
    if (indexes[d]->has(kRead | kCheck)) return std::nullopt;
    if (size == 1) continue;
    const std::optional<int> k = shiftedAxis(indexes[d]);
    if (k ? box.point[*k] != 0 : indexes[d]->has(kAxis)) return std::nullopt;
    const Expr begin = k ? indexes[d] - axis(*k) : indexes[d];
    const Expr end = begin + (k ? extents[*k] : Expr(1));
    const auto isNearAnEnd = [&](Expr position) {
      return position.asInt() || (size - position).asInt();
    };
    const bool isAnchored = isNearAnEnd(begin) && isNearAnEnd(end);
    box.isAnchored = box.isAnchored && isAnchored;
    if (k) box.point[*k] = axis(d) - begin;
    if (!k && !isAnchored) {
      box.inside = box.inside & eq(axis(d), begin);
      continue;
    }
    if (begin != 0) box.inside = box.inside & le(begin, axis(d));
    if (end != size) box.inside = box.inside & lt(axis(d), end);
  }
  for (std::size_t k = 0; k < extents.size(); ++k) {
    if (box.point[k] == 0 && extents[k] != 1) return std::nullopt;
  }
  return box;
}

Grid updateAsMap(Grid update) {
  if (update->write != Write::Distinct || !update->mask.isTrue()) return nullptr;
  const std::optional<Placement> box = placementOf(update->indexes, update->extents, update->sizes);
  if (!box || !box->isAnchored) return nullptr;
  const Expr inside = box->inside;
  if (const std::optional<Exprs> offsets = isWide(update) ? std::nullopt : copiedFrom(update)) {
    Exprs indexes = axes(update->rank());
    for (int d = 0; d < update->rank(); ++d)
      indexes[d] = indexes[d] + select(inside, (*offsets)[d], 0);
    return makeMap(update->sizes, read(update->base, indexes), update->location);
  }
  const Expr value = inlineRead(read(makeMap(update->extents, update->body), box->point, inside));
  const Expr old = read(update->base, axes(update->rank()), ~inside);
  return makeMap(update->sizes, select(inside, value, old), update->location);
}

}  // namespace gridfuse::passes
