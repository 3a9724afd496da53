#include "frontend/evaluate/builtins.hpp"

#include <fmt/core.h>

#include <ranges>

#include "frontend/syntax/annotation.hpp"

namespace gridfuse::frontend {
namespace {

const Builtins& builtins() {
  static const Builtins all = [] {
    Builtins table;
    addPythonBuiltins(table);
    addScalarBuiltins(table);
    addGridBuiltins(table);
    return table;
  }();
  return all;
}

}  // namespace

void Builtins::add(std::string_view name, std::string_view formals, Native native) {
  Function function{.name = name, .native = std::move(native)};
  Passing passing = Passing::Positional;
  for (const auto word : std::views::split(formals, ' ')) {
    Formal formal{{word.begin(), word.end()}, passing, {}};
    if (formal.name.starts_with('*')) {
      formal = {formal.name.substr(1), Passing::Rest, {}};
      passing = Passing::KeywordOnly;
    } else if (formal.name.ends_with('=')) {
      formal.name.remove_suffix(1);
      formal.fallback = &kNone;
    }
    function.formals.push_back(formal);
  }
  functions.emplace(name, std::move(function));
}

const Function* builtinNamed(std::string_view name) {
  const auto found = builtins().functions.find(name);
  return found == builtins().functions.end() ? nullptr : &found->second;
}

std::vector<std::string_view> builtinNames() {
  std::vector<std::string_view> names;
  for (const auto& [name, function] : builtins().functions) names.push_back(name);
  return names;
}

std::optional<Type> asType(Value value) {
  if (const ElementType* type = value.as<ElementType>()) return type->type;
  const Function* function = value.as<Function>();
  std::string_view name = value.is<Text>()                          ? value.as<Text>()->text
                          : function != nullptr && function->native ? function->name
                                                                    : std::string_view();
  if (name.starts_with('<') || name.starts_with('=')) name.remove_prefix(1);
  // In NumPy's strings, the digit of "i8" and "u8" counts bytes.
  constexpr std::pair<std::string_view, Type> kOtherNames[] = {
      {"int", Type::I64}, {"float", Type::F64}, {"double", Type::F64},   {"f2", Type::F16},
      {"f4", Type::F32},  {"f8", Type::F64},    {"i1", Type::I8},        {"i2", Type::I16},
      {"i4", Type::I32},  {"i8", Type::I64},    {"u1", Type::U8},        {"u2", Type::U16},
      {"u4", Type::U32},  {"u8", Type::U64},    {"complex", Type::C128}, {"c8", Type::C64},
      {"c16", Type::C128}};
  for (const auto& [other, type] : kOtherNames) {
    if (name == other) return type;
  }
  return typeNamed(name);
}

Type toType(const Context& context, Value value) {
  if (const std::optional<Type> type = asType(value)) return *type;
  context.refuse(value.is<Text>() ? fmt::format("unknown type '{}'", value.as<Text>()->text)
                                  : fmt::format("expected a type, not {}", value.description()));
}

const std::string& toText(const Context& context, Value value) {
  const Text* text = value.as<Text>();
  if (text == nullptr)
    context.refuse(fmt::format("expected a string, not {}", value.description()));
  if (text->isRough && context.quoted == nullptr) {
    context.refuse("an f-string with format options can only be an error's message");
  }
  return text->text;
}

}  // namespace gridfuse::frontend
