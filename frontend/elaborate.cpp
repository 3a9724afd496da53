// Runs an entry on symbolic arguments, and collects the graph.

#include <fmt/core.h>

#include <algorithm>

#include "frontend/evaluate/evaluator.hpp"
#include "frontend/evaluate/suggest.hpp"
#include "frontend/frontend.hpp"
#include "frontend/limits.hpp"
#include "frontend/values/containers.hpp"

namespace gridfuse {
namespace frontend {
namespace {

// After this many attempts every branch on the arguments is decided, which bounds their number.
constexpr int kMostSingleRestarts = 16;

const Syntax& findEntry(const Module& module, const std::string& name) {
  std::vector<std::string_view> names;
  for (auto s = module.block.children.rbegin(); s != module.block.children.rend(); ++s) {
    if (s->form != Form::Assign || (*s)[0].form != Form::Function || (*s)[1].form != Form::Name)
      continue;
    if ((*s)[1].text == name) return *s;
    names.push_back((*s)[1].text);
  }
  throw Error(ErrorKind::Compile, Location{},
              fmt::format("{} has no function '{}'", module.source.name, name),
              suggestion(name, names));
}

void declare(Graph& graph, const ArgumentSpec& spec, const std::string& name, Location location) {
  if (spec.kind == ValueKind::Array) {
    kRankLimit.enforce(std::ssize(spec.exampleSizes), location);
    graph.addArray(name, spec);
  } else if (spec.kind == ValueKind::Number && isComplex(spec.type)) {
    declare(graph, spec.items[0], name + ".real", location);
    return declare(graph, spec.items[1], name + ".imag", location);
  } else if (spec.kind == ValueKind::Number) {
    graph.addNumber(name, spec);
  }
  kArgumentLimit.enforce(std::ssize(graph.arguments), location);
  for (std::size_t k = 0; k < spec.items.size(); ++k) {
    declare(graph, spec.items[k], fmt::format("{}[{}]", name, k), location);
  }
}

Graph declareArguments(const Syntax& definition, const Signature& signature) {
  Graph graph{.name = definition[1].text};
  const std::span parameters = std::span(definition[0].children).subspan(1);
  std::size_t position = 0;
  for (const ArgumentSpec& spec : signature) {
    std::string name = spec.keyword;
    if (name.empty()) {
      const bool isNamed =
          position < parameters.size() && parameters[position].passing == Passing::Positional;
      name =
          isNamed ? parameters[position++].text : fmt::format("argument{}", graph.arguments.size());
    }
    declare(graph, spec, name, definition.location);
  }
  return graph;
}

/// f32 for an entry that gets narrow data and no f64.
Type defaultFloatOf(const Graph& graph) {
  bool isNarrow = false;
  for (const Argument& argument : graph.arguments) {
    if (argument.grid == nullptr || argument.grid->type == Type::Bool) continue;
    const Type type = partOf(argument.grid->type);
    if (type == Type::F64) return Type::F64;
    isNarrow = isNarrow || type == Type::F32 || bytesOf(type) <= 2;
  }
  return isNarrow ? Type::F32 : Type::F64;
}

/// One attempt at an entry.
class Elaboration {
 public:
  Elaboration(const Graph& arguments, Specialisations& specialisations)
      : context_(arguments, defaultFloatOf(arguments)), evaluator_(context_, specialisations) {}

  /// Nothing if it should be tried again.
  std::optional<Graph> run(const Module& module, const Syntax& definition,
                           const Signature& signature) {
    try {
      const Value entry = evaluator_.run(module).slots[definition[1].slot];
      context_.location = definition.location;
      Arguments arguments;
      for (const ArgumentSpec& spec : signature) {
        if (spec.keyword.empty()) {
          arguments.positional.push_back(valueOf(spec));
        } else {
          arguments.keywords.emplace_back(spec.keyword, valueOf(spec));
        }
      }
      const Value result = evaluator_.call(entry, std::move(arguments));
      context_.graph.resultTree = addResult(result, 0);
      addSideEffects();
      return std::move(context_.graph);
    } catch (const Restart&) {
      return std::nullopt;
    } catch (const NeedsStatic& refusal) {
      if (!evaluator_.specialise(refusal)) throw;
      return std::nullopt;
    } catch (const Failure& failure) {
      throw context_.errorOf(failure);
    }
  }

 private:
  Value valueOf(const ArgumentSpec& spec) {
    if (spec.kind == ValueKind::None) return &kNone;
    if (spec.kind == ValueKind::String) return textValue(spec.text);
    if (spec.kind == ValueKind::Tuple || spec.kind == ValueKind::List) {
      Values items;
      for (const ArgumentSpec& item : spec.items) items.push_back(valueOf(item));
      if (spec.kind == ValueKind::Tuple) return makeTuple(context_, std::move(items));
      const Value list = makeList(context_, std::move(items));
      list.as<List>()->storage->frozen =
          "the caller would not see a change to its list; change a copy, made by list(), and "
          "return it";
      return list;
    }
    if (spec.kind == ValueKind::Number && isComplex(spec.type)) {
      return Complex{valueOf(spec.items[0]).number(), valueOf(spec.items[1]).number()}.joined();
    }
    const Argument& argument = context_.graph.arguments[storage_.size()];
    if (spec.kind == ValueKind::Number) {
      storage_.push_back(nullptr);
      return argument.number;
    }
    const Array* array = arrayOf(fieldOf(argument.grid));
    array->storage->rowMajor = spec.layout == Layout::rowMajor(array->rank());
    array->storage->isArgument = true;
    storage_.push_back(array->storage);
    return array;
  }

  ResultTree addResult(Value value, int depth) {
    kNestingLimit.enforce(depth, context_.location);
    context_.spend();
    if (value.is<None>()) return {ValueKind::None, {}};
    if (const Values* items = itemsOf(context_, value)) {
      ResultTree tree{value.is<List>() ? ValueKind::List : ValueKind::Tuple, {}};
      for (const Value item : *items) tree.items.push_back(addResult(item, depth + 1));
      return tree;
    }
    const Expr number = value.number();
    if (!number && !value.is<Array>()) {
      context_.refuse(fmt::format("an entry cannot return {}", value.description()),
                      "it may return grids, numbers, None, and tuples and lists of them");
    }
    // The refusal of a selection should point at it, not at the `def`.
    for (const Expr size : number ? Exprs() : value.as<Array>()->sizes) {
      if (const Selection* selection = context_.selectionOf(size))
        context_.location = selection->location;
    }
    const Grid grid = number ? makeMap({}, number, context_.location)
                             : gridOf(context_, *fieldOf(context_, *value.as<Array>()));
    for (const Expr size : grid->sizes) {
      if (context_.isGuardable(size)) continue;
      throw NeedsStatic(grid->location, "the size of a result cannot depend on a grid's contents",
                        "keep the full shape, with where(mask, a, b)", size);
    }
    context_.graph.results.push_back(grid);
    return {ValueKind::Array, {}};
  }

  void addSideEffects() {
    Graph& graph = context_.graph;
    for (std::size_t k = 0; k < storage_.size(); ++k) {
      if (storage_[k] == nullptr) continue;
      if (storage_[k]->isStale()) context_.location = storage_[k]->staleAt;
      const Grid last = gridOf(context_, *storage_[k]->read(context_).as<Field>());
      if (last != graph.arguments[k].grid) graph.arguments[k].written = last;
    }
    for (const Expr effect : context_.effects)
      graph.effects.push_back(gridOf(context_, {{}, effect}));
  }

  Context context_;
  Evaluator evaluator_;
  /// Of each argument; null for a number.
  std::vector<const Storage*> storage_;
};

}  // namespace
}  // namespace frontend

Graph elaborate(const Module& module, const std::string& entry, const Signature& signature,
                DeviceKind device) {
  using namespace frontend;
  const Syntax& definition = findEntry(module, entry);
  const Graph arguments = declareArguments(definition, signature);
  Specialisations specialisations{.device = device};
  for (int attempt = 0;; ++attempt) {
    specialisations.allBranches = attempt > kMostSingleRestarts;
    if (auto graph = Elaboration(arguments, specialisations).run(module, definition, signature)) {
      return std::move(*graph);
    }
  }
}

}  // namespace gridfuse
