#pragma once

// The stable ABI, so that one build loads in every CPython from 3.11 on.
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

#include <new>
#include <utility>

namespace gridfuse::python {

/// Thrown once a Python exception is set.
struct PythonError {};

/// An owned reference.
class Object {
 public:
  Object() = default;
  /// Takes the new reference that a Python function returned, or throws if it failed.
  explicit Object(PyObject* object) : object_(object) {
    if (object == nullptr) throw PythonError();
  }
  static Object share(PyObject* object) {
    Object shared;
    Py_XINCREF(object);
    shared.object_ = object;
    return shared;
  }

  Object(const Object& other) : object_(other.object_) { Py_XINCREF(object_); }
  Object(Object&& other) noexcept : object_(other.release()) {}
  Object& operator=(Object other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Object() { Py_XDECREF(object_); }

  [[nodiscard]] PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }
  explicit operator bool() const { return object_ != nullptr; }

  [[nodiscard]] Object attribute(const char* name) const {
    return Object(PyObject_GetAttrString(object_, name));
  }
  template <typename... Objects>
  Object operator()(Objects*... arguments) const {
    return Object(PyObject_CallFunctionObjArgs(object_, arguments..., nullptr));
  }

 private:
  PyObject* object_ = nullptr;
};

inline Object importModule(const char* name) { return Object(PyImport_ImportModule(name)); }

inline bool isImported(const char* name) {
  PyObject* module = PyDict_GetItemString(PyImport_GetModuleDict(), name);
  return module != nullptr && module != Py_None;
}

/// A tuple whose i-th item is `item(i)`, a new reference.
template <typename Item>
Object makeTuple(Py_ssize_t count, const Item& item) {
  Object tuple(PyTuple_New(count));
  for (Py_ssize_t i = 0; i < count; ++i) PyTuple_SetItem(tuple.get(), i, Object(item(i)).release());
  return tuple;
}

/// While Python shuts down, it ends a daemon thread that asks for its lock by unwinding its stack,
/// which would abort the process here. So the thread sleeps instead, as it does from Python 3.14
/// on.
template <typename Body>
void sleepingIfEnded(const Body& body) {
  try {
    body();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

inline void restoreThread(PyThreadState* state) {
  sleepingIfEnded([&] { PyEval_RestoreThread(state); });
}

/// Runs `body` where no C++ exception may pass. False, with a Python exception set, if it failed.
template <typename Body>
bool attempt(const Body& body) noexcept {
  try {
    sleepingIfEnded(body);
    return true;
  } catch (const PythonError&) {
    return false;
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
    return false;
  }
}

/// Runs `body`, which gives an Object, where Python expects a new reference or null.
template <typename Body>
PyObject* guarded(const Body& body) noexcept {
  PyObject* result = nullptr;
  attempt([&] { result = body().release(); });
  return result;
}

/// `Body(argument)` as a function of a module.
template <Object (*Body)(PyObject*)>
PyObject* moduleFunction(PyObject* /*module*/, PyObject* argument) {
  return guarded([&] { return Body(argument); });
}

template <typename... Targets>
void parse(PyObject* tuple, const char* format, Targets... targets) {
  if (PyArg_ParseTuple(tuple, format, targets...) == 0) throw PythonError();
}

/// Sets the current Python exception aside for as long as it lives.
class SavedError {
 public:
  SavedError() { PyErr_Fetch(&type_, &value_, &traceback_); }
  SavedError(const SavedError&) = delete;
  SavedError& operator=(const SavedError&) = delete;
  ~SavedError() {
    if (type_ != nullptr) PyErr_Restore(type_, value_, traceback_);
  }

 private:
  PyObject* type_ = nullptr;
  PyObject* value_ = nullptr;
  PyObject* traceback_ = nullptr;
};

/// Lets other threads run Python during `body`, which must not throw.
template <typename Body>
auto withoutLock(const Body& body) {
  PyThreadState* state = PyEval_SaveThread();
  const auto result = body();
  restoreThread(state);
  return result;
}

}  // namespace gridfuse::python
