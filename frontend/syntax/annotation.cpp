#include "frontend/syntax/annotation.hpp"

namespace gridfuse::frontend {

std::optional<Type> typeNamed(std::string_view name) {
  constexpr std::string_view kLongNames[kTypeCount] = {
      "bool_",  "int8",    "int16",    "int32",   "int64",   "uint8",     "uint16",    "uint32",
      "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  for (int k = 0; k < kTypeCount; ++k) {
    const auto type = static_cast<Type>(k);
    if (name == nameOf(type) || name == kLongNames[k]) return type;
  }
  return std::nullopt;
}

std::optional<Annotation> annotationOf(const Syntax& parameter) {
  const Syntax& written = parameter[1];
  const bool hasSizes = written.form == Form::Subscript;
  const Syntax& name = hasSizes ? written[0] : written;
  if (name.form != Form::Name && name.form != Form::Attribute) return std::nullopt;
  std::optional<Type> type = typeNamed(name.text);
  const bool isPythonType =
      name.text == "int" || name.text == "float" || name.text == "complex" || name.text == "bool";
  if (isPythonType && !type) {
    type = name.text == "int" ? Type::I64 : name.text == "float" ? Type::F64 : Type::C128;
  }
  if (!type) return std::nullopt;
  if (!hasSizes) return Annotation{.isNumber = isPythonType, .type = *type};
  const Syntax& sizes = written[1];
  return Annotation{
      .type = *type,
      .sizes = sizes.form == Form::Tuple ? std::span(sizes.children) : std::span(&sizes, 1)};
}

}  // namespace gridfuse::frontend
