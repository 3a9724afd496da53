#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/diagnostic.hpp"
#include "ir/type.hpp"

namespace gridfuse::formats {

/// Holds every value of every element type exactly.
using Real = long double;

enum class Order : std::uint8_t { RowMajor, ColumnMajor };

/// An array in host memory, dense in some order of its axes. Copies share the elements.
struct Array {
  Type type = Type::F32;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;  ///< in elements
  std::shared_ptr<std::byte> data;

  /// With no elements yet. Throws if their number would overflow.
  static Array shaped(Type type, std::vector<std::int64_t> sizes, Order order = Order::RowMajor);
  /// With elements that are not set.
  static Array allocate(Type type, std::vector<std::int64_t> sizes, Order order = Order::RowMajor);

  [[nodiscard]] int rank() const { return static_cast<int>(sizes.size()); }
  [[nodiscard]] std::int64_t count() const;
  [[nodiscard]] std::span<std::byte> bytes() const;
  [[nodiscard]] bool isIn(Order order) const;
  /// As in `f32[2, 3]`.
  [[nodiscard]] std::string description() const;

  /// `offset` counts elements in memory, or the parts of complex ones.
  [[nodiscard]] Real at(std::int64_t offset) const;
  /// `value` must be one that the type holds, or that rounds to a float.
  void set(std::int64_t offset, Real value) const;
};

/// Aligned for vectors of any width.
std::shared_ptr<std::byte> allocateBytes(std::int64_t count);

/// The array itself, or a copy if it is in another order.
Array inOrder(const Array& array, Order order);

/// Drops leading axes of size 1, for as long as the rank is above `rank`.
Array withoutLeadingOnes(Array array, int rank);

/// The same memory as real values. A complex array gains a last axis for its two parts.
Array asReal(Array array);
/// The size of each element of a complex array.
Array magnitudes(const Array& array);

/// An array of `type` in the same order, whose elements are `function` of the old ones.
Array mapped(const Array& array, Type type, const std::function<Real(Real)>& function);

/// `value` as `type` holds it. A float may round to a finite float; any other change throws.
Real convert(Real value, Type from, Type to);
Array convert(const Array& array, Type to);

struct Number {
  Type type;
  Real real, imaginary;
};
/// Converts in the same way, and sets a whole element, complex or not.
void setConverted(const Array& array, std::int64_t offset, Number number);

struct Range {
  Real least = 0, most = 0;  ///< of the finite elements; 0 if there are none
  bool allFinite = true;
  bool allWhole = true;
};
Range rangeOf(const Array& array);

/// Reverses the bytes of each element or part, in place.
void swapBytes(const Array& array);

}  // namespace gridfuse::formats
