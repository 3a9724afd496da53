#include "frontend/values/array.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/limits.hpp"
#include "frontend/values/lifting.hpp"
#include "frontend/values/merge.hpp"
#include "ir/print.hpp"

namespace gridfuse::frontend {
namespace {

/// Whether it is best left to whatever uses it: storing it would need padding or a mask, or would
/// split up the body of a comprehension.
bool staysExpression(Context& context, const Exprs& sizes) {
  const Selection* selected = nullptr;
  for (const Expr size : sizes) {
    const Selection* selection = context.selectionOf(size);
    if (selection != nullptr && std::exchange(selected, selection) != nullptr) {
      refuseSelection(context);
    }
  }
  return selected != nullptr ||
         (context.innermostAxis() != nullptr && (sizes.empty() || !context.axesOf(sizes).empty()));
}

bool coversAll(Context& context, const Exprs& extents, const Exprs& indexes, const Exprs& sizes) {
  return indexes == axes(static_cast<int>(extents.size())) &&
         context.simplify(extents) == context.simplify(sizes);
}

/// What to write into a complex array so that only the part that `view` shows changes.
Expr withOtherPart(Context& context, const Array& view, Expr body, Write how) {
  Array whole = view;
  whole.type = view.parent->type;
  whole.part = nullptr;
  const Expr nothing = constant(view.type, -0.0);
  Complex value =
      how == Write::Add ? Complex{nothing, nothing} : Complex::of(elementThrough(context, whole));
  value.*view.part = body;
  return value.joined();
}

}  // namespace

bool Storage::mayBe(const Storage& other) const {
  // The newer of two is nearly always the one with the shorter list.
  const bool isShorter = aliases.size() < other.aliases.size();
  const std::vector<Storage*>& list = isShorter ? aliases : other.aliases;
  return this == &other || std::ranges::find(list, isShorter ? &other : this) != list.end();
}

bool Storage::link(Storage& other) {
  if (mayBe(other)) return false;
  aliases.push_back(&other);
  other.aliases.push_back(this);
  return true;
}

bool Storage::inherit(Storage& source, int before) {
  const int visit = mark = Arena::current().nextId();
  for (Storage* alias : aliases) alias->mark = visit;
  const std::size_t count = aliases.size();
  const auto add = [&](Storage* other) {
    if (other->birth >= before || std::exchange(other->mark, visit) == visit) return;
    aliases.push_back(other);
    other->aliases.push_back(this);
    if (frozen.empty()) frozen = other->frozen;
  };
  for (Storage* other : source.aliases) add(other);
  add(&source);
  return aliases.size() > count;
}

Value Storage::read(const Context& context) const {
  if (!isStale()) return held;
  context.needStatic(
      fmt::format("whether the write on line {} changes {} depends on strides or on a run-time "
                  "branch",
                  staleAt.line, held.is<Tuple>() ? "this list" : "this grid"),
      "write to a copy(), or assign into the original with [...] =");
}

void Storage::set(Context& context, Value value, Location stale) {
  if (birth < context.journalBefore) context.changes.push_back({this, held, staleAt});
  held = value;
  staleAt = stale;
}

void Storage::write(Context& context, Value value) {
  if (!frozen.empty()) context.needStatic(frozen);
  if (const Variable* axis = context.innermostAxis(); axis != nullptr && birth < axis->birth) {
    context.needStatic("a comprehension over grid() cannot change what was made outside it",
                       "use a 'for' statement, or add.at", axis->symbol);
  }
  for (Storage* alias : aliases) {
    if (!alias->isStale()) alias->set(context, alias->held, context.location);
  }
  set(context, value);
}

const Field* fieldOf(Grid grid) { return keep(Field{grid->sizes, read(grid, axes(grid->rank()))}); }

const Field* fieldOf(Context& context, const Array& array) {
  const Value held = array.storage->read(context);
  if (array.parent == nullptr) return held.as<Field>();
  if (array.seen != held) {
    const Expr element = elementThrough(context, array);
    array.field = context.axesOf({&element, 1}).empty() ? define(context, array.sizes, element)
                                                        : keep(Field{array.sizes, element});
    array.seen = held;
  }
  return array.field;
}

Grid gridOf(Context& context, const Field& field) {
  if (staysExpression(context, field.sizes) && !field.sizes.empty()) refuseSelection(context);
  return Lifting(context, {}, field.sizes).gridOf(field.element, context.location);
}

const Field* define(Context& context, const Exprs& sizes, Expr body) {
  context.spend();
  kRankLimit.enforce(std::ssize(sizes), context.location);
  if (staysExpression(context, sizes)) return keep(Field{sizes, body});
  const std::vector<Variable> leading = context.axesOf({&body, 1});
  if (leading.empty()) return fieldOf(makeMap(sizes, body, context.location));
  Lifting lifting(context, leading, sizes);
  return keep(Field{sizes, read(lifting.gridOf(body, context.location), lifting.indexes)});
}

Array* arrayOf(const Field* field, bool rowMajor) {
  Storage* storage = keep(Storage{.held = field, .rowMajor = rowMajor || field->sizes.size() < 2});
  return keep(Array{.storage = storage,
                    .type = field->element.type(),
                    .sizes = field->sizes,
                    .isScalar = field->sizes.empty()});
}

Array viewOf(Context& context, const Array& parent, Exprs sizes, Exprs indexes) {
  kRankLimit.enforce(std::ssize(sizes), context.location);
  Array view{.storage = parent.storage,
             .type = parent.type,
             .sizes = std::move(sizes),
             .readOnly = parent.readOnly || (parent.isScalar && !parent.storage->isArgument),
             .permuted = parent.permuted,
             .repeats = parent.repeats,
             .parent = &parent,
             .indexes = std::move(indexes)};
  int lastAxis = 0;
  for (int k = 0; k < parent.rank(); ++k) {
    const Expr index = view.indexes[k];
    if (context.selectionOf(parent.sizes[k]) != nullptr &&
        (index.op() != Op::Axis || view.sizes[index->axis()] != parent.sizes[k])) {
      refuseSelection(context);
    }
    visit(
        index,
        [&](Expr node) {
          if (node.op() != Op::Axis) return;
          view.permuted = view.permuted || node->axis() < lastAxis;
          lastAxis = node->axis();
        },
        kAxis);
  }
  return view;
}

const Array* keepView(Context& context, Array view) {
  const Array* kept = keep(std::move(view));
  fieldOf(context, *kept);
  return kept;
}

Expr withChecks(Expr checks, Expr value) {
  if (checks.op() != Op::Check) return value;
  Exprs operands = checks->operands;
  operands[0] = withChecks(operands[0], value);
  return withOperands(checks, std::move(operands));
}

Expr elementThrough(Context& context, const Array& view) {
  Expr source = fieldOf(context, *view.parent)->element;
  if (view.part != nullptr) source = Complex::of(source).*view.part;
  if (view.mask.isTrue()) return withChecks(view.checks, substituteAxes(source, view.indexes));
  // The mask must not reach the reads in the indexes, from which it is made.
  const Expr placeholder = symbol(Type::Bool, "mask");
  Rewriter rewriter({}, kAxis | kSymbol);
  rewriter.replace(placeholder, view.mask);
  for (int k = 0; k < view.parent->rank(); ++k) rewriter.replace(axis(k), view.indexes[k]);
  const Expr element = rewriter(underMask(source, placeholder));
  return withChecks(view.checks, select(view.mask, element, constant(view.type, 0)));
}

Array flattened(const Array& view) {
  Array flat = view;
  if (flat.parent == nullptr) {
    flat.parent = &view;
    flat.indexes = axes(view.rank());
  }
  for (; flat.parent->parent != nullptr; flat.parent = flat.parent->parent) {
    Rewriter inward = axisRewriter(flat.indexes);
    flat.checks = withChecks(inward(flat.parent->checks), flat.checks);
    flat.mask = flat.mask & inward(flat.parent->mask);
    flat.indexes = inward(flat.parent->indexes);
    if (flat.parent->part != nullptr) flat.part = flat.parent->part;
  }
  return flat;
}

void write(Context& context, const Array& target, Expr body, Write how) {
  if (target.readOnly) {
    context.refuse("this grid is read-only, as it is in NumPy", "write to a copy() of it");
  }
  context.spend();
  const Array flat = flattened(target);
  if (flat.part != nullptr) body = withOtherPart(context, flat, body, how);
  Storage& storage = *target.storage;
  const Field& old = *storage.read(context).as<Field>();
  const Expr taken = context.branchesSince(storage.birth);
  const Expr mask = withChecks(flat.checks, flat.mask & taken);
  if (how != Write::Add && how != Write::Max && flat.mask.isTrue() && flat.checks.isTrue() &&
      coversAll(context, flat.sizes, flat.indexes, old.sizes)) {
    return storage.write(context, choose(context, taken, *define(context, old.sizes, body), old));
  }
  if (std::ranges::any_of(old.sizes, [&](Expr size) { return context.selectionOf(size); })) {
    refuseSelection(context);
  }

  Exprs users = {body, mask, old.element};
  for (const Exprs* more : {&flat.sizes, &flat.indexes, &old.sizes}) {
    users.insert(users.end(), more->begin(), more->end());
  }
  const std::vector<Variable> leading = context.axesOf(users);
  Lifting whole(context, leading, old.sizes);
  Lifting points(context, leading, flat.sizes);
  const Grid base = whole.gridOf(old.element, context.location);
  Exprs indexes = axes(static_cast<int>(leading.size()));
  for (const Expr index : flat.indexes) indexes.push_back(points.storeSafely(index));
  const Expr where = points.valid & points.storeSafely(mask);
  const Expr value = points.storeSafely(body);
  const Grid changed =
      how == Write::Distinct && coversAll(context, points.sizes, indexes, whole.sizes)
          ? makeMap(whole.sizes, select(where, value, read(base, indexes)), context.location)
          : makeScatter(how, base, points.sizes, indexes, value, where, context.location);
  if (leading.empty() && !taken.isTrue()) context.choices[changed] = {taken, nullptr, base};
  storage.write(context, keep(Field{old.sizes, read(changed, whole.indexes)}));
}

std::string describe(Context& context, const Array& array) {
  return printType(array.type, context.simplify(array.sizes));
}

void refuseSelection(const Context& context) {
  context.refuse(
      "a masked selection has a size that depends on its mask, so it can only go through "
      "elementwise work into a reduction, or back under an equal mask",
      "keep the full shape, with where(mask, a, b)");
}

void requirePlainSize(const Context& context, Expr size) {
  if (!size->has(kRead)) return;
  for (const Grid grid : gridsReadBy({&size, 1})) {
    if (context.numberGrids.contains(grid)) continue;
    context.needStatic("a size cannot depend on a grid's contents",
                       "pass it as a number, or use the largest size and a mask", size);
  }
}

}  // namespace gridfuse::frontend
