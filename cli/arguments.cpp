#include "cli/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <filesystem>
#include <optional>
#include <random>
#include <utility>

#include "cli/options.hpp"
#include "formats/value.hpp"
#include "gridfuse/gridfuse.hpp"

namespace gridfuse::cli {
namespace {

using formats::Array;
using formats::Literal;
using formats::Real;

constexpr std::int64_t kAnySize = -1;

struct Assignment {
  std::string_view word, name, value;
  std::size_t position;  ///< among the parameters; past their end if there is none of that name
};

std::vector<Assignment> split(std::span<const gridfuse_parameter> parameters,
                              std::span<const std::string> words) {
  std::vector<Assignment> assignments;
  for (const std::string_view word : words) {
    const std::size_t equals = word.find('=');
    if (equals == 0 || equals == std::string_view::npos) {
      throw UsageError(fmt::format("'{:.60}' is not NAME=VALUE", word));
    }
    const std::string_view name = word.substr(0, equals);
    if (std::ranges::count(assignments, name, &Assignment::name) > 0) {
      throw UsageError(fmt::format("'{}' is given twice", name));
    }
    const std::size_t position =
        std::ranges::find(parameters, name, &gridfuse_parameter::name) - parameters.begin();
    assignments.push_back({word, name, word.substr(equals + 1), position});
  }
  std::ranges::stable_sort(assignments, {}, &Assignment::position);
  return assignments;
}

Type typeOf(const gridfuse_parameter& parameter) { return static_cast<Type>(parameter.type); }

/// Ours or NumPy's: `f32` or `float32`.
std::optional<Type> typeNamed(std::string_view name) {
  for (int i = 0; i < kTypeCount; ++i) {
    const auto type = static_cast<Type>(i);
    const char* kind = type == Type::BF16 ? "bfloat"
                       : isComplex(type)  ? "complex"
                       : isFloat(type)    ? "float"
                       : isSigned(type)   ? "int"
                                          : "uint";
    const bool spelt = type != Type::Bool && name == fmt::format("{}{}", kind, 8 * bytesOf(type));
    if (spelt || name == nameOf(type)) return type;
  }
  return std::nullopt;
}

std::int64_t parseSize(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  if (!text.empty() && std::isalpha(static_cast<unsigned char>(text.front())) != 0) return kAnySize;
  std::int64_t size = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), size);
  if (error != std::errc() || end != text.end() || size < 0) {
    throw UsageError(fmt::format("'{}' is not a size", text));
  }
  return size;
}

/// `f32[512,H]`, as an array with no elements or strides.
std::optional<Array> parseType(std::string_view text) {
  const std::size_t open = text.find('[');
  if (open == std::string_view::npos || !text.ends_with(']')) return std::nullopt;
  const std::optional<Type> type = typeNamed(text.substr(0, open));
  if (!type) return std::nullopt;
  Array shape{.type = *type};
  for (text = text.substr(open + 1); !text.empty() && text != "]";) {
    const std::size_t end = text.find_first_of(",]");
    shape.sizes.push_back(parseSize(text.substr(0, end)));
    text.remove_prefix(end + 1);
  }
  return shape;
}

/// The path and the key of `data.npz:key`, or of a file of any other format.
std::optional<std::pair<std::string, std::string_view>> parseFile(std::string_view text) {
  for (std::size_t colon = 0; colon != std::string_view::npos; colon = text.find(':', colon + 1)) {
    if (formats::formatOf(text.substr(0, colon)) == formats::Format::Npz) {
      return {{std::string(text.substr(0, colon)), text.substr(colon + 1)}};
    }
  }
  if (formats::formatOf(text)) return {{std::string(text), ""}};
  return std::nullopt;
}

Literal parseLiteralOrExplain(std::string_view text) {
  try {
    return formats::parseLiteral(text);
  } catch (const Error& error) {
    std::error_code ignored;
    if (std::filesystem::exists(text, ignored)) {
      throw formats::fileError(text, fmt::format("the name must end in {}", formats::kExtensions));
    }
    throw UsageError(fmt::format(
        "{}\nnote: a VALUE is a Python literal (True, 0.5, [1,2], \"'text'\"), a file ({}) or a "
        "type (f32[512,512])",
        error.what(), formats::kExtensions));
  }
}

bool holdsOnlyNumbers(const Literal& literal) {
  if (!literal.isSequence()) return literal.kind == Literal::Kind::Number;
  return std::ranges::all_of(literal.items, holdsOnlyNumbers);
}

void collectNumbers(const Literal& literal, std::span<const std::int64_t> sizes,
                    std::vector<const Literal*>& numbers) {
  if (literal.isSequence() == sizes.empty() ||
      (literal.isSequence() && std::ssize(literal.items) != sizes.front())) {
    throw Error(ErrorKind::Call, "the rows of this list differ in length");
  }
  if (sizes.empty()) numbers.push_back(&literal);
  for (const Literal& item : literal.items) collectNumbers(item, sizes.subspan(1), numbers);
}

/// NumPy's promotion, among the types that literals have.
Type commonType(std::span<const Literal* const> numbers) {
  Type common = numbers.empty() ? Type::F64 : Type::Bool;
  for (const Literal* number : numbers) {
    if (number->type == common || number->type == Type::Bool) continue;
    common = common == Type::Bool ? number->type : std::max({common, number->type, Type::F64});
  }
  return common;
}

/// What `numpy.array` makes of nested numbers; or else with each converted to `wanted`.
Array gridOf(const Literal& literal, std::optional<Type> wanted) {
  std::vector<std::int64_t> sizes;
  for (const Literal* row = &literal; row->isSequence(); row = row->items.data()) {
    sizes.push_back(std::ssize(row->items));
    if (row->items.empty()) break;
  }
  std::vector<const Literal*> numbers;
  collectNumbers(literal, sizes, numbers);
  Array grid = Array::allocate(wanted.value_or(commonType(numbers)), sizes);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const Literal& number = *numbers[i];
    formats::setConverted(grid, i,
                          {wanted ? number.type : grid.type, number.number, number.imaginary});
  }
  return grid;
}

/// Of a grid of rank 0.
gridfuse_value numberOf(const Array& grid) {
  const Type to = grid.type;
  const Real value = grid.at(0);
  if (isComplex(to))
    return gridfuse_complex(static_cast<double>(value), static_cast<double>(grid.at(1)));
  if (to == Type::Bool) return gridfuse_bool(value != 0);
  return isFloat(to) ? gridfuse_float(static_cast<double>(value))
                     : gridfuse_int(static_cast<std::int64_t>(value));
}

/// Floats are below 1 and integers below 10, which suits most logarithms, roots and indexes.
Array randomGrid(const Array& shape, unsigned seed) {
  Array grid = Array::allocate(shape.type, shape.sizes);
  std::minstd_rand random(seed + 1);
  const unsigned choices = grid.type == Type::Bool ? 2 : 10;
  const std::int64_t count = formats::asReal(grid).count();
  for (std::int64_t i = 0; i < count; ++i) {
    const auto bits = static_cast<unsigned>(random());
    grid.set(i, isInexact(grid.type) ? bits * 0x1p-31 : bits % choices);
  }
  return grid;
}

void addLeadingAxes(const gridfuse_parameter& parameter, Array& array) {
  const int missing = parameter.rank - array.rank();
  const auto isOne = [](std::string_view size) { return size == "1"; };
  if (missing <= 0 || !std::all_of(parameter.sizes, parameter.sizes + missing, isOne)) return;
  if (array.data) array.strides.insert(array.strides.begin(), missing, array.count());
  array.sizes.insert(array.sizes.begin(), missing, 1);
}

}  // namespace

Arguments::Arguments(const gridfuse_entry& entry, std::span<const std::string> assignments,
                     BareTypes types)
    : types_(types) {
  const std::span parameters(entry.parameters, entry.parameter_count);
  for (const Assignment& assignment : split(parameters, assignments)) {
    // The library reports a name that is no parameter, in the words that every interface uses.
    gridfuse_parameter parameter = {};
    if (assignment.position < parameters.size()) parameter = parameters[assignment.position];
    parameter.name = strings_.emplace_back(assignment.name).c_str();
    try {
      values_.push_back(gridfuse_keyword(parameter.name, parse(parameter, assignment.value)));
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("in {:.60}: {}", assignment.word, error.what()));
    } catch (const Error& error) {
      if (std::string_view(error.what()).find("error: ") != std::string_view::npos) throw;
      throw Error(error.kind(),
                  fmt::format("error: in {:.200}: {}", assignment.word, error.what()));
    }
  }
}

gridfuse_value Arguments::parse(const gridfuse_parameter& parameter, std::string_view text) {
  const bool quoted = text.starts_with('\'') || text.starts_with('"');
  if (const auto file = parseFile(text); file && !quoted) {
    return fromVolume(parameter, formats::read(file->first, file->second));
  }
  if (std::optional<Array> shape = parseType(text)) return fromType(parameter, std::move(*shape));
  for (auto [name, number] : {std::pair("bool", gridfuse_bool(0)),
                              {"int", gridfuse_int(0)},
                              {"float", gridfuse_float(0)},
                              {"complex", gridfuse_complex(0, 0)}}) {
    if (types_ != BareTypes::Kept || text != name) continue;
    number.flags = GRIDFUSE_UNKNOWN;
    return number;
  }
  return fromLiteral(parameter, parseLiteralOrExplain(text));
}

gridfuse_value Arguments::fromLiteral(const gridfuse_parameter& parameter, const Literal& literal) {
  if (parameter.kind == GRIDFUSE_ARRAY && holdsOnlyNumbers(literal)) {
    return fromVolume(parameter, {gridOf(literal, typeOf(parameter))});
  }
  switch (literal.kind) {
    case Literal::Kind::None: return gridfuse_none();
    case Literal::Kind::Number: {
      const Type own = literal.type == Type::U64 ? Type::I64 : literal.type;
      return numberOf(gridOf(literal, parameter.kind == GRIDFUSE_NUMBER ? typeOf(parameter) : own));
    }
    case Literal::Kind::String: return gf::argument(strings_.emplace_back(literal.text));
    case Literal::Kind::Dictionary: throw UsageError("the language has no dictionaries");
    case Literal::Kind::List:
      if (holdsOnlyNumbers(literal)) return fromVolume(parameter, {gridOf(literal, std::nullopt)});
      break;
    case Literal::Kind::Tuple: break;
  }
  std::vector<gridfuse_value>& items = sequences_.emplace_back();
  for (const Literal& item : literal.items) items.push_back(fromLiteral({parameter.name}, item));
  const auto make = literal.kind == Literal::Kind::List ? gridfuse_list : gridfuse_tuple;
  return make(items.data(), items.size());
}

gridfuse_value Arguments::fromType(const gridfuse_parameter& parameter, Array shape) {
  if (types_ == BareTypes::Refused) {
    throw UsageError("run needs values, not only their type; bench would make random ones");
  }
  if (parameter.kind == GRIDFUSE_ARRAY) shape.type = typeOf(parameter);
  if (types_ == BareTypes::Kept) return fromVolume(parameter, {std::move(shape)});
  if (std::ranges::count(shape.sizes, kAnySize) > 0) throw UsageError("bench needs every size");
  return fromVolume(parameter, {randomGrid(shape, grids_.size())});
}

gridfuse_value Arguments::fromVolume(const gridfuse_parameter& parameter, formats::Volume volume) {
  Array& array = volume.array;
  if (parameter.kind == GRIDFUSE_NUMBER && array.rank() == 0 && array.data) {
    return numberOf(formats::convert(array, typeOf(parameter)));
  }
  std::vector<std::int64_t> givenSizes = array.sizes;
  if (parameter.kind == GRIDFUSE_ARRAY) {
    array = formats::convert(array, typeOf(parameter));
    addLeadingAxes(parameter, array);
  }
  grids_.push_back({parameter.name, std::move(volume), std::move(givenSizes)});
  return formats::viewOf(grids_.back().volume.array);
}

}  // namespace gridfuse::cli
