// Conditions, run-time branches, and the junctions where their paths meet again.

#include <algorithm>

#include "frontend/evaluate/evaluator.hpp"
#include "frontend/values/containers.hpp"
#include "frontend/values/merge.hpp"

namespace gridfuse::frontend {

Expr Evaluator::condition(const Syntax& syntax) {
  const bool isAnd = syntax.op == Operator::And;
  if (syntax.form == Form::Binary && (isAnd || syntax.op == Operator::Or)) {
    const Expr left = condition(syntax[0]);
    return choose(
               isAnd ? left : ~left, syntax, [&] { return Value(condition(syntax[1])); },
               [&] { return Value(boolean(!isAnd)); })
        .number();
  }
  const Value value = evaluate(syntax);
  locate(syntax);
  return truthOf(context, value);
}

Expr Evaluator::settle(Expr holds, const Syntax& syntax) {
  if (holds.op() == Op::Const) return holds;
  conditionUsedArguments_ = true;
  locate(syntax);
  const bool decides = activation_->isSpecialised || specialisations_.allBranches ||
                       specialisations_.chosen.contains(&syntax);
  if (decides && context.isGuardable(holds)) {
    const std::size_t guards = context.graph.guards.size();
    const bool outcome = context.decide(holds);
    if (!context.inPrelude && context.graph.guards.size() > guards) {
      context.graph.notes.push_back("line " + std::to_string(context.location.line) +
                                    ": this version is for a condition that is " +
                                    (outcome ? "true" : "false"));
    }
    return boolean(outcome);
  }
  if (holds->has(kRead)) return holds;
  if (context.provesHere(holds)) return boolean(true);
  if (context.provesHere(~holds)) return boolean(false);
  if (context.inPrelude && context.always(~holds)) return boolean(false);
  if (context.inPrelude && context.always(holds)) return boolean(true);
  if (context.isGuardable(holds)) undecided_.push_back(&syntax);
  return holds;
}

bool Evaluator::specialise(const NeedsStatic& refusal) {
  if (refusal.culprit) {
    for (const Grid grid : gridsReadBy({&refusal.culprit, 1})) {
      const auto loop = context.numberGrids.find(grid);
      if (loop != context.numberGrids.end() && grid->kind == GridKind::Result &&
          specialisations_.chosen.insert(loop->second).second) {
        return true;
      }
    }
  }
  return !undecided_.empty() && specialisations_.chosen.insert(undecided_.back()).second;
}

bool Evaluator::attempt(const std::function<bool()>& body) {
  const std::size_t variables = context.variables.size();
  try {
    return body();
  } catch (Failure& failure) {
    context.defer(failure);
    lastFailure_ = failure;
    context.variables.resize(variables);
    return false;
  }
}

Value Evaluator::choose(Expr holds, const Syntax& syntax, const std::function<Value()>& ifTrue,
                        const std::function<Value()>& ifFalse) {
  const std::size_t undecided = undecided_.size();
  holds = settle(holds, syntax);
  if (holds.op() == Op::Const) return holds.isTrue() ? ifTrue() : ifFalse();
  const int parted = Arena::current().nextId();
  const auto arm = [&](Expr taken, const std::function<Value()>& compute) {
    const std::size_t depth = context.path.size();
    context.enter(Condition{taken});
    Value value = &kUnused;
    attempt([&] { return (value = compute()).isBound(); });
    context.path.resize(depth);
    return value;
  };
  const Value first = arm(holds, ifTrue);
  const Value second = arm(~holds, ifFalse);
  if (first.is<Unused>() && second.is<Unused>()) throw lastFailure_;
  locate(syntax);
  const Value merged = Merger(context, holds, true).partedAt(parted)(first, second, "this");
  undecided_.resize(undecided);
  return merged;
}

Value Evaluator::evaluateLogical(const Syntax& syntax) {
  const Value left = evaluate(syntax[0]);
  locate(syntax[0]);
  const Expr holds = truthOf(context, left);
  const bool isAnd = syntax.op == Operator::And;
  const bool isBool = left.number() && left.number().type() == Type::Bool;
  return choose(
      isAnd ? holds : ~holds, syntax, [&] { return evaluate(syntax[1]); },
      [&] { return isBool ? boolean(!isAnd) : left; });
}

Value Evaluator::evaluateChain(const Syntax& chain, std::size_t next, Value left) {
  const Value right = evaluate(chain[next][0]);
  locate(chain[next]);
  const Value outcome = binary(chain[next].op, left, right);
  if (next + 1 == chain.children.size()) return outcome;
  return choose(
      truthOf(context, outcome), chain, [&] { return evaluateChain(chain, next + 1, right); },
      [] { return Value(boolean(false)); });
}

bool Evaluator::branch(Expr holds, const Syntax& syntax, const LiveSet& live, const Arm& arm) {
  const std::size_t undecided = undecided_.size();
  holds = settle(holds, syntax);
  if (holds.op() == Op::Const) return arm(holds.isTrue(), nullptr);
  Junction end = openJunction();
  runArms(holds, live, arm, end);
  locate(syntax);
  const bool goesOn = resume(end);
  // A path that left early meets the others further on, where they may yet disagree.
  if (activation_->travelling == end.travellingAtStart) undecided_.resize(undecided);
  return goesOn;
}

void Evaluator::runArms(Expr holds, const LiveSet& live, const Arm& arm, Junction& end) {
  const std::size_t depth = context.path.size();
  const Values before = frame_->slots;
  for (const bool taken : {true, false}) {
    context.enter(Condition{taken ? holds : ~holds});
    if (attempt([&] { return arm(taken, &end); })) arrive(end, snapshot(live));
    context.path.resize(depth);
    frame_->slots = before;
  }
}

bool Evaluator::executeIf(const Syntax& statement, Junction* end) {
  // Nested branches have the simplest conditions, but cost the passes the square of their depth.
  constexpr int kMostNestedElifs = 16;
  locate(statement);
  conditionUsedArguments_ = false;
  const Expr holds = condition(statement[0]);
  const Arm arm = [&](bool taken, Junction* own) {
    const Syntax& block = statement[taken ? 1 : 2];
    return block.form == Form::If ? executeIf(block, own != nullptr ? own : end) : execute(block);
  };
  int elifs = 0;
  for (const Syntax* next = &statement; next->form == Form::If && elifs <= kMostNestedElifs;
       next = &(*next)[2])
    ++elifs;
  if (end == nullptr || elifs <= kMostNestedElifs)
    return branch(holds, statement, statement.liveness->after, arm);
  const Expr open = settle(holds, statement);
  if (open.op() == Op::Const) return arm(open.isTrue(), end);
  runArms(open, statement.liveness->after, arm, *end);
  return false;
}

Evaluator::Junction Evaluator::openJunction() const {
  return {context.path.size(), activation_->travelling, {}};
}

Values Evaluator::snapshot(const LiveSet& live) const {
  Values state = frame_->slots;
  for (std::size_t slot = 0; slot < state.size(); ++slot) {
    if (!live[slot]) state[slot] = &kUnused;
  }
  return state;
}

void Evaluator::arrive(Junction& junction, Values state) {
  junction.arrivals.push_back({context.branchesFrom(junction.pathDepth), std::move(state)});
  ++activation_->travelling;
}

/// In halves, so that many early exits do not nest as many branches.
Evaluator::Junction::Arrival Evaluator::merge(std::span<Junction::Arrival> arrivals,
                                              bool ofVariables, int parted) {
  if (arrivals.size() == 1) return std::move(arrivals[0]);
  const std::size_t half = arrivals.size() / 2;
  auto [arrived, state] = merge(arrivals.subspan(half), ofVariables, parted);
  const auto [when, other] = merge(arrivals.first(half), ofVariables, parted);
  Merger merger(context, when);
  merger.partedAt(parted);
  for (std::size_t slot = 0; slot < state.size(); ++slot) {
    if (other[slot] == state[slot]) continue;
    const bool isNamed = ofVariables && slot < frame_->slots.size();
    state[slot] = merger(other[slot], state[slot],
                         isNamed ? "'" + frame_->scope->names[slot] + "'" : "the result");
  }
  return {when | arrived, std::move(state)};
}

std::optional<Values> Evaluator::join(Junction& junction, bool ofVariables) {
  context.path.resize(junction.pathDepth);
  activation_->travelling -= junction.arrivals.size();
  if (junction.arrivals.empty()) return std::nullopt;
  auto [arrived, state] = merge(junction.arrivals, ofVariables, junction.birth);
  if (activation_->travelling > junction.travellingAtStart) context.enter(Condition{arrived});
  return std::move(state);
}

bool Evaluator::resume(Junction& junction) {
  std::optional<Values> state = join(junction);
  if (state) frame_->slots = std::move(*state);
  return state.has_value();
}

void Evaluator::leaveLoop(bool isBreak) {
  const Loop& loop = *activation_->loop;
  Values state = snapshot(isBreak ? loop.liveness->after : loop.liveness->atHead);
  if (loop.isCompiled) state.insert(state.end(), {boolean(isBreak), boolean(false), &kUnused});
  arrive(isBreak ? *loop.breaks : *loop.continues, std::move(state));
}

void Evaluator::leaveFunction(Value result) {
  // Paths that return merge their results, but not the variables that those may read later.
  const auto refuseClosure = [&](Value leaf) {
    if ((leaf.is<Function>() && leaf.as<Function>()->frame == frame_) ||
        (leaf.is<Generator>() && leaf.as<Generator>()->frame == frame_))
      context.needStatic("a nested function cannot be returned on several run-time paths");
    return leaf;
  };
  if (!activation_->returns.arrivals.empty()) mapLeaves(context, result, refuseClosure);
  if (activation_->compiledLoop == nullptr) return arrive(activation_->returns, {result});
  Values state(frame_->slots.size(), &kUnused);
  state.insert(state.end(), {boolean(true), boolean(true), result});
  arrive(*activation_->compiledLoop->breaks, std::move(state));
}

}  // namespace gridfuse::frontend
