#pragma once

#include <cstdint>

#include "frontend/frontend.hpp"
#include "ir/trace.hpp"
#include "runtime/programs/compiler.hpp"

namespace gridfuse {

/// One version of one function.
struct Compilation {
  const Module& module;
  const FunctionName& name;
  const Signature& signature;
  Trace trace;
  std::uint64_t scheduleSeed = 0;
};

/// With the trace and seed that the environment now asks for.
Compilation compilationOf(const Module& module, const FunctionName& name,
                          const Signature& signature);

/// The graph of a function or of its backward pass, in the current Arena. It has no complex type.
Graph wholeGraph(const Module& module, const FunctionName& name, const Signature& signature,
                 DeviceKind device = DeviceKind::Cpu);

enum class Depth : std::uint8_t { Graph, Kernels, Code };

/// Runs the compiler as far as `depth`. At Kernels the plan has no code, and at Graph it is empty.
Plan compile(const Compilation& compilation, const Machine& machine, Depth depth = Depth::Code);
/// See Compiler::interpret.
Interpreted interpret(const Compilation& compilation, std::vector<Tensor>* arguments);

}  // namespace gridfuse
