// Iteration, comprehensions, and reductions of generators.

#include <fmt/core.h>

#include <algorithm>

#include "frontend/evaluate/builtins.hpp"
#include "frontend/evaluate/evaluator.hpp"
#include "frontend/limits.hpp"
#include "frontend/values/containers.hpp"
#include "frontend/values/lifting.hpp"
#include "frontend/values/subscript.hpp"
#include "frontend/values/types.hpp"

namespace gridfuse::frontend {
namespace {

// A generator over a constant range up to this long is written out, as CPython would add it.
constexpr std::int64_t kLongestExpanded = 8;

Values lettersOf(const std::string& text) {
  Values letters;
  for (std::size_t start = 0, end = 1; start < text.size(); start = end++) {
    while (end < text.size() && (text[end] & 0xc0) == 0x80) ++end;
    letters.push_back(textValue(text.substr(start, end - start)));
  }
  return letters;
}

Value indexValue(Context& context, Values index) {
  return index.size() == 1 ? index[0] : makeTuple(context, std::move(index));
}

Expr enterAxis(Context& context, Expr extent, bool wraps) {
  if (context.selectionOf(extent) != nullptr) refuseSelection(context);
  const Expr bound = boundOf(context, extent);
  const Expr variable = makeCounter("i");
  context.enter(Variable{variable, extent, bound, wraps});
  return variable;
}

/// The variables of one comprehension, from when it starts to when they become a grid's axes.
class OpenAxes {
 public:
  explicit OpenAxes(Context& context)
      : context_(context),
        pathDepth_(context.path.size()),
        variableDepth_(context.variables.size()) {}

  /// The element's grid, once the variables are out of scope. A number becomes a `numberType`.
  Field close(Value element, std::optional<Type> numberType = {}) {
    const Expr number = element.number();
    const Field field =
        number ? Field{{}, cast(numberType.value_or(gridType(context_, number.type())), number)}
               : *fieldOf(context_, toArray(context_, element));
    own.assign(context_.variables.begin() + static_cast<std::ptrdiff_t>(variableDepth_),
               context_.variables.end());
    context_.path.resize(pathDepth_);
    context_.variables.resize(variableDepth_);
    requireEven(field.sizes);
    return field;
  }

  /// Whether the sum of an i64 over the variables, which are still open, cannot overflow.
  [[nodiscard]] bool sumFits(Expr term) const {
    Expr most = context_.magnitude(term);
    for (const Variable& variable : std::span(context_.variables).subspan(variableDepth_)) {
      const Expr count = context_.magnitude(variable.bound);
      most = most && count ? most * count : Expr();
    }
    return most && context_.always(lt(most, constant(Type::F64, kRoomyInteger)));
  }

  /// Puts the variables, as axes, before the element's own.
  Value tabulate(Value element) {
    const Field field = close(element);
    Exprs sizes;
    for (const Variable& variable : own) sizes.push_back(variable.extent);
    requireEven(sizes);
    sizes.insert(sizes.end(), field.sizes.begin(), field.sizes.end());
    Rewriter rewriter = toAxes(0);
    for (int k = 0; k < std::ssize(field.sizes); ++k) {
      rewriter.replace(axis(k), axis(k + static_cast<int>(own.size())));
    }
    return makeArray(context_, sizes, rewriter(field.element));
  }

  [[nodiscard]] Rewriter toAxes(std::size_t first) const {
    Rewriter rewriter({}, kAxis | kSymbol);
    for (const Variable& variable : own)
      rewriter.replace(variable.symbol, axis(static_cast<int>(first++)));
    return rewriter;
  }

  std::vector<Variable> own;

 private:
  void requireEven(const Exprs& sizes) const {
    for (const Variable& variable : own) {
      if (std::ranges::none_of(sizes, [&](Expr size) { return uses(size, variable.symbol); }))
        continue;
      context_.needStatic("the elements of this comprehension differ in shape",
                          "keep the full shape, with where(mask, a, b)", variable.symbol);
    }
  }

  Context& context_;
  std::size_t pathDepth_, variableDepth_;
};

}  // namespace

/// While it lasts, code runs inside a generator.
class Evaluator::Resumed {
 public:
  Resumed(Evaluator& evaluator, const Generator& generator)
      : framed_(evaluator.frame_, evaluator.makeFrame(*generator.syntax->scope, generator.frame)),
        mode_(evaluator.context.inPrelude, evaluator.frame_->module == nullptr),
        decides_(evaluator.activation_->isSpecialised, evaluator.context.inPrelude) {}

 private:
  Setting<Frame*> framed_;
  Setting<bool> mode_, decides_;
};

Sequence Evaluator::sequenceOf(Value iterable) {
  if (const Sequence* sequence = iterable.as<Sequence>()) return *sequence;
  if (const Range* range = iterable.as<Range>()) {
    return {range->count, [range](Expr position) { return range->at(position); }};
  }
  if (const Array* array = iterable.as<Array>(); array != nullptr && array->rank() > 0) {
    if (context.selectionOf(array->sizes[0]) != nullptr) refuseSelection(context);
    return {context.simplify(array->sizes[0]),
            [this, array](Expr position) { return elementAt(context, *array, {position}); }};
  }
  if (const IndexSpace* space = iterable.as<IndexSpace>()) {
    Expr count = 1;
    for (const Range& range : space->ranges) count = count * range.count;
    return {count, [this, space](Expr position) {
              Values index(space->ranges.size());
              for (std::size_t k = index.size(); k-- > 0;) {
                const Range& range = space->ranges[k];
                index[k] = range.at(k == 0 ? position : mod(position, range.count));
                position = floorDiv(position, range.count);
              }
              return indexValue(context, std::move(index));
            }};
  }
  if (const Generator* generator = iterable.as<Generator>();
      generator != nullptr && generator->syntax->scope->waits &&
      generator->syntax->children.size() == 2 && (*generator->syntax)[1].children.size() == 2) {
    // Each item is worked out as the loop gets to it, and so sees what the loop has changed.
    Sequence items = sequenceOf(generator->firstSource);
    items.at = [this, generator, at = items.at](Expr position) {
      const Value item = at(position);
      const Resumed resumed(*this, *generator);
      assign((*generator->syntax)[1][0], item);
      return evaluate((*generator->syntax)[0]);
    };
    return items;
  }
  // A list is read as the loop gets to each item, which the loop may have replaced.
  const Value kept = iterable.is<List>() ? iterable : makeTuple(context, expand(iterable));
  const std::size_t count = itemsOf(context, kept)->size();
  return {count,
          [this, kept, count](Expr position) {
            requireLength(context, kept, count);
            return (*itemsOf(context, kept))[*position.asInt()];
          },
          true};
}

Values Evaluator::expand(Value iterable) {
  if (const Values* items = itemsOf(context, iterable)) return *items;
  if (iterable.is<Text>()) return lettersOf(toText(context, iterable));
  Values items;
  if (const Generator* generator = iterable.as<Generator>()) {
    const Resumed resumed(*this, *generator);
    expandClauses(*generator, 1, items);
    return items;
  }
  const Array* array = iterable.as<Array>();
  if (!iterable.is<Sequence>() && !iterable.is<Range>() && !iterable.is<IndexSpace>() &&
      (array == nullptr || array->rank() == 0)) {
    context.refuse(fmt::format("cannot iterate over {}",
                               array != nullptr ? "a grid with no axes" : iterable.description()));
  }
  const Sequence sequence = sequenceOf(iterable);
  const std::int64_t count = *context.fix(sequence.count, "a list's length").asInt();
  kItemLimit.enforce(count, context.location);
  for (std::int64_t k = 0; k < count; ++k) items.push_back(sequence.at(k));
  return items;
}

Generator Evaluator::makeGenerator(const Syntax& syntax) {
  return {&syntax, frame_, evaluate(syntax[1][1])};
}

void Evaluator::expandClauses(const Generator& generator, std::size_t clause, Values& items) {
  const Syntax& syntax = *generator.syntax;
  if (clause == syntax.children.size()) {
    items.push_back(evaluate(syntax[0]));
    return kItemLimit.enforce(std::ssize(items), context.location);
  }
  const Value source = clause == 1 ? generator.firstSource : evaluate(syntax[clause][1]);
  locate(syntax[clause]);
  const Values given = expand(source);
  for (std::size_t k = 0; k < given.size(); ++k) {
    // An element may have replaced a later item of a list.
    if (source.is<List>()) requireLength(context, source, given.size());
    assign(syntax[clause][0], source.is<List>() ? (*itemsOf(context, source))[k] : given[k]);
    const auto passes = [&](const Syntax& filter) {
      const Expr holds = condition(filter);
      const bool decided = context.isGuardable(holds);
      return decided ? context.decide(holds) : context.fix(holds, "a list's filter").isTrue();
    };
    if (std::ranges::all_of(std::span(syntax[clause].children).subspan(2), passes)) {
      expandClauses(generator, clause + 1, items);
    } else {
      context.spend();
    }
  }
}

/// What a clause's target gets while its source's positions are variables.
Value Evaluator::enterAxes(Value source) {
  if (const IndexSpace* space = source.as<IndexSpace>()) {
    Values index;
    for (const Range& range : space->ranges) {
      index.emplace_back(range.at(enterAxis(context, range.count, false)));
    }
    return makeTuple(context, std::move(index));
  }
  const Sequence sequence = sequenceOf(source);
  if (sequence.isUnrolled) {
    context.needStatic("one comprehension cannot be over both grid() and a tuple or list",
                       "nest one comprehension inside the other", sequence.count);
  }
  return sequence.at(enterAxis(context, sequence.count, true));
}

/// Returns the condition that all the filters make.
Expr Evaluator::enterClauses(const Generator& generator, bool makesGrid) {
  Expr passes = boolean(true);
  for (const Syntax& clause : std::span(generator.syntax->children).subspan(1)) {
    const bool isFirst = &clause == &(*generator.syntax)[1];
    const Value source = isFirst ? generator.firstSource : evaluate(clause[1]);
    locate(clause);
    Value item = enterAxes(source);
    // One axis gives a number, unless the target unpacks it.
    if (source.is<IndexSpace>() && clause[0].form == Form::Name) {
      item = indexValue(context, item.as<Tuple>()->items);
    }
    assign(clause[0], item);
    for (const Syntax& filter : std::span(clause.children).subspan(2)) {
      locate(filter);
      if (makesGrid) {
        context.refuse("a grid has every element, so its comprehension cannot have a filter",
                       "write 'x if condition else 0' as the element");
      }
      const Expr holds = condition(filter);
      context.enter(Condition{holds});
      passes = passes & holds;
    }
  }
  return passes;
}

Value Evaluator::evaluateComprehension(const Syntax& syntax) {
  const Generator generator = makeGenerator(syntax);
  const IndexSpace* space = generator.firstSource.as<IndexSpace>();
  if (space == nullptr) return makeList(context, expand(&generator));
  locate(syntax[1]);
  for (const Range& range : space->ranges) {
    if (!context.inPrelude && context.axesOf({&range.count, 1}).empty())
      requirePlainSize(context, range.count);
  }
  const Setting framed(frame_, makeFrame(*syntax.scope, frame_));
  OpenAxes axes(context);
  enterClauses(generator, true);
  const Value element = evaluate(syntax[0]);
  locate(syntax);
  return axes.tabulate(element);
}

Value Evaluator::tabulate(const Exprs& sizes, const std::function<Value(const Values&)>& element) {
  OpenAxes axes(context);
  Values index;
  for (const Expr size : sizes) index.emplace_back(enterAxis(context, size, false));
  return axes.tabulate(element(index));
}

std::optional<std::pair<Value, Expr>> Evaluator::fold(Op combine, const Generator& generator,
                                                      bool asFloats) {
  const Value source = generator.firstSource;
  const bool overGrid = source.is<IndexSpace>();
  bool isShort = false;
  if (!overGrid) {
    if (itemsOf(context, source) != nullptr || source.is<Generator>() ||
        generator.syntax->scope->waits)
      return std::nullopt;
    const Sequence first = sequenceOf(source);
    const auto count = context.simplify(first.count).asInt();
    if (first.isUnrolled) return std::nullopt;
    isShort = count && *count <= kLongestExpanded;
  }
  const auto hasFilter = [](const Syntax& clause) { return clause.children.size() > 2; };
  if (isShort &&
      std::ranges::none_of(std::span(generator.syntax->children).subspan(1), hasFilter)) {
    return std::nullopt;
  }

  const Context::Checkpoint start = context.checkpoint();
  const Setting journal(context.journalBefore, Arena::current().nextId());
  const std::size_t undecided = undecided_.size();
  const Location location = context.location;
  const auto undo = [&] {
    context.rollBack(start);
    undecided_.resize(undecided);
    context.location = location;
  };
  if (isShort) {
    // It can be written out only if its filters are known when compiling.
    try {
      expand(&generator);
      undo();
      return std::nullopt;
    } catch (const NeedsStatic&) {
      undo();
    }
  }
  OpenAxes axes(context);
  Expr passes;
  Value element;
  Field field;
  bool sumFits = false;
  try {
    const Resumed resumed(*this, generator);
    passes = enterClauses(generator, false);
    element = evaluate((*generator.syntax)[0]);
    // Python orders tuples by their first items.
    if (itemsOf(context, element) != nullptr && combine != Op::Add && combine != Op::Mul) {
      undo();
      return std::nullopt;
    }
    context.location = location;
    sumFits = combine == Op::Add && element.number() && element.number().type() == Type::I64 &&
              axes.sumFits(element.number());
    field = axes.close(element,
                       element.number() ? std::optional(element.number().type()) : std::nullopt);
  } catch (const NeedsStatic& refusal) {
    if (!refusal.culprit || refusal.culprit->has(kRead)) throw;
    undo();
    return std::nullopt;
  }

  Exprs extents;
  Expr within = boolean(true);
  for (const Variable& variable : axes.own) {
    extents.push_back(variable.bound);
    if (variable.bound != variable.extent) {
      within = within & lt(variable.symbol, underMask(variable.extent, within));
    }
  }
  const Expr filter = within & underMask(passes, within);
  const auto reduce = [&](Op op, const Exprs& sizes, Expr term) {
    Rewriter toAxes = axes.toAxes(sizes.size());
    return reduceAxes(context, op, sizes, extents, toAxes(underMask(term, within)), toAxes(filter));
  };
  Expr count = product(extents);
  if (!filter.isTrue()) count = reduce(Op::Add, {}, 1);

  Expr term = field.element;
  const bool isNumber = bool(element.number());
  if (asFloats) {
    const Type type =
        isNumber ? std::max(term.type(), Type::F64) : quotientType(context, term.type());
    term = cast(isHalf(type) ? Type::F32 : type, term);
  } else if (combine == Op::And || combine == Op::Or) {
    if (!field.sizes.empty()) truthOf(context, element);
    term = cast(Type::Bool, term);
    combine = combine == Op::And ? Op::Min : Op::Max;
  } else if (combine == Op::Mul && isInteger(term.type())) {
    term = cast(isSigned(term.type()) ? Type::I64 : Type::U64, term);
  } else if (term.type() == Type::Bool && (combine == Op::Add || combine == Op::Mul)) {
    term = cast(Type::I64, term);
  }
  Expr total = reduce(combine, field.sizes, term);
  if (asFloats) {
    total = eachPart(total, [&](Expr part) { return part / cast(part.type(), count); });
    if (isHalf(field.element.type())) total = cast(field.element.type(), total);
  }
  const bool mayOverflow = isNumber && field.element.type() == Type::I64 && !asFloats &&
                           (combine == Op::Add || combine == Op::Mul);
  if (mayOverflow && generator.frame->module != nullptr && !sumFits) {
    // A total that has wrapped is at least 2**64 away from that of floats.
    const Expr gap = reduce(combine, {}, cast(Type::F64, term)) - cast(Type::F64, total);
    total =
        context.checked(total, ~lt(constant(Type::F64, 0x1p62), apply(Op::Abs, {gap})), kOverflow);
  }
  if (isNumber) return std::pair(Value(total), count);
  const bool isStored = total.op() == Op::Read;
  return std::pair(Value(arrayOf(isStored ? keep(Field{field.sizes, total})
                                          : define(context, field.sizes, total))),
                   count);
}

}  // namespace gridfuse::frontend
