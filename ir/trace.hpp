#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace gridfuse {

/// Sees the IR after each stage.
struct Trace {
  /// Null if nobody wants dumps, and then nothing is printed.
  std::function<void(std::string_view stage, const std::string& text)> dump;
  /// Whether to run the verifier after each stage.
  bool verify = false;
  /// Whether host code gets a table of source lines, for a profiler. PTX always has one.
  bool lines = false;
};

}  // namespace gridfuse
