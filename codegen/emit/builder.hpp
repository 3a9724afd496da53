#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <cstdint>
#include <string>

#include "ir/machine.hpp"
#include "ir/scalar.hpp"

namespace gridfuse::codegen {

/// A scalar, or on a CPU a vector with an element for each lane.
using Value = llvm::Value*;
using Values = llvm::SmallVector<Value, 4>;

enum class Odds : std::uint8_t { Unknown, Rare };

/// LLVM's builder, with gridfuse's types, vector shapes and structured control flow.
class Builder : public llvm::IRBuilder<> {
 public:
  Builder(llvm::Module& module, const Machine& machine)
      : IRBuilder(module.getContext()), module_(module), machine_(machine) {}

  [[nodiscard]] llvm::Module& module() const { return module_; }
  [[nodiscard]] const Machine& machine() const { return machine_; }

  /// In a register, a bool is an i1, and an f16 or bf16 is its bits.
  llvm::Type* typeOf(Type type);
  /// In memory, a bool is a byte.
  llvm::Type* storedTypeOf(Type type);
  Value toStored(Value value);
  Value fromStored(Value stored, Type type);
  Value constant(Scalar scalar);
  /// A value as the i64 that holds its Bits.
  Value toBits(Value value, Type type);

  /// 1 for a scalar.
  static int lanesOf(Value value);
  /// `element` if `like` is a scalar, else a vector of as many.
  static llvm::Type* shapedLike(Value like, llvm::Type* element);
  /// Constants with the type and shape of `like`.
  static Value integer(Value like, std::int64_t value);
  static Value real(Value like, double value);

  /// Repeats a scalar for each lane, if there are several.
  Value spread(Value value, int lanes);
  /// Spreads the scalars among `values`, if there is a vector too.
  void unify(Values& values);
  /// Element `source(i)` of `a` followed by `b`, for each `i` below `count`.
  Value shuffle(Value a, Value b, int count, llvm::function_ref<int(int)> source);
  /// Applies what takes one CPU register of each operand to operands that may fill several.
  Value inRegisters(const Values& operands, llvm::function_ref<Value(const Values&)> function);
  /// An integer with a bit for each lane.
  Value laneBits(Value mask);
  Value any(Value mask) { return CreateIsNotNull(laneBits(mask)); }

  Value floatToBits(Value value);
  Value bitsToFloat(Value bits);
  Value abs(Value value) { return CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value); }
  Value fma(Value a, Value b, Value c);
  /// For reading, as data, into the second-level cache.
  void prefetch(Value address) {
    CreateIntrinsic(llvm::Intrinsic::prefetch, {address->getType()},
                    {address, getInt32(0), getInt32(2), getInt32(1)});
  }
  Value isNan(Value value) { return CreateFCmpUNO(value, value); }
  /// These give `x` if either side is NaN and for two zeros, and are one instruction on x86.
  Value atMost(Value x, Value limit) { return CreateSelect(CreateFCmpOLT(limit, x), limit, x); }
  Value atLeast(Value x, Value limit) { return CreateSelect(CreateFCmpOGT(limit, x), limit, x); }
  Value clamp(Value x, double low, double high) {
    return atMost(atLeast(x, real(x, low)), real(x, high));
  }

  /// Starts the kernel's function.
  llvm::Function* beginFunction(const std::string& name, llvm::ArrayRef<llvm::Type*> parameters);
  llvm::BasicBlock* newBlock();
  /// Stack memory, which becomes a register if it is only loaded and stored whole.
  Value local(llvm::Type* type, Value initial = nullptr);
  /// Calls a function of a library that the target links or imports.
  llvm::CallInst* callExternal(const std::string& name, llvm::Type* result,
                               llvm::ArrayRef<Value> arguments);

  void ifThen(Value condition, llvm::function_ref<void()> body, Odds odds = Odds::Unknown);
  /// `usual`, but `rare` in the lanes of `mask`. It is computed only if there are any.
  Value patchLanes(Value mask, llvm::function_ref<Value()> rare, Value usual);
  /// Runs `body` at least once, and again while it gives true. It replaces the `carried` values.
  void doWhile(Values& carried, llvm::function_ref<Value()> body);

 private:
  llvm::Module& module_;
  Machine machine_;
};

}  // namespace gridfuse::codegen
