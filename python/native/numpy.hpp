#pragma once

#include <array>

#include "python/native/array.hpp"

namespace gridfuse::python {

/// NumPy through its C API table, which has kept these entries since NumPy 1.7. Reading the table
/// at run time costs a tenth of the buffer protocol, and the build needs no NumPy headers.
class NumPy {
 public:
  /// Imports NumPy if nothing has yet.
  static NumPy& get();
  /// Null until `get` has run.
  static NumPy* known() { return instance_; }

  /// Subclasses are not arrays here: they may mean more than their elements.
  [[nodiscard]] bool isArray(PyObject* object) const { return Py_TYPE(object) == arrayType_; }
  [[nodiscard]] bool isScalar(PyObject* object) const;
  [[nodiscard]] Object arrayOf(PyObject* scalar) const;

  /// False if the array is byte-swapped, unaligned or of a type that the language lacks.
  bool read(PyObject* array, Memory memory, gridfuse_value& value);
  /// Makes an array with the type, shape and strides of `result`, and sets its `data`.
  Object allocate(gridfuse_value& result);

 private:
  NumPy();
  PyObject* descriptorOf(gridfuse_type type);

  static inline NumPy* instance_ = nullptr;
  void** table_ = nullptr;
  PyTypeObject* arrayType_ = nullptr;
  std::array<Object, kTypeCount> descriptors_;
};

}  // namespace gridfuse::python
