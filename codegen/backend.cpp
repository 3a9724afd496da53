#include "codegen/backend.hpp"

#include <llvm-c/Target.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/IPO/AlwaysInliner.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>

#include "codegen/nvptx/libdevice.hpp"
#include "ir/diagnostic.hpp"

namespace llvm {
// The NVPTX back end installs no header for this.
ModulePass* createNVVMReflectPass(unsigned computeCapability);
}  // namespace llvm

namespace gridfuse::codegen {
namespace {

/// The GPUs to generate code for. Any other runs the PTX of the one before it. For each, LLVM picks
/// the oldest PTX version that has it, or 8.1 for sm_90, which a driver for CUDA 12.1 reads.
constexpr int kArchitectures[] = {75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121};

int architectureFor(const Machine& machine) {
  const int* after = llvm::upper_bound(kArchitectures, machine.computeCapability);
  if (after == kArchitectures) {
    throw Error(ErrorKind::Device, "gridfuse needs a GPU of sm_75 or later, not " + machine.arch());
  }
  return after[-1];
}

void initialiseLlvm() {
  // A failed attempt may have left them there.
  llvm::remove_fatal_error_handler();
  llvm::remove_bad_alloc_error_handler();
  llvm::install_fatal_error_handler([](void* /*data*/, const char* reason, bool /*isCrash*/) {
    internalError(std::string("LLVM failed: ") + reason);
  });
  llvm::install_bad_alloc_error_handler(
      [](void* /*data*/, const char* /*reason*/, bool /*isCrash*/) { throw std::bad_alloc(); });
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // This copy of LLVM is private, so its global options are ours to set.
  const char* const options[] = {
      "gridfuse",
      "-nvptx-short-ptr",
      // Loop strength reduction is slow, and spends registers on addresses that fold as they are.
      "-disable-lsr",
      // Otherwise libdevice takes approximate square roots.
      "-nvvm-reflect-add=__CUDA_PREC_SQRT=1",
  };
  llvm::cl::ParseCommandLineOptions(std::size(options), options);
}

/// Leaves out the code generator's passes that take long and undo what our own passes chose.
class PassFilter final : public llvm::OptPassGate {
 public:
  [[nodiscard]] bool isEnabled() const override { return true; }
  [[nodiscard]] bool shouldRunPass(llvm::StringRef name, llvm::StringRef /*unit*/) const override {
    // The scheduler moves masked loads far ahead of their uses, so that a register tile spills.
    return name != "machine-scheduler" && name != "slsr" && name != "nary-reassociate";
  }
};

/// LLVM's default would print the diagnostic and exit.
void throwIfError(const llvm::DiagnosticInfo* diagnostic, void* /*data*/) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  std::string text = "LLVM failed: ";
  llvm::raw_string_ostream stream(text);
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
  internalError(text);
}

std::string emitFile(llvm::TargetMachine& target, llvm::Module& module,
                     llvm::CodeGenFileType type) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  if (target.addPassesToEmitFile(passes, stream, nullptr, type)) {
    internalError("LLVM cannot write code for " + target.getTargetTriple().str());
  }
  passes.run(module);
  return std::string(bytes);
}

}  // namespace

Backend::Backend(const Machine& machine) : machine_(machine) {
  [[maybe_unused]] static const bool kIsReady = (initialiseLlvm(), true);

  if (machine.isGpu()) machine_.computeCapability = architectureFor(machine);
  const llvm::Triple triple(machine.isGpu() ? "nvptx64-nvidia-cuda" : "x86_64-unknown-linux-gnu");
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (target == nullptr) internalError(problem);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  options.MCOptions.AsmVerbose = !machine.isGpu();
  // Without these, LLVM uses no gather instruction of AVX2, and PTX has no wide atomic addition.
  const char* features = !machine.isGpu()                   ? "+fast-gather"
                         : machine_.computeCapability == 90 ? "+ptx81"
                                                            : "";
  target_.reset(target->createTargetMachine(triple, machine_.arch(), features, options,
                                            llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

Backend::~Backend() = default;

std::unique_ptr<llvm::Module> Backend::newModule(llvm::LLVMContext& context) const {
  static PassFilter filter;
  context.setOptPassGate(filter);
  context.setDiagnosticHandlerCallBack(throwIfError);
  auto module = std::make_unique<llvm::Module>("gridfuse", context);
  module->setTargetTriple(target_->getTargetTriple());
  module->setDataLayout(target_->createDataLayout());
  return module;
}

void Backend::optimise(llvm::Module& module) const {
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(target_->getTargetIRAnalysis()));
  const bool usesLibdevice = machine_.isGpu() && linkLibdevice(module);
  if (usesLibdevice) {
    passes.add(llvm::createNVVMReflectPass(machine_.computeCapability));
    passes.add(llvm::createAlwaysInlinerLegacyPass());
  }
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createDeadCodeEliminationPass());
  // The emitter makes pointers and spreads scalars where they are used. ptxas hoists by itself.
  if (!machine_.isGpu()) passes.add(llvm::createLICMPass());
  if (usesLibdevice) passes.add(llvm::createCFGSimplificationPass());
  passes.run(module);
}

std::string Backend::assembly(llvm::Module& module) const {
  return emitFile(*target_, module, llvm::CodeGenFileType::AssemblyFile);
}

std::string Backend::object(llvm::Module& module) const {
  return emitFile(*target_, module, llvm::CodeGenFileType::ObjectFile);
}

}  // namespace gridfuse::codegen
