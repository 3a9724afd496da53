#pragma once

// Makes the nodes of a syntax tree.

#include <algorithm>

#include "frontend/limits.hpp"
#include "frontend/syntax/tree.hpp"

namespace gridfuse::frontend {

using Nodes = std::vector<Syntax>;

// Chains of calls, subscripts and `elif`s make a tree as tall as terms do.
inline constexpr Limit kHeightLimit{kTermLimit.most + 1'000, kTermLimit.description};

[[noreturn]] inline void fail(Location location, const std::string& message) {
  throw Error(ErrorKind::Compile, location, message);
}

template <class... Children>
Nodes nodes(Children... children) {
  Nodes all;
  all.reserve(sizeof...(children));
  (all.push_back(std::move(children)), ...);
  return all;
}

inline Syntax make(Form form, Location location, Nodes children = {}, std::string text = {}) {
  Syntax syntax{form, location, std::move(children), std::move(text)};
  for (const Syntax& child : syntax.children) {
    syntax.height = std::max(syntax.height, child.height + 1);
  }
  kHeightLimit.enforce(syntax.height, location);
  return syntax;
}

inline Syntax make(Form form, Operator op, Location location, Nodes children) {
  Syntax syntax = make(form, location, std::move(children));
  syntax.op = op;
  return syntax;
}

}  // namespace gridfuse::frontend
