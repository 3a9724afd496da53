#include <fmt/core.h>

#include <algorithm>

#include "frontend/evaluate/evaluator.hpp"
#include "frontend/values/broadcast.hpp"
#include "frontend/values/containers.hpp"
#include "frontend/values/subscript.hpp"

namespace gridfuse::frontend {
namespace {

void nameGrid(Value value, const std::string& name) {
  const Array* array = value.as<Array>();
  if (array == nullptr) return;
  const Field* field = array->parent != nullptr ? array->field : array->storage->held.as<Field>();
  if (field->element.op() != Op::Read) return;
  const Grid grid = field->element->grid();
  if (grid->name.empty() && grid->rank() >= array->rank()) grid->name = name;
}

/// What an in-place operator stores, which NumPy allows only within a kind of type.
void requireSameKind(Context& context, Operator op, Value result, const Array& target) {
  const Type type = result.as<Array>()->type;
  if (castsWithinKind(type, target.type)) return;
  context.refuse(fmt::format("'{}=' cannot store {} in a grid of {}", infoOf(op).spelling,
                             nameOf(type), nameOf(target.type)),
                 fmt::format("write x = x {} y, or convert with astype()", infoOf(op).spelling));
}

}  // namespace

bool Evaluator::execute(const Syntax& statement) {
  locate(statement);
  switch (statement.form) {
    case Form::Block:
      return std::ranges::all_of(statement.children, [&](const Syntax& s) { return execute(s); });
    case Form::Discard:
      if (statement[0].form != Form::String) evaluate(statement[0]);
      return true;
    case Form::Assign: {
      const Value value = evaluate(statement[0]);
      for (const Syntax& target : std::span(statement.children).subspan(1)) assign(target, value);
      return true;
    }
    case Form::Update: update(statement); return true;
    case Form::ImportAll: frame_->starImports.push_back(evaluate(statement[0])); return true;
    case Form::If: return executeIf(statement, nullptr);
    case Form::While:
    case Form::For: return executeLoop(statement);
    case Form::Break:
    case Form::Continue: leaveLoop(statement.form == Form::Break); return false;
    case Form::Return: leaveFunction(evaluate(statement[0])); return false;
    case Form::Assert: return executeAssert(statement);
    case Form::Raise: return raise(statement, evaluateMessage(statement[0]));
    default: internalError("an expression is in the place of a statement");
  }
}

/// What is subscripted, and by what. `z.real` stands for `z.real[...]`.
std::pair<Value, Value> Evaluator::evaluateTarget(const Syntax& target) {
  if (target.form == Form::Attribute) return {evaluate(target), &kEllipsis};
  const std::pair<Value, Value> both{evaluate(target[0]), evaluate(target[1])};
  locate(target);
  return both;
}

void Evaluator::assign(const Syntax& target, Value value) {
  if (target.form == Form::Name) {
    if (!context.inPrelude) nameGrid(value, target.text);
    frame_->slots[target.slot] = value;
  } else if (target.form == Form::Subscript || target.form == Form::Attribute) {
    const auto [object, index] = evaluateTarget(target);
    setItem(object, index, value);
  } else {
    unpack(target, value);
  }
}

void Evaluator::unpack(const Syntax& target, Value value) {
  locate(target);
  const std::vector<Syntax>& targets = target.children;
  const auto star = std::ranges::find(targets, Form::Starred, &Syntax::form);
  const bool hasStar = star != targets.end();
  const std::size_t plain = targets.size() - (hasStar ? 1 : 0);
  const Sequence sequence = sequenceOf(value);
  const Expr fits = hasStar ? le(plain, sequence.count) : eq(sequence.count, plain);
  const Message message{
      fmt::format("cannot unpack {{}} values into {}{} names", hasStar ? "at least " : "", plain),
      {sequence.count}};
  if (context.isGuardable(fits) && !context.decide(fits, message)) context.fail(message);
  if (!sequence.count.asInt() && !sequence.isUnrolled) {
    context.graph.notes.push_back(
        fmt::format("line {}: a grid's length is fixed, to unpack it", context.location.line));
  }
  const Values values = expand(keep(sequence));
  if (values.size() < plain || (!hasStar && values.size() > plain)) context.fail(message);
  auto next = values.begin();
  for (const Syntax& item : targets) {
    if (item.form != Form::Starred) {
      assign(item, *next++);
      continue;
    }
    const auto end = next + std::ssize(values) - static_cast<std::ptrdiff_t>(plain);
    assign(item[0], makeList(context, {next, end}));
    next = end;
  }
}

/// An argument of rank 0 is a caller's array or a copy of a NumPy scalar. Writing it is right for
/// both, unless the program could tell which it is.
bool Evaluator::updatesArgument(const Array& scalar, Value result) const {
  const Array& fresh = *result.as<Array>();
  if (!scalar.storage->isArgument || fresh.rank() > 0 ||
      !castsWithinKind(fresh.type, scalar.type)) {
    return false;
  }
  std::ptrdiff_t names = 0;
  for (const Activation* active = activation_; active != nullptr; active = active->caller) {
    names += std::ranges::count(active->frame->slots, Value(&scalar));
  }
  if (names <= 1 && fresh.type == scalar.type) return true;
  context.refuse(
      "this update of an argument of rank 0 means one thing for an array and another for a NumPy "
      "scalar",
      "write x = x + y for a new value, or x[...] += y to change the argument");
}

Value Evaluator::updated(Operator op, Value old, Value operand) {
  if (const List* list = old.as<List>(); list != nullptr && !operand.is<Array>()) {
    const Values more = op == Operator::Plus ? expand(operand) : expand(binary(op, old, operand));
    changeList(context, *list, [&](Values& items) {
      if (op != Operator::Plus) items.clear();
      items.insert(items.end(), more.begin(), more.end());
    });
    return old;
  }
  const Value result = binary(op, old, operand);
  const Array* array = old.as<Array>();
  if (array == nullptr || (array->isScalar && !updatesArgument(*array, result))) return result;
  requireSameKind(context, op, result, *array);
  if (result.as<Array>()->rank() > array->rank()) {
    context.fail({fmt::format("cannot store {} in {}", describe(context, *result.as<Array>()),
                              describe(context, *array))});
  }
  write(context, *array, assignedElement(context, *array, result));
  return old;
}

void Evaluator::update(const Syntax& statement) {
  const Syntax& target = statement[1];
  const auto applyTo = [&](Value old) {
    const Value operand = evaluate(statement[0]);
    locate(statement);
    return updated(statement.op, old, operand);
  };
  if (target.form == Form::Name) return assign(target, applyTo(lookUp(target)));

  const auto [object, index] = evaluateTarget(target);
  const Array* array = object.as<Array>();
  if (array == nullptr) {
    const Value old = getItem(object, index);
    const Value result = applyTo(old);
    if (result != old || !object.is<List>()) setItem(object, index, result);
    return;
  }
  const Subscripted subscripted = subscript(context, *array, index);
  const Value result = applyTo(readSubscript(context, subscripted));
  if (subscripted.copies) assignSubscript(context, subscripted, result);
}

bool Evaluator::executeAssert(const Syntax& statement) {
  conditionUsedArguments_ = false;
  const Expr holds = condition(statement[0]);
  locate(statement);
  if (holds.isTrue() || (!holds.isFalse() && context.proves(holds))) return true;
  Message message{"assertion failed"};
  if (!statement[1].isMissing()) {
    message = evaluateMessage(statement[1]);
    if (!context.inPrelude) message.text.insert(0, "assertion failed: ");
  }
  if (holds.isFalse()) return raise(statement, std::move(message));
  locate(statement);
  message.raised = true;
  context.require(holds, message);
  return true;
}

bool Evaluator::raise(const Syntax& statement, Message message) {
  locate(statement);
  // The prelude's complaint about an option is a fault of the program, not of the call.
  message.raised = !context.inPrelude || conditionUsedArguments_;
  lastFailure_ = {context.location, std::move(message)};
  context.defer(lastFailure_);
  return false;
}

}  // namespace gridfuse::frontend
