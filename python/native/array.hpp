#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>

#include "gridfuse/gridfuse.h"
#include "python/native/python.hpp"

namespace gridfuse::python {

/// Memory that lasts for one call.
using Memory = std::pmr::polymorphic_allocator<>;

inline constexpr int kTypeCount = GRIDFUSE_C128 + 1;

/// A host result of this size or more takes one of the library's cached blocks, because malloc
/// would map fresh pages for it, and each would fault.
inline constexpr std::size_t kLargeResultBytes = 128 << 10;

/// Of a dense array; SIZE_MAX if there are too many to count.
std::size_t bytesOf(const gridfuse_value& array);

/// A value from the library, released with this object.
struct OwnedValue {
  OwnedValue() = default;
  OwnedValue(const OwnedValue&) = delete;
  OwnedValue& operator=(const OwnedValue&) = delete;
  ~OwnedValue() { gridfuse_release(&value); }

  gridfuse_value value = gridfuse_none();
};

Object makeIntegers(const std::int64_t* integers, int count);
std::span<std::int64_t> readIntegers(PyObject* tuple, Memory memory);

/// gridfuse._arrays.View describes an array by its address, for libraries that are read in Python.
bool isView(PyObject* object);
gridfuse_value readView(PyObject* view, Memory memory);
Object makeView(const gridfuse_value& array, PyObject* owner);

}  // namespace gridfuse::python
