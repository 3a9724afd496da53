#include "runtime/call/reference.hpp"

#include <utility>

#include "runtime/programs/program.hpp"

namespace gridfuse {
namespace {

int partsIn(Type type) { return isComplex(type) ? 2 : 1; }

/// In row-major order, with each part of a complex element counted.
void* elementOf(const Array& array, std::int64_t position) {
  const std::int64_t part = position % partsIn(array.type);
  position /= partsIn(array.type);
  std::int64_t offset = 0;
  for (int axis = array.rank - 1; axis >= 0; --axis) {
    offset += position % array.sizes[axis] * array.strides[axis];
    position /= array.sizes[axis];
  }
  return pointerTo(array.address + offset * bytesOf(array.type) +
                   part * bytesOf(partOf(array.type)));
}

Tensor tensorOf(const Arguments::Leaf& leaf) {
  if (!leaf.isArray()) return {partOf(static_cast<Type>(leaf.value->type)), {}, {leaf.number()}};
  const Array& array = leaf.array;
  Tensor tensor{partOf(array.type), {array.sizes, array.sizes + array.rank}};
  if (isComplex(array.type)) tensor.sizes.push_back(2);
  if (std::cmp_greater(array.count, tensor.values.max_size())) throw std::bad_alloc();
  tensor.values.reserve(array.count);
  for (std::int64_t k = 0; k < array.count * partsIn(array.type); ++k) {
    tensor.values.push_back(Scalar::load(tensor.type, elementOf(array, k)).bits);
  }
  return tensor;
}

}  // namespace

ReferenceCall::ReferenceCall(const gridfuse_function& function, const Arguments& arguments,
                             bool withData) {
  if (withData) {
    for (const Arguments::Leaf& leaf : arguments.leaves()) arguments_.push_back(tensorOf(leaf));
  }
  Interpreted done =
      function.program.compilerTo("interpret")
          .interpret(function.name, arguments.signature(), withData ? &arguments_ : nullptr);
  plan_.arguments = std::move(done.arguments);
  plan_.resultTree = std::move(done.resultTree);
  results_ = std::move(done.results);

  const auto constant = [&](Bits value) {
    plan_.registers.push_back(value);
    return static_cast<Register>(plan_.registers.size() - 1);
  };
  for (const Tensor& tensor : results_) {
    const std::size_t rank = tensor.sizes.size();
    PlanResult result{tensor.type, constant(0), std::vector<Register>(rank),
                      std::vector<Register>(rank)};
    Bits stride = 1;
    for (std::size_t axis = rank; axis-- > 0;) {
      result.sizes[axis] = constant(tensor.sizes[axis]);
      result.strides[axis] = constant(stride);
      stride *= std::max<std::int64_t>(tensor.sizes[axis], 1);
    }
    plan_.results.push_back(std::move(result));
  }
}

void ReferenceCall::write(const Arguments& arguments) const {
  for (std::size_t k = 0; k < arguments_.size(); ++k) {
    if (!plan_.arguments[k].written) continue;
    std::int64_t position = 0;
    for (const Bits value : arguments_[k].values) {
      Scalar{arguments_[k].type, value}.store(elementOf(arguments.leaves()[k].array, position++));
    }
  }
  for (std::size_t k = 0; k < results_.size(); ++k) {
    Bits address = plan_.registers[plan_.results[k].address];
    const Type type = partOf(results_[k].type);
    for (const Bits value : results_[k].values) {
      Scalar{type, value}.store(pointerTo(address));
      address += bytesOf(type);
    }
  }
}

}  // namespace gridfuse
