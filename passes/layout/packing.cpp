#include "passes/layout/packing.hpp"

#include <algorithm>

#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/layout/layout.hpp"
#include "passes/schedule/register_tile.hpp"

namespace gridfuse::passes {
namespace {

// A copy is repaid once this many rows read it, and a tile's stores by this many terms.
constexpr int kEnoughRows = 32;
constexpr int kEnoughTerms = 32;

bool isPlainRead(Expr factor) {
  return factor.op() == Op::Read && std::ranges::none_of(factor->operands, [](Expr operand) {
           return operand->has(kRead | kCheck);
         });
}

/// The narrow read that a factor converts and scales, which is packed as it is; or else the factor.
Expr storedPartOf(Expr factor) {
  if (factor.op() == Op::Read || factor->has(kCheck)) return factor;
  for (const Expr read : readsIn(factor)) {
    if (bytesOf(read.type()) < bytesOf(factor.type()) && axesIn(read) == axesIn(factor))
      return read;
  }
  return factor;
}

/// Whether it slides over its grid, so that a copy by axes would repeat elements.
bool isWindow(Expr read) {
  return std::ranges::any_of(read->indexes(), [](Expr index) { return axesIn(index).size() > 1; });
}

bool has(const std::vector<int>& axes, int k) { return std::ranges::count(axes, k) > 0; }

/// The two sides of a nest's products: those that run along one of its axes, and those that do not.
struct Factors {
  Exprs columns, rows;
};

std::optional<Factors> factorsAlong(const Nest& nest, int k) {
  if (!reusesOperands(nest) || nest.phases[0].extents.empty()) return std::nullopt;
  Factors factors;
  for (const Reduction& reduction : nest.phases[0].reductions) {
    Expr column = storedPartOf(reduction.term.operand(0));
    Expr row = storedPartOf(reduction.term.operand(1));
    if (uses(row, axis(k))) std::swap(column, row);
    if (!isPlainRead(column) || !isPlainRead(row) || uses(row, axis(k)) || isWindow(column) ||
        !has(axesIn(column), k) || axesIn(column) != axesIn(column->indexes()))
      return std::nullopt;
    if (std::ranges::count(factors.columns, column) == 0) factors.columns.push_back(column);
    if (std::ranges::count(factors.rows, row) == 0) factors.rows.push_back(row);
  }
  return factors;
}

int lanesFor(const Nest& nest, const Machine& machine) {
  return machine.vectorBytes / bytesOf(nest.phases[0].reductions[0].term.type());
}

class Packer {
 public:
  Packer(const Nest& nest, Factors factors, Program& program, Context& context)
      : nest_(nest),
        factors_(std::move(factors)),
        program_(program),
        context_(context),
        domain_(concatenated(nest.extents, nest.phases[0].extents)),
        column_(nest.rank() - 1),
        ofColumns_(axesIn(factors_.columns)) {}

  /// The nest over panels, if it can pay. `copies` are then what it needs first.
  std::optional<Item::Variant> run() {
    width_ = panelWidth();
    when_ = context_.facts.simplify(whenItPays());
    if (when_.isFalse()) return std::nullopt;
    const Expr columns = nest_.extents[column_];
    panels_ = ifItPays(ceilDiv(columns, width_));

    // The axes that pick the panel go outermost, so that it stays while the rows pass.
    Nest packed{.lines = nest_.lines};
    Exprs at(domain_.size());
    const auto addAxis = [&](Expr extent) {
      packed.extents.push_back(extent);
      return axis(packed.rank() - 1);
    };
    const auto addAxes = [&](bool ofColumns) {
      for (int k = 0; k < column_; ++k) {
        if (has(ofColumns_, k) == ofColumns) at[k] = addAxis(domain_[k]);
      }
    };
    addAxes(true);
    const Expr panel = panels_ == 1 ? Expr(0) : addAxis(panels_);
    addAxes(false);
    const Expr inPanel = addAxis(width_);
    at[column_] = startOf(panel) + inPanel;
    for (int k = nest_.rank(); k < std::ssize(domain_); ++k)
      at[k] = axis(k + packed.rank() - nest_.rank());

    Rewriter rewriter = axisRewriter(at);
    for (const Expr factor : factors_.columns) {
      Exprs indexes{panel};
      for (const int k : othersOf(factor)) indexes.push_back(at[k]);
      indexes.push_back(inPanel);
      rewriter.replace(factor, read(inPanels(factor), indexes));
    }
    for (const auto& [factor, plain] : withoutPadding())
      rewriter.replace(factor, substituteAxes(plain, at));
    for (const Expr factor : factors_.rows) {
      if (liesAcross(factor)) rewriter.replace(factor, substituteAxes(alongTerms(factor), at));
    }
    packed.phases = nest_.phases;
    packed.sinks = nest_.sinks;
    packed.rewrite([&](Expr expr) { return rewriter(expr); });
    for (Sink& sink : packed.sinks) sink.mask = sink.mask & le(panel * width_, at[column_]);
    rewrite(packed.sinks, context_.facts.inside(packed.extents).simplifier());
    return Item::Variant{std::move(packed), when_};
  }

  Sequence copies;

 private:
  /// As many vectors as a register tile takes, or fewer if they divide the columns better.
  int panelWidth() {
    const int lanes = lanesFor(nest_, context_.machine);
    const int most = context_.machine.vectorBytes == 64 ? 4 : 2;
    const std::int64_t columns = nest_.extents[column_].asInt().value_or(0);
    const auto covered = [&](int width) { return (columns + width - 1) / width * width; };
    int best = most * lanes;
    for (int width = best - lanes; width >= 2 * lanes; width -= lanes) {
      if (covered(width) < covered(best) || (columns > 0 && best > columns)) best = width;
    }
    return context_.choices.pick(best, {lanes, 5});
  }

  Expr whenItPays() {
    Expr rows = 1;
    for (int k = 0; k < column_; ++k) rows = rows * (has(ofColumns_, k) ? Expr(1) : domain_[k]);
    const Expr fits = le(width_, nest_.extents[column_]);
    if (context_.choices.pick(false, {true, true, true})) return fits;
    const Expr hasTerms = le(kEnoughTerms, product(nest_.phases[0].extents));
    // A filter's other variant would seldom run, and takes long to compile.
    if (std::ranges::any_of(factors_.rows, isWindow))
      return filterChannels(nest_, context_.machine) == column_ ? fits : boolean(false);
    // Columns along several axes fill the vectors better if those are merged.
    const std::vector<int> ofRows = axesIn(factors_.rows);
    const auto isOwn = [&](int k) { return k < column_ && !has(ofRows, k); };
    if (std::ranges::any_of(ofColumns_, isOwn)) return boolean(false);
    return fits & hasTerms & le(kEnoughRows, rows);
  }

  [[nodiscard]] Expr ifItPays(Expr size) const { return select(when_, size, 0); }

  /// The last panel overlaps the one before, so that none needs a mask.
  [[nodiscard]] Expr startOf(Expr panel) const {
    const Expr columns = nest_.extents[column_];
    return mod(columns, width_) == 0 ? panel * width_ : minimum(panel * width_, columns - width_);
  }

  [[nodiscard]] std::vector<int> othersOf(Expr factor) const {
    std::vector<int> others = axesIn(factor);
    std::erase(others, column_);
    return others;
  }

  /// Stores `body` with its axes in `order`, by loops in the order of `loops`.
  Grid store(Grid source, const Exprs& sizes, Expr body, Order order, const Order& loops,
             const char* suffix, const char* reason) {
    const Grid copy = makeMap(sizes, body, nest_.outputs()[0]->location);
    copy->name = source->name.empty() ? "" : source->name + suffix;
    program_.orders[copy] = std::move(order);
    program_.reasons[copy] = reason;
    Nest nest{.extents = sizes,
              .sinks = {{copy, axes(copy->rank()), body, boolean(true)}},
              .lines = nest_.lines};
    nest.reorder(loops);
    copies.push_back({.stages = {std::move(nest)}});
    return copy;
  }

  Grid inPanels(Expr factor) {
    Exprs sizes{panels_};
    Exprs at(domain_.size(), 0);
    for (const int k : othersOf(factor)) {
      at[k] = axis(static_cast<int>(sizes.size()));
      sizes.push_back(domain_[k]);
    }
    at[column_] = startOf(axis(0)) + axis(static_cast<int>(sizes.size()));
    sizes.emplace_back(width_);
    const Order order = rowMajor(sizes.size());
    // A source with rows along the columns is best read a whole row at a time.
    Order loops = order;
    if (uses(factor->indexes()[program_.orders.at(factor->grid()).back()], axis(column_)))
      std::rotate(loops.begin(), loops.begin() + 1, loops.end() - 1);
    return store(factor->grid(), sizes, substituteAxes(factor, at), order, loops, "_in_panels",
                 "a large product reads it in panels that stay in the cache");
  }

  /// Whether each of a row's terms is in another cache line.
  [[nodiscard]] bool liesAcross(Expr factor) const {
    const std::vector<int> used = axesIn(factor);
    if (isWindow(factor) || used.empty() || used.back() < nest_.rank()) return false;
    const std::vector<int> inner =
        axesIn(factor->indexes()[program_.orders.at(factor->grid()).back()]);
    return !inner.empty() && inner[0] < nest_.rank() && !isSmall(domain_[inner[0]]);
  }

  /// A read of a copy that has the terms innermost.
  Expr alongTerms(Expr factor) {
    Exprs sizes;
    Exprs indexes;
    Exprs at(domain_.size(), 0);
    for (const int k : axesIn(factor)) {
      at[k] = axis(static_cast<int>(sizes.size()));
      sizes.push_back(sizes.empty() ? ifItPays(domain_[k]) : domain_[k]);
      indexes.push_back(axis(k));
    }
    const Order order = rowMajor(sizes.size());
    return read(store(factor->grid(), sizes, substituteAxes(factor, at), order, order, "_in_rows",
                      "a large product reads it along its terms"),
                indexes);
  }

  /// For each row factor whose mask only keeps it in range, a read of a copy with a border of 0.
  std::vector<std::pair<Expr, Expr>> withoutPadding() {
    const Grid source = factors_.rows[0]->grid();
    const auto isUnmasked = [](Expr factor) { return factor->mask().isTrue(); };
    if (std::ranges::all_of(factors_.rows, isUnmasked)) return {};
    std::vector<Bounds> hull(source->rank());
    for (const Expr factor : factors_.rows) {
      if (factor->grid() != source || !isWindow(factor)) return {};
      Facts inRange = context_.facts.inside(domain_);
      inRange.assume(inBounds(factor->indexes(), source->sizes));
      if (!inRange.proves(factor->mask())) return {};
      for (int d = 0; d < source->rank(); ++d) {
        const auto [low, high] = boundsOver(factor->indexes()[d], domain_);
        if (!low || !high) return {};
        hull[d] = {hull[d].low ? minimum(hull[d].low, low) : low,
                   hull[d].high ? maximum(hull[d].high, high) : high};
      }
    }
    Exprs sizes;
    Exprs at;
    for (Bounds& bounds : hull) {
      bounds.low = context_.facts.simplify(bounds.low);
      at.push_back(axis(static_cast<int>(at.size())) + bounds.low);
      sizes.push_back(context_.facts.simplify(maximum(bounds.high - bounds.low + 1, 0)));
    }
    // A widely dilated window reads little of its hull.
    constexpr double kMostGrowth = 4;
    if (nominalPoints(sizes) > kMostGrowth * nominalPoints(source->sizes)) return {};
    sizes[0] = ifItPays(sizes[0]);
    const Order order = program_.orders.at(source);
    const Grid padded =
        store(source, sizes, context_.facts.inside(sizes).simplify(readOrZero(source, at)), order,
              order, "_padded", "a wide filter reads it with its padding written out");
    std::vector<std::pair<Expr, Expr>> reads;
    for (const Expr factor : factors_.rows) {
      for (int d = 0; d < source->rank(); ++d) at[d] = factor->indexes()[d] - hull[d].low;
      reads.emplace_back(factor, read(padded, at));
    }
    return reads;
  }

  const Nest& nest_;
  Factors factors_;
  Program& program_;
  Context& context_;
  Exprs domain_;
  int column_;
  std::vector<int> ofColumns_;
  int width_ = 0;
  Expr when_, panels_;
};

void pack(Sequence& items, Program& program, Context& context) {
  Sequence result;
  for (Item& item : items) {
    for (std::size_t k = 0; k < item.bodies.size() && !item.kernel; ++k)
      pack(item.bodies[k], program, context);
    const bool mayPack = item.stages.size() == 1 && item.stages[0].rank() > 1;
    auto factors = mayPack ? factorsAlong(item.stages[0], item.stages[0].rank() - 1) : std::nullopt;
    if (factors) {
      Packer packer(item.stages[0], std::move(*factors), program, context);
      item.variant = packer.run();
      std::ranges::move(packer.copies, std::back_inserter(result));
    }
    result.push_back(std::move(item));
  }
  items = std::move(result);
}

}  // namespace

std::optional<int> filterChannels(const Nest& nest, const Machine& machine) {
  for (int k = 0; k < nest.rank() && !machine.isGpu(); ++k) {
    const std::int64_t channels = nest.extents[k].asInt().value_or(0);
    const std::optional<Factors> factors = channels > 0 ? factorsAlong(nest, k) : std::nullopt;
    if (factors && channels >= std::max(2 * lanesFor(nest, machine), 32) &&
        std::ranges::any_of(factors->rows, isWindow) &&
        nominalPoints(nest.phases[0].extents) >= kEnoughTerms)
      return k;
  }
  return std::nullopt;
}

void packProducts(Program& program, Context& context) {
  if (!context.machine.isGpu()) pack(program.items, program, context);
}

}  // namespace gridfuse::passes
