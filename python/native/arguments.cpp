#include "python/native/arguments.hpp"

#include "python/native/errors.hpp"
#include "python/native/numpy.hpp"
#include "python/native/torch.hpp"

namespace gridfuse::python {
namespace {

// The language's limits. They also stop a list that contains itself.
constexpr int kMaxDepth = 200;
constexpr std::size_t kMaxItems = 1'000'000;

/// Starts using the array libraries that the caller has imported. True if there is a new one.
bool discoverLibraries() {
  const bool numPy = NumPy::known() == nullptr && isImported("numpy");
  const bool torch = Torch::known() == nullptr && isImported("torch");
  if (numPy) NumPy::get();
  if (torch) Torch::get();
  return numPy || torch;
}

gridfuse_value readInteger(PyObject* object) {
  int overflow = 0;
  const long long number = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow != 0) raise(GRIDFUSE_CALL_ERROR, "an integer argument does not fit in 64 bits");
  return gridfuse_int(number);
}

gridfuse_value readString(PyObject* object) {
  Py_ssize_t length = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object, &length);
  if (text == nullptr) throw PythonError();
  gridfuse_value value = gridfuse_string(text);
  value.count = static_cast<std::size_t>(length);
  return value;
}

/// `readArray` marks an array that it made from a NumPy scalar.
bool isScalar(const gridfuse_value& value) { return value.handle != nullptr; }

bool isSequence(PyObject* object) {
  return PyList_Check(object) || (PyTuple_Check(object) && !isView(object));
}

}  // namespace

Arguments::Arguments(const gridfuse_function* function, std::size_t count) : function_(function) {
  values_.reserve(count);
  arrays_.reserve(count);
}

bool Arguments::add(PyObject* object, PyObject* keyword) {
  const char* name = keyword != nullptr ? readString(keyword).as.text : nullptr;
  // Read in place: copying a value that was just written stalls the processor.
  gridfuse_value& value = values_.emplace_back();
  if (!read(object, value, 0)) return false;
  if (isScalar(value) && isAnnotatedAsNumber(name)) {
    arrays_.pop_back();
    if (!read(keep(Object::share(object).attribute("item")()), value, 0)) return false;
  }
  value.keyword = name;
  return true;
}

bool Arguments::isAnnotatedAsNumber(const char* keyword) const {
  const gridfuse_entry& entry = *gridfuse_describe(function_);
  for (std::size_t i = 0; i < entry.parameter_count; ++i) {
    const gridfuse_parameter& parameter = entry.parameters[i];
    if (keyword == nullptr && parameter.kind == GRIDFUSE_TUPLE) break;
    if (keyword != nullptr ? strcmp(keyword, parameter.name) == 0 : i + 1 == values_.size()) {
      return parameter.kind == GRIDFUSE_NUMBER;
    }
  }
  return false;
}

bool Arguments::setOut(PyObject* object) {
  if (object == Py_None) return true;
  const std::size_t first = arrays_.size();
  gridfuse_value tree;
  if (!read(object, tree, 0)) return false;
  addOut(tree);
  std::size_t next = first;
  for (const gridfuse_value& value : outValues_) {
    outArrays_.push_back(value.kind == GRIDFUSE_ARRAY ? arrays_[next++] : Array{nullptr, false});
  }
  arrays_.resize(first);
  return true;
}

void Arguments::addOut(const gridfuse_value& value) {
  if (value.kind == GRIDFUSE_TUPLE || value.kind == GRIDFUSE_LIST) {
    for (const gridfuse_value& item : std::span(value.as.items, value.count)) addOut(item);
    return;
  }
  // A NumPy scalar is read as a copy, which nobody would see written.
  if (value.kind != GRIDFUSE_NONE && (value.kind != GRIDFUSE_ARRAY || isScalar(value))) {
    raise(GRIDFUSE_CALL_ERROR, "out must be an array, or a tuple of arrays");
  }
  outValues_.push_back(value);
}

PyObject* Arguments::keep(Object object) { return kept_.emplace_back(std::move(object)).get(); }

bool Arguments::read(PyObject* object, gridfuse_value& value, int depth) {
  if (PyBool_Check(object)) {
    value = gridfuse_bool(static_cast<int>(object == Py_True));
  } else if (PyLong_CheckExact(object)) {
    value = readInteger(object);
  } else if (PyFloat_CheckExact(object)) {
    value = gridfuse_float(PyFloat_AsDouble(object));
  } else if (PyComplex_CheckExact(object)) {
    value = gridfuse_complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
  } else if (PyUnicode_CheckExact(object)) {
    value = readString(object);
  } else if (object == Py_None) {
    value = gridfuse_none();
  } else if (!readArray(object, value)) {
    if (isSequence(object)) return readItems(object, value, depth);
    return discoverLibraries() && readArray(object, value);
  }
  return true;
}

bool Arguments::readItems(PyObject* sequence, gridfuse_value& value, int depth) {
  // A list is copied because another thread may drop its items during the call.
  const bool isList = PyList_Check(sequence);
  PyObject* tuple = isList ? keep(Object(PyList_AsTuple(sequence))) : sequence;
  const auto count = static_cast<std::size_t>(PyTuple_Size(tuple));
  itemCount_ += count;
  if (depth >= kMaxDepth) raise(GRIDFUSE_CALL_ERROR, "an argument is nested over 200 deep");
  if (itemCount_ > kMaxItems) {
    raise(GRIDFUSE_CALL_ERROR, "the arguments have over 1,000,000 items; pass an array instead");
  }
  auto* items = memory().allocate_object<gridfuse_value>(count);
  for (std::size_t i = 0; i < count; ++i) {
    if (!read(PyTuple_GetItem(tuple, static_cast<Py_ssize_t>(i)), items[i], depth + 1))
      return false;
  }
  value = isList ? gridfuse_list(items, count) : gridfuse_tuple(items, count);
  return true;
}

bool Arguments::readArray(PyObject* object, gridfuse_value& value) {
  NumPy* numPy = NumPy::known();
  const Torch* torch = Torch::known();
  const bool isTensor = torch != nullptr && torch->isTensor(object);
  if (isTensor) {
    if (!hasTensor_ && torch->isRecording()) return false;
    hasTensor_ = true;
    const std::optional<gridfuse_value> tensor = torch->read(object, memory());
    if (!tensor) return false;
    value = *tensor;
    if (tensor->device.kind == GRIDFUSE_CUDA) tensorGpu_ = tensor->device.index;
  } else if (numPy != nullptr && numPy->isArray(object)) {
    if (!numPy->read(object, memory(), value)) return false;
  } else if (PyTuple_Check(object)) {
    if (!isView(object)) return false;
    value = readView(object, memory());
  } else if (numPy != nullptr && numPy->isScalar(object)) {
    hasScalar_ = true;
    if (!numPy->read(keep(numPy->arrayOf(object)), memory(), value)) return false;
    value.handle = object;
  } else {
    return false;
  }
  arrays_.push_back({object, isTensor});
  return true;
}

}  // namespace gridfuse::python
