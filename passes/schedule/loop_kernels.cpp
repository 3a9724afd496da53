#include "passes/schedule/loop_kernels.hpp"

#include <algorithm>
#include <ranges>

#include "passes/cost.hpp"
#include "passes/fusion/in_place.hpp"
#include "passes/indexing.hpp"

namespace gridfuse::passes {
namespace {

// About the time that a resident loop's groups take to meet.
constexpr double kBarrierCost = 2000;

class LoopAnalysis {
 public:
  LoopAnalysis(const Item& loop, const Facts& facts) : loop_(loop), facts_(facts) {}

  std::optional<LoopKernel> run() {
    if (!collect(loop_) || !extentsAreFixed() || !pinDimensions()) return std::nullopt;
    for (const Grid result : loop_.control->results) {
      LoopKernel::Variable& family = families_[familyOf(result)];
      if (!family.inRegisters && std::exchange(family.home, result) != nullptr) return std::nullopt;
    }
    for (const auto& [grid, leader] : leaders_) {
      const LoopKernel::Variable& variable = kernel_.variables[grid] = families_[familyOf(grid)];
      // Points that share memory would race to update it.
      const bool isShared = variable.dimensions.size() != kernel_.extents.size();
      if (!variable.inRegisters && (variable.home == nullptr || isShared)) return std::nullopt;
    }
    return updatesInPlace(loop_) ? std::optional(std::move(kernel_)) : std::nullopt;
  }

 private:
  struct Touch {
    Grid grid;
    Exprs indexes;
    bool isWrite, atPoints;
  };

  /// Grids that stand for one variable at different times are a family.
  Grid familyOf(Grid grid) {
    Grid& leader = leaders_.try_emplace(grid, grid).first->second;
    return leader == grid ? grid : leader = familyOf(leader);
  }
  void relate(Grid grid, Grid other) {
    if (leaders_.contains(other)) leaders_[familyOf(other)] = familyOf(grid);
  }

  void noteReads(const Exprs& expressions, bool atPoints) {
    for (const Expr read : readsIn(expressions)) {
      touches_.push_back(
          {read->grid(), {read->indexes().begin(), read->indexes().end()}, false, atPoints});
    }
  }

  bool collect(const Nest& nest) {
    const bool atPoints = nest.rank() > 0;
    if (atPoints && kernel_.extents.empty()) kernel_.extents = nest.extents;
    const auto isWindow = [](const Phase& p) {
      return p.sinks.empty() && std::ranges::all_of(p.extents, isSmall);
    };
    if ((atPoints && nest.extents != kernel_.extents) ||
        !std::ranges::all_of(nest.phases, isWindow))
      return false;
    noteReads(nest.expressions(), atPoints);
    for (const Sink& sink : nest.sinks) {
      touches_.push_back({sink.grid, sink.indexes, true, atPoints});
      familyOf(sink.grid);
      if (sink.grid->base != nullptr) relate(sink.grid, sink.grid->base);
      if (sink.write == Write::Add || sink.write == Write::Max) accumulated_.push_back(sink.grid);
    }
    return true;
  }

  bool collect(const Item& item) {
    if (item.control == nullptr) return item.stages.size() == 1 && collect(item.stages[0]);
    const Control& c = *item.control;
    const bool isLoop = c.kind == ControlKind::Loop;
    noteReads(c.count ? Exprs{c.condition, c.count} : Exprs{c.condition}, false);
    for (std::size_t k = 0; k < c.results.size(); ++k) {
      familyOf(c.results[k]);
      if (!isLoop) continue;
      leaders_[c.carried[k]] = c.results[k];
      relate(c.results[k], c.initial[k]);
    }
    if (isLoop) counters_.push_back(c.counter);
    for (std::size_t body = 0; body < item.bodies.size(); ++body) {
      if (!std::ranges::all_of(item.bodies[body],
                               [&](const Item& inner) { return collect(inner); }))
        return false;
      const Grids& yields = item.yields(body);
      for (std::size_t n = 0; n < yields.size(); ++n) relate(c.results[n], yields[n]);
    }
    return true;
  }

  [[nodiscard]] bool extentsAreFixed() const {
    Exprs sizes = kernel_.extents;
    for (const auto& [grid, leader] : leaders_)
      sizes.insert(sizes.end(), grid->sizes.begin(), grid->sizes.end());
    bool fixed = true;
    visit(sizes, [&](Expr node) {
      fixed = fixed && node.op() != Op::Read && std::ranges::count(counters_, node) == 0;
    });
    return fixed;
  }

  /// Finds where each family's grids have the points' axes, and checks that no point looks at
  /// another's elements.
  bool pinDimensions() {
    for (const Touch& touch : touches_) {
      if (!touch.isWrite || !touch.atPoints) continue;
      std::vector<int>& dimensions = families_[familyOf(touch.grid)].dimensions;
      for (auto k = dimensions.size(); k < kernel_.extents.size(); ++k) {
        const auto at =
            std::ranges::find_if(touch.indexes, [&](Expr i) { return shiftedAxis(i) == k; });
        if (at == touch.indexes.end()) return false;
        dimensions.push_back(static_cast<int>(at - touch.indexes.begin()));
        pinned_[familyOf(touch.grid)].push_back(*at);
        if ((*at)->has(kRead) ||
            std::ranges::any_of(counters_, [&](Expr c) { return uses(*at, c); }))
          return false;
      }
    }
    for (const auto& [grid, leader] : leaders_) {
      LoopKernel::Variable& family = families_[familyOf(grid)];
      std::int64_t count = 1;
      for (int d = 0; d < grid->rank(); ++d) {
        const auto k = std::ranges::find(family.dimensions, d) - family.dimensions.begin();
        const bool isPinned = k < std::ssize(family.dimensions);
        const std::int64_t size = isPinned && grid->sizes[d] == kernel_.extents[k] ? 1
                                  : isPinned ? INT32_MAX
                                             : grid->sizes[d].asInt().value_or(INT32_MAX);
        count = std::min(count * std::min<std::int64_t>(size, INT32_MAX),
                         std::int64_t{LoopKernel::kMaxRegisters} + 1);
      }
      family.inRegisters = family.inRegisters && count > 0 && count <= LoopKernel::kMaxRegisters;
    }
    for (const Grid grid : accumulated_) families_[familyOf(grid)].inRegisters = false;
    return std::ranges::all_of(touches_,
                               [&](const Touch& touch) { return staysAtItsPoint(touch); });
  }

  bool staysAtItsPoint(const Touch& touch) {
    if (!leaders_.contains(touch.grid)) return true;
    const Grid leader = familyOf(touch.grid);
    LoopKernel::Variable& family = families_[leader];
    Exprs others = touch.indexes;
    for (std::size_t k = 0; k < family.dimensions.size(); ++k) {
      if (!touch.atPoints || std::exchange(others[family.dimensions[k]], 0) != pinned_[leader][k])
        return false;
    }
    for (std::size_t d = 0; d < others.size(); ++d) {
      const std::int64_t index = others[d].asInt().value_or(-1);
      if (index < 0 || index >= touch.grid->sizes[d].asInt().value_or(1))
        family.inRegisters = false;
    }
    return true;
  }

  [[nodiscard]] bool inMemory(Grid grid) const {
    const auto variable = kernel_.variables.find(grid);
    return variable != kernel_.variables.end() && !variable->second.inRegisters;
  }

  /// Whether only the newest grid of each family in memory is ever needed.
  bool updatesInPlace(const Item& item) {
    if (item.control == nullptr) {
      const Nest& nest = item.stages[0];
      return std::ranges::all_of(nest.outputs(), [&](Grid output) {
        return !inMemory(output) ||
               (output->base != nullptr && canUpdateInPlace(nest, output, facts_));
      });
    }
    const Control& c = *item.control;
    for (std::size_t body = 0; body < item.bodies.size(); ++body) {
      std::unordered_set<Grid> replaced;
      const auto isReplaced = [&](Grid grid) { return replaced.contains(grid); };
      for (const Item& inner : item.bodies[body]) {
        if (std::ranges::any_of(inner.inputs(), isReplaced) || !updatesInPlace(inner) ||
            !replaces(inner, replaced))
          return false;
      }
      const Grids& yields = item.yields(body);
      if (std::ranges::any_of(yields, isReplaced)) return false;
      std::size_t chains = 0;
      for (std::size_t n = 0; n < yields.size(); ++n) {
        if (!inMemory(c.results[n])) continue;
        const Grid origin = originOf(yields[n], item.bodies[body]);
        if (c.kind == ControlKind::Loop && origin != c.carried[n]) return false;
        for (Grid grid = yields[n]; grid != origin; grid = predecessors_.at(grid)) ++chains;
      }
      // An update that is not handed on would spoil a grid that is still needed outside.
      if (chains != replaced.size()) return false;
    }
    return true;
  }

  bool replaces(const Item& item, std::unordered_set<Grid>& replaced) {
    const auto updates = item.updates();
    const Grids outputs = item.outputs();
    for (const Grid output : outputs) {
      if (!inMemory(output)) continue;
      const auto update = std::ranges::find(updates, output, &std::pair<Grid, Grid>::first);
      if (update == updates.end()) return false;
      const Grid input = output->base != nullptr ? output->base : update->second;
      if (!inMemory(input) || !replaced.insert(input).second) return false;
      if (item.control != nullptr && item.control->kind == ControlKind::Loop &&
          item.readsInside(input))
        return false;
      predecessors_[output] = input;
    }
    return true;
  }

  const Item& loop_;
  const Facts& facts_;
  LoopKernel kernel_;
  std::unordered_map<Grid, Grid> leaders_;
  std::unordered_map<Grid, LoopKernel::Variable> families_;
  /// The index of each of a family's pinned dimensions.
  std::unordered_map<Grid, Exprs> pinned_;
  std::unordered_map<Grid, Grid> predecessors_;
  std::vector<Touch> touches_;
  Grids accumulated_;
  Exprs counters_;
};

}  // namespace

std::optional<LoopKernel> asLoopKernel(const Item& loop, const Facts& facts) {
  return LoopAnalysis(loop, facts).run();
}

Expr costOfIteration(const Item& loop, const Context& context) {
  Expr cost = constant(Type::F64, loop.kernel && loop.kernel->isResident ? kBarrierCost : 1);
  for (const Sequence& body : loop.bodies) {
    for (const Item& item : body) {
      if (item.control == nullptr) {
        cost = cost + constant(Type::F64, costOf(item.stages[0].expressions()));
        continue;
      }
      const Expr count = item.control->kind == ControlKind::Branch ? Expr(1) : item.control->count;
      const Expr trips = count && context.knownAtCall(count) ? cast(Type::F64, count)
                                                             : constant(Type::F64, kNominalTrips);
      cost = cost + trips * costOfIteration(item, context);
    }
  }
  return cost;
}

namespace {

// So many iterations take about a second.
constexpr int kLongestInnerLoop = 1 << 27;

/// Only a kernel's outermost loop is cut into rounds, so Ctrl-C can stop it only if this holds. A
/// loop along an axis is as brief as a pass over the data.
Expr innerLoopsAreBrief(const Item& item, const Context& context) {
  Expr brief = boolean(true);
  for (const Item& inner : item.bodies | std::views::join) {
    brief = brief & innerLoopsAreBrief(inner, context);
    if (inner.control == nullptr || inner.control->kind != ControlKind::Loop) continue;
    const Expr count = inner.control->count;
    if (!count) return boolean(false);
    bool usesNumbers = false;
    visit(
        count,
        [&](Expr node) { usesNumbers |= node.op() == Op::Symbol && node->symbol().range.low < 0; },
        kSymbol);
    if (usesNumbers && context.knownAtCall(count)) brief = brief & le(count, kLongestInnerLoop);
  }
  return brief;
}

}  // namespace

void placeLoops(Sequence& items, Context& context) {
  for (Item& item : items) {
    if (item.control != nullptr && item.control->kind == ControlKind::Loop &&
        !context.rounds.contains(item.control) && context.choices.pick(true, {true, true, false})) {
      std::optional<LoopKernel> kernel = asLoopKernel(item, context.facts);
      if (!kernel) kernel = asResidentLoop(item, context);
      const Expr brief = innerLoopsAreBrief(item, context);
      if (kernel && (brief.asInt() ? brief.isTrue() : context.betOn(Bet::BriefInnerLoops, brief))) {
        item.kernel = std::make_shared<LoopKernel>(std::move(*kernel));
        continue;
      }
    }
    for (Sequence& body : item.bodies) placeLoops(body, context);
  }
}

}  // namespace gridfuse::passes
