#include "passes/gradient/sweep.hpp"

#include <algorithm>

#include "ir/nesting.hpp"
#include "passes/gradient/derivatives.hpp"
#include "passes/gradient/pieces.hpp"
#include "passes/indexing.hpp"
#include "passes/loops.hpp"

namespace gridfuse::gradient {
namespace {

/// What all the sweeps of one Vjp share.
struct Problem {
  Workspace& workspace;
  Location location;
  Nesting nesting;
  GridSet inputs;
  GridSet active;
};

bool dropsElements(const std::optional<Adjoint>& adjoint) {
  return adjoint && adjoint->dropsElements();
}

/// Whether carried grid `k` is a record, and all that the loop writes of it is known beforehand.
bool isPlainRecord(const Control& loop, std::size_t k) {
  if (!passes::isCounted(loop.results[k]) || !passes::isRecord(loop, k)) return false;
  const Grid record = loop.next[k];
  const auto isFixed = [&](Expr extent) {
    return passes::isKnownAhead(extent) && !uses(extent, loop.counter);
  };
  return record->mask.isTrue() && std::ranges::all_of(record->indexes, passes::isKnownAhead) &&
         std::ranges::all_of(record->extents, isFixed);
}

/// `cotangent`, with zeros wherever some iteration writes such a record.
Grid withoutRecorded(Grid cotangent, const Control& loop, Grid record) {
  Rewriter perTrip = axisRewriter(axes(static_cast<int>(record->extents.size()), 1));
  Exprs indexes = perTrip(record->indexes);
  for (Expr& index : indexes) index = substitute(index, {{loop.counter, axis(0)}});
  return makeScatter(Write::Distinct, cotangent,
                     passes::concatenated(Exprs{loop.count}, record->extents), indexes,
                     constant(cotangent->type, 0), boolean(true), record->location);
}

Expr runsAtAll(const Control& loop) {
  GraphRewriter atFirst;
  passes::enterIteration(atFirst, loop, 0, loop.initial);
  return (loop.count ? lt(0, loop.count) : boolean(true)) & atFirst(loop.condition);
}

/// Passes cotangents backward through one block: the function's, a loop's body or a branch's arm.
class Sweep {
 public:
  Sweep(const Problem& problem, Suite suite, Sweep* outer)
      : problem_(problem), facts_(problem.workspace.facts), suite_(suite), outer_(outer) {}

  void add(Grid target, const Adjoint& adjoint) {
    if (problem_.active.contains(target)) add(contributionTo(target, adjoint, facts_));
  }

  void run() {
    const Grids& members = problem_.nesting.membersOf(suite_);
    std::for_each(members.rbegin(), members.rend(), [&](Grid grid) { visitGrid(grid); });
  }

  /// The sum of all that has reached `grid` so far, in this block and before it.
  std::optional<Adjoint> cotangentOf(Grid grid) {
    if (!problem_.active.contains(grid)) return std::nullopt;
    if (problem_.nesting.suiteOf(grid) != suite_ && inherited_.insert(grid).second) inherit(grid);
    const auto found = pending_.find(grid);
    if (found == pending_.end()) return std::nullopt;
    const Adjoint total = cotangentFrom(std::move(found->second), facts_, problem_.workspace.maps);
    restart(grid, total);
    return total;
  }

  [[nodiscard]] const TapedResults& taped() const { return taped_; }

 private:
  void add(Contribution contribution) {
    if (std::ranges::count(contribution.extents, Expr(0)) > 0) return;
    contribution = foldViews(std::move(contribution), problem_.inputs, facts_);
    const Grid target = contribution.target();
    if (!problem_.active.contains(target)) return;
    for (Contribution& piece : splitIntoPieces(std::move(contribution), facts_)) {
      pending_[target].push_back(std::move(piece));
    }
  }

  void restart(Grid grid, const Adjoint& total) {
    pending_[grid] = {contributionTo(grid, total, facts_)};
  }

  /// Contributions to an outer grid are added to its running total, so that a thin one stays cheap.
  void inherit(Grid grid) {
    std::optional<Adjoint> before;
    if (suite_.control->kind == ControlKind::Loop) {
      totals_[grid] = carriedCotangent(grid, suite_.control->location);
      before = adjointIn(totals_[grid], false);
    } else {
      before = outer_->cotangentOf(grid);
    }
    if (!before) return;
    std::vector<Contribution>& contributions = pending_[grid];
    contributions.insert(contributions.begin(), contributionTo(grid, *before, facts_));
  }

  [[nodiscard]] Grid carriedCotangent(Grid like, Location location) const {
    return makeCarried(cotangentGrid(like, std::nullopt, facts_), location);
  }

  [[nodiscard]] Grids outerTargets() const {
    Grids targets;
    for (const auto& [grid, contributions] : pending_) {
      if (problem_.nesting.suiteOf(grid) != suite_) targets.push_back(grid);
    }
    return targets;
  }

  void visitGrid(Grid grid) {
    if (Arena::current().nextId() > problem_.workspace.lastId) {
      throw Error(ErrorKind::Compile, problem_.location,
                  "past the limit of 1,000,000 graph nodes added by gradients",
                  "each gradient of a gradient multiplies a program's size");
    }
    if (grid->kind == GridKind::Result) {
      const Control& control = *grid->control;
      const auto isReached = [&](Grid result) { return pending_.contains(result); };
      if (std::ranges::none_of(control.results, isReached)) return;
      return control.kind == ControlKind::Loop ? visitLoop(control) : visitBranch(control);
    }
    if (!grid->body) return;
    const std::optional<Adjoint> adjoint = cotangentOf(grid);
    if (!adjoint) return;
    if (grid->kind == GridKind::Scatter) return visitScatter(grid, *adjoint);
    if (grid->kind == GridKind::Reduce)
      return visitBody(grid, grid->body, spreadOverTerms(grid, *adjoint));
    visitBody(grid, read(grid, axes(grid->rank())), *adjoint);
  }

  void visitBody(Grid grid, Expr result, const Adjoint& adjoint) {
    for (const ReadAdjoint& each : differentiate(grid->body, result, adjoint, problem_.active)) {
      add(contributionOf(grid->domain(), each.read, each.adjoint, grid, facts_));
    }
  }

  void visitScatter(Grid scatter, const Adjoint& adjoint) {
    const bool holes = adjoint.dropsElements();
    const Grid cotangent = cotangentGrid(scatter, adjoint, facts_);
    const Expr counts = scatter->write == Write::Last ? winningPoints(scatter) : scatter->mask;
    Adjoint written = Adjoint::of(read(cotangent, scatter->indexes, scatter->mask)).where(counts);
    written.holes = holes;
    visitBody(scatter, scatter->body, written);

    if (!problem_.active.contains(scatter->base)) return;
    if (scatter->write == Write::Add) return add(scatter->base, adjointIn(cotangent, holes));
    const Grid cleared =
        makeScatter(scatter->write, cotangent, scatter->extents, scatter->indexes,
                    constant(cotangent->type, 0), scatter->mask, scatter->location);
    add(scatter->base, adjointIn(cleared, holes || scatter->mask->has(kRead)));
  }

  void visitBranch(const Control& branch) {
    Sweep ifTrue(problem_, {&branch, false}, this);
    Sweep ifFalse(problem_, {&branch, true}, this);
    for (std::size_t k = 0; k < branch.results.size(); ++k) {
      if (const std::optional<Adjoint> adjoint = cotangentOf(branch.results[k])) {
        ifTrue.add(branch.ifTrue[k], *adjoint);
        ifFalse.add(branch.ifFalse[k], *adjoint);
      }
    }
    ByGrid<bool> holes;
    for (Sweep* arm : {&ifTrue, &ifFalse}) {
      arm->run();
      taped_.insert(arm->taped_.begin(), arm->taped_.end());
      for (Grid target : arm->outerTargets()) holes[target] = false;
    }
    Control backward{
        .kind = ControlKind::Branch, .location = branch.location, .condition = branch.condition};
    for (auto& [target, hasHoles] : holes) {
      // An arm that does not use a grid drops it, as a select would.
      hasHoles = !ifTrue.pending_.contains(target) || !ifFalse.pending_.contains(target);
      const std::optional<Adjoint> first = ifTrue.cotangentOf(target);
      const std::optional<Adjoint> second = ifFalse.cotangentOf(target);
      hasHoles = hasHoles || dropsElements(first) || dropsElements(second);
      backward.ifTrue.push_back(cotangentGrid(target, first, facts_));
      backward.ifFalse.push_back(cotangentGrid(target, second, facts_));
    }
    auto result = makeControl(std::move(backward))->results.begin();
    for (const auto& [target, hasHoles] : holes) restart(target, adjointIn(*result++, hasHoles));
  }

  void visitLoop(const Control& loop) {
    Control backward;
    std::vector<std::size_t> positions;
    std::vector<bool> holes;
    std::vector<bool> records;
    for (std::size_t k = 0; k < loop.carried.size(); ++k) {
      if (!problem_.active.contains(loop.carried[k])) continue;
      const std::optional<Adjoint> last = cotangentOf(loop.results[k]);
      positions.push_back(k);
      records.push_back(isPlainRecord(loop, k));
      holes.push_back(dropsElements(last));
      backward.initial.push_back(cotangentGrid(loop.results[k], last, facts_));
      backward.carried.push_back(carriedCotangent(loop.carried[k], loop.location));
    }

    // An iteration that drops elements hands holes to the one before it, which must expect them.
    std::optional<Sweep> body;
    for (std::vector<bool> expected; !body || expected != holes;) {
      expected = holes;
      body.emplace(problem_, Suite{&loop}, this);
      for (std::size_t k = 0; k < positions.size(); ++k) {
        body->add(loop.next[positions[k]], adjointIn(backward.carried[k], holes[k]));
      }
      body->run();
      backward.next.clear();
      for (std::size_t k = 0; k < positions.size(); ++k) {
        // No earlier step reads the part that this one would clear, so that waits until the end.
        if (records[k]) {
          backward.next.push_back(backward.carried[k]);
          continue;
        }
        const Grid carried = loop.carried[positions[k]];
        const std::optional<Adjoint> adjoint = body->cotangentOf(carried);
        holes[k] = holes[k] || dropsElements(adjoint);
        backward.next.push_back(cotangentGrid(carried, adjoint, facts_));
      }
    }

    const Grids targets = body->outerTargets();
    const Expr runs = facts_.simplify(runsAtAll(loop));
    Exprs used;
    for (Grid target : targets) {
      const std::optional<Adjoint> before = cotangentOf(target);
      // A loop of no steps drops what only it would have used, as a select would.
      used.push_back(before || !target->body ? boolean(true) : runs);
      const std::optional<Adjoint> after = body->cotangentOf(target);
      holes.push_back(dropsElements(before) || dropsElements(after));
      backward.initial.push_back(cotangentGrid(target, before, facts_, loop.results[0]));
      backward.carried.push_back(body->totals_.at(target));
      backward.next.push_back(cotangentGrid(target, after, facts_));
    }

    const Grids& results = runBackward(loop, std::move(backward), body->taped_, taped_)->results;
    for (std::size_t k = 0; k < targets.size(); ++k) {
      const std::size_t position = positions.size() + k;
      restart(targets[k], adjointIn(results[position], holes[position]).where(used[k]));
    }
    for (std::size_t k = 0; k < positions.size(); ++k) {
      const Grid first =
          records[k] ? withoutRecorded(results[k], loop, loop.next[positions[k]]) : results[k];
      add(loop.initial[positions[k]], adjointIn(first, holes[k]));
    }
  }

  const Problem& problem_;
  const Facts& facts_;
  Suite suite_;
  Sweep* outer_;
  ByGrid<std::vector<Contribution>> pending_;
  GridSet inherited_;
  /// In a loop's body: the carried grid that sums the cotangent of each outer grid.
  ByGrid<Grid> totals_;
  TapedResults taped_;
};

}  // namespace

Grids expandVjp(const Control& vjp, const std::vector<Adjoint>& seeds, Workspace& workspace) {
  Grids roots = vjp.outputs;
  roots.insert(roots.end(), vjp.inputs.begin(), vjp.inputs.end());
  // What is older than every input is left out, so that a chain of gradients takes linear time.
  const LoopScopes scopes(roots, std::ranges::min(vjp.inputs, {}, &GridNode::id)->id);
  const Problem problem{workspace,
                        vjp.location,
                        Nesting(roots, scopes),
                        {vjp.inputs.begin(), vjp.inputs.end()},
                        activeGrids(vjp.outputs, vjp.inputs, scopes)};
  Sweep sweep(problem, {}, nullptr);
  for (std::size_t k = 0; k < seeds.size(); ++k) sweep.add(vjp.outputs[k], seeds[k]);
  sweep.run();
  workspace.taped.insert(sweep.taped().begin(), sweep.taped().end());

  // Always a new grid, since a later gradient may be taken by it and by nothing equal to it.
  Grids results;
  for (Grid input : vjp.inputs) {
    const std::optional<Adjoint> adjoint = sweep.cotangentOf(input);
    const Expr value = adjoint ? cast(input->type, adjoint->expr()) : constant(input->type, 0);
    results.push_back(makeMap(input->sizes, value, vjp.location));
  }
  return results;
}

}  // namespace gridfuse::gradient
