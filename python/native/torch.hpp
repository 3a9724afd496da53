#pragma once

#include <array>

#include "python/native/array.hpp"
#include "python/native/dlpack.hpp"

namespace gridfuse::python {

/// PyTorch through its C entry points, with no Python frame and no link to its libraries.
class Torch {
 public:
  static Torch& get();
  /// Null until `get` has run.
  static Torch* known() { return instance_; }

  /// Other subclasses are not tensors here: they may mean more than their elements.
  [[nodiscard]] bool isTensor(PyObject* object) const {
    const auto* type = reinterpret_cast<PyObject*>(Py_TYPE(object));
    return type == tensorType_.get() || type == parameterType_.get();
  }
  /// Nothing if the tensor needs a gradient, or its memory is not simply its elements.
  std::optional<gridfuse_value> read(PyObject* tensor, Memory memory) const;
  /// Whether forward-mode autograd or torch.jit.trace is on, neither of which would see a call.
  [[nodiscard]] bool isRecording() const;
  [[nodiscard]] gridfuse_stream currentStream(int gpu) const;

  /// Makes a tensor with the type, shape, strides and device of `result`, and sets its `data`.
  Object allocate(gridfuse_value& result) const;
  void bumpVersion(PyObject* tensor) const;

 private:
  Torch();
  std::optional<gridfuse_value> view(PyObject* tensor, Memory memory) const;
  Object wrapBlock(gridfuse_value& result) const;

  static inline Torch* instance_ = nullptr;
  const ExchangeApi* exchange_ = nullptr;
  Object core_, tensorType_, parameterType_;
  Object requiresGrad_, isNegative_, isConjugate_, isGradEnabled_, isTracing_, forwardMode_,
      currentLevel_;
  Object toCapsule_, fromCapsule_, incrementVersion_;
  Object emptyOnHost_, emptyOnCurrentGpu_;
  std::array<Object, kTypeCount> types_;
};

}  // namespace gridfuse::python
