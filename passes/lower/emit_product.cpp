#include "passes/lower/emit_product.hpp"

#include <algorithm>

#include "passes/indexing.hpp"
#include "passes/lower/accumulators.hpp"
#include "passes/lower/groups.hpp"

namespace gridfuse::passes {
namespace {

// A thread reads this many of its points from shared memory at once.
constexpr int kRun = 4;

class ProductEmitter {
 public:
  ProductEmitter(const Nest& nest, const StagedProduct& staged, KernelBuilder& builder)
      : nest_(nest),
        staged_(staged),
        builder_(builder),
        lanes_(staged.factors[0].lanes * staged.factors[1].lanes),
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
    store(fetch(0), 0);
    builder_.loop("step", 0, steps, 1, [&](Expr step) {
      builder_.emit(Sync{});
      // The next step's factors arrive meanwhile, for the other half of the tiles.
      const std::vector<Fetched> next =
          fetch(builder_.letIndex("next", minimum(step + 1, steps - 1)));
      multiply(sums, mod(step, 2));
      store(next, 1 - mod(step, 2));
    });
    sums.finish({}, [&](const Exprs& totals) { finish(totals); });
    return builder_.finish(groups, work, staged_.when, "register tile, factors in shared memory");
  }

 private:
  struct Side {
    const StagedProduct::Factor* factor;
    Expr points, begin;
    Expr position;  ///< the thread's
    int length, pitch;
    Grids tiles;  ///< one for each of the factor's values
  };
  struct Fetched {
    const Side* side;
    Grid tile;
    Expr offset, mask, value;
  };

  Expr findTile() {
    Exprs counts{builder_.size(product(extentsAt(nest_, staged_.sharedAxes))), {}, {}};
    for (int s = 0; s < 2; ++s) {
      const StagedProduct::Factor& factor = staged_.factors[s];
      const int length = factor.lanes * staged_.unroll;
      // The spare columns put the terms of one point in different banks.
      const int pitch = length + kRun;
      sides_[s] = {.factor = &factor,
                   .points = builder_.size(product(extentsAt(nest_, factor.axes))),
                   .position = s == 0 ? mod(thread_, factor.lanes)
                                      : floorDiv(thread_, lanes_ / factor.lanes),
                   .length = length,
                   .pitch = pitch};
      for (const Expr value : factor.values) {
        sides_[s].tiles.push_back(
            builder_.newMemory({.name = "factor",
                                .type = value.type(),
                                .place = Place::Tile,
                                .count = std::int64_t{2} * staged_.depth * pitch}));
      }
      counts[2 - s] = builder_.size(ceilDiv(sides_[s].points, length));
    }
    const Exprs digits = digitsOf(builder_, builder_.group(), counts);
    place(point_, staged_.sharedAxes, digits[0]);
    for (int s = 0; s < 2; ++s)
      sides_[s].begin = builder_.letIndex("begin", digits[2 - s] * sides_[s].length);
    return product(counts);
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
    const int lanes = side.factor->lanes;
    return floorDiv(point, lanes * kRun) * lanes * kRun + mod(point, lanes) * kRun +
           mod(floorDiv(point, lanes), kRun);
  }
  static Expr pointOf(const Side& side, Expr slot) {
    const int lanes = side.factor->lanes;
    return floorDiv(slot, lanes * kRun) * lanes * kRun + mod(slot, kRun) * lanes +
           mod(floorDiv(slot, kRun), lanes);
  }

  /// Evaluates the thread's share of both factors for one step.
  std::vector<Fetched> fetch(Expr step) {
    const Expr terms = product(nest_.phases[0].extents);
    std::vector<int> termAxes;
    for (int k = nest_.rank(); k < std::ssize(point_); ++k) termAxes.push_back(k);
    std::vector<Fetched> fetched;
    for (const Side& side : sides_) {
      const bool alongTerms = side.factor->isDenseAlongTerms;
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
        place(point, side.factor->axes, minimum(side.begin + own, side.points - 1));
        place(point, termAxes, step * staged_.depth + term);
        const Expr isTerm =
            mod(terms, staged_.depth) == 0 ? boolean(true) : lt(step * staged_.depth + term, terms);
        for (std::size_t k = 0; k < side.tiles.size(); ++k) {
          const Expr value = underMask(at(point, side.factor->values[k]), isTerm);
          fetched.push_back(
              {&side, side.tiles[k], term * side.pitch + (alongTerms ? down : slotOf(side, own)),
               exists,
               builder_.let("factor",
                            builder_.lower(select(isTerm, value, constant(value.type(), 0))))});
        }
      }
    }
    return fetched;
  }

  static Expr at(Exprs point, Expr expr) {
    std::ranges::replace(point, Expr(), Expr(0));
    return substituteAxes(expr, point);
  }

  void store(const std::vector<Fetched>& fetched, Expr half) {
    for (const auto& [side, tile, offset, mask, value] : fetched)
      builder_.storeAdjacent(tile, half * staged_.depth * side->pitch + offset,
                             builder_.lower(mask), {value});
  }

  /// The thread's points in one row of a tile.
  Exprs loadOwn(const Side& side, Grid tile, Expr row) {
    Exprs values;
    for (int first = 0; first < staged_.unroll; first += kRun) {
      const Expr offset = row * side.pitch + first * side.factor->lanes + side.position * kRun;
      values = concatenated(values, builder_.loadAdjacent(tile, offset, boolean(true), kRun));
    }
    return values;
  }

  void multiply(Accumulators& sums, Expr half) {
    std::vector<Accumulators::Term> terms;
    for (int term = 0; term < staged_.depth; ++term) {
      std::array<std::vector<Exprs>, 2> values;
      for (int s = 0; s < 2; ++s) {
        for (const Grid tile : sides_[s].tiles)
          values[s].push_back(loadOwn(sides_[s], tile, half * staged_.depth + term));
      }
      for (std::size_t sum = 0; sum < staged_.products.size(); ++sum) {
        std::size_t point = 0;
        for (const Expr b : values[1][staged_.products[sum][1]]) {
          for (const Expr a : values[0][staged_.products[sum][0]])
            terms.push_back({sum, point++, 0, a * b, boolean(true)});
        }
      }
      builder_.forget();
      sums.add(std::exchange(terms, {}), true);
    }
  }

  void finish(const Exprs& totals) {
    auto total = totals.begin();
    for (const std::vector<int>& own : pointsOf(std::array{staged_.unroll, staged_.unroll})) {
      Exprs point = point_;
      Expr live = boolean(true);
      for (int s = 0; s < 2; ++s) {
        const Side& side = sides_[s];
        const Expr number = side.begin + side.position + own[1 - s] * side.factor->lanes;
        place(point, side.factor->axes, number);
        live = live & lt(number, side.points);
      }
      ExprMap results;
      for (const Reduction& sum : nest_.phases[0].reductions) results[sum.result] = *total++;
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
};

}  // namespace

KernelLaunch lowerProduct(const Nest& flat, const StagedProduct& staged, KernelBuilder builder,
                          Expr work) {
  return ProductEmitter(flat, staged, builder).run(work);
}

}  // namespace gridfuse::passes
