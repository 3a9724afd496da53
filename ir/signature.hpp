#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/scalar.hpp"

namespace gridfuse {

inline constexpr int kMaxRank = 32;

enum class Stride : std::uint8_t {
  Dense,     ///< 1 on the innermost axis; else the size times the stride of the next axis inwards
  Reversed,  ///< minus that
  Zero,      ///< broadcast; such an axis is not "the next axis inwards" of another
  Any,       ///< read at the call
};

/// What the compiler knows of an array's strides, which count elements.
struct Layout {
  std::vector<std::uint8_t> order;  ///< the axes from the largest stride to the smallest
  std::vector<Stride> strides;      ///< by axis
  bool general = false;             ///< all are Any, and every array matches

  static Layout rowMajor(int rank);
  static Layout any(int rank);
  /// Axes of size 1, whose strides mean nothing, go where a dense array would have them.
  static Layout of(std::span<const std::int64_t> sizes, std::span<const std::int64_t> strides);
  /// Whether code for this layout is right for such an array, and as good as code for its own.
  [[nodiscard]] bool matches(const std::int64_t* sizes, const std::int64_t* actual) const;
  bool operator==(const Layout&) const = default;
};

enum class ValueKind : std::uint8_t { Array, Number, Tuple, List, None, String };

/// One argument of the call that is being compiled. Code is specialised to all of it but the
/// examples, which only pick the version: every choice made from them leaves a guard.
struct ArgumentSpec {
  ValueKind kind = ValueKind::None;
  std::string keyword;    ///< empty for a positional argument
  Type type = Type::F32;  ///< of an Array; Bool, I64, F64 or C128 for a Number
  Layout layout;
  std::string text;                 ///< of a String
  std::vector<ArgumentSpec> items;  ///< of a Tuple or List; the parts of a complex Number

  std::vector<std::int64_t> exampleSizes;
  Bits exampleValue = 0;
  std::vector<std::int64_t> exampleStrides;  ///< empty if they are not known
};
using Signature = std::vector<ArgumentSpec>;

/// How an entry's flat results nest. Arrays take them in order; a returned number is a rank-0
/// Array.
struct ResultTree {
  ValueKind kind = ValueKind::None;
  std::vector<ResultTree> items;
};

struct Parameter {
  std::string name;
  bool hasDefault = false;
  /// From its annotation: Array or Number. None if it has none.
  ValueKind kind = ValueKind::None;
  Type type = Type::F32;
  /// Of an Array: each a decimal constant, a name, or "" for anything else.
  std::optional<std::vector<std::string>> sizes;
};

struct Entry {
  std::string name;
  std::string docstring;
  std::vector<Parameter> parameters;
};

}  // namespace gridfuse
