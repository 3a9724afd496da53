#include "jit/backward.hpp"

#include "runtime/arrays/array.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

/// Adds the seed as an argument, and gives it with the result's own sizes.
Grid addSeed(Graph& graph, std::size_t position, const ArgumentSpec& spec) {
  const Grid result = graph.results[position];
  std::vector<std::int64_t> sizes;
  for (const Expr size : result->sizes) sizes.push_back(graph.example(size).value().asInt());
  if (!isInexact(result->type)) {
    reject(ErrorKind::Call, "result {} of {} is {}, so its seed must be None", position, graph.name,
           printShape(result->type, sizes));
  }
  if (spec.kind != ValueKind::Array || spec.type != result->type || spec.exampleSizes != sizes) {
    reject(ErrorKind::Call, "the seed for result {} of {} must be {} or None", position, graph.name,
           printShape(result->type, sizes));
  }
  const Grid seed = graph.addArray(fmt::format("seed{}", position), spec);
  const Site* site = Arena::current().keep(Site::at({}, {"a seed and its result differ in shape"}));
  for (int axis = 0; axis < seed->rank(); ++axis) {
    graph.addGuard({eq(seed->sizes[axis], result->sizes[axis]), site});
  }
  return makeMap(result->sizes, read(seed, axes(seed->rank())), result->location);
}

}  // namespace

Graph deriveBackward(Graph graph, std::span<const std::size_t> arrays, const ArgumentSpec& seeds) {
  if ((seeds.kind != ValueKind::Tuple && seeds.kind != ValueKind::List) ||
      seeds.items.size() != graph.results.size()) {
    reject(ErrorKind::Call, "the backward pass of {} needs a last argument: a tuple of {} seeds",
           graph.name, graph.results.size());
  }
  Grids arguments;
  for (Argument& argument : graph.arguments) {
    if (argument.grid != nullptr) arguments.push_back(argument.grid);
    argument.written = nullptr;
  }
  Control vjp{.kind = ControlKind::Vjp};
  for (const std::size_t position : arrays) {
    if (position >= arguments.size() || !isInexact(arguments[position]->type)) {
      reject(ErrorKind::Call, "array {} of the arguments of {} is missing, or is not of floats",
             position, graph.name);
    }
    vjp.inputs.push_back(arguments[position]);
  }
  for (std::size_t k = 0; k < seeds.items.size(); ++k) {
    if (seeds.items[k].kind == ValueKind::None) continue;
    vjp.outputs.push_back(graph.results[k]);
    vjp.seeds.push_back(addSeed(graph, k, seeds.items[k]));
    vjp.location = graph.results[k]->location;
  }
  graph.name += "_backward";
  graph.results = makeControl(std::move(vjp))->results;
  graph.resultTree = {ValueKind::Tuple, std::vector(arrays.size(), ResultTree{ValueKind::Array})};
  graph.effects.clear();
  return graph;
}

}  // namespace gridfuse
