#pragma once

#include "passes/nest.hpp"

namespace gridfuse::passes {

inline constexpr int kMaxWrittenOutPoints = 4;

/// The nest of one grid, before anything is substituted into it. Its shortest axes are written out,
/// and so are the `stacked` ones of its domain.
Nest nestOf(Grid grid, Expr body, const std::vector<int>& stacked);

}  // namespace gridfuse::passes
