#include "passes/plan/sequence.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "ir/print.hpp"
#include "passes/fusion/in_place.hpp"
#include "passes/layout/layout.hpp"
#include "passes/plan/carrying.hpp"
#include "passes/schedule/loop_kernels.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kNever = INT32_MAX;

/// Plans one sequence.
class SequencePlanner {
 public:
  /// The sequence may free or overwrite the grids that it makes and those `given`, but not before
  /// its end if they are `kept`.
  SequencePlanner(Planning& planning, const Sequence& items, const Grids& given, const Grids& kept,
                  int loops)
      : planning_(planning),
        writer_(planning.writer),
        homes_(planning.homes),
        items_(items),
        loops_(loops) {
    for (const Grid grid : given) lastUse_[grid] = -1;
    for (int k = 0; k < std::ssize(items); ++k) {
      for (const Grid input : items[k].inputs()) {
        if (lastUse_.contains(input)) lastUse_[input] = k;
      }
      for (const Grid output : items[k].outputs()) lastUse_[output] = k;
    }
    for (const Grid grid : kept) {
      if (lastUse_.contains(grid)) lastUse_[grid] = kNever;
    }
    for (int k = 0; k < std::ssize(items); ++k) {
      for (const auto& [output, input] : items[k].updates()) {
        if (dies(input, k) && !heirs_.contains(input) && mayReplace(items[k], output, input))
          heirs_.try_emplace(input, Heir{&items[k], output});
      }
    }
    for (const auto& [grid, last] : lastUse_) dying_[last].push_back(grid);
    for (auto& [last, grids] : dying_) std::ranges::sort(grids, {}, &GridNode::id);
  }

  /// Asks for a grid of this sequence to be computed in `home`.
  void aim(Grid grid, Home home) {
    if (lastUse_.contains(grid)) reserved_.try_emplace(grid, std::move(home));
  }

  void run() {
    for (int k = -1; k < std::ssize(items_); ++k) {
      if (k >= 0) plan(items_[k]);
      for (const Grid grid : dying_[k]) release(grid);
    }
  }

  /// Copies the grid there, unless it is there.
  void deliver(Grid grid, const Storage& to) {
    const Storage& from = homes_.at(grid).storage;
    if (from.address == to.address) return;
    if (loops_ > 0 && grid->rank() > 0 && planning_.launcher.reports) {
      planning_.report.notes.push_back(
          fmt::format("line {}: {} is copied in every iteration of a loop, since its old value is "
                      "still needed or lies differently in memory",
                      grid->location.line, planning_.launcher.nameOf(grid)));
    }
    if (from.strides == to.strides && isDense(grid, to)) {
      writer_.emit({.kind = StepKind::Copy,
                    .target = writer_(to.address),
                    .a = writer_(from.address),
                    .b = writer_(bytesFor(grid))});
      return;
    }
    const Grid copy = makeMap(grid->sizes, read(grid, axes(grid->rank())), grid->location);
    copy->name = grid->name;
    planning_.launcher.launch({.stages = {copyNest(copy, grid)}}, {{grid, from}, {copy, to}});
  }

  /// Frees what was kept to the end.
  void finish() {
    for (const Grid grid : dying_[kNever]) release(grid);
  }

 private:
  /// The item that takes over a grid's memory, for this output.
  struct Heir {
    const Item* item;
    Grid output;
  };
  /// A time loop writes `first`, then `second`, then `first` again.
  struct Blocks {
    Home result;
    Expr first, second;
    Expr spare;  ///< to free after the loop
  };

  [[nodiscard]] bool dies(Grid grid, int item) const {
    const auto last = lastUse_.find(grid);
    return last != lastUse_.end() && last->second == item;
  }

  [[nodiscard]] bool mayReplace(const Item& item, Grid output, Grid input) const {
    // A walk is formed only if its updates can be done in place.
    if (item.stages.size() > 1) return true;
    if (item.control == nullptr)
      return canUpdateInPlace(item.stages[0], output, planning_.context.facts);
    if (item.control->kind == ControlKind::Branch) return true;
    return !item.readsInside(input) && std::ranges::count(item.control->initial, input) == 1;
  }

  [[nodiscard]] bool inherits(Grid output, Grid input) const {
    const auto heir = heirs_.find(input);
    return heir != heirs_.end() && heir->second.output == output && homes_.at(input).writable;
  }

  [[nodiscard]] Exprs stridesFor(Grid grid) const {
    return denseStrides(grid->sizes, planning_.program.orders.at(grid));
  }
  [[nodiscard]] bool isDense(Grid grid, const Storage& storage) const {
    return storage.strides == stridesFor(grid);
  }

  static Expr bytesFor(Grid grid) {
    const Expr count = product(grid->sizes) * bytesOf(grid->type);
    return select(lt(countOf(grid->sizes), constant(Type::F64, 1e17)), count, INT64_MAX);
  }

  Home allocate(Grid grid) {
    const Expr address = writer_.variable("block");
    writer_.emit(
        {.kind = StepKind::Allocate, .target = writer_(address), .a = writer_(bytesFor(grid))});
    return {{address, stridesFor(grid), countOf(grid->sizes)}, true, true};
  }

  void free(Expr address) { writer_.emit({.kind = StepKind::Free, .a = writer_(address)}); }

  void release(Grid grid) {
    const auto home = homes_.find(grid);
    if (home != homes_.end() && std::exchange(home->second.owned, false))
      free(home->second.storage.address);
  }

  /// Takes a dying grid's home, with the duty to free it.
  Home take(Grid grid) {
    Home home = homes_.at(grid);
    homes_.at(grid).owned = false;
    return home;
  }

  /// The place where a grid should be computed so that nothing later has to move it.
  Home reserve(Grid grid) {
    if (const auto found = reserved_.find(grid);
        found != reserved_.end() && isDense(grid, found->second.storage)) {
      return found->second;
    }
    const auto heir = heirs_.find(grid);
    if (heir == heirs_.end() || stridesFor(grid) != stridesFor(heir->second.output))
      return allocate(grid);
    const auto& [item, output] = heir->second;
    if (item->control == nullptr) return reserve(lastOfChain(*item, output));
    if (item->control->kind == ControlKind::Branch) return reserve(output);
    const Carrying carrying = carryingOf(*item, output->position);
    if (carrying == Carrying::InPlace) return reserve(output);
    if (carrying == Carrying::Moving ||
        (item->control->count && !planning_.context.knownAtCall(item->control->count))) {
      return allocate(grid);
    }
    const Blocks& blocks = blocksFor(*item, output);
    return {{blocks.second, stridesFor(grid), countOf(grid->sizes)}, false, true, blocks.first};
  }

  static Grid lastOfChain(const Item& region, Grid output) {
    for (const Grid later : region.outputs()) {
      if (later->base == output) output = later;
    }
    return output;
  }

  const Blocks& blocksFor(const Item& loop, Grid result) {
    if (const auto found = blocks_.find(result); found != blocks_.end()) return found->second;
    Blocks blocks{reserve(result), writer_.variable("first"), writer_.variable("second"), {}};
    const Expr target = blocks.result.storage.address;
    const Expr other = blocks.result.partner ? blocks.result.partner
                                             : blocks.spare = allocate(result).storage.address;
    const Expr odd = loop.control->count ? eq(mod(loop.control->count, 2), 1) : boolean(true);
    writer_.move(blocks.first, select(odd, target, other));
    writer_.move(blocks.second, select(odd, other, target));
    return blocks_[result] = blocks;
  }

  void note(Grid grid, const Home& home) {
    const auto reason = planning_.program.reasons.find(grid);
    if (!planning_.launcher.reports || reason == planning_.program.reasons.end() ||
        std::ranges::count(planning_.program.roots, grid) > 0 || home.isResult) {
      return;
    }
    planning_.report.stored.push_back({planning_.launcher.nameOf(grid),
                                       printType(grid->type, grid->sizes), grid->location.line,
                                       reason->second});
  }

  /// A home for `output` that starts with the contents of `input`.
  Home startFrom(Grid output, Grid last, Grid input) {
    if (inherits(output, input)) return take(input);
    Home home = reserve(last);
    deliver(input, home.storage);
    return home;
  }

  void plan(const Item& item) {
    if (item.control == nullptr) {
      planRegion(item);
    } else if (item.kernel) {
      planLoopKernel(item);
    } else if (item.control->kind == ControlKind::Loop) {
      planLoop(item);
    } else {
      planBranch(item);
    }
  }

  void planRegion(const Item& region) {
    std::unordered_map<Grid, Storage> storage;
    for (const Grid input : region.inputs()) storage[input] = homes_.at(input).storage;
    const Grids outputs = region.outputs();
    for (const Grid output : outputs) {
      if (std::ranges::count(region.staged, output) > 0) continue;
      if (output->base == nullptr) {
        homes_[output] = reserve(output);
        note(output, homes_[output]);
      } else if (std::ranges::count(outputs, output->base) > 0) {
        homes_[output] = take(output->base);
      } else {
        homes_[output] = startFrom(output, lastOfChain(region, output), output->base);
      }
      storage[output] = homes_[output].storage;
    }
    planning_.launcher.launch(region, std::move(storage));
  }

  void planLoopKernel(const Item& loop) {
    std::unordered_map<Grid, Storage> storage;
    for (const Grid input : loop.inputs()) storage[input] = homes_.at(input).storage;
    for (const Grid result : loop.outputs()) {
      const bool inPlace = carryingOf(loop, result->position) == Carrying::InPlace;
      homes_[result] = inPlace ? startFrom(result, result, loop.control->initial[result->position])
                               : reserve(result);
      storage[result] = homes_[result].storage;
    }
    Exprs temporaries;
    for (const Item& item : loop.bodies[0]) {
      for (const Grid grid : item.outputs()) {
        const LoopKernel::Variable& variable = loop.kernel->variables.at(grid);
        if (!variable.inRegisters && variable.home == nullptr)
          temporaries.push_back((storage[grid] = allocate(grid).storage).address);
      }
    }
    planning_.launcher.launch(loop, std::move(storage));
    for (const Expr address : temporaries) free(address);
  }

  void planBranch(const Item& branch) {
    const Control& c = *branch.control;
    Grids given;
    std::vector<std::pair<int, Home>> results;
    const auto updates = branch.updates();
    for (int k = 0; k < std::ssize(c.results); ++k) {
      const auto update = std::ranges::find(updates, c.results[k], &std::pair<Grid, Grid>::first);
      if (update == updates.end() || !inherits(c.results[k], update->second)) {
        // These are delivered first, while what the others overwrite is still whole.
        results.emplace(results.begin(), k, reserve(c.results[k]));
        continue;
      }
      given.push_back(update->second);
      results.emplace_back(k, take(update->second));
    }
    const auto planArm = [&](std::size_t arm) {
      const Grids& values = arm == 0 ? c.ifTrue : c.ifFalse;
      SequencePlanner planner(planning_, branch.bodies[arm], given, branch.yields(arm), loops_);
      for (const auto& [k, home] : std::span(results).first(results.size() - given.size())) {
        planner.aim(values[k], {home.storage, false, true, {}, home.isResult});
      }
      planner.run();
      for (const auto& [k, home] : results) planner.deliver(values[k], home.storage);
      planner.finish();
    };
    writer_.branch(c.condition, [&] { planArm(0); }, [&] { planArm(1); });
    for (const auto& [k, home] : results) homes_[c.results[k]] = home;
  }

  /// One grid that a loop carries.
  struct Slot {
    int k;
    Carrying carrying;
    Home result;
    Expr current, upcoming, other;
  };

  Slot enter(const Item& loop, int k) {
    const Control& c = *loop.control;
    const Grid initial = c.initial[k];
    const Grid result = c.results[k];
    Slot slot{k, carryingOf(loop, k)};
    if (slot.carrying == Carrying::InPlace) {
      slot.result = startFrom(result, result, initial);
      homes_[c.carried[k]] = {slot.result.storage, false, true};
      return slot;
    }
    Storage storage{writer_.variable("current"), stridesFor(result), countOf(result->sizes)};
    const Home& start = homes_.at(initial);
    const bool fits = start.storage.strides == storage.strides;
    slot.current = storage.address;
    if (slot.carrying == Carrying::Moving) {
      const Home own =
          inherits(result, initial) && start.owned && fits ? take(initial) : allocate(result);
      deliver(initial, own.storage);
      writer_.move(slot.current, own.storage.address);
      homes_[c.carried[k]] = slot.result = {storage, true, true};
      return slot;
    }
    const Blocks& blocks = blocksFor(loop, result);
    slot.result = blocks.result;
    writer_.move(slot.upcoming = writer_.variable("upcoming"), blocks.first);
    writer_.move(slot.other = writer_.variable("other"), blocks.second);
    if (!fits) deliver(initial, {slot.other, storage.strides, storage.span});
    writer_.move(slot.current, fits ? start.storage.address : slot.other);
    homes_[c.carried[k]] = {storage, false, false};
    return slot;
  }

  void iterate(const Item& loop, const std::vector<Slot>& slots) {
    const Control& c = *loop.control;
    Grids given;
    for (const Slot& slot : slots) given.push_back(c.carried[slot.k]);
    // Rounds are no iterations of the user's: a copy in each is too rare to report.
    const int loops = loops_ + (planning_.context.rounds.contains(&c) ? 0 : 1);
    SequencePlanner body(planning_, loop.bodies[0], given, loop.yields(0), loops);
    const auto at = [&](const Slot& slot, Expr address) {
      Storage storage = slot.result.storage;
      storage.address = address;
      return storage;
    };
    for (const Slot& slot : slots) {
      if (slot.upcoming) body.aim(c.next[slot.k], {at(slot, slot.upcoming), false, true});
    }
    body.run();
    // Blocks change hands all at once, since one may go where another was.
    std::vector<std::pair<Expr, Expr>> moves;
    for (const Slot& slot : slots) {
      const Grid next = c.next[slot.k];
      if (slot.carrying != Carrying::Moving) continue;
      const bool handsOn = body.lastUse_.contains(next) && homes_.at(next).owned &&
                           homes_.at(next).storage.strides == slot.result.storage.strides;
      const Home home = handsOn ? take(next) : allocate(c.results[slot.k]);
      body.deliver(next, home.storage);
      writer_.move(moves.emplace_back(slot.current, writer_.variable("handed")).second,
                   home.storage.address);
    }
    for (const Slot& slot : slots) {
      if (slot.carrying == Carrying::Moving) continue;
      body.deliver(c.next[slot.k], slot.upcoming ? at(slot, slot.upcoming) : slot.result.storage);
      if (!slot.upcoming) continue;
      moves.insert(
          moves.end(),
          {{slot.current, slot.upcoming}, {slot.upcoming, slot.other}, {slot.other, slot.current}});
    }
    body.finish();
    for (const auto& [to, from] : moves) writer_.move(to, from);
  }

  void planLoop(const Item& loop) {
    const Control& c = *loop.control;
    std::vector<Slot> slots;
    for (int k = 0; k < std::ssize(c.results); ++k) slots.push_back(enter(loop, k));
    // The count is worked out once, before anything that it reads can change.
    if (c.count) writer_(c.count);
    const Expr inRange =
        c.count ? intern(Op::Lt, Type::Bool, 0, {c.counter, c.count}) : boolean(true);
    writer_.loop(c.counter, {inRange, c.condition}, [&] { iterate(loop, slots); });
    for (const Slot& slot : slots) {
      const Grid result = c.results[slot.k];
      homes_[result] = slot.result;
      if (slot.carrying != Carrying::Alternating) continue;
      writer_.emit({.kind = StepKind::Copy,
                    .target = writer_(slot.result.storage.address),
                    .a = writer_(slot.current),
                    .b = writer_(bytesFor(result))});
      if (const Expr spare = blocks_.at(result).spare) free(spare);
    }
  }

  Planning& planning_;
  PlanWriter& writer_;
  Homes& homes_;
  const Sequence& items_;
  int loops_;
  std::unordered_map<Grid, int> lastUse_;
  std::map<int, Grids> dying_;
  std::unordered_map<Grid, Heir> heirs_;
  Homes reserved_;
  std::unordered_map<Grid, Blocks> blocks_;
};

}  // namespace

void planRoots(Planning& planning, const std::vector<Delivery>& deliveries) {
  planning.writer.addressOf = [&](Expr read) {
    const Storage& storage = planning.homes.at(read->grid()).storage;
    Expr address = storage.address;
    for (std::size_t d = 0; d < storage.strides.size(); ++d) {
      address = address + read->indexes()[d] * storage.strides[d] * bytesOf(read.type());
    }
    return address;
  };
  Grids written;
  for (const auto& [grid, home] : planning.homes) {
    if (home.writable) written.push_back(grid);
  }
  SequencePlanner planner(planning, planning.program.items, written, planning.program.roots, 0);
  for (const Delivery& delivery : deliveries) {
    if (delivery.isFree) planner.aim(delivery.grid, {delivery.storage, false, true, {}, true});
  }
  planner.run();
  for (const Delivery& delivery : deliveries) planner.deliver(delivery.grid, delivery.storage);
  planner.finish();
}

}  // namespace gridfuse::passes
