#pragma once

#include "ir/graph.hpp"

namespace gridfuse {

/// Leaves no complex type. A complex grid becomes two real ones, which later passes compute in one
/// nest, and a gradient by it becomes one by each part, as PyTorch has it.
///
///   c = a * b   becomes   c_real = a_real * b_real - a_imag * b_imag; c_imag = …
///
/// An argument or a result lies in memory as pairs, so it is one real grid with a last axis of 2.
Graph splitComplex(const Graph& graph);

}  // namespace gridfuse
