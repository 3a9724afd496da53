#include "python/native/torch.hpp"

#include <algorithm>

#include "python/native/errors.hpp"

namespace gridfuse::python {

Torch& Torch::get() {
  // Never destroyed: Python may be gone by the time statics are.
  if (instance_ == nullptr) instance_ = new Torch();
  return *instance_;
}

Torch::Torch() {
  const Object torch = importModule("torch");
  core_ = torch.attribute("_C");
  tensorType_ = torch.attribute("Tensor");
  parameterType_ = torch.attribute("nn").attribute("Parameter");
  exchange_ = exchangeApiOf(tensorType_.get());
  requiresGrad_ = Object(PyUnicode_InternFromString("requires_grad"));
  isNegative_ = tensorType_.attribute("is_neg");
  isConjugate_ = tensorType_.attribute("is_conj");
  isGradEnabled_ = torch.attribute("is_grad_enabled");
  if (PyObject_HasAttrString(torch.attribute("jit").get(), "trace") != 0) {
    isTracing_ = core_.attribute("_is_tracing");
  }
  forwardMode_ = importModule("torch.autograd.forward_ad").attribute("__dict__");
  currentLevel_ = Object(PyUnicode_InternFromString("_current_level"));
  toCapsule_ = core_.attribute("_to_dlpack");
  fromCapsule_ = core_.attribute("_from_dlpack");
  incrementVersion_ = core_.attribute("_increment_version");

  // What Inductor's generated code calls: they skip the argument parser and the dispatcher. The
  // exchange table's allocator is slower, and `record_stream` ignores the tensors made from it.
  const Object guards = core_.attribute("_dynamo").attribute("guards");
  emptyOnHost_ = guards.attribute("_empty_strided_cpu");
  emptyOnCurrentGpu_ = guards.attribute("_empty_strided_cuda");

  const Object names = importModule("gridfuse._arrays").attribute("TYPE_NAMES");
  for (int type = 0; type < kTypeCount; ++type) {
    const Object name(
        PyMapping_GetItemString(names.get(), gridfuse_type_name(static_cast<gridfuse_type>(type))));
    types_[type] = Object(PyObject_GetAttr(torch.get(), name.get()));
  }
}

std::optional<gridfuse_value> Torch::view(PyObject* tensor, Memory memory) const {
  if (exchange_ != nullptr) {
    DLTensor borrowed;
    if (exchange_->exportBorrowed(tensor, &borrowed) == 0) return readTensor(borrowed, memory);
  } else if (PyObject* capsule = PyObject_CallFunctionObjArgs(toCapsule_.get(), tensor, nullptr)) {
    const Object owner(capsule);
    return readTensor(tensorIn(capsule), memory);
  }
  PyErr_Clear();  // sparse, meta and the like, which the general path explains
  return std::nullopt;
}

std::optional<gridfuse_value> Torch::read(PyObject* tensor, Memory memory) const {
  if (Object(PyObject_GetAttr(tensor, requiresGrad_.get())).get() == Py_True &&
      isGradEnabled_().get() == Py_True) {
    return std::nullopt;
  }
  if (isNegative_(tensor).get() == Py_True) return std::nullopt;
  auto array = view(tensor, memory);
  if (array && array->type >= GRIDFUSE_C64 && isConjugate_(tensor).get() == Py_True)
    return std::nullopt;
  // Autograd's zero tensors, and freed storage, have sizes but no memory.
  if (array && array->data == nullptr && bytesOf(*array) != 0) return std::nullopt;
  return array;
}

bool Torch::isRecording() const {
  PyObject* level = PyDict_GetItemWithError(forwardMode_.get(), currentLevel_.get());
  return (level != nullptr && PyLong_AsLong(level) >= 0) ||
         (isTracing_ && isTracing_().get() == Py_True);
}

gridfuse_stream Torch::currentStream(int gpu) const {
  if (exchange_ == nullptr) {
    const Object index(PyLong_FromLong(gpu));
    return PyLong_AsVoidPtr(core_.attribute("_cuda_getCurrentRawStream")(index.get()).get());
  }
  gridfuse_stream stream = nullptr;
  if (exchange_->currentStream(kDLCUDA, gpu, &stream) != 0) throw PythonError();
  return stream;
}

Object Torch::wrapBlock(gridfuse_value& result) const {
  OwnedValue block;
  check(gridfuse_allocate(result.type, result.rank, result.shape, gridfuse_cpu(), nullptr,
                          &block.value));
  result.data = block.value.data;
  const Object capsule = makeCapsule(block.value);
  // The block is row-major, and the result dense in its own order.
  std::copy_n(result.strides, result.rank, tensorIn(capsule.get()).strides);
  return fromCapsule_(capsule.get());
}

Object Torch::allocate(gridfuse_value& result) const {
  const bool onHost = result.device.kind == GRIDFUSE_CPU;
  if (onHost && bytesOf(result) >= kLargeResultBytes) return wrapBlock(result);

  const Object shape = makeIntegers(result.shape, result.rank);
  const Object strides = makeIntegers(result.strides, result.rank);
  PyObject* type = types_[result.type].get();
  std::array<std::int64_t, 4 * GRIDFUSE_MAX_RANK> buffer;
  std::pmr::monotonic_buffer_resource memory(buffer.data(), sizeof buffer);

  Object tensor = (onHost ? emptyOnHost_ : emptyOnCurrentGpu_)(shape.get(), strides.get(), type);
  auto made = view(tensor.get(), &memory);
  if (made && !onHost && made->device.index != result.device.index) {
    const Object gpu(PyLong_FromLong(result.device.index));
    const Object emptyOnGpu = importModule("gridfuse._torch").attribute("empty_on_gpu");
    tensor = emptyOnGpu(shape.get(), strides.get(), type, gpu.get());
    made = view(tensor.get(), &memory);
  }
  if (!made) raise(GRIDFUSE_CALL_ERROR, "this PyTorch cannot share a result of this type");
  result.data = made->data;
  return tensor;
}

void Torch::bumpVersion(PyObject* tensor) const {
  incrementVersion_(Object(PyTuple_Pack(1, tensor)).get());
}

}  // namespace gridfuse::python
