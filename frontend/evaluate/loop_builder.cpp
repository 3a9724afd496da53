#include "frontend/evaluate/loop_builder.hpp"

#include <algorithm>

#include "frontend/values/lifting.hpp"

namespace gridfuse::frontend {
namespace {

// Up to here, a loop that only does arithmetic on constants is run while compiling.
constexpr std::int64_t kLongestFolded = 256;

Values withFlags(Values state, bool done) {
  state.insert(state.end(), {boolean(done), boolean(false), &kUnused});
  return state;
}

bool breaks(const Syntax& statement) {
  const bool holdsStatements = statement.form == Form::Block || statement.form == Form::If;
  return statement.form == Form::Break ||
         (holdsStatements && std::ranges::any_of(statement.children, breaks));
}

Expr anyOf(std::span<const Expr> conditions) {
  Expr any = boolean(false);
  for (const Expr condition : conditions) any = any | condition;
  return any;
}

}  // namespace

LoopBuilder::LoopBuilder(Evaluator& evaluator, const Syntax& statement,
                         const std::optional<Sequence>& sequence, std::int64_t skipped)
    : evaluator_(evaluator),
      context_(evaluator.context),
      statement_(statement),
      sequence_(sequence),
      skipped_(skipped),
      start_(context_.checkpoint()),
      firstGradient_(evaluator.openGradients_.size()),
      state_(context_, statement, withFlags(evaluator.snapshot(statement.liveness->atHead), false),
             evaluator.frame_->scope->names) {}

LoopBuilder::Outcome LoopBuilder::build() {
  const Values before = evaluator_.frame_->slots;
  const std::size_t travelling = evaluator_.activation_->travelling;
  const std::size_t undecided = evaluator_.undecided_.size();
  const Context::Checkpoint start = start_;
  Outcome outcome;
  try {
    outcome.compiled = compile();
  } catch (const NeedsStatic& refusal) {
    // Deciding a branch inside costs less than unrolling the loop.
    if (!refusal.culprit && evaluator_.undecided_.size() > undecided &&
        evaluator_.specialise(refusal)) {
      throw Restart{};
    }
    outcome.refusal = refusal;
  }
  if (outcome.compiled) return outcome;
  context_.rollBack(start);
  evaluator_.frame_->slots = before;
  evaluator_.activation_->travelling = travelling;
  evaluator_.undecided_.resize(undecided);
  evaluator_.openGradients_.resize(firstGradient_);
  return outcome;
}

bool LoopBuilder::compile() {
  const Setting journal(context_.journalBefore, birth_);
  const Setting depth(evaluator_.compiledLoopDepth_, evaluator_.compiledLoopDepth_ + 1);
  reached_ = context_.branchesSince(0);
  if (sequence_) {
    count_ = sequence_->count - skipped_;
    bound_ = boundOf(context_, count_);
  } else {
    // Run early, or past a failed check, it might never end.
    for (const Condition& entered : context_.path) {
      if (entered.kind != Condition::Kind::Comprehension) reached_ = reached_ & entered.holds;
    }
    reached_ = reached_ & ~anyOf(context_.effects);
  }
  start_ = context_.checkpoint();
  counter_ =
      makeCounter(sequence_ && statement_[2].form == Form::Name ? statement_[2].text : "step");

  const bool wasTrial = context_.inTrial;
  for (bool isFirst = true;; isFirst = false) {
    const Setting trial(context_.inTrial, wasTrial || isFirst);
    const Setting pass(context_.journalBefore, Arena::current().nextId());
    const std::int64_t spent = context_.spent();
    const Values next = enterBody(state_.startIteration()) ? runBody() : Values();
    evaluator_.locate(statement_);
    const bool widened = !next.empty() && state_.widen(next, start_.changes);
    if (next.empty() ||
        (isFirst && sequence_ && context_.spent() == spent + 1 &&
         count_.asInt().value_or(kLongestFolded) < kLongestFolded && state_.holdsOnlyConstants())) {
      return false;
    }
    if (!isFirst && !widened) break;
    context_.rollBack(start_);
    evaluator_.openGradients_.resize(firstGradient_);
    if (wasTrial) break;
  }
  results_ = state_.finish(wasTrial ? nullptr : makeLoop(), wasTrial ? Expr() : ran_);

  // What an argument holds at the end must be known, and peeling may make it so.
  for (const Context::Change& change : std::span(context_.changes).subspan(start_.changes)) {
    if (evaluator_.compiledLoopDepth_ == 1 && change.storage->isArgument) {
      change.storage->read(context_);
    }
  }
  return true;
}

bool LoopBuilder::enterBody(const Values& head) {
  Values& slots = evaluator_.frame_->slots;
  std::copy_n(head.begin(), slots.size(), slots.begin());
  context_.enter(Variable{counter_, bound_});
  running_ = ~head[slots.size() + Evaluator::kDone].number();
  if (!sequence_) {
    const std::size_t changes = context_.changes.size();
    context_.enter(Condition{running_});
    const Expr holds = evaluator_.condition(statement_[0]);
    context_.path.resize(start_.path);
    if (holds.isFalse()) return false;
    if (context_.changes.size() > changes) {
      context_.needStatic("the condition of a run-time 'while' cannot assign into a grid");
    }
    if (!ran_ && holds.isTrue() && context_.inTrial) ran_ = holds;
    running_ = running_ & holds & reached_;
  } else {
    ran_ = lt(0, count_);
    if (bound_ != count_) running_ = running_ & lt(counter_, count_);
    if (!context_.axesOf({&reached_, 1}).empty()) running_ = running_ & reached_;
  }

  // If it differs among a comprehension's elements, the loop runs for all and a branch picks them.
  const bool perElement = !context_.axesOf({&running_, 1}).empty();
  const Expr counted = sequence_ ? lt(0, bound_) : boolean(true);
  context_.enter(
      Condition{perElement ? counted : counted & running_, Condition::Kind::Loop, counter_});
  if (perElement) context_.enter(Condition{running_});
  return true;
}

Values LoopBuilder::runBody() {
  const std::size_t undecided = evaluator_.undecided_.size();
  Evaluator::Junction end = evaluator_.openJunction();
  Evaluator::Loop loop{statement_.liveness.get(), &end, &end, true};
  const Setting compiled(evaluator_.activation_->compiledLoop, &loop);
  evaluator_.runIteration(statement_, loop,
                          sequence_ ? sequence_->at(counter_ + skipped_) : Value());
  evaluator_.locate(statement_);
  const std::optional<Values> next = evaluator_.join(end);
  evaluator_.undecided_.resize(undecided);
  return next ? *next : withFlags(Values(evaluator_.frame_->slots.size(), &kUnused), true);
}

const Control* LoopBuilder::makeLoop() {
  Control loop{.location = context_.location, .counter = counter_, .condition = running_};
  const std::vector<Variable> axes = context_.axesOf({&running_, 1});
  state_.addNext(loop, axes.empty() ? boolean(true) : running_);
  if (!axes.empty()) {
    // With no way out but its count, it need not ask whether any element is still running.
    const bool stopsEarly =
        !sequence_ || std::ranges::any_of(gridsReadBy({&running_, 1}), [&](Grid g) {
          return g->id > birth_ && g->kind == GridKind::Carried;
        });
    loop.condition = stopsEarly ? reduceOver(context_, Op::Max, axes, running_) : boolean(true);
  }
  if (sequence_) {
    loop.count = context_.axesOf({&reached_, 1}).empty() ? select(reached_, bound_, 0) : bound_;
  }

  const Expr failed = anyOf(std::span(context_.effects).subspan(start_.effects));
  const Grid noFailure = failed.isFalse() ? nullptr : makeMap({}, boolean(false), loop.location);
  if (noFailure != nullptr) {
    const Grid token = loop.carried.emplace_back(makeCarried(noFailure, loop.location));
    loop.next.push_back(makeMap({}, read(token) | failed, loop.location));
    if (!sequence_) loop.condition = loop.condition & ~read(token);
  }

  Context::Checkpoint before = start_;
  before.guards = context_.graph.guards.size();
  before.notes = context_.graph.notes.size();
  context_.rollBack(before);
  state_.addInitial(loop);
  if (noFailure != nullptr) loop.initial.push_back(noFailure);
  const Control* made = makeControl(std::move(loop));
  if (noFailure != nullptr) context_.effects.push_back(read(made->results.back()));
  refuseBlindGradients(*made);
  return made;
}

/// A gradient by a grid from before the loop must not miss a path through what the loop carries.
void LoopBuilder::refuseBlindGradients(const Control& loop) {
  for (const auto& gradient : std::span(evaluator_.openGradients_).subspan(firstGradient_)) {
    std::vector<bool> isOnPath(loop.carried.size());
    Grids earlier;
    for (Grids reached = reachable({gradient.loss});; reached = reachable(earlier)) {
      const std::size_t known = earlier.size();
      for (std::size_t k = 0; k < loop.carried.size(); ++k) {
        if (isOnPath[k] || std::ranges::count(reached, loop.carried[k]) == 0) continue;
        isOnPath[k] = true;
        earlier.insert(earlier.end(), {loop.initial[k], loop.next[k]});
      }
      if (earlier.size() == known) break;
    }
    const Grids behind = reachable(earlier);
    for (const Grid input : gradient.inputs) {
      if (input->id > birth_ || std::ranges::count(behind, input) == 0) continue;
      throw NeedsStatic(gradient.location,
                        "this gradient passes through earlier iterations of the loop that it is in",
                        "take it after the loop, or cut the path with stop_gradient()", counter_);
    }
  }
  if (evaluator_.compiledLoopDepth_ == 1) evaluator_.openGradients_.clear();
}

bool LoopBuilder::finish() {
  Values& slots = evaluator_.frame_->slots;
  const std::span flags = std::span(results_).subspan(slots.size());
  std::copy_n(results_.begin(), slots.size(), slots.begin());
  const Expr returned = flags[Evaluator::kReturned].number();
  if (returned.isFalse()) return true;
  // Only a `return` ends a `while True` that has no `break`.
  const bool endless = !sequence_ && statement_[0].form == Form::Number && !breaks(statement_[1]);
  return evaluator_.branch(endless ? boolean(true) : returned, statement_,
                           statement_.liveness->after, [&](bool taken, auto* /*end*/) {
                             if (taken) evaluator_.leaveFunction(flags[Evaluator::kResult]);
                             return !taken;
                           });
}

}  // namespace gridfuse::frontend
