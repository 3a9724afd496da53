#include "passes/lower/emit_product.hpp"

#include <algorithm>

#include "passes/indexing.hpp"
#include "passes/lower/accumulators.hpp"
#include "passes/lower/groups.hpp"

namespace gridfuse::passes {
namespace {

// A thread reads this many of its points from shared memory at once.
constexpr int kRun = 4;
// Three warps for each of a multiprocessor's schedulers.
constexpr int kTileRegisters = 168;

class ProductEmitter {
 public:
  ProductEmitter(const Nest& nest, const StagedProduct& staged, KernelBuilder& builder)
      : nest_(nest),
        staged_(staged),
        builder_(builder),
        lanes_(staged.sides[0].lanes * staged.sides[1].lanes),
        thread_(cast(Type::I64, lane(lanes_))),
        point_(nest.extents.size() + nest.phases[0].extents.size()) {}

  KernelLaunch run(Expr work) {
    builder_.setLanes(lanes_);
    builder_.setRegisters(staged_.unroll > kRun ? kTileRegisters : 0);
    if (!nest_.lines.empty()) builder_.setLine(*nest_.lines.rbegin());
    const Expr groups = findTile();
    const Expr steps = builder_.size(ceilDiv(product(nest_.phases[0].extents), staged_.depth));
    Accumulators sums(
        builder_, nest_.phases[0].reductions,
        {.points = static_cast<std::size_t>(staged_.unroll) * staged_.unroll, .varying = true});
    const Expr length = builder_.size(ceilDiv(steps, share_.chunks));
    const Expr begin = builder_.letIndex("begin", share_.chunk * length);
    const Expr end = builder_.letIndex("end", minimum(begin + length, steps));
    store(fetch(builder_.letIndex("next", minimum(begin, steps - 1))), mod(begin, 2));
    builder_.loop("step", begin, end, 1, [&](Expr step) {
      builder_.emit(Sync{});
      // The next step's values arrive meanwhile, for the other half of the tiles.
      const std::vector<Fetched> next =
          fetch(builder_.letIndex("next", minimum(step + 1, steps - 1)));
      addTerms(sums, step);
      store(next, 1 - mod(step, 2));
    });
    sums.finish(share_, [&](const Exprs& totals) { finish(totals); });
    return builder_.finish(groups, work, staged_.when, "register tile, operands in shared memory");
  }

 private:
  struct Side {
    const StagedProduct::Side* plan;
    Expr points, begin;
    Expr position;  ///< the thread's
    int length, pitch;
    /// One for each of its values.
    Grids tiles;
  };
  struct Fetched {
    Grid tile;
    int pitch;
    Expr offset, mask, value;
  };

  Expr findTile() {
    Exprs counts{builder_.size(product(extentsAt(nest_, staged_.sharedAxes))), {}, {}};
    for (int s = 0; s < 2; ++s) {
      const StagedProduct::Side& plan = staged_.sides[s];
      const int length = plan.lanes * staged_.unroll;
      // The spare columns put the terms of one point in different banks.
      const int pitch = length + kRun;
      sides_[s] = {
          .plan = &plan,
          .points = builder_.size(product(extentsAt(nest_, plan.axes))),
          .position = s == 0 ? mod(thread_, plan.lanes) : floorDiv(thread_, lanes_ / plan.lanes),
          .length = length,
          .pitch = pitch};
      for (const Expr value : plan.values)
        sides_[s].tiles.push_back(
            builder_.newMemory({.name = "side",
                                .type = value.type(),
                                .place = Place::Tile,
                                .count = std::int64_t{2} * staged_.depth * pitch}));
      counts[2 - s] = builder_.size(ceilDiv(sides_[s].points, length));
    }
    share_ = {.chunks = builder_.size(staged_.chunks), .tiles = builder_.size(product(counts))};
    const Exprs parts = digitsOf(builder_, builder_.group(), {share_.chunks, share_.tiles});
    share_.chunk = parts[0];
    share_.tile = parts[1];
    const Exprs digits = digitsOf(builder_, share_.tile, counts);
    place(point_, staged_.sharedAxes, digits[0]);
    for (int s = 0; s < 2; ++s)
      sides_[s].begin = builder_.letIndex("begin", digits[2 - s] * sides_[s].length);
    return share_.chunks * share_.tiles;
  }

  /// Sets the indexes along `axes`, which count as one.
  void place(Exprs& point, const std::vector<int>& axes, Expr number) {
    const Exprs domain = concatenated(nest_.extents, nest_.phases[0].extents);
    for (std::size_t k = axes.size(); k-- > 0;) {
      const Expr extent = builder_.size(domain[axes[k]]);
      point[axes[k]] = k == 0 ? number : mod(number, extent);
      number = floorDiv(number, extent);
    }
  }

  /// A thread's points are a warp's width apart, so that results are stored side by side, but its
  /// runs lie together in the tile.
  static Expr slotOf(const Side& side, Expr point) {
    const int lanes = side.plan->lanes;
    return floorDiv(point, lanes * kRun) * lanes * kRun + mod(point, lanes) * kRun +
           mod(floorDiv(point, lanes), kRun);
  }
  static Expr pointOf(const Side& side, Expr slot) {
    const int lanes = side.plan->lanes;
    return floorDiv(slot, lanes * kRun) * lanes * kRun + mod(slot, kRun) * lanes +
           mod(floorDiv(slot, kRun), lanes);
  }

  /// Evaluates the thread's share of both sides for one step.
  std::vector<Fetched> fetch(Expr step) {
    std::vector<int> termAxes;
    for (int k = nest_.rank(); k < std::ssize(point_); ++k) termAxes.push_back(k);
    std::vector<Fetched> fetched;
    for (const Side& side : sides_) {
      const bool alongTerms = side.plan->isDenseAlongTerms;
      const int inner = alongTerms ? staged_.depth : side.length;
      const int elements = side.length * staged_.depth;
      for (int first = 0; first < elements; first += lanes_) {
        const Expr exists =
            first + lanes_ <= elements ? boolean(true) : lt(first + thread_, elements);
        const Expr element =
            exists.isTrue() ? first + thread_ : minimum(first + thread_, elements - 1);
        const Expr across = inner == lanes_ ? thread_ : mod(element, inner);
        const Expr down = inner == lanes_ ? Expr(first / inner) : floorDiv(element, inner);
        const Expr own = alongTerms ? pointOf(side, down) : across;
        const Expr term = alongTerms ? across : down;
        Exprs point = point_;
        // A point past the end repeats the last, and nothing comes of it.
        place(point, side.plan->axes, minimum(side.begin + own, side.points - 1));
        place(point, termAxes, step * staged_.depth + term);
        const Expr inside = isTerm(step * staged_.depth + term);
        for (std::size_t v = 0; v < side.tiles.size(); ++v) {
          const Expr value = underMask(at(point, side.plan->values[v]), inside);
          fetched.push_back({side.tiles[v], side.pitch,
                             term * side.pitch + (alongTerms ? down : slotOf(side, own)), exists,
                             builder_.let("part", builder_.lower(select(
                                                      inside, value, constant(value.type(), 0))))});
        }
      }
    }
    return fetched;
  }

  [[nodiscard]] Expr isTerm(Expr number) const {
    const Expr terms = product(nest_.phases[0].extents);
    return mod(terms, staged_.depth) == 0 ? boolean(true) : lt(number, terms);
  }

  static Expr at(Exprs point, Expr expr) {
    std::ranges::replace(point, Expr(), Expr(0));
    return substituteAxes(expr, point);
  }

  void store(const std::vector<Fetched>& fetched, Expr half) {
    for (const auto& [tile, pitch, offset, mask, value] : fetched)
      builder_.storeAdjacent(tile, half * staged_.depth * pitch + offset, builder_.lower(mask),
                             {value});
  }

  /// A side's values at each of the thread's points.
  std::vector<ExprMap> valuesOf(const Side& side, Expr row) {
    std::vector<ExprMap> values(staged_.unroll);
    for (std::size_t v = 0; v < side.tiles.size(); ++v) {
      for (int first = 0; first < staged_.unroll; first += kRun) {
        const Expr offset = row * side.pitch + first * side.plan->lanes + side.position * kRun;
        const Exprs run = builder_.loadAdjacent(side.tiles[v], offset, boolean(true), kRun);
        for (int k = 0; k < kRun; ++k) values[first + k][side.plan->values[v]] = run[k];
      }
    }
    return values;
  }

  void addTerms(Accumulators& sums, Expr step) {
    const std::vector<Reduction>& reductions = nest_.phases[0].reductions;
    const auto isOfBothSides = [&](const Reduction& r) {
      return std::ranges::all_of(staged_.sides, [&](const auto& side) {
        return std::ranges::find_first_of(side.values, r.term->operands) != side.values.end();
      });
    };
    // Past the last term the sides hold zeros, whose products add nothing.
    const bool needsMask =
        !staged_.isContraction || !std::ranges::all_of(reductions, isOfBothSides);
    for (int term = 0; term < staged_.depth; ++term) {
      const Expr row = mod(step, 2) * staged_.depth + term;
      const std::vector<ExprMap> columns = valuesOf(sides_[0], row);
      builder_.forget();
      const Expr mask =
          needsMask ? builder_.lower(isTerm(step * staged_.depth + term)) : boolean(true);
      std::vector<Accumulators::Term> terms;
      for (const ExprMap& across : valuesOf(sides_[1], row)) {
        for (ExprMap values : columns) {
          values.insert(across.begin(), across.end());
          const std::size_t point = terms.size() / reductions.size();
          for (std::size_t r = 0; r < reductions.size(); ++r)
            terms.push_back({r, point, 0, substitute(reductions[r].term, values), mask});
        }
      }
      sums.add(std::move(terms), staged_.isContraction);
    }
  }

  void finish(const Exprs& totals) {
    auto total = totals.begin();
    for (const std::vector<int>& own : pointsOf(std::array{staged_.unroll, staged_.unroll})) {
      Exprs point = point_;
      Expr live = boolean(true);
      for (int s = 0; s < 2; ++s) {
        const Side& side = sides_[s];
        const Expr number = side.begin + side.position + own[1 - s] * side.plan->lanes;
        place(point, side.plan->axes, number);
        live = live & lt(number, side.points);
      }
      ExprMap results;
      for (const Reduction& reduction : nest_.phases[0].reductions)
        results[reduction.result] = *total++;
      const auto here = [&](Expr expr) {
        return builder_.lower(underMask(substitute(at(point, expr), results), live));
      };
      std::vector<Store> stores;
      for (const Sink& sink : nest_.sinks) {
        stores.push_back({builder_.access(sink.grid, here(sink.indexes[0]), builder_.lower(live)),
                          builder_.let("value", here(sink.value))});
      }
      for (const Store& each : stores) builder_.emit(each);
    }
  }

  const Nest& nest_;
  const StagedProduct& staged_;
  KernelBuilder& builder_;
  int lanes_;
  Expr thread_;
  /// With the indexes that the whole block shares.
  Exprs point_;
  std::array<Side, 2> sides_{};
  Share share_;
};

}  // namespace

KernelLaunch lowerProduct(const Nest& flat, const StagedProduct& staged, KernelBuilder builder,
                          Expr work) {
  return ProductEmitter(flat, staged, builder).run(work);
}

}  // namespace gridfuse::passes
