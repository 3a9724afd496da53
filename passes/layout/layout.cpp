#include "passes/layout/layout.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/layout/packing.hpp"
#include "passes/layout/summands.hpp"
#include "passes/schedule/schedule.hpp"

namespace gridfuse::passes {
namespace {

// Fewer channels than this do not fill a vector or a memory transaction.
constexpr int kEnoughChannels = 8;
// A repacked element costs about this fraction of a gathered one.
constexpr int kRepackRatio = 8;

/// Which axes its operands would like outside which.
class Ballot {
 public:
  explicit Ballot(int rank) : rank_(rank), votes_(static_cast<std::size_t>(rank) * rank) {}

  void vote(std::span<const Expr> indexes, const Order& order, double weight) {
    std::vector<int> outer;
    for (const int d : order) {
      const std::vector<int> inner = axesIn(indexes[d]);
      for (const int a : outer) {
        for (const int b : inner) votes_[a * rank_ + b] += weight;
      }
      outer.insert(outer.end(), inner.begin(), inner.end());
    }
  }

  /// Outermost first; as written where nobody minds.
  [[nodiscard]] Order result() const {
    Order order;
    for (Order left = rowMajor(rank_); !left.empty();) {
      auto next = std::ranges::find_if(left, [&](int a) {
        return std::ranges::none_of(
            left, [&](int b) { return votes_[b * rank_ + a] > votes_[a * rank_ + b]; });
      });
      if (next == left.end()) next = left.begin();
      order.push_back(*next);
      left.erase(next);
    }
    return order;
  }

 private:
  int rank_;
  std::vector<double> votes_;
};

class LayoutChooser {
 public:
  LayoutChooser(Program& program, const Graph& graph, Context& context)
      : program_(program), orders_(program.orders), context_(context) {
    for (const Argument& argument : graph.arguments) {
      if (argument.grid == nullptr) continue;
      Order& order = orders_[argument.grid];
      order.assign(argument.layout.order.begin(), argument.layout.order.end());
      for (const int d : order) {
        if (argument.layout.strides[d] == Stride::Zero) broadcast_[argument.grid].push_back(d);
      }
    }
    for (const Grid table : program.tables) orders_[table] = rowMajor(table->rank());
  }

  void run() {
    addInTurns(program_, context_, [&](Expr value, const Exprs& extents) {
      Grids grids;
      for (const Expr each : readsIn(value)) {
        if (std::ranges::count(grids, each->grid()) == 0 &&
            channelDimension(each->grid(), each->indexes(), extents))
          grids.push_back(each->grid());
      }
      return grids;
    });
    repack(program_.items, 0);
    choose(program_.items);
  }

 private:
  /// The dimension of an access that runs over channels, if its others are computed from data.
  std::optional<int> channelDimension(Grid grid, std::span<const Expr> indexes,
                                      const Exprs& domain) {
    Exprs computed;
    std::ranges::copy_if(indexes, std::back_inserter(computed), isPickedByData);
    const std::vector<int> positions = axesIn(computed);
    const auto known = orders_.find(grid);
    const int innermost =
        known != orders_.end() && !known->second.empty() ? known->second.back() : grid->rank() - 1;
    if (computed.empty() || std::ranges::count(computed, indexes[innermost]) == 0)
      return std::nullopt;
    for (int d = grid->rank() - 1; d >= 0; --d) {
      const std::optional<int> k = shiftedAxis(indexes[d]);
      if (!k || std::ranges::count(positions, *k) > 0) continue;
      const Expr pays = le(kEnoughChannels, domain[*k]) &
                        le(product(grid->sizes), kRepackRatio * product(domain));
      return context_.betOn(Bet::Repacking, pays) ? std::optional(d) : std::nullopt;
    }
    return std::nullopt;
  }

  static Order withInnermost(int rank, int dimension) {
    Order order = rowMajor(rank);
    std::rotate(order.begin() + dimension, order.begin() + dimension + 1, order.end());
    return order;
  }

  /// On a GPU a launch takes about as long as such a copy, so those of one shape share one.
  void addCopy(Sequence& copies, Nest copy) const {
    if (context_.machine.isGpu() && !copies.empty()) {
      Nest& other = copies.back().stages[0];
      const auto bytes =
          static_cast<int>(other.sinks.size() + 1) * bytesOf(copy.sinks[0].grid->type);
      if (other.extents == copy.extents && bytes <= kMaxTransposedBytes &&
          orders_.at(other.sinks[0].grid) == orders_.at(copy.sinks[0].grid)) {
        std::ranges::move(copy.sinks, std::back_inserter(other.sinks));
        return;
      }
    }
    copies.push_back({.stages = {std::move(copy)}});
  }

  Grid repacked(Grid grid, int dimension) {
    const auto [place, isNew] = repacked_.try_emplace({grid, dimension});
    if (!isNew) return place->second;
    const Grid copy = makeMap(grid->sizes, read(grid, axes(grid->rank())), currentLocation_);
    copy->name = grid->name.empty() ? "" : grid->name + "_repacked";
    orders_[copy] = withInnermost(grid->rank(), dimension);
    program_.reasons[copy] =
        "its channels are put side by side, for the gathers that read it; with channels last it "
        "needs no copy";
    // As far out as its source allows.
    const auto depth = depths_.find(grid);
    addCopy(pending_[depth == depths_.end() ? 0 : depth->second], copyNest(copy, grid));
    return place->second = copy;
  }

  void repack(Nest& nest) {
    currentLocation_ = nest.outputs()[0]->location;
    std::unordered_map<Grid, Grid> copies;
    nest.forEachLevel(
        [&](const Exprs& domain, const Exprs& expressions, const std::vector<Sink>& sinks) {
          for (const Expr read : readsIn(expressions)) {
            if (copies.contains(read->grid())) continue;
            const auto dimension = channelDimension(read->grid(), read->indexes(), domain);
            if (dimension) copies[read->grid()] = repacked(read->grid(), *dimension);
          }
          for (const Sink& sink : sinks) {
            Grid first = sink.grid;
            while (first->base != nullptr) first = first->base;
            if (sink.write != Write::Add || first->kind != GridKind::Map || orders_.contains(first))
              continue;
            const auto dimension = channelDimension(first, sink.indexes, domain);
            if (dimension) orders_[first] = withInnermost(first->rank(), *dimension);
          }
        });
    if (copies.empty()) return;
    Rewriter rewriter(
        [&](Expr expr) {
          const auto copy = expr.op() == Op::Read ? copies.find(expr->grid()) : copies.end();
          return copy == copies.end() ? expr : read(copy->second, expr->indexes(), expr->mask());
        },
        kRead);
    nest.rewrite([&](Expr expr) { return rewriter(expr); });
  }

  void repack(Sequence& items, std::size_t depth) {
    pending_.resize(depth + 1);
    Sequence result;
    for (Item& item : items) {
      if (item.control != nullptr) {
        for (const Grid carried : item.control->carried) depths_[carried] = depth + 1;
      }
      for (Sequence& body : item.bodies) repack(body, depth + 1);
      for (Nest& nest : item.stages) repack(nest);
      for (const Grid output : item.outputs()) depths_[output] = depth;
      std::ranges::move(pending_[depth], std::back_inserter(result));
      pending_[depth].clear();
      result.push_back(std::move(item));
    }
    items = std::move(result);
  }

  void choose(Sequence& items) {
    for (Item& item : items) {
      for (Nest& nest : item.stages) choose(nest);
      if (item.control == nullptr) continue;
      const Control& c = *item.control;
      const bool isLoop = c.kind == ControlKind::Loop;
      if (!isLoop) choose(item.bodies[0]);
      for (std::size_t k = 0; k < c.results.size(); ++k) {
        const Order order = orders_.at(isLoop ? c.initial[k] : c.ifTrue[k]);
        orders_[c.results[k]] = order;
        if (isLoop) orders_[c.carried[k]] = order;
        // A body leaves its grids as the control holds them, or they would be copied.
        const Grid origin = originOf(isLoop ? c.next[k] : c.ifFalse[k], item.bodies.back());
        if (origin->kind == GridKind::Map || origin->kind == GridKind::Reduce)
          orders_.emplace(origin, order);
      }
      choose(item.bodies.back());
    }
  }

  void vote(Ballot& ballot, Grid grid, std::span<const Expr> indexes, double importance) {
    Order order = orders_.at(grid);
    for (const int d : broadcast_[grid]) std::erase(order, d);
    ballot.vote(indexes, order, importance * nominalPoints(grid->sizes));
  }

  /// The order of a level's axes. Operands that lie along a phase's axes have a say on the
  /// nest's.
  Order elect(const Exprs& domain, const Exprs& expressions,
              const std::vector<const Sink*>& sinks) {
    Ballot ballot(static_cast<int>(domain.size()));
    const auto inScope = [&](std::span<const Expr> indexes) {
      const std::vector<int> used = axesIn(indexes);
      return used.empty() || used.back() < std::ssize(domain);
    };
    for (const Expr read : readsIn(expressions)) {
      if (inScope(read->indexes())) vote(ballot, read->grid(), read->indexes(), 1);
    }
    for (const Sink* sink : sinks) {
      // A strided write costs more than a strided read.
      if (orders_.contains(sink->grid) && inScope(sink->indexes))
        vote(ballot, sink->grid, sink->indexes, 4);
    }
    return ballot.result();
  }

  void layOut(const std::vector<Sink>& sinks, const Order& loops) {
    for (const Sink& sink : sinks) {
      if (orders_.contains(sink.grid)) continue;
      // Dimensions that no loop runs along stay where they were declared.
      Order order = rowMajor(sink.grid->rank());
      std::vector<int> moving;
      for (const int k : loops) {
        const auto d = std::ranges::find(sink.indexes, axis(k));
        if (d != sink.indexes.end()) moving.push_back(static_cast<int>(d - sink.indexes.begin()));
      }
      auto next = moving.begin();
      for (int& d : order) {
        if (std::ranges::count(moving, d) > 0) d = *next++;
      }
      orders_[sink.grid] = std::move(order);
    }
  }

  void choose(Nest& nest) {
    for (const Grid output : nest.outputs()) {
      if (output->base != nullptr) orders_[output] = Order(orders_.at(nest.baseOf(output)));
    }
    Order outer;
    for (Phase& phase : nest.phases) {
      const Exprs domain = concatenated(nest.extents, phase.extents);
      const Order all = elect(domain, concatenated(expressionsOf(phase), expressionsOf(nest.sinks)),
                              nest.allSinks());
      layOut(phase.sinks, all);
      Order inner;
      const bool isFirst = outer.empty();
      for (const int k : all) {
        if (k >= nest.rank()) inner.push_back(k - nest.rank());
        if (k < nest.rank() && isFirst) outer.push_back(k);
      }
      nest.reorder(phase, inner);
    }
    if (nest.phases.empty()) outer = elect(nest.extents, nest.expressions(), nest.allSinks());
    if (const std::optional<int> channels = filterChannels(nest, context_.machine)) {
      std::erase(outer, *channels);
      outer.push_back(*channels);
    }
    layOut(nest.sinks, outer);
    nest.reorder(outer);
  }

  Program& program_;
  std::unordered_map<Grid, Order>& orders_;
  Context& context_;
  std::unordered_map<Grid, std::vector<int>> broadcast_;
  std::unordered_map<Grid, std::size_t> depths_;
  std::map<std::pair<Grid, int>, Grid> repacked_;
  /// Copies to place before the item in hand, in each enclosing sequence.
  std::vector<Sequence> pending_;
  Location currentLocation_;
};

}  // namespace

void chooseLayouts(Program& program, const Graph& graph, Context& context) {
  LayoutChooser(program, graph, context).run();
}

void guardLayouts(Graph& graph) {
  const Grids grids = reachable(graph.roots());
  const auto rounds = std::ranges::find_if(grids, [](Grid grid) {
    const bool combines = grid->combine == Op::Add || grid->combine == Op::Mul;
    return isFloat(grid->type) &&
           (grid->kind == GridKind::Reduce ? combines : grid->write == Write::Add);
  });
  if (rounds == grids.end()) return;
  const Site* site =
      Arena::current().keep(Site::at((*rounds)->location, {"this code is for other strides"}));
  for (const Argument& argument : graph.arguments) {
    const Layout& layout = argument.layout;
    for (std::size_t k = 0; k < argument.sizes.size() && !layout.general; ++k) {
      if (layout.order[k] != k || layout.strides[k] != Stride::Dense)
        graph.guards.push_back({ne(argument.sizes[k], 1), site});
    }
  }
}

Order rowMajor(std::size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Exprs stridesOf(const Argument& argument) {
  Exprs strides = argument.strides;
  if (argument.holdsPairs()) {
    for (Expr& stride : strides) stride = 2 * stride;
    strides.emplace_back(1);
  }
  Expr dense = 1;
  for (const int d : std::views::reverse(argument.layout.order)) {
    const Stride kind = argument.layout.strides[d];
    if (kind != Stride::Any)
      strides[d] = kind == Stride::Zero ? Expr(0) : kind == Stride::Dense ? dense : -dense;
    if (kind != Stride::Zero) dense = strides[d] * argument.grid->sizes[d];
  }
  return strides;
}

Exprs denseStrides(const Exprs& sizes, const Order& order) {
  Exprs strides(sizes.size());
  Expr dense = 1;
  for (const int d : std::views::reverse(order)) {
    strides[d] = dense;
    dense = dense * sizes[d];
  }
  return strides;
}

}  // namespace gridfuse::passes
