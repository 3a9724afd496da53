#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/diagnostic.hpp"
#include "ir/machine.hpp"
#include "ir/signature.hpp"

namespace gridfuse {

// A plan is flat data that outlives the compiler: steps over registers, which hold Bits or device
// addresses. A call copies `registers`, sets the arguments', runs `prologue`, sets the results'
// addresses and runs `body`.

using Register = std::int32_t;

enum class StepKind : std::uint8_t {
  Compute,     ///< target = evaluate(op, type, operandType, a, b, c)
  Move,        ///< target = a
  Guard,       ///< unless a, this plan does not fit the call; `failures[target]` says why
  Check,       ///< unless a, the call fails with `failures[target]`
  Allocate,    ///< target = the address of a bytes; a may be 0, or INT64_MAX for "too many"
  Free,        ///< the block at address a, which Allocate gave; later launches may reuse it at once
  Copy,        ///< b bytes from address a to address target, unless they are the same
  Fetch,       ///< target = the element of `type` at address a, once earlier launches are done
  Launch,      ///< `launches[target]`, unless it has no groups
  Jump,        ///< to step `target`
  JumpUnless,  ///< to step `target`, unless a
};

/// Operands that a step does not use are register 0.
struct Step {
  StepKind kind = StepKind::Move;
  Op op = Op::Add;
  Type type = Type::I64;
  Type operandType = Type::I64;
  std::int32_t target = 0;
  Register a = 0, b = 0, c = 0;
};

struct Failure {
  int site = 0;
  std::vector<Register> details;
};

struct Launch {
  int kernel = 0;
  Register groups = 0;
  Register work = 0;   ///< roughly how many scalar operations, to judge whether threads would pay
  Register bytes = 0;  ///< the least that it must move to and from memory
  std::vector<Register> parameters;
};

/// Machine code for one kernel.
struct KernelCode {
  /// More parameters than this reach a GPU kernel as one address of device memory that holds them.
  /// Fewer are its one parameter: an array of Bits, by value, with at least one element.
  static constexpr int kMaxDirectParameters = 500;
  /// A host kernel runs groups `first` up to `end`. `tile` is `tileBytes` of memory that belong to
  /// this thread, aligned to 64.
  using HostEntry = void (*)(const Bits* parameters, std::int64_t first, std::int64_t end,
                             void* tile);

  std::string name;
  int lanes = 1;  ///< a GPU block's threads; its grid and blocks have one dimension
  bool persistent = false, cooperative = false;
  std::int64_t tileBytes = 0;  ///< on a GPU, dynamic shared memory
  /// PTX text; or position-independent host code and constants, with the entry at `entry`.
  std::string image;
  std::int64_t entry = 0;
  /// Host functions that the code calls. The loader writes each one's address at its offset.
  struct Import {
    std::string name;
    std::int64_t offset = 0;
  };
  std::vector<Import> imports;
  /// Of host code that was compiled for a profiler: where each line of `file` starts, from `entry`.
  struct Line {
    std::int64_t offset = 0;
    std::int32_t number = 0;
  };
  std::string file;
  std::vector<Line> lines;
};

struct PlanArgument {
  std::string name;
  /// Of a number, its value. Of an array, the address of its first element; its sizes follow, and
  /// then its strides.
  Register first = 0;
  bool written = false;
};

/// A dense array. The prologue computes its sizes and strides.
struct PlanResult {
  Type type = Type::F32;
  Register address = 0;
  std::vector<Register> sizes, strides;
};

/// What `explain` says.
struct Report {
  struct Region {
    std::string name;
    std::vector<int> lines;
    std::string schedule;
    std::vector<int> kernels;  ///< more than one where sizes choose among variants
    std::vector<std::string> reads, writes;
  };
  struct Stored {
    std::string name;
    std::string type;
    int line = 0;
    std::string reason;
  };
  std::vector<Region> regions;
  std::vector<Stored> stored;
  /// Numbers that were fixed, copies left in loops, and arguments whose layout costs extra.
  std::vector<std::string> notes;
};

struct Plan {
  static constexpr Register kNoRegister = -1;
  static constexpr int kCounters = 4096;

  Machine machine;
  std::vector<Bits> registers;
  std::vector<PlanArgument> arguments;  ///< the signature's arrays and numbers, depth first
  std::vector<PlanResult> results;
  ResultTree resultTree;

  /// If a kernel can fail: set by the call to the address of `1 + Site::kMaxValues` zeroed Bits. It
  /// looks at them at each Fetch and at its end, and on a CPU after each launch. See Fail.
  Register errorRecord = kNoRegister;
  /// If a kernel needs them: set by the call to the address of kCounters u32s that no other running
  /// kernel uses. Between kernels they are 0, but for the last, which may be 2^31.
  Register counters = kNoRegister;
  /// If there are `constants`: set by the call to their address on its device.
  Register constantsAddress = kNoRegister;
  /// The elements of the program's tables. Nothing writes them.
  std::vector<Bits> constants;

  std::vector<Step> prologue;  ///< only Compute and Guard
  std::vector<Step> body;
  std::vector<Launch> launches;
  std::vector<Failure> failures;
  std::vector<Site> sites;
  std::vector<KernelCode> kernels;
  Report report;
};

}  // namespace gridfuse
