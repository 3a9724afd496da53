#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "frontend/evaluate/evaluator.hpp"
#include "frontend/evaluate/origins.hpp"
#include "frontend/values/containers.hpp"

namespace gridfuse::frontend {

namespace {

bool isInexactArgument(Expr number) {
  if (number.op() == Op::Complex) return std::ranges::all_of(number->operands, isInexactArgument);
  return number.op() == Op::Symbol && isFloat(number.type());
}

}  // namespace

Value Evaluator::gradient(Value loss, Value inputs) {
  const Array& scalar = toArray(context, loss);
  if (scalar.rank() > 0 || !isFloat(scalar.type)) {
    context.refuse(
        fmt::format("grad needs a loss that is one float, not {}", describe(context, scalar)),
        isComplex(scalar.type) ? "make it real, with abs() or .real"
        : scalar.rank() > 0    ? "reduce it with sum() or mean()"
                               : "");
  }
  const auto ownGrid = [&](const Array& array) {
    const Field& field = *fieldOf(context, array);
    if (!context.axesOf({&field.element, 1}).empty()) {
      context.needStatic("grad cannot be taken for each element of a comprehension",
                         "sum the elements' losses, and take one gradient of that",
                         context.innermostAxis()->symbol);
    }
    return gridOf(context, field);
  };

  Control vjp{.kind = ControlKind::Vjp, .location = context.location, .outputs = {ownGrid(scalar)}};
  mapLeaves(context, inputs, [&](Value input) {
    const Array* array = input.as<Array>();
    const Expr number = input.number();
    if (input == inputs && number && isInexactArgument(number)) {
      // An argument has no grid, so the loss is copied to read it from one.
      vjp.inputs.push_back(makeMap({}, number, context.location));
      GraphRewriter rewriter;
      const Complex given = Complex::of(number);
      const Complex held = Complex::of(read(vjp.inputs.back()));
      rewriter.replace(given.real, held.real);
      if (isComplex(number.type())) rewriter.replace(given.imag, held.imag);
      vjp.outputs = rewriter(vjp.outputs);
    } else if (array == nullptr || !isInexact(array->type)) {
      context.refuse(
          fmt::format("grad is by grids of floats, not by {}",
                      array != nullptr ? describe(context, *array) : input.description()),
          "make it one, with array() or astype(), before computing the loss");
    } else {
      vjp.inputs.push_back(ownGrid(*array));
    }
    return input;
  });

  std::deque<Origins> origins;
  for (const Grid input : std::exchange(vjp.inputs, {})) {
    const Grids& grids = origins.emplace_back(context, input, vjp.outputs[0]).grids();
    vjp.inputs.insert(vjp.inputs.end(), grids.begin(), grids.end());
  }

  const Grids used = reachable(vjp.outputs);
  const auto isUsed = [&](Grid input) {
    return std::ranges::binary_search(used, input->id, {}, &GridNode::id);
  };

  if (!context.inTrial && std::ranges::none_of(vjp.inputs, isUsed)) {
    context.refuse("this loss does not depend on what the gradient is by",
                   "was that name assigned again after the loss was computed?");
  }
  if (compiledLoopDepth_ > 0)
    openGradients_.push_back({vjp.outputs[0], vjp.inputs, context.location});

  context.spend();
  vjp.seeds = {makeMap({}, constant(scalar.type, 1), context.location)};
  std::span<const Grid> results = makeControl(std::move(vjp))->results;
  auto next = origins.begin();
  return mapLeaves(context, inputs, [&](Value /*input*/) {
    const Field* gradient = next->gradient(results);
    results = results.subspan(next++->grids().size());
    return arrayOf(gradient, false);
  });
}

}  // namespace gridfuse::frontend
