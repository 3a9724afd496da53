// Files, the library's names, and attributes.

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "frontend/evaluate/builtins.hpp"
#include "frontend/evaluate/evaluator.hpp"
#include "frontend/evaluate/suggest.hpp"
#include "frontend/syntax/annotation.hpp"
#include "frontend/syntax/prelude.hpp"
#include "frontend/values/containers.hpp"

namespace gridfuse::frontend {
namespace {

constexpr Overloaded kOverloaded[] = {{"sum"}, {"min"}, {"max"}, {"any"}, {"all"}, {"round"}};

/// Names that people will try, and why they are missing.
constexpr std::pair<std::string_view, std::string_view> kLeftOut[] = {
    {" fft fft2 fftn ifft rfft irfft fftshift fftfreq ",
     "Fourier transforms are not in the language; multiply by a transform's matrix instead"},
    {" sort argsort lexsort partition argpartition median percentile quantile unique ",
     "sorting is not in the language; sort before the call"},
    {" solve inv pinv det slogdet lstsq cholesky qr svd eig eigh eigvals eigvalsh polyfit ",
     "matrix factorisations are not in the language; write the loops, or factorise before the "
     "call"},
    {" random rand randn randint default_rng ",
     "random numbers are not in the language; pass them in as an argument"},
    {" cmath ", "cmath is not in the language; NumPy's functions take complex numbers too"},
    {" print open input ", "a program has no input or output; return the value instead"},
    {" dict set ", "dicts and sets are not in the language; use tuples or lists"},
};

/// A write would outlive the call in Python, and be lost here.
void freeze(Context& context, Value value) {
  constexpr std::string_view kReason =
      "a file's constant cannot be assigned into; write to a copy()";
  if (const Array* array = value.as<Array>()) array->storage->frozen = kReason;
  if (const List* list = value.as<List>()) {
    if (!std::exchange(list->storage->frozen, kReason).empty()) return;
  }
  if (const Function* function = value.as<Function>()) {
    for (const Formal& formal : function->formals) freeze(context, formal.fallback);
  }
  if (const Values* items = itemsOf(context, value)) {
    for (const Value item : *items) {
      context.spend();
      freeze(context, item);
    }
  }
}

Value typeAttribute(Type type, std::string_view name) {
  if (name == "itemsize") return Expr(bytesOf(type));
  if (name == "type") return typeValue(type);
  if (name != "kind") return {};
  if (isComplex(type)) return textValue("c");
  return textValue(isFloat(type) ? "f" : isSigned(type) ? "i" : isUnsigned(type) ? "u" : "b");
}

Value arrayAttribute(Context& context, const Array& array, std::string_view name) {
  if (name == "shape") return shapeValue(context, array.sizes);
  if (name == "ndim") return Expr(array.rank());
  if (name == "size") return product(context.simplify(array.sizes));
  return name == "dtype" ? typeValue(array.type) : Value();
}

/// Where the library keeps the methods of such a value.
std::string_view methodPrefix(Value object) {
  if (object.is<Array>() || object.number()) return "_method_";
  if (object.is<List>()) return "_list_";
  if (object.is<Tuple>()) return "_tuple_";
  if (object.is<Text>()) return "_string_";
  return object.is<Function>() && object.as<Function>()->isLibrary() ? "_ufunc_" : "_none_";
}

}  // namespace

const Frame& Evaluator::run(const Module& module) {
  if (const auto found = files_.find(&module); found != files_.end()) return *found->second;
  for (const auto& [name, imported] : module.imports) run(*imported);
  Frame* frame = makeFrame(*module.block.scope, &preludeFrame_);
  frame->module = &module;
  Activation activation{.frame = frame};
  const Setting active(activation_, &activation);
  const Setting framed(frame_, frame);
  execute(module.block);
  for (const Value value : frame->slots) freeze(context, value);
  return *(files_[&module] = frame);
}

Value Evaluator::library(std::string_view name) {
  if (const Function* builtin = builtinNamed(name)) return builtin;
  const auto [found, isNew] = library_.try_emplace(std::string(name));
  Value& value = found->second;
  if (!isNew) return value;
  if (const std::optional<Type> type = typeNamed(name)) {
    value = typeValue(*type);
  } else if (const Syntax* definition = preludeDefinition(name)) {
    const Setting framed(frame_, &preludeFrame_);
    const Setting mode(context.inPrelude, true);
    value = evaluate(*definition);
  }
  return value;
}

void Evaluator::refuseName(std::string_view what, std::string_view name,
                           const std::vector<std::string_view>& known, std::string_view prefix) {
  for (const auto& [names, reason] : kLeftOut) {
    if (names.find(fmt::format(" {} ", name)) != std::string_view::npos) context.refuse(reason);
  }
  std::vector<std::string_view> library = preludeNames();
  for (const std::string_view builtin : builtinNames()) library.push_back(builtin);
  std::ranges::sort(library);
  std::vector<std::string_view> candidates = known;
  for (const std::string_view full : library) {
    if (full.starts_with(prefix) && !full.substr(prefix.size()).starts_with('_')) {
      candidates.push_back(full.substr(prefix.size()));
    }
  }
  context.refuse(fmt::format("{} '{}'", what, name), suggestion(name, candidates));
}

Value Evaluator::import(const Syntax& syntax) {
  if (!isLibraryModule(syntax.text)) {
    return keep(Namespace{.file = &run(*frame_->module->imports.at(syntax.text))});
  }
  Value module = library(syntax.text.starts_with("math") ? "math" : "np");
  for (const auto word : std::views::split(syntax.text, '.') | std::views::drop(1)) {
    module = attribute(module, {word.begin(), word.end()});
  }
  return module;
}

Value Evaluator::global(const Syntax& name) {
  const Frame* file = frame_;
  while (file->parent != nullptr && file->parent->module != nullptr) file = file->parent;
  const bool isPrivate = name.text.starts_with('_') && !context.inPrelude;
  for (const Value imported : std::views::reverse(file->starImports)) {
    const Value value = isPrivate ? Value() : member(*imported.as<Namespace>(), name.text);
    if (value.isBound()) return value;
  }
  for (const Overloaded& overloaded : kOverloaded) {
    if (overloaded.name == name.text) return &overloaded;
  }
  if (name.text == "__name__") return textValue("program");
  if (const Value value = isPrivate ? Value() : library(name.text); value.isBound()) return value;

  std::vector<std::string_view> known;
  for (const Frame* frame = frame_; frame->scope != nullptr; frame = frame->parent) {
    known.insert(known.end(), frame->scope->names.begin(), frame->scope->names.end());
  }
  locate(name);
  refuseName("unknown name", name.text, known, "");
}

Value Evaluator::member(const Namespace& space, const std::string& name) {
  if (space.file != nullptr) {
    const auto found = space.file->scope->slots.find(name);
    return found == space.file->scope->slots.end() ? Value() : space.file->slots[found->second];
  }
  const Value value = name.starts_with('_') ? Value() : library(space.prefix + name);
  return value.isBound() && space.self.isBound() ? call(value, {{space.self}}) : value;
}

Value Evaluator::attribute(Value object, const std::string& name) {
  if (const Namespace* space = object.as<Namespace>()) {
    if (const Value value = member(*space, name); value.isBound()) return value;
    std::vector<std::string_view> known;
    if (space->file != nullptr)
      known.assign(space->file->scope->names.begin(), space->file->scope->names.end());
    refuseName("this module has no", name, known,
               space->file != nullptr ? "_none_" : space->prefix);
  }
  Value value;
  if (const Array* array = object.as<Array>()) value = arrayAttribute(context, *array, name);
  if (const ElementType* type = object.as<ElementType>()) value = typeAttribute(type->type, name);
  if (const Slice* slice = object.as<Slice>()) {
    value = name == "start"  ? slice->start
            : name == "stop" ? slice->stop
            : name == "step" ? slice->step
                             : value;
  }
  if (value.isBound()) return value;

  const std::string_view prefix = methodPrefix(object);
  if (const Value method = library(fmt::format("{}{}", prefix, name)); method.isBound()) {
    return keep(Method{method, object});
  }
  if (prefix == "_method_") {
    if (const Value getter = library("_attribute_" + name); getter.isBound())
      return call(getter, {{object}});
  }
  refuseName(fmt::format("{} has no attribute", object.description()), name,
             object.is<Array>() ? std::vector<std::string_view>{"shape", "ndim", "size", "dtype"}
                                : std::vector<std::string_view>{},
             prefix);
}

}  // namespace gridfuse::frontend
