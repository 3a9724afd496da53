#include "cli/print.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>
#include <vector>

namespace gridfuse::cli {
namespace {

using formats::Array;
using formats::Real;

// NumPy's default print options.
constexpr int kPrecision = 8;
constexpr std::size_t kLineWidth = 75;
constexpr std::int64_t kThreshold = 1000;
constexpr std::int64_t kEdgeItems = 3;

constexpr std::int64_t kEllipsis = -1;

/// The double that is nearest to the fewest decimal digits which still round to `value` in `type`.
double shortest(double value, Type type) {
  if (type == Type::F64) return value;
  char buffer[32];
  if (type == Type::F32) {
    const char* end = std::to_chars(buffer, std::end(buffer), static_cast<float>(value)).ptr;
    std::from_chars(buffer, end, value);
    return value;
  }
  const Array held = Array::allocate(type, {});
  for (int digits = 0;; ++digits) {
    const double candidate = std::stod(fmt::format("{:.{}e}", value, digits));
    held.set(0, candidate);
    if (held.at(0) == value) return candidate;
  }
}

/// A finite number as `whole.fraction`, and then `exponent` in scientific notation.
struct Digits {
  std::string whole, fraction;
  int exponent = 0;

  /// With the fewest digits that tell `value` apart, or with exactly `precision` after the point.
  static Digits of(double value, bool scientific, int precision = -1) {
    char buffer[400];
    const auto format = scientific ? std::chars_format::scientific : std::chars_format::fixed;
    const auto written = precision < 0
                             ? std::to_chars(buffer, std::end(buffer), value, format)
                             : std::to_chars(buffer, std::end(buffer), value, format, precision);
    std::string text(buffer, written.ptr);
    Digits digits;
    if (scientific) digits.exponent = std::stoi(text.substr(text.find('e') + 1));
    text = text.substr(0, text.find('e'));
    const std::size_t point = text.find('.');
    digits.whole = text.substr(0, point);
    if (point != std::string::npos) digits.fraction = text.substr(point + 1);
    return digits;
  }

  /// The fewest digits, but no more than kPrecision after the point.
  static Digits limited(double value, Type type, bool scientific) {
    Digits digits = of(shortest(value, type), scientific);
    if (digits.fraction.size() <= kPrecision) return digits;
    digits = of(value, scientific, kPrecision);
    digits.fraction.erase(digits.fraction.find_last_not_of('0') + 1);
    return digits;
  }
};

std::string specialText(double value) {
  return std::isnan(value) ? "nan" : value < 0 ? "-inf" : "inf";
}

/// From here up, a narrow float would show digits that it does not have.
double scientificFrom(Type type, double forDoubles) {
  return isHalf(type) ? 1e3 : type == Type::F32 ? 1e6 : forDoubles;
}

bool needsScientific(std::span<const Real> values, Type type) {
  double least = INFINITY, most = 0;
  for (const Real value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    least = std::min<double>(least, std::abs(value));
    most = std::max<double>(most, std::abs(value));
  }
  // NumPy makes these comparisons in the array's own type.
  const Array held = Array::allocate(type, {2});
  held.set(0, 1e-4);
  held.set(1, most / least);
  return most >= scientificFrom(type, 1e8) || least < held.at(0) || held.at(1) > 1000;
}

/// With their points in one column.
std::vector<std::string> floatWords(std::span<const Real> values, Type type) {
  const bool scientific = needsScientific(values, type);
  std::size_t fractionWidth = 0, exponentWidth = 2;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    const Digits digits = Digits::limited(value, type, scientific);
    fractionWidth = std::max(fractionWidth, digits.fraction.size());
    if (std::abs(digits.exponent) >= 100) exponentWidth = 3;
  }
  std::vector<std::string> words;
  for (const double value : values) {
    if (!std::isfinite(value)) {
      words.push_back(specialText(value));
      continue;
    }
    Digits digits = Digits::limited(value, type, scientific);
    if (scientific && digits.fraction.size() < fractionWidth) {
      digits = Digits::of(value, true, fractionWidth);
    }
    words.push_back(fmt::format("{}.{:<{}}", digits.whole, digits.fraction, fractionWidth));
    if (scientific) words.back() += fmt::format("e{:+0{}}", digits.exponent, exponentWidth + 1);
  }
  return words;
}

std::string scalarText(Real value, Type type) {
  if (type == Type::Bool) return value != 0 ? "True" : "False";
  if (isInteger(type)) return fmt::format("{:.0f}", value);
  if (!std::isfinite(value)) return specialText(value);
  const Real size = std::abs(value);
  const bool scientific = size != 0 && (size < 1e-4L || size >= scientificFrom(type, 1e16));
  const Digits digits = Digits::of(shortest(value, type), scientific);
  if (!scientific) return digits.whole + "." + (digits.fraction.empty() ? "0" : digits.fraction);
  return fmt::format("{}{}{}e{:+03}", digits.whole, digits.fraction.empty() ? "" : ".",
                     digits.fraction, digits.exponent);
}

std::string withSign(const std::string& word) { return word.starts_with('-') ? word : "+" + word; }

/// As Python prints it, with no point in a whole part.
std::string complexText(Real real, Real imaginary, Type type) {
  const auto text = [&](Real part) {
    const std::string word = scalarText(part, partOf(type));
    return word.ends_with(".0") ? word.substr(0, word.size() - 2) : word;
  };
  if (real == 0 && !std::signbit(real)) return text(imaginary) + "j";
  return fmt::format("({}{}j)", text(real), withSign(text(imaginary)));
}

/// All of one width.
std::vector<std::string> wordsOf(std::span<const Real> values, Type type, bool showsSigns = false) {
  std::vector<std::string> words;
  if (isFloat(type)) {
    words = floatWords(values, type);
  } else {
    for (const Real value : values) words.push_back(scalarText(value, type));
  }
  if (showsSigns) std::ranges::transform(words, words.begin(), withSign);
  std::size_t width = type == Type::Bool ? 5 : 0;
  for (const std::string& word : words) width = std::max(width, word.size());
  for (std::string& word : words) word.insert(0, width - word.size(), ' ');
  return words;
}

/// The real parts line up among themselves, and so do the imaginary ones.
std::vector<std::string> complexWords(std::span<const Real> parts, Type type) {
  std::vector<Real> real, imaginary;
  for (std::size_t k = 0; k < parts.size(); ++k)
    (k % 2 == 0 ? real : imaginary).push_back(parts[k]);
  std::vector<std::string> words = wordsOf(real, partOf(type));
  auto word = words.begin();
  for (std::string tail : wordsOf(imaginary, partOf(type), true)) {
    *word++ += tail.insert(tail.find_last_not_of(' ') + 1, "j");
  }
  return words;
}

class Printer {
 public:
  explicit Printer(const Array& array) : array_(array) {
    std::vector<Real> values;
    collect(0, 0, values);
    words_ = isComplex(array.type) ? complexWords(values, array.type) : wordsOf(values, array.type);
  }

  std::string block(int axis) {
    const std::string indent(axis + 1, ' ');
    if (axis + 1 == array_.rank()) return row(indent);
    std::string text;
    for (const std::int64_t index : shown(axis)) {
      text += text.empty() ? "[" : std::string(array_.rank() - axis - 1, '\n') + indent;
      text += index == kEllipsis ? "..." : block(axis + 1);
    }
    return text + "]";
  }

 private:
  [[nodiscard]] std::vector<std::int64_t> shown(int axis) const {
    const std::int64_t size = array_.sizes[axis];
    const bool cut = array_.count() > kThreshold && size > 2 * kEdgeItems;
    std::vector<std::int64_t> indexes;
    for (std::int64_t index = 0; index < size; ++index) {
      if (cut && index == kEdgeItems) {
        indexes.push_back(kEllipsis);
        index = size - kEdgeItems;
      }
      indexes.push_back(index);
    }
    return indexes;
  }

  void collect(int axis, std::int64_t offset, std::vector<Real>& values) const {
    if (axis == array_.rank()) {
      if (!isComplex(array_.type)) return values.push_back(array_.at(offset));
      values.insert(values.end(), {array_.at(2 * offset), array_.at(2 * offset + 1)});
      return;
    }
    for (const std::int64_t index : shown(axis)) {
      if (index != kEllipsis) collect(axis + 1, offset + index * array_.strides[axis], values);
    }
  }

  std::string row(const std::string& indent) {
    std::string text = "[";
    std::size_t column = indent.size();
    for (const std::int64_t index : shown(array_.rank() - 1)) {
      const std::string word = index == kEllipsis ? "..." : words_[next_++];
      // Room is kept for every closing bracket.
      if (index != 0 && column + 1 + word.size() + array_.rank() > kLineWidth) {
        text.erase(text.find_last_not_of(' ') + 1) += "\n" + indent;
        column = indent.size();
      } else if (index != 0) {
        text += ' ';
        ++column;
      }
      text += word;
      column += word.size();
    }
    return text + "]";
  }

  const Array& array_;
  std::vector<std::string> words_;
  std::size_t next_ = 0;
};

}  // namespace

std::string numpyText(const Array& array) {
  if (array.count() == 0) return "[]";
  if (array.rank() > 0) return Printer(array).block(0);
  return isComplex(array.type) ? complexText(array.at(0), array.at(1), array.type)
                               : scalarText(array.at(0), array.type);
}

}  // namespace gridfuse::cli
