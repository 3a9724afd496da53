#include "python/native/call.hpp"

#include <algorithm>

#include "python/native/errors.hpp"
#include "python/native/numpy.hpp"
#include "python/native/torch.hpp"

namespace gridfuse::python {
namespace {

Object makeString(const gridfuse_value& string) {
  return Object(PyUnicode_DecodeUTF8(string.as.text, static_cast<Py_ssize_t>(string.count),
                                     "backslashreplace"));
}

/// A result with its tuples and lists, and `array(value)` for each of its arrays, in order.
template <typename MakeArray>
Object nest(const gridfuse_value& result, const MakeArray& array) {
  if (result.kind == GRIDFUSE_ARRAY) return array(result);
  if (result.kind != GRIDFUSE_TUPLE && result.kind != GRIDFUSE_LIST) return Object::share(Py_None);
  Object items = makeTuple(static_cast<Py_ssize_t>(result.count),
                           [&](Py_ssize_t i) { return nest(result.as.items[i], array); });
  return result.kind == GRIDFUSE_LIST ? Object(PySequence_List(items.get())) : std::move(items);
}

}  // namespace

Call::Call(PyObject* owner, gridfuse_function* function, Arguments& arguments,
           gridfuse_stream stream)
    : owner_(owner),
      function_(function),
      arguments_(arguments),
      results_(arguments.memory()),
      scratch_(arguments.memory()) {
  callbacks_.context = this;
  callbacks_.before_blocking = releaseLock;
  callbacks_.progress = checkSignals;
  options_.callbacks = &callbacks_;
  options_.stream = stream;
  options_.out = arguments.outValues().data();
  options_.out_count = arguments.outValues().size();
  options_.written = arguments.memory().allocate_object<unsigned char>(arguments.arrays().size());
  std::fill_n(options_.written, arguments.arrays().size(), 0);
  if (const auto gpu = arguments.tensorGpu()) {
    options_.stream = Torch::get().currentStream(*gpu);
    // PyTorch's pool, so that the two share memory and a captured graph keeps its scratch.
    callbacks_.allocate_scratch = allocateScratch;
    callbacks_.free_scratch = freeScratch;
  }
}

Object Call::run() {
  callbacks_.allocate_result = allocateResult;
  for (const Arguments::Array& out : arguments_.outArrays()) {
    results_.push_back(Object::share(out.object));
  }
  const auto values = arguments_.values();
  OwnedValue result;
  status_ = gridfuse_call(function_, values.data(), values.size(), &result.value, 1, &options_);
  takeLock();
  if (arguments_.hasTensor()) bumpVersions();  // a call that fails may have written too
  check(status_, owner_);
  std::size_t next = 0;
  return nest(result.value, [&](const gridfuse_value&) { return std::move(results_[next++]); });
}

Object Call::shapes() {
  const auto values = arguments_.values();
  OwnedValue result;
  finish(
      gridfuse_result_shapes(function_, values.data(), values.size(), &result.value, 1, &options_));
  const Object views =
      nest(result.value, [](const gridfuse_value& array) { return makeView(array, Py_None); });
  const Object written =
      makeTuple(static_cast<Py_ssize_t>(arguments_.arrays().size()),
                [&](Py_ssize_t i) { return PyBool_FromLong(options_.written[i]); });
  return Object(PyTuple_Pack(2, views.get(), written.get()));
}

Object Call::explain(const char* format) {
  const auto values = arguments_.values();
  OwnedValue text;
  releaseLock(this);
  finish(gridfuse_explain(function_, values.data(), values.size(), format, &text.value));
  return makeString(text.value);
}

Object Call::partition(const char* chunks) {
  const auto values = arguments_.values();
  OwnedValue text;
  releaseLock(this);
  finish(gridfuse_partition(function_, values.data(), values.size(), chunks, &text.value));
  return makeString(text.value);
}

Object Call::bench(const gridfuse_program* program) {
  const auto values = arguments_.values();
  OwnedValue reports;
  releaseLock(this);
  finish(
      gridfuse_bench(program, function_, values.data(), values.size(), &options_, &reports.value));
  return makeTuple(static_cast<Py_ssize_t>(reports.value.count),
                   [&](Py_ssize_t i) { return makeString(reports.value.as.items[i]); });
}

void Call::finish(gridfuse_status status) {
  takeLock();
  check(status, owner_);
}

void Call::takeLock() {
  if (released_ != nullptr) restoreThread(std::exchange(released_, nullptr));
}

void Call::bumpVersions() {
  const auto bump = [](const Arguments::Array& array) {
    if (!array.isTensor) return;
    const SavedError saved;
    Torch::get().bumpVersion(array.object);
  };
  const auto arrays = arguments_.arrays();
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (options_.written[i] != 0) bump(arrays[i]);
  }
  std::ranges::for_each(arguments_.outArrays(), bump);
}

/// Runs part of a callback. If it fails, its Python exception becomes the call's.
template <typename Body>
bool Call::withLock(const Body& body) noexcept {
  takeLock();
  return attempt(body);
}

int Call::allocateResult(void* context, std::size_t index, gridfuse_value* array) {
  auto& call = *static_cast<Call*>(context);
  const bool made = call.withLock([&] {
    if (call.results_.size() <= index) call.results_.resize(index + 1);
    if (call.arguments_.hasTensor()) {
      call.results_[index] = Torch::get().allocate(*array);
    } else if (array->device.kind == GRIDFUSE_CPU) {
      call.results_[index] = NumPy::get().allocate(*array);
    } else {
      raise(GRIDFUSE_CALL_ERROR, "out must give every result of a call on these arrays");
    }
  });
  return made ? 0 : 1;
}

void* Call::allocateScratch(void* context, gridfuse_device device, std::size_t bytes) {
  auto& call = *static_cast<Call*>(context);
  const std::int64_t size = std::clamp<std::size_t>(bytes, 1, INT64_MAX);
  const std::int64_t stride = 1;
  gridfuse_value block = gridfuse_array(nullptr, GRIDFUSE_U8, 1, &size, &stride, device);
  const bool made = call.withLock([&] {
    Object tensor = Torch::get().allocate(block);
    call.scratch_.emplace_back(block.data, std::move(tensor));
  });
  return made ? block.data : nullptr;
}

void Call::freeScratch(void* context, void* block) {
  auto& call = *static_cast<Call*>(context);
  call.takeLock();
  std::erase_if(call.scratch_, [&](const auto& entry) { return entry.first == block; });
}

void Call::releaseLock(void* context) {
  auto& call = *static_cast<Call*>(context);
  if (call.released_ == nullptr) call.released_ = PyEval_SaveThread();
}

int Call::checkSignals(void* context, std::int64_t /*done*/, std::int64_t /*total*/) {
  static_cast<Call*>(context)->takeLock();
  if (PyErr_CheckSignals() != 0) return 1;
  releaseLock(context);
  return 0;
}

}  // namespace gridfuse::python
