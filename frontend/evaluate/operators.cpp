// Operators and subscripts, for every kind of value.

#include <fmt/core.h>

#include <algorithm>

#include "frontend/evaluate/builtins.hpp"
#include "frontend/evaluate/evaluator.hpp"
#include "frontend/limits.hpp"
#include "frontend/values/broadcast.hpp"
#include "frontend/values/containers.hpp"
#include "frontend/values/merge.hpp"
#include "frontend/values/subscript.hpp"

namespace gridfuse::frontend {
namespace {

bool isNumeric(Value value) { return value.number() || value.is<Array>(); }
bool isSequence(Value value) { return value.is<Tuple>() || value.is<List>(); }

/// Whether the two go to NumPy, which makes a grid of a list that meets one.
bool isElementwise(Value a, Value b) {
  const auto converts = [](Value value) { return isSequence(value) || value.is<Range>(); };
  return (isNumeric(a) && isNumeric(b)) || (a.is<Array>() && converts(b)) ||
         (b.is<Array>() && converts(a));
}

/// NumPy turns `a ** 2` into `square(a)`, which gives bools another type than `power` does.
bool isSquareOfBools(Context& context, Value base, Value exponent) {
  const Array* array = base.as<Array>();
  const Expr number = exponent.number();
  return array != nullptr && array->type == Type::Bool && !array->isScalar && number &&
         number.type() == Type::I64 && context.isGuardable(number) && context.decide(eq(number, 2));
}

Value like(Context& context, Value model, Values items) {
  if (model.is<List>()) return makeList(context, std::move(items));
  if (!model.is<Text>()) return makeTuple(context, std::move(items));
  std::string text;
  for (const Value item : items) text += item.as<Text>()->text;
  return makeText(context, {std::move(text)});
}

/// Whether two arrays are one object, where run-time paths may have made either stand for others.
Expr isSameArray(Context& context, const Array* a, const Array* b) {
  if (a == b) return boolean(true);
  context.spend();
  const auto standsIn = [](const Array* array) {
    const Storage& storage = *array->storage;
    return array->parent == nullptr && (storage.isCarried || !storage.standsFor.empty());
  };
  if (!standsIn(a) || (standsIn(b) && a->storage->birth < b->storage->birth)) std::swap(a, b);
  if (!standsIn(a) || (a->storage->standsFor.empty() && !a->storage->mayBe(*b->storage)))
    return boolean(false);
  if (a->storage->standsFor.empty())
    context.needStatic("'is' cannot tell which grid a run-time loop leaves in a variable");
  Expr same = boolean(false);
  for (const auto& [when, other] : a->storage->standsFor)
    same = same | (when & isSameArray(context, other, b));
  return same;
}

Expr isSame(Context& context, Value a, Value b) {
  if (a.is<Array>() && b.is<Array>()) {
    const bool mayShare = a.as<Array>()->storage->mayBe(*b.as<Array>()->storage);
    return mayShare ? isSameArray(context, a.as<Array>(), b.as<Array>()) : boolean(false);
  }
  if (a.is<List>() && b.is<List>() && a != b &&
      a.as<List>()->storage->mayBe(*b.as<List>()->storage))
    context.needStatic("'is' cannot tell which list a run-time path leaves in a variable");
  const auto isBool = [](Value value) {
    return value.number() && value.number().type() == Type::Bool;
  };
  if (isBool(a) && isBool(b)) return eq(a.number(), b.number());
  return boolean(a == b ||
                 (a.is<Text>() && b.is<Text>() && toText(context, a) == toText(context, b)));
}

Expr equals(Evaluator& evaluator, Value a, Value b, int depth = 0) {
  Context& context = evaluator.context;
  kCallLimit.enforce(depth, context.location);
  if (isElementwise(a, b)) return truthOf(context, evaluator.binary(Operator::Equal, a, b));
  if (a.is<ElementType>() || b.is<ElementType>()) return boolean(asType(a) == asType(b));
  if (const Range *x = a.as<Range>(), *y = b.as<Range>(); x != nullptr && y != nullptr) {
    return eq(x->count, y->count) & (eq(x->count, 0) | eq(x->start, y->start)) &
           (le(x->count, 1) | eq(x->step, y->step));
  }
  if (const Slice *x = a.as<Slice>(), *y = b.as<Slice>(); x != nullptr && y != nullptr) {
    return equals(evaluator, makeTuple(context, {x->start, x->stop, x->step}),
                  makeTuple(context, {y->start, y->stop, y->step}), depth + 1);
  }
  if (!isSequence(a) || a.is<List>() != b.is<List>() || !isSequence(b))
    return isSame(context, a, b);
  const Values& left = *itemsOf(context, a);
  const Values& right = *itemsOf(context, b);
  // Tuples that share their items can take exponentially many steps.
  context.spend();
  Expr all = boolean(left.size() == right.size());
  for (std::size_t k = 0; k < left.size() && !all.isFalse(); ++k) {
    all = all & equals(evaluator, left[k], right[k], depth + 1);
  }
  return all;
}

Expr contains(Evaluator& evaluator, Value container, Value item) {
  if (container.is<Text>() && item.is<Text>()) {
    return boolean(toText(evaluator.context, container).find(toText(evaluator.context, item)) !=
                   std::string::npos);
  }
  const Expr number = item.number();
  if (const Range* range = container.as<Range>();
      range != nullptr && number && number.type() == Type::I64) {
    const Expr offset = number - range->start;
    return eq(mod(offset, range->step), 0) & inRange(floorDiv(offset, range->step), range->count);
  }
  if (container.is<Array>() || container.is<Range>()) {
    const Value matches =
        evaluator.binary(Operator::Equal, &toArray(evaluator.context, container), item);
    return truthOf(evaluator.context, evaluator.callLibrary("any", {matches}));
  }
  Expr any = boolean(false);
  for (const Value candidate : evaluator.expand(container)) {
    any = any | equals(evaluator, item, candidate);
    if (any.isTrue()) break;
  }
  return any;
}

/// The first items that differ decide, as in Python.
Expr orders(Evaluator& evaluator, Operator op, Value a, Value b) {
  if (a.is<Text>()) {
    const int order = toText(evaluator.context, a).compare(toText(evaluator.context, b));
    return evaluator.binary(op, Expr(order), Expr(0)).number();
  }
  const Values left = evaluator.expand(a);
  const Values right = evaluator.expand(b);
  Expr outcome = evaluator.binary(op, Expr(left.size()), Expr(right.size())).number();
  for (std::size_t k = std::min(left.size(), right.size()); k-- > 0;) {
    outcome = select(equals(evaluator, left[k], right[k]), outcome,
                     truthOf(evaluator.context, evaluator.binary(op, left[k], right[k])));
  }
  return outcome;
}

Value repeated(Evaluator& evaluator, Value sequence, Value times) {
  Context& context = evaluator.context;
  const Values once = evaluator.expand(sequence);
  const std::int64_t count = once.empty() ? 0 : toConstant(context, times, "a list's length");
  kItemLimit.enforce(std::min(count, kItemLimit.most + 1) * std::ssize(once), context.location);
  Values items;
  for (std::int64_t k = 0; k < count; ++k) items.insert(items.end(), once.begin(), once.end());
  return like(context, sequence, std::move(items));
}

struct Positions {
  std::int64_t start, step, count;
};

Positions positionsOf(Context& context, const Slice& slice, std::size_t size) {
  const auto fixed = [&](Value bound) {
    return bound.is<None>() ? bound : Expr(toConstant(context, bound, "a tuple's slice"));
  };
  const Range range =
      resolveSlice(context, {fixed(slice.start), fixed(slice.stop), fixed(slice.step)}, size);
  return {*range.start.asInt(), *range.step.asInt(), *range.count.asInt()};
}

Expr wrappedIndex(Context& context, Expr index, Value sequence, Expr size) {
  const Expr place = select(lt(index, 0), index + size, index);
  const Message message{
      fmt::format("index {{}} is out of range for {} of {{}}", sequence.description()),
      {index, size}};
  if (inRange(place, size).isFalse() || size == 0) context.fail(message);
  context.require(inRange(place, size), message);
  return place;
}

/// The item at a run-time position, found by halving. `first` is the position of `items[0]`.
Value itemAt(Context& context, std::span<const Value> items, Expr position, std::size_t first) {
  if (items.size() == 1) return items[0];
  const std::size_t half = items.size() / 2;
  const Value left = itemAt(context, items.first(half), position, first);
  const Value right = itemAt(context, items.subspan(half), position, first + half);
  return Merger(context, lt(position, first + half))(left, right, "the item at a run-time index");
}

}  // namespace

Value Evaluator::unary(Operator op, Value a) {
  if (const Expr number = a.number()) return unaryElement(context, op, {number, true});
  if (!a.is<Array>()) {
    context.refuse(fmt::format("'{}' is not defined for {}", infoOf(op).spelling, a.description()));
  }
  return elementwise(context, {&a, 1}, [&](Operands x) { return unaryElement(context, op, x[0]); });
}

Value Evaluator::binary(Operator op, Value a, Value b) {
  if (op == Operator::Is || op == Operator::IsNot)
    return op == Operator::Is ? isSame(context, a, b) : ~isSame(context, a, b);
  if (op == Operator::In) return contains(*this, b, a);
  if (op == Operator::NotIn) return ~contains(*this, b, a);
  if (op == Operator::MatrixProduct) return callLibrary("matmul", {a, b});
  if (a.number() && b.number()) {
    return binaryElement(context, op, {a.number(), true}, {b.number(), true});
  }
  if (op == Operator::Power && isSquareOfBools(context, a, b)) a = &toArray(context, a, Type::I8);
  if (isElementwise(a, b)) {
    const Value both[] = {a, b};
    return elementwise(context, both,
                       [&](Operands x) { return binaryElement(context, op, x[0], x[1]); });
  }
  if (const Value grid = a.is<Array>() ? a : b;
      (op == Operator::Equal || op == Operator::NotEqual) && grid.is<Array>() &&
      grid.as<Array>()->rank() > 0) {
    return elementwise(context, {&grid, 1},
                       [&](Operands /*x*/) { return boolean(op == Operator::NotEqual); });
  }
  if (op == Operator::Equal) return equals(*this, a, b);
  if (op == Operator::NotEqual) return ~equals(*this, a, b);
  const auto hasItems = [](Value value) { return isSequence(value) || value.is<Text>(); };
  if (hasItems(a) && a.description() == b.description()) {
    if (isComparison(op)) return orders(*this, op, a, b);
    if (op == Operator::Plus && a.is<Text>()) {
      const Text& first = *a.as<Text>();
      const Text& second = *b.as<Text>();
      return makeText(context, {first.text + second.text, first.isRough || second.isRough});
    }
    if (op == Operator::Plus) {
      Values items = expand(a);
      for (const Value item : *itemsOf(context, b)) items.push_back(item);
      return like(context, a, std::move(items));
    }
  }
  if (op == Operator::Times && hasItems(a) && b.number()) return repeated(*this, a, b);
  if (op == Operator::Times && hasItems(b) && a.number()) return repeated(*this, b, a);
  context.refuse(fmt::format("'{}' is not defined for {} and {}", infoOf(op).spelling,
                             a.description(), b.description()),
                 isSequence(a) || isSequence(b) ? "array() makes a grid of a list" : "");
}

Value Evaluator::getItem(Value object, Value index) {
  if (const Array* array = object.as<Array>()) {
    return readSubscript(context, subscript(context, *array, index));
  }
  if (object.is<Namespace>()) return call(attribute(object, "subscript"), {{index}});
  if (const Range* range = object.as<Range>()) {
    if (const Slice* slice = index.as<Slice>()) {
      const Range part = resolveSlice(context, *slice, range->count);
      return keep(Range{range->at(part.start), range->step * part.step, part.count});
    }
    return range->at(
        wrappedIndex(context, toInteger(context, index, "an index"), object, range->count));
  }
  if (!isSequence(object) && !object.is<Text>()) {
    context.refuse(fmt::format("{} cannot be subscripted", object.description()));
  }
  const Values letters = object.is<Text>() ? expand(object) : Values();
  const Values& items = object.is<Text>() ? letters : *itemsOf(context, object);
  if (const Slice* slice = index.as<Slice>()) {
    const auto [start, step, count] = positionsOf(context, *slice, items.size());
    Values part;
    for (std::int64_t k = 0; k < count; ++k) part.push_back(items[start + k * step]);
    return like(context, object, std::move(part));
  }
  Expr position = toInteger(context, index, fmt::format("the index of {}", object.description()));
  if (!position->has(kRead) && context.axesOf({&position, 1}).empty()) {
    position = context.fix(position, "a tuple's index");
  }
  position = wrappedIndex(context, position, object, items.size());
  if (const auto known = position.asInt()) return items[*known];
  return itemAt(context, items, position, 0);
}

void Evaluator::setItem(Value object, Value index, Value value) {
  if (const Array* array = object.as<Array>()) {
    return assignSubscript(context, subscript(context, *array, index), value);
  }
  const List* list = object.as<List>();
  if (list == nullptr)
    context.refuse(fmt::format("{} cannot be assigned into", object.description()));
  const std::size_t size = itemsOf(context, object)->size();
  const Slice* slice = index.as<Slice>();
  if (slice == nullptr) {
    const Expr position = toConstant(context, index, "a list's index");
    const std::int64_t place = *wrappedIndex(context, position, object, size).asInt();
    return changeList(context, *list, [&](Values& items) { items[place] = value; });
  }
  const Positions part = positionsOf(context, *slice, size);
  const Values fresh = expand(value);
  if (part.step != 1 && part.count != std::ssize(fresh)) {
    context.fail(
        {fmt::format("cannot assign {} items to a slice of {}", fresh.size(), part.count)});
  }
  changeList(context, *list, [&](Values& items) {
    if (part.step != 1) {
      for (std::int64_t k = 0; k < part.count; ++k) items[part.start + k * part.step] = fresh[k];
      return;
    }
    const auto first = items.begin() + std::min(part.start, std::ssize(items));
    items.insert(items.erase(first, first + part.count), fresh.begin(), fresh.end());
  });
}

}  // namespace gridfuse::frontend
