#include "formats/array.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <type_traits>
#include <utility>

#include "ir/scalar.hpp"

namespace gridfuse::formats {
namespace {

/// A 16-bit float, which C++ lacks.
template <Type kType>
struct Half {
  std::uint16_t bits;

  explicit Half(Real value) : bits(Scalar::ofFloat(kType, static_cast<double>(value)).bits) {}
  explicit operator Real() const { return Scalar{kType, bits}.asFloat(); }
};

/// Calls `function` with `data` as a pointer to elements of `type`, or to their parts.
template <typename Function>
auto withElements(Type type, void* data, const Function& function) {
  switch (type) {
    case Type::Bool: return function(static_cast<bool*>(data));
    case Type::I8: return function(static_cast<std::int8_t*>(data));
    case Type::I16: return function(static_cast<std::int16_t*>(data));
    case Type::I32: return function(static_cast<std::int32_t*>(data));
    case Type::I64: return function(static_cast<std::int64_t*>(data));
    case Type::U8: return function(static_cast<std::uint8_t*>(data));
    case Type::U16: return function(static_cast<std::uint16_t*>(data));
    case Type::U32: return function(static_cast<std::uint32_t*>(data));
    case Type::U64: return function(static_cast<std::uint64_t*>(data));
    case Type::F16: return function(static_cast<Half<Type::F16>*>(data));
    case Type::BF16: return function(static_cast<Half<Type::BF16>*>(data));
    case Type::C64:
    case Type::F32: return function(static_cast<float*>(data));
    case Type::C128:
    case Type::F64: return function(static_cast<double*>(data));
  }
  internalError("an element type has no C++ type");
}

std::vector<std::int64_t> stridesOf(std::span<const std::int64_t> sizes, Order order) {
  std::vector<std::int64_t> strides(sizes.size());
  std::int64_t stride = 1;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const std::size_t axis = order == Order::RowMajor ? sizes.size() - 1 - i : i;
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(sizes[axis], 1);
  }
  return strides;
}

/// Copies a box by halving its longest axis, so that both sides stay in cache whatever their
/// orders.
template <typename Element>
void copyBox(const Array& from, const Element* source, const Array& to, Element* target,
             std::vector<std::int64_t>& box) {
  const auto axis = std::ranges::max_element(box) - box.begin();
  const std::int64_t size = box[axis];
  const std::int64_t sourceStride = from.strides[axis], targetStride = to.strides[axis];
  if (std::ranges::count(box, 1) + 1 >= std::ssize(box)) {
    for (std::int64_t i = 0; i < size; ++i) target[i * targetStride] = source[i * sourceStride];
    return;
  }
  constexpr std::int64_t kSide = 32;
  if (size > kSide) {
    const std::int64_t half = size / 2;
    box[axis] = half;
    copyBox(from, source, to, target, box);
    box[axis] = size - half;
    copyBox(from, source + half * sourceStride, to, target + half * targetStride, box);
    box[axis] = size;
    return;
  }
  const auto outer = std::ranges::find_if(box, [](auto n) { return n > 1; }) - box.begin();
  const std::int64_t slices = std::exchange(box[outer], 1);
  for (std::int64_t i = 0; i < slices; ++i) {
    copyBox(from, source + i * from.strides[outer], to, target + i * to.strides[outer], box);
  }
  box[outer] = slices;
}

[[noreturn]] void refuse(Real value, Type from, Type to) {
  const std::string text = isFloat(from) ? Scalar::ofFloat(from, static_cast<double>(value)).text()
                                         : fmt::format("{:.0f}", value);
  throw Error(ErrorKind::Call, fmt::format("{} cannot hold the value {}", nameOf(to), text));
}

template <typename Element>
[[gnu::always_inline]] inline Element convertTo(Real value, Type from, Type to) {
  if constexpr (std::is_integral_v<Element>) {
    // C++ leaves the cast undefined outside the type's range.
    using Limits = std::numeric_limits<Element>;
    if (!(value >= Limits::min() && value <= Limits::max())) refuse(value, from, to);
  }
  const auto element = Element(value);
  const auto held = static_cast<Real>(element);
  const bool rounded = isFloat(from) && isFloat(to) && !std::isinf(held);
  if (!rounded && held != value) refuse(value, from, to);
  return element;
}

Array allocateLike(const Array& array, Type type) {
  Array result = Array::allocate(type, array.sizes);
  result.strides = array.strides;
  return result;
}

}  // namespace

Array Array::shaped(Type type, std::vector<std::int64_t> sizes, Order order) {
  Array array{.type = type, .sizes = std::move(sizes)};
  std::int64_t bytes = bytesOf(type);
  for (const std::int64_t size : array.sizes) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      throw Error(ErrorKind::Call, array.description() + " is not a possible shape");
    }
  }
  array.strides = stridesOf(array.sizes, order);
  return array;
}

Array Array::allocate(Type type, std::vector<std::int64_t> sizes, Order order) {
  Array array = shaped(type, std::move(sizes), order);
  array.data = allocateBytes(array.count() * bytesOf(type));
  return array;
}

std::int64_t Array::count() const {
  std::int64_t product = 1;
  for (const std::int64_t size : sizes) product *= size;
  return product;
}

std::span<std::byte> Array::bytes() const {
  return {data.get(), static_cast<std::size_t>(count() * bytesOf(type))};
}

bool Array::isIn(Order order) const {
  const std::vector<std::int64_t> wanted = stridesOf(sizes, order);
  for (int axis = 0; axis < rank(); ++axis) {
    if (sizes[axis] > 1 && strides[axis] != wanted[axis]) return count() == 0;
  }
  return true;
}

std::string Array::description() const {
  return fmt::format("{}[{}]", nameOf(type), fmt::join(sizes, ", "));
}

Real Array::at(std::int64_t offset) const {
  return withElements(type, data.get(),
                      [&](const auto* elements) { return static_cast<Real>(elements[offset]); });
}

void Array::set(std::int64_t offset, Real value) const {
  withElements(type, data.get(),
               [&]<typename Element>(Element* elements) { elements[offset] = Element(value); });
}

std::shared_ptr<std::byte> allocateBytes(std::int64_t count) {
  void* memory = nullptr;
  if (posix_memalign(&memory, 64, std::max<std::size_t>(count, 1)) != 0) {
    throw Error(ErrorKind::Memory, fmt::format("there is no memory for {} bytes", count));
  }
  return {static_cast<std::byte*>(memory), [](void* block) { std::free(block); }};
}

Array inOrder(const Array& array, Order order) {
  if (array.isIn(order)) return array;
  Array copy = Array::allocate(array.type, array.sizes, order);
  const Array from = asReal(array), to = asReal(copy);
  std::vector<std::int64_t> box = from.sizes;
  withElements(array.type, copy.data.get(), [&]<typename Element>(Element* target) {
    copyBox(from, reinterpret_cast<const Element*>(array.data.get()), to, target, box);
  });
  return copy;
}

Array withoutLeadingOnes(Array array, int rank) {
  while (array.rank() > rank && array.sizes.front() == 1) {
    array.sizes.erase(array.sizes.begin());
    array.strides.erase(array.strides.begin());
  }
  return array;
}

Array asReal(Array array) {
  if (!isComplex(array.type)) return array;
  array.type = partOf(array.type);
  for (std::int64_t& stride : array.strides) stride *= 2;
  array.sizes.push_back(2);
  array.strides.push_back(1);
  return array;
}

Array magnitudes(const Array& array) {
  Array result = allocateLike(array, Type::F64);
  const std::int64_t count = array.count();
  for (std::int64_t i = 0; i < count; ++i) {
    result.set(i, std::hypot(array.at(2 * i), array.at(2 * i + 1)));
  }
  return result;
}

Array mapped(const Array& array, Type type, const std::function<Real(Real)>& function) {
  Array result = allocateLike(array, type);
  const std::int64_t count = array.count();
  for (std::int64_t i = 0; i < count; ++i) result.set(i, function(array.at(i)));
  return result;
}

Real convert(Real value, Type from, Type to) {
  from = partOf(from);
  to = partOf(to);
  return withElements(to, nullptr, [&]<typename Element>(Element*) {
    return static_cast<Real>(convertTo<Element>(value, from, to));
  });
}

void setConverted(const Array& array, std::int64_t offset, Number number) {
  const Real real = convert(number.real, number.type, array.type);
  if (isComplex(array.type)) {
    array.set(2 * offset, real);
    return array.set(2 * offset + 1, convert(number.imaginary, number.type, array.type));
  }
  if (number.imaginary != 0) {
    throw Error(ErrorKind::Call, fmt::format("{} cannot hold the value {:g}{:+g}j",
                                             nameOf(array.type), number.real, number.imaginary));
  }
  array.set(offset, real);
}

Array convert(const Array& array, Type to) {
  if (array.type == to) return array;
  Array result = allocateLike(array, to);
  const std::int64_t count = array.count();
  if (isComplex(array.type) || isComplex(to)) {
    const bool isPaired = isComplex(array.type);
    for (std::int64_t i = 0; i < count; ++i) {
      setConverted(
          result, i,
          {array.type, array.at(isPaired ? 2 * i : i), isPaired ? array.at(2 * i + 1) : 0});
    }
    return result;
  }
  withElements(array.type, array.data.get(), [&](const auto* source) {
    withElements(to, result.data.get(), [&]<typename Element>(Element* target) {
      for (std::int64_t i = 0; i < count; ++i) {
        target[i] = convertTo<Element>(static_cast<Real>(source[i]), array.type, to);
      }
    });
  });
  return result;
}

Range rangeOf(const Array& array) {
  return withElements(array.type, array.data.get(), [&](const auto* elements) {
    Range range{.least = INFINITY, .most = -INFINITY};
    for (const auto element : std::span(elements, array.count())) {
      const auto value = static_cast<Real>(element);
      if (!std::isfinite(value)) {
        range.allFinite = range.allWhole = false;
        continue;
      }
      range.least = std::min(range.least, value);
      range.most = std::max(range.most, value);
      if (range.allWhole && isFloat(array.type)) range.allWhole = value == std::rint(value);
    }
    if (range.least > range.most) range.least = range.most = 0;
    return range;
  });
}

void swapBytes(const Array& array) {
  const std::span<std::byte> bytes = array.bytes();
  const int width = bytesOf(partOf(array.type));
  for (auto element = bytes.begin(); element != bytes.end(); element += width) {
    std::reverse(element, element + width);
  }
}

}  // namespace gridfuse::formats
