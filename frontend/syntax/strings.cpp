#include "frontend/syntax/strings.hpp"

#include "frontend/syntax/nodes.hpp"
#include "frontend/syntax/parse.hpp"
#include "frontend/syntax/text.hpp"

namespace gridfuse::frontend {
namespace {

/// Splits an f-string at its fields. One with format options is a Format with them as its text.
void appendFormatted(std::string_view rest, Location location, Nodes& parts) {
  while (!rest.empty()) {
    const std::size_t brace = std::min(rest.find_first_of("{}"), rest.size());
    const bool doubled = brace + 1 < rest.size() && rest[brace + 1] == rest[brace];
    parts.push_back(make(Form::String, location, {}, std::string(rest.substr(0, brace + doubled))));
    rest.remove_prefix(doubled ? brace + 2 : brace);
    if (doubled || rest.empty()) continue;
    const std::size_t close = rest.find('}');
    std::size_t end = 1;
    for (int depth = 0; end < std::min(close, rest.size()); ++end) {
      depth += (rest[end] == '[' || rest[end] == '(') - (rest[end] == ']' || rest[end] == ')');
      if (depth == 0 && std::string_view(":!=").find(rest[end]) != std::string_view::npos) break;
    }
    parts.push_back(embedded(rest.substr(1, end - 1), location));
    if (close == std::string_view::npos || parts.back().isMissing()) {
      fail(location, "a malformed field in an f-string");
    }
    if (end < close && rest.substr(end, close - end) != "!s") {
      parts.back() = make(Form::Format, location, nodes(std::move(parts.back())),
                          std::string(rest.substr(end, close - end)));
    }
    rest.remove_prefix(close + 1);
  }
}

}  // namespace

Syntax joinStrings(std::span<const std::string> tokens, Location location) {
  Nodes parts;
  for (const std::string& token : tokens) {
    const StringLiteral literal = decodeString(token, location);
    if (literal.formatted) {
      appendFormatted(literal.text, location, parts);
    } else if (!parts.empty() && parts.back().form == Form::String) {
      parts.back().text += literal.text;
    } else {
      parts.push_back(make(Form::String, location, {}, literal.text));
    }
  }
  if (parts.size() == 1 && parts[0].form == Form::String) return std::move(parts[0]);
  return make(Form::Format, location, std::move(parts));
}

Syntax embedded(std::string_view text, Location location) {
  Syntax block = parse(text, location);
  if (block.children.size() != 1 || block[0].form != Form::Discard) return {};
  return std::move(block.children[0].children[0]);
}

}  // namespace gridfuse::frontend
