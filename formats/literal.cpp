#include "formats/literal.hpp"

#include <fmt/core.h>

#include <cctype>
#include <charconv>
#include <limits>

namespace gridfuse::formats {
namespace {

using Kind = Literal::Kind;

constexpr int kMaxDepth = 200;

Literal numberOf(Type type, Real value) {
  return {.kind = Kind::Number, .type = type, .number = value};
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  /// Items that commas separate are a tuple, even without brackets.
  Literal whole() {
    if (accept('\0')) expected("a value");
    return tuple('\0', 0);
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    const std::string place = rest_.empty() ? "the end" : fmt::format("'{:.20}'", rest_);
    throw Error(ErrorKind::Call, fmt::format("expected {} at {}", what, place));
  }

  void skipSpaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  /// Takes `symbol` if it is next; '\0' stands for the end.
  bool accept(char symbol) {
    skipSpaces();
    if (symbol == '\0') return rest_.empty();
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  /// Reads items up to `close`, and says whether there was a comma.
  bool readItems(Literal& literal, char close, int depth) {
    if (depth > kMaxDepth) expected(fmt::format("at most {} nested brackets", kMaxDepth));
    bool comma = false;
    while (!accept(close)) {
      literal.items.push_back(value(depth));
      if (literal.kind == Kind::Dictionary) {
        if (!accept(':')) expected("':'");
        literal.items.push_back(value(depth));
      }
      if (accept(close)) break;
      if (!accept(',')) expected(close == '\0' ? "the end" : fmt::format("',' or '{}'", close));
      comma = true;
    }
    return comma;
  }

  Literal tuple(char close, int depth) {
    Literal literal{.kind = Kind::Tuple};
    const bool comma = readItems(literal, close, depth);
    return literal.items.size() == 1 && !comma ? std::move(literal.items[0]) : std::move(literal);
  }

  Literal container(Kind kind, char close, int depth) {
    Literal literal{.kind = kind};
    readItems(literal, close, depth);
    return literal;
  }

  Literal value(int depth) {
    if (accept('(')) return tuple(')', depth + 1);
    if (accept('[')) return container(Kind::List, ']', depth + 1);
    if (accept('{')) return container(Kind::Dictionary, '}', depth + 1);
    if (accept('\'')) return string('\'');
    if (accept('"')) return string('"');
    const bool negative = accept('-');
    if (!negative) accept('+');
    Literal literal = atom(negative);
    if (literal.kind != Kind::Number || isComplex(literal.type)) return literal;
    const bool subtracts = accept('-');
    if (!subtracts && !accept('+')) return literal;
    const Literal other = atom(false);
    if (other.kind != Kind::Number || !isComplex(other.type))
      expected("a sum to end in an imaginary number, as in 1+2j,");
    literal.type = Type::C128;
    literal.imaginary = subtracts ? 0 - other.imaginary : other.imaginary;
    return literal;
  }

  Literal string(char quote) {
    Literal literal{.kind = Kind::String};
    while (!rest_.starts_with(quote)) {
      if (rest_.starts_with('\\')) {
        if (rest_.size() < 2 || (rest_[1] != '\\' && rest_[1] != '\'' && rest_[1] != '"')) {
          expected("a quote or a backslash after the backslash");
        }
        rest_.remove_prefix(1);
      }
      if (rest_.empty()) expected("a closing quote");
      literal.text += rest_.front();
      rest_.remove_prefix(1);
    }
    rest_.remove_prefix(1);
    return literal;
  }

  Literal atom(bool negative) {
    skipSpaces();
    std::size_t end = 0;
    const auto isExponentSign = [&] {
      return end > 0 && end < rest_.size() && (rest_[end - 1] | ' ') == 'e' &&
             (rest_[end] == '+' || rest_[end] == '-');
    };
    do {
      end = rest_.find_first_of(",:)]} \t\r\n+-", end + (end > 0 ? 1 : 0));
    } while (isExponentSign());
    const std::string_view word = rest_.substr(0, end);
    Literal literal;
    if (word.ends_with('j') || word.ends_with('J')) {
      const Real size = number(std::string(word.substr(0, word.size() - 1)), false).number;
      literal = numberOf(Type::C128, negative ? -0.0 : 0.0);
      literal.imaginary = negative ? -size : size;
    } else if (!negative && (word == "True" || word == "False")) {
      literal = numberOf(Type::Bool, word == "True" ? 1 : 0);
    } else if (negative || word != "None") {
      literal = number(std::string(word), negative);
    }
    rest_.remove_prefix(word.size());
    return literal;
  }

  [[nodiscard]] Literal number(std::string word, bool negative) const {
    std::erase(word, '_');
    // Python 2 wrote sizes as "3L" into .npy headers.
    if (word.ends_with('L')) word.pop_back();
    if (word.empty() || word.front() == '-') expected("a value");
    const char* end = word.data() + word.size();

    const int mark = word.size() > 2 && word[0] == '0' ? std::tolower(word[1]) : 0;
    const int base = mark == 'x' ? 16 : mark == 'o' ? 8 : mark == 'b' ? 2 : 10;
    std::uint64_t digits = 0;
    const auto integer = std::from_chars(word.data() + (base == 10 ? 0 : 2), end, digits, base);
    if (integer.ptr == end) {
      const Real value = negative ? 0 - static_cast<Real>(digits) : digits;
      using Limits = std::numeric_limits<std::int64_t>;
      if (integer.ec != std::errc() || value < Limits::min()) expected("an integer of 64 bits");
      return numberOf(value > Limits::max() ? Type::U64 : Type::I64, value);
    }

    double value = 0;
    const auto real = std::from_chars(word.data(), end, value);
    if (real.ptr != end) expected("a value");
    if (real.ec != std::errc()) expected("a number in the range of f64");
    return numberOf(Type::F64, negative ? -value : value);
  }

  std::string_view rest_;
};

}  // namespace

const Literal* Literal::find(std::string_view key) const {
  if (kind != Kind::Dictionary) return nullptr;
  for (std::size_t i = 0; i < items.size(); i += 2) {
    if (items[i].kind == Kind::String && items[i].text == key) return &items[i + 1];
  }
  return nullptr;
}

Literal parseLiteral(std::string_view text) { return Parser(text).whole(); }

}  // namespace gridfuse::formats
