#pragma once

#include "passes/gradient/activity.hpp"
#include "passes/gradient/adjoint.hpp"
#include "passes/gradient/cotangent.hpp"
#include "passes/gradient/history.hpp"

namespace gridfuse::gradient {

/// What all the Vjps of one graph share.
struct Workspace {
  const Facts& facts;
  /// Expanding stops with an error once the arena's ids pass this.
  std::int64_t lastId = 0;
  SharedMaps maps;
  /// The loops that had to be taped.
  TapedResults taped;
};

/// New grids for the results of a Vjp whose outputs reach no other. `seeds` are over the outputs'
/// axes.
Grids expandVjp(const Control& vjp, const std::vector<Adjoint>& seeds, Workspace& workspace);

}  // namespace gridfuse::gradient
