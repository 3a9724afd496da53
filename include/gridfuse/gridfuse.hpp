/// gridfuse.h for C++17 and later: objects that free themselves, and exceptions for statuses.
#ifndef GRIDFUSE_GRIDFUSE_HPP
#define GRIDFUSE_GRIDFUSE_HPP

#include <array>
#include <complex>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "gridfuse/gridfuse.h"

namespace gf {

class Error : public std::runtime_error {
 public:
  Error(gridfuse_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  [[nodiscard]] gridfuse_status status() const { return status_; }

 private:
  gridfuse_status status_;
};

inline void check(gridfuse_status status) {
  if (status != GRIDFUSE_OK) throw Error(status, gridfuse_last_error());
}

template <class T>
constexpr bool kIsComplex = std::is_same_v<std::remove_cv_t<T>, std::complex<float>> ||
                            std::is_same_v<std::remove_cv_t<T>, std::complex<double>>;

template <class T>
constexpr gridfuse_type typeOf() {
  static_assert(kIsComplex<T> || (std::is_arithmetic_v<T> && sizeof(T) <= 8),
                "not a type of array element");
  if (kIsComplex<T>) return sizeof(T) == 8 ? GRIDFUSE_C64 : GRIDFUSE_C128;
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return GRIDFUSE_BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? GRIDFUSE_F32 : GRIDFUSE_F64;
  const int wider = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  return static_cast<gridfuse_type>((std::is_signed_v<T> ? GRIDFUSE_I8 : GRIDFUSE_U8) + wider);
}

/// An array in the caller's memory, read-only if its elements are const.
class View {
 public:
  /// With no strides it is row-major.
  template <class T>
  View(T* data, std::vector<std::int64_t> shape, std::vector<std::int64_t> strides = {},
       gridfuse_device device = gridfuse_cpu())
      : shape_(std::move(shape)),
        strides_(std::move(strides)),
        value_(gridfuse_array(const_cast<std::remove_const_t<T>*>(data), typeOf<T>(),
                              static_cast<int>(shape_.size()), nullptr, nullptr, device)) {
    if (std::is_const_v<T>) value_.flags = GRIDFUSE_READ_ONLY;
    if (!strides_.empty() && strides_.size() != shape_.size()) {
      throw Error(GRIDFUSE_CALL_ERROR, "a view needs one stride for each axis");
    }
  }

  /// Valid while this view is.
  [[nodiscard]] gridfuse_value get() const {
    gridfuse_value value = value_;
    value.shape = shape_.data();
    value.strides = strides_.empty() ? nullptr : strides_.data();
    return value;
  }

 private:
  std::vector<std::int64_t> shape_, strides_;
  gridfuse_value value_;
};

/// A value that the library gave.
class Value {
 public:
  Value() = default;
  explicit Value(const gridfuse_value& owned) : value_(owned) {}
  Value(const Value&) = delete;
  Value(Value&& other) noexcept : value_(other.detach()) {}
  Value& operator=(Value other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Value() {
    if (value_.owner != nullptr) value_.owner->release(value_.owner);
  }

  [[nodiscard]] const gridfuse_value& get() const { return value_; }
  gridfuse_value& edit() { return value_; }
  const gridfuse_value* operator->() const { return &value_; }
  /// For a C function to fill.
  gridfuse_value* reset() {
    gridfuse_release(&value_);
    return &value_;
  }
  gridfuse_value detach() { return std::exchange(value_, gridfuse_none()); }

  [[nodiscard]] std::vector<std::int64_t> shape() const {
    expect(value_.kind == GRIDFUSE_ARRAY, "not an array");
    return {value_.shape, value_.shape + value_.rank};
  }
  /// An array's first element. The others are where its strides say.
  template <class T>
  [[nodiscard]] T* data() const {
    expect(value_.kind == GRIDFUSE_ARRAY && value_.type == typeOf<T>(),
           "not an array of that type");
    return static_cast<T*>(value_.data);
  }
  /// A row-major copy on the host.
  template <class T>
  [[nodiscard]] std::vector<T> toVector(gridfuse_stream stream = nullptr) const {
    std::size_t count = 1;
    for (const std::int64_t size : shape()) count *= static_cast<std::size_t>(size);
    std::vector<T> elements(count);
    const gridfuse_value to = gridfuse_array(elements.data(), typeOf<T>(), value_.rank,
                                             value_.shape, nullptr, gridfuse_cpu());
    check(gridfuse_copy(&to, &value_, stream));
    return elements;
  }
  [[nodiscard]] std::string_view text() const {
    expect(value_.kind == GRIDFUSE_STRING, "not a string");
    return {value_.as.text, value_.count};
  }
  /// Moves an item out of a tuple or list.
  Value take(std::size_t index) {
    const bool isSequence = value_.kind == GRIDFUSE_TUPLE || value_.kind == GRIDFUSE_LIST;
    expect(isSequence && index < value_.count, "not a tuple or list with that item");
    return Value(gridfuse_take_item(&value_, index));
  }

 private:
  static void expect(bool holds, const char* otherwise) {
    if (!holds) throw Error(GRIDFUSE_CALL_ERROR, std::string("the value is ") + otherwise);
  }

  gridfuse_value value_ = gridfuse_none();
};

/// A C value that borrows from `value`: a number, a string, a View, a Value or a C value.
template <class T>
gridfuse_value argument(const T& value) {
  if constexpr (std::is_same_v<T, gridfuse_value>) {
    return value;
  } else if constexpr (std::is_same_v<T, bool>) {
    return gridfuse_bool(value);
  } else if constexpr (std::is_integral_v<T>) {
    return gridfuse_int(static_cast<std::int64_t>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    return gridfuse_float(value);
  } else if constexpr (kIsComplex<T>) {
    return gridfuse_complex(value.real(), value.imag());
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    const std::string_view text = value;
    gridfuse_value string = gridfuse_string("");
    string.as.text = text.data();
    string.count = text.size();
    return string;
  } else {
    return value.get();
  }
}

template <class T>
gridfuse_value keyword(const char* name, const T& value) {
  return gridfuse_keyword(name, argument(value));
}

template <class T>
Value clone(const T& value, gridfuse_device device, gridfuse_stream stream = nullptr) {
  const gridfuse_value from = argument(value);
  Value copy;
  check(gridfuse_clone(&from, device, stream, copy.reset()));
  return copy;
}

inline Value read(const std::string& path, const char* key = nullptr) {
  Value value;
  check(gridfuse_read(path.c_str(), key, value.reset()));
  return value;
}

/// Keeps its program loaded.
class Function {
 public:
  using Arguments = std::vector<gridfuse_value>;

  Function(std::shared_ptr<gridfuse_program> program, gridfuse_function* function)
      : program_(std::move(program)), function_(function) {}

  [[nodiscard]] gridfuse_function* get() const { return function_; }
  [[nodiscard]] const gridfuse_entry& entry() const { return *gridfuse_describe(function_); }

  template <class... Types>
  Value operator()(const Types&... arguments) const {
    const std::array<gridfuse_value, sizeof...(Types)> values{argument(arguments)...};
    Value result;
    check(gridfuse_call(function_, values.data(), values.size(), result.reset(), 1, nullptr));
    return result;
  }
  Value call(const Arguments& arguments, const gridfuse_call_options& options = {}) const {
    Value result;
    check(
        gridfuse_call(function_, arguments.data(), arguments.size(), result.reset(), 1, &options));
    return result;
  }
  [[nodiscard]] Value resultShapes(const Arguments& arguments) const {
    Value result;
    check(gridfuse_result_shapes(function_, arguments.data(), arguments.size(), result.reset(), 1,
                                 nullptr));
    return result;
  }
  [[nodiscard]] Function backward(const std::vector<std::size_t>& arrays) const {
    gridfuse_function* backward = nullptr;
    check(gridfuse_backward(function_, arrays.data(), arrays.size(), &backward));
    return {program_, backward};
  }
  [[nodiscard]] std::string emit(const Arguments& arguments, const char* stage) const {
    Value text;
    check(gridfuse_emit(function_, arguments.data(), arguments.size(), stage, text.reset()));
    return std::string(text.text());
  }
  [[nodiscard]] std::string explain(const Arguments& arguments, const char* format = "text") const {
    Value text;
    check(gridfuse_explain(function_, arguments.data(), arguments.size(), format, text.reset()));
    return std::string(text.text());
  }

 private:
  std::shared_ptr<gridfuse_program> program_;
  gridfuse_function* function_;
};

class Program {
 public:
  static Program load(const std::string& path, const gridfuse_load_options& options = {}) {
    gridfuse_program* program = nullptr;
    check(gridfuse_load_with(path.c_str(), &options, &program));
    return Program(program);
  }
  static Program fromText(std::string_view text, const gridfuse_load_options& options = {}) {
    gridfuse_program* program = nullptr;
    check(gridfuse_load_text(text.data(), text.size(), &options, &program));
    return Program(program);
  }

  [[nodiscard]] gridfuse_program* get() const { return program_.get(); }
  /// With no name, the file's last function.
  [[nodiscard]] Function find(const char* name = nullptr) const {
    gridfuse_function* function = nullptr;
    check(gridfuse_find(program_.get(), name, &function));
    return {program_, function};
  }

 private:
  explicit Program(gridfuse_program* program) : program_(program, gridfuse_unload) {}

  std::shared_ptr<gridfuse_program> program_;
};

}  // namespace gf

#endif
