#include "codegen/nvptx/memory.hpp"

#include <fmt/core.h>
#include <llvm/IR/InlineAsm.h>

#include <algorithm>

namespace gridfuse::codegen {
namespace {

/// An access to neighbouring elements as inline PTX, which LLVM needs because it has no predicated
/// instructions of its own.
class InlineAccess {
 public:
  InlineAccess(Builder& builder, const Address& address, std::size_t count)
      : builder_(builder),
        buffer_(*address.buffer),
        pointer_(address.pointer),
        mask_(address.mask),
        count_(count),
        elementBits_(8 * bytesOf(buffer_.type)),
        wordBits_(count == 1 ? elementBits_ : std::max(32U, elementBits_)),
        words_(count * elementBits_ / wordBits_) {
    const llvm::DataLayout& layout = builder.module().getDataLayout();
    pointerBits_ = layout.getPointerTypeSizeInBits(pointer_->getType());
    llvm::APInt offset(pointerBits_, 0);
    Value base = pointer_->stripAndAccumulateConstantOffsets(layout, offset, true);
    if (offset.isSignedIntN(32)) {
      pointer_ = base;
      offset_ = offset.getSExtValue();
    }
  }

  Values load() {
    const char* qualifiers = buffer_.coherent   ? "relaxed.gpu.global"
                             : buffer_.readOnly ? "global.nc"
                                                : "global";
    std::string text;
    for (unsigned k = 0; k < words_; ++k)
      text += fmt::format("mov.b{} ${}, 0;\n\t", registerBits(), k);
    text += fmt::format("@${} ld.{}{}.b{} {}, {};", words_ + 1, inSpace(qualifiers), vector(),
                        wordBits_, registers(), address());
    llvm::Type* word = builder_.getIntNTy(registerBits());
    const llvm::SmallVector<llvm::Type*> all(words_, word);
    Value result = call(words_ == 1 ? word : llvm::StructType::get(builder_.getContext(), all),
                        text, "=&", {});
    Values elements;
    for (unsigned bit = 0; bit < count_ * elementBits_; bit += elementBits_) {
      Value bits = words_ == 1 ? result : builder_.CreateExtractValue(result, bit / wordBits_);
      if (bit % wordBits_ != 0) bits = builder_.CreateLShr(bits, bit % wordBits_);
      elements.push_back(builder_.CreateTruncOrBitCast(bits, builder_.storedTypeOf(buffer_.type)));
    }
    return elements;
  }

  void store(const Values& elements) {
    write(fmt::format("st.{}{}.b{}", inSpace(buffer_.coherent ? "relaxed.gpu.global" : "global"),
                      vector(), wordBits_),
          elements);
  }

  void add(const Values& elements) {
    write(fmt::format("red.{}.add{}.{}{}", inSpace("relaxed.gpu.global"), vector(),
                      isFloat(buffer_.type) ? 'f' : 'u', wordBits_),
          elements);
  }

 private:
  static char constraintFor(unsigned bits) { return bits == 16 ? 'h' : bits == 32 ? 'r' : 'l'; }
  /// PTX has no registers of one byte.
  [[nodiscard]] unsigned registerBits() const { return std::max(16U, wordBits_); }
  [[nodiscard]] std::string vector() const {
    return words_ == 1 ? "" : fmt::format(".v{}", words_);
  }
  [[nodiscard]] const char* registers() const {
    return words_ == 1 ? "$0" : words_ == 2 ? "{$0, $1}" : "{$0, $1, $2, $3}";
  }
  [[nodiscard]] std::string address() const { return fmt::format("[${}+{}]", words_, offset_); }
  const char* inSpace(const char* global) const {
    return buffer_.place == Place::Tile ? "shared" : global;
  }

  void write(const std::string& instruction, const Values& elements) {
    Values words;
    for (auto [position, element] : llvm::enumerate(elements)) {
      Value bits = builder_.CreateZExtOrBitCast(element, builder_.getIntNTy(registerBits()));
      if (const std::size_t shift = position * elementBits_ % wordBits_; shift != 0) {
        words.back() = builder_.CreateOr(words.back(), builder_.CreateShl(bits, shift));
      } else {
        words.push_back(bits);
      }
    }
    call(builder_.getVoidTy(),
         fmt::format("@${} {} {}, {};", words_ + 1, instruction, address(), registers()), "",
         words);
  }

  /// The operands are the words, the pointer and the mask.
  Value call(llvm::Type* result, const std::string& text, const char* direction, Values arguments) {
    std::string constraints;
    for (unsigned k = 0; k < words_; ++k)
      constraints += fmt::format("{}{},", direction, constraintFor(registerBits()));
    constraints += fmt::format("{},b", constraintFor(pointerBits_));
    arguments.insert(arguments.end(), {pointer_, mask_});
    llvm::SmallVector<llvm::Type*> types;
    for (Value argument : arguments) types.push_back(argument->getType());
    const bool isPure = buffer_.readOnly;
    llvm::CallInst* call = builder_.CreateCall(
        llvm::InlineAsm::get(llvm::FunctionType::get(result, types, false), text,
                             isPure ? constraints : constraints + ",~{memory}", !isPure),
        arguments);
    call->setDoesNotThrow();
    call->addFnAttr(llvm::Attribute::WillReturn);
    if (isPure) call->setDoesNotAccessMemory();
    return call;
  }

  Builder& builder_;
  const Buffer& buffer_;
  Value pointer_;
  Value mask_;
  std::size_t count_;
  unsigned elementBits_, wordBits_, words_;
  unsigned pointerBits_ = 0;
  std::int64_t offset_ = 0;
};

llvm::AtomicRMWInst::BinOp atomicOperation(Store::Mode mode, Type type) {
  using Atomic = llvm::AtomicRMWInst;
  if (type == Type::Bool) return Atomic::Or;
  if (mode == Store::Mode::Add) return isFloat(type) ? Atomic::FAdd : Atomic::Add;
  if (isFloat(type)) return Atomic::FMaximum;
  return isSigned(type) ? Atomic::Max : Atomic::UMax;
}

}  // namespace

llvm::SyncScope::ID deviceScope(Builder& builder) {
  return builder.getContext().getOrInsertSyncScopeID("device");
}

Values emitGpuLoad(Builder& builder, const Address& from, std::size_t count) {
  const Buffer& buffer = *from.buffer;
  if (count > 1 || from.mask != builder.getTrue() || buffer.coherent)
    return InlineAccess(builder, from, count).load();
  llvm::LoadInst* value = builder.CreateLoad(builder.storedTypeOf(buffer.type), from.pointer);
  if (buffer.readOnly) {
    // This selects ld.global.nc.
    value->setMetadata(llvm::LLVMContext::MD_invariant_load,
                       llvm::MDNode::get(builder.getContext(), {}));
  }
  return {value};
}

void emitGpuStore(Builder& builder, const Address& to, const Values& values, Store::Mode mode) {
  const Type type = to.buffer->type;
  Value value = values[0];
  if (mode == Store::Mode::Set) {
    if (values.size() == 1 && to.mask == builder.getTrue() && !to.buffer->coherent) {
      builder.CreateStore(value, to.pointer);
    } else {
      InlineAccess(builder, to, values.size()).store(values);
    }
    return;
  }
  if (mode == Store::Mode::Add && bytesOf(type) >= 4) {
    InlineAccess(builder, to, values.size()).add(values);
    return;
  }
  // LLVM writes a compare-and-swap loop for what the GPU cannot do in one instruction.
  if (isHalf(type)) {
    value = builder.CreateBitCast(value,
                                  type == Type::F16 ? builder.getHalfTy() : builder.getBFloatTy());
  }
  builder.ifThen(to.mask, [&] {
    builder.CreateAtomicRMW(atomicOperation(mode, type), to.pointer, value,
                            llvm::Align(bytesOf(type)), llvm::AtomicOrdering::Monotonic,
                            deviceScope(builder));
  });
}

}  // namespace gridfuse::codegen
