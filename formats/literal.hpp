#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/array.hpp"

namespace gridfuse::formats {

/// A Python literal, as found in the header of an .npy file and on the command line.
struct Literal {
  enum class Kind : std::uint8_t { None, Number, String, Tuple, List, Dictionary };

  Kind kind = Kind::None;
  Type type = Type::I64;  ///< of a Number: Bool, I64, U64 if that alone holds it, F64 or C128
  Real number = 0, imaginary = 0;
  std::string text;
  std::vector<Literal> items;  ///< a Dictionary's keys and values alternate

  [[nodiscard]] bool isSequence() const { return kind == Kind::Tuple || kind == Kind::List; }
  /// A Dictionary's value for `key`, or null.
  [[nodiscard]] const Literal* find(std::string_view key) const;
};

/// Also takes `inf` and `nan`. An error says what was expected, and where.
Literal parseLiteral(std::string_view text);

}  // namespace gridfuse::formats
