#include "codegen/host/host_target.hpp"

#include <llvm/IR/PatternMatch.h>

#include "codegen/emit/operations.hpp"
#include "codegen/host/maths.hpp"
#include "codegen/host/memory.hpp"

namespace gridfuse::codegen {
namespace {

class HostTarget final : public Target {
 public:
  HostTarget(Builder& builder, const Kernel& kernel)
      : builder_(builder), kernel_(kernel), memory_(builder, *this, kernel.lanes) {}

  Frame begin(std::int64_t tileBytes) override {
    tileBytes_ = tileBytes;
    llvm::PointerType* pointer = builder_.getPtrTy();
    llvm::Type* index = builder_.getInt64Ty();
    // The prefix keeps a kernel from taking the name of a routine that it imports.
    function_ =
        builder_.beginFunction("gridfuse_" + kernel_.name, {pointer, index, index, pointer});
    function_->addFnAttr("prefer-vector-width", "512");
    function_->addParamAttr(
        3, llvm::Attribute::getWithAlignment(builder_.getContext(), llvm::Align(64)));
    return {function_->getArg(0), function_->getArg(3), pointer};
  }

  void forEachGroup(llvm::function_ref<void(Value, Value)> body) override {
    if (kernel_.groupCount) internalError("a CPU kernel is persistent");
    Values group{function_->getArg(1)};
    Value end = function_->getArg(2);
    builder_.ifThen(builder_.CreateICmpSLT(group[0], end), [&] {
      builder_.doWhile(group, [&] {
        body(group[0], nullptr);
        group[0] = builder_.CreateNSWAdd(group[0], builder_.getInt64(1));
        return builder_.CreateICmpSLT(group[0], end);
      });
    });
    memory_.finish();
  }

  [[nodiscard]] std::int64_t tileBytes() const override { return tileBytes_; }

  Value lane() override { return memory_.laneNumbers(builder_.getInt32Ty()); }
  Value load(const Address& from) override { return memory_.load(from); }
  void store(const Address& to, Value value, Store::Mode mode) override {
    memory_.store(to, value, mode);
  }

  void storeWide(const Address& to, const Values& values, Store::Mode mode) override {
    memory_.storeInterleaved(to, values, mode);
  }

  Value maths(Op op, Type type, const Values& operands) override {
    return emitHostMaths(builder_, op, type, operands);
  }

  Value extremum(Op op, Value a, Value b) override {
    if (llvm::isa<llvm::Constant>(a)) std::swap(a, b);
    const bool isMax = op == Op::Max;
    const auto pick = [&](Value x, Value y) {
      return isMax ? builder_.atLeast(x, y) : builder_.atMost(x, y);
    };
    const llvm::APFloat* limit = nullptr;
    if (llvm::PatternMatch::match(b, llvm::PatternMatch::m_APFloat(limit)) && !limit->isNaN()) {
      const bool beatsOtherZero = isMax ? limit->isPosZero() : limit->isNegZero();
      if (!beatsOtherZero) return pick(a, b);
      return builder_.CreateSelect(
          isMax ? builder_.CreateFCmpOLE(a, b) : builder_.CreateFCmpOGE(a, b), b, a);
    }
    // The two orders agree but for NaNs and zeros. Or-ing their bits keeps a NaN, and prefers -0.0.
    Value first = builder_.floatToBits(pick(a, b));
    Value second = builder_.floatToBits(pick(b, a));
    Value either = builder_.CreateOr(first, second);
    if (isMax) {
      Value sign = builder_.floatToBits(Builder::real(a, -0.0));
      either =
          builder_.CreateXor(either, builder_.CreateAnd(builder_.CreateXor(first, second), sign));
    }
    return builder_.bitsToFloat(either);
  }

  Values combine(const Combine& statement, Values values) override {
    if (statement.width != kernel_.lanes) internalError("a CPU kernel combines part of a vector");
    if (kernel_.lanes == 1) return values;
    for (auto [value, symbol] : llvm::zip(values, statement.symbols)) {
      value = foldHalves(statement.op, symbol.type(), builder_.spread(value, kernel_.lanes));
    }
    return values;
  }

  void sync(Value counters) override {
    if (counters != nullptr) internalError("a CPU kernel waits for other groups");
  }

  Value arrive(Value counter, Value expected) override {
    Value one = builder_.getInt32(1);
    Value before = builder_.CreateAtomicRMW(llvm::AtomicRMWInst::Add, counter, one, llvm::Align(4),
                                            llvm::AtomicOrdering::AcquireRelease);
    Value isLast = builder_.CreateICmpEQ(builder_.CreateAdd(before, one), expected);
    builder_.ifThen(isLast, [&] { builder_.CreateStore(builder_.getInt32(0), counter); });
    return isLast;
  }

 private:
  /// Combines the lower half with the upper, until one element is left.
  Value foldHalves(Op op, Type type, Value vector) {
    if (type == Type::Bool) {
      return op == Op::Max ? builder_.any(vector)
                           : builder_.CreateNot(builder_.any(builder_.CreateNot(vector)));
    }
    for (int half = Builder::lanesOf(vector) / 2; half > 1; half /= 2) {
      Value low = builder_.shuffle(vector, vector, half, [](int i) { return i; });
      Value high = builder_.shuffle(vector, vector, half, [&](int i) { return half + i; });
      vector = emitOperation(builder_, *this, op, type, {low, high});
    }
    return emitOperation(builder_, *this, op, type,
                         {builder_.CreateExtractElement(vector, std::uint64_t{0}),
                          builder_.CreateExtractElement(vector, 1)});
  }

  Builder& builder_;
  const Kernel& kernel_;
  HostMemory memory_;
  llvm::Function* function_ = nullptr;
  std::int64_t tileBytes_ = 0;
};

}  // namespace

std::unique_ptr<Target> makeHostTarget(Builder& builder, const Kernel& kernel) {
  return std::make_unique<HostTarget>(builder, kernel);
}

}  // namespace gridfuse::codegen
