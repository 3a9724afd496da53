#include "passes/schedule/walk_fields.hpp"

#include <algorithm>
#include <utility>

#include "passes/borders.hpp"
#include "passes/box.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"

namespace gridfuse::passes {
namespace {

// An operand that is read further off than this would widen the halo more than it saves.
constexpr int kNear = 8;
constexpr double kMaxChannels = 32;

/// The nest with a copy of its sinks for each point of its small axes.
std::optional<Nest> writtenOut(const Nest& nest) {
  const Box box(nest.extents, 0, [&](int k) { return isSmall(nest.extents[k]); });
  if (!nest.phases.empty() ||
      nominalPoints(nest.extents) > kMaxChannels * nominalPoints(box.remaining()))
    return std::nullopt;
  return Nest{.extents = box.remaining(), .sinks = box.writeOut(nest.sinks), .lines = nest.lines};
}

class FieldSplitter {
 public:
  FieldSplitter(const Item& region, bool withLoads)
      : region_(region), made_(region.outputs()), withLoads_(withLoads) {}

  std::optional<Item> run() {
    for (const Nest& stage : region_.stages) {
      std::optional<Nest> nest = writtenOut(stage);
      if (!nest) return std::nullopt;
      Rewriter toFields(
          [&](Expr expr) { return expr.op() == Op::Read ? fromField(expr, nest->extents) : expr; },
          kRead);
      nest->rewrite([&](Expr expr) { return toFields(expr); });
      stages_.push_back(std::move(*nest));
    }
    if (!possible_) return std::nullopt;
    for (Nest& nest : stages_) {
      std::erase_if(nest.sinks, [&](const Sink& sink) {
        return std::ranges::count(region_.staged, sink.grid) > 0;
      });
      result_.stages.push_back(std::move(nest));
    }
    return std::move(result_);
  }

 private:
  /// The dimension that follows each axis, if each has one of its own and the rest are fixed.
  static std::optional<std::vector<int>> dimensionsOf(std::span<const Expr> indexes, int rank) {
    std::vector<int> dimensions(rank, -1);
    for (int d = 0; d < std::ssize(indexes); ++d) {
      const std::vector<int> used = axesIn(indexes[d]);
      if (indexes[d]->has(kRead | kCheck) || used.size() > 1) return std::nullopt;
      if (!used.empty() && std::exchange(dimensions[used[0]], d) >= 0) return std::nullopt;
    }
    return std::ranges::count(dimensions, -1) == 0 ? std::optional(dimensions) : std::nullopt;
  }

  Expr fromField(Expr each, const Exprs& domain) {
    const Grid grid = each->grid();
    const bool isMade = std::ranges::count(made_, grid) > 0;
    const int rank = static_cast<int>(domain.size());
    const auto dimensions = dimensionsOf(each->indexes(), rank);
    possible_ = possible_ && (dimensions || !isMade);
    if (!dimensions || !(isMade || withLoads_)) return each;
    Exprs element(each->indexes().begin(), each->indexes().end());
    Exprs indexes;
    Exprs sizes;
    for (int k = 0; k < rank; ++k) {
      const int d = (*dimensions)[k];
      indexes.push_back(std::exchange(element[d], axis(k)));
      sizes.push_back(grid->sizes[d]);
      if (isMade) continue;
      const auto offset = (interiorIndex(indexes[k], domain) - axis(k)).asInt();
      if (!offset || std::abs(*offset) > kNear || isSmall(sizes[k])) return each;
    }
    const Expr whole = read(grid, element, isMade ? boolean(true) : exists(grid, element));
    const auto [place, isNew] = fields_.try_emplace(whole);
    if (isNew) {
      place->second = makeGrid(
          {.kind = GridKind::Input, .type = grid->type, .sizes = sizes, .name = grid->name});
      result_.staged.push_back(place->second);
      const Sink sink{place->second, axes(rank), whole, boolean(true)};
      if (isMade) {
        possible_ = addToItsMaker(sink) && possible_;
      } else {
        result_.stages.push_back({.extents = sizes, .sinks = {sink}});
      }
    }
    return read(place->second, indexes, each->mask());
  }

  static Expr exists(Grid grid, const Exprs& element) {
    Expr holds = boolean(true);
    for (int d = 0; d < grid->rank(); ++d) {
      if (!element[d]->has(kAxis)) holds = holds & inRange(element[d], grid->sizes[d]);
    }
    return holds;
  }

  /// `field` copies an element that some stage computes.
  bool addToItsMaker(Sink field) {
    const Expr wanted = field.value;
    for (Nest& nest : stages_) {
      const auto maker = std::ranges::find_if(nest.sinks, [&](const Sink& sink) {
        return sink.grid == wanted->grid() && std::ranges::equal(sink.indexes, wanted->indexes());
      });
      if (maker == nest.sinks.end()) continue;
      field.value = maker->value;
      nest.sinks.push_back(std::move(field));
      return true;
    }
    return false;
  }

  const Item& region_;
  Grids made_;
  bool withLoads_;
  bool possible_ = true;
  std::vector<Nest> stages_;
  std::unordered_map<Expr, Grid> fields_;
  Item result_;
};

}  // namespace

std::optional<Item> splitIntoFields(const Item& region, bool withLoads) {
  return FieldSplitter(region, withLoads).run();
}

}  // namespace gridfuse::passes
