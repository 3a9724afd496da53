#include "passes/fusion/merging.hpp"

#include <algorithm>
#include <ranges>

#include "passes/cost.hpp"
#include "passes/fusion/alignment.hpp"
#include "passes/fusion/dependences.hpp"
#include "passes/fusion/in_place.hpp"
#include "passes/indexing.hpp"

namespace gridfuse::passes {
namespace {

// More streams than this gain nothing from sharing a loop, and merging stays linear.
constexpr std::size_t kMaxSinks = 48;
// A nest this small costs less than its launch.
constexpr double kTinyPoints = 64;
// A group that keeps a row cannot share it, so a GPU needs many rows or short ones.
constexpr int kEnoughRows = 128;
constexpr int kShortRow = 32768;
// A CPU keeps columns a few cache lines wide, and that many rows of them fill its cache.
constexpr int kShortColumn = 4096;

bool isTiny(const Exprs& extents) {
  return std::ranges::all_of(extents, [](Expr e) { return e.asInt().has_value(); }) &&
         nominalPoints(extents) <= kTinyPoints;
}

bool hasWrite(const Nest& nest, std::initializer_list<Write> writes) {
  return std::ranges::any_of(nest.allSinks(), [&](const Sink* sink) {
    return std::ranges::count(writes, sink->write) > 0;
  });
}

bool collides(const Nest& nest) { return hasWrite(nest, {Write::Add, Write::Max, Write::Last}); }

bool sameElement(Grid grid, std::span<const Expr> a, std::span<const Expr> b) {
  for (int d = 0; d < grid->rank(); ++d) {
    if (a[d] != b[d] && grid->sizes[d] != 1) return false;
  }
  return true;
}

/// One attempt to merge two nests, of which `second` may read what `first` writes.
class Merger {
 public:
  Merger(Nest first, Nest second, Context& context, std::function<bool(Grid)> isNeededOutside)
      : nest_(std::move(first)),
        second_(std::move(second)),
        context_(context),
        isNeededOutside_(std::move(isNeededOutside)),
        made_(nest_.outputs()) {}

  std::optional<Nest> run() {
    const Grids needed = second_.inputs();
    const bool isReader = std::ranges::find_first_of(needed, made_) != needed.end();
    if (!mayShareLoops(isReader)) return std::nullopt;
    if (!alignNest(second_, nest_) && !alignNest(nest_, second_)) return std::nullopt;
    for (Phase& phase : second_.phases) {
      std::ranges::any_of(nest_.phases,
                          [&](const Phase& host) { return alignPhase(phase, host, nest_); });
    }
    const bool bothScatter = collides(nest_) && collides(second_);
    if (!isReader && !isTiny(nest_.extents) && !bothScatter &&
        !shareOperand(nest_.expressions(), second_.expressions())) {
      return std::nullopt;
    }
    if (!chainsAreSound() || !forward() || !placePhases(isReader)) return std::nullopt;
    nest_.sinks.insert(nest_.sinks.end(), second_.sinks.begin(), second_.sinks.end());
    nest_.lines.merge(second_.lines);
    const Grids outputs = nest_.outputs();
    const Grids inputs = nest_.inputs();
    // A size may depend on what the first computes.
    if (std::ranges::find_first_of(inputs, outputs) != inputs.end()) return std::nullopt;
    for (const Grid output : outputs) {
      if (output->base != nullptr && output->base == nest_.baseOf(output) &&
          !canUpdateInPlace(nest_, output, context_.facts))
        return std::nullopt;
    }
    if (keepsRow_ && !rowsAreEnough()) return std::nullopt;
    return std::move(nest_);
  }

 private:
  [[nodiscard]] bool mayShareLoops(bool isReader) const {
    if (nest_.allSinks().size() + second_.allSinks().size() > kMaxSinks) return false;
    if (costOf(concatenated(nest_.expressions(), second_.expressions())) > kMaxNestCost)
      return false;
    if (!collides(nest_) && !collides(second_)) return true;
    // On a CPU colliding points run one after another, which would slow unrelated work.
    return nest_.phases.empty() && second_.phases.empty() &&
           (isReader || collides(nest_) == collides(second_)) && !hasWrite(nest_, {Write::Last}) &&
           !hasWrite(second_, {Write::Last});
  }

  [[nodiscard]] bool isMade(Grid grid) const { return std::ranges::count(made_, grid) > 0; }

  /// Whether each update of a grid that the first makes can join the first's own writes to it.
  [[nodiscard]] bool chainsAreSound() const {
    for (const Sink* later : second_.allSinks()) {
      const Grid base = second_.baseOf(later->grid);
      if (!isMade(base)) continue;
      if (base->base == nullptr || isNeededOutside_(base) || !nest_.phases.empty() ||
          !second_.phases.empty()) {
        return false;
      }
      const auto updatesIt = [&](Grid grid) { return grid->base == base; };
      if (std::ranges::count_if(second_.outputs(), updatesIt) > 1) return false;
      for (const Sink& earlier : nest_.sinks) {
        if (nest_.baseOf(earlier.grid) != nest_.baseOf(base) || nest_.rank() == 0) continue;
        const bool commute = earlier.write == later->write && later->write != Write::Distinct &&
                             (context_.machine.isGpu() || splitAlike(earlier, *later));
        if (!commute && !apart(earlier.indexes, later->indexes)) return false;
      }
    }
    return true;
  }

  /// A CPU has no atomics, and shares out each axis along which neither sink collides with itself.
  /// Along those they must not collide with each other either.
  [[nodiscard]] bool splitAlike(const Sink& a, const Sink& b) const {
    Exprs common;
    for (std::size_t d = 0; d < a.indexes.size(); ++d) {
      if (a.indexes[d] == b.indexes[d]) common.push_back(a.indexes[d]);
    }
    std::vector<int> serial = collidingAxes(a.indexes, nest_.extents);
    std::ranges::copy(collidingAxes(b.indexes, nest_.extents), std::back_inserter(serial));
    return std::ranges::all_of(collidingAxes(common, nest_.extents),
                               [&](int k) { return std::ranges::count(serial, k) > 0; });
  }

  [[nodiscard]] bool apart(const Exprs& a, const Exprs& b) const {
    return neverMeet(a, nest_.extents, b, nest_.extents, context_.facts);
  }

  /// The element of one of the first's grids, without going through memory.
  [[nodiscard]] Expr valueAt(Grid grid, const Exprs& indexes, Expr mask) const {
    if (!isMade(grid)) return read(grid, indexes, mask);
    // An update in a phase may have no points where its reader has some.
    if (grid->base != nullptr && !(nest_.phases.empty() && second_.phases.empty())) return {};
    const std::vector<const Sink*> sinks = nest_.allSinks();
    for (const Sink* sink : std::views::reverse(sinks)) {
      if (sink->grid != grid) continue;
      if (sink->write == Write::Distinct && sink->mask.isTrue() &&
          sameElement(grid, sink->indexes, indexes)) {
        return select(mask, sink->value, constant(grid->type, 0));
      }
      if (grid->base != nullptr && !apart(sink->indexes, indexes)) return {};
    }
    return grid->base != nullptr ? valueAt(grid->base, indexes, mask) : Expr();
  }

  bool forward() {
    bool complete = true;
    Rewriter rewriter(
        [&](Expr expr) {
          if (expr.op() != Op::Read || !isMade(expr->grid())) return expr;
          const Expr value =
              valueAt(expr->grid(), {expr->indexes().begin(), expr->indexes().end()}, expr->mask());
          // A masked read may lie outside the grid, where the value's own reads are not safe.
          const bool samePoint = value && (expr->mask().isTrue() || !usesPhaseAxes(expr));
          complete = complete && samePoint;
          return samePoint ? value : expr;
        },
        kRead);
    second_.rewrite([&](Expr expr) { return rewriter(expr); });
    return complete;
  }

  [[nodiscard]] bool usesPhaseAxes(Expr read) const {
    const std::vector<int> used = axesIn(read->indexes());
    return !used.empty() && used.back() >= nest_.rank();
  }

  bool placePhases(bool isReader) {
    for (Phase& phase : second_.phases) {
      const Exprs expressions = expressionsOf(phase);
      const auto isNeeded = [&](const Reduction& reduction) {
        return std::ranges::any_of(expressions, [&](Expr e) { return uses(e, reduction.result); });
      };
      Phase* host = nullptr;
      for (Phase& earlier : std::views::reverse(nest_.phases)) {
        if (std::ranges::any_of(earlier.reductions, isNeeded)) break;
        if (earlier.extents == phase.extents) host = &earlier;
      }
      if (host == nullptr) {
        if (!nest_.phases.empty() && !isReader) return false;
        keepsRow_ = keepsRow_ || !nest_.phases.empty();
        nest_.phases.push_back(std::move(phase));
        continue;
      }
      if (!isReader && !isTiny(phase.extents) && !shareOperand(expressionsOf(*host), expressions))
        return false;
      host->reductions.insert(host->reductions.end(), phase.reductions.begin(),
                              phase.reductions.end());
      host->sinks.insert(host->sinks.end(), phase.sinks.begin(), phase.sinks.end());
    }
    return true;
  }

  bool rowsAreEnough() {
    Expr row = 0;
    for (const Phase& phase : nest_.phases) {
      row = maximum(row, product(phase.extents));
      // Register tiles need the whole nest to themselves.
      const auto reuses = [&](const Reduction& r) {
        return isContraction(r.term) && nest_.rank() > 1;
      };
      if (std::ranges::any_of(phase.reductions, reuses)) return false;
    }
    const Expr rows = product(nest_.extents);
    const Expr enough = le(kEnoughRows, rows) | le(row, kShortRow);
    if (rows.asInt()) return enough.isTrue();
    if (context_.machine.isGpu()) return context_.betOn(Bet::KeptRow, enough);
    if (!keepsColumns()) return true;
    const Expr fits = le(row, kShortColumn);
    return nominal(fits) != 0 && context_.betOn(Bet::KeptRow, fits);
  }

  /// Whether a phase runs along an outer dimension of what it reads, and the nest along the last.
  [[nodiscard]] bool keepsColumns() const {
    return std::ranges::any_of(readsIn(expressionsOf(nest_.phases[0])), [&](Expr each) {
      return usesPhaseAxes(each) &&
             shiftedAxis(each->indexes().back()).value_or(INT32_MAX) < nest_.rank();
    });
  }

  Nest nest_;
  Nest second_;
  Context& context_;
  std::function<bool(Grid)> isNeededOutside_;
  Grids made_;
  bool keepsRow_ = false;
};

/// Drops the sinks that nothing reads, and the work that only they needed.
void prune(Sequence& items, const Grids& yields) {
  std::unordered_set<Grid> needed(yields.begin(), yields.end());
  for (Item& item : std::views::reverse(items)) {
    for (Nest& nest : item.stages) {
      const Grids outputs = nest.outputs();
      for (const Grid output : std::views::reverse(outputs)) {
        for (Grid g = output; needed.contains(g) && std::ranges::count(outputs, g->base) > 0;
             g = g->base) {
          needed.insert(g->base);
        }
      }
      const auto unread = [&](const Sink& sink) { return !needed.contains(sink.grid); };
      std::erase_if(nest.sinks, unread);
      for (Phase& phase : nest.phases) std::erase_if(phase.sinks, unread);
      for (Phase& phase : std::views::reverse(nest.phases)) {
        const Exprs expressions = nest.expressions();
        std::erase_if(phase.reductions, [&](const Reduction& reduction) {
          return std::ranges::none_of(expressions,
                                      [&](Expr e) { return uses(e, reduction.result); });
        });
      }
      std::erase_if(nest.phases,
                    [](const Phase& p) { return p.reductions.empty() && p.sinks.empty(); });
    }
    std::erase_if(item.stages, [](const Nest& nest) { return nest.allSinks().empty(); });
    for (const Grid input : item.inputs()) needed.insert(input);
  }
  std::erase_if(items,
                [](const Item& item) { return item.control == nullptr && item.stages.empty(); });
}

}  // namespace

void mergeNests(Program& program, Context& context) {
  forEachSequence(program.items, program.roots, [&](Sequence& items, const Grids& yields) {
    Dependences dependences(items, yields);
    dependences.joinRegions(true, [&](int first, int second) -> std::optional<Item> {
      if (context.choices.pick(0, {0, 0, 0, 0, 1}) == 1) return std::nullopt;
      const auto isNeededOutside = [&](Grid g) {
        return dependences.isNeededOutside(g, first, second);
      };
      auto nest =
          Merger(items[first].stages[0], items[second].stages[0], context, isNeededOutside).run();
      if (!nest) return std::nullopt;
      return Item{.stages = {std::move(*nest)}};
    });
    dependences.sort();
    prune(items, yields);
  });
}

}  // namespace gridfuse::passes
