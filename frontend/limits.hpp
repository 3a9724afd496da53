#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/diagnostic.hpp"

namespace gridfuse::frontend {

/// A bound on a program's size, past which compiling stops.
struct Limit {
  std::int64_t most;
  std::string_view description;

  void enforce(std::int64_t count, Location location) const {
    if (count <= most) return;
    throw Error(ErrorKind::Compile, location, "past the limit of " + std::string(description));
  }
};

inline constexpr Limit kSourceLimit{16 << 20, "16 MiB of source"};
inline constexpr Limit kNestingLimit{200, "200 nested brackets or unary operators"};
inline constexpr Limit kIndentLimit{100, "100 indents"};
inline constexpr Limit kTermLimit{10'000, "10,000 terms in one expression"};
inline constexpr Limit kCallLimit{1'000, "1,000 nested calls"};
inline constexpr Limit kNodeLimit{1'000'000, "1,000,000 graph nodes"};
inline constexpr Limit kItemLimit{1'000'000, "1,000,000 tuple items"};
inline constexpr Limit kTextLimit{2 * kItemLimit.most, "2,000,000 bytes in a computed string"};
inline constexpr Limit kArgumentLimit{4'096, "4,096 arguments"};
/// About 5,000 `if`s in a row that may each give one variable a new grid.
inline constexpr Limit kAliasLimit{
    32'000'000, "32,000,000 pairs of grids that run-time branches may make the same"};
inline constexpr Limit kRankLimit{32, "rank 32"};

}  // namespace gridfuse::frontend
