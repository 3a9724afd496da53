#include "passes/lower/register_rings.hpp"

#include <algorithm>

#include "passes/indexing.hpp"

namespace gridfuse::passes {
namespace {

int wrapped(int position, int count) { return (position % count + count) % count; }

}  // namespace

RegisterRings::RegisterRings(const Walk& walk, KernelBuilder& builder)
    : walk_(walk),
      builder_(builder),
      width_(walk.unroll.back()),
      height_(walk.hasMiddle() ? walk.unroll[walk.rank - 2] : 1) {
  if (walk.walked < 0) return;
  for (const Grid field : walk.region.staged) {
    if (!walk.rings.contains(field)) continue;
    const Walk::Ring& ring = walk.rings.at(field);
    const std::int64_t next = walk.stages[ring.stage].window[walk.walked].high +
                              (walk.onlyLoads(ring.stage) ? walk.rowsAhead : 0);
    const int rows = static_cast<int>(next - ring.lowest);
    for (const std::vector<int>& at : pointsOf(std::array{rows, height_, width_})) {
      cells_[{field, static_cast<int>(ring.lowest) + at[0], at[1], at[2]}] =
          builder.newMemory({.name = "ring", .type = field->type, .place = Place::Owned});
    }
  }
}

void RegisterRings::restore() {
  values_.clear();
  for (const auto& [element, cell] : cells_)
    set(element, builder_.let("kept", builder_.lower(read(cell, Exprs{0}))));
}

void RegisterRings::save() {
  for (const auto& [element, cell] : cells_) {
    Element later = element;
    later.row += walk_.rowsPerStep;
    builder_.emit(Store{builder_.access(cell, 0, boolean(true)), values_.at(later)});
  }
}

Expr RegisterRings::get(const Element& element) {
  if (const auto own = values_.find(element); own != values_.end()) return own->second;
  if (const auto known = borrowed_.find(element); known != borrowed_.end()) return known->second;
  const int x = wrapped(element.x, width_);
  if (x == element.x) {
    fetchRow(element);
    return borrowed_.at(element);
  }
  const Expr theirs = get({element.field, element.row, element.y, x});
  const Expr moved = builder_.local(theirs.type(), "beside", true);
  builder_.emit(Shuffle{moved, theirs, (element.x - x) / width_});
  // A shuffle of the thread's own row stays right for the rest of the turn.
  (wrapped(element.y, height_) == element.y ? values_ : borrowed_)[element] = moved;
  return moved;
}

RegisterRings::Element RegisterRings::ownRowOf(Element element) const {
  element.y = wrapped(element.y, height_);
  element.x = 0;
  return element;
}

void RegisterRings::publish(const std::vector<Element>& wanted) {
  const std::size_t before = published_.size();
  for (const Element& element : wanted) {
    const Element first = ownRowOf(element);
    if (first.y == element.y || !values_.contains(first) || published_.contains(first)) continue;
    const Grid tile = published_[first] =
        builder_.newMemory({.name = "edge",
                            .type = element.field->type,
                            .place = Place::Tile,
                            .count = std::int64_t{builder_.lanes()} * width_});
    Exprs row;
    for (int x = 0; x < width_; ++x) row.push_back(get({first.field, first.row, first.y, x}));
    builder_.storeAdjacent(tile, cast(Type::I64, lane(builder_.lanes())) * width_, boolean(true),
                           row);
  }
  if (published_.size() > before) builder_.emit(Sync{});
}

void RegisterRings::fetchRow(const Element& element) {
  const Element first = ownRowOf(element);
  const int lanes = builder_.lanes();
  const int distance = wrapped((element.y - first.y) / height_ * walk_.lanes.back(), lanes);
  const Expr source = mod(cast(Type::I64, lane(lanes)) + distance, lanes);
  const Exprs row =
      builder_.loadAdjacent(published_.at(first), source * width_, boolean(true), width_);
  for (int x = 0; x < width_; ++x) borrowed_[{element.field, element.row, element.y, x}] = row[x];
}

void RegisterRings::forgetPublished() {
  published_.clear();
  borrowed_.clear();
}

}  // namespace gridfuse::passes
