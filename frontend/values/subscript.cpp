#include "frontend/values/subscript.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "frontend/values/broadcast.hpp"
#include "frontend/values/containers.hpp"
#include "frontend/values/lifting.hpp"

namespace gridfuse::frontend {
namespace {

/// Whether two expressions have the same value, though they read grids that were made separately.
class SameValue {
 public:
  bool operator()(Expr a, Expr b) {
    if (a == b) return true;
    const auto [known, isNew] = known_.try_emplace({a->id, b->id});
    if (isNew) known->second = compare(a, b);
    return known->second;
  }

 private:
  bool compare(Expr a, Expr b) {
    if (a.op() != b.op() || a.type() != b.type() || a->operands.empty()) return false;
    if (a.op() == Op::Read && !sameGrid(*a->grid(), *b->grid())) return false;
    // Commuting operands are ordered by age, which differs between the two.
    const bool commutes = a.op() == Op::And || a.op() == Op::Or || a.op() == Op::Add ||
                          a.op() == Op::Mul || a.op() == Op::Eq;
    return same(a->operands, b->operands) ||
           (commutes && same(a->operands, {b.operand(1), b.operand(0)}));
  }

  bool same(const Exprs& a, const Exprs& b) { return std::ranges::equal(a, b, std::ref(*this)); }

  bool sameGrid(const GridNode& a, const GridNode& b) {
    if (&a == &b) return true;
    if (a.kind != b.kind || !same(a.sizes, b.sizes)) return false;
    if (a.kind == GridKind::Table) return a.values == b.values;
    return (a.kind == GridKind::Map || a.kind == GridKind::Reduce) && a.combine == b.combine &&
           same(a.extents, b.extents) && (*this)(a.body, b.body);
  }

  std::map<std::pair<int, int>, bool> known_;
};

const Selection& selectionBy(Context& context, const Array& mask) {
  const Expr source = fieldOf(context, mask)->element;
  const Exprs sizes = context.simplify(mask.sizes);
  for (const Selection* known : context.selections) {
    if (context.simplify(known->sizes) == sizes && SameValue()(known->source, source))
      return *known;
  }
  Selection selection{.source = source, .sizes = sizes};
  for (const Expr size : sizes) {
    if (context.selectionOf(size) != nullptr) refuseSelection(context);
    selection.symbols.push_back(makeCounter("selected"));
  }
  selection.picked = substituteAxes(source, selection.symbols);
  selection.count = reduceAxes(context, Op::Add, {}, sizes, cast(Type::I64, source));
  selection.location = context.location;
  return *context.selections.emplace_back(keep(std::move(selection)));
}

/// An index as a formula if it is made of `arange` and numbers alone, so that it can be proved.
Expr formulaOf(Expr element, int budget = 12) {
  if (!element->has(kRead) || budget == 0) return element;
  Rewriter inliner(
      [&](Expr node) {
        const bool isMap = node.op() == Op::Read && node->grid()->kind == GridKind::Map;
        return isMap && !isInexact(node.type()) ? formulaOf(inlineRead(node), budget - 1) : node;
      },
      kRead);
  const Expr inlined = inliner(element);
  return inlined->has(kRead) ? element : inlined;
}

class SubscriptReader {
 public:
  SubscriptReader(Context& context, const Array& array)
      : context_(context), array_(array), extents_(context.simplify(array.sizes)) {}

  Subscripted read(Value index) {
    parse(index);
    placeArrays();
    int source = 0;
    for (std::size_t k = 0; k < parts_.size(); ++k) {
      if (k == arraysAt_) addArrayAxes();
      source = addPart(parts_[k], source);
    }
    Subscripted result{viewOf(context_, array_, sizes_, indexes_)};
    result.view.mask = mask_;
    result.view.checks = checks_;
    result.copies = hasArrays_ || hasArrayOfNoAxes_ || (sizes_.empty() && !hasEllipsis_);
    result.repeats = repeats_;
    return result;
  }

 private:
  /// One of: nothing for a new axis, a slice, an integer, a list of them, an array of them, a mask.
  struct Part {
    const Slice* slice = nullptr;
    Expr integer;
    Exprs list;
    const Array* array = nullptr;
    const Selection* selection = nullptr;
    bool isEllipsis = false;

    [[nodiscard]] bool isArray() const { return array || selection || !list.empty(); }
    [[nodiscard]] int axesTaken() const {
      if (selection != nullptr) return static_cast<int>(selection->sizes.size());
      return slice != nullptr || integer || isArray() ? 1 : 0;
    }
  };

  Part partOf(Value value) {
    constexpr std::size_t kLongestPickedList = 8;
    if (value.is<None>()) return {};
    if (value.is<Ellipsis>()) return {.isEllipsis = true};
    if (value.is<Slice>()) return {.slice = value.as<Slice>()};
    const Values* items = itemsOf(context_, value);
    const auto isInteger = [](Value item) {
      return item.number() && item.number().type() == Type::I64;
    };
    if (items != nullptr && !items->empty() && std::ranges::all_of(*items, isInteger) &&
        (items->size() <= kLongestPickedList || std::ranges::all_of(*items, [](Value item) {
           return item.number().asInt().has_value();
         }))) {
      Part part;
      for (const Value item : *items) part.list.push_back(item.number());
      return part;
    }
    if (items != nullptr || value.is<Range>()) {
      value =
          &toArray(context_, value,
                   items != nullptr && items->empty() ? std::optional(Type::I64) : std::nullopt);
    }
    const Array* array = value.as<Array>();
    if (array == nullptr || array->rank() == 0) {
      const Expr number = toNumber(context_, value);
      if (number && number.type() == Type::Bool) {
        context_.refuse("a single bool cannot be an index", "use int() of it, or an 'if'");
      }
      hasArrayOfNoAxes_ = hasArrayOfNoAxes_ || (array != nullptr && !array->isScalar);
      return {.integer = toInteger(context_, value, "an index")};
    }
    if (isInexact(array->type)) {
      context_.refuse(fmt::format("a grid of {} cannot be an index", nameOf(array->type)),
                      "convert it with astype(int)");
    }
    if (array->type == Type::Bool) return {.selection = &selectionBy(context_, *array)};
    return {.array = array};
  }

  void parse(Value index) {
    static const Slice kAll{&kNone, &kNone, &kNone};
    int taken = 0;
    for (const Value value : index.is<Tuple>() ? index.as<Tuple>()->items : Values{index}) {
      const Part& part = parts_.emplace_back(partOf(value));
      taken += part.axesTaken();
      hasArrays_ = hasArrays_ || part.isArray();
      if (part.isEllipsis && std::exchange(hasEllipsis_, true)) {
        context_.refuse("a subscript can have only one '...'");
      }
    }
    if (taken > array_.rank()) {
      context_.fail(
          {fmt::format("too many indexes: {} for {}", taken, describe(context_, array_))});
    }
    parts_.insert(std::ranges::find_if(parts_, &Part::isEllipsis), array_.rank() - taken,
                  {.slice = &kAll});
  }

  /// NumPy puts the axes of the index arrays in their place if they are neighbours, else first.
  void placeArrays() {
    if (!hasArrays_) return;
    const auto joins = [](const Part& part) { return part.isArray() || part.integer; };
    const auto first = std::ranges::find_if(parts_, joins);
    const bool together =
        std::none_of(std::find_if_not(first, parts_.end(), joins), parts_.end(), joins);
    arraysAt_ = together ? first - parts_.begin() : 0;
  }

  void addArrayAxes() {
    std::vector<Exprs> shapes;
    for (const Part& part : parts_) {
      if (part.array != nullptr) shapes.push_back(part.array->sizes);
      if (part.selection != nullptr) shapes.push_back({part.selection->count});
      if (!part.list.empty()) shapes.push_back({part.list.size()});
    }
    arrayShape_ = broadcastShape(context_, shapes);
    firstArrayAxis_ = static_cast<int>(sizes_.size());
    sizes_.insert(sizes_.end(), arrayShape_.begin(), arrayShape_.end());
  }

  /// Returns the next axis of the array that is subscripted.
  int addPart(const Part& part, int source) {
    const Expr next = axis(static_cast<int>(sizes_.size()));
    if (part.slice != nullptr) {
      const Slice& slice = *part.slice;
      const bool isAll = slice.start.is<None>() && slice.stop.is<None>() && slice.step.is<None>();
      const Range range = isAll ? Range{0, 1, array_.sizes[source]}
                                : resolveSlice(context_, slice, extents_[source]);
      indexes_.push_back(range.at(next));
      sizes_.push_back(range.count);
    } else if (part.integer) {
      indexes_.push_back(position(part.integer, source, mask_, checks_));
    } else if (part.selection != nullptr) {
      addSelection(*part.selection, source);
    } else if (part.array != nullptr) {
      addArray(*part.array, source);
    } else if (!part.list.empty()) {
      addList(part.list, source);
    } else if (!part.isEllipsis) {
      sizes_.emplace_back(1);
    }
    return source + part.axesTaken();
  }

  [[nodiscard]] bool usesNumberArgument(Expr index) const {
    return std::ranges::any_of(context_.graph.arguments, [&](const Argument& argument) {
      return argument.number && uses(index, argument.number);
    });
  }

  /// Counts a negative index from the end, and adds what keeps the access in range.
  Expr position(Expr index, int source, Expr& mask, Expr& checks) {
    const Expr size = extents_[source];
    if (context_.selectionOf(size) != nullptr) refuseSelection(context_);
    const Message message{
        fmt::format("index {{}} is out of range for axis {} of size {{}}", source), {index, size}};
    const bool wraps = std::ranges::all_of(context_.axesOf({&index, 1}), &Variable::wraps);
    // The sign of a number argument must not pick a version.
    const bool mayGuard = !context_.isGuardable(index) || !usesNumberArgument(index);
    const auto holds = [&](Expr c) { return mayGuard ? context_.always(c) : context_.proves(c); };
    Expr place = index;
    if (wraps && !holds(le(0, index)) && !context_.provesHere(le(0, index))) {
      place = holds(lt(index, 0)) ? index + size : select(lt(index, 0), index + size, index);
    }
    const bool isEitherEnd = place.op() == Op::Select && place != index;
    Expr unproved = boolean(true);
    // Narrow data is compared without widening it, if nothing is added to it.
    const Expr isAbove = !isEitherEnd         ? le(0, place)
                         : index->has(kWraps) ? le(-size, index)
                                              : le(0, index + size);
    for (const Expr side : {isAbove, lt(isEitherEnd ? index : place, size)}) {
      if (!context_.always(side, message)) unproved = unproved & side;
    }
    mask = mask & unproved;
    checks = context_.checked(checks, unproved, message);
    return place;
  }

  void addSelection(const Selection& selection, int source) {
    if (arrayShape_ != Exprs{selection.count}) refuseSelection(context_);
    for (std::size_t k = 0; k < selection.sizes.size(); ++k) {
      const Expr size = extents_[source + k];
      const Expr equal = eq(selection.sizes[k], size);
      context_.require(
          equal, {"a mask of size {} does not fit an axis of size {}", {selection.sizes[k], size}});
      if (!context_.proves(equal)) mask_ = mask_ & lt(selection.symbols[k], size);
      indexes_.push_back(selection.symbols[k]);
    }
  }

  void addList(const Exprs& list, int source) {
    repeats_ = true;
    Exprs places;
    bool isEven = true;
    for (const Expr index : list) {
      places.push_back(position(index, source, mask_, checks_));
      const std::size_t k = places.size() - 1;
      isEven = isEven && (k < 2 || places[k] - places[k - 1] == places[1] - places[0]);
    }
    const Expr step = places.size() > 1 ? places[1] - places[0] : 0;
    const bool isConstant =
        std::ranges::all_of(places, [](Expr p) { return p.asInt().has_value(); });
    const Field field{
        {list.size()},
        isEven && step.asInt() ? places[0] + step * axis(0)
        : isConstant
            ? fieldOf(context_,
                      toArray(context_, makeTuple(context_, {places.begin(), places.end()})))
                  ->element
            : pick(axis(0), places)};
    indexes_.push_back(moved(stretched(*arrayOf(keep(field)))));
  }

  Expr stretched(const Array& array) {
    return elementThrough(context_, stretch(context_, array, arrayShape_));
  }

  [[nodiscard]] Expr moved(Expr expr) const {
    return substituteAxes(expr, axes(static_cast<int>(arrayShape_.size()), firstArrayAxis_));
  }

  /// While the index is examined, its axes are variables, whose ranges the context can use.
  void addArray(const Array& array, int source) {
    repeats_ = true;
    Expr element = formulaOf(stretched(array));
    // Past the largest i64, an index is out of range and not negative.
    if (array.type == Type::U64) {
      element = minimum(element, cast(Type::U64, std::numeric_limits<std::int64_t>::max()));
    }
    const std::size_t pathDepth = context_.path.size();
    const std::size_t variableDepth = context_.variables.size();
    Exprs symbols;
    Rewriter back({}, kSymbol);
    for (const Expr size : arrayShape_) {
      const Expr own = axis(firstArrayAxis_ + static_cast<int>(symbols.size()));
      back.replace(symbols.emplace_back(makeCounter("i")), own);
      context_.enter(Variable{symbols.back(), size, size});
    }
    Expr mask = boolean(true);
    Expr checks = boolean(true);
    const Expr place =
        position(cast(Type::I64, substituteAxes(element, symbols)), source, mask, checks);
    context_.path.resize(pathDepth);
    context_.variables.resize(variableDepth);
    indexes_.push_back(back(place));
    mask_ = mask_ & back(mask);
    checks_ = withChecks(back(checks), checks_);
  }

  Context& context_;
  const Array& array_;
  Exprs extents_;
  std::vector<Part> parts_;
  bool hasEllipsis_ = false;
  bool hasArrays_ = false;
  /// It indexes as an integer does, but NumPy copies for it.
  bool hasArrayOfNoAxes_ = false;
  bool repeats_ = false;
  std::size_t arraysAt_ = std::numeric_limits<std::size_t>::max();
  Exprs arrayShape_;
  int firstArrayAxis_ = 0;

  Exprs sizes_, indexes_;
  Expr mask_ = boolean(true);
  Expr checks_ = boolean(true);
};

}  // namespace

Subscripted subscript(Context& context, const Array& array, Value index) {
  return SubscriptReader(context, array).read(index);
}

Value readSubscript(Context& context, Subscripted subscripted) {
  const Array& view = subscripted.view;
  if (!subscripted.copies) return keepView(context, std::move(subscripted.view));
  return makeArray(context, view.sizes, elementThrough(context, view), false);
}

void assignSubscript(Context& context, const Subscripted& subscripted, Value value) {
  write(context, subscripted.view, assignedElement(context, subscripted.view, value),
        subscripted.repeats ? Write::Last : Write::Distinct);
}

Value elementAt(Context& context, const Array& array, Exprs indexes, Expr mask) {
  const Exprs sizes(array.sizes.begin() + std::ssize(indexes), array.sizes.end());
  for (const Expr index : axes(static_cast<int>(sizes.size()))) indexes.push_back(index);
  Subscripted subscripted{viewOf(context, array, sizes, std::move(indexes)), sizes.empty()};
  subscripted.view.mask = mask;
  return readSubscript(context, std::move(subscripted));
}

}  // namespace gridfuse::frontend
