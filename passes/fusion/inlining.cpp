#include "passes/fusion/inlining.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <ranges>

#include "ir/nesting.hpp"
#include "passes/cost.hpp"
#include "passes/fusion/first_nest.hpp"
#include "passes/fusion/stacks.hpp"
#include "passes/indexing.hpp"
#include "passes/layout/layout.hpp"
#include "passes/selects.hpp"
#include "passes/unset.hpp"

namespace gridfuse::passes {
namespace {

constexpr std::size_t kMaxInlineTable = 8;
// Costs of a map, at each point, up to which it is recomputed rather than stored.
constexpr double kCostOfView = 1;
constexpr double kCostForLoopInvariant = 3;
constexpr double kCostForDecoding = 10;
constexpr double kCostForBroadcast = 24;
constexpr double kCostForScalar = 200;
constexpr int kWidestNarrow = 2;
// What recomputing may add for each element before staging it in a tile is cheaper.
constexpr double kCostOfStaging = 10;
// A chain of maps this long is not repeated for more readers than this.
constexpr int kLongChain = 8;
// Each reshape nests its reader's divisions in one or two more, and proofs about them grow steeply.
constexpr int kMaxNestedDivisions = 4;
// Likewise each padding or joining adds conditions to the masks of all reads behind it.
constexpr std::size_t kMaxConditions = 32;

/// A table's element without memory, if the index is constant or the table is short.
Expr tableValue(Expr read) {
  const Grid table = read->grid();
  Expr position = 0;
  for (int d = 0; d < table->rank(); ++d)
    position = position * table->sizes[d] + read->indexes()[d];
  const auto count = std::ssize(table->values);
  Expr value = constant(table->type, 0);
  if (const auto at = position.asInt()) {
    if (*at >= 0 && *at < count) value = constant({table->type, table->values[*at]});
  } else if (table->values.size() <= kMaxInlineTable) {
    for (std::int64_t k = count - 1; k >= 0; --k) {
      const Expr element = constant({table->type, table->values[k]});
      value = k == count - 1 ? element : select(eq(position, k), element, value);
    }
  } else {
    return {};
  }
  return select(read->mask(), value, constant(table->type, 0));
}

/// How deep divisions of axes nest in a read's indexes, up to any data that they use.
class DivisionDepths {
 public:
  int ofRead(Expr read) { return deepestOf(read->indexes()); }

  int of(Expr expr) {
    if (!expr->has(kAxis) || expr.op() == Op::Read) return 0;
    if (const auto found = depths_.find(expr); found != depths_.end()) return found->second;
    const bool divides = expr.op() == Op::FloorDiv || expr.op() == Op::Mod;
    const int depth = deepestOf(expr->operands) + (divides ? 1 : 0);
    return depths_[expr] = depth;
  }

 private:
  int deepestOf(std::span<const Expr> exprs) {
    int deepest = 0;
    for (const Expr expr : exprs) deepest = std::max(deepest, of(expr));
    return deepest;
  }

  std::unordered_map<Expr, int> depths_;
};

/// Decides the selects in a read's indexes that its mask does, such as a copied border's.
Expr withIndexesUnderMask(Expr each) {
  if (each->mask().isTrue() || each->mask()->has(kRead)) return each;
  bool selects = false;
  for (const Expr index : each->indexes()) {
    if (!index->has(kRead))
      visit(index, [&](Expr node) { selects = selects || node.op() == Op::Select; }, kAxis);
  }
  if (!selects) return each;
  Facts facts;
  facts.assume(each->mask());
  return read(each->grid(), facts.simplify(each->indexes()), each->mask());
}

/// Whether a read clamps or reflects its indexes, which makes it a gather.
bool foldsIndexes(Expr read) {
  bool folds = false;
  visit(
      read->indexes(), [&](Expr node) { folds |= node.op() == Op::Min || node.op() == Op::Max; },
      kAxis);
  return folds;
}

class Inliner {
 public:
  Inliner(const Graph& graph, Context& context)
      : context_(context), scopes_(graph.roots()), nesting_(graph.roots(), scopes_) {
    program_.roots = graph.roots();
    for (const Grid root : graph.roots()) program_.reasons.emplace(root, "it is a result");
    for (const Argument& argument : graph.arguments) {
      if (argument.grid != nullptr) argumentStrides_[argument.grid] = stridesOf(argument);
    }
  }

  Program run() {
    for (const Grid grid : scopes_.grids()) {
      pinOperands(grid);
      if (grid->body) {
        for (const Expr read : readsIn(grid->body)) ++readCounts_[read->grid()];
      }
    }
    for (const Grid grid : scopes_.grids()) {
      if (grid->kind == GridKind::Reduce) stacks_.add(grid, chainCostOf(grid));
      if (grid->kind != GridKind::Map) continue;
      stacks_.add(grid, chainCost_[grid] = chainCostOf(grid));
      int length = 0;
      for (const Expr read : readsIn(grid->body))
        length = std::max(length, chainLengths_[read->grid()]);
      chainLengths_[grid] = length + (isView(grid) ? 0 : 1);
      if (bytesOf(grid->type) > kWidestNarrow && readsNarrow(grid)) decoders_.insert(grid);
    }
    for (const Grid grid : std::views::reverse(scopes_.grids())) decide(grid);
    program_.items = sequenceOf({});
    return std::move(program_);
  }

 private:
  /// A grid with a nest of its own.
  struct Root {
    Nest nest;
    std::function<Expr(Expr)> simplify;
    ExprMap expansions;
    ExprSet seen;
    double points = 1;
    double cost = 0;
    int loops = 0;
    /// The most reads at an offset on a path from it to a result.
    int stencilsAfter = 0;
    bool reusesOperands = false;
  };
  struct Use {
    Root* root;
    Expr read;
  };

  void pinOperands(Grid grid) {
    const auto pin = [&](Grid operand, const char* why) { program_.reasons.emplace(operand, why); };
    for (const Grid size : gridsReadBy(grid->domain())) pin(size, "a size depends on it");
    if (grid->base != nullptr) pin(grid->base, "part of it is assigned to");
    if (grid->control == nullptr) return;
    const Control& c = *grid->control;
    for (const Grid tested : gridsReadBy(expressionsOf(grid)))
      pin(tested, "a loop or an `if` tests it");
    for (const Grids* list : {&c.initial, &c.next, &c.ifTrue, &c.ifFalse}) {
      for (const Grid operand : *list)
        pin(operand, c.counter ? "a loop carries it" : "it is set in an arm of an `if`");
    }
  }

  /// What a point costs with its share of the maps that would be substituted along with it.
  double chainCostOf(Grid map) {
    double cost = isView(map) ? kCostOfView : costOf(std::span(&map->body, 1), context_.machine);
    for (const Expr read : readsIn(map->body)) {
      const auto producer = chainCost_.find(read->grid());
      if (producer == chainCost_.end() || program_.reasons.contains(read->grid())) continue;
      // A costly producer that is read at several points will be in memory.
      const bool once = loopsRound(read->grid()) == loopsRound(map) &&
                        nominalPoints(read->grid()->sizes) * 2 > nominalPoints(map->sizes) &&
                        nominalPoints(read->grid()->sizes) > 1 && !isShifted(read, map);
      if (once || producer->second < kCostOfView)
        cost += producer->second / readCounts_[read->grid()] - 1;
    }
    return std::min(cost, 10 * kCostForScalar);
  }

  static bool isShifted(Expr read, Grid map) {
    return std::ranges::any_of(read->indexes(),
                               [](Expr index) { return !index->operands.empty(); }) ||
           (read->grid()->rank() == map->rank() && read->grid()->sizes != map->sizes);
  }

  /// Whether each point comes from its own element of a grid of narrow numbers, as a weight does
  /// that is converted and scaled. Stored, it would only be more to read.
  [[nodiscard]] bool readsNarrow(Grid map) const {
    const std::vector<int> used = axesIn(map->body);
    return std::ranges::any_of(readsIn(map->body), [&](Expr read) {
      const Grid source = read->grid();
      const bool isNarrow = source->type != Type::Bool && bytesOf(source->type) <= kWidestNarrow;
      return (isNarrow || (decoders_.contains(source) && !program_.reasons.contains(source))) &&
             axesIn(read->indexes()) == used;
    });
  }

  static bool slides(const Use& use) {
    return std::ranges::any_of(use.read->indexes(), [](Expr index) {
      return index.op() == Op::Add && axesIn(index).size() > 1;
    });
  }

  /// Whether the map is one operation on grids that are in memory anyway. A GPU thread's rows share
  /// what they recompute, which costs far less than a store.
  [[nodiscard]] bool isOneOperation(Grid map) const {
    const auto isAtHand = [&](Expr read) {
      const Grid source = read->grid();
      return !isShifted(read, map) &&
             (source->kind != GridKind::Map || chainCost_.at(source) > kCostForBroadcast);
    };
    return context_.machine.isGpu() && costOf(std::span(&map->body, 1)) <= kCostForLoopInvariant &&
           std::ranges::all_of(readsIn(map->body), isAtHand) && loopsRound(map) == 0;
  }

  /// Whether a reshape's divisions are left in the offset of a view's elements, as they are after
  /// a transpose. A GPU works out each offset once for a whole block.
  [[nodiscard]] bool scrambles(Grid view) {
    if (context_.machine.isGpu() || divisions_.ofRead(view->body) == 0) return false;
    const Facts facts = context_.facts.inside(view->sizes);
    Expr each = view->body;
    while (isView(each->grid()) && !program_.reasons.contains(each->grid())) {
      each = facts.simplify(inlineRead(each));
      if (each.op() != Op::Read || divisions_.ofRead(each) > kMaxNestedDivisions) return false;
    }
    const Grid source = each->grid();
    if (source->kind == GridKind::Map && !program_.reasons.contains(source)) return false;
    const auto given = argumentStrides_.find(source);
    const Exprs strides = given != argumentStrides_.end()
                              ? given->second
                              : denseStrides(source->sizes, rowMajor(source->rank()));
    return divisions_.of(facts.simplify(offsetOf(each->indexes(), source->sizes, strides))) > 0;
  }

  /// Why the map should be stored, or nothing.
  std::string reasonToStore(Grid map, const std::vector<Use>& uses) {
    const double cost = chainCost_.at(map);
    const auto divides = [&](Expr read) { return divisions_.ofRead(read) > 0; };
    const auto isTangled = [&](const Use& use) {
      return divisions_.ofRead(use.read) > kMaxNestedDivisions;
    };
    if (std::ranges::any_of(uses, isTangled) && std::ranges::any_of(readsIn(map->body), divides))
      return "its reader's indexes have passed through many reshapes";
    const auto isReadAgain = [&](const Use& use) {
      return use.root->loops > loopsRound(map) && 2 * use.root->points > nominalPoints(map->sizes);
    };
    if (isView(map) && foldsIndexes(map->body) && std::ranges::any_of(uses, isReadAgain))
      return "its borders are worked out once, before the loop that reads it";
    const auto isReused = [&](const Use& use) {
      return use.root->reusesOperands && use.root->points > 2 * nominalPoints(map->sizes);
    };
    if (isView(map) && std::ranges::any_of(uses, isReused) && scrambles(map))
      return "a product would work out where each element is many times";
    if (isView(map) || !map->body->has(kAxis | kRead)) return {};
    const auto isHedged = [](const Use& use) {
      return conjuncts(use.read->mask()).size() > kMaxConditions;
    };
    if (std::ranges::any_of(uses, isHedged)) return "it is read through many borders";
    const auto isFull = [](const Use& use) { return use.root->cost > kMaxNestCost; };
    if (cost > 2 * kByteCost && std::ranges::any_of(uses, isFull)) return "its reader is very long";
    const double points = nominalPoints(map->sizes);
    const int loops = loopsRound(map);
    double evaluations = 0;
    bool inLoop = false;
    const bool reused = std::ranges::any_of(uses, isReused);
    std::unordered_set<const Root*> readers;
    for (const Use& use : uses) {
      evaluations += use.root->points * std::pow(kNominalTrips, use.root->loops - loops);
      inLoop = inLoop || use.root->loops > loops;
      readers.insert(use.root);
    }
    // In `u -= mean(u)`, line after line, each reader would repeat all the lines before it.
    if (std::ssize(readers) > kLongChain && chainLengths_[map] > kLongChain)
      return fmt::format("{} other grids need it", readers.size());
    const double repeats = evaluations / points;
    const auto count = static_cast<double>(uses.size());
    if (repeats < 1.1 && count * cost <= std::max(cost, kCostForScalar)) return {};
    if (points == 1 && cost <= kCostForScalar && count <= 16) return {};
    // A filter would decode each element once for every tap.
    const double affordable =
        std::ranges::any_of(uses, slides) ? kCostForLoopInvariant : kCostForDecoding;
    if ((inLoop || reused) && cost <= affordable && decoders_.contains(map)) return {};
    if (inLoop)
      return cost <= kCostForLoopInvariant ? ""
                                           : "it is computed once, before the loop that reads it";
    if (reused) return "a filter or a product reads each element many times";
    if (repeats > 2 * count) {
      return count * cost <= kCostForBroadcast * static_cast<double>(readers.size())
                 ? ""
                 : "it is broadcast, and costs more to recompute than to read";
    }
    // Readers on both sides of a stencil never share a nest, but a time step's walk can stage it.
    std::unordered_set<int> nests;
    for (const Use& use : uses) nests.insert(use.root->stencilsAfter);
    if (loops > 0 && nests.size() > 1 && (count - 1) * cost > kCostOfStaging)
      return fmt::format("{} stages of a stencil need it", nests.size());
    if (uses.size() > readers.size()) {
      // Readers of one shape will share a nest, and so their copies.
      const double each = repeats / std::min(static_cast<double>(readers.size()), 3.0);
      return (each - 1) * (isOneOperation(map) ? 1 : cost) <= kCostOfStaging
                 ? ""
                 : fmt::format("it is read at {} places", count);
    }
    // A CPU reads a line before it writes it. Many readers mostly end up in a few nests.
    const double traffic = 3 * kByteCost * std::max(bytesOf(map->type), 4);
    return std::min(count - 1, 2.0) * cost <= traffic
               ? ""
               : fmt::format("{} other grids need it", count);
  }

  void decide(Grid grid) {
    const std::vector<Use> uses = std::move(uses_[grid]);
    const GridKind kind = grid->kind;
    if (kind == GridKind::Input || kind == GridKind::Carried || kind == GridKind::Result) return;
    if (!program_.reasons.contains(grid)) {
      std::string reason = kind == GridKind::Reduce    ? "it is a reduction"
                           : kind == GridKind::Scatter ? "part of it is assigned to"
                           : kind == GridKind::Table   ? "it is a table of constants"
                                                       : reasonToStore(grid, uses);
      if (kind == GridKind::Map && reason.empty() &&
          context_.choices.pick(0, {0, 0, 0, 0, 1}) == 1) {
        reason = "of a random schedule";
      }
      const auto isConstant = [](const Use& use) {
        return static_cast<bool>(tableValue(use.read));
      };
      if (reason.empty() || (kind == GridKind::Table && std::ranges::all_of(uses, isConstant))) {
        substitute(grid, uses);
        return;
      }
      program_.reasons.emplace(grid, std::move(reason));
    }
    if (kind == GridKind::Table) {
      program_.tables.push_back(grid);
    } else {
      addRoot(grid, uses);
    }
  }

  void substitute(Grid grid, const std::vector<Use>& uses) {
    inlined_.insert(grid);
    const double cost = grid->body ? operationsIn(grid->body) : 0;
    const bool isStack = !stacks_.axesOf(grid).empty();
    for (const Use& use : uses) {
      use.root->cost += isStack ? operationsIn(expansion(*use.root, use.read)) : cost;
      if (grid->location.line > 0) use.root->nest.lines.insert(grid->location.line);
      noteUses(*use.root, expansion(*use.root, use.read));
    }
  }

  static Expr expansion(Root& root, Expr read) {
    const auto [place, isNew] = root.expansions.try_emplace(read);
    if (isNew) {
      place->second = root.simplify(read->grid()->kind == GridKind::Table ? tableValue(read)
                                                                          : inlineRead(read));
    }
    return place->second;
  }

  void noteUses(Root& root, Expr expr) {
    if (!expr->has(kRead) || !root.seen.insert(expr).second) return;
    for (const Expr operand : expr->operands) noteUses(root, operand);
    if (expr.op() == Op::Read) uses_[expr->grid()].push_back({&root, expr});
  }

  void addRoot(Grid grid, const std::vector<Use>& uses) {
    // A product may hide under a condition that always holds.
    const bool mayHide = grid->kind == GridKind::Reduce && grid->body.op() == Op::Select;
    const Expr body =
        mayHide ? context_.facts.inside(grid->domain()).simplify(grid->body) : grid->body;
    Root& root =
        *(roots_[grid] = std::make_unique<Root>(Root{nestOf(grid, body, stacks_.axesOf(grid))}));
    Nest& nest = root.nest;
    if (grid->location.line > 0) nest.lines.insert(grid->location.line);
    const Exprs domain =
        nest.phases.empty() ? nest.extents : concatenated(nest.extents, nest.phases[0].extents);
    auto& simplifier = simplifiers_[intern(Op::Check, Type::I64, 0, domain)];
    if (!simplifier) simplifier = context_.facts.inside(domain).simplifier();
    root.simplify = simplifier;
    root.points = nominalPoints(domain);
    root.loops = loopsRound(grid);
    for (const Use& use : uses) {
      const auto isOffset = [](Expr index) { return index.op() != Op::Axis && index->has(kAxis); };
      const int stencils = std::ranges::any_of(use.read->indexes(), isOffset) ? 1 : 0;
      root.stencilsAfter = std::max(root.stencilsAfter, use.root->stencilsAfter + stencils);
    }
    root.reusesOperands = grid->kind == GridKind::Reduce && isContraction(body);
    nest.rewrite(root.simplify);
    for (const Expr expr : nest.expressions()) noteUses(root, expr);
  }

  Nest expanded(Root& root) {
    Rewriter expand(
        [&](Expr expr) {
          if (expr.op() != Op::Read) return expr;
          if (!inlined_.contains(expr->grid())) return withIndexesUnderMask(expr);
          return expand(expansion(root, expr));
        },
        kRead);
    root.nest.rewrite([&](Expr expr) { return prune_(expand(expr)); });
    return std::move(root.nest);
  }

  Sequence sequenceOf(Suite suite) {
    Sequence items;
    for (const Grid grid : nesting_.membersOf(suite)) {
      if (const auto root = roots_.find(grid); root != roots_.end()) {
        items.push_back({.stages = {expanded(*root->second)}});
      } else if (const Control* control = grid->control) {
        Item& item = items.emplace_back(Item{.control = control});
        item.bodies.push_back(sequenceOf({control, false}));
        if (control->kind == ControlKind::Branch)
          item.bodies.push_back(sequenceOf({control, true}));
      }
    }
    return items;
  }

  /// How many loops run round the place where a grid is computed.
  [[nodiscard]] int loopsRound(Grid grid) const {
    int loops = 0;
    for (Suite suite = nesting_.suiteOf(grid); suite.control != nullptr;
         suite = nesting_.suiteOf(suite.control->results[0])) {
      loops += suite.control->kind == ControlKind::Loop ? 1 : 0;
    }
    return loops;
  }

  Context& context_;
  LoopScopes scopes_;
  Nesting nesting_;
  Program program_;
  std::unordered_map<Grid, double> chainCost_;
  Stacks stacks_{[this](Grid grid) {
    return grid->kind != GridKind::Map || program_.reasons.contains(grid) ? 0 : chainCost_.at(grid);
  }};
  std::unordered_map<Grid, Exprs> argumentStrides_;
  std::unordered_set<Grid> decoders_;
  std::unordered_map<Grid, int> readCounts_;
  /// The most maps in a row, views aside, that lead up to a grid.
  std::unordered_map<Grid, int> chainLengths_;
  DivisionDepths divisions_;
  SelectPruner prune_;
  std::unordered_map<Grid, std::vector<Use>> uses_;
  std::unordered_set<Grid> inlined_;
  std::unordered_map<Grid, std::unique_ptr<Root>> roots_;
  /// By domain, so that nests of one shape share their proofs.
  std::unordered_map<Expr, std::function<Expr(Expr)>> simplifiers_;
};

}  // namespace

Program inlineMaps(const Graph& graph, Context& context) { return Inliner(graph, context).run(); }

}  // namespace gridfuse::passes
