#include "runtime/arrays/copy.hpp"

#include <cstring>
#include <ranges>

#include "runtime/arrays/values.hpp"
#include "runtime/cuda/strided_copy.hpp"
#include "runtime/host/workers.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

using cuda::check;
using cuda::driver;

/// Walks `to` in the order of its memory, with axes merged where both sides allow.
StridedCopy loopsOf(const Array& to, const Array& from) {
  const int bytes = bytesOf(to.type);
  StridedCopy copy{to.address, from.address, to.count, bytes, 0, {}};
  // A GPU cannot move a whole element that is aligned only as its parts are.
  if (isComplex(to.type) && isGpu(to.device)) {
    copy.count *= 2;
    copy.elementBytes /= 2;
    copy.loops[copy.rank++] = {2, copy.elementBytes, copy.elementBytes};
  }
  const Layout layout = Layout::of(to.shape(), {to.strides, to.shape().size()});
  for (const int axis : std::views::reverse(layout.order)) {
    if (to.sizes[axis] == 1) continue;
    const StridedCopy::Loop loop{to.sizes[axis], to.strides[axis] * bytes,
                                 from.strides[axis] * bytes};
    StridedCopy::Loop* inner = copy.rank == 0 ? nullptr : &copy.loops[copy.rank - 1];
    if (inner != nullptr && loop.toStride == inner->toStride * inner->size &&
        loop.fromStride == inner->fromStride * inner->size) {
      inner->size *= loop.size;
    } else {
      copy.loops[copy.rank++] = loop;
    }
  }
  return copy;
}

template <std::size_t Bytes>
void copyLoops(const StridedCopy::Loop* loops, std::int64_t rank, char* to, const char* from) {
  const auto [size, toStride, fromStride] = loops[rank - 1];
  if (rank > 1) {
    for (std::int64_t k = 0; k < size; ++k) {
      copyLoops<Bytes>(loops, rank - 1, to + k * toStride, from + k * fromStride);
    }
  } else if (toStride == Bytes && fromStride == Bytes) {
    std::memcpy(to, from, size * Bytes);
  } else {
    for (std::int64_t k = 0; k < size; ++k) {
      std::memcpy(to + k * toStride, from + k * fromStride, Bytes);
    }
  }
}

/// There is more than one element.
void copyOnHost(const StridedCopy& copy) {
  const auto run = copy.elementBytes == 1   ? copyLoops<1>
                   : copy.elementBytes == 2 ? copyLoops<2>
                   : copy.elementBytes == 4 ? copyLoops<4>
                   : copy.elementBytes == 8 ? copyLoops<8>
                                            : copyLoops<16>;
  run(copy.loops.data(), copy.rank, pointerTo<char>(copy.to), pointerTo<char>(copy.from));
}

void copySpan(const Array& to, const Array& from, cuda::Stream stream) {
  const Bits target = to.address + to.low;
  const Bits source = from.address + from.low;
  const std::size_t bytes = to.spanBytes();
  if (isGpu(to.device) && isGpu(from.device)) {
    return check(driver().copy(target, source, bytes, stream), "copy GPU memory");
  }
  if (isGpu(to.device) && to.count == 1 && bytes >= 4) {
    std::array<std::uint32_t, 4> words{};
    std::memcpy(words.data(), pointerTo(source), bytes);
    return writeWords(target, std::span(words).first(bytes / 4), stream);
  }
  refuseCapture(stream, "to copy an array to or from the host");
  check(isGpu(to.device) ? driver().upload(target, pointerTo(source), bytes, stream)
                         : driver().download(pointerTo(target), source, bytes, stream),
        "copy between the host and the GPU");
  synchronize(stream);
}

}  // namespace

void copyArray(const Array& to, const Array& from, gridfuse_stream stream) {
  if (to.count == 0) return;
  const bool isOneSpan = to.hasStridesOf(from) && to.isCompact();
  if (!isGpu(to.device) && !isGpu(from.device)) {
    if (!isOneSpan) return copyOnHost(loopsOf(to, from));
    return copyOnWorkers(to.address + to.low, from.address + from.low, to.spanBytes());
  }
  if (isGpu(to.device) && isGpu(from.device) && to.device != from.device) {
    reject(ErrorKind::Call, "cannot copy from {} to {}; copy through the host", nameOf(from.device),
           nameOf(to.device));
  }
  for (const Array* array : {&to, &from}) requireAlignedOnGpu(*array);
  const Array& onGpu = isGpu(to.device) ? to : from;
  Gpu& gpu = Gpu::get(onGpu.device.index);
  const GpuScope scope(gpu);
  if (isOneSpan) return copySpan(to, from, stream);
  if (to.device == from.device) return copyOnGpu(gpu, loopsOf(to, from), stream);

  // Only whole spans cross the bus, so each side that needs to rearranges its own copy.
  Strides strides;
  const gf::Value between = onGpu.isCompact()
                                ? makeArray(onGpu, gridfuse_cpu(), stream)
                                : makeArray(onGpu.dense(strides), onGpu.device, stream);
  copyArray(Array::of(between.get()), from, stream);
  copyArray(to, Array::of(between.get()), stream);
}

void requireAlignedOnGpu(const Array& array) {
  if (isGpu(array.device) && !array.isAligned()) {
    reject(ErrorKind::Call, "the GPU array {} is not aligned to the size of its elements",
           printShape(array.type, array.shape()));
  }
}

}  // namespace gridfuse
