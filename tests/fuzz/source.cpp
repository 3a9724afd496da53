// Any text is either refused with an error about the program, or passes every verifier.

#include <cstdlib>
#include <gridfuse/gridfuse.hpp>
#include <span>

namespace {

constexpr std::int64_t kShape[] = {4, 4, 4};

/// Small arrays of a rank that the text picks, for the parameters that need a value.
gf::Function::Arguments argumentsFor(const gridfuse_entry& entry, std::size_t choice) {
  gf::Function::Arguments arguments;
  for (const gridfuse_parameter& parameter : std::span(entry.parameters, entry.parameter_count)) {
    if (parameter.has_default != 0 || parameter.kind != GRIDFUSE_NONE) continue;
    const int rank = 1 + static_cast<int>(choice % 3);
    arguments.push_back(gridfuse_keyword(
        parameter.name,
        gridfuse_array(nullptr, GRIDFUSE_F32, rank, kShape, nullptr, gridfuse_cpu())));
  }
  return arguments;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int LLVMFuzzerTestOneInput(const char* bytes,
                                                                     std::size_t size) {
  setenv("GRIDFUSE_VERIFY", "1", 0);
  try {
    const char* arch = size % 2 == 0 ? "x86-64-v3" : "sm_90";
    const gf::Function function = gf::Program::fromText({bytes, size}, {.arch = arch}).find();
    // This stops before LLVM, which is slow and gives the fuzzer no guidance.
    (void)function.explain(argumentsFor(function.entry(), size));
  } catch (const gf::Error& error) {
    if (error.status() == GRIDFUSE_INTERNAL_ERROR) throw;
  }
  return 0;
}
