#include "python/native/dlpack.hpp"

#include <algorithm>

#include "python/native/errors.hpp"

namespace gridfuse::python {
namespace {

constexpr const char* kCapsuleName = "dltensor";

std::optional<gridfuse_type> typeOf(DLDataType type) {
  struct Row {
    int code;
    int bits;
    gridfuse_type type;
  };
  static constexpr Row kRows[] = {{kDLFloat, 32, GRIDFUSE_F32},    {kDLFloat, 64, GRIDFUSE_F64},
                                  {kDLFloat, 16, GRIDFUSE_F16},    {kDLBfloat, 16, GRIDFUSE_BF16},
                                  {kDLInt, 64, GRIDFUSE_I64},      {kDLInt, 32, GRIDFUSE_I32},
                                  {kDLInt, 16, GRIDFUSE_I16},      {kDLInt, 8, GRIDFUSE_I8},
                                  {kDLUInt, 64, GRIDFUSE_U64},     {kDLUInt, 32, GRIDFUSE_U32},
                                  {kDLUInt, 16, GRIDFUSE_U16},     {kDLUInt, 8, GRIDFUSE_U8},
                                  {kDLBool, 8, GRIDFUSE_BOOL},     {kDLComplex, 64, GRIDFUSE_C64},
                                  {kDLComplex, 128, GRIDFUSE_C128}};
  for (const Row& row : kRows) {
    if (type.code == row.code && type.bits == row.bits && type.lanes == 1) return row.type;
  }
  return std::nullopt;
}

std::optional<gridfuse_device> deviceOf(DLDevice device) {
  const auto kind = device.device_type;
  if (kind == kDLCPU || kind == kDLCUDAHost) return gridfuse_cpu();
  if (kind == kDLCUDA || kind == kDLCUDAManaged) return gridfuse_cuda(device.device_id);
  return std::nullopt;
}

void destroyCapsule(PyObject* capsule) {
  // A consumer takes the tensor by renaming the capsule.
  if (PyCapsule_IsValid(capsule, kCapsuleName) == 0) return;
  auto* tensor = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kCapsuleName));
  tensor->deleter(tensor);
}

}  // namespace

const ExchangeApi* exchangeApiOf(PyObject* type) {
  constexpr const char* kAttribute = "__dlpack_c_exchange_api__";
  constexpr const char* kName = "dlpack_exchange_api";
  if (PyObject_HasAttrString(type, kAttribute) == 0) return nullptr;
  const Object capsule = Object::share(type).attribute(kAttribute);
  if (PyCapsule_IsValid(capsule.get(), kName) == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.get(), kName));
  while (api != nullptr && api->version.major != 1) api = api->previous;
  return api != nullptr && api->exportBorrowed != nullptr ? api : nullptr;
}

std::optional<gridfuse_value> readTensor(const DLTensor& tensor, Memory memory) {
  const auto type = typeOf(tensor.dtype);
  const auto device = deviceOf(tensor.device);
  if (!type || !device) return std::nullopt;
  auto* shape = memory.allocate_object<std::int64_t>(2 * static_cast<std::size_t>(tensor.ndim));
  std::int64_t* strides = std::copy_n(tensor.shape, tensor.ndim, shape);
  std::int64_t rowMajor = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    strides[axis] = tensor.strides != nullptr ? tensor.strides[axis] : rowMajor;
    if (tensor.strides == nullptr) rowMajor *= shape[axis];
  }
  return gridfuse_array(static_cast<char*>(tensor.data) + tensor.byte_offset, *type, tensor.ndim,
                        shape, strides, *device);
}

const DLTensor& tensorIn(PyObject* capsule) {
  const auto* tensor = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kCapsuleName));
  if (tensor == nullptr) throw PythonError();
  return tensor->dl_tensor;
}

Object makeCapsule(gridfuse_value& array) {
  DLManagedTensor* tensor = nullptr;
  check(gridfuse_to_legacy_dlpack(&array, &tensor));
  PyObject* capsule = PyCapsule_New(tensor, kCapsuleName, destroyCapsule);
  if (capsule == nullptr) tensor->deleter(tensor);
  return Object(capsule);
}

}  // namespace gridfuse::python
