// Python's own functions, and the methods of its strings and lists.

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "frontend/evaluate/builtins.hpp"
#include "frontend/evaluate/evaluator.hpp"
#include "frontend/values/containers.hpp"
#include "frontend/values/subscript.hpp"
#include "frontend/values/types.hpp"

namespace gridfuse::frontend {
namespace {

const Values& restOf(Value value) { return value.as<Tuple>()->items; }

Expr parsedFloat(const Context& context, std::string_view text) {
  double parsed = 0;
  const auto [end, error] =
      std::from_chars(text.begin() + (text.starts_with('+') ? 1 : 0), text.end(), parsed);
  if (error != std::errc() || end != text.end()) {
    context.refuse(fmt::format("cannot make a float of the string {:?}", text.substr(0, 40)));
  }
  return constant(Type::F64, parsed);
}

/// `int(*given)` or `float(*given)`.
Value convertedNumber(Context& context, const Values& given, Type type) {
  if (given.empty()) return constant(type, 0);
  if (given.size() > 1) context.refuse("int() and float() take one argument");
  const Value value = given[0];
  if (value.is<Text>() && isFloat(type)) return parsedFloat(context, toText(context, value));
  if (const Array* array = value.as<Array>();
      array != nullptr && array->rank() == 0 && array->type == Type::U64 && isFloat(type)) {
    return cast(type, fieldOf(context, *array)->element);
  }
  const Expr number = toNumber(context, value);
  if (!number) {
    context.refuse(fmt::format("cannot make a number of {}", value.description()),
                   value.is<Array>() ? "astype() converts each element of a grid" : "");
  }
  if (isComplex(number.type())) return convertNumber(context, number, type);
  return number.type() == Type::U64 && !isFloat(type) ? number : cast(type, number);
}

Value length(Evaluator& evaluator, Value value) {
  if (const Values* items = itemsOf(evaluator.context, value)) return Expr(items->size());
  const Array* array = value.as<Array>();
  if (array != nullptr && array->rank() > 0) return evaluator.context.simplify(array->sizes[0]);
  if (!value.is<Range>() && !value.is<Text>()) {
    evaluator.context.refuse(fmt::format(
        "{} has no length", array != nullptr ? "a grid with no axes" : value.description()));
  }
  return evaluator.sequenceOf(value).count;
}

Value range(Context& context, const Values& given) {
  const auto bound = [&](int k) { return toInteger(context, given[k], "a range's bound"); };
  if (given[1].is<None>()) return keep(makeRange(context, 0, bound(0), 1));
  const Expr start = bound(0);
  const Expr stop = bound(1);
  return keep(makeRange(context, start, stop, given[2].is<None>() ? 1 : bound(2)));
}

Value zip(Evaluator& evaluator, const Values& iterables, bool strict) {
  Context& context = evaluator.context;
  std::vector<Sequence> parts;
  Sequence all{0, {}, iterables.empty()};
  for (const Value iterable : iterables) {
    const Sequence& part = parts.emplace_back(evaluator.sequenceOf(iterable));
    if (strict) {
      context.require(eq(part.count, parts[0].count),
                      {"zip() got lengths {} and {}", {parts[0].count, part.count}});
    }
    all.count = parts.size() == 1 ? part.count : context.simplify(minimum(all.count, part.count));
    all.isUnrolled = all.isUnrolled || part.isUnrolled;
  }
  all.at = [&context, parts](Expr position) {
    Values items;
    for (const Sequence& part : parts) items.push_back(part.at(position));
    return makeTuple(context, std::move(items));
  };
  return keep(std::move(all));
}

Value enumerate(Evaluator& evaluator, const Values& given) {
  Context& context = evaluator.context;
  Sequence sequence = evaluator.sequenceOf(given[0]);
  const Expr start = given[1].is<None>() ? 0 : toInteger(context, given[1], "a start");
  sequence.at = [&context, start, at = sequence.at](Expr position) {
    return makeTuple(context, {start + position, at(position)});
  };
  return keep(std::move(sequence));
}

Value reversed(Evaluator& evaluator, const Values& given) {
  Sequence sequence = evaluator.sequenceOf(given[0]);
  if (sequence.isUnrolled) sequence.count = evaluator.context.fix(sequence.count, "a count");
  sequence.at = [last = sequence.count - 1, at = sequence.at](Expr position) {
    return at(last - position);
  };
  return keep(std::move(sequence));
}

Value sorted(Evaluator& evaluator, const Values& given) {
  Context& context = evaluator.context;
  std::vector<std::pair<Value, Value>> keyed;
  for (const Value item : evaluator.expand(given[0])) {
    keyed.emplace_back(given[1].is<None>() ? item : evaluator.call(given[1], {{item}}), item);
  }
  const bool falls = context.fix(truthOf(context, given[2]), "an option").isTrue();
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    const Expr before = truthOf(
        context, evaluator.binary(falls ? Operator::Greater : Operator::Less, a.first, b.first));
    if (!context.isGuardable(before))
      context.refuse("sorting is not in the language; sort before the call");
    return context.decide(before);
  });
  Values items;
  for (const auto& [key, item] : keyed) items.push_back(item);
  return makeList(context, std::move(items));
}

bool isInstance(Context& context, Value value, Value kind) {
  if (const Tuple* kinds = kind.as<Tuple>()) {
    return std::ranges::any_of(kinds->items,
                               [&](Value one) { return isInstance(context, value, one); });
  }
  const Array* array = value.as<Array>();
  if (const ElementType* type = kind.as<ElementType>()) {
    return array != nullptr && array->isScalar && array->type == type->type;
  }
  const std::string_view name = kind.is<Function>() ? kind.as<Function>()->name : "";
  // NumPy's scalars are no ndarrays, and two of them are Python's numbers too.
  if (array != nullptr && array->isScalar && !array->storage->isArgument && !context.inPrelude &&
      (name == "ndarray" || (name == "float" && array->type == Type::F64) ||
       (name == "complex" && array->type == Type::C128))) {
    context.refuse("isinstance() cannot tell a NumPy scalar from a grid with no axes",
                   "test ndim(x) == 0, or x.dtype");
  }
  const Expr number = value.number();
  const std::pair<std::string_view, bool> answers[] = {
      {"tuple", value.is<Tuple>()},
      {"list", value.is<List>()},
      {"str", value.is<Text>()},
      {"slice", value.is<Slice>()},
      {"range", value.is<Range>()},
      {"_generator", value.is<Generator>()},
      {"ndarray", array != nullptr},
      {"bool", number && number.type() == Type::Bool},
      {"int", number && !isInexact(number.type())},
      {"complex", number && isComplex(number.type())},
      {"float", number && isFloat(number.type())}};
  for (const auto& [known, answer] : answers) {
    if (name == known) return answer;
  }
  context.refuse(fmt::format("isinstance() needs a class, not {}", kind.description()));
}

Value split(Evaluator& evaluator, const Values& given) {
  Context& context = evaluator.context;
  const bool atBlanks = given[1].is<None>();
  const std::string separator = atBlanks ? " " : toText(context, given[1]);
  if (separator.empty()) context.fail({"split() needs a separator that is not empty"});
  std::string_view rest = toText(context, given[0]);
  Values parts;
  for (std::size_t end = 0; end != std::string_view::npos;) {
    end = atBlanks ? rest.find_first_of(" \t\n") : rest.find(separator);
    const std::string_view part = rest.substr(0, end);
    if (!atBlanks || !part.empty()) parts.push_back(textValue(std::string(part)));
    rest.remove_prefix(std::min(rest.size(), part.size() + separator.size()));
  }
  return makeList(context, std::move(parts));
}

}  // namespace

void addPythonBuiltins(Builtins& builtins) {
  using Given = const Values&;
  builtins.add("len", "x", [](Evaluator& e, Given x) { return length(e, x[0]); });
  builtins.add("int", "*x", [](Evaluator& e, Given x) {
    return convertedNumber(e.context, restOf(x[0]), Type::I64);
  });
  builtins.add("float", "*x", [](Evaluator& e, Given x) {
    return convertedNumber(e.context, restOf(x[0]), Type::F64);
  });
  builtins.add("bool", "x=", [](Evaluator& e, Given x) { return truthOf(e.context, x[0]); });
  builtins.add("str", "x", [](Evaluator& e, Given x) {
    return x[0].is<Text>() ? x[0] : textValue(textOf(e.context, x[0]));
  });
  builtins.add("list", "items=", [](Evaluator& e, Given x) {
    return makeList(e.context, x[0].is<None>() ? Values() : e.expand(x[0]));
  });
  builtins.add("tuple", "items=", [](Evaluator& e, Given x) {
    return makeTuple(e.context, x[0].is<None>() ? Values() : e.expand(x[0]));
  });
  builtins.add("slice", "first *rest", [](Evaluator& e, Given x) {
    const Values& rest = restOf(x[1]);
    if (rest.size() > 2) e.context.refuse("slice() takes at most 3 arguments");
    if (rest.empty()) return keep(Slice{&kNone, x[0], &kNone});
    return keep(Slice{x[0], rest[0], rest.size() == 2 ? rest[1] : &kNone});
  });
  builtins.add("range",
               "start stop= step=", [](Evaluator& e, Given x) { return range(e.context, x); });
  builtins.add("zip", "*iterables strict=", [](Evaluator& e, Given x) {
    return zip(e, restOf(x[0]), truthOf(e.context, x[1]).isTrue());
  });
  builtins.add("enumerate", "iterable start=", enumerate);
  builtins.add("reversed", "sequence", reversed);
  builtins.add("sorted", "iterable key= reverse=", sorted);
  builtins.add("isinstance", "value kind",
               [](Evaluator& e, Given x) { return boolean(isInstance(e.context, x[0], x[1])); });
  builtins.add("_generator", "", nullptr);

  for (const std::string_view name :
       {"Exception", "ValueError", "TypeError", "IndexError", "KeyError", "RuntimeError",
        "AssertionError", "NotImplementedError", "ZeroDivisionError", "ArithmeticError",
        "OverflowError", "FloatingPointError"}) {
    builtins.add(name, "message= *more", [name](Evaluator& e, Given x) {
      return textValue(x[0].is<None>() ? std::string(name) : textOf(e.context, x[0]));
    });
  }

  builtins.add("_string_split", "text sep=", split);
  builtins.add("_list_append", "list item", [](Evaluator& e, Given x) {
    changeList(e.context, *x[0].as<List>(), [&](Values& items) { items.push_back(x[1]); });
    return &kNone;
  });
}

}  // namespace gridfuse::frontend
