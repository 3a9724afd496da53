#pragma once

#include <functional>

#include "GridfuseParser.h"
#include "frontend/syntax/tokens.hpp"

namespace gridfuse::frontend {

/// Runs ANTLR's parser, and throws at the first error. A statement's parts last only until
/// `endStatement` has seen it, which is after the statements inside it.
void recognise(std::string_view text, Places places,
               const std::function<void(GridfuseParser::StatementContext&)>& endStatement,
               const std::function<void(GridfuseParser::FileContext&)>& endFile);

}  // namespace gridfuse::frontend
