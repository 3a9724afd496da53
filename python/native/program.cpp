#include "python/native/program.hpp"

#include <array>
#include <vector>

#include "python/native/array.hpp"
#include "python/native/errors.hpp"

namespace gridfuse::python {
namespace {

constexpr const char* kProgramName = "gridfuse.program";
constexpr const char* kHandleName = "gridfuse.function";

template <typename Pointee>
Pointee* pointerIn(PyObject* capsule, const char* name) {
  void* pointer = PyCapsule_GetPointer(capsule, name);
  if (pointer == nullptr) throw PythonError();
  return static_cast<Pointee*>(pointer);
}

gridfuse_program* programIn(PyObject* capsule) {
  return pointerIn<gridfuse_program>(capsule, kProgramName);
}

template <typename Load>
Object loadProgram(const Load& load) {
  gridfuse_program* program = nullptr;
  check(withoutLock([&] { return load(&program); }));
  PyObject* capsule = PyCapsule_New(program, kProgramName,
                                    [](PyObject* self) { gridfuse_unload(programIn(self)); });
  if (capsule == nullptr) gridfuse_unload(program);
  return Object(capsule);
}

Object makeHandle(gridfuse_function* function, PyObject* program) {
  Object handle(PyCapsule_New(function, kHandleName, [](PyObject* self) {
    Py_XDECREF(static_cast<PyObject*>(PyCapsule_GetContext(self)));
  }));
  PyCapsule_SetContext(handle.get(), Object::share(program).release());
  return handle;
}

Object load(PyObject* arguments) {
  const char* path = nullptr;
  gridfuse_load_options options{};
  parse(arguments, "yz", &path, &options.device);
  return loadProgram(
      [&](gridfuse_program** program) { return gridfuse_load_with(path, &options, program); });
}

Object loadText(PyObject* arguments) {
  const char* text = nullptr;
  Py_ssize_t length = 0;
  gridfuse_load_options options{};
  Py_ssize_t folderLength = 0;
  parse(arguments, "s#yz#z", &text, &length, &options.name, &options.folder, &folderLength,
        &options.device);
  return loadProgram([&](gridfuse_program** program) {
    return gridfuse_load_text(text, static_cast<std::size_t>(length), &options, program);
  });
}

Object source(PyObject* program) {
  return Object(PyUnicode_FromString(gridfuse_program_source(programIn(program)).text));
}

Object functionNames(PyObject* capsule) {
  const gridfuse_program* program = programIn(capsule);
  return makeTuple(static_cast<Py_ssize_t>(gridfuse_function_count(program)), [&](Py_ssize_t i) {
    return PyUnicode_FromString(gridfuse_describe(gridfuse_function_at(program, i))->name);
  });
}

Object find(PyObject* arguments) {
  PyObject* program = nullptr;
  const char* name = nullptr;
  parse(arguments, "Os", &program, &name);
  gridfuse_function* function = nullptr;
  check(gridfuse_find(programIn(program), name, &function));
  return makeHandle(function, program);
}

Object describe(PyObject* handle) {
  const gridfuse_entry& entry = *gridfuse_describe(functionIn(handle));
  const Object parameters =
      makeTuple(static_cast<Py_ssize_t>(entry.parameter_count), [&](Py_ssize_t i) {
        const gridfuse_parameter& parameter = entry.parameters[i];
        return Py_BuildValue("sOO", parameter.name,
                             parameter.kind == GRIDFUSE_NUMBER ? Py_True : Py_False,
                             parameter.kind == GRIDFUSE_TUPLE ? Py_True : Py_False);
      });
  return Object(Py_BuildValue("szO", entry.name, entry.docstring, parameters.get()));
}

Object backward(PyObject* arguments) {
  PyObject* handle = nullptr;
  PyObject* positions = nullptr;
  parse(arguments, "OO!", &handle, &PyTuple_Type, &positions);
  std::pmr::monotonic_buffer_resource memory;
  const std::span integers = readIntegers(positions, &memory);
  const std::vector<std::size_t> arrays(integers.begin(), integers.end());
  gridfuse_function* function = nullptr;
  check(gridfuse_backward(functionIn(handle), arrays.data(), arrays.size(), &function));
  return makeHandle(function, static_cast<PyObject*>(PyCapsule_GetContext(handle)));
}

Object stage(PyObject* arguments) {
  PyObject* handle = nullptr;
  const char* name = nullptr;
  parse(arguments, "Os", &handle, &name);
  gridfuse_function* function = nullptr;
  check(gridfuse_stage(functionIn(handle), name, &function));
  return makeHandle(function, static_cast<PyObject*>(PyCapsule_GetContext(handle)));
}

}  // namespace

gridfuse_function* functionIn(PyObject* handle) {
  return pointerIn<gridfuse_function>(handle, kHandleName);
}

const gridfuse_program* programOf(PyObject* handle) {
  return programIn(static_cast<PyObject*>(PyCapsule_GetContext(handle)));
}

PyMethodDef* programMethods() {
  static std::array<PyMethodDef, 9> methods = {
      {{"load", moduleFunction<load>, METH_VARARGS, nullptr},
       {"load_text", moduleFunction<loadText>, METH_VARARGS, nullptr},
       {"source", moduleFunction<source>, METH_O, nullptr},
       {"function_names", moduleFunction<functionNames>, METH_O, nullptr},
       {"find", moduleFunction<find>, METH_VARARGS, nullptr},
       {"describe", moduleFunction<describe>, METH_O, nullptr},
       {"stage", moduleFunction<stage>, METH_VARARGS, nullptr},
       {"backward", moduleFunction<backward>, METH_VARARGS, nullptr}}};
  return methods.data();
}

}  // namespace gridfuse::python
