#include "passes/program.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "ir/print.hpp"
#include "ir/print/writer.hpp"

namespace gridfuse::passes {
namespace {

std::string listed(const Exprs& exprs) {
  return joined(exprs, [](Expr expr) { return print(expr); });
}

class Printer {
 public:
  std::string text;

  void sequence(const Sequence& items, int depth) {
    for (const Item& item : items) {
      if (item.control != nullptr) {
        control(item, depth);
        continue;
      }
      line(depth, "region:");
      for (const Grid grid : item.staged) line(depth + 1, "# in a tile: " + printName(grid));
      for (const Nest& stage : item.stages) nest(stage, depth + 1);
      if (!item.variant) continue;
      line(depth, "or, if " + print(item.variant->when) + ":");
      nest(item.variant->nest, depth + 1);
    }
  }

 private:
  void line(int depth, const std::string& content) {
    text += fmt::format("{:{}}{}\n", "", 4 * depth, content);
  }

  int loops(const Exprs& extents, int first, int depth) {
    if (extents.empty()) return depth;
    line(depth,
         fmt::format("for {} in grid({}):", listed(axes(static_cast<int>(extents.size()), first)),
                     listed(extents)));
    return depth + 1;
  }

  void sinks(const std::vector<Sink>& all, int depth) {
    for (const Sink& sink : all) {
      const char* how = sink.write == Write::Add ? "+=" : sink.write == Write::Max ? "max=" : "=";
      const std::string base =
          sink.grid->base != nullptr ? "  # updates " + printName(sink.grid->base) : "";
      line(depth, fmt::format("{}[{}] {} {}{}{}", printName(sink.grid), listed(sink.indexes), how,
                              print(sink.value),
                              sink.mask.isTrue() ? "" : " if " + print(sink.mask), base));
    }
  }

  void nest(const Nest& stage, int depth) {
    depth = loops(stage.extents, 0, depth);
    for (const Phase& phase : stage.phases) {
      const int inner = loops(phase.extents, stage.rank(), depth);
      for (const Reduction& reduction : phase.reductions) {
        line(inner, fmt::format("{} {}= {}", print(reduction.result), infoOf(reduction.op).spelling,
                                print(reduction.term)));
      }
      sinks(phase.sinks, inner);
    }
    sinks(stage.sinks, depth);
  }

  void assign(const Grids& to, const Grids& from, int depth) {
    for (std::size_t k = 0; k < to.size(); ++k)
      line(depth, printName(to[k]) + " = " + printName(from[k]));
  }

  void control(const Item& item, int depth) {
    const Control& c = *item.control;
    if (c.kind == ControlKind::Branch) {
      for (const int arm : {0, 1}) {
        line(depth, arm == 0 ? "if " + print(c.condition) + ":" : "else:");
        sequence(item.bodies[arm], depth + 1);
        assign(c.results, arm == 0 ? c.ifTrue : c.ifFalse, depth + 1);
      }
      return;
    }
    assign(c.carried, c.initial, depth);
    line(depth,
         fmt::format("for {} in range({}):", print(c.counter), c.count ? print(c.count) : "inf"));
    if (!c.condition.isTrue()) line(depth + 1, "if not " + print(c.condition) + ": break");
    sequence(item.bodies[0], depth + 1);
    assign(c.carried, c.next, depth + 1);
    assign(c.results, c.carried, depth);
  }
};

}  // namespace

bool Item::readsInside(Grid grid) const {
  const auto isAmong = [&](const Grids& grids) { return std::ranges::count(grids, grid) > 0; };
  return isAmong(yields(0)) || isAmong(gridsReadBy(expressionsOf(outputs().front()))) ||
         std::ranges::any_of(bodies[0], [&](const Item& item) { return isAmong(item.inputs()); });
}

Grids Item::outputs() const {
  if (control != nullptr) return control->results;
  Grids grids;
  for (const Nest& stage : stages) std::ranges::copy(stage.outputs(), std::back_inserter(grids));
  return grids;
}

const Grids& Item::yields(std::size_t k) const {
  if (control->kind == ControlKind::Loop) return control->next;
  return k == 0 ? control->ifTrue : control->ifFalse;
}

Grids Item::inputs() const {
  Grids needed;
  std::unordered_set<Grid> known;
  const auto need = [&](const Grids& grids) {
    for (const Grid grid : grids) {
      if (known.insert(grid).second) needed.push_back(grid);
    }
  };
  const auto define = [&](const Grids& grids) { known.insert(grids.begin(), grids.end()); };
  for (const Nest& stage : stages) {
    need(stage.inputs());
    define(stage.outputs());
  }
  if (variant) need(variant->nest.inputs());
  if (control == nullptr) return needed;
  if (control->kind == ControlKind::Loop) {
    need(control->initial);
    define(control->carried);
  }
  for (const Grid result : outputs()) need(gridsReadBy(expressionsOf(result)));
  for (std::size_t k = 0; k < bodies.size(); ++k) {
    for (const Item& item : bodies[k]) {
      need(item.inputs());
      define(item.outputs());
    }
    need(yields(k));
  }
  return needed;
}

std::vector<std::pair<Grid, Grid>> Item::updates() const {
  std::vector<std::pair<Grid, Grid>> pairs;
  for (const Nest& stage : stages) {
    for (const Grid output : stage.outputs()) {
      if (output->base == nullptr) continue;
      const Grid base = stage.baseOf(output);
      const auto earlier = std::ranges::find(pairs, base, &std::pair<Grid, Grid>::first);
      pairs.emplace_back(output, earlier != pairs.end() ? earlier->second : base);
    }
  }
  for (std::size_t k = 0; control != nullptr && k < control->results.size(); ++k) {
    if (control->kind == ControlKind::Loop) {
      pairs.emplace_back(control->results[k], control->initial[k]);
    } else if (const Grid origin = originOf(control->ifTrue[k], bodies[0]);
               origin == originOf(control->ifFalse[k], bodies[1])) {
      pairs.emplace_back(control->results[k], origin);
    }
  }
  return pairs;
}

Grid originOf(Grid grid, const Sequence& items) {
  for (const Item& item : std::views::reverse(items)) {
    if (grid->kind != GridKind::Scatter && grid->kind != GridKind::Result) break;
    if (item.control != grid->control) continue;
    for (const auto& [output, input] : item.updates()) {
      if (output != grid) continue;
      grid = input;
      break;
    }
  }
  return grid;
}

std::string print(const Program& program) {
  Printer printer;
  printer.sequence(program.items, 0);
  return printer.text;
}

}  // namespace gridfuse::passes
