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

bool isWide(Grid update) {
  return 2 * nominalPoints(update->extents) >= nominalPoints(update->sizes);
}

Grid updateAsMap(Grid update) {
  if (update->write != Write::Distinct || !update->mask.isTrue()) return nullptr;
  Exprs local(update->extents.size(), 0);
  Expr inside = boolean(true);
  for (int d = 0; d < update->rank(); ++d) {
    const Expr size = update->sizes[d];
    if (size == 1) continue;
    const std::optional<int> k = shiftedAxis(update->indexes[d]);
    if (k ? local[*k] != 0 : update->indexes[d]->has(kAxis)) return nullptr;
    const Expr begin = k ? update->indexes[d] - axis(*k) : update->indexes[d];
    const Expr end = begin + (k ? update->extents[*k] : Expr(1));
    const auto isNearAnEnd = [&](Expr position) {
      return position.asInt() || (size - position).asInt();
    };
    if (!isNearAnEnd(begin) || !isNearAnEnd(end)) return nullptr;
    if (k) local[*k] = axis(d) - begin;
    if (begin != 0) inside = inside & le(begin, axis(d));
    if (end != size) inside = inside & lt(axis(d), end);
  }
  for (std::size_t k = 0; k < local.size(); ++k) {
    if (local[k] == 0 && update->extents[k] != 1) return nullptr;
  }
  if (const std::optional<Exprs> offsets = isWide(update) ? std::nullopt : copiedFrom(update)) {
    Exprs indexes = axes(update->rank());
    for (int d = 0; d < update->rank(); ++d)
      indexes[d] = indexes[d] + select(inside, (*offsets)[d], 0);
    return makeMap(update->sizes, read(update->base, indexes), update->location);
  }
  const Expr value = inlineRead(read(makeMap(update->extents, update->body), local, inside));
  const Expr old = read(update->base, axes(update->rank()), ~inside);
  return makeMap(update->sizes, select(inside, value, old), update->location);
}

}  // namespace gridfuse::passes
