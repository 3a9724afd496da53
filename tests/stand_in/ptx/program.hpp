#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/scalar.hpp"
#include "tests/stand_in/memory.hpp"

namespace gridfuse::stand_in {

/// An index into a thread's registers, which hold the program's constants too. Bits above an
/// operand's width mean nothing: whatever reads it drops them.
using Slot = std::uint32_t;
enum FixedSlot : Slot { kZero, kThread, kThreads, kBlock, kBlocks, kCarry, kScratch, kFixedSlots };

/// A kernel's parameters have the addresses below this. Each thread's own memory starts here, and
/// holds `.local` variables and the parameters of functions.
inline constexpr std::uint32_t kLocalStart = 1 << 16;

enum class Space : std::uint8_t { Global, Shared, Private };
/// Where a load of global memory may find its value.
enum class Cache : std::uint8_t { Own, ReadOnly, Coherent };

struct Instruction;
using Compute = Bits (*)(const Instruction&, Bits, Bits, Bits, Bits);

struct Instruction {
  enum class Kind : std::uint8_t {
    Compute,
    Load,    ///< from `inputs[0] + offset`
    Store,   ///< `inputs[1]` there
    Atomic,  ///< `compute(old, inputs[1], inputs[2])` there
    Jump,    ///< to `offset`
    Call,    ///< the function at `offset`
    Return,
    Shuffle,  ///< `inputs[0]` from the lane `compute(lane, inputs[1])`, if there is one
    Barrier,  ///< gives whether any thread has `inputs[0]`
  };

  Kind kind = Kind::Compute;
  Space space = Space::Global;
  Cache cache = Cache::Own;
  Type type = Type::U64, sourceType = Type::U64;
  std::uint8_t alignment = 1;
  /// The instruction is skipped if the low bit of `guard` equals `skipWhen`.
  bool skipWhen = true;
  Slot guard = kZero;
  Slot output = kScratch;
  std::array<Slot, 4> inputs{};
  std::int64_t offset = 0;
  Compute compute = nullptr;

  // Float modifiers, which `compute` applies round `plain`.
  Compute plain = nullptr;
  int rounding = 0;
  bool flushes = false, saturates = false;

  int line = 0;
};

/// `ld.global.f32` is the name `ld` with two modifiers.
struct Mnemonic {
  std::string_view name;
  std::vector<std::string_view> modifiers;

  [[nodiscard]] bool has(std::string_view modifier) const {
    return std::ranges::find(modifiers, modifier) != modifiers.end();
  }
};

/// A PTX module, decoded.
struct Program {
  struct Entry {
    std::size_t start = 0;
    std::size_t parameterBytes = 0;
    unsigned maxThreads = 1024;
  };

  int computeCapability = 0;
  std::vector<Instruction> code;
  /// What each thread's registers start with.
  std::vector<Bits> registers = std::vector<Bits>(kFixedSlots);
  std::size_t localBytes = 0;
  std::map<std::string, Entry, std::less<>> entries;
  /// The addresses of the module's `.global` variables, which its owner releases.
  std::vector<std::uint64_t> variables;
};

/// Reads the PTX that LLVM and libdevice write, with one parameter for each kernel. Throws a
/// Failure for anything else.
Program parse(std::string_view text, DeviceMemory& memory);

struct LaunchShape {
  unsigned blocks = 1, threads = 1;
  std::size_t sharedBytes = 0;
  bool cooperative = false;
};

/// Runs a kernel to its end, or throws a Failure that names the line of PTX.
void execute(const Program& program, const Program::Entry& entry, const LaunchShape& shape,
             const void* parameter, DeviceMemory& memory);

}  // namespace gridfuse::stand_in
