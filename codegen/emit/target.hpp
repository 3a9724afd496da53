#pragma once

#include "codegen/emit/builder.hpp"
#include "ir/kernel.hpp"

namespace gridfuse::codegen {

/// An Access to Global or Tile memory, evaluated. A lane's element is at
/// `pointer + offsets[lane] + lane * laneStride`.
struct Address {
  const Buffer* buffer = nullptr;
  Value pointer = nullptr;
  Value offsets = nullptr;  ///< a vector, or null
  Value laneStride = nullptr;
  Value mask = nullptr;
};

/// What only a GPU does. Loads and stores move values of the stored types.
class WarpOperations {
 public:
  virtual Values loadWide(const Address& from, std::size_t count) = 0;
  virtual Value shuffle(Value value, int distance) = 0;
  virtual void syncWarp() = 0;

 protected:
  ~WarpOperations() = default;
};

/// What differs between a CPU and a GPU. Loads and stores move values of the stored types.
class Target {
 public:
  /// What a group finds when it starts.
  struct Frame {
    Value parameters = nullptr;  ///< the address of their Bits
    Value tile = nullptr;        ///< the address of the first Tile buffer
    llvm::PointerType* globalPointer = nullptr;
  };

  Target() = default;
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  virtual ~Target() = default;

  /// Starts the kernel's function. Its Tile buffers take `tileBytes`.
  virtual Frame begin(std::int64_t tileBytes) = 0;
  /// Emits `body` for each group that one call runs, given its number and how many there are.
  virtual void forEachGroup(llvm::function_ref<void(Value group, Value count)> body) = 0;
  /// How much tile memory the code so far needs, the target's own included.
  [[nodiscard]] virtual std::int64_t tileBytes() const = 0;

  virtual Value lane() = 0;
  virtual Value load(const Address& from) = 0;
  virtual void store(const Address& to, Value value, Store::Mode mode) = 0;
  virtual void storeWide(const Address& to, const Values& values, Store::Mode mode) = 0;

  /// Fmod or a Maths operation, on f32 or f64 operands of one shape.
  virtual Value maths(Op op, Type type, const Values& operands) = 0;
  /// Min or Max, on f32 or f64 operands of one shape.
  virtual Value extremum(Op op, Value a, Value b) = 0;

  virtual Values combine(const Combine& statement, Values values) = 0;
  /// `counters` is null unless every group waits.
  virtual void sync(Value counters) = 0;
  virtual Value arrive(Value counter, Value expected) = 0;

  virtual WarpOperations& warp() { internalError("a CPU kernel has a GPU's statement"); }
};

}  // namespace gridfuse::codegen
