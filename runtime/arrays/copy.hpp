#pragma once

#include "runtime/arrays/array.hpp"

namespace gridfuse {

/// A copy as a nest of loops. Strides count bytes.
struct StridedCopy {
  struct Loop {
    std::int64_t size, toStride, fromStride;
  };
  Bits to, from;
  std::int64_t count, elementBytes, rank;
  std::array<Loop, kMaxRank + 1> loops;  ///< the innermost first; one may be over complex parts
};

/// The arrays have one type and shape, and do not overlap. Waits unless both are on a GPU, or one
/// number goes there.
void copyArray(const Array& to, const Array& from, gridfuse_stream stream);
void requireAlignedOnGpu(const Array& array);

}  // namespace gridfuse
