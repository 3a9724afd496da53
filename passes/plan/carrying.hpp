#pragma once

#include <cstdint>

#include "passes/program.hpp"

namespace gridfuse::passes {

/// How a loop holds one of the grids that it carries.
enum class Carrying : std::uint8_t {
  InPlace,      ///< the body updates it
  Alternating,  ///< each iteration reads one block and fills the other
  Moving,       ///< any other way: blocks are handed from one name to another
};

Carrying carryingOf(const Item& loop, int k);

}  // namespace gridfuse::passes
