#include "codegen/codegen.hpp"

#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/BuryPointer.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "codegen/backend.hpp"
#include "codegen/emit/line_table.hpp"
#include "codegen/emit/statements.hpp"
#include "codegen/host/host_target.hpp"
#include "codegen/host/image.hpp"
#include "codegen/nvptx/nvptx_target.hpp"

namespace gridfuse {
namespace {

struct Generated {
  KernelCode code;
  /// Only for dumps.
  std::string llvmText, assembly;
};

void verify(const llvm::Module& module) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) internalError("invalid LLVM IR: " + problems);
}

Generated generate(const Kernel& kernel, const Machine& machine, const Trace& trace,
                   const codegen::Backend& backend) {
  auto context = std::make_unique<llvm::LLVMContext>();
  // The context owns the module from here on.
  llvm::Module& module = *backend.newModule(*context).release();
  codegen::Builder builder(module, machine);
  const auto target = machine.isGpu() ? codegen::makeNvptxTarget(builder, kernel)
                                      : codegen::makeHostTarget(builder, kernel);
  const bool hasLines = (machine.isGpu() || trace.lines) && !kernel.file.empty();
  codegen::emitKernel(builder, *target, kernel, hasLines);
  if (trace.verify) verify(module);

  Generated result{.code = {.name = kernel.name,
                            .lanes = kernel.lanes,
                            .persistent = static_cast<bool>(kernel.groupCount),
                            .cooperative = kernel.cooperative,
                            .tileBytes = target->tileBytes()}};
  try {
    backend.optimise(module);
    if (trace.dump) llvm::raw_string_ostream(result.llvmText) << module;
    if (machine.isGpu()) {
      result.code.image = backend.assembly(module);
      if (trace.dump) result.assembly = result.code.image;
    } else {
      if (trace.dump) result.assembly = backend.assembly(*llvm::CloneModule(module));
      const std::string object = backend.object(module);
      codegen::linkImage(object, result.code);
      if (hasLines) {
        result.code.file = kernel.file;
        result.code.lines = codegen::readLineTable(object);
      }
    }
  } catch (...) {
    llvm::BuryPointer(std::move(context));
    throw;
  }
  return result;
}

}  // namespace

std::vector<KernelCode> generateCode(const std::vector<Kernel>& kernels, const Machine& machine,
                                     const Trace& trace, int threads) {
  std::vector<Generated> generated(kernels.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    const codegen::Backend backend(machine);
    for (std::size_t i = next++; i < kernels.size(); i = next++) {
      generated[i] = generate(kernels[i], machine, trace, backend);
    }
  };
  std::vector<std::future<void>> helpers;
  for (int i = 1; i < threads && i < std::ssize(kernels); ++i) helpers.push_back(std::async(work));
  work();
  for (std::future<void>& helper : helpers) helper.get();

  std::vector<KernelCode> codes;
  std::string llvmText;
  std::string assembly;
  for (Generated& kernel : generated) {
    codes.push_back(std::move(kernel.code));
    llvmText += kernel.llvmText;
    assembly += kernel.assembly;
  }
  if (trace.dump) {
    trace.dump("llvm", llvmText);
    trace.dump(machine.isGpu() ? "ptx" : "asm", assembly);
  }
  return codes;
}

}  // namespace gridfuse
