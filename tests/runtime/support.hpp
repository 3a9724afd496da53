#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "gridfuse/gridfuse.hpp"

namespace gridfuse::test {

using Floats = std::vector<float>;

/// Whether `action` throws a gf::Error of that status whose message has `words`.
template <class Action>
testing::AssertionResult fails(gridfuse_status status, std::string_view words,
                               const Action& action) {
  try {
    action();
  } catch (const gf::Error& error) {
    if (error.status() == status && std::string_view(error.what()).find(words) != words.npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "status " << error.status() << ": " << error.what();
  }
  return testing::AssertionFailure() << "it did not fail";
}

inline gf::View vectorView(Floats& values) { return {values.data(), {std::ssize(values)}}; }

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "gridfuse-test-XXXXXX";
    path_ = mkdtemp(pattern.data());
  }
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  ~ScopedVariable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> before_;
};

/// A stream of the first GPU, in call options.
class Stream {
 public:
  Stream() { gf::check(gridfuse_create_stream(gridfuse_cuda(0), &options.stream)); }
  ~Stream() {
    std::ignore = endCapture();
    gridfuse_destroy_stream(gridfuse_cuda(0), options.stream);
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  void beginCapture() const {
    cuStreamBeginCapture(static_cast<CUstream>(options.stream), CU_STREAM_CAPTURE_MODE_GLOBAL);
  }
  [[nodiscard]] CUresult endCapture() const {
    return cuStreamEndCapture(static_cast<CUstream>(options.stream), nullptr);
  }

  gridfuse_call_options options{};
};

}  // namespace gridfuse::test
