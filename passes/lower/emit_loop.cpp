#include "passes/lower/emit_loop.hpp"

#include <algorithm>

#include "ir/print.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/lower/emit_resident.hpp"
#include "passes/lower/groups.hpp"
#include "passes/schedule/accesses.hpp"
#include "passes/schedule/loop_kernels.hpp"

namespace gridfuse::passes {
namespace {

// An iteration waits for the one before, so a CPU needs several vectors in flight.
constexpr int kVectorsInFlight = 4;
// Small blocks spread few points over more of a GPU.
constexpr int kGpuLoopLanes = 64;

void forEachNest(const Item& item, const std::function<void(const Nest&)>& each) {
  std::ranges::for_each(item.stages, each);
  for (const Sequence& body : item.bodies) {
    for (const Item& inner : body) forEachNest(inner, each);
  }
}

class LoopEmitter {
 public:
  LoopEmitter(const Item& loop, KernelBuilder& builder)
      : loop_(loop), kernel_(*loop.kernel), builder_(builder) {}

  KernelLaunch run() {
    const Control& c = *loop_.control;
    for (const Grid result : c.results)
      builder_.bufferOf((results_[result] = builder_.global(result)).memory)->readOnly = false;
    placeVariables();
    Expr groups;
    if (kernel_.isResident) {
      resident_.emplace(builder_);
      alternate(constant(Type::U32, 0));
      copyThroughMemory(c.carried, c.initial);
    } else {
      chooseLanes();
      Groups tiles(builder_, Nest{kernel_.extents}, schedule_);
      share_ = tiles.shareOf(builder_.group());
      groups = maximum(tiles.count(), 1);
    }

    emit(loop_);
    Grids stored;
    for (const Grid result : c.results)
      builder_.place(stored.emplace_back(makeCarried(result)), results_.at(result));
    assign(stored, c.results, c.results);
    if (resident_) copyThroughMemory(stored, c.carried);

    const Expr trips = c.count && builder_.isHost(c.count) ? cast(Type::F64, c.count)
                                                           : constant(Type::F64, kNominalTrips);
    // Scalar operations take as long as whole vectors.
    const Expr lanes = cast(Type::F64, maximum(product(kernel_.extents), 16));
    const Expr work = cast(Type::I64, lanes * trips * costOfIteration(loop_, builder_.context()));
    const char* description = resident_                 ? "resident loop"
                              : kernel_.extents.empty() ? "loop in one thread"
                                                        : "loop in each lane";
    return builder_.finish(resident_ ? resident_->groups() : groups, work, boolean(true),
                           description);
  }

 private:
  void placeVariables() {
    Grids variables;
    for (const auto& [grid, variable] : kernel_.variables) variables.push_back(grid);
    std::ranges::sort(variables, {}, &GridNode::id);
    for (const Grid grid : variables) {
      const LoopKernel::Variable& variable = kernel_.variables.at(grid);
      if (variable.inRegisters) {
        builder_.place(grid, registersFor(grid, variable));
      } else if (!kernel_.isResident) {
        builder_.place(grid, results_.at(variable.home));
      } else if (variable.home == nullptr) {
        Buffer& shared = *builder_.bufferOf(builder_.placementOf(grid).memory);
        shared.readOnly = false;
        shared.coherent = true;
      } else if (grid == variable.home) {
        blocks_[grid] = builder_.scratch(grid->type, 2 * product(grid->sizes));
      }
    }
    if (kernel_.isResident)
      iterations_ = builder_.newMemory(
          {.name = "iterations", .type = Type::U32, .place = Place::Owned, .varying = false});
  }

  /// Puts a resident loop's carried grids in one half of their blocks, and their next values in the
  /// other.
  void alternate(Expr iteration) {
    const Control& c = *loop_.control;
    iteration_ = iteration;
    const Expr half =
        builder_.letIndex("parity", cast(Type::I64, iteration & constant(Type::U32, 1)));
    for (std::size_t k = 0; k < c.results.size(); ++k) {
      if (inRegisters(c.results[k])) continue;
      const auto in = [&](Expr which) {
        const Expr start =
            builder_.letIndex("half", which * builder_.size(product(c.results[k]->sizes)));
        return KernelBuilder::Placement{
            blocks_.at(c.results[k]),
            [start, dense = results_.at(c.results[k]).offset](std::span<const Expr> indexes) {
              return start + dense(indexes);
            }};
      };
      builder_.place(c.carried[k], in(half));
      builder_.place(c.next[k], in(1 - half));
    }
  }

  Expr currentIteration() {
    builder_.forget();
    return builder_.let("iteration", builder_.lower(read(iterations_, Exprs{0})));
  }

  void copyThroughMemory(const Grids& to, const Grids& from) {
    for (std::size_t k = 0; k < to.size(); ++k) {
      if (!inRegisters(loop_.control->results[k]))
        resident_->emit(copyNest(to[k], from[k]), iteration_);
    }
  }

  [[nodiscard]] bool inRegisters(Grid grid) const { return kernel_.variables.at(grid).inRegisters; }

  /// The sizes of what one point holds of a grid.
  static std::vector<int> ownSizes(Grid grid, const LoopKernel::Variable& variable) {
    std::vector<int> sizes;
    for (int d = 0; d < grid->rank(); ++d) {
      sizes.push_back(std::ranges::count(variable.dimensions, d) > 0
                          ? 1
                          : static_cast<int>(*grid->sizes[d].asInt()));
    }
    return sizes;
  }

  KernelBuilder::Placement registersFor(Grid grid, const LoopKernel::Variable& variable) {
    const std::vector<int> sizes = ownSizes(grid, variable);
    const Grid memory =
        builder_.newMemory({.name = printName(grid),
                            .type = grid->type,
                            .place = Place::Owned,
                            .count = std::ssize(pointsOf(sizes)),
                            .varying = kernel_.isResident || !variable.dimensions.empty()});
    registers_.push_back(memory);
    return {memory, [sizes](std::span<const Expr> indexes) {
              Expr offset = 0;
              for (std::size_t d = 0; d < sizes.size(); ++d) {
                if (sizes[d] > 1) offset = offset * sizes[d] + indexes[d];
              }
              return offset;
            }};
  }

  void chooseLanes() {
    const int last = static_cast<int>(kernel_.extents.size()) - 1;
    schedule_.axes.assign(kernel_.extents.size(), {.steps = 1});
    int vector = 64;
    double dense = 0;
    double strided = 0;
    forEachNest(loop_, [&](const Nest& nest) {
      if (nest.rank() == 0) return;
      vector = std::min(vector, hostLanes(nest, builder_.context().machine));
      KernelBuilder probe = builder_.fork();
      dense += costOf(nest.expressions());
      for (const Stream& stream : streamsOf(probe.flatten(nest), std::nullopt)) {
        const bool inMemory = probe.bufferOf(stream.memory)->place == Place::Global;
        if (inMemory && stream.slopes[last] != 0) (stream.isDense(last) ? dense : strided) += 4;
      }
    });
    if (last >= 0 && builder_.isGpu()) schedule_.lanes = kGpuLoopLanes;
    if (last >= 0 && !builder_.isGpu() && builder_.context().choices.pick(strided < dense)) {
      schedule_.lanes = schedule_.axes[last].lanes =
          vector * (isSmall(kernel_.extents[last]) ? 1 : kVectorsInFlight);
    }
    builder_.setLanes(schedule_.lanes);
    for (const Grid memory : registers_) builder_.bufferOf(memory)->varying &= schedule_.lanes > 1;
  }

  void emit(const Nest& nest) {
    if (resident_) {
      resident_->emit(nest, iteration_);
      return;
    }
    const bool atPoints = nest.rank() > 0;
    Schedule schedule = atPoints ? schedule_ : Schedule{};
    Share share = atPoints ? share_ : Share{};
    for (const Phase& phase : nest.phases) {
      schedule.phases.emplace_back(phase.extents.size());
      share.phases.push_back(wholeRanges(phase.extents, schedule.phases.back()));
    }
    // Even with no points there is one group, for the grids that all of them share.
    builder_.branch(lt(0, product(nest.extents)),
                    [&] { emitNest(builder_, builder_.flatten(nest), schedule, share); });
  }

  /// `to[n] = from[n]` all at once, for those that are in registers, as `like[n]` is.
  void assign(const Grids& to, const Grids& from, const Grids& like) {
    Nest shared;
    Nest atPoints{kernel_.extents};
    for (std::size_t n = 0; n < to.size(); ++n) {
      const LoopKernel::Variable& variable = kernel_.variables.at(like[n]);
      if (!variable.inRegisters) continue;
      for (const std::vector<int>& point : pointsOf(ownSizes(like[n], variable))) {
        Exprs indexes(point.begin(), point.end());
        for (int k = 0; k < std::ssize(variable.dimensions); ++k)
          indexes[variable.dimensions[k]] = axis(k);
        (variable.dimensions.empty() ? shared : atPoints)
            .sinks.push_back({to[n], indexes, read(from[n], indexes), boolean(true)});
      }
    }
    for (const Nest* nest : {&shared, &atPoints}) {
      if (!nest->sinks.empty()) emit(*nest);
    }
  }

  Expr value(Expr expr) {
    builder_.forget();
    return builder_.let("test", builder_.lower(builder_.flatten(expr)));
  }

  void emit(const Item& item) {
    if (item.control == nullptr) {
      const Nest& nest = item.stages[0];
      for (const Grid output : nest.outputs()) {
        if (output->base == nullptr || !inRegisters(output)) continue;
        // Updates that follow each other in one nest share their registers.
        if (output->base == nest.baseOf(output)) {
          assign({output}, {output->base}, {output});
        } else {
          builder_.place(output, builder_.placementOf(output->base));
        }
      }
      emit(nest);
      return;
    }
    const Control& c = *item.control;
    const Grids& results = c.results;
    const auto emitBody = [&](std::size_t k, const Grids& into) {
      for (const Item& inner : item.bodies[k]) emit(inner);
      assign(into, item.yields(k), results);
    };
    if (c.kind == ControlKind::Branch) {
      builder_.branch(
          value(c.condition), [&] { emitBody(0, results); }, [&] { emitBody(1, results); });
      return;
    }
    const Grids& carried = c.carried;
    assign(carried, c.initial, results);
    const Expr count = c.count ? value(c.count) : Expr(kSizeRange.high);
    builder_.branch(lt(0, count), [&] {
      builder_.wideLoop(c.counter->symbol().name, count, [&](Expr counter) {
        builder_.rename(c.counter, counter);
        if (!c.condition.isTrue()) builder_.emit(Break{~value(c.condition)});
        if (resident_) alternate(currentIteration());
        emitBody(0, carried);
        if (resident_)
          builder_.emit(Store{builder_.access(iterations_, 0, boolean(true)),
                              iteration_ + constant(Type::U32, 1)});
      });
    });
    if (resident_) alternate(currentIteration());
    assign(results, carried, results);
  }

  const Item& loop_;
  const LoopKernel& kernel_;
  KernelBuilder& builder_;
  Schedule schedule_;
  Share share_;
  Grids registers_;
  std::unordered_map<Grid, KernelBuilder::Placement> results_;

  std::optional<ResidentEmitter> resident_;
  std::unordered_map<Grid, Grid> blocks_;
  Grid iterations_ = nullptr;
  Expr iteration_;
};

}  // namespace

KernelLaunch lowerLoop(const Item& loop, KernelBuilder builder) {
  return LoopEmitter(loop, builder).run();
}

}  // namespace gridfuse::passes
