// The driver's calls for modules and launches.

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>

#include "tests/stand_in/ptx/program.hpp"
#include "tests/stand_in/stand_in.h"
#include "tests/stand_in/state.hpp"

namespace gridfuse::stand_in {
namespace {

struct Module {
  CUdevice device;
  Program program;
  std::vector<CUfunction> functions;
};

struct Function {
  CUmodule module;
  std::string name;
  Program::Entry entry;
  std::size_t maxSharedBytes = State::kDefaultSharedBytes;
};

struct Loaded {
  Handles<CUmodule, Module> modules;
  Handles<CUfunction, Function> functions;
};

Loaded& loaded() {
  static auto& loaded = *new Loaded;
  return loaded;
}

void assemble(const char* ptxas, const char* text, int computeCapability) {
  std::string folder = std::filesystem::temp_directory_path() / "stand_in_XXXXXX";
  require(mkdtemp(folder.data()) != nullptr, "cannot make a folder for ptxas",
          CUDA_ERROR_OPERATING_SYSTEM);
  const std::string source = folder + "/module.ptx";
  const std::string output = folder + "/module.cubin";
  const std::string arch = fmt::format("--gpu-name=sm_{}", computeCapability);
  std::ofstream(source) << text;
  const char* arguments[] = {ptxas,          arch.c_str(), "--warn-on-spills", "-o", output.c_str(),
                             source.c_str(), nullptr};
  pid_t process = 0;
  int status = -1;
  if (posix_spawnp(&process, ptxas, nullptr, nullptr, const_cast<char**>(arguments), environ) ==
      0) {
    waitpid(process, &status, 0);
  }
  if (status != 0)
    throw Failure{CUDA_ERROR_INVALID_PTX, fmt::format("{} failed on {}", ptxas, source)};
  std::filesystem::remove_all(folder);
}

void writeErrorLog(const std::string& message, std::span<const CUjit_option> options,
                   void** values) {
  char* log = nullptr;
  std::size_t size = 0;
  for (std::size_t i = 0; i < options.size(); ++i) {
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log = static_cast<char*>(values[i]);
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
      size = reinterpret_cast<std::uintptr_t>(values[i]);
  }
  if (log != nullptr && size > 0) std::snprintf(log, size, "%s", std::string(message).c_str());
}

Program load(const char* text) {
  Program program = parse(text, state().memory);
  require(program.computeCapability <= state().computeCapability, "the PTX is for a later GPU",
          CUDA_ERROR_INVALID_PTX);
  const char* ptxas = std::getenv("GRIDFUSE_STAND_IN_PTXAS");
  if (ptxas != nullptr && *ptxas != '\0') assemble(ptxas, text, program.computeCapability);
  return program;
}

/// As if each thread needed 64 registers.
unsigned blocksPerMultiprocessor(unsigned threads, std::size_t sharedBytes) {
  const std::size_t byThreads = State::kMaxThreads / ((threads + 31) / 32 * 32);
  const std::size_t byMemory = state().maxSharedBytes() / std::max<std::size_t>(sharedBytes, 1);
  return std::min({byThreads, byMemory, std::size_t{16}});
}

using Extent = std::array<unsigned, 3>;

void launch(CUfunction handle, Extent grid, Extent block, unsigned sharedBytes, CUstream stream,
            void** parameters, bool cooperative) {
  useStream(stream);
  const Function& function = loaded().functions[handle];
  const Module& module = loaded().modules[function.module];
  require(module.device == currentDevice(), "a kernel of another context",
          CUDA_ERROR_INVALID_HANDLE);
  require(grid[1] == 1 && grid[2] == 1 && block[1] == 1 && block[2] == 1,
          "only launches of one dimension are supported", CUDA_ERROR_NOT_SUPPORTED);
  require(grid[0] > 0 && grid[0] <= std::numeric_limits<int>::max(), "too few or too many blocks");
  require(block[0] > 0 && block[0] <= function.entry.maxThreads, "too few or too many threads");
  require(sharedBytes <= function.maxSharedBytes, "more shared memory than the kernel opted in to");
  require(parameters != nullptr, "a launch has no parameters");
  require(!cooperative ||
              grid[0] <= State::kMultiprocessors * blocksPerMultiprocessor(block[0], sharedBytes),
          "the blocks cannot all run at once", CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  try {
    execute(module.program, function.entry, {grid[0], block[0], sharedBytes, cooperative},
            parameters[0], state().memory);
  } catch (Failure& failure) {
    failure.reason = fmt::format("kernel {}: {}", function.name, failure.reason);
    throw;
  }
}

}  // namespace
}  // namespace gridfuse::stand_in

using namespace gridfuse::stand_in;

long standInLiveModules() {
  return inspect([] { return loaded().modules.size(); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count,
                            CUjit_option* options, void** values) {
  return call([&] {
    try {
      *module = loaded().modules.add({currentDevice(), load(static_cast<const char*>(image))});
    } catch (const Failure& failure) {
      writeErrorLog(failure.reason, {options, count}, values);
      throw;
    }
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return release([&] {
    const Module& module = loaded().modules[handle];
    require(module.device == currentDevice(), "a module of another context",
            CUDA_ERROR_INVALID_CONTEXT);
    breakCaptures();
    for (CUfunction function : module.functions) loaded().functions.remove(function);
    for (const std::uint64_t address : module.program.variables) state().memory.release(address);
    loaded().modules.remove(handle);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return call([&] {
    Module& module = loaded().modules[handle];
    const auto entry = module.program.entries.find(name);
    require(entry != module.program.entries.end(), "there is no such kernel", CUDA_ERROR_NOT_FOUND);
    *function =
        module.functions.emplace_back(loaded().functions.add({handle, name, entry->second}));
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return call([&] {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "an unknown attribute",
            CUDA_ERROR_NOT_SUPPORTED);
    require(value >= 0 && value <= state().maxSharedBytes(), "more shared memory than the GPU has");
    loaded().functions[function].maxSharedBytes = value;
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     std::size_t sharedBytes) {
  return call([&] {
    currentDevice();
    require(threads > 0, "a block has no threads");
    const bool fits = sharedBytes <= loaded().functions[function].maxSharedBytes;
    *blocks = fits ? static_cast<int>(blocksPerMultiprocessor(threads, sharedBytes)) : 0;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
                        unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                        CUstream stream, void** parameters, void** /*extra*/) {
  return call([&] {
    launch(function, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes, stream,
           parameters, false);
  });
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned gridX, unsigned gridY,
                                   unsigned gridZ, unsigned blockX, unsigned blockY,
                                   unsigned blockZ, unsigned sharedBytes, CUstream stream,
                                   void** parameters) {
  return call([&] {
    launch(function, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes, stream,
           parameters, true);
  });
}
