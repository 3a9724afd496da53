#include "frontend/values/containers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/limits.hpp"
#include "frontend/values/merge.hpp"
#include "frontend/values/types.hpp"

namespace gridfuse::frontend {
namespace {

/// Turns nested tuples and lists into one grid.
class Stacker {
 public:
  Stacker(Context& context, Value value) : context_(context) { collect(value, 0); }

  const Array& stack(std::optional<Type> wanted) {
    const Type type = wanted ? *wanted : commonType();
    const int depth = static_cast<int>(lengths_.size());
    Exprs sizes(lengths_.begin(), lengths_.end());
    Exprs elements;
    const Array* first = leaves_.empty() ? nullptr : leaves_[0].as<Array>();
    const Exprs inner = first != nullptr ? first->sizes : Exprs{};
    for (const Value leaf : leaves_) {
      const Array* array = leaf.as<Array>();
      if ((array != nullptr ? array->sizes.size() : 0) != inner.size()) refuseRagged();
      if (array == nullptr) {
        elements.push_back(convertNumber(context_, leaf.number(), type));
        continue;
      }
      Array view = viewOf(context_, *array, inner, axes(array->rank()));
      for (int k = 0; k < array->rank(); ++k) {
        const Expr equal = eq(array->sizes[k], inner[k]);
        context_.require(equal, {"cannot join sizes {} and {}", {inner[k], array->sizes[k]}});
        if (!context_.proves(equal)) view.mask = view.mask & lt(axis(k), array->sizes[k]);
      }
      elements.push_back(
          cast(type, substituteAxes(elementThrough(context_, view), axes(array->rank(), depth))));
    }
    if (elements.empty()) return *makeArray(context_, sizes, constant(type, 0));
    if (const Field* table = inner.empty() ? tableOf(elements, sizes) : nullptr) {
      return *arrayOf(table);
    }
    sizes.insert(sizes.end(), inner.begin(), inner.end());
    // A choice among the parts would compute all of them at each point.
    const std::size_t mostChoices = inner.empty() ? 1024 : 256;
    const auto isSelected = [&](Expr size) { return context_.selectionOf(size) != nullptr; };
    if (elements.size() > mostChoices && std::ranges::none_of(inner, isSelected))
      return filled(type, sizes, elements);
    return *makeArray(context_, sizes, nest(elements, 0));
  }

 private:
  const Array& filled(Type type, const Exprs& sizes, const Exprs& elements) {
    const Array& whole = *makeArray(context_, sizes, constant(type, 0));
    const std::size_t depth = lengths_.size();
    const Exprs inner(sizes.begin() + std::ssize(lengths_), sizes.end());
    Exprs indexes(depth, 0);
    std::ranges::copy(axes(static_cast<int>(inner.size())), std::back_inserter(indexes));
    for (std::size_t k = 0; k < elements.size(); ++k) {
      for (std::size_t d = depth, rest = k; d-- > 0; rest /= lengths_[d])
        indexes[d] = rest % lengths_[d];
      write(context_, viewOf(context_, whole, inner, indexes),
            substituteAxes(elements[k], indexes));
    }
    return whole;
  }

  [[noreturn]] void refuseRagged() const {
    context_.fail({"cannot make one grid of items with different shapes"});
  }

  /// Null unless all the elements are constants. Complex ones have a table for each part.
  [[nodiscard]] const Field* tableOf(const Exprs& elements, const Exprs& sizes) const {
    const Type type = elements[0].type();
    std::vector<Bits> real;
    std::vector<Bits> imag;
    for (const Expr element : elements) {
      const Complex parts = Complex::of(element);
      if (parts.real.op() != Op::Const || parts.imag.op() != Op::Const) return nullptr;
      real.push_back(parts.real->payload);
      imag.push_back(parts.imag->payload);
    }
    const auto table = [&](std::vector<Bits>& values) {
      return fieldOf(makeTable(partOf(type), sizes, std::move(values), context_.location));
    };
    if (!isComplex(type)) return table(real);
    return define(context_, sizes, Complex{table(real)->element, table(imag)->element}.joined());
  }

  void collect(Value value, std::size_t depth) {
    if (value.is<Range>()) value = &toArray(context_, value);
    const Values* items = itemsOf(context_, value);
    if (items == nullptr) {
      if (!value.number() && !value.is<Array>()) {
        context_.refuse(fmt::format("expected a grid or a number, not {}", value.description()));
      }
      if (depth != lengths_.size()) refuseRagged();
      kItemLimit.enforce(std::ssize(leaves_), context_.location);
      return leaves_.push_back(value);
    }
    if (depth == lengths_.size()) {
      if (!leaves_.empty()) return collect(&toArray(context_, value), depth);
      lengths_.push_back(items->size());
      kRankLimit.enforce(std::ssize(lengths_), context_.location);
    }
    if (lengths_[depth] != items->size()) refuseRagged();
    for (const Value item : *items) {
      // A list beside a grid is one of the same shape.
      const bool besideGrid = itemsOf(context_, item) != nullptr && hasGrid(*items);
      collect(besideGrid ? &toArray(context_, item) : item, depth + 1);
    }
  }

  bool hasGrid(const Values& items) {
    const auto [found, isNew] = hasGrid_.try_emplace(&items);
    if (isNew) found->second = std::ranges::any_of(items, &Value::is<Array>);
    return found->second;
  }

  [[nodiscard]] Type commonType() const {
    if (leaves_.empty()) return context_.defaultFloat;
    Type grids = Type::Bool;
    Type numbers = Type::Bool;
    for (const Value leaf : leaves_) {
      if (const Expr number = leaf.number()) {
        numbers = promote(numbers, number.type());
      } else {
        grids = promote(grids, leaf.as<Array>()->type);
      }
    }
    if (isInexact(grids) && isInteger(numbers)) numbers = Type::F64;
    return promote(grids, gridType(context_, numbers));
  }

  [[nodiscard]] Expr nest(std::span<const Expr> elements, int depth) const {
    if (depth == std::ssize(lengths_)) return elements[0];
    const std::size_t each = elements.size() / lengths_[depth];
    Exprs options;
    for (std::size_t k = 0; k < lengths_[depth]; ++k) {
      options.push_back(nest(elements.subspan(k * each, each), depth + 1));
    }
    return pick(axis(depth), options);
  }

  Context& context_;
  std::vector<std::size_t> lengths_;
  Values leaves_;
  std::unordered_map<const Values*, bool> hasGrid_;
};

Expr pickFrom(Expr position, std::span<const Expr> options, std::size_t first) {
  if (options.size() == 1) return options[0];
  const std::size_t half = options.size() / 2;
  return select(lt(position, first + half), pickFrom(position, options.first(half), first),
                pickFrom(position, options.subspan(half), first + half));
}

}  // namespace

Value makeTuple(Context& context, Values items) {
  kItemLimit.enforce(std::ssize(items), context.location);
  context.hold(std::ssize(items));
  return keep(Tuple{std::move(items)});
}

Value makeList(Context& context, Values items) {
  return keep(List{keep(Storage{.held = makeTuple(context, std::move(items))})});
}

Value shapeValue(Context& context, const Exprs& sizes) {
  const Exprs simple = context.simplify(sizes);
  return makeTuple(context, {simple.begin(), simple.end()});
}

const Values* itemsOf(const Context& context, Value value) {
  if (const List* list = value.as<List>()) value = list->storage->read(context);
  return value.is<Tuple>() ? &value.as<Tuple>()->items : nullptr;
}

void requireLength(const Context& context, Value items, std::size_t length) {
  if (itemsOf(context, items)->size() == length) return;
  context.refuse("a list cannot change its length during a loop over it", "use a 'while' loop");
}

Value makeText(Context& context, Text text) {
  kTextLimit.enforce(std::ssize(text.text), context.location);
  context.hold(static_cast<std::int64_t>(text.text.size() / sizeof(Value)));
  return keep(std::move(text));
}

Value mapLeaves(Context& context, Value tree, const std::function<Value(Value)>& change,
                int depth) {
  const Values* items = itemsOf(context, tree);
  if (items == nullptr) return change(tree);
  kNestingLimit.enforce(depth, context.location);
  Values changed;
  for (const Value item : *items) changed.push_back(mapLeaves(context, item, change, depth + 1));
  return (tree.is<List>() ? makeList : makeTuple)(context, std::move(changed));
}

void changeList(Context& context, const List& list, const std::function<void(Values&)>& change) {
  Storage& storage = *list.storage;
  const Value old = storage.read(context);
  const Expr taken = context.branchesSince(storage.birth);
  if (taken.isTrue() && storage.birth >= context.journalBefore) {
    // Nothing needs the old items, and `append` should not copy them.
    storage.write(context, old);
    Values& items = const_cast<Tuple*>(old.as<Tuple>())->items;  // NOLINT(*-const-cast)
    change(items);
    return kItemLimit.enforce(std::ssize(items), context.location);
  }
  Values items = old.as<Tuple>()->items;
  change(items);
  const Value changed = makeTuple(context, std::move(items));
  storage.write(context, taken.isTrue() ? changed : Merger(context, taken)(changed, old, "a list"));
}

const Array& toArray(Context& context, Value value, std::optional<Type> type) {
  if (const Array* array = value.as<Array>()) {
    if (!type || type == array->type) return *array;
    return *makeArray(context, array->sizes, cast(*type, fieldOf(context, *array)->element),
                      array->copyKeepsOrder());
  }
  if (const Expr number = value.number()) {
    const Type chosen = type.value_or(gridType(context, number.type()));
    return *makeArray(context, {}, convertNumber(context, number, chosen));
  }
  if (const Range* range = value.as<Range>()) {
    return *makeArray(context, {range->count}, cast(type.value_or(Type::I64), range->at(axis(0))));
  }
  return Stacker(context, value).stack(type);
}

Expr toNumber(Context& context, Value value) {
  const Array* array = value.as<Array>();
  if (array == nullptr || array->rank() > 0) return value.number();
  Expr element = fieldOf(context, *array)->element;
  // A grid that was made of a number is still good as a size.
  if (element.op() == Op::Read && element->grid()->kind == GridKind::Map &&
      element->grid()->rank() == 0 && !element->grid()->body->has(kRead) &&
      !isInexact(array->type)) {
    element = inlineRead(element);
  }
  if (array->type == Type::U64) {
    const Expr number = cast(Type::I64, element);
    return context.checked(number, le(0, number),
                           {"the u64 {} overflows a 64-bit number", {element}, "keep it a grid"});
  }
  return cast(isComplex(array->type)   ? Type::C128
              : isFloat(array->type)   ? Type::F64
              : isInteger(array->type) ? Type::I64
                                       : Type::Bool,
              element);
}

Expr toInteger(Context& context, Value value, std::string_view role) {
  const Expr number = toNumber(context, value);
  if (number && isInexact(number.type())) {
    context.refuse(fmt::format("{} must be an integer, not {}", role,
                               isComplex(number.type()) ? "a complex number" : "a float"),
                   "use // for a quotient, or int()");
  }
  if (!number)
    context.refuse(fmt::format("{} must be an integer, not {}", role, value.description()));
  return convertNumber(context, number, Type::I64);
}

std::int64_t toConstant(Context& context, Value value, std::string_view role) {
  return *context.fix(toInteger(context, value, role), role).asInt();
}

Exprs toSizes(Context& context, Value value) {
  const Values* items = itemsOf(context, value);
  if (items == nullptr) return {toInteger(context, value, "a size")};
  kRankLimit.enforce(std::ssize(*items), context.location);
  Exprs sizes;
  for (const Value item : *items) sizes.push_back(toInteger(context, item, "a size"));
  return sizes;
}

Expr truthOf(Context& context, Value value) {
  if (const Expr number = value.number()) {
    return number.type() == Type::I64 ? ne(number, 0) : cast(Type::Bool, number);
  }
  if (const Array* array = value.as<Array>()) {
    const Expr single = eq(product(array->sizes), 1);
    if (!context.always(single)) {
      if (context.isGuardable(single)) context.decide(single);
      context.fail({"the truth of a grid with more than one element is ambiguous",
                    {},
                    "use any() or all() for one answer, or where(), & and | for each element"});
    }
    return cast(Type::Bool,
                substituteAxes(fieldOf(context, *array)->element, Exprs(array->rank(), 0)));
  }
  if (const Values* items = itemsOf(context, value)) return boolean(!items->empty());
  if (const Text* text = value.as<Text>()) return boolean(!text->text.empty());
  if (const Range* range = value.as<Range>()) return lt(0, range->count);
  return boolean(!value.is<None>());
}

Expr pick(Expr position, std::span<const Expr> options) { return pickFrom(position, options, 0); }

}  // namespace gridfuse::frontend
