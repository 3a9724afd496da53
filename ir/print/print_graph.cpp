#include <fmt/core.h>

#include <algorithm>

#include "ir/nesting.hpp"
#include "ir/print.hpp"
#include "ir/print/writer.hpp"

namespace gridfuse {
namespace {

std::string namesOf(const Grids& grids) { return joined(grids, printName); }

std::string_view reductionName(Op combine) {
  if (combine == Op::Add) return "sum";
  if (combine == Op::Mul) return "prod";
  return combine == Op::Min ? "min" : "max";
}

std::string_view writeName(Write write) {
  switch (write) {
    case Write::Distinct: return "set";
    case Write::Last: return "set_last";
    case Write::Add: return "add";
    case Write::Max: return "max";
  }
  return {};
}

class GraphPrinter {
 public:
  explicit GraphPrinter(const Graph& graph)
      : graph_(graph), nesting_(graph.roots(), LoopScopes(graph.roots())) {}

  std::string run() {
    const std::string parameters = joined(graph_.arguments, [&](const Argument& argument) {
      if (argument.grid == nullptr) {
        return fmt::format("{}: {}", write_(argument.number), nameOf(argument.number.type()));
      }
      return fmt::format("{}: {}[{}]", printName(argument.grid), nameOf(argument.grid->type),
                         write_(argument.grid->sizes));
    });
    listing_.nest(fmt::format("def {}({}):", graph_.name, parameters), [&] {
      for (const Guard& guard : graph_.guards) addLine("assert " + write_(guard.holds));
      printSuite({});
      for (const Argument& argument : graph_.arguments) {
        if (argument.written == nullptr) continue;
        addLine(fmt::format("{}[...] = {}", printName(argument.grid), printName(argument.written)));
      }
      if (!graph_.effects.empty()) addLine(fmt::format("check({})", namesOf(graph_.effects)));
      addLine("return " + namesOf(graph_.results));
    });
    return listing_.text();
  }

 private:
  void printSuite(Suite suite) {
    for (Grid grid : nesting_.membersOf(suite)) printGrid(grid);
  }

  void addLine(const std::string& line) {
    listing_.add(line);
    for (const std::string& definition : write_.takeDefinitions())
      listing_.add("with " + definition, 1);
    write_.reset();
  }

  std::string over(const Exprs& extents, std::size_t first = 0) {
    if (extents.empty()) return "";
    std::string names;
    for (std::size_t k = 0; k < extents.size(); ++k) {
      names += fmt::format("{}i{}", k == 0 ? "" : ", ", first + k);
    }
    return fmt::format(" for {} in grid({})", names, write_(extents));
  }

  std::string comprehension(const std::string& element, const Exprs& sizes) {
    return sizes.empty() ? element : fmt::format("[{}{}]", element, over(sizes));
  }

  void printGrid(Grid grid) {
    std::string value;
    if (grid->kind != GridKind::Result) write_.expect(expressionsOf(grid));
    switch (grid->kind) {
      case GridKind::Input:
      case GridKind::Carried: return write_.reset();
      case GridKind::Result: return printControl(*grid->control);
      case GridKind::Table: value = tableText(grid); break;
      case GridKind::Map: value = comprehension(write_(grid->body), grid->sizes); break;
      case GridKind::Reduce:
        value = write_(grid->body);
        value += over(grid->extents, grid->sizes.size());
        value =
            comprehension(fmt::format("{}({})", reductionName(grid->combine), value), grid->sizes);
        break;
      case GridKind::Scatter:
        value = fmt::format("{}.at[{}].{}({}{}{})", printName(grid->base), write_(grid->indexes),
                            writeName(grid->write), write_(grid->body), over(grid->extents),
                            grid->mask.isTrue() ? "" : " if " + write_(grid->mask));
        break;
    }
    addLine(fmt::format("{}: {} = {}{}", printName(grid), nameOf(grid->type), value,
                        lineComment(grid->location.line)));
  }

  std::string tableText(Grid grid) {
    constexpr std::size_t kMostShown = 16;
    const auto shown = std::span(grid->values).first(std::min(grid->values.size(), kMostShown));
    return fmt::format("array([{}{}]).reshape({})",
                       joined(shown, [&](Bits bits) { return Scalar{grid->type, bits}.text(); }),
                       shown.size() < grid->values.size() ? ", ..." : "", write_(grid->sizes));
  }

  void assign(const Grids& targets, const Grids& values) {
    addLine(fmt::format("{} = {}", namesOf(targets), namesOf(values)));
  }

  /// Writes a heading's expression, with its temporaries on lines before it.
  std::string headingText(Expr expr) {
    write_.expect(std::span(&expr, 1));
    std::string text = write_(expr);
    for (const std::string& definition : write_.takeDefinitions()) listing_.add(definition);
    write_.reset();
    return text;
  }

  void printControl(const Control& control) {
    const std::string comment = lineComment(control.location.line);
    switch (control.kind) {
      case ControlKind::Loop: return printLoop(control, comment);
      case ControlKind::Branch:
        listing_.nest(fmt::format("if {}:{}", headingText(control.condition), comment), [&] {
          printSuite({&control, false});
          assign(control.results, control.ifTrue);
        });
        return listing_.nest("else:", [&] {
          printSuite({&control, true});
          assign(control.results, control.ifFalse);
        });
      case ControlKind::Vjp:
        return addLine(fmt::format("{} = vjp([{}], seeds=[{}], by=[{}]){}",
                                   namesOf(control.results), namesOf(control.outputs),
                                   namesOf(control.seeds), namesOf(control.inputs), comment));
    }
  }

  void printLoop(const Control& loop, const std::string& comment) {
    assign(loop.carried, loop.initial);
    const std::string range = loop.count ? "range(" + headingText(loop.count) + ")" : "count()";
    listing_.nest(fmt::format("for {} in {}:{}", headingText(loop.counter), range, comment), [&] {
      printSuite({&loop, false});
      if (loop.condition && !loop.condition.isTrue()) {
        addLine(fmt::format("if not ({}): break", headingText(loop.condition)));
      }
      assign(loop.carried, loop.next);
    });
    assign(loop.results, loop.carried);
  }

  const Graph& graph_;
  Nesting nesting_;
  ExprWriter write_;
  Listing listing_;
};

}  // namespace

std::string print(const Graph& graph) { return GraphPrinter(graph).run(); }

}  // namespace gridfuse
