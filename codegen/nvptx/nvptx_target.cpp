#include "codegen/nvptx/nvptx_target.hpp"

#include <fmt/core.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Support/NVPTXAddrSpace.h>

#include <algorithm>

#include "codegen/emit/operations.hpp"
#include "codegen/nvptx/memory.hpp"
#include "ir/plan.hpp"

namespace gridfuse::codegen {
namespace {

namespace Intrinsic = llvm::Intrinsic;

constexpr int kWarpLanes = 32;
constexpr std::size_t kFewValues = 8;
// What a multiprocessor of every GPU holds.
constexpr int kRegisterFile = 1 << 16;
constexpr int kFewestResidentLanes = 1024;

class NvptxTarget final : public Target, WarpOperations {
 public:
  NvptxTarget(Builder& builder, const Kernel& kernel) : builder_(builder), kernel_(kernel) {}

  Frame begin(std::int64_t tileBytes) override {
    scratchStart_ = tileBytes;
    llvm::LLVMContext& context = builder_.getContext();
    llvm::PointerType* global = builder_.getPtrTy(llvm::NVPTXAS::ADDRESS_SPACE_GLOBAL);
    const std::size_t count = std::max<std::size_t>(1, kernel_.parameters.size());
    const bool isDirect = count <= KernelCode::kMaxDirectParameters;
    llvm::Function* function =
        builder_.beginFunction(kernel_.name, {isDirect ? builder_.getPtrTy() : global});
    function->setCallingConv(llvm::CallingConv::PTX_Kernel);
    function->setConvergent();
    // This lets the driver give each thread as many registers as such a block can have.
    function->addFnAttr("nvvm.maxntid", std::to_string(kernel_.lanes));
    if (kernel_.registers > 0) {
      const int groups = kRegisterFile / (kernel_.registers * kernel_.lanes);
      function->addFnAttr("nvvm.minctasm", std::to_string(std::clamp(
                                               groups, 1, kFewestResidentLanes / kernel_.lanes)));
    }
    if (isDirect) {
      function->addParamAttr(0, llvm::Attribute::getWithByValType(
                                    context, llvm::ArrayType::get(builder_.getInt64Ty(), count)));
      function->addParamAttr(0,
                             llvm::Attribute::getWithAlignment(context, llvm::Align(sizeof(Bits))));
    }
    // An external array of no size is PTX's way to name dynamic shared memory.
    tile_ = new llvm::GlobalVariable(
        builder_.module(), llvm::ArrayType::get(builder_.getInt8Ty(), 0),
        /*isConstant=*/false, llvm::GlobalValue::ExternalLinkage, nullptr, "shared$tile", nullptr,
        llvm::GlobalValue::NotThreadLocal, llvm::NVPTXAS::ADDRESS_SPACE_SHARED);
    tile_->setAlignment(llvm::Align(16));
    return {function->getArg(0), tile_, global};
  }

  void forEachGroup(llvm::function_ref<void(Value, Value)> body) override {
    body(group(), groupCount());
  }

  [[nodiscard]] std::int64_t tileBytes() const override { return scratchStart_ + scratchBytes_; }

  Value lane() override {
    llvm::CallInst* lane = builder_.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_tid_x, {});
    lane->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, kernel_.lanes)});
    return lane;
  }

  Value load(const Address& from) override { return emitGpuLoad(builder_, from, 1)[0]; }
  void store(const Address& to, Value value, Store::Mode mode) override {
    emitGpuStore(builder_, to, {value}, mode);
  }

  WarpOperations& warp() override { return *this; }
  Values loadWide(const Address& from, std::size_t count) override {
    return emitGpuLoad(builder_, from, count);
  }
  void storeWide(const Address& to, const Values& values, Store::Mode mode) override {
    emitGpuStore(builder_, to, values, mode);
  }
  Value shuffle(Value value, int distance) override {
    return exchange(
        distance < 0 ? Intrinsic::nvvm_shfl_sync_up_i32 : Intrinsic::nvvm_shfl_sync_down_i32, value,
        std::abs(distance));
  }
  void syncWarp() override {
    builder_.CreateIntrinsic(Intrinsic::nvvm_bar_warp_sync, {builder_.getInt32(-1)});
  }

  Value maths(Op op, Type type, const Values& operands) override {
    const auto call = [&](std::string_view function, const Values& arguments) {
      return builder_.callExternal(fmt::format("__nv_{}{}", function, type == Type::F32 ? "f" : ""),
                                   builder_.typeOf(type), arguments);
    };
    Value result = call(op == Op::Pow ? "pow" : infoOf(op).spelling, operands);
    if (op != Op::Log2 && op != Op::Log10) return result;
    // libdevice's log2(8) is just under 3, and programs often take the floor of such a logarithm.
    Value whole = builder_.CreateUnaryIntrinsic(Intrinsic::rint, result);
    Value isClose = builder_.CreateFCmpOLT(builder_.abs(builder_.CreateFSub(result, whole)),
                                           Builder::real(result, 0x1p-14));
    const auto snap = [&] {
      Value power = call(op == Op::Log2 ? "exp2" : "exp10", {whole});
      return builder_.CreateSelect(builder_.CreateFCmpOEQ(power, operands[0]), whole, result);
    };
    return builder_.patchLanes(isClose, snap, result);
  }

  Value extremum(Op op, Value a, Value b) override {
    const bool isMax = op == Op::Max;
    if (a->getType()->isFloatTy() && builder_.machine().computeCapability >= 80) {
      return builder_.CreateBinaryIntrinsic(isMax ? Intrinsic::maximum : Intrinsic::minimum, a, b);
    }
    // PTX's plain min and max order the zeros, but skip a NaN.
    Value number =
        builder_.CreateBinaryIntrinsic(isMax ? Intrinsic::maximumnum : Intrinsic::minimumnum, a, b);
    return builder_.CreateSelect(builder_.CreateFCmpUNO(a, b),
                                 llvm::ConstantFP::getQNaN(a->getType()), number);
  }

  Values combine(const Combine& statement, Values values) override {
    const auto isAlike = [&](Expr symbol) { return symbol.type() == statement.symbols[0].type(); };
    if (values.size() > kFewValues && statement.width > kWarpLanes &&
        statement.width == kernel_.lanes && std::ssize(values) <= kernel_.lanes &&
        isFloat(statement.symbols[0].type()) && std::ranges::all_of(statement.symbols, isAlike))
      return combineMany(statement, std::move(values));
    butterfly(statement, values, std::min(statement.width, kWarpLanes));
    if (statement.width <= kWarpLanes) return values;

    // Each warp publishes its result. Then each warp of a run combines all of that run's.
    const int warps = llvm::divideCeil(kernel_.lanes, kWarpLanes);
    const int warpsInRun = statement.width / kWarpLanes;
    Value warp = builder_.CreateLShr(lane(), llvm::Log2_32(kWarpLanes));
    Value source = builder_.CreateOr(builder_.CreateAnd(warp, builder_.getInt32(-warpsInRun)),
                                     builder_.CreateAnd(lane(), warpsInRun - 1));
    Values tables;
    std::int64_t bytes = 0;
    for (Value& value : values) {
      value = builder_.toStored(value);
      tables.push_back(
          builder_.CreateConstGEP1_32(builder_.getInt8Ty(), tile_, scratchStart_ + bytes));
      bytes += llvm::alignTo<sizeof(Bits)>(warps * value->getType()->getScalarSizeInBits() / 8);
    }
    scratchBytes_ = std::max(scratchBytes_, bytes);
    builder_.ifThen(builder_.CreateIsNull(builder_.CreateAnd(lane(), kWarpLanes - 1)), [&] {
      for (auto [value, table] : llvm::zip(values, tables)) {
        builder_.CreateStore(value, builder_.CreateGEP(value->getType(), table, warp));
      }
    });
    barrier();
    for (auto [value, table, symbol] : llvm::zip(values, tables, statement.symbols)) {
      llvm::Type* type = value->getType();
      value = builder_.fromStored(
          builder_.CreateLoad(type, builder_.CreateGEP(type, table, source)), symbol.type());
    }
    // The next Combine uses the same memory.
    barrier();
    butterfly(statement, values, warpsInRun);
    return values;
  }

  void sync(Value counters) override {
    barrier();
    if (counters == nullptr) return;
    // The groups' additions come to 2**31, so the last one flips the top bit and restores the rest.
    // Arriving and releasing the others are then one trip to memory.
    builder_.ifThen(builder_.CreateIsNull(lane()), [&] {
      Value phase = builder_.CreateConstGEP1_32(builder_.getInt32Ty(), counters, 1);
      Value rest = builder_.CreateSub(builder_.getInt32((1U << 31) + 1), groupCount());
      Value share =
          builder_.CreateSelect(builder_.CreateIsNull(group()), rest, builder_.getInt32(1));
      fence();
      Value before = atomic(llvm::AtomicRMWInst::Add, phase, share);
      Values nothing;
      builder_.doWhile(nothing, [&] {
        return builder_.CreateIsNotNeg(builder_.CreateXor(loadAtomic(phase), before));
      });
      fence();
    });
    barrier();
  }

  Value arrive(Value counter, Value expected) override {
    barrier();
    Value isLast = builder_.patchLanes(
        builder_.CreateIsNull(lane()), [&] { return countIn(counter, expected); },
        builder_.getFalse());
    return builder_.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_red_or_aligned_all,
                                    {builder_.getInt32(0), isLast});
  }

 private:
  Value group() { return builder_.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_ctaid_x, {}); }
  Value groupCount() {
    return builder_.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_nctaid_x, {});
  }

  void barrier() {
    builder_.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_sync_aligned_all, {builder_.getInt32(0)});
  }

  void fence() {
    builder_.CreateFence(llvm::AtomicOrdering::AcquireRelease, deviceScope(builder_));
  }

  Value loadAtomic(Value counter) {
    llvm::LoadInst* value = builder_.CreateLoad(builder_.getInt32Ty(), counter);
    value->setAtomic(llvm::AtomicOrdering::Monotonic, deviceScope(builder_));
    return value;
  }

  Value atomic(llvm::AtomicRMWInst::BinOp operation, Value counter, Value operand) {
    return builder_.CreateAtomicRMW(operation, counter, operand, llvm::Align(4),
                                    llvm::AtomicOrdering::Monotonic, deviceScope(builder_));
  }

  /// Whether this group is the last of `expected`, which takes the counter back to 0. After a
  /// barrier, one thread's fences order the accesses of its whole block.
  Value countIn(Value counter, Value expected) {
    Value last = builder_.CreateSub(expected, builder_.getInt32(1));
    fence();
    Value before = atomic(llvm::AtomicRMWInst::UIncWrap, counter, last);
    fence();
    return builder_.CreateICmpEQ(before, last);
  }

  /// Over the whole group. At each step a lane hands half its values to its partner, so that it
  /// takes one shuffle for each value and not five.
  Values combineMany(const Combine& statement, Values values) {
    const auto count = static_cast<unsigned>(values.size());
    llvm::Type* type = values[0]->getType();
    const auto join = [&](Value a, Value b) {
      return emitOperation(builder_, *this, statement.op, statement.symbols[0].type(), {a, b});
    };
    for (int distance = 1; distance < kWarpLanes; distance *= 2) {
      Value isOdd = builder_.CreateIsNotNull(builder_.CreateAnd(lane(), distance));
      Values halved;
      for (std::size_t k = 0; k < values.size(); k += 2) {
        Value even = values[k];
        Value odd = values[std::min(k + 1, values.size() - 1)];
        Value given = builder_.CreateSelect(isOdd, even, odd);
        halved.push_back(join(builder_.CreateSelect(isOdd, odd, even),
                              exchange(Intrinsic::nvvm_shfl_sync_bfly_i32, given, distance)));
      }
      values = std::move(halved);
    }
    // A lane's value k is now its warp's total of value `k * kWarpLanes + lane`.
    const int pitch = std::ssize(values) * kWarpLanes;
    const int warps = kernel_.lanes / kWarpLanes;
    scratchBytes_ =
        std::max<std::int64_t>(scratchBytes_, warps * pitch * type->getScalarSizeInBits() / 8);
    Value table = builder_.CreateConstGEP1_32(builder_.getInt8Ty(), tile_, scratchStart_);
    Value warp = builder_.CreateLShr(lane(), llvm::Log2_32(kWarpLanes));
    Value own = builder_.CreateGEP(
        type, table,
        builder_.CreateAdd(builder_.CreateMul(warp, builder_.getInt32(pitch - kWarpLanes)),
                           lane()));
    for (auto [k, value] : llvm::enumerate(values))
      builder_.CreateStore(value, builder_.CreateConstGEP1_32(type, own, k * kWarpLanes));
    barrier();
    builder_.ifThen(builder_.CreateICmpULT(lane(), builder_.getInt32(count)), [&] {
      Value column = builder_.CreateGEP(type, table, lane());
      Value total = builder_.CreateLoad(type, column);
      for (int other = 1; other < warps; ++other)
        total = join(total, builder_.CreateLoad(
                                type, builder_.CreateConstGEP1_32(type, column, other * pitch)));
      builder_.CreateStore(total, column);
    });
    barrier();
    Values totals;
    for (unsigned k = 0; k < count; ++k)
      totals.push_back(builder_.CreateLoad(type, builder_.CreateConstGEP1_32(type, table, k)));
    barrier();
    return totals;
  }

  /// The operations commute, so both lanes of each pair compute the same bits.
  void butterfly(const Combine& statement, Values& values, int width) {
    for (int distance = width / 2; distance > 0; distance /= 2) {
      for (auto [value, symbol] : llvm::zip(values, statement.symbols)) {
        value =
            emitOperation(builder_, *this, statement.op, symbol.type(),
                          {value, exchange(Intrinsic::nvvm_shfl_sync_bfly_i32, value, distance)});
      }
    }
  }

  Value exchange(Intrinsic::ID shuffle, Value value, int distance) {
    const int furthest = shuffle == Intrinsic::nvvm_shfl_sync_up_i32 ? 0 : kWarpLanes - 1;
    const auto exchangeWord = [&](Value bits) {
      Value word = builder_.CreateIntrinsic(
          shuffle, {builder_.getInt32(-1), builder_.CreateZExtOrTrunc(bits, builder_.getInt32Ty()),
                    builder_.getInt32(distance), builder_.getInt32(furthest)});
      return builder_.CreateZExtOrTrunc(word, bits->getType());
    };
    Value bits = builder_.floatToBits(value);
    Value result = exchangeWord(bits);
    if (bits->getType()->isIntegerTy(64)) {
      result = builder_.CreateOr(
          result, builder_.CreateShl(exchangeWord(builder_.CreateLShr(bits, 32)), 32));
    }
    return builder_.CreateBitCast(result, value->getType());
  }

  Builder& builder_;
  const Kernel& kernel_;
  llvm::GlobalVariable* tile_ = nullptr;
  /// Shared memory for Combine, after the kernel's own.
  std::int64_t scratchStart_ = 0, scratchBytes_ = 0;
};

}  // namespace

std::unique_ptr<Target> makeNvptxTarget(Builder& builder, const Kernel& kernel) {
  return std::make_unique<NvptxTarget>(builder, kernel);
}

}  // namespace gridfuse::codegen
