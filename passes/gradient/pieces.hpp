#pragma once

#include <vector>

#include "passes/gradient/contribution.hpp"

namespace gridfuse::gradient {

/// Cuts the domain of a contribution that would be scattered into boxes where its indexes are
/// affine, if there are few. Otherwise it stays whole. Of a border that wraps, only what goes round
/// more than once is left to scatter.
///
///   x[max(i - 1, 0)] for i < n   becomes   x[0] for i < 1   and   x[i] for i < n - 1
std::vector<Contribution> splitIntoPieces(Contribution contribution, const Facts& facts);

}  // namespace gridfuse::gradient
