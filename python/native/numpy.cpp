#include "python/native/numpy.hpp"

#include <bit>

#include "python/native/dlpack.hpp"
#include "python/native/errors.hpp"

namespace gridfuse::python {
namespace {

// The leading fields of PyArray_Descr and PyArrayObject_fields.
struct Descriptor {
  PyObject head;
  PyTypeObject* scalarType;
  char kind;
  char character;
  char byteOrder;
  char unused;
  int number;
};

struct Array {
  PyObject head;
  char* data;
  int rank;
  std::int64_t* shape;
  std::int64_t* byteStrides;
  PyObject* base;
  Descriptor* descriptor;
  unsigned flags;
};

constexpr unsigned kAligned = 0x100;
constexpr unsigned kWriteable = 0x400;

// Positions in the table.
constexpr int kArrayType = 2;
constexpr int kScalarType = 10;
constexpr int kDescriptorFromNumber = 45;
constexpr int kFromScalar = 61;
constexpr int kNewFromDescriptor = 94;
constexpr int kSetBase = 282;

/// NumPy's type numbers on a system whose `long` has 64 bits; it has two for each such integer.
constexpr std::pair<int, gridfuse_type> kNumbers[] = {
    {11, GRIDFUSE_F32}, {12, GRIDFUSE_F64}, {7, GRIDFUSE_I64},  {5, GRIDFUSE_I32},
    {2, GRIDFUSE_U8},   {0, GRIDFUSE_BOOL}, {1, GRIDFUSE_I8},   {3, GRIDFUSE_I16},
    {4, GRIDFUSE_U16},  {6, GRIDFUSE_U32},  {8, GRIDFUSE_U64},  {23, GRIDFUSE_F16},
    {9, GRIDFUSE_I64},  {10, GRIDFUSE_U64}, {14, GRIDFUSE_C64}, {15, GRIDFUSE_C128}};

template <typename Signature>
Signature* entry(void** table, int position) {
  return reinterpret_cast<Signature*>(table[position]);
}

}  // namespace

NumPy& NumPy::get() {
  // Never destroyed: Python may be gone by the time statics are.
  if (instance_ == nullptr) instance_ = new NumPy();
  return *instance_;
}

NumPy::NumPy() {
  importModule("numpy");
  const Object capsule = importModule("numpy._core._multiarray_umath").attribute("_ARRAY_API");
  table_ = static_cast<void**>(PyCapsule_GetPointer(capsule.get(), nullptr));
  if (table_ == nullptr) throw PythonError();
  arrayType_ = static_cast<PyTypeObject*>(table_[kArrayType]);
  for (const auto& [number, type] : kNumbers) {
    if (descriptors_[type]) continue;
    descriptors_[type] = Object(entry<PyObject*(int)>(table_, kDescriptorFromNumber)(number));
  }
}

bool NumPy::isScalar(PyObject* object) const {
  return PyObject_TypeCheck(object, static_cast<PyTypeObject*>(table_[kScalarType])) != 0;
}

Object NumPy::arrayOf(PyObject* scalar) const {
  return Object(entry<PyObject*(PyObject*, void*)>(table_, kFromScalar)(scalar, nullptr));
}

PyObject* NumPy::descriptorOf(gridfuse_type type) {
  if (!descriptors_[type]) {
    descriptors_[type] = importModule("gridfuse._numpy").attribute("bfloat16")();
  }
  return descriptors_[type].get();
}

bool NumPy::read(PyObject* object, Memory memory, gridfuse_value& value) {
  const auto& array = *reinterpret_cast<const Array*>(object);
  if ((array.flags & kAligned) == 0 || array.descriptor->byteOrder == '>') return false;
  const auto type = [&]() -> std::optional<gridfuse_type> {
    for (const auto& [number, candidate] : kNumbers) {
      if (array.descriptor->number == number) return candidate;
    }
    if (!isImported("ml_dtypes")) return std::nullopt;
    const auto* bfloat = reinterpret_cast<const Descriptor*>(descriptorOf(GRIDFUSE_BF16));
    if (array.descriptor->number == bfloat->number) return GRIDFUSE_BF16;
    return std::nullopt;
  }();
  if (!type) return false;

  // The sizes are copied because another thread may reshape the array during the call.
  auto* shape = memory.allocate_object<std::int64_t>(2 * static_cast<std::size_t>(array.rank));
  std::int64_t* strides = shape + array.rank;
  const int shift = std::countr_zero(gridfuse_type_bytes(*type));
  for (int axis = 0; axis < array.rank; ++axis) {
    shape[axis] = array.shape[axis];
    strides[axis] = array.byteStrides[axis] >> shift;
    // A complex array counts as aligned if its parts are.
    if (strides[axis] << shift != array.byteStrides[axis] && shape[axis] > 1) return false;
  }
  value = gridfuse_array(array.data, *type, array.rank, shape, strides, gridfuse_cpu());
  if ((array.flags & kWriteable) == 0) value.flags = GRIDFUSE_READ_ONLY;
  return true;
}

Object NumPy::allocate(gridfuse_value& result) {
  std::array<std::int64_t, GRIDFUSE_MAX_RANK> byteStrides;
  const auto elementBytes = static_cast<std::int64_t>(gridfuse_type_bytes(result.type));
  for (int axis = 0; axis < result.rank; ++axis) {
    byteStrides[axis] = result.strides[axis] * elementBytes;
  }
  Object block;
  void* data = nullptr;
  if (bytesOf(result) >= kLargeResultBytes) {
    OwnedValue owned;
    check(gridfuse_allocate(result.type, result.rank, result.shape, gridfuse_cpu(), nullptr,
                            &owned.value));
    data = owned.value.data;
    block = makeCapsule(owned.value);
  }
  const auto create =
      entry<PyObject*(PyTypeObject*, PyObject*, int, const std::int64_t*, const std::int64_t*,
                      void*, unsigned, PyObject*)>(table_, kNewFromDescriptor);
  Object array(create(arrayType_, Object::share(descriptorOf(result.type)).release(), result.rank,
                      result.shape, byteStrides.data(), data, block ? kWriteable : 0, nullptr));
  if (block &&
      entry<int(PyObject*, PyObject*)>(table_, kSetBase)(array.get(), block.release()) != 0) {
    throw PythonError();
  }
  result.data = reinterpret_cast<const Array*>(array.get())->data;
  return array;
}

}  // namespace gridfuse::python
