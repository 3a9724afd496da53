#pragma once

#include "gridfuse/detail/dlpack.h"
#include "python/native/array.hpp"

namespace gridfuse::python {

/// The table behind a type's `__dlpack_c_exchange_api__`, as in DLPack 1.3. Each function gives 0,
/// or -1 with a Python exception set.
struct ExchangeApi {
  DLPackVersion version;
  const ExchangeApi* previous;
  void* allocate;
  void* exportOwned;
  void* import;
  int (*exportBorrowed)(void* object, DLTensor* tensor);  ///< may be null
  int (*currentStream)(std::int32_t deviceType, std::int32_t device, void** stream);
};

/// Null if the type has no table that this version can use.
const ExchangeApi* exchangeApiOf(PyObject* type);

/// Borrows the data and copies the sizes. Nothing if the language lacks its type or device.
std::optional<gridfuse_value> readTensor(const DLTensor& tensor, Memory memory);

/// The tensor in a capsule, which still owns it.
const DLTensor& tensorIn(PyObject* capsule);
bool isReadOnly(PyObject* capsule);

/// Moves an array into a capsule of the kind that every consumer takes.
Object makeCapsule(gridfuse_value& array);
/// Moves that into one of DLPack 1, from which NumPy makes an array that can be written.
Object withVersion(PyObject* capsule);

}  // namespace gridfuse::python
