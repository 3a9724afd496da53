#include "runtime/arrays/values.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>

#include "runtime/cuda/gpu.hpp"
#include "runtime/host/memory.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

/// One allocation: this, then the sizes and strides and a small array's data, or items, or text.
struct Owner : gridfuse_owner {
  void* block = nullptr;
  const Gpu* gpu = nullptr;  ///< null if `block` is on the host
  gridfuse_stream stream = nullptr;
  std::size_t items = 0;

  template <class T>
  T* tail() {
    return reinterpret_cast<T*>(this + 1);
  }

  static Owner* make(std::size_t tailBytes) {
    void* memory = std::malloc(sizeof(Owner) + tailBytes);
    if (memory == nullptr) throw std::bad_alloc();
    return new (memory) Owner{{destroy}};
  }

  bool freeOnGpu() noexcept {
    try {
      const GpuScope scope(*gpu);
      gpu->free(addressOf(block), stream);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  static void destroy(gridfuse_owner* base) {
    auto* self = static_cast<Owner*>(base);
    for (gridfuse_value& item : std::span(self->tail<gridfuse_value>(), self->items)) {
      gridfuse_release(&item);
    }
    if (self->gpu != nullptr) {
      // There is nobody to report to. A driver that fails twice is lost or shut down, with its
      // memory.
      if (!self->freeOnGpu()) self->freeOnGpu();
    } else if (self->block != nullptr) {
      freeHost(self->block);
    }
    std::free(self);
  }
};

Owner& describe(const Array& array, std::size_t extraBytes, gridfuse_value& value) {
  Owner* owner = Owner::make(2 * sizeof(std::int64_t) * array.rank + extraBytes);
  auto* sizes = owner->tail<std::int64_t>();
  for (int axis = 0; axis < array.rank; ++axis) {
    sizes[axis] = array.sizes[axis];
    sizes[array.rank + axis] = array.strides[axis];
  }
  value.kind = GRIDFUSE_ARRAY;
  value.type = static_cast<gridfuse_type>(array.type);
  value.rank = array.rank;
  value.device = array.device;
  value.data = pointerTo(array.address);
  value.shape = sizes;
  value.strides = sizes + array.rank;
  value.owner = owner;
  return *owner;
}

}  // namespace

gf::Value makeArray(const Array& like, gridfuse_device device, gridfuse_stream stream) {
  const std::int64_t bytes = like.spanBytes();
  const bool isSmall = !isGpu(device) && bytes < kLargeHostBlock;
  gf::Value array;
  gridfuse_value& value = array.edit();
  Owner& owner = describe(like, isSmall ? bytes + kHostAlignment : 0, value);
  Bits start = 0;
  if (isSmall) {
    start = (addressOf(value.strides + value.rank) + kHostAlignment - 1) & -kHostAlignment;
  } else if (isGpu(device)) {
    Gpu& gpu = Gpu::get(device.index);
    const GpuScope scope(gpu);
    start = gpu.allocate(bytes, stream);
    owner.block = pointerTo(start);
    owner.gpu = &gpu;
    owner.stream = stream;
  } else {
    owner.block = allocateHost(bytes);
    start = addressOf(owner.block);
  }
  value.device = device;
  value.data = pointerTo(start - like.low);
  return array;
}

gf::Value makeView(const Array& array) {
  gf::Value view;
  describe(array, 0, view.edit());
  return view;
}

gf::Value makeString(std::string_view text) {
  Owner* owner = Owner::make(text.size() + 1);
  *std::ranges::copy(text, owner->tail<char>()).out = '\0';
  gridfuse_value value = gf::argument(std::string_view(owner->tail<char>(), text.size()));
  value.owner = owner;
  return gf::Value(value);
}

gf::Value makeSequence(gridfuse_kind kind, std::size_t count, gridfuse_value*& items) {
  Owner* owner = Owner::make(count * sizeof(gridfuse_value));
  owner->items = count;
  items = owner->tail<gridfuse_value>();
  std::uninitialized_fill_n(items, count, gridfuse_none());
  gridfuse_value value = gridfuse_tuple(items, count);
  value.kind = kind;
  value.owner = owner;
  return gf::Value(value);
}

void checkItems(const gridfuse_value* items, std::size_t count, int depth) {
  constexpr int kMaxDepth = 200;
  constexpr std::size_t kMaxItems = 1'000'000;
  if (items == nullptr && count != 0) reject(ErrorKind::Call, "a list of values is a null pointer");
  if (count > kMaxItems) reject(ErrorKind::Call, "over the limit of 1,000,000 tuple items");
  if (depth > kMaxDepth) {
    reject(ErrorKind::Call, "over the limit of {} nested tuples or lists", kMaxDepth);
  }
}

}  // namespace gridfuse
