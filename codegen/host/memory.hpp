#pragma once

#include <optional>

#include "codegen/emit/target.hpp"

namespace gridfuse::codegen {

/// Chooses the instructions for a CPU's loads and stores:
///
///   one address                      a scalar access
///   a short, constant lane stride    whole vectors and shuffles
///   anything else                    a gather or a scatter
///
/// Where the processor cannot mask or scatter, or lanes may collide, a loop visits the active
/// lanes.
class HostMemory {
 public:
  HostMemory(Builder& builder, Target& target, int lanes)
      : builder_(builder), target_(target), lanes_(lanes) {}

  Value load(const Address& from);
  void store(const Address& to, Value value, Store::Mode mode);
  /// Each lane's values side by side, where the stride between lanes is their number.
  void storeInterleaved(const Address& to, Values values, Store::Mode mode);
  /// 0, 1, 2, …
  Value laneNumbers(llvm::Type* type);

  /// After the kernel's last store.
  void finish();

 private:
  void stream(const Address& to, Value value);
  Value loadAtAnyStride(const Address& from);
  /// The stride between lanes, if it is a constant.
  [[nodiscard]] std::optional<std::int64_t> strideOf(const Address& address) const;
  [[nodiscard]] bool canMask(const Address& address) const;
  llvm::Type* elementType(const Address& address);
  llvm::Type* vectorType(const Address& address);
  Value advance(const Address& address, Value elements);
  Value laneOffsets(const Address& address);
  Value maskOf(const Address& address) { return builder_.spread(address.mask, lanes_); }
  /// Constant memory for a masked load to read instead.
  Value zeros();

  Value loadScalar(const Address& from);
  Value loadStrided(const Address& from, int stride);
  Value gather(const Address& from);
  void loadEachLane(const Address& from, Value into);
  /// Transposes many values, so that each lane stores its own as a few vectors, through the cache.
  void storeRecords(const Address& to, const Values& fields);
  void storeStrided(const Address& to, Value value, int stride);
  void storeEachLane(const Address& to, Value value, Store::Mode mode);
  void storeScalar(const Address& to, Value pointer, Value value, Store::Mode mode);
  Value merge(const Address& to, Value old, Value value, Store::Mode mode);

  /// Emits a loop over the active lanes, in order, giving each one's number and element.
  void forEachLane(const Address& address,
                   llvm::function_ref<void(Value lane, Value pointer)> body);
  Value spill(Value vector);
  Value loadElement(const Address& from, Value pointer);

  Builder& builder_;
  Target& target_;
  int lanes_;
  bool hasStreamed_ = false;
};

}  // namespace gridfuse::codegen
