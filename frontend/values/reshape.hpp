#pragma once

#include "frontend/values/array.hpp"

namespace gridfuse::frontend {

/// NumPy's `reshape`. One size may be -1. The result is a view where NumPy's is sure to be, and
/// otherwise a copy that a write to either makes the other stale. A `contiguous` result, as
/// `ravel` gives, is no view of an array with gaps.
const Array* reshape(Context& context, const Array& array, Exprs sizes, bool contiguous);

}  // namespace gridfuse::frontend
