#include "frontend/values/context.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "frontend/limits.hpp"
#include "frontend/values/array.hpp"
#include "frontend/values/float_bounds.hpp"
#include "frontend/values/lifting.hpp"
#include "ir/print.hpp"

namespace gridfuse::frontend {
namespace {

std::vector<std::string> piecesOf(const Message& message) {
  std::vector<std::string> pieces;
  std::string_view rest = message.text;
  for (std::size_t k = 0; k < message.details.size(); ++k) {
    const std::size_t gap = rest.find("{}");
    pieces.emplace_back(rest.substr(0, gap));
    rest.remove_prefix(gap + 2);
  }
  pieces.emplace_back(rest);
  return pieces;
}

/// `b - a` for a comparison of two indexes.
Expr gapOf(Expr comparison) {
  const Op op = comparison.op();
  const bool compares = op == Op::Lt || op == Op::Le || op == Op::Eq;
  if (!compares || comparison.operand(0).type() != Type::I64) return {};
  const Expr gap = comparison.operand(1) - comparison.operand(0);
  return gap->has(kRead) ? Expr() : gap;
}

}  // namespace

Context::Context(Graph graph, Type defaultFloat)
    : graph(std::move(graph)), defaultFloat(defaultFloat) {
  for (const auto& [symbol, value] : this->graph.examples) {
    lastArgument_ = std::max(lastArgument_, symbol->newest);
  }
}

bool Context::isGuardable(Expr expr) const {
  return !expr->has(kAxis | kRead | kCheck) && expr->newest <= lastArgument_;
}

Expr Context::simplify(Expr expr) {
  if (expr.op() == Op::Const || expr->has(kRead) || isComplex(expr.type())) return expr;
  const auto [found, isNew] = simplified_.try_emplace(expr);
  if (isNew) found->second = graph.facts.simplify(expr);
  return found->second;
}

Exprs Context::simplify(const Exprs& exprs) {
  Exprs simple;
  for (const Expr expr : exprs) simple.push_back(simplify(expr));
  return simple;
}

std::vector<Variable> Context::variablesOf(std::span<const Expr> exprs) const {
  std::vector<Variable> used;
  Exprs users(exprs.begin(), exprs.end());
  for (const Variable& variable : std::views::reverse(variables)) {
    if (std::ranges::none_of(users, [&](Expr user) { return uses(user, variable.symbol); }))
      continue;
    used.push_back(variable);
    if (variable.extent) users.push_back(variable.extent);
  }
  std::ranges::reverse(used);
  return used;
}

std::vector<Variable> Context::axesOf(std::span<const Expr> exprs) const {
  if (innermostAxis() == nullptr) return {};
  std::vector<Variable> used = variablesOf(exprs);
  std::erase_if(used, [](const Variable& variable) { return !variable.bound; });
  return used;
}

const Variable* Context::innermostAxis() const {
  for (const Variable& variable : std::views::reverse(variables)) {
    if (variable.bound) return &variable;
  }
  return nullptr;
}

const Selection* Context::selectionOf(Expr size) const {
  if (size.op() != Op::Read) return nullptr;
  const auto found = std::ranges::find(selections, size, &Selection::count);
  return found == selections.end() ? nullptr : *found;
}

Facts Context::factsFor(std::span<const Expr> exprs) const {
  Facts facts = graph.facts;
  for (const Variable& variable : variablesOf(exprs)) {
    if (variable.extent) facts.assume(lt(variable.symbol, variable.extent));
  }
  return facts;
}

bool Context::proves(Expr condition) {
  if (condition.op() == Op::Const) return condition.isTrue();
  if (proved_.contains(condition)) return true;
  // The commonest question is whether a variable is within its own extent, which needs no search.
  const auto isItsRange = [&](const Variable& variable) {
    if (variable.symbol->newest != condition->newest) return false;
    return condition == le(0, variable.symbol) ||
           (variable.extent && condition == lt(variable.symbol, variable.extent));
  };
  if (std::ranges::any_of(variables, isItsRange)) return true;
  if (!factsFor({&condition, 1}).proves(condition)) return false;
  proved_.insert(condition);
  return true;
}

bool Context::provesHere(Expr condition) {
  // Only the nearest conditions, so that a long run of early exits stays linear.
  constexpr std::size_t kMostConditions = 16;
  Exprs known{condition};
  for (const Condition& entered : std::views::reverse(path) | std::views::take(kMostConditions)) {
    if (entered.kind != Condition::Kind::Comprehension) known.push_back(entered.holds);
  }
  if (known.size() == 1 || condition.op() == Op::Const) return proves(condition);
  Facts facts = factsFor(known);
  for (const Expr holds : std::span(known).subspan(1)) facts.assume(holds);
  return facts.proves(condition);
}

bool Context::example(Expr condition) const { return graph.example(condition)->bits != 0; }

void Context::guard(Expr holds, const Message& otherwise) {
  if (proves(holds)) return;
  const auto [site, details] = siteOf(
      otherwise.text.empty() ? Message{"this code was compiled only for calls with " + print(holds)}
                             : otherwise,
      true);
  graph.addGuard({holds, site, details});
  proved_.insert(holds);
  simplified_.clear();
}

bool Context::decide(Expr condition, const Message& otherwise) {
  const bool holds = example(condition);
  guard(holds ? condition : ~condition, holds ? otherwise : Message{});
  return holds;
}

Bounds Context::extremes(Expr expr, bool overCounters) {
  Bounds bounds{expr, expr};
  for (const Variable& variable : std::views::reverse(variables)) {
    if (!variable.extent || (!variable.bound && !overCounters)) continue;
    const std::unordered_map<Expr, Bounds> range{{variable.symbol, {0, variable.extent - 1}}};
    if (bounds.low) bounds.low = boundsOver(bounds.low, range).low;
    if (bounds.high) bounds.high = boundsOver(bounds.high, range).high;
  }
  return bounds;
}

Expr Context::magnitude(Expr number) {
  const Bounds bounds = extremes(number);
  if (!bounds.low || !bounds.high || !isGuardable(bounds.low + bounds.high)) return {};
  return maximum(-cast(Type::F64, bounds.low), cast(Type::F64, bounds.high));
}

Expr Context::sufficient(Expr condition) {
  if (isGuardable(condition)) return condition;
  if (condition.op() == Op::Not) {
    for (const Expr part : conjuncts(condition.operand(0))) {
      if (const Expr enough = refutation(*this, part)) return enough;
    }
  }
  const Expr gap = gapOf(condition);
  if (!gap) return {};
  const Expr least = condition.op() == Op::Eq ? simplify(gap) : extremes(gap).low;
  if (!least || !isGuardable(least)) return {};
  return apply(condition.op(), {0, least});
}

bool Context::always(Expr condition, const Message& otherwise) {
  Exprs needed;
  for (const Expr part : conjuncts(condition)) {
    if (proves(part)) continue;
    const Expr enough = sufficient(part);
    if (!enough || !example(enough)) return false;
    needed.push_back(enough);
  }
  for (const Expr holds : needed) guard(holds, otherwise);
  return true;
}

Expr Context::nonNegative(Expr size) {
  const Expr holds = le(0, size);
  return (isGuardable(holds) ? decide(holds) : always(holds)) ? size : maximum(size, 0);
}

Expr Context::fix(Expr number, std::string_view role) {
  if (isComplex(number.type())) return eachPart(number, [&](Expr part) { return fix(part, role); });
  const Expr simple = simplify(number);
  if (simple.op() == Op::Const) return simple;
  if (!isGuardable(simple)) {
    needStatic(fmt::format("{} must be known when compiling, but this one depends on a "
                           "grid's contents or on a variable of a loop or comprehension",
                           role),
               {}, simple);
  }
  const Expr value = constant(*graph.example(simple));
  const Type exact = isFloat(value.type()) ? Type::I64 : value.type();
  if (const Expr same = eq(bitcast(exact, simple), bitcast(exact, value)); !proves(same)) {
    guard(same, {fmt::format("this code was compiled for {} of {}, not {{}}", role, print(value)),
                 {simple}});
    graph.notes.push_back(fmt::format("line {}: {} is fixed at {}, as {}", location.line,
                                      print(simple), print(value), role));
  }
  return value;
}

Expr Context::reaching(Expr condition) const {
  Expr reached = branchesFrom(0);
  for (const Condition& entered : path) {
    if (entered.variable && !uses(condition, entered.variable)) reached = reached & entered.holds;
  }
  return reached;
}

Expr Context::checked(Expr value, Expr condition, const Message& message) {
  if (inTrial || condition.isTrue()) return value;
  Expr unproved = boolean(true);
  for (const Expr part : conjuncts(condition)) {
    if (!always(part, message) && !provesHere(part)) unproved = unproved & part;
  }
  if (unproved.isTrue()) return value;
  const Expr reached = reaching(unproved);
  const Expr holds = ~reached | unproved;
  if (isGuardable(holds)) {
    if (decide(holds, message)) return value;
    Message text = message;
    text.raised |= !holds.isFalse();
    throw Failure{location, std::move(text), true};
  }
  // These arguments are bound to fail, so better ones should get a version with no check.
  if (isGuardable(reached)) {
    for (const Expr part : conjuncts(unproved)) {
      if (const Expr enough = sufficient(part)) decide(enough);
    }
  }
  const auto [site, details] = siteOf(message, false);
  return check(value, holds, site, details);
}

void Context::require(Expr condition, const Message& message) {
  Expr effect = checked(boolean(false), condition, message);
  if (effect.op() != Op::Check) return;
  effect = withChecks(effect, ~effect.operand(1));
  const std::vector<Variable> used = axesOf({&effect, 1});
  effects.push_back(used.empty() ? effect : reduceOver(*this, Op::Max, used, effect));
}

void Context::defer(Failure& failure) {
  if (failure.certain) throw failure;
  if (std::exchange(failure.deferred, true)) return;
  location = failure.location;
  require(boolean(false), failure.message);
}

void Context::fail(Message message) const { throw Failure{location, std::move(message)}; }

void Context::refuse(std::string_view message, std::string_view note) const {
  throw Error(ErrorKind::Compile, location, message, note);
}

void Context::needStatic(std::string_view message, std::string_view note, Expr culprit) const {
  throw NeedsStatic(location, message, note, culprit);
}

std::string Context::show(Expr number) const {
  return isGuardable(number) ? graph.example(number)->text() : print(number);
}

Error Context::errorOf(const Failure& failure) const {
  const Message& message = failure.message;
  const std::vector<std::string> pieces = piecesOf(message);
  std::string text = pieces[0];
  bool ofCall = message.raised;
  for (std::size_t k = 0; k < message.details.size(); ++k) {
    text += show(message.details[k]) + pieces[k + 1];
    ofCall = ofCall || message.details[k].op() != Op::Const;
  }
  return {ofCall ? ErrorKind::Call : ErrorKind::Compile, failure.location, text, message.note};
}

std::pair<const Site*, Exprs> Context::siteOf(const Message& message, bool ofGuard) const {
  const std::vector<std::string> pieces = piecesOf(message);
  std::vector<std::string> kept{pieces[0]};
  std::vector<Type> types;
  Exprs details;
  for (std::size_t k = 0; k < message.details.size(); ++k) {
    const Expr detail = message.details[k];
    if (detail.op() == Op::Const || (ofGuard && !isGuardable(detail))) {
      kept.back() += print(detail) + pieces[k + 1];
      continue;
    }
    details.push_back(detail);
    types.push_back(detail.type());
    kept.push_back(pieces[k + 1]);
  }
  return {keep(Site::at(location, std::move(kept), std::move(types))), details};
}

void Context::enter(Condition condition) {
  if (condition.kind == Condition::Kind::Branch && condition.holds.isTrue()) return;
  condition.birth = Arena::current().nextId();
  path.push_back(condition);
}

void Context::enter(Variable variable) {
  variable.birth = Arena::current().nextId();
  variables.push_back(variable);
  if (variable.bound)
    enter({lt(0, variable.extent), Condition::Kind::Comprehension, variable.symbol});
}

Expr Context::branchesFrom(std::size_t first) const {
  std::size_t next = path.size();
  while (next > first && !(path[next - 1].joined && path[next - 1].joinedFrom == first)) --next;
  Expr all = next > first ? path[next - 1].joined : boolean(true);
  for (const Condition& entered : std::span(path).subspan(next)) {
    if (entered.kind == Condition::Kind::Branch) all = all & entered.holds;
    entered.joinedFrom = first;
    entered.joined = all;
  }
  return all;
}

Expr Context::branchesSince(int birth) const {
  std::size_t first = path.size();
  while (first > 0 && path[first - 1].birth > birth &&
         path[first - 1].kind != Condition::Kind::Loop) {
    --first;
  }
  return branchesFrom(first);
}

void Context::spend() { kNodeLimit.enforce(++spent_, location); }

void Context::hold(std::int64_t items) {
  constexpr Limit kHeldLimit{32 * kItemLimit.most, kItemLimit.description};
  kHeldLimit.enforce(held_ += items, location);
}

Context::Checkpoint Context::checkpoint() const {
  return {graph.guards.size(), graph.notes.size(), changes.size(), effects.size(),
          path.size(),         variables.size(),   graph.facts,    location};
}

void Context::rollBack(const Checkpoint& to) {
  if (graph.guards.size() > to.guards) {
    graph.guards.resize(to.guards);
    graph.facts = to.facts;
    proved_.clear();
    simplified_.clear();
  }
  for (; changes.size() > to.changes; changes.pop_back()) {
    changes.back().storage->held = changes.back().held;
    changes.back().storage->staleAt = changes.back().staleAt;
  }
  graph.notes.resize(to.notes);
  effects.resize(to.effects);
  path.resize(to.path);
  variables.resize(to.variables);
  location = to.location;
}

}  // namespace gridfuse::frontend
