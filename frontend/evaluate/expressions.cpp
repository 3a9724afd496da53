#include <fmt/core.h>

#include "frontend/evaluate/evaluator.hpp"
#include "frontend/limits.hpp"
#include "frontend/values/containers.hpp"

namespace gridfuse::frontend {
namespace {

// Each of many nested calls may be deep in a long expression, and the stack must hold them all.
constexpr Limit kDepthLimit{200'000, kCallLimit.description};

// With a digit after it, this stands for a run-time number in a message. No UTF-8 text has it.
constexpr char kQuoteMark = '\xff';

}  // namespace

Message Evaluator::evaluateMessage(const Syntax& syntax) {
  Exprs numbers;
  const Setting quoting(context.quoted, &numbers);
  const std::string marked = textOf(context, evaluate(syntax));
  Message message;
  for (std::size_t k = 0; k < marked.size(); ++k) {
    const std::size_t number = marked[k] == kQuoteMark ? marked[++k] - '0' : numbers.size();
    if (number < numbers.size() && message.details.size() < Site::kMaxValues) {
      message.text += "{}";
      message.details.push_back(numbers[number]);
    } else {
      message.text += marked[k];
    }
  }
  return message;
}

void Evaluator::locate(const Syntax& syntax) {
  if (!context.inPrelude) context.location = syntax.location;
}

Frame* Evaluator::makeFrame(const Scope& scope, Frame* parent) {
  return keep(Frame{&scope, parent, parent->module, Values(scope.names.size())});
}

Value Evaluator::evaluate(const Syntax& syntax) {
  switch (syntax.form) {
    case Form::Name: return lookUp(syntax);
    case Form::Number: return constant(syntax.number);
    case Form::String: return textValue(syntax.text);
    case Form::Missing:
    case Form::None: return &kNone;
    case Form::Ellipsis: return &kEllipsis;
    default: break;
  }
  const Setting depth(expressionDepth_, expressionDepth_ + 1);
  kDepthLimit.enforce(expressionDepth_, context.location);
  locate(syntax);
  return evaluateCompound(syntax);
}

Value Evaluator::evaluateCompound(const Syntax& syntax) {
  const auto operand = [&](int position) {
    const Value value = evaluate(syntax[position]);
    locate(syntax);
    return value;
  };
  switch (syntax.form) {
    case Form::Tuple: return makeTuple(context, evaluateItems(syntax.children));
    case Form::List: return makeList(context, evaluateItems(syntax.children));
    case Form::Slice: return keep(Slice{operand(0), operand(1), operand(2)});
    case Form::Unary:
      return syntax.op == Operator::Not ? ~condition(syntax[0]) : unary(syntax.op, operand(0));
    case Form::Binary: {
      if (syntax.op == Operator::And || syntax.op == Operator::Or) return evaluateLogical(syntax);
      const Value left = operand(0);
      return binary(syntax.op, left, operand(1));
    }
    case Form::Chain: return evaluateChain(syntax, 1, operand(0));
    case Form::Conditional:
      return choose(
          condition(syntax[0]), syntax, [&] { return evaluate(syntax[1]); },
          [&] { return evaluate(syntax[2]); });
    case Form::Call: return evaluateCall(syntax);
    case Form::Attribute: return attribute(operand(0), syntax.text);
    case Form::Subscript: {
      const Value object = operand(0);
      return getItem(object, operand(1));
    }
    case Form::Comprehension: return evaluateComprehension(syntax);
    case Form::Generator: return keep(makeGenerator(syntax));
    case Form::Function: return makeFunction(syntax);
    case Form::Import: return import(syntax);
    case Form::Format: {
      Text whole{.isRough = !syntax.text.empty()};
      for (const Syntax& part : syntax.children) {
        const Value value = evaluate(part);
        whole.text += textOf(context, value);
        kTextLimit.enforce(std::ssize(whole.text), context.location);
        whole.isRough = whole.isRough || (value.is<Text>() && value.as<Text>()->isRough);
      }
      return makeText(context, std::move(whole));
    }
    case Form::Imaginary: return Complex{constant(Type::F64, 0), constant(syntax.number)}.joined();
    case Form::Starred: context.refuse("a '*' can only unpack into a call, a tuple or a list");
    default: internalError("a statement is in the place of an expression");
  }
}

Value Evaluator::lookUp(const Syntax& name) {
  if (name.slot < 0) return global(name);
  const Frame* frame = frame_;
  for (int hop = 0; hop < name.hops; ++hop) frame = frame->parent;
  const Value value = frame->slots[name.slot];
  const Partial* partial = value.as<Partial>();
  if (partial == nullptr && value.isBound() && !value.is<Unused>()) return value;
  locate(name);
  Message message{fmt::format("'{}' is read before it is assigned", name.text)};
  if (partial == nullptr) context.fail(std::move(message));
  context.require(partial->assigned, message);
  return partial->value;
}

Values Evaluator::evaluateItems(std::span<const Syntax> items) {
  Values values;
  values.reserve(items.size());
  for (const Syntax& item : items) {
    if (item.form == Form::Keyword) break;
    if (item.form != Form::Starred) {
      values.push_back(evaluate(item));
      continue;
    }
    const Value iterable = evaluate(item[0]);
    locate(item);
    for (const Value value : expand(iterable)) values.push_back(value);
    kItemLimit.enforce(std::ssize(values), context.location);
  }
  return values;
}

Value Evaluator::evaluateCall(const Syntax& syntax) {
  const Value callee = evaluate(syntax[0]);
  Arguments arguments{evaluateItems(std::span(syntax.children).subspan(1))};
  for (const Syntax& argument : syntax.children) {
    if (argument.form != Form::Keyword) continue;
    arguments.keywords.emplace_back(argument.text, evaluate(argument[0]));
  }
  locate(syntax);
  return call(callee, std::move(arguments));
}

Value Evaluator::makeFunction(const Syntax& syntax) {
  Function function{.name = syntax.text, .syntax = &syntax, .frame = frame_};
  for (const Syntax& parameter : std::span(syntax.children).subspan(1)) {
    function.formals.push_back({parameter.text, parameter.passing,
                                parameter[0].isMissing() ? Value() : evaluate(parameter[0])});
  }
  return keep(std::move(function));
}

std::string textOf(Context& context, Value value) {
  if (const Text* text = value.as<Text>()) return text->text;
  if (const Expr number = context.quoted != nullptr ? toNumber(context, value) : value.number()) {
    if (isComplex(number.type())) {
      const auto [real, imag] = Complex::of(number);
      const std::string first = textOf(context, real);
      return fmt::format("complex({}, {})", first, textOf(context, imag));
    }
    if (context.quoted == nullptr || context.simplify(number).op() == Op::Const) {
      return context.fix(number, "a number in a string")->value().text();
    }
    if (context.quoted->size() == Site::kMaxValues) return "...";
    context.quoted->push_back(number);
    return {kQuoteMark, static_cast<char>('0' + context.quoted->size() - 1)};
  }
  if (const ElementType* type = value.as<ElementType>()) return std::string(nameOf(type->type));
  if (const Array* array = value.as<Array>()) return describe(context, *array);
  if (const Function* function = value.as<Function>()) return std::string(function->name);
  const Values* items = itemsOf(context, value);
  if (items == nullptr) return std::string(value.description());
  constexpr std::size_t kLongestText = 200;
  std::string text;
  for (const Value item : *items) {
    if (text.size() > kLongestText) break;
    // A list may hold itself.
    text += (text.empty() ? "" : ", ") + (item.is<List>() ? "[...]" : textOf(context, item));
  }
  return value.is<List>() ? "[" + text + "]" : "(" + text + (items->size() == 1 ? ",)" : ")");
}

}  // namespace gridfuse::frontend
