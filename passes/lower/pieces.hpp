#pragma once

#include <vector>

#include "passes/lower/builder.hpp"

namespace gridfuse::passes {

/// What a flat nest is along one stretch of an axis.
struct Piece {
  Nest nest;
  int axis = 0;
  Expr begin, end;
};

/// Cuts a nest that joins grids along an axis where its conditions change, so that each piece reads
/// one of them, without masks. Gives nothing for any other nest.
///
///   y[i] = a[i] if i < n else b[i - n]   becomes   y[i] = a[i] up to n, and y[i] = b[i - n] after
std::vector<Piece> piecesOf(const Nest& flat, KernelBuilder& builder);

}  // namespace gridfuse::passes
