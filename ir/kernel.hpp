#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ir/expr.hpp"

namespace gridfuse {

// A kernel is the program of one group of lanes: a GPU block and its threads, or a CPU task and the
// lanes of its vectors. A value differs between lanes if it contains kVarying. On a CPU no loop
// bound or condition does, and there `lanes` may be 1.
//
// An expression is evaluated when a statement first needs it, and that value may be reused by every
// later statement of the same block and of the blocks inside it. Kernels contain no Axis, Read,
// Check or StopGradient.

enum class Place : std::uint8_t {
  Global,  ///< device memory, whose address is a parameter
  Tile,    ///< shared by a group: GPU shared memory, or a CPU worker's scratch block
  Owned,   ///< each lane has its own; offsets are constants, so it lives in registers
};

struct Buffer {
  std::string name;
  Type type = Type::F32;
  Place place = Place::Global;
  std::int64_t count = 1;  ///< elements of a Tile or Owned buffer
  int parameter = -1;      ///< of a Global buffer
  /// Global: nothing writes this memory during the launch.
  bool readOnly = false;
  /// Global: another group of this launch may have written it, so a GPU must not read it from L1.
  bool coherent = false;
  /// Owned: false if all lanes always hold the same value.
  bool varying = true;
};

/// Element `offset + lane * laneStride`, in the lanes where `mask` holds. Other lanes touch no
/// memory, whatever their offset. Offsets are i32 or i64 and may be negative. `laneStride` has the
/// offset's type and does not vary; it is 0 if the offset varies, and always on a GPU. A bool is
/// one byte.
struct Access {
  const Buffer* buffer = nullptr;
  Expr offset, laneStride, mask;
};

/// This lane's position in its group, as an i32 below `lanes`.
Expr lane(int lanes);
/// Gives 0 in masked lanes. `after` is ignored but for making this load differ from earlier ones of
/// memory that has changed since.
Expr load(const Access& access, Expr after);
Access accessOf(Expr load);
/// Whether its lanes touch different elements, or only some of them touch any.
bool variesByLane(const Access& access);

struct Statement;
using Block = std::vector<Statement>;

/// Evaluates `value` here. `symbol`, if there is one, stands for it in the rest of the block.
struct Let {
  Expr symbol, value;
};

struct Store {
  enum class Mode : std::uint8_t {
    Set,     ///< where a CPU's lanes collide, the last one wins
    Add,     ///< atomic on a GPU; on a CPU, colliding lanes add in order
    Max,     ///< the same
    Stream,  ///< CPU only: Set, past the caches where the vector is whole, dense and aligned
  };
  /// On a CPU, if no part of the access varies then neither does the value (Owned buffers aside),
  /// and it is written once.
  Access to;
  Expr value;
  Mode mode = Mode::Set;
};

/// Neighbouring elements in one instruction. On a GPU they take 4, 8 or 16 bytes, and their address
/// is a multiple of that. A CPU has only the store, with no gap between one lane's and the next's.
struct WideLoad {
  Exprs symbols;
  Access from;
};
struct WideStore {
  Access to;
  Exprs values;
  Store::Mode mode = Store::Mode::Set;
};

/// `for symbol in range(begin, end, step)`, all of one type, with `step` positive.
struct For {
  Expr symbol, begin, end, step;
  Block body;
};

/// Leaves the innermost For if `condition` holds.
struct Break {
  Expr condition;
};

struct If {
  Expr condition;
  Block ifTrue, ifFalse;
};

/// Binds each symbol to its value combined over a run of `width` lanes, in a fixed order. Every
/// lane of the group gets here, and gets the result of its own run. `width` is a power of two: on a
/// CPU all the lanes, and then the symbols do not vary.
struct Combine {
  Op op;  ///< Add, Mul, Min or Max
  int width;
  Exprs symbols, values;
};

/// GPU only. Binds `symbol` to the `value` of the lane `distance` further along this warp, or to
/// its own if there is none. Every lane of the warp gets here.
struct Shuffle {
  Expr symbol, value;
  int distance = 0;
};

/// Waits for the group's lanes, and makes their stores visible to each other. Nothing on a CPU.
struct Sync {
  /// For all groups, of a cooperative kernel: two u32 counters; see `Plan::counters`.
  const Buffer* counters = nullptr;
  /// For the lanes of one warp alone.
  bool inWarp = false;
};

/// Publishes the group's stores and counts it in. The bool `symbol` is true in the group that comes
/// last of `expected`, which then sees all their stores. The u32 counter is 0 before and after.
struct Arrive {
  Expr symbol;
  const Buffer* counters;
  Expr offset, expected;
};

/// Reports an error if `condition` holds in any lane, and carries on. `record` is a Global u64
/// buffer. The first to swap its element 0 from 0 to `site + 1` writes the Bits of its `details`
/// after that.
struct Fail {
  Expr condition;
  const Buffer* record;
  int site;
  Exprs details;
};

/// CPU only, with nothing varying, for `r < rows` and `c < columns`:
/// `to[toOffset + r * toPitch + c] = from[fromOffset + c * fromPitch + r]`.
struct Transpose {
  const Buffer* to;
  Expr toOffset, toPitch;
  const Buffer* from;
  Expr fromOffset, fromPitch;
  Expr rows, columns;
};

/// CPU only: asks for an element's cache line, without waiting. The offset does not vary, and may
/// be anywhere.
struct Prefetch {
  const Buffer* buffer;
  Expr offset;
};

struct Statement : std::variant<Let, Store, WideLoad, WideStore, For, Break, If, Combine, Shuffle,
                                Sync, Arrive, Fail, Transpose, Prefetch> {
  using variant::variant;
  int line = 0;  ///< in the user's program; 0 for that of the statement before
};

struct Kernel {
  std::string name;  ///< a C identifier, unique in its plan
  std::string file;  ///< that the statements' lines are in
  int lanes = 1;
  /// Each is passed as Bits: a symbol's value, or, where the symbol is null, a buffer's address.
  Exprs parameters;
  std::vector<const Buffer*> buffers;
  Expr group;  ///< an i32 or i64 symbol for this group's number
  /// GPU only. If set, the kernel is persistent: the launch has no more groups than can run at
  /// once, whatever it asks for, and this i32 symbol is their number.
  Expr groupCount;
  /// Whether they wait for each other, and so must all run at once.
  bool cooperative = false;
  /// GPU only: the most that a thread may use, or 0 to let the driver choose.
  int registers = 0;
  Block body;
};

}  // namespace gridfuse
