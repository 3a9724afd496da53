#pragma once

#include "python/native/arguments.hpp"

namespace gridfuse::python {

/// One use of a function. It holds Python's lock except while the library does something slow.
class Call {
 public:
  /// `owner` is the gridfuse.Function. Tensors on a GPU bring their own stream.
  Call(PyObject* owner, gridfuse_function* function, Arguments& arguments,
       gridfuse_stream stream = nullptr);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// The results, as tensors if an argument is one and otherwise as NumPy's arrays.
  Object run();
  /// The results as Views without data, and for each array argument whether it would be written.
  Object shapes();
  Object explain(const char* format);
  /// The plan for chunks, as JSON.
  Object partition(const char* chunks);
  /// The report as text, as JSON and as a trace.
  Object bench(const gridfuse_program* program);
  /// Of the last `run`.
  [[nodiscard]] gridfuse_status status() const { return status_; }

 private:
  template <typename Body>
  bool withLock(const Body& body) noexcept;
  void finish(gridfuse_status status);
  void takeLock();
  void bumpVersions();

  static int allocateResult(void* context, std::size_t index, gridfuse_value* array);
  static void* allocateScratch(void* context, gridfuse_device device, std::size_t bytes);
  static void freeScratch(void* context, void* block);
  static void releaseLock(void* context);
  static int checkSignals(void* context, std::int64_t done, std::int64_t total);

  PyObject* owner_;
  gridfuse_function* function_;
  Arguments& arguments_;
  gridfuse_callbacks callbacks_{};
  gridfuse_call_options options_{};
  gridfuse_status status_ = GRIDFUSE_OK;
  PyThreadState* released_ = nullptr;
  std::pmr::vector<Object> results_;
  std::pmr::vector<std::pair<void*, Object>> scratch_;
};

}  // namespace gridfuse::python
