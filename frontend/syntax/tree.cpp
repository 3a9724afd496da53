#include "frontend/syntax/tree.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gridfuse::frontend {
namespace {

constexpr std::string_view kFormNames[] = {
#define GRIDFUSE_FORM_TEXT(name) #name,
    GRIDFUSE_FORMS(GRIDFUSE_FORM_TEXT)
#undef GRIDFUSE_FORM_TEXT
};

// Deeper levels are not indented further, so the outline of a long sum stays linear in size.
constexpr std::size_t kDeepestIndent = 40;

std::string detailOf(const Syntax& syntax) {
  if (syntax.form == Form::Number || syntax.form == Form::Imaginary)
    return " " + syntax.number.text();
  if (syntax.form == Form::String) return fmt::format(" {:?}", syntax.text);
  if (syntax.form == Form::Unary || syntax.form == Form::Binary || syntax.form == Form::Update) {
    return fmt::format(" {}", infoOf(syntax.op).spelling);
  }
  if (syntax.passing == Passing::Rest) return " *" + syntax.text;
  return syntax.text.empty() ? "" : " " + syntax.text;
}

void outline(const Syntax& syntax, std::size_t depth, std::string& text) {
  text.append(2 * std::min(depth, kDeepestIndent), ' ');
  text += fmt::format("{}{}\n", kFormNames[static_cast<int>(syntax.form)], detailOf(syntax));
  for (const Syntax& child : syntax.children) outline(child, depth + 1, text);
}

}  // namespace

std::string print(const Syntax& syntax) {
  std::string text;
  outline(syntax, 0, text);
  return text;
}

}  // namespace gridfuse::frontend
