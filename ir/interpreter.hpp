#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.hpp"

namespace gridfuse {

/// An array in row-major order. A number is one of rank 0. A complex element is two values.
struct Tensor {
  Type type = Type::F32;
  std::vector<std::int64_t> sizes;
  std::vector<Bits> values;
};

/// What a graph means, computed slowly and plainly. It holds no Vjp. `arguments` match the graph's,
/// and those that it assigns into change. A failed guard or check is a Call error; a read or write
/// out of range under a true mask is an Internal one.
std::vector<Tensor> interpret(const Graph& graph, std::vector<Tensor>& arguments);

}  // namespace gridfuse
