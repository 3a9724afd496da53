#pragma once

#include "passes/lower/builder.hpp"
#include "passes/schedule/staged_product.hpp"

namespace gridfuse::passes {

KernelLaunch lowerProduct(const Nest& flat, const StagedProduct& staged, KernelBuilder builder,
                          Expr work);

}  // namespace gridfuse::passes
