#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/interpreter.hpp"
#include "ir/plan.hpp"

namespace gridfuse {

/// A function of the source, a backward pass of one, or a stage of either.
struct FunctionName {
  std::string entry;
  /// The `arrays` of each gridfuse_backward that led to it, the first first.
  std::vector<std::vector<std::size_t>> backwards;
  /// As gridfuse_partition names it; empty for a whole function.
  std::string stage;

  auto operator<=>(const FunctionName&) const = default;
};

struct Interpreted {
  std::vector<PlanArgument> arguments;  ///< with no registers
  std::vector<Tensor> results;
  ResultTree resultTree;
};

/// What the runtime asks of jit/, about one source file.
class Compiler {
 public:
  virtual ~Compiler() = default;

  [[nodiscard]] virtual const SourceFile& source() const = 0;
  [[nodiscard]] virtual std::vector<Entry> entries() const = 0;
  /// A cached plan whose guards `fit`, or else a new one.
  [[nodiscard]] virtual Plan compile(const FunctionName& name, const Signature& signature,
                                     const Machine& machine,
                                     const std::function<bool(const Plan&)>& fits) const = 0;
  /// Changes the arguments that are assigned into. With none, the results have no values.
  virtual Interpreted interpret(const FunctionName& name, const Signature& signature,
                                std::vector<Tensor>* arguments) const = 0;
};

// jit/ defines these for libgridfuse, and runtime/standalone/ for libgridfuse_runtime.

std::unique_ptr<Compiler> openSource(const SourceFile& file,
                                     const std::optional<std::filesystem::path>& folder);
/// For a package's file and its imports. Null in a library with no compiler.
std::unique_ptr<Compiler> openPackagedSources(const std::vector<SourceFile>& sources);
/// Lines for gridfuse_info.
std::string describeCompiler();

}  // namespace gridfuse
