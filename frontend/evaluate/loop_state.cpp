#include "frontend/evaluate/loop_state.hpp"

#include <algorithm>

#include "frontend/values/containers.hpp"
#include "frontend/values/lifting.hpp"

namespace gridfuse::frontend {
namespace {

Storage* storageOf(Value value) {
  const Array* array = value.as<Array>();
  return array != nullptr && !array->isScalar ? array->storage : nullptr;
}

bool mayBeSame(Value a, Value b) {
  return storageOf(a) != nullptr && storageOf(b) != nullptr && storageOf(a)->mayBe(*storageOf(b));
}

}  // namespace

Storage* LoopState::Carry::storage() const { return storageOf(head); }

LoopState::LoopState(Context& context, const Syntax& loop, Values initial,
                     const std::vector<std::string>& names)
    : Zipper(context, "{} before an iteration of this loop and {} after it", false),
      loop_(loop),
      names_(names),
      initial_(initial),
      head_(std::move(initial)) {
  std::ranges::copy_if(context.variables, std::back_inserter(axes_),
                       [](const Variable& variable) { return bool(variable.bound); });
}

const Values& LoopState::startIteration() {
  for (const Touched& touched : touched_) {
    touched.storage->set(context_, touched.head, touched.staleAt);
  }
  for (Carry& carry : carries_) carry.next = carry.head;
  return head_;
}

LoopState::Carry* LoopState::carryOf(Value head) {
  const auto found = std::ranges::find(carries_, head, &Carry::head);
  return found == carries_.end() ? nullptr : &*found;
}

Value LoopState::valueOf(const Carry& carry, Grid grid) const {
  const Expr element = read(grid, Lifting(context_, axes_, carry.likeness.sizes).indexes);
  if (carry.likeness.isNumber) {
    context_.numberGrids[grid] = &loop_;
    return element;
  }
  const Field* field = keep(Field{carry.likeness.sizes, element});
  if (carry.initial.is<Field>()) return field;
  Array* array = arrayOf(field, false);
  array->isScalar = carry.likeness.isScalar;
  array->storage->isCarried = true;
  for (const Value source : {carry.initial, carry.next}) {
    array->readOnly = array->readOnly || (source.is<Array>() && source.as<Array>()->readOnly);
  }
  return array;
}

Value LoopState::leaf(Value a, Value b) {
  if (finishing_) return carryOf(b) != nullptr ? carryOf(b)->result : b;
  Carry* carry = carryOf(a);
  if (inResult_ && carry == nullptr) {
    // An array from before the loop is returned as itself. Carrying it too would copy it each time.
    const Storage* storage = storageOf(b);
    if (storage != nullptr && storage->birth < birth_ && b.as<Array>()->parent == nullptr) return b;
    a = &kUnused;
  }
  const Likeness likeness = likenessOf(a, b);
  if (carry == nullptr) {
    carry = &carries_.emplace_back(Carry{.initial = a, .owner = owner_});
  }
  carry->next = b;
  if (carry->grid != nullptr && likeness.isNumber == carry->likeness.isNumber &&
      likeness.type == carry->likeness.type && likeness.isScalar == carry->likeness.isScalar) {
    return a;
  }
  for (const Expr size : likeness.sizes) {
    const auto isInside = [&](Grid grid) { return grid->id > birth_; };
    if (size->newest > birth_ || std::ranges::any_of(gridsReadBy({&size, 1}), isInside)) {
      context_.needStatic("the shape of '" + name_ + "' changes from one iteration to the next", {},
                          size);
    }
  }
  widened_ = true;
  carry->likeness = likeness;
  carry->grid = makeGrid({.kind = GridKind::Carried,
                          .type = likeness.type,
                          .sizes = Lifting(context_, axes_, likeness.sizes).sizes,
                          .location = context_.location,
                          .name = name_});
  carry->head = valueOf(*carry, carry->grid);
  if (Storage* storage = carry->storage()) {
    carry->tag = makeCarried(makeMap({}, 0), context_.location);
    storage->identity = read(carry->tag);
  }
  return carry->head;
}

void LoopState::joinLists(Storage& joined, Value a, Value b) {
  for (const Value source : {a, b}) {
    if (const List* list = source.as<List>()) joined.inherit(*list->storage, birth_);
  }
  if (!finishing_) joined.frozen = "a loop cannot both replace a list and change it in place";
}

bool LoopState::widen(const Values& next, std::size_t firstChange) {
  widened_ = false;
  for (std::size_t slot = 0; slot < head_.size(); ++slot) {
    if (head_[slot] == next[slot]) continue;
    name_ = slot < names_.size() ? names_[slot] : "";
    inResult_ = slot + 1 == head_.size();
    head_[slot] =
        (*this)(head_[slot], next[slot], name_.empty() ? "the result" : "'" + name_ + "'");
  }
  inResult_ = false;

  const std::vector<Context::Change> changes(context_.changes.begin() + firstChange,
                                             context_.changes.end());
  for (const Context::Change& change : changes) {
    if (change.storage->birth < birth_ &&
        std::ranges::count(touched_, change.storage, &Touched::storage) == 0) {
      touched_.push_back({change.storage, change.held, change.held, {}});
    }
  }
  for (Touched& touched : touched_) {
    if (touched.storage->isStale()) {
      widened_ = widened_ || touched.staleAt.file == nullptr;
      touched.staleAt = touched.storage->staleAt;
      continue;
    }
    const Field* field = touched.initial.as<Field>();
    name_ = field != nullptr && field->element.op() == Op::Read ? field->element->grid()->name : "";
    owner_ = touched.storage;
    touched.head = (*this)(touched.head, touched.storage->held, "a list");
    owner_ = nullptr;
  }

  bool linked = false;
  while (findAliases()) linked = true;
  return widened_ || (linked && !changes.empty());
}

bool LoopState::findAliases() {
  bool linked = false;
  for (Carry& carry : carries_) {
    Storage* own = carry.storage();
    if (own == nullptr) continue;
    for (const Value source : {carry.initial, carry.next}) {
      if (Storage* storage = storageOf(source)) linked |= own->inherit(*storage, birth_);
    }
    for (const Carry& other : carries_) {
      if (other.storage() == nullptr || &other == &carry) continue;
      if (mayBeSame(carry.next, other.head)) linked |= own->inherit(*other.storage(), birth_);
      if (mayBeSame(carry.initial, other.initial) || mayBeSame(carry.next, other.next)) {
        linked |= own->link(*other.storage());
      }
    }
  }
  return linked;
}

bool LoopState::holdsOnlyConstants() const {
  return touched_.empty() && std::ranges::all_of(carries_, [](const Carry& carry) {
           const Expr number = carry.initial.number();
           return carry.likeness.isNumber && (!number || number.op() == Op::Const);
         });
}

void LoopState::findSwapped() {
  for (Carry& carry : carries_) {
    const Array* first = carry.initial.as<Array>();
    if (axes_.empty() && carry.storage() != nullptr && first != nullptr &&
        first->parent == nullptr && carry.next.as<Array>()->identity()) {
      swapped_.push_back(&carry);
    }
  }
  std::unordered_set<const Storage*> seen;
  const std::function<bool(const Storage*)> staysWithin = [&](const Storage* storage) {
    if (std::ranges::count(swapped_, storage, &Carry::storage) > 0 ||
        !seen.insert(storage).second) {
      return true;
    }
    return storage->birth > birth_ && !storage->choices.empty() &&
           std::ranges::all_of(storage->choices, staysWithin);
  };
  const auto strays = [&](const Carry* carry) {
    seen.clear();
    return !staysWithin(storageOf(carry->next)) ||
           std::ranges::any_of(swapped_, [&](const Carry* other) {
             return other != carry && mayBeSame(carry->head, other->head);
           });
  };
  for (auto stray = std::ranges::find_if(swapped_, strays); stray != swapped_.end();
       stray = std::ranges::find_if(swapped_, strays)) {
    swapped_.erase(stray);
  }
  if (std::ranges::none_of(swapped_,
                           [](const Carry* c) { return storageOf(c->initial)->isStale(); })) {
    swapped_.clear();
  }
}

void LoopState::addNext(Control& loop, Expr running) {
  for (Carry& carry : carries_) {
    if (carry.owner != nullptr && carry.owner->isStale()) continue;
    Expr next = elementAs(carry.next, carry.likeness);
    Lifting lifting(context_, axes_, carry.likeness.sizes);
    if (!running.isTrue()) next = select(running, next, read(carry.grid, lifting.indexes));
    carry.position = static_cast<int>(loop.carried.size());
    loop.carried.push_back(carry.grid);
    loop.next.push_back(lifting.gridOf(next, context_.location));
  }
  findSwapped();
  firstTag_ = static_cast<int>(loop.carried.size());
  for (const Carry* carry : swapped_) {
    loop.carried.push_back(carry->tag);
    loop.next.push_back(
        Lifting(context_, {}, {}).gridOf(carry->next.as<Array>()->identity(), context_.location));
  }
}

void LoopState::addInitial(Control& loop) {
  for (const Carry& carry : carries_) {
    if (carry.position < 0) continue;
    loop.initial.push_back(
        Lifting(context_, axes_, carry.likeness.sizes)
            .gridOf(elementAs(carry.initial, carry.likeness), context_.location));
  }
  for (std::size_t k = 0; k < swapped_.size(); ++k) {
    loop.initial.push_back(makeMap({}, k, context_.location));
  }
}

Values LoopState::finish(const Control* loop, Expr ran) {
  for (Carry& carry : carries_) {
    const bool isCarried = loop != nullptr && carry.position >= 0;
    carry.result = valueOf(carry, isCarried ? loop->results[carry.position] : carry.grid);
    const Storage* fresh = storageOf(carry.next);
    if (ran && carry.initial.is<Array>() && carry.storage() != nullptr && fresh->birth > birth_ &&
        fresh->aliases.empty()) {
      storageOf(carry.result)->standsFor = {{~ran, carry.initial.as<Array>()},
                                            {ran, carry.next.as<Array>()}};
    }
    const Expr first = carry.initial.number();
    const Expr next = carry.next.number();
    // A list is not merged afterwards, as a variable is, with the paths that miss the loop.
    if (ran && carry.owner == nullptr && first && next && next.op() == Op::Const &&
        first.type() == next.type()) {
      carry.result = select(ran, next, first);
    }
  }
  for (const Carry& carry : carries_) {
    if (carry.storage() == nullptr) continue;
    storageOf(carry.result)->inherit(*carry.storage(), birth_);
    for (const Carry& other : carries_) {
      if (mayBeSame(carry.head, other.head))
        storageOf(carry.result)->link(*storageOf(other.result));
    }
  }

  finishing_ = true;
  Values results;
  for (std::size_t slot = 0; slot < head_.size(); ++slot) {
    results.push_back((*this)(initial_[slot], head_[slot], {}));
  }
  for (const Touched& touched : touched_) {
    touched.storage->set(context_, (*this)(touched.initial, touched.head, {}), touched.staleAt);
  }
  if (loop != nullptr) restoreSwapped(*loop);
  return results;
}

/// Each of the first arrays has the contents of whichever variable ends up holding it.
void LoopState::restoreSwapped(const Control& loop) {
  std::vector<Storage*> firsts;
  Exprs identities;
  for (const Carry* carry : swapped_) {
    firsts.push_back(storageOf(carry->initial));
    if (firsts.back()->identity) identities.push_back(firsts.back()->identity);
  }
  const auto tagOf = [&](std::size_t k) { return read(loop.results[firstTag_ + k]); };
  for (std::size_t own = 0; own < swapped_.size(); ++own) {
    const Likeness& likeness = swapped_[own]->likeness;
    Expr element;
    Storage& result = *storageOf(swapped_[own]->result);
    for (std::size_t k = 0; k < swapped_.size(); ++k) {
      result.standsFor.emplace_back(eq(tagOf(own), k), swapped_[k]->initial.as<Array>());
      const Likeness& other = swapped_[k]->likeness;
      if (other.type != likeness.type || !swapped_[k]->storage()->mayBe(*firsts[own])) continue;
      const Expr held = elementAs(swapped_[k]->result, other);
      element = element ? select(eq(tagOf(k), own), held, element) : held;
    }
    firsts[own]->set(context_, define(context_, likeness.sizes, element));
    result.choices = firsts;
    if (identities.size() == firsts.size()) result.identity = pick(tagOf(own), identities);
  }
}

}  // namespace gridfuse::frontend
