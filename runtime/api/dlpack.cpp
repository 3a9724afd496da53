#include "gridfuse/detail/dlpack.h"

#include <algorithm>
#include <memory>

#include "runtime/api/guard.hpp"
#include "runtime/arrays/values.hpp"
#include "runtime/reject.hpp"

using namespace gridfuse;

namespace {

DLDataType dataTypeOf(Type type) {
  const std::uint8_t code = type == Type::Bool   ? kDLBool
                            : type == Type::BF16 ? kDLBfloat
                            : isComplex(type)    ? kDLComplex
                            : isFloat(type)      ? kDLFloat
                            : isSigned(type)     ? kDLInt
                                                 : kDLUInt;
  return {code, static_cast<std::uint8_t>(8 * bytesOf(type)), 1};
}

gridfuse_type typeOf(DLDataType given) {
  for (int type = 0; type < kTypeCount; ++type) {
    const DLDataType own = dataTypeOf(static_cast<Type>(type));
    if (own.code == given.code && own.bits == given.bits && given.lanes == 1) {
      return static_cast<gridfuse_type>(type);
    }
  }
  reject(ErrorKind::Call, "unsupported DLPack type: code {}, {} bits, {} lanes", given.code,
         given.bits, given.lanes);
}

gridfuse_device deviceOf(DLDevice given) {
  if (given.device_type == kDLCPU || given.device_type == kDLCUDAHost) return gridfuse_cpu();
  if (given.device_type != kDLCUDA && given.device_type != kDLCUDAManaged) {
    reject(ErrorKind::Call, "unsupported DLPack device type {}", given.device_type);
  }
  return gridfuse_cuda(given.device_id);
}

template <class Managed>
gridfuse_value importTensor(Managed& managed) {
  struct Owner : gridfuse_owner {
    Managed* managed;
    gf::Value view;
  };
  const auto release = [](gridfuse_owner* base) {
    const std::unique_ptr<Owner> self(static_cast<Owner*>(base));
    if (self->managed->deleter != nullptr) self->managed->deleter(self->managed);
  };
  const DLTensor& tensor = managed.dl_tensor;
  Workspace workspace;
  gf::Value view = makeView(Array::of(
      gridfuse_array(pointerTo(addressOf(tensor.data) + tensor.byte_offset), typeOf(tensor.dtype),
                     tensor.ndim, tensor.shape, tensor.strides, deviceOf(tensor.device)),
      workspace));
  gridfuse_value value = view.get();
  value.owner = new Owner{{release}, &managed, std::move(view)};
  return value;
}

template <class Managed>
Managed* exportArray(gridfuse_value& value) {
  struct Exported {
    Managed managed;
    gf::Value view, owned;
  };
  Workspace workspace;
  const Array array = Array::of(value, workspace);
  auto* exported = new Exported{{}, makeView(array), {}};
  const gridfuse_value& view = exported->view.get();
  Managed& managed = exported->managed;
  managed.dl_tensor = {array.count == 0 ? nullptr : view.data,
                       {isGpu(array.device) ? kDLCUDA : kDLCPU, array.device.index},
                       array.rank,
                       dataTypeOf(array.type),
                       const_cast<std::int64_t*>(view.shape),
                       const_cast<std::int64_t*>(view.strides),
                       0};
  managed.manager_ctx = exported;
  managed.deleter = [](Managed* self) { delete static_cast<Exported*>(self->manager_ctx); };
  exported->owned = gf::Value(std::exchange(value, gridfuse_none()));
  return &managed;
}

bool isReadOnly(const gridfuse_value& value) { return (value.flags & GRIDFUSE_READ_ONLY) != 0; }

}  // namespace

gridfuse_status gridfuse_from_dlpack(DLManagedTensorVersioned* tensor, gridfuse_value* array) {
  return guarded([&] {
    required(array, "array") = gridfuse_none();
    if (required(tensor, "tensor").version.major != 1) {
      reject(ErrorKind::Call, "unsupported DLPack version {}", tensor->version.major);
    }
    *array = importTensor(*tensor);
    if ((tensor->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0) array->flags |= GRIDFUSE_READ_ONLY;
  });
}

gridfuse_status gridfuse_to_dlpack(gridfuse_value* array, DLManagedTensorVersioned** tensor) {
  return guarded([&] {
    required(tensor, "tensor") = nullptr;
    const bool wasReadOnly = isReadOnly(required(array, "array"));
    *tensor = exportArray<DLManagedTensorVersioned>(*array);
    (*tensor)->version = {1, 0};
    if (wasReadOnly) (*tensor)->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  });
}

gridfuse_status gridfuse_from_legacy_dlpack(DLManagedTensor* tensor, gridfuse_value* array) {
  return guarded([&] {
    required(array, "array") = gridfuse_none();
    *array = importTensor(required(tensor, "tensor"));
  });
}

gridfuse_status gridfuse_to_legacy_dlpack(gridfuse_value* array, DLManagedTensor** tensor) {
  return guarded([&] {
    required(tensor, "tensor") = nullptr;
    if (isReadOnly(required(array, "array"))) {
      reject(ErrorKind::Call, "DLPack before 1.0 cannot hold a read-only array");
    }
    *tensor = exportArray<DLManagedTensor>(*array);
  });
}
