#include "frontend/syntax/text.hpp"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <memory>

#include "frontend/limits.hpp"

namespace gridfuse::frontend {
namespace {

const utf8proc_uint8_t* unsignedBytes(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

/// Takes one character off `text`; -1 if its bytes are not UTF-8.
std::int32_t takeCharacter(std::string_view& text) {
  std::int32_t character = -1;
  const auto length = utf8proc_iterate(unsignedBytes(text), std::ssize(text), &character);
  text.remove_prefix(length > 0 ? length : 1);
  return character;
}

bool belongsInName(std::int32_t character, bool first) {
  const utf8proc_category_t category = utf8proc_category(character);
  const bool isLetter = (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) ||
                        category == UTF8PROC_CATEGORY_NL || character == '_';
  const bool continues = category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC ||
                         category == UTF8PROC_CATEGORY_ND || category == UTF8PROC_CATEGORY_PC ||
                         character == U'·';
  return isLetter || (continues && !first);
}

Scalar decodeFloat(std::string_view digits) {
  double value = 0;
  if (std::from_chars(digits.begin(), digits.end(), value).ec == std::errc::result_out_of_range) {
    // Only a wider type tells whether it was too large or too small.
    long double wide = digits.find('-') == std::string_view::npos ? INFINITY : 0;
    std::from_chars(digits.begin(), digits.end(), wide);
    value = wide > 1 ? INFINITY : 0;
  }
  return Scalar::ofFloat(Type::F64, value);
}

/// Takes what follows a backslash off `rest`, and appends its meaning.
void takeEscape(std::string_view& rest, std::string& text, Location location) {
  constexpr std::string_view kLetters = "abfnrtv\\'\"";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
  const char letter = rest.front();
  const bool isOctal = letter >= '0' && letter <= '7';
  const std::size_t width = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  if (!isOctal && width == 0) {
    const std::size_t known = kLetters.find(letter);
    if (known != std::string_view::npos) {
      text += kMeanings[known];
    } else if (letter != '\n') {
      text += {'\\', letter};
    }
    rest.remove_prefix(1);
    return;
  }
  const std::string_view digits = isOctal ? rest.substr(0, 3) : rest.substr(1, width);
  std::int32_t character = -1;
  const char* end = std::from_chars(digits.begin(), digits.end(), character, isOctal ? 8 : 16).ptr;
  if ((!isOctal && end != digits.begin() + width) || !utf8proc_codepoint_valid(character)) {
    throw Error(ErrorKind::Compile, location, fmt::format("a malformed \\{} escape", letter));
  }
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(character, bytes.data()));
  rest.remove_prefix(end - rest.begin());
}

}  // namespace

SourceFile decodeSource(std::string name, std::string_view bytes, int firstLine) {
  SourceFile file{std::move(name), {}, firstLine};
  Location place{&file, firstLine, 1};
  kSourceLimit.enforce(std::ssize(bytes), place);
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  file.text.reserve(bytes.size());
  while (!bytes.empty()) {
    const char* start = bytes.begin();
    const std::int32_t character = takeCharacter(bytes);
    if (character <= 0) {
      throw Error(ErrorKind::Compile, place, "the file is not UTF-8 text; save it as UTF-8");
    }
    if (character == '\r' && bytes.starts_with('\n')) continue;
    if (character == '\r' || character == '\n') {
      file.text += '\n';
      place = {&file, place.line + 1, 1};
    } else {
      file.text.append(start, bytes.begin());
      ++place.column;
    }
  }
  return file;
}

std::string decodeName(std::string token, Location location) {
  if (std::ranges::all_of(token, [](char byte) { return (byte & 0x80) == 0; })) return token;
  for (std::string_view rest = token; !rest.empty(); ++location.column) {
    const bool first = rest.size() == token.size();
    const std::int32_t character = takeCharacter(rest);
    if (belongsInName(character, first)) continue;
    location.length = 1;
    throw Error(ErrorKind::Compile, location, fmt::format("invalid character U+{:04X}", character));
  }
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> normal(
      utf8proc_NFKC(unsignedBytes(token)), &std::free);
  if (!normal) throw std::bad_alloc();
  return reinterpret_cast<const char*>(normal.get());
}

Scalar decodeNumber(std::string token, Location location) {
  std::erase(token, '_');
  std::string_view digits = token;
  const int mark = token.size() > 1 ? token[1] | ' ' : 0;
  const int base = mark == 'x' ? 16 : mark == 'o' ? 8 : mark == 'b' ? 2 : 10;
  if (base != 10) {
    digits.remove_prefix(2);
  } else if (digits.find_first_of(".eEjJ") != std::string_view::npos) {
    return decodeFloat(digits.substr(0, digits.find_first_of("jJ")));
  }
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error == std::errc::result_out_of_range) {
    throw Error(ErrorKind::Compile, location,
                "this integer overflows 64 bits; write it as a float, with a '.'");
  }
  if (error != std::errc() || end != digits.end() ||
      (base == 10 && value != 0 && token[0] == '0')) {
    throw Error(ErrorKind::Compile, location, "a malformed number");
  }
  return {value >> 63 == 0 ? Type::I64 : Type::U64, value};
}

StringLiteral decodeString(std::string_view token, Location location) {
  const std::string_view prefix = token.substr(0, token.find_first_of("'\""));
  token.remove_prefix(prefix.size());
  const std::size_t quotes = token.size() >= 6 && token[1] == token[0] ? 3 : 1;
  std::string_view rest = token.substr(quotes, token.size() - 2 * quotes);
  const bool raw = prefix.find_first_of("rR") != std::string_view::npos;
  StringLiteral literal{.formatted = prefix.find_first_of("fF") != std::string_view::npos};
  while (!rest.empty()) {
    const char next = rest.front();
    rest.remove_prefix(1);
    if (next == '\\' && !raw) {
      takeEscape(rest, literal.text, location);
    } else {
      literal.text += next;
    }
  }
  return literal;
}

}  // namespace gridfuse::frontend
