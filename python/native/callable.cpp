#include "python/native/callable.hpp"

#include <structmember.h>

#include <array>
#include <string_view>

#include "python/native/call.hpp"
#include "python/native/errors.hpp"
#include "python/native/program.hpp"

namespace gridfuse::python {
namespace {

// Vectorcall joined the stable ABI in 3.12, exactly as 3.11 has it.
constexpr unsigned long kHasVectorcall = 1UL << 11;
constexpr std::size_t kArgumentsOffsetFlag = std::size_t{1} << 63;
using Vectorcall = PyObject* (*)(PyObject*, PyObject* const*, std::size_t, PyObject*);

struct Callable {
  PyObject head;
  Vectorcall vectorcall;
  PyObject* handle;  ///< null until one is installed
  gridfuse_function* function;
  bool takesOut;      ///< `out` is one of the function's own parameters
  bool wantsNumbers;  ///< it uses a NumPy scalar as a number, and Python finds which
  /// For `jit`, a tuple of (owner, name, value): the handle is stale unless all of them still hold.
  PyObject* bindings;
  PyObject* condition;  ///< None, or a callable that must also give True
};

Callable& callableOf(PyObject* self) { return *reinterpret_cast<Callable*>(self); }

/// A dictionary that lacks the name is bound to NotImplemented.
bool stillBound(PyObject* binding) {
  PyObject* owner = PyTuple_GetItem(binding, 0);
  PyObject* name = PyTuple_GetItem(binding, 1);
  PyObject* expected = PyTuple_GetItem(binding, 2);
  if (PyDict_CheckExact(owner)) {
    PyObject* found = PyDict_GetItemWithError(owner, name);
    return (found != nullptr ? found : Py_NotImplemented) == expected;
  }
  PyObject* found = PyObject_GetAttr(owner, name);
  if (found == nullptr) PyErr_Clear();
  const bool same = found == expected;
  Py_XDECREF(found);
  return same;
}

bool isCurrent(const Callable& callable) {
  if (callable.handle == nullptr) return false;
  if (callable.bindings == nullptr) return true;
  const Object bindings = Object::share(callable.bindings);
  const Object condition = Object::share(callable.condition);
  for (Py_ssize_t i = PyTuple_Size(bindings.get()); i-- > 0;) {
    if (!stillBound(PyTuple_GetItem(bindings.get(), i))) return false;
  }
  return condition.get() == Py_None || condition().get() == Py_True;
}

/// Nothing if the call needs Python.
Object callDirectly(PyObject* self, std::span<PyObject* const> objects, std::size_t positional,
                    PyObject* keywords) {
  Callable& callable = callableOf(self);
  if (!isCurrent(callable)) return {};
  const Object handle = Object::share(callable.handle);  // another thread may replace it
  gridfuse_function* function = callable.function;
  Arguments arguments(function, objects.size());
  for (std::size_t i = 0; i < objects.size(); ++i) {
    PyObject* keyword = i < positional
                            ? nullptr
                            : PyTuple_GetItem(keywords, static_cast<Py_ssize_t>(i - positional));
    const bool isOut = keyword != nullptr && !callable.takesOut &&
                       PyUnicode_CompareWithASCIIString(keyword, "out") == 0;
    if (!(isOut ? arguments.setOut(objects[i]) : arguments.add(objects[i], keyword))) return {};
  }
  if (arguments.hasScalar() && callable.wantsNumbers) return {};
  Call call(self, function, arguments);
  try {
    return call.run();
  } catch (const PythonError&) {
    if (!arguments.hasScalar() || call.status() != GRIDFUSE_COMPILE_ERROR) throw;
    PyErr_Clear();
    callable.wantsNumbers = true;
    return {};
  }
}

Object callThroughPython(PyObject* self, std::span<PyObject* const> objects, std::size_t positional,
                         PyObject* keywords) {
  const Object tuple = makeTuple(static_cast<Py_ssize_t>(positional),
                                 [&](Py_ssize_t i) { return Object::share(objects[i]); });
  const Object dictionary(PyDict_New());
  for (std::size_t i = positional; i < objects.size(); ++i) {
    PyObject* keyword = PyTuple_GetItem(keywords, static_cast<Py_ssize_t>(i - positional));
    if (PyDict_SetItem(dictionary.get(), keyword, objects[i]) != 0) throw PythonError();
  }
  const auto call = reinterpret_cast<ternaryfunc>(PyType_GetSlot(Py_TYPE(self), Py_tp_call));
  return Object(call(self, tuple.get(), dictionary.get()));
}

PyObject* vectorcall(PyObject* self, PyObject* const* items, std::size_t count,
                     PyObject* keywords) {
  return guarded([&] {
    const std::size_t positional = count & ~kArgumentsOffsetFlag;
    const std::span objects(items, positional + (keywords != nullptr ? PyTuple_Size(keywords) : 0));
    if (Object result = callDirectly(self, objects, positional, keywords)) return result;
    return callThroughPython(self, objects, positional, keywords);
  });
}

int clear(PyObject* self) {
  Callable& callable = callableOf(self);
  Py_CLEAR(callable.handle);
  Py_CLEAR(callable.bindings);
  Py_CLEAR(callable.condition);
  return 0;
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(callableOf(self).bindings);
  Py_VISIT(callableOf(self).condition);
  return 0;
}

void deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  clear(self);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(type);
}

Object install(PyObject* self, PyObject* arguments) {
  PyObject* handle = nullptr;
  PyObject* bindings = nullptr;
  PyObject* condition = Py_None;
  parse(arguments, "O|O!O", &handle, &PyTuple_Type, &bindings, &condition);
  gridfuse_function* function = functionIn(handle);
  Callable& callable = callableOf(self);
  // The old objects go last: dropping one can run Python, and so another thread's call.
  const std::array old = {Object::share(callable.handle), Object::share(callable.bindings),
                          Object::share(callable.condition)};
  clear(self);
  callable.vectorcall = vectorcall;
  callable.function = function;
  callable.handle = Object::share(handle).release();
  callable.bindings = Object::share(bindings).release();
  callable.condition = Object::share(condition).release();
  const gridfuse_entry& entry = *gridfuse_describe(function);
  callable.takesOut = callable.wantsNumbers = false;
  for (const gridfuse_parameter& parameter : std::span(entry.parameters, entry.parameter_count)) {
    callable.takesOut |= std::string_view(parameter.name) == "out";
  }
  return Object::share(Py_None);
}

Object isCurrentMethod(PyObject* self, PyObject* /*unused*/) {
  return Object(PyBool_FromLong(static_cast<long>(isCurrent(callableOf(self)))));
}

/// Does `action` with values that Python has made plain.
Object invoke(PyObject* self, PyObject* tuple) {
  const char* action = nullptr;
  PyObject* values = nullptr;
  PyObject* keywords = nullptr;
  PyObject* out = Py_None;
  unsigned long long stream = 0;
  const char* detail = "text";
  parse(tuple, "sO!O!|OKs", &action, &PyTuple_Type, &values, &PyTuple_Type, &keywords, &out,
        &stream, &detail);
  const Object handle = Object::share(callableOf(self).handle);
  Arguments arguments(functionIn(handle.get()), PyTuple_Size(values));
  bool plain = true;
  for (Py_ssize_t i = 0; plain && i < PyTuple_Size(values); ++i) {
    const Object keyword(PySequence_GetItem(keywords, i));
    plain = arguments.add(PyTuple_GetItem(values, i),
                          keyword.get() == Py_None ? nullptr : keyword.get());
  }
  if (!plain || !arguments.setOut(out)) {
    raise(GRIDFUSE_CALL_ERROR, "an argument's elements cannot be read from memory", self);
  }
  Call call(self, functionIn(handle.get()), arguments, reinterpret_cast<gridfuse_stream>(stream));
  if (std::string_view(action) == "shapes") return call.shapes();
  if (std::string_view(action) == "explain") return call.explain(detail);
  if (std::string_view(action) == "partition") return call.partition(detail);
  if (std::string_view(action) == "bench") return call.bench(programOf(handle.get()));
  return call.run();
}

template <Object (*Body)(PyObject*, PyObject*)>
PyObject* method(PyObject* self, PyObject* arguments) {
  return guarded([&] { return Body(self, arguments); });
}

}  // namespace

Object makeCallableType() {
  static std::array<PyMethodDef, 4> methods = {
      {{"_install", method<install>, METH_VARARGS, nullptr},
       {"_is_current", method<isCurrentMethod>, METH_NOARGS, nullptr},
       {"_invoke", method<invoke>, METH_VARARGS, nullptr}}};
  std::array<PyType_Slot, 5> slots = {{{Py_tp_methods, methods.data()},
                                       {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                                       {Py_tp_clear, reinterpret_cast<void*>(clear)},
                                       {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)}}};
  PyType_Spec spec = {"gridfuse._native.Callable", sizeof(Callable), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots.data()};
  return Object(PyType_FromSpec(&spec));
}

Object withFastCalls(PyObject* base) {
  static std::array<PyMemberDef, 2> members = {
      {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Callable, vectorcall), READONLY, nullptr}}};
  std::array<PyType_Slot, 2> slots = {{{Py_tp_members, members.data()}}};
  PyType_Spec spec = {"gridfuse.Function", 0, 0, Py_TPFLAGS_DEFAULT | kHasVectorcall, slots.data()};
  return Object(PyType_FromSpecWithBases(&spec, base));
}

}  // namespace gridfuse::python
