// gridfuse._native. Its interface is described in gridfuse/_native.pyi.

#include <array>

#include "python/native/callable.hpp"
#include "python/native/dlpack.hpp"
#include "python/native/errors.hpp"
#include "python/native/program.hpp"

namespace gridfuse::python {
namespace {

Object stats(PyObject* /*unused*/) {
  const gridfuse_counters counters = gridfuse_stats();
  return Object(Py_BuildValue("{sLsLsL}", "compiles", counters.compiles, "launches",
                              counters.launches, "scratch_bytes", counters.scratch_bytes));
}

Object viewOf(PyObject* capsule) {
  std::pmr::monotonic_buffer_resource memory;
  const auto array = readTensor(tensorIn(capsule), &memory);
  return array ? makeView(*array, capsule) : Object::share(Py_None);
}

Object holdsReadOnly(PyObject* capsule) {
  return Object(PyBool_FromLong(isReadOnly(capsule) ? 1 : 0));
}

Object allocate(PyObject* view) {
  std::pmr::monotonic_buffer_resource memory;
  const gridfuse_value like = readView(view, &memory);
  OwnedValue array;
  check(gridfuse_allocate(like.type, like.rank, like.shape, like.device, nullptr, &array.value));
  return makeCapsule(array.value);
}

Object followDefaultStream(PyObject* arguments) {
  int gpu = 0;
  unsigned long long stream = 0;
  parse(arguments, "iK", &gpu, &stream);
  check(gridfuse_order_streams(gridfuse_cuda(gpu), reinterpret_cast<gridfuse_stream>(stream),
                               nullptr));
  return Object::share(Py_None);
}

Object waitForDefaultStream(PyObject* arguments) {
  int gpu = 0;
  parse(arguments, "i", &gpu);
  check(withoutLock([&] { return gridfuse_synchronize(gridfuse_cuda(gpu), nullptr); }));
  return Object::share(Py_None);
}

Object makeModule() {
  static std::array<PyMethodDef, 9> methods = {
      {{"stats", moduleFunction<stats>, METH_NOARGS, nullptr},
       {"view_of", moduleFunction<viewOf>, METH_O, nullptr},
       {"is_read_only", moduleFunction<holdsReadOnly>, METH_O, nullptr},
       {"with_version", moduleFunction<withVersion>, METH_O, nullptr},
       {"allocate", moduleFunction<allocate>, METH_O, nullptr},
       {"follow_default_stream", moduleFunction<followDefaultStream>, METH_VARARGS, nullptr},
       {"wait_for_default_stream", moduleFunction<waitForDefaultStream>, METH_VARARGS, nullptr},
       {"with_fast_calls", moduleFunction<withFastCalls>, METH_O, nullptr}}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "gridfuse._native", nullptr, -1,
                                   methods.data()};
  Object module(PyModule_Create(&definition));
  if (PyModule_AddFunctions(module.get(), programMethods()) != 0 ||
      PyModule_AddObjectRef(module.get(), "Callable", makeCallableType().get()) != 0 ||
      PyModule_AddStringConstant(module.get(), "version", gridfuse_version()) != 0) {
    throw PythonError();
  }
  return module;
}

}  // namespace
}  // namespace gridfuse::python

// NOLINTNEXTLINE(readability-identifier-naming, bugprone-reserved-identifier): Python fixes it
PyMODINIT_FUNC PyInit__native() { return gridfuse::python::guarded(gridfuse::python::makeModule); }
