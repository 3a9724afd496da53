// The primitives that make, view, reduce and scatter into grids.

#include <fmt/core.h>

#include <algorithm>

#include "frontend/evaluate/builtins.hpp"
#include "frontend/evaluate/evaluator.hpp"
#include "frontend/values/broadcast.hpp"
#include "frontend/values/containers.hpp"
#include "frontend/values/lifting.hpp"
#include "frontend/values/merge.hpp"
#include "frontend/values/reshape.hpp"
#include "frontend/values/subscript.hpp"

namespace gridfuse::frontend {
namespace {

using Given = const Values&;

bool isScalar(Value value) {
  return value.number() || (value.is<Array>() && value.as<Array>()->rank() == 0);
}

Op combinationOf(const std::string& name) {
  constexpr std::pair<std::string_view, Op> kNames[] = {
      {"prod", Op::Mul}, {"min", Op::Min}, {"max", Op::Max}, {"all", Op::And}, {"any", Op::Or}};
  const auto* found = std::ranges::find(kNames, name, [](const auto& pair) { return pair.first; });
  return found == std::end(kNames) ? Op::Add : found->second;
}

Exprs checkedShape(Context& context, Value shape) {
  Exprs sizes = toSizes(context, shape);
  for (Expr& size : sizes) {
    if (context.selectionOf(size) != nullptr || context.proves(le(0, size))) continue;
    context.require(le(0, size), {"the size {} is negative", {size}});
    size = context.nonNegative(size);
  }
  return sizes;
}

std::vector<OperandType> operandTypes(Context& context, Value all) {
  std::vector<OperandType> types;
  for (const Value value : all.as<Tuple>()->items) {
    const std::optional<Type> named = asType(value);
    const Expr number = value.number();
    types.push_back({number  ? number.type()
                     : named ? *named
                             : toArray(context, value).type,
                     bool(number)});
  }
  return types;
}

/// The type that `rule` gives, as a grid's.
Value resultType(Context& context, Value all,
                 Type (*rule)(const Context&, std::span<const OperandType>)) {
  const std::vector<OperandType> types = operandTypes(context, all);
  const Type type = rule(context, types);
  return typeValue(std::ranges::all_of(types, &OperandType::weak) ? gridType(context, type) : type);
}

int axisOf(Context& context, Value axis, std::int64_t rank) {
  const std::int64_t given = toConstant(context, axis, "an axis");
  if (given < -rank || given >= rank) {
    context.fail({fmt::format("axis {} is out of range for a grid of rank {}", given, rank)});
  }
  return static_cast<int>(given < 0 ? given + rank : given);
}

std::vector<int> axesOf(Context& context, Value given, std::int64_t rank) {
  std::vector<int> all;
  for (int k = 0; k < rank && given.is<None>(); ++k) all.push_back(k);
  if (given.is<None>()) return all;
  const Values* items = itemsOf(context, given);
  for (const Value item : items != nullptr ? *items : Values{given}) {
    const int axis = axisOf(context, item, rank);
    if (std::ranges::count(all, axis) > 0) context.fail({fmt::format("axis {} is repeated", axis)});
    all.push_back(axis);
  }
  return all;
}

Value reduce(Evaluator& evaluator, Given given) {
  Context& context = evaluator.context;
  const Op combine = combinationOf(toText(context, given[0]));
  const Array& array = toArray(context, given[1]);
  const std::vector<int> reduced = axesOf(context, given[2], array.rank());
  const bool keepsAxes = context.fix(truthOf(context, given[3]), "keepdims").isTrue();
  const int rank = keepsAxes ? array.rank() : array.rank() - static_cast<int>(reduced.size());
  Exprs sizes;
  Exprs extents;
  Exprs indexes;
  for (int k = 0; k < array.rank(); ++k) {
    const bool isReduced = std::ranges::count(reduced, k) > 0;
    indexes.push_back(axis(static_cast<int>(isReduced ? rank + extents.size() : sizes.size())));
    (isReduced ? extents : sizes).push_back(array.sizes[k]);
    if (isReduced && keepsAxes) sizes.emplace_back(1);
  }
  const Expr term = substituteAxes(fieldOf(context, array)->element, indexes);
  if (extents.empty()) return makeArray(context, sizes, term, array.keepsOrder());
  const Expr total = reduceAxes(context, combine, sizes, extents, term);
  return arrayOf(total.op() == Op::Read ? keep(Field{sizes, total}) : define(context, sizes, total),
                 array.keepsOrder());
}

Value fold(Evaluator& evaluator, Given given) {
  const std::string& name = toText(evaluator.context, given[0]);
  if (const Generator* generator = given[1].as<Generator>()) {
    if (const auto folded = evaluator.fold(combinationOf(name), *generator, name == "mean")) {
      return makeTuple(evaluator.context, {folded->first, folded->second});
    }
  }
  return makeList(evaluator.context, evaluator.expand(given[1]));
}

/// For a new grid that NumPy would lay out like some others: it is row-major only if they all are.
Value orderedLike(Evaluator& /*evaluator*/, Given given) {
  const Array& made = *given[0].as<Array>();
  for (const Value model : given[1].as<Tuple>()->items) {
    if (made.rank() > 1 && model.is<Array>() && !model.as<Array>()->copyKeepsOrder())
      made.storage->rowMajor = false;
  }
  return given[0];
}

/// `like` is the grid that the sizes come from, or None. `order` is NumPy's.
Value full(Evaluator& evaluator, Given given) {
  Context& context = evaluator.context;
  const Array* like = given[3].as<Array>();
  const Array model{.type = toType(context, given[2]), .sizes = checkedShape(context, given[0])};
  for (const Expr size : model.sizes) {
    if (like == nullptr) requirePlainSize(context, size);
  }
  const std::string order = given[4].is<None>() ? "K" : toText(context, given[4]);
  if (order != "C" && order != "F" && order != "A" && order != "K") {
    context.refuse("order must be 'C', 'F', 'A' or 'K'");
  }
  Array* made =
      makeArray(context, model.sizes, assignedElement(context, model, given[1]),
                order == "C" || (order != "F" && (like == nullptr || like->copyKeepsOrder())));
  made->isScalar = false;
  return made;
}

Value view(Evaluator& evaluator, Given given) {
  Context& context = evaluator.context;
  const Array& array = toArray(context, given[0]);
  const Exprs sizes = checkedShape(context, given[1]);
  const Exprs own = axes(static_cast<int>(sizes.size()));
  Array made = viewOf(context, array, sizes,
                      toSizes(context, evaluator.call(given[2], {{own.begin(), own.end()}})));
  made.readOnly = made.readOnly || !truthOf(context, given[3]).isTrue();
  return keepView(context, std::move(made));
}

Value readOrZero(Evaluator& evaluator, Given given) {
  Context& context = evaluator.context;
  const Array& array = toArray(context, given[0]);
  const Exprs indexes = toSizes(context, given[1]);
  Expr mask = boolean(true);
  for (std::size_t k = 0; k < indexes.size(); ++k) {
    for (const Expr side :
         {le(0, indexes[k]), lt(indexes[k], context.simplify(array.sizes.at(k)))}) {
      if (side->has(kRead) || !context.proves(side)) mask = mask & side;
    }
  }
  return elementAt(context, array, indexes, mask);
}

Value scatter(Evaluator& evaluator, Given given) {
  Context& context = evaluator.context;
  const Array* array = given[1].as<Array>();
  if (array == nullptr) context.refuse("at() changes a grid in place, and needs one");
  const Array target = subscript(context, *array, given[2]).view;
  write(context, target, assignedElement(context, target, given[3]),
        toText(context, given[0]) == "max" ? Write::Max : Write::Add);
  return &kNone;
}

/// `z.real` or `z.imag`, which of an array is a view.
Value partOfComplex(Context& context, Value z, Expr Complex::* part) {
  const Array* array = z.as<Array>();
  if (array == nullptr || array->isScalar) {
    return elementwise(context, {&z, 1}, [&](Operands x) { return Complex::of(x[0].value).*part; });
  }
  Array made = viewOf(context, *array, array->sizes, axes(array->rank()));
  made.type = partOf(array->type);
  made.part = part;
  return keepView(context, std::move(made));
}

Value indexSpace(Evaluator& evaluator, Given given) {
  Context& context = evaluator.context;
  IndexSpace space;
  for (const Value size : given[0].as<Tuple>()->items) {
    const Range* range = size.as<Range>();
    space.ranges.push_back(
        range != nullptr ? *range : makeRange(context, 0, toInteger(context, size, "a size"), 1));
  }
  return keep(std::move(space));
}

/// `given` is a value, and its new type or None. A scalar stays one, as it does in `f32(x)`.
const Array* converted(Evaluator& evaluator, Given given) {
  Context& context = evaluator.context;
  const Value source =
      given[0].is<Generator>() ? makeList(context, evaluator.expand(given[0])) : given[0];
  return &toArray(context, source,
                  given[1].is<None>() ? std::nullopt : std::optional(toType(context, given[1])));
}

/// An argument of rank 0 is not one, since it may be the caller's array.
bool isComputedScalar(Value value) {
  const Array* array = value.as<Array>();
  return array != nullptr && array->isScalar && !array->storage->isArgument;
}

void addTypeBuiltins(Builtins& builtins) {
  builtins.add("dtype", "type",
               [](Evaluator& e, Given x) { return typeValue(toType(e.context, x[0])); });
  builtins.add("result_type", "*operands",
               [](Evaluator& e, Given x) { return resultType(e.context, x[0], promote); });
  builtins.add("_float_type", "*operands",
               [](Evaluator& e, Given x) { return resultType(e.context, x[0], floatType); });
  builtins.add("_default_float", "",
               [](Evaluator& e, Given /*none*/) { return typeValue(e.context.defaultFloat); });
  builtins.add("_scalar_type", "a dtype=", converted);
  builtins.add("asarray", "a dtype=", [](Evaluator& e, Given x) {
    const Array* array = converted(e, x);
    // The library's own calls convert results, which must stay scalars.
    if (e.context.inPrelude || !isComputedScalar(array)) return array;
    Array* writable = arrayOf(fieldOf(e.context, *array));
    writable->isScalar = false;
    return static_cast<const Array*>(writable);
  });
  builtins.add("_is_computed_scalar", "x",
               [](Evaluator& /*e*/, Given x) { return boolean(isComputedScalar(x[0])); });
  builtins.add("_cast", "a dtype", [](Evaluator& e, Given x) {
    const Type type = toType(e.context, x[1]);
    const Array& array =
        x[0].number() ? toArray(e.context, x[0], x[0].number().type()) : toArray(e.context, x[0]);
    return makeArray(e.context, array.sizes, cast(type, fieldOf(e.context, array)->element),
                     array.copyKeepsOrder());
  });
}

}  // namespace

void addGridBuiltins(Builtins& builtins) {
  addTypeBuiltins(builtins);
  builtins.add("grid", "*sizes", indexSpace);
  builtins.add("grad", "loss x", [](Evaluator& e, Given x) { return e.gradient(x[0], x[1]); });
  builtins.add("static", "n", [](Evaluator& e, Given x) {
    return mapLeaves(e.context, x[0], [&](Value leaf) {
      const Expr number = toNumber(e.context, leaf);
      return number ? e.context.fix(number, "a static number") : leaf;
    });
  });

  builtins.add("_full", "shape value dtype like= order=", full);
  builtins.add("_index_grid", "shape element", [](Evaluator& e, Given x) {
    return e.tabulate(checkedShape(e.context, x[0]),
                      [&](const Values& index) { return e.call(x[1], {index}); });
  });
  builtins.add("_ordered_like", "made *models", orderedLike);
  builtins.add("_view", "a shape source writable=", view);
  builtins.add("_reshape", "a shape contiguous=", [](Evaluator& e, Given x) {
    return reshape(e.context, toArray(e.context, x[0]), toSizes(e.context, x[1]),
                   truthOf(e.context, x[2]).isTrue());
  });
  builtins.add("_stretch", "a shape", [](Evaluator& e, Given x) {
    Array made = stretch(e.context, toArray(e.context, x[0]), checkedShape(e.context, x[1]));
    made.readOnly = true;
    made.repeats = made.repeats || (made.parent->rank() > 0 && made.sizes != made.parent->sizes);
    return keepView(e.context, std::move(made));
  });
  builtins.add("broadcast_shapes", "*shapes", [](Evaluator& e, Given x) {
    std::vector<Exprs> shapes;
    for (const Value shape : x[0].as<Tuple>()->items)
      shapes.push_back(checkedShape(e.context, shape));
    const Exprs sizes = broadcastShape(e.context, shapes);
    for (const Exprs& shape : shapes) stretch(e.context, {.sizes = shape}, sizes);
    return shapeValue(e.context, sizes);
  });
  builtins.add("_real_part", "z", [](Evaluator& e, Given x) {
    return partOfComplex(e.context, x[0], &Complex::real);
  });
  builtins.add("_imag_part", "z", [](Evaluator& e, Given x) {
    return partOfComplex(e.context, x[0], &Complex::imag);
  });
  builtins.add("_read_or_zero", "a index", readOrZero);
  builtins.add("_reduce", "how a axis keepdims", reduce);
  builtins.add("_fold", "how iterable", fold);
  builtins.add("_scatter", "how a index values", scatter);

  builtins.add("_axis", "axis rank", [](Evaluator& e, Given x) {
    return Expr(axisOf(e.context, x[0], toConstant(e.context, x[1], "a rank")));
  });
  builtins.add("_axes", "axes rank", [](Evaluator& e, Given x) {
    const std::vector<int> all = axesOf(e.context, x[0], toConstant(e.context, x[1], "a rank"));
    return shapeValue(e.context, {all.begin(), all.end()});
  });
  builtins.add("_plain_size", "n", [](Evaluator& e, Given x) {
    const Expr size = toInteger(e.context, x[0], "a size");
    requirePlainSize(e.context, size);
    return size;
  });
  builtins.add("_either", "condition a b", [](Evaluator& e, Given x) {
    const Expr holds = truthOf(e.context, x[0]);
    const bool ofScalars = isScalar(x[1]) && isScalar(x[2]);
    if (holds.op() == Op::Const || (!ofScalars && e.context.isGuardable(holds))) {
      return e.context.decide(holds) ? x[1] : x[2];
    }
    return Merger(e.context, holds, true)(x[1], x[2], "the result");
  });
  builtins.add("_is_constant", "x", [](Evaluator& e, Given x) {
    return boolean(x[0].number() && e.context.simplify(x[0].number()).op() == Op::Const);
  });
  // For a faster way that nearly all sizes allow. A version for any strides takes any size too.
  builtins.add("_may_assume", "condition", [](Evaluator& e, Given x) {
    const Expr holds = truthOf(e.context, x[0]);
    const auto isGeneral = [](const Argument& argument) { return argument.layout.general; };
    return boolean(std::ranges::any_of(e.context.graph.arguments, isGeneral)
                       ? e.context.proves(holds)
                       : e.context.always(holds));
  });
  builtins.add("_is_for_gpu", "",
               [](Evaluator& e, Given /*x*/) { return boolean(e.device() == DeviceKind::Cuda); });
  builtins.add("_namespace", "prefix self=", [](Evaluator& e, Given x) {
    return keep(Namespace{nullptr, toText(e.context, x[0]), x[1].is<None>() ? Value() : x[1]});
  });
}

}  // namespace gridfuse::frontend
