#pragma once

#include <span>
#include <string>
#include <string_view>

#include "frontend/syntax/tree.hpp"

namespace gridfuse::frontend {

/// One String of the literals that stand side by side, or a Format if an f-string is among them.
Syntax joinStrings(std::span<const std::string> tokens, Location location);

/// An expression that was written inside a string; Missing if the text is anything else.
Syntax embedded(std::string_view text, Location location);

}  // namespace gridfuse::frontend
