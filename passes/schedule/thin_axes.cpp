// A variant of a nest for the few colours or coordinates that no annotation names.

#include <algorithm>

#include "passes/box.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/schedule/accesses.hpp"
#include "passes/schedule/schedule.hpp"

namespace gridfuse::passes {
namespace {

class ThinWriter {
 public:
  ThinWriter(const Nest& nest, Context& context) : nest_(nest), context_(context) {}

  /// False if nothing is thin, or a phase is not.
  Expr run(Nest& result) {
    if (!fixPhases()) return boolean(false);
    if (!fixAxes() && nest_.phases.empty()) return boolean(false);
    writeOutPhases();
    nest_.rewrite([&](Expr expr) { return fixed_(expr); });
    const Exprs extents = fixed_(nest_.extents);
    const Box box(extents, 0,
                  [&](int k) { return extents[k] != 0 && nominal(extents[k]) <= kThin; });
    if (box.remaining().empty() || box.points().size() > std::size_t{kThin} * kThin)
      return boolean(false);
    Nest whole{
        .extents = box.remaining(), .sinks = box.writeOut(nest_.sinks), .lines = nest_.lines};
    if (costOf(whole.expressions()) > kMaxNestCost) return boolean(false);
    // The stores into one array are interleaved only if they follow each other.
    std::ranges::stable_sort(whole.sinks, {}, [](const Sink& sink) { return sink.grid->id; });
    result = std::move(whole);
    return when_;
  }

 private:
  void fix(Expr extent) {
    visit(extent, [&](Expr node) {
      if (node.op() != Op::Symbol) return;
      fixed_.replace(node, context_.arguments.at(node));
      when_ = when_ & eq(node, context_.arguments.at(node));
    });
  }

  /// Every schedule takes the terms of such short phases in order.
  bool fixPhases() {
    return std::ranges::all_of(nest_.phases, [&](const Phase& phase) {
      const bool isThin =
          phase.extents.size() == 1 && context_.isThinNow(phase.extents[0], product(nest_.extents));
      if (isThin) fix(phase.extents[0]);
      return isThin;
    });
  }

  /// Whether there is a thin axis whose points lie close together in memory.
  bool fixAxes() {
    const std::vector<Stream> streams = streamsOf(nest_, std::nullopt);
    bool found = false;
    for (int k = nest_.rank() - 1; k >= 0 && nest_.rank() > 1; --k) {
      const Expr extent = nest_.extents[k];
      const auto isClose = [&](const Stream& stream) {
        const Expr slope = stream.slopes[k];
        return slope && slope != 0 &&
               std::abs(substitute(slope, context_.arguments).asInt().value_or(INT32_MAX)) <= kThin;
      };
      const bool isThin =
          extent.asInt() ? nominal(extent) > 1 && nominal(extent) <= kThin && nest_.phases.empty()
                         : context_.isThinNow(extent, product(nest_.extents));
      if (!isThin || std::ranges::none_of(streams, isClose)) continue;
      fix(extent);
      found = true;
    }
    return found;
  }

  /// With the very operations of `Accumulators`.
  void writeOutPhases() {
    Rewriter totals({}, kSymbol);
    std::vector<Sink> sinks;
    for (Phase& phase : nest_.phases) {
      const bool fuses = areContractions(phase.reductions);
      const Box box(fixed_(phase.extents), 0, [](int /*k*/) { return true; });
      Exprs sums;
      for (const Reduction& r : phase.reductions) sums.push_back(identityOf(r.op, r.term.type()));
      for (const Exprs& place : box.points()) {
        Rewriter moved = axisRewriter(concatenated(axes(nest_.rank()), place));
        const auto at = [&](Expr expr) { return totals(moved(expr)); };
        for (std::size_t r = 0; r < sums.size(); ++r)
          sums[r] = withTerm(phase.reductions[r].op, sums[r],
                             termAt(phase.reductions[r].term, fuses, at), fuses);
        std::vector<Sink> own = phase.sinks;
        rewrite(own, at);
        std::ranges::move(own, std::back_inserter(sinks));
      }
      for (std::size_t r = 0; r < sums.size(); ++r) {
        const Reduction& reduction = phase.reductions[r];
        totals.replace(reduction.result, settled(reduction.op, sums[r], fuses));
      }
    }
    rewrite(nest_.sinks, [&](Expr expr) { return totals(expr); });
    nest_.sinks.insert(nest_.sinks.begin(), sinks.begin(), sinks.end());
    nest_.phases.clear();
  }

  Nest nest_;
  Context& context_;
  Rewriter fixed_{{}, kSymbol};
  Expr when_ = boolean(true);
};

}  // namespace

Expr writeOutThinAxes(Nest& nest, Context& context) {
  // Scattered sums would be taken in another order.
  const auto adds = [](const Sink* sink) { return sink->write != Write::Distinct; };
  if (nest.rank() == 0 || std::ranges::any_of(nest.allSinks(), adds)) return boolean(false);
  return ThinWriter(nest, context).run(nest);
}

}  // namespace gridfuse::passes
