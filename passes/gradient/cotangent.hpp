#pragma once

#include <map>
#include <vector>

#include "passes/gradient/contribution.hpp"

namespace gridfuse::gradient {

/// The maps that hold cotangents, by their bodies and sizes. No gradient is by one of these, so
/// equal ones can be one grid, and a gradient of a gradient then passes through each only once.
using SharedMaps = std::map<std::vector<int>, Grid>;

/// The sum of one or more contributions to a grid, over its axes. Every part of the result is a
/// constant or a read, so using it repeats no work.
Adjoint cotangentFrom(std::vector<Contribution> contributions, const Facts& facts,
                      SharedMaps& maps);

/// A grid that holds `adjoint` for each element of `like`, or zeros if there is none. If `like` has
/// no line of its own, it takes that of `reader`.
Grid cotangentGrid(Grid like, const std::optional<Adjoint>& adjoint, const Facts& facts,
                   Grid reader = nullptr);

/// The adjoint that such a grid holds.
Adjoint adjointIn(Grid cotangent, bool holes);

}  // namespace gridfuse::gradient
