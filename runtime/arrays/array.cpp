#include "runtime/arrays/array.hpp"

#include <algorithm>
#include <ranges>

#include "runtime/reject.hpp"

namespace gridfuse {

static_assert(static_cast<int>(Type::C128) == GRIDFUSE_C128 && kTypeCount == GRIDFUSE_C128 + 1);
static_assert(kMaxRank == GRIDFUSE_MAX_RANK);

namespace {

/// An axis of size 0 counts as 1, as in NumPy. Strides that wrap belong to a count that overflows.
void fillDense(const auto& innermostFirst, const std::int64_t* sizes, std::int64_t* strides) {
  std::uint64_t stride = 1;
  for (const int axis : innermostFirst) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= std::max<std::int64_t>(sizes[axis], 1);
  }
}

Array unmeasured(const gridfuse_value& value) {
  return {static_cast<Type>(value.type), value.rank,  value.device,
          addressOf(value.data),         value.shape, value.strides};
}

}  // namespace

gridfuse_device checkedDevice(gridfuse_device device) {
  if (device.kind == GRIDFUSE_CPU) return gridfuse_cpu();
  if (!isGpu(device)) reject(ErrorKind::Call, "{} is not a kind of device", int{device.kind});
  return device;
}

std::string nameOf(gridfuse_device device) {
  return isGpu(device) ? fmt::format("cuda:{}", device.index) : "cpu";
}

std::string printShape(Type type, Sizes sizes) {
  std::string text;
  for (const std::int64_t size : sizes) text += fmt::format("{}{}", text.empty() ? "" : ", ", size);
  return fmt::format("{}[{}]", nameOf(type), text);
}

Array Array::of(const gridfuse_value& value, Workspace& workspace) {
  if (value.kind != GRIDFUSE_ARRAY) reject(ErrorKind::Call, "the value is not an array");
  if (static_cast<unsigned>(value.type) >= kTypeCount) {
    reject(ErrorKind::Call, "{} is not a type of element", static_cast<int>(value.type));
  }
  if (value.rank < 0 || value.rank > kMaxRank) {
    reject(ErrorKind::Call, "an array has rank {}; the limit is rank {}", value.rank, kMaxRank);
  }
  if (value.rank > 0 && value.shape == nullptr) reject(ErrorKind::Call, "an array has no shape");
  Array array = unmeasured(value);
  array.device = checkedDevice(value.device);
  if (value.strides == nullptr) {
    auto* strides = workspace.make<std::int64_t>(value.rank);
    fillDense(std::views::iota(0, value.rank) | std::views::reverse, value.shape, strides);
    array.strides = strides;
  }
  if (!array.measure()) {
    const bool isNegative = std::ranges::min(array.shape()) < 0;
    reject(isNegative ? ErrorKind::Call : ErrorKind::Memory, "the array {} {}",
           printShape(array.type, array.shape()),
           isNegative ? "has a negative size" : "spans 2**63 bytes or more");
  }
  return array;
}

Array Array::of(const gridfuse_value& value) {
  Array array = unmeasured(value);
  if (!array.measure()) internalError("an array of impossible sizes");
  return array;
}

bool Array::measure() {
  std::int64_t elements = 1;
  std::int64_t first = 0;
  std::int64_t last = 0;
  bool overflows = false;
  bool isEmpty = false;
  for (int axis = 0; axis < rank; ++axis) {
    if (sizes[axis] < 0) return false;
    isEmpty |= sizes[axis] == 0;
    std::int64_t reach = 0;
    overflows |= __builtin_mul_overflow(elements, sizes[axis], &elements);
    overflows |= __builtin_mul_overflow(sizes[axis] - 1, strides[axis], &reach);
    overflows |= __builtin_add_overflow(first, std::min<std::int64_t>(reach, 0), &first);
    overflows |= __builtin_add_overflow(last, std::max<std::int64_t>(reach, 0), &last);
  }
  if (isEmpty) {
    count = low = high = 0;
    return true;
  }
  const int bytes = bytesOf(type);
  const __int128 span = (static_cast<__int128>(last) - first + 1) * bytes;
  if (overflows || span > INT64_MAX) return false;
  count = elements;
  low = first * bytes;
  high = (last + 1) * bytes;
  return true;
}

void Array::requireData() const {
  if (count != 0 && address == 0) {
    reject(ErrorKind::Call, "the array {} has no data", printShape(type, shape()));
  }
}

bool Array::isCompact() const {
  const auto isAny = [](Stride stride) { return stride == Stride::Any; };
  return std::ranges::none_of(Layout::of(shape(), {strides, shape().size()}).strides, isAny);
}

bool Array::hasStridesOf(const Array& other) const {
  for (int axis = 0; axis < rank; ++axis) {
    if (sizes[axis] != 1 && strides[axis] != other.strides[axis]) return count == 0;
  }
  return true;
}

Array Array::dense(Strides& storage) const {
  const Layout layout = Layout::of(shape(), {strides, shape().size()});
  fillDense(std::views::reverse(layout.order), sizes, storage.data());
  Array array = *this;
  array.strides = storage.data();
  if (!array.measure()) {
    reject(ErrorKind::Memory, "a copy of {} would take 2**63 bytes or more",
           printShape(type, shape()));
  }
  return array;
}

}  // namespace gridfuse
