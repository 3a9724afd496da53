#include "python/native/dlpack.hpp"

#include <algorithm>

#include "python/native/errors.hpp"

namespace gridfuse::python {
namespace {

template <class Managed>
constexpr const char* kCapsuleName = "dltensor";
template <>
constexpr const char* kCapsuleName<DLManagedTensorVersioned> = "dltensor_versioned";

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

/// Null if it is of the other kind, or a consumer has taken the tensor by renaming it.
template <class Managed>
Managed* managedIn(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
}

template <class Managed>
Object capsuleOf(Managed* tensor) {
  PyObject* capsule = PyCapsule_New(tensor, kCapsuleName<Managed>, [](PyObject* dying) {
    if (auto* unused = managedIn<Managed>(dying)) unused->deleter(unused);
  });
  if (capsule == nullptr) tensor->deleter(tensor);
  return Object(capsule);
}

DLManagedTensor* legacyTensorIn(PyObject* capsule) {
  void* tensor = PyCapsule_GetPointer(capsule, kCapsuleName<DLManagedTensor>);
  if (tensor == nullptr) throw PythonError();
  return static_cast<DLManagedTensor*>(tensor);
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
  const auto* tensor = managedIn<DLManagedTensorVersioned>(capsule);
  return tensor != nullptr && tensor->version.major == 1 ? tensor->dl_tensor
                                                         : legacyTensorIn(capsule)->dl_tensor;
}

bool isReadOnly(PyObject* capsule) {
  const auto* tensor = managedIn<DLManagedTensorVersioned>(capsule);
  return tensor != nullptr && (tensor->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
}

Object makeCapsule(gridfuse_value& array) {
  DLManagedTensor* tensor = nullptr;
  check(gridfuse_to_legacy_dlpack(&array, &tensor));
  return capsuleOf(tensor);
}

Object withVersion(PyObject* capsule) {
  OwnedValue array;
  check(gridfuse_from_legacy_dlpack(legacyTensorIn(capsule), &array.value));
  PyCapsule_SetName(capsule, "used_dltensor");
  DLManagedTensorVersioned* tensor = nullptr;
  check(gridfuse_to_dlpack(&array.value, &tensor));
  return capsuleOf(tensor);
}

}  // namespace gridfuse::python
