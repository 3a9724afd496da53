#include <fmt/core.h>

#include <algorithm>

#include "frontend/evaluate/evaluator.hpp"
#include "frontend/evaluate/suggest.hpp"
#include "frontend/limits.hpp"
#include "frontend/values/broadcast.hpp"
#include "frontend/values/containers.hpp"

namespace gridfuse::frontend {
namespace {

/// The name that a user would write for one of the prelude's.
std::string_view publicName(const Function& function) {
  std::string_view name = function.name;
  if (function.isLibrary() && name.starts_with('_')) name.remove_prefix(name.find('_', 1) + 1);
  return name;
}

/// Takes out NumPy's `out=`, which works for every library function.
Value takeOutput(const Function& function, Arguments& arguments) {
  auto& keywords = arguments.keywords;
  const auto out = std::ranges::find(keywords, "out", [](const auto& pair) { return pair.first; });
  if (out == keywords.end() || !function.isLibrary()) return &kNone;
  const Value target = out->second;
  keywords.erase(out);
  return target;
}

}  // namespace

Value Evaluator::callLibrary(std::string_view name, Values arguments) {
  return call(library(name), {std::move(arguments)});
}

Value Evaluator::call(Value callee, Arguments arguments) {
  kArgumentLimit.enforce(std::ssize(arguments.positional), context.location);
  if (const Method* method = callee.as<Method>()) {
    arguments.positional.insert(arguments.positional.begin(), method->self);
    return call(method->function, std::move(arguments));
  }
  if (callee.is<ElementType>()) {
    arguments.keywords.emplace_back("dtype", callee);
    callee = library("_scalar_type");
  }
  if (const Overloaded* overloaded = callee.as<Overloaded>())
    callee = resolve(*overloaded, arguments);
  const Function* function = callee.as<Function>();
  if (function == nullptr) context.refuse(fmt::format("{} cannot be called", callee.description()));

  const Value output = takeOutput(*function, arguments);
  Values bound = bind(*function, std::move(arguments));
  const Value result =
      function->native ? function->native(*this, bound) : invoke(*function, std::move(bound));
  if (output.is<None>()) return result;
  const Array* target = output.as<Array>();
  if (target == nullptr) context.refuse("'out' must be a grid");
  if (const Type type = toArray(context, result).type; !castsWithinKind(type, target->type)) {
    context.refuse(
        fmt::format("cannot store {} in an 'out' of {}", nameOf(type), nameOf(target->type)));
  }
  write(context, *target, assignedElement(context, *target, result));
  return output;
}

Value Evaluator::resolve(const Overloaded& overloaded, const Arguments& arguments) {
  const std::string_view name = overloaded.name;
  const Values& given = arguments.positional;
  const auto isGrid = [](Value value) {
    return value.is<Array>() && value.as<Array>()->rank() > 0;
  };
  const bool orders = name == "min" || name == "max";
  if (orders && given.size() > 1 && std::ranges::any_of(given, isGrid)) {
    context.refuse(fmt::format("{}() of a grid and another argument is ambiguous", name),
                   fmt::format("write {0}imum(a, b) for each element, or {0}(a, axis=k)", name));
  }
  const bool hasAxis = std::ranges::any_of(arguments.keywords, [](const auto& keyword) {
    return keyword.first == "axis" || keyword.first == "keepdims" || keyword.first == "dtype";
  });
  const bool isNumPy = given.empty() || hasAxis || isGrid(given[0]) ||
                       (given.size() == 1 && given[0].is<Array>() && name != "round");
  return isNumPy ? library(name) : library(fmt::format("_python_{}", name));
}

Values Evaluator::bind(const Function& function, Arguments arguments) {
  const std::vector<Formal>& formals = function.formals;
  const auto fail = [&](const std::string& problem, const std::string& note = {}) {
    // With no activation, this is the entry's own call.
    throw Error(activation_ == nullptr ? ErrorKind::Call : ErrorKind::Compile, context.location,
                fmt::format("{}() {}", publicName(function), problem), note);
  };
  Values bound(formals.size());
  const Values& given = arguments.positional;
  std::size_t taken = 0;
  for (std::size_t k = 0; k < formals.size(); ++k) {
    if (formals[k].passing == Passing::Rest) {
      bound[k] =
          makeTuple(context, {given.begin() + static_cast<std::ptrdiff_t>(taken), given.end()});
      taken = given.size();
    } else if (formals[k].passing == Passing::Positional && taken < given.size()) {
      bound[k] = given[taken++];
    }
  }
  if (taken < given.size()) {
    fail(fmt::format("takes {} positional argument{}, but got {}", taken, taken == 1 ? "" : "s",
                     given.size()));
  }
  for (const auto& [name, value] : arguments.keywords) {
    const auto formal = std::ranges::find(formals, name, &Formal::name);
    if (formal == formals.end() || formal->passing == Passing::Rest) {
      std::vector<std::string_view> names;
      for (const Formal& known : formals) names.push_back(known.name);
      const bool wantsAxis = name == "dim" && std::ranges::count(names, "axis") > 0;
      fail(fmt::format("has no parameter '{}'", name),
           suggestion(wantsAxis ? "axis" : name, names));
    }
    if (std::exchange(bound[formal - formals.begin()], value).isBound()) {
      fail(fmt::format("got two values for '{}'", name));
    }
  }
  for (std::size_t k = 0; k < formals.size(); ++k) {
    if (!bound[k].isBound()) bound[k] = formals[k].fallback;
    if (!bound[k].isBound()) fail(fmt::format("needs a value for '{}'", formals[k].name));
  }
  return bound;
}

Value Evaluator::invoke(const Function& function, Values bound) {
  const Syntax& syntax = *function.syntax;
  const bool inPrelude = function.isLibrary();
  for (const Activation* outer = activation_; outer != nullptr && !inPrelude;
       outer = outer->caller) {
    if (outer->syntax != &syntax) continue;
    // A recursion ends only if the branches on the way to it are decided.
    const std::span open = std::span(undecided_).subspan(outer->undecidedAtStart);
    if (open.empty()) break;
    specialisations_.chosen.insert(open.begin(), open.end());
    throw Restart{};
  }
  if (!inPrelude) context.spend();
  const Setting depth(callDepth_, callDepth_ + (inPrelude ? 0 : 1));
  kCallLimit.enforce(callDepth_, context.location);

  const Location caller = context.location;
  Activation activation{.syntax = &syntax,
                        .frame = makeFrame(*syntax.scope, function.frame),
                        .caller = activation_,
                        .undecidedAtStart = undecided_.size(),
                        .returns = {context.path.size(), 0, {}},
                        .isSpecialised = inPrelude};
  const Setting active(activation_, &activation);
  const Setting framed(frame_, activation.frame);
  const Setting mode(context.inPrelude, inPrelude);
  std::ranges::copy(bound, frame_->slots.begin());
  attempt([&] {
    if (!inPrelude) checkAnnotations(syntax);
    if (execute(syntax[0])) leaveFunction(&kNone);
    return true;
  });
  locate(syntax);
  const std::optional<Values> result = join(activation.returns, false);
  undecided_.resize(activation.undecidedAtStart);
  context.location = caller;
  if (!result) throw lastFailure_;
  return result->front();
}

}  // namespace gridfuse::frontend
