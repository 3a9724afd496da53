#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/expr.hpp"

namespace gridfuse::frontend {

/// What a variable holds while a program is elaborated: a number, or an object that the Arena owns.
/// An object's type has a `kDescription`, whose address tells it from the others.
class Value {
 public:
  /// The value of a variable that has not been assigned.
  Value() = default;
  /// A Python number: a bool, an i64, an f64 or a c128. Only a literal can be a u64.
  Value(Expr number) : kind_(&kNumber), object_(number.node()) {}  // NOLINT(*-explicit-*)
  template <class T>
  Value(const T* object) : kind_(&T::kDescription), object_(object) {}  // NOLINT(*-explicit-*)

  template <class T>
  [[nodiscard]] const T* as() const {
    return kind_ == &T::kDescription ? static_cast<const T*>(object_) : nullptr;
  }
  template <class T>
  [[nodiscard]] bool is() const {
    return kind_ == &T::kDescription;
  }
  /// Null unless this is a number.
  [[nodiscard]] Expr number() const {
    return Expr(kind_ == &kNumber ? static_cast<const Node*>(object_) : nullptr);
  }
  [[nodiscard]] bool isBound() const { return kind_ != &kUnbound; }
  /// As in "a tuple".
  [[nodiscard]] std::string_view description() const { return *kind_; }
  /// Whether both are the same object.
  bool operator==(const Value&) const = default;

 private:
  static constexpr std::string_view kNumber = "a number";
  static constexpr std::string_view kUnbound = "nothing";
  const std::string_view* kind_ = &kUnbound;
  const void* object_ = nullptr;
};
using Values = std::vector<Value>;

template <class T>
T* keep(T object) {
  return Arena::current().keep(std::move(object));
}

struct None {
  static constexpr std::string_view kDescription = "None";
};
inline constexpr None kNone;

struct Ellipsis {
  static constexpr std::string_view kDescription = "'...'";
};
inline constexpr Ellipsis kEllipsis;

/// Stands for a value on a path where nothing will read it, and so agrees with any other.
struct Unused {
  static constexpr std::string_view kDescription = "nothing";
};
inline constexpr Unused kUnused;

/// A variable that only some run-time paths have assigned.
struct Partial {
  static constexpr std::string_view kDescription = "a value that may be unassigned";
  Value value;
  Expr assigned;
};

struct Text {
  static constexpr std::string_view kDescription = "a string";
  std::string text;
  /// An f-string's format options were dropped from it, so it will do only for a message.
  bool isRough = false;
};

struct ElementType {
  static constexpr std::string_view kDescription = "a type";
  Type type;
};
Value typeValue(Type type);

struct Tuple {
  static constexpr std::string_view kDescription = "a tuple";
  Values items;
};

struct Slice {
  static constexpr std::string_view kDescription = "a slice";
  Value start, stop, step;
};

struct Range {
  static constexpr std::string_view kDescription = "a range";
  Expr start, step;
  Expr count;  ///< not negative

  [[nodiscard]] Expr at(Expr position) const { return start + step * position; }
};

inline Value textValue(std::string text) { return keep(Text{std::move(text)}); }

}  // namespace gridfuse::frontend
