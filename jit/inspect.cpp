// gridfuse_emit and gridfuse_explain.

#include <fmt/core.h>

#include <functional>

#include "jit/cached_compile.hpp"
#include "jit/description.hpp"
#include "jit/explain.hpp"
#include "jit/large_stack.hpp"
#include "jit/source_compiler.hpp"
#include "runtime/api/guard.hpp"
#include "runtime/arrays/values.hpp"
#include "runtime/call/call.hpp"
#include "runtime/host/system.hpp"
#include "runtime/programs/program.hpp"
#include "runtime/reject.hpp"

using namespace gridfuse;

namespace {

const SourceCompiler& compilerOf(const gridfuse_function& function) {
  return static_cast<const SourceCompiler&>(function.program.compilerTo("compile"));
}

/// What a call with the described arguments would compile.
struct Subject {
  Subject(const gridfuse_function& function, const Description& description)
      : function(function), module(compilerOf(function).module()) {
    Workspace workspace;
    const Arguments arguments(description.values(), workspace);
    signature = arguments.signature();
    const gridfuse_program& program = function.program;
    machine =
        program.arch ? *program.arch : machineOf(program.placement.choose(deviceOf(arguments)));
  }

  [[nodiscard]] Compilation job() const { return compilationOf(module, function.name, signature); }

  const gridfuse_function& function;
  const Module& module;
  Signature signature;
  Machine machine;
};

/// What `use` makes of the described call, whose unknown sizes may have to be guessed twice.
std::string inspect(const gridfuse_function& function, Values values,
                    const std::function<std::string(const Subject&)>& use) {
  using enum Description::Guess;
  for (auto guess = PowerOfTwo;; guess = ManyFactors) {
    const Description description(function.entry, values, function.name.backwards.size(), guess);
    try {
      return use({function, description});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Call || description.guessed() == 0) throw;
      if (guess == PowerOfTwo) continue;
      throw Error(error.kind(),
                  fmt::format("{}\nnote: sizes and integers that were not given were taken as {}",
                              error.what(), description.guessed()));
    }
  }
}

/// False if there is no array that has strides.
bool setLayouts(Signature& signature, Layout (*layout)(int rank)) {
  bool found = false;
  for (ArgumentSpec& spec : signature) {
    if (const auto rank = static_cast<int>(spec.exampleSizes.size()); rank != 0) {
      spec.layout = layout(rank);
      found = true;
    }
    found |= setLayouts(spec.items, layout);
  }
  return found;
}

std::string emitPackage(Subject subject) {
  std::vector<Machine> machines(kHostMachines.begin(), kHostMachines.end());
  if (subject.machine.isGpu()) machines.push_back(subject.machine);
  Package package = emptyPackage(subject.module, subject.function.name);
  package.entry = subject.function.entry;
  for (const auto layout : {Layout::rowMajor, Layout::any}) {
    if (!setLayouts(subject.signature, layout) && !package.versions.empty()) break;
    for (const Machine& machine : machines) {
      package.versions.push_back({subject.signature, compile(subject.job(), machine)});
    }
  }
  return writePackage(package);
}

std::string emitDump(Subject subject, std::string_view stage, Depth depth) {
  if (stage == "asm" && subject.machine.isGpu()) subject.machine = hostMachine();
  if (stage == "ptx" && !subject.machine.isGpu()) {
    const gridfuse_device best = Placement("auto").choose(gridfuse_cpu());
    subject.machine =
        isGpu(best) ? machineOf(best) : Machine{DeviceKind::Cuda, 16, kOldestCapability};
  }
  std::string kept;
  Compilation job = subject.job();
  job.trace.dump = [&, files = job.trace.dump](std::string_view name, const std::string& text) {
    if (files) files(name, text);
    if (name == stage) kept = text;
  };
  compile(job, subject.machine, depth);
  return kept;
}

std::string emit(const gridfuse_function& function, Values values, std::string_view stage) {
  if (stage == "ast") {
    std::string text;
    const Module& module = compilerOf(function).module();
    onLargeStack([&] { text = printSyntax(module); });
    return text;
  }
  if (stage == "package") return inspect(function, values, emitPackage);
  constexpr std::pair<std::string_view, Depth> kStages[] = {
      {"ir", Depth::Graph},     {"fused", Depth::Kernels}, {"kernels", Depth::Kernels},
      {"plan", Depth::Kernels}, {"llvm", Depth::Code},     {"ptx", Depth::Code},
      {"asm", Depth::Code}};
  for (const auto& [name, depth] : kStages) {
    if (name != stage) continue;
    return inspect(function, values,
                   [&](const Subject& subject) { return emitDump(subject, stage, depth); });
  }
  reject(ErrorKind::Call,
         "unknown stage '{}'; use ast, ir, fused, kernels, plan, llvm, ptx, asm or package", stage);
}

std::string explain(const gridfuse_function& function, Values values, std::string_view format) {
  const auto render = format == "text"   ? explainAsText
                      : format == "json" ? explainAsJson
                      : format == "dot"  ? explainAsDot
                                         : nullptr;
  if (render == nullptr)
    reject(ErrorKind::Call, "unknown format '{}'; use text, json or dot", format);
  return inspect(function, values, [&](const Subject& subject) {
    const Plan plan = compile(subject.job(), subject.machine, Depth::Kernels);
    return render({function.name.entry + printSignature(subject.signature), subject.machine,
                   plan.report, function.program.source()});
  });
}

}  // namespace

gridfuse_status gridfuse_emit(gridfuse_function* function, const gridfuse_value* arguments,
                              size_t argument_count, const char* stage, gridfuse_value* output) {
  return guarded([&] {
    required(output, "output") = gridfuse_none();
    *output = makeString(emit(required(function, "function"), {arguments, argument_count},
                              &required(stage, "stage")))
                  .detach();
  });
}

gridfuse_status gridfuse_explain(gridfuse_function* function, const gridfuse_value* arguments,
                                 size_t argument_count, const char* format,
                                 gridfuse_value* output) {
  return guarded([&] {
    required(output, "output") = gridfuse_none();
    *output = makeString(explain(required(function, "function"), {arguments, argument_count},
                                 &required(format, "format")))
                  .detach();
  });
}
