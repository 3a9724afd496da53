#include "passes/simplify/thin_accesses.hpp"

#include <algorithm>

#include "ir/loop_scopes.hpp"
#include "passes/indexing.hpp"
#include "passes/loops.hpp"
#include "passes/simplify/updates.hpp"

namespace gridfuse::passes {
namespace {

/// Each is tested at every point near it, and lengthens the code of every step.
constexpr int kMostThinAccesses = 8;

/// Whether a step writes all of its state anyway, unlike one of a recurrence over rows.
bool rewritesItsState(const Control& loop) {
  bool writesWhole = false;
  for (std::size_t k = 0; k < loop.next.size(); ++k) {
    const Grid first = firstVersionOf(loop.next[k]);
    if (first == loop.carried[k] && !isRecord(loop, k)) return false;
    writesWhole = writesWhole || (first->kind == GridKind::Map && first->id > firstIdOf(loop));
  }
  return writesWhole;
}

class Spreader {
 public:
  explicit Spreader(const Control& loop) : loop_(loop) {
    for (std::size_t k = 0; k < loop.carried.size(); ++k) {
      if (isRecord(loop, k)) {
        records_.insert(loop.next[k]);
      } else {
        varying_.insert(loop.carried[k]);
        rank_ = std::max(rank_, largeAxes(loop.carried[k]->sizes).size());
      }
    }
  }

  Grids run() {
    GraphRewriter rewriter([this](Grid old, Grid grid) {
      if (std::ranges::none_of(operandsOf(grid), [&](Grid each) { return varies(each); }))
        return grid;
      if (grid->kind == GridKind::Scatter && largeAxes(grid->extents).size() < rank_ &&
          grid->mask.isTrue() && ++accesses_ <= kMostThinAccesses) {
        if (const Grid wide = records_.contains(old) ? spreadProbe(grid) : spreadUpdate(grid)) {
          wide->name = grid->name;
          grid = wide;
        }
      }
      varying_.insert(grid);
      return grid;
    });
    skipInvariants(rewriter, loop_);
    return rewriter(loop_.next);
  }

 private:
  [[nodiscard]] bool varies(Grid grid) const { return varying_.contains(grid); }
  [[nodiscard]] bool isField(Grid grid) const {
    return varies(grid) && largeAxes(grid->sizes).size() == rank_;
  }

  /// In terms of the whole grids that the rows and elements in it are taken from.
  [[nodiscard]] Expr fromFields(Expr value) const {
    Rewriter expand(
        [&](Expr expr) {
          const Grid grid = expr.op() == Op::Read ? expr->grid() : nullptr;
          const bool isPart = varies(grid) && grid->kind == GridKind::Map && !isField(grid);
          return isPart ? expand(inlineRead(expr)) : expr;
        },
        kRead);
    return expand(value);
  }

  /// `value` at each element of the box that `indexes` pick in a grid of `sizes`, with its fields
  /// read at offsets from that element. Outside the box it is safe to compute.
  [[nodiscard]] Expr seenFrom(const Placement& box, const Exprs& indexes, const Exprs& sizes,
                              Expr value) const {
    Rewriter local = axisRewriter(box.point);
    const Exprs own = axes(static_cast<int>(sizes.size()));
    Rewriter move(
        [&](Expr expr) {
          if (expr.op() != Op::Read || !isField(expr->grid()) ||
              expr->grid()->rank() != std::ssize(sizes))
            return expr;
          Exprs near = own;
          for (std::size_t d = 0; d < near.size(); ++d)
            near[d] = near[d] + expr->indexes()[d] - local(indexes[d]);
          const bool isOwn =
              near == own && expr->grid()->sizes == sizes && expr->mask() == box.inside;
          return read(expr->grid(), near, isOwn ? boolean(true) : expr->mask());
        },
        kRead);
    return move(underMask(local(value), box.inside));
  }

  [[nodiscard]] Grid spreadUpdate(Grid update) const {
    const std::optional<Placement> box =
        placementOf(update->indexes, update->extents, update->sizes);
    if (!box || !isField(update->base) || update->write == Write::Max) return nullptr;
    const Expr old = read(update->base, axes(update->rank()));
    Expr value = seenFrom(*box, update->indexes, update->sizes, fromFields(update->body));
    if (update->write == Write::Add) value = old.type() == Type::Bool ? old | value : old + value;
    return makeMap(update->sizes, select(box->inside, value, old), update->location);
  }

  [[nodiscard]] Grid spreadProbe(Grid record) const {
    const Expr value = fromFields(record->body);
    const Exprs reads = readsIn(value);
    const auto probe = std::ranges::find_if(
        reads, [&](Expr each) { return isField(each->grid()) && each->mask().isTrue(); });
    if (probe == reads.end()) return nullptr;
    const Exprs indexes((*probe)->indexes().begin(), (*probe)->indexes().end());
    const Exprs& sizes = (*probe)->grid()->sizes;
    const std::optional<Placement> box = placementOf(indexes, record->extents, sizes);
    if (!box) return nullptr;
    return makeScatter(Write::Distinct, record->base, sizes,
                       axisRewriter(box->point)(record->indexes),
                       seenFrom(*box, indexes, sizes, value), box->inside, record->location);
  }

  const Control& loop_;
  /// Of the new grids: those that depend on the state.
  std::unordered_set<Grid> varying_;
  std::unordered_set<Grid> records_;
  /// How many large axes the state has.
  std::size_t rank_ = 0;
  int accesses_ = 0;
};

}  // namespace

Grids spreadThinAccesses(const Control& loop) {
  return rewritesItsState(loop) ? Spreader(loop).run() : loop.next;
}

}  // namespace gridfuse::passes
