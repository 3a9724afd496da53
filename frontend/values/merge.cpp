#include "frontend/values/merge.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/limits.hpp"
#include "frontend/values/containers.hpp"
#include "frontend/values/types.hpp"
#include "ir/print.hpp"

namespace gridfuse::frontend {
namespace {

std::optional<Likeness> ownLikeness(Value value) {
  if (const Expr number = value.number()) return Likeness{true, number.type(), {}, true};
  if (const Array* array = value.as<Array>())
    return Likeness{false, array->type, array->sizes, array->isScalar};
  if (const Field* field = value.as<Field>()) {
    return Likeness{false, field->element.type(), field->sizes};
  }
  return std::nullopt;
}

Partial asPartial(Value value) {
  if (const Partial* partial = value.as<Partial>()) return *partial;
  return {value.isBound() ? value : &kUnused, boolean(value.isBound())};
}

}  // namespace

Value Zipper::operator()(Value a, Value b, std::string_view subject) {
  subject_ = subject;
  return zip(a, b);
}

Value Zipper::zip(Value a, Value b) {
  if (a == b || b.is<Unused>()) return a;
  if (!a.isBound() || !b.isBound() || a.is<Partial>() || b.is<Partial>()) return zipPartial(a, b);
  const bool lone = a.is<Unused>();
  if (ownLikeness(b) && (lone || ownLikeness(a))) return leaf(a, b);
  if (b.is<Text>() && a.is<Text>() && a.as<Text>()->text == b.as<Text>()->text) return a;
  if (lone && (b.is<None>() || b.is<Text>() || b.is<ElementType>())) return b;

  const Values* left = itemsOf(context_, a);
  const Values* right = itemsOf(context_, b);
  if (right == nullptr || (!lone && (left == nullptr || left->size() != right->size() ||
                                     a.is<List>() != b.is<List>()))) {
    mismatch(a, b);
  }
  Values items;
  for (std::size_t k = 0; k < right->size(); ++k) {
    items.push_back(zip(lone ? a : (*left)[k], (*right)[k]));
  }
  if (b.is<Tuple>()) return !lone && items == *left ? a : makeTuple(context_, std::move(items));
  const Value list = makeList(context_, std::move(items));
  joinLists(*list.as<List>()->storage, a, b);
  return list;
}

Value Zipper::zipPartial(Value a, Value b) {
  const Partial left = asPartial(a);
  const Partial right = asPartial(b);
  const Partial both{zip(left.value, right.value),
                     zip(a.is<Unused>() ? a : Value(left.assigned), right.assigned).number()};
  return both.assigned.isTrue() ? both.value : both.assigned.isFalse() ? Value() : keep(both);
}

void Zipper::joinLists(Storage& joined, Value a, Value b) {
  for (const Value source : {a, b}) {
    if (const List* list = source.as<List>()) joined.inherit(*list->storage, joined.birth);
  }
}

void Zipper::mismatch(Value a, Value b) {
  const auto shown = [&](Value value) {
    const std::optional<Likeness> own = ownLikeness(value);
    if (own && !own->isNumber) return printType(own->type, context_.simplify(own->sizes));
    const Values* items = itemsOf(context_, value);
    return items == nullptr ? std::string(value.description())
                            : fmt::format("{} of {}", value.description(), items->size());
  };
  context_.needStatic(
      fmt::format("{} is {}", subject_, fmt::format(fmt::runtime(paths_), shown(a), shown(b))),
      "give it one type and shape on every path, with zeros() or astype() if need be");
}

Likeness Zipper::likenessOf(Value a, Value b) {
  Likeness right = *ownLikeness(b);
  if (a.is<Unused>()) return right;
  const Likeness left = *ownLikeness(a);
  const OperandType types[] = {{left.type, left.isNumber}, {right.type, right.isNumber}};
  Likeness both{left.isNumber && right.isNumber, promote(context_, types), left.sizes,
                left.isScalar || right.isScalar};
  for (const Value side : {a, b}) {
    // A marker such as -1 does not fit the type of the bytes that it stands beside.
    const Expr number = side.number();
    if (number && number.type() == Type::I64 && number.asInt() && isInteger(both.type) &&
        cast(Type::I64, cast(both.type, number)) != number) {
      both.type = Type::I64;
    }
  }
  if (!lenient_ && !left.isNumber && !right.isNumber && left.type != right.type) mismatch(a, b);
  if (lenient_ && context_.innermostAxis() != nullptr && (left.isNumber || right.isNumber)) {
    if (left.isNumber) both.sizes = right.sizes;
    return both;
  }
  if (left.sizes.size() != right.sizes.size() || (left.type != right.type && !left.sizes.empty())) {
    mismatch(a, b);
  }
  for (std::size_t k = 0; k < left.sizes.size(); ++k) {
    if (!context_.always(eq(left.sizes[k], right.sizes[k]))) mismatch(a, b);
  }
  return both;
}

Expr Zipper::elementAs(Value value, const Likeness& likeness) {
  if (value.is<Unused>()) return constant(likeness.type, 0);
  if (const Expr number = value.number()) return convertNumber(context_, number, likeness.type);
  const Array* array = value.as<Array>();
  return cast(likeness.type,
              (array != nullptr ? fieldOf(context_, *array) : value.as<Field>())->element);
}

Merger::Merger(Context& context, Expr condition, bool lenient)
    : Zipper(context, "{} on one run-time path and {} on another",
             lenient || context.innermostAxis() != nullptr),
      condition_(condition) {}

/// A condition on data stays a select: a branch on it would make a GPU's host wait.
bool Merger::isWorthSkipping(const Exprs& elements) const {
  if (condition_->has(kRead) || context_.inPrelude || context_.innermostAxis() != nullptr)
    return false;
  int rank = 0;
  for (const Argument& argument : context_.graph.arguments)
    rank = std::max(rank, static_cast<int>(argument.sizes.size()));
  // A branch costs launches, and so more than a pass over the arguments.
  const auto isLong = [&](Grid grid) {
    const Exprs domain = grid->domain();
    const auto varies = [](Expr extent) { return !extent.asInt(); };
    return grid->kind == GridKind::Reduce &&
           (std::ranges::count_if(domain, varies) > rank ||
            (context_.variables.empty() && std::ranges::any_of(domain, hasAnyNumber)));
  };
  // The search stops at older branches, so that a chain of them takes linear time.
  std::unordered_set<Grid> seen;
  for (Grids pending = gridsReadBy(elements); !pending.empty();) {
    const Grid grid = pending.back();
    pending.pop_back();
    if (grid->id < parted_ || grid->control != nullptr || context_.choices.contains(grid) ||
        !seen.insert(grid).second)
      continue;
    if (isLong(grid)) return true;
    std::ranges::copy(operandsOf(grid), std::back_inserter(pending));
  }
  return false;
}

Value Merger::leaf(Value a, Value b) {
  if (a.is<Unused>()) return b;
  const Array* left = a.as<Array>();
  const Array* right = b.as<Array>();
  for (const Merged& merged : merged_) {
    if (merged.a == left && merged.b == right) return merged.result;
  }
  const Likeness likeness = likenessOf(a, b);
  const Field first{likeness.sizes, elementAs(a, likeness)};
  const Field second{likeness.sizes, elementAs(b, likeness)};
  const bool skips = likeness.sizes.empty() && isWorthSkipping({first.element, second.element});
  if (likeness.isNumber && !skips) return select(condition_, first.element, second.element);
  const Field* chosen = choose(context_, condition_, first, second, skips);
  if (likeness.isNumber) return chosen->element;
  Array* result = arrayOf(chosen, false);
  if (left == nullptr || right == nullptr || likeness.isScalar) return result;

  result->isScalar = false;
  Storage& storage = *result->storage;
  result->readOnly = left->readOnly || right->readOnly;
  storage.inherit(*left->storage, birth_);
  storage.inherit(*right->storage, birth_);
  kAliasLimit.enforce(context_.aliasPairs += std::ssize(storage.aliases), context_.location);
  storage.choices = {left->storage, right->storage};
  storage.standsFor = {{condition_, left}, {~condition_, right}};
  if (left->identity() && right->identity()) {
    storage.identity = select(condition_, left->identity(), right->identity());
  }
  // Two grids that trade places are never the same one, though each may be either.
  for (const Merged& merged : merged_) {
    if (merged.a->storage->mayBe(*left->storage) || merged.b->storage->mayBe(*right->storage)) {
      storage.link(*merged.result->storage);
    }
  }
  merged_.push_back({left, right, result});
  return result;
}

const Field* choose(Context& context, Expr condition, const Field& a, const Field& b, bool skips) {
  if (condition.isTrue()) return keep(a);
  const bool isSelection =
      std::ranges::any_of(a.sizes, [&](Expr size) { return context.selectionOf(size); });
  if (isSelection || context.innermostAxis() != nullptr) {
    return define(context, a.sizes, select(condition, a.element, b.element));
  }
  const auto whole = [&](const Field& field) {
    const Expr element = field.element;
    const bool isWhole = element.op() == Op::Read && element->mask().isTrue() &&
                         context.simplify(element->grid()->sizes) == context.simplify(a.sizes) &&
                         std::ranges::equal(element->indexes(), axes(element->grid()->rank()));
    return isWhole ? element->grid() : nullptr;
  };
  const auto arm = [&](const Field& field) {
    const Grid grid = whole(field);
    return Grids{grid != nullptr ? grid : makeMap(a.sizes, field.element, context.location)};
  };
  context.spend();
  const Grid chosen = a.sizes.empty() && !skips
                          ? makeMap({}, select(condition, a.element, b.element), context.location)
                          : makeControl({.kind = ControlKind::Branch,
                                         .location = context.location,
                                         .condition = condition,
                                         .ifTrue = arm(a),
                                         .ifFalse = arm(b)})
                                ->results[0];
  context.choices[chosen] = {condition, whole(a), whole(b)};
  return fieldOf(chosen);
}

}  // namespace gridfuse::frontend
