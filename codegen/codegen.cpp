#include "codegen/codegen.hpp"

#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/BuryPointer.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <unordered_map>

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
  /// If set, the code is still to be copied from that kernel.
  const Kernel* twin = nullptr;
};

/// Finds the kernels that differ in name alone, as those of written-out steps and layers do.
class Twins {
 public:
  /// The kernel that came first with such a module, or null if it is this one.
  const Kernel* find(const Kernel& kernel, const llvm::Module& module) {
    std::string text;
    llvm::raw_string_ostream(text) << module;
    text.erase(text.find(kernel.name + "("), kernel.name.size());
    const std::lock_guard lock(mutex_);
    const auto [first, isNew] = firsts_.try_emplace(std::move(text), &kernel);
    return isNew ? nullptr : first->second;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, const Kernel*> firsts_;
};

void verify(const llvm::Module& module) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) internalError("invalid LLVM IR: " + problems);
}

Generated generate(const Kernel& kernel, const Machine& machine, const Trace& trace,
                   const codegen::Backend& backend, Twins* twins) {
  auto context = std::make_unique<llvm::LLVMContext>();
  context->setDiscardValueNames(twins != nullptr);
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
  if (twins != nullptr) result.twin = twins->find(kernel, module);
  if (result.twin != nullptr) return result;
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
  // Among a few kernels the search costs more than it saves. Code with a name or lines in it has no
  // twin.
  constexpr std::size_t kEnoughForTwins = 8;
  const bool sharesCode =
      kernels.size() >= kEnoughForTwins && !machine.isGpu() && !trace.lines && !trace.dump;
  Twins twins;
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    const codegen::Backend backend(machine);
    for (std::size_t i = next++; i < kernels.size(); i = next++) {
      generated[i] = generate(kernels[i], machine, trace, backend, sharesCode ? &twins : nullptr);
    }
  };
  std::vector<std::future<void>> helpers;
  for (int i = 1; i < threads && i < std::ssize(kernels); ++i) helpers.push_back(std::async(work));
  work();
  for (std::future<void>& helper : helpers) helper.get();

  for (Generated& kernel : generated) {
    if (kernel.twin == nullptr) continue;
    const KernelCode& code = generated[kernel.twin - kernels.data()].code;
    kernel.code.image = code.image;
    kernel.code.entry = code.entry;
    kernel.code.imports = code.imports;
  }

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
