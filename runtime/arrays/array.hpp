#pragma once

#include <array>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <string>

#include "gridfuse/gridfuse.h"
#include "ir/signature.hpp"

inline bool operator==(gridfuse_device a, gridfuse_device b) {
  return a.kind == b.kind && a.index == b.index;
}

namespace gridfuse {

using Sizes = std::span<const std::int64_t>;
using Strides = std::array<std::int64_t, kMaxRank>;

inline Bits addressOf(const void* pointer) { return reinterpret_cast<Bits>(pointer); }
template <class T = void>
T* pointerTo(Bits address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline bool isGpu(gridfuse_device device) { return device.kind == GRIDFUSE_CUDA; }
/// Throws unless its kind is one that exists. Every CPU gets index 0.
gridfuse_device checkedDevice(gridfuse_device device);
/// As in "cuda:0".
std::string nameOf(gridfuse_device device);
/// As in "f32[3, 4]".
std::string printShape(Type type, Sizes sizes);

/// Memory for one operation's bookkeeping, which is on the stack unless there is a lot of it.
class Workspace final : public std::pmr::monotonic_buffer_resource {
 public:
  // NOLINTNEXTLINE(*-member-init)
  Workspace()
      : monotonic_buffer_resource(&bytes_, sizeof bytes_, std::pmr::new_delete_resource()) {}

  template <class T>
  T* make(std::size_t count) {
    return static_cast<T*>(do_allocate(count * sizeof(T), alignof(T)));
  }

 private:
  std::array<std::byte, 8192> bytes_;
};

/// A view of an array whose sizes and strides are known to be sound.
struct Array {
  Type type = Type::F32;
  int rank = 0;
  gridfuse_device device{};
  Bits address = 0;
  const std::int64_t* sizes = nullptr;
  const std::int64_t* strides = nullptr;
  std::int64_t count = 0;
  /// The bytes that it spans, from `address + low` up to `address + high`.
  std::int64_t low = 0, high = 0;

  /// Checks all of a caller's array but its data. Row-major strides are made in `workspace`.
  static Array of(const gridfuse_value& value, Workspace& workspace);
  /// Of an array that the library made.
  static Array of(const gridfuse_value& value);
  /// Sets `count`, `low` and `high`. False if one of them overflows.
  [[nodiscard]] bool measure();
  void requireData() const;

  [[nodiscard]] Sizes shape() const { return {sizes, static_cast<std::size_t>(rank)}; }
  [[nodiscard]] std::int64_t spanBytes() const { return high - low; }
  [[nodiscard]] bool isAligned() const { return (address & (bytesOf(partOf(type)) - 1)) == 0; }
  /// Whether its elements fill their span, perhaps reversed, permuted or broadcast.
  [[nodiscard]] bool isCompact() const;
  /// On the axes where they matter. The shapes are equal.
  [[nodiscard]] bool hasStridesOf(const Array& other) const;
  /// The same shape, with positive, dense strides in the same order, which are kept in `storage`.
  [[nodiscard]] Array dense(Strides& storage) const;
};

}  // namespace gridfuse
