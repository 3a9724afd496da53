#include "codegen/emit/statements.hpp"

#include <fmt/core.h>

#include "codegen/emit/expressions.hpp"
#include "codegen/emit/line_table.hpp"
#include "codegen/emit/operations.hpp"

namespace gridfuse::codegen {
namespace {

class Statements {
 public:
  Statements(Builder& builder, Target& target, const Kernel& kernel)
      : builder_(builder),
        target_(target),
        kernel_(kernel),
        values_(builder, target, kernel.lanes) {}

  void emitFunction(bool lines) {
    bindParameters();
    if (lines) beginLineTable(builder_, kernel_.file);
    target_.forEachGroup([&](Value group, Value count) {
      const Expressions::Scope scope(values_);
      for (auto [symbol, value] : {std::pair{kernel_.group, group}, {kernel_.groupCount, count}}) {
        if (!symbol) continue;
        values_.bind(symbol, builder_.CreateZExtOrTrunc(value, builder_.typeOf(symbol.type())));
      }
      emit(kernel_.body);
    });
    builder_.CreateRetVoid();
  }

 private:
  void bindParameters() {
    // A CPU's tiles start on cache lines. A GPU's shared memory is too scarce for that.
    const std::int64_t alignment = builder_.machine().isGpu() ? 16 : 64;
    std::vector<std::pair<const Buffer*, std::int64_t>> tiles;
    std::int64_t tileBytes = 0;
    for (const Buffer* buffer : kernel_.buffers) {
      if (buffer->place != Place::Tile) continue;
      tiles.emplace_back(buffer, tileBytes);
      tileBytes += llvm::alignToPowerOf2(buffer->count * bytesOf(buffer->type), alignment);
    }
    const Target::Frame frame = target_.begin(tileBytes);
    for (const auto& [buffer, offset] : tiles) {
      values_.place(buffer, builder_.CreateConstGEP1_64(builder_.getInt8Ty(), frame.tile, offset));
    }

    const auto parameter = [&](std::size_t position, llvm::Type* type) {
      llvm::LoadInst* value = builder_.CreateAlignedLoad(
          type, builder_.CreateConstGEP1_64(builder_.getInt64Ty(), frame.parameters, position),
          llvm::Align(sizeof(Bits)));
      value->setMetadata(llvm::LLVMContext::MD_invariant_load,
                         llvm::MDNode::get(builder_.getContext(), {}));
      return value;
    };
    for (const Buffer* buffer : kernel_.buffers) {
      if (buffer->place != Place::Global) continue;
      values_.place(buffer, parameter(buffer->parameter, frame.globalPointer));
    }
    for (auto [position, symbol] : llvm::enumerate(kernel_.parameters)) {
      if (!symbol) continue;
      Value stored = parameter(position, builder_.storedTypeOf(symbol.type()));
      values_.bind(symbol, builder_.fromStored(stored, symbol.type()));
    }
  }

  void emit(const Block& block) {
    const Expressions::Scope scope(values_);
    for (const Statement& statement : block) {
      if (statement.line != 0) setLine(builder_, statement.line);
      std::visit([&](const auto& kind) { emit(kind); },
                 static_cast<const Statement::variant&>(statement));
    }
  }

  Value uniform(Expr expr) {
    Value value = values_(expr);
    if (Builder::lanesOf(value) > 1) internalError("a CPU kernel branches on a varying value");
    return value;
  }

  void emit(const Let& let) {
    Value value = values_(let.value);
    if (let.symbol) values_.bind(let.symbol, value);
  }

  void emit(const Store& store) {
    Value value = values_(store.value);
    const Buffer& buffer = *store.to.buffer;
    if (buffer.place != Place::Owned) {
      target_.store(values_.addressOf(store.to), builder_.toStored(value), store.mode);
      return;
    }
    if (store.mode != Store::Mode::Set) {
      value = emitOperation(builder_, target_, operationOf(store.mode, buffer.type), buffer.type,
                            {values_.loadOwned(store.to), value});
    }
    values_.storeOwned(store.to, value);
  }

  void emit(const WideLoad& wide) {
    const Values elements =
        target_.warp().loadWide(values_.addressOf(wide.from), wide.symbols.size());
    for (auto [symbol, element] : llvm::zip(wide.symbols, elements))
      values_.bind(symbol, builder_.fromStored(element, symbol.type()));
  }

  void emit(const WideStore& wide) {
    Values elements = values_(wide.values);
    for (Value& element : elements) element = builder_.toStored(element);
    target_.storeWide(values_.addressOf(wide.to), elements, wide.mode);
  }

  void emit(const Shuffle& shuffle) {
    Value moved =
        target_.warp().shuffle(builder_.toStored(values_(shuffle.value)), shuffle.distance);
    values_.bind(shuffle.symbol, builder_.fromStored(moved, shuffle.symbol.type()));
  }

  void emit(const For& loop) {
    const Type type = loop.symbol.type();
    Values counter{uniform(loop.begin)};
    Value end = uniform(loop.end);
    Value step = uniform(loop.step);
    const auto isInside = [&] {
      return emitOperation(builder_, target_, Op::Lt, type, {counter[0], end});
    };
    builder_.ifThen(isInside(), [&] {
      exits_.push_back(builder_.newBlock());
      builder_.doWhile(counter, [&] {
        const Expressions::Scope scope(values_);
        values_.bind(loop.symbol, counter[0]);
        emit(loop.body);
        counter[0] = builder_.CreateAdd(counter[0], step, "", false, isSigned(type));
        return isInside();
      });
      builder_.CreateBr(exits_.back());
      builder_.SetInsertPoint(exits_.pop_back_val());
    });
  }

  void emit(const Break& leave) {
    if (exits_.empty()) internalError("a kernel has a break outside its loops");
    Value condition = uniform(leave.condition);
    llvm::BasicBlock* rest = builder_.newBlock();
    builder_.CreateCondBr(condition, exits_.back(), rest);
    builder_.SetInsertPoint(rest);
  }

  void emit(const If& branch) {
    Value condition = uniform(branch.condition);
    llvm::BasicBlock* after = builder_.newBlock();
    llvm::BasicBlock* ifFalse = builder_.newBlock();
    llvm::BasicBlock* ifTrue = builder_.newBlock();
    builder_.CreateCondBr(condition, ifTrue, ifFalse);
    for (auto [start, block] : {std::pair{ifTrue, &branch.ifTrue}, {ifFalse, &branch.ifFalse}}) {
      builder_.SetInsertPoint(start);
      emit(*block);
      builder_.CreateBr(after);
    }
    builder_.SetInsertPoint(after);
  }

  void emit(const Combine& combine) {
    const Values results = target_.combine(combine, values_(combine.values));
    for (auto [symbol, result] : llvm::zip(combine.symbols, results)) values_.bind(symbol, result);
  }

  void emit(const Sync& sync) {
    if (sync.inWarp) {
      target_.warp().syncWarp();
    } else {
      target_.sync(sync.counters == nullptr ? nullptr : values_.pointerTo(sync.counters));
    }
  }

  void emit(const Prefetch& prefetch) {
    builder_.prefetch(values_.pointerTo(prefetch.buffer, prefetch.offset));
  }

  void emit(const Arrive& arrive) {
    Value counter = values_.pointerTo(arrive.counters, arrive.offset);
    Value expected = builder_.CreateZExtOrTrunc(uniform(arrive.expected), builder_.getInt32Ty());
    values_.bind(arrive.symbol, target_.arrive(counter, expected));
  }

  void emit(const Fail& fail) {
    Value condition = values_(fail.condition);
    Value record = values_.pointerTo(fail.record);
    const auto report = [&] {
      Value swap = builder_.CreateAtomicCmpXchg(
          record, builder_.getInt64(0), builder_.getInt64(fail.site + 1), llvm::Align(sizeof(Bits)),
          llvm::AtomicOrdering::Monotonic, llvm::AtomicOrdering::Monotonic);
      builder_.ifThen(builder_.CreateExtractValue(swap, 1),
                      [&] { writeDetails(record, fail.details, condition); });
    };
    builder_.ifThen(builder_.any(condition), report, Odds::Rare);
  }

  /// Writes the values that the first lane with `condition` has.
  void writeDetails(Value record, const Exprs& details, Value condition) {
    const Expressions::Scope scope(values_);
    for (auto [position, detail] : llvm::enumerate(details)) {
      Value value = values_(detail);
      if (Builder::lanesOf(value) > 1) {
        Value first = builder_.CreateBinaryIntrinsic(
            llvm::Intrinsic::cttz, builder_.laneBits(condition), builder_.getTrue());
        value = builder_.CreateExtractElement(value, first);
      }
      builder_.CreateStore(
          builder_.toBits(value, detail.type()),
          builder_.CreateConstGEP1_64(builder_.getInt64Ty(), record, position + 1));
    }
  }

  void emit(const Transpose& transpose) {
    if (builder_.machine().isGpu()) internalError("a GPU kernel contains a transpose");
    const auto wide = [&](Expr size) {
      return builder_.CreateSExt(uniform(size), builder_.getInt64Ty());
    };
    const std::string routine = fmt::format("transpose_u{}_{}", 8 * bytesOf(transpose.to->type),
                                            builder_.machine().vectorBytes);
    builder_.callExternal(
        routine, builder_.getVoidTy(),
        {values_.pointerTo(transpose.to, transpose.toOffset), wide(transpose.toPitch),
         values_.pointerTo(transpose.from, transpose.fromOffset), wide(transpose.fromPitch),
         wide(transpose.rows), wide(transpose.columns)});
  }

  Builder& builder_;
  Target& target_;
  const Kernel& kernel_;
  Expressions values_;
  /// Where a Break goes, for each loop around the current statement.
  llvm::SmallVector<llvm::BasicBlock*> exits_;
};

}  // namespace

void emitKernel(Builder& builder, Target& target, const Kernel& kernel, bool lines) {
  Statements(builder, target, kernel).emitFunction(lines);
}

}  // namespace gridfuse::codegen
