#include "codegen/host/memory.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>

#include <algorithm>
#include <bit>

#include "codegen/emit/operations.hpp"

namespace gridfuse::codegen {
namespace {

/// Past this stride, a gather costs less than reading the elements in between.
constexpr int kMaxShuffledStride = 4;
/// The same for a load without a mask, where one instruction picks from two whole vectors.
constexpr int kMaxPermutedStride = 12;
/// Computed positions mostly move on through memory, which the hardware does not see in a gather.
constexpr int kGatherPrefetchBytes = 512;

/// The run of memory that a strided access spans, cut into whole vectors. The last piece overlaps
/// the one before, so that none reaches past the lanes at the ends.
class Window {
 public:
  static constexpr int kNoLane = -1;

  Window(int lanes, int stride) : lanes_(lanes), stride_(stride) {}

  [[nodiscard]] int pieces() const { return (length() + lanes_ - 1) / lanes_; }
  /// Where a piece starts, in elements from lane 0.
  [[nodiscard]] int start(int piece) const {
    return lowest() + std::min(piece * lanes_, length() - lanes_);
  }
  [[nodiscard]] int pieceOf(int lane) const { return (lane * stride_ - lowest()) / lanes_; }
  [[nodiscard]] int positionOf(int lane) const { return lane * stride_ - start(pieceOf(lane)); }
  [[nodiscard]] int laneAt(int piece, int position) const {
    const int offset = start(piece) + position;
    return offset % stride_ == 0 && pieceOf(offset / stride_) == piece ? offset / stride_ : kNoLane;
  }

  /// Moves each lane to its position in a piece. The gaps come from `filler`.
  Value arrange(Builder& builder, Value lanes, int piece, Value filler) const {
    if (stride_ == 1) return lanes;
    return builder.shuffle(lanes, filler, lanes_, [&](int position) {
      const int lane = laneAt(piece, position);
      return lane == kNoLane ? lanes_ + position : lane;
    });
  }
  Value arrangeMask(Builder& builder, Value mask, int piece) const {
    return arrange(builder, mask, piece, llvm::Constant::getNullValue(mask->getType()));
  }

 private:
  [[nodiscard]] int length() const { return (lanes_ - 1) * std::abs(stride_) + 1; }
  [[nodiscard]] int lowest() const { return std::min(0, (lanes_ - 1) * stride_); }

  int lanes_, stride_;
};

bool isShuffled(std::optional<std::int64_t> stride) {
  return stride && *stride != 0 && *stride >= -kMaxShuffledStride && *stride <= kMaxShuffledStride;
}

bool isAllTrue(Value mask) {
  const auto* constant = llvm::dyn_cast<llvm::Constant>(mask);
  return constant != nullptr && constant->isAllOnesValue();
}

llvm::Align alignmentOf(const Address& address) {
  return llvm::Align(bytesOf(address.buffer->type));
}

/// The mask of an access to vectors of `type`. For AVX2, LLVM 22 can drop a mask of which it knows
/// a part, so it is kept from seeing any.
Value hidden(Builder& builder, Value mask, llvm::Type* type) {
  const std::uint64_t bits = type->getPrimitiveSizeInBits().getFixedValue();
  if (builder.machine().vectorBytes != 32 || bits < 128 || isAllTrue(mask)) return mask;
  Value wide =
      builder.CreateSExt(mask, llvm::VectorType::getInteger(llvm::cast<llvm::VectorType>(type)));
  const auto hide = [&](const Values& part) -> Value {
    llvm::Type* own = part[0]->getType();
    auto* same =
        llvm::InlineAsm::get(llvm::FunctionType::get(own, {own}, false), "", "=x,0", false);
    llvm::CallInst* call = builder.CreateCall(same, part);
    call->setDoesNotAccessMemory();
    return call;
  };
  return builder.CreateIsNeg(bits <= 256 ? hide({wide}) : builder.inRegisters({wide}, hide));
}

/// Interleaves the first half of the elements of `vectors` with the second.
Values zipHalves(Builder& builder, const Values& vectors) {
  const int lanes = Builder::lanesOf(vectors[0]);
  const std::size_t half = vectors.size() / 2;
  Values zipped;
  for (std::size_t k = 0; k < half; ++k) {
    for (const int start : {0, lanes / 2}) {
      zipped.push_back(builder.shuffle(vectors[k], vectors[half + k], lanes,
                                       [&](int i) { return start + i / 2 + i % 2 * lanes; }));
    }
  }
  return zipped;
}

Address unmasked(Builder& builder, Address address) {
  address.mask = builder.getTrue();
  return address;
}

}  // namespace

Value HostMemory::laneNumbers(llvm::Type* type) {
  if (lanes_ == 1) return llvm::ConstantInt::get(type, 0);
  llvm::SmallVector<llvm::Constant*, 64> numbers;
  for (int lane = 0; lane < lanes_; ++lane) numbers.push_back(llvm::ConstantInt::get(type, lane));
  return llvm::ConstantVector::get(numbers);
}

std::optional<std::int64_t> HostMemory::strideOf(const Address& address) const {
  if (lanes_ == 1) return 0;
  const auto* stride = llvm::dyn_cast<llvm::ConstantInt>(address.laneStride);
  if (address.offsets != nullptr || stride == nullptr) return std::nullopt;
  return stride->getSExtValue();
}

bool HostMemory::canMask(const Address& address) const {
  const int vectorBytes = builder_.machine().vectorBytes;
  return vectorBytes == 64 || (vectorBytes == 32 && bytesOf(address.buffer->type) >= 4);
}

llvm::Type* HostMemory::elementType(const Address& address) {
  return builder_.storedTypeOf(address.buffer->type);
}

llvm::Type* HostMemory::vectorType(const Address& address) {
  return llvm::FixedVectorType::get(elementType(address), lanes_);
}

Value HostMemory::advance(const Address& address, Value elements) {
  return builder_.CreateGEP(elementType(address), address.pointer, elements);
}

Value HostMemory::laneOffsets(const Address& address) {
  if (address.offsets != nullptr) return address.offsets;
  // A gather takes twice as many 32-bit offsets at a time.
  const std::optional<std::int64_t> known = strideOf(address);
  Value stride = known && llvm::isInt<24>(*known) ? builder_.getInt32(*known) : address.laneStride;
  return builder_.CreateMul(laneNumbers(stride->getType()), builder_.spread(stride, lanes_));
}

Value HostMemory::zeros() {
  llvm::Type* type = builder_.getInt64Ty();
  return builder_.module().getOrInsertGlobal("zeros", type, [&] {
    return new llvm::GlobalVariable(builder_.module(), type, /*isConstant=*/true,
                                    llvm::GlobalValue::PrivateLinkage, builder_.getInt64(0),
                                    "zeros");
  });
}

Value HostMemory::spill(Value vector) {
  Value slot = builder_.local(vector->getType());
  builder_.CreateStore(vector, slot);
  return slot;
}

Value HostMemory::loadElement(const Address& from, Value pointer) {
  return builder_.CreateLoad(elementType(from), pointer);
}

void HostMemory::forEachLane(const Address& address, llvm::function_ref<void(Value, Value)> body) {
  Value offsets = laneOffsets(address);
  llvm::Type* offsetType = offsets->getType()->getScalarType();
  Values remaining{builder_.CreateZExt(builder_.laneBits(maskOf(address)), builder_.getInt64Ty())};
  builder_.ifThen(builder_.CreateIsNotNull(remaining[0]), [&] {
    Value table = spill(offsets);
    builder_.doWhile(remaining, [&] {
      Value& bits = remaining[0];
      Value lane = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, bits, builder_.getTrue());
      Value offset = builder_.CreateLoad(offsetType, builder_.CreateGEP(offsetType, table, lane));
      body(lane, advance(address, offset));
      bits = builder_.CreateAnd(bits, builder_.CreateSub(bits, builder_.getInt64(1)));
      return builder_.CreateIsNotNull(bits);
    });
  });
}

Value HostMemory::load(const Address& from) {
  const std::optional<std::int64_t> stride = strideOf(from);
  if (stride == 0) return loadScalar(from);
  if (!stride && from.offsets == nullptr && canMask(from)) return loadAtAnyStride(from);
  const bool isPermuted = stride > 0 && stride <= kMaxPermutedStride && stride < lanes_ &&
                          builder_.machine().vectorBytes == 64 && isAllTrue(from.mask);
  if (!stride && from.offsets != nullptr && from.buffer->place == Place::Global) {
    Value first = advance(from, builder_.CreateExtractElement(from.offsets, std::uint64_t{0}));
    builder_.prefetch(
        builder_.CreateConstGEP1_64(builder_.getInt8Ty(), first, kGatherPrefetchBytes));
  }
  if (!isShuffled(stride) && !isPermuted) return gather(from);
  const int step = static_cast<int>(*stride);
  if (canMask(from) || isAllTrue(from.mask)) return loadStrided(from, step);

  // Masks are mostly full, but for a loop's last vector.
  Value result = spill(llvm::Constant::getNullValue(vectorType(from)));
  Value isFull = builder_.CreateNot(builder_.any(builder_.CreateNot(from.mask)));
  builder_.ifThen(
      isFull, [&] { builder_.CreateStore(loadStrided(unmasked(builder_, from), step), result); });
  builder_.ifThen(builder_.CreateNot(isFull), [&] { loadEachLane(from, result); }, Odds::Rare);
  return builder_.CreateLoad(vectorType(from), result);
}

Value HostMemory::loadAtAnyStride(const Address& from) {
  // Every other element, or one of three coordinates or colours, is common enough for its own code.
  Value result = builder_.local(vectorType(from));
  Value isOther = builder_.getTrue();
  for (const int step : {2, 3}) {
    Address known = from;
    known.laneStride = Builder::integer(from.laneStride, step);
    Value matches = builder_.CreateICmpEQ(from.laneStride, known.laneStride);
    builder_.ifThen(matches, [&] { builder_.CreateStore(loadStrided(known, step), result); });
    isOther = builder_.CreateAnd(builder_.CreateNot(matches), isOther);
  }
  builder_.ifThen(isOther, [&] { builder_.CreateStore(gather(from), result); });
  return builder_.CreateLoad(vectorType(from), result);
}

Value HostMemory::loadScalar(const Address& from) {
  if (isAllTrue(from.mask)) return loadElement(from, from.pointer);
  Value pointer = builder_.CreateSelect(builder_.any(from.mask), from.pointer, zeros());
  if (auto* select = llvm::dyn_cast<llvm::SelectInst>(pointer)) {
    select->setMetadata(llvm::LLVMContext::MD_unpredictable,
                        llvm::MDBuilder(builder_.getContext()).createUnpredictable());
  }
  Value value = loadElement(from, pointer);
  if (Builder::lanesOf(from.mask) == 1) return value;
  return builder_.CreateSelect(from.mask, builder_.spread(value, lanes_),
                               llvm::Constant::getNullValue(vectorType(from)));
}

Value HostMemory::loadStrided(const Address& from, int stride) {
  const Window window(lanes_, stride);
  llvm::Type* type = vectorType(from);
  Value zero = llvm::Constant::getNullValue(type);
  Value result = zero;
  for (int piece = 0; piece < window.pieces(); ++piece) {
    Value pointer = advance(from, builder_.getInt64(window.start(piece)));
    Value loaded = nullptr;
    if (isAllTrue(from.mask)) {
      // The gaps lie between two elements of one array, so they can be read.
      loaded = builder_.CreateAlignedLoad(type, pointer, alignmentOf(from));
    } else {
      loaded = builder_.CreateMaskedLoad(
          type, pointer, alignmentOf(from),
          hidden(builder_, window.arrangeMask(builder_, maskOf(from), piece), type), zero);
    }
    if (stride == 1) return loaded;
    result = builder_.shuffle(result, loaded, lanes_, [&](int lane) {
      if (window.pieceOf(lane) == piece) return lanes_ + window.positionOf(lane);
      return window.pieceOf(lane) < piece ? lane : llvm::PoisonMaskElem;
    });
  }
  return result;
}

Value HostMemory::gather(const Address& from) {
  llvm::Type* type = vectorType(from);
  Value pointers = advance(from, laneOffsets(from));
  const bool isNative = canMask(from) && bytesOf(from.buffer->type) >= 4 && lanes_ >= 4;
  if (isNative || isAllTrue(from.mask)) {
    return builder_.CreateMaskedGather(type, pointers, alignmentOf(from),
                                       hidden(builder_, maskOf(from), type),
                                       llvm::Constant::getNullValue(type));
  }
  // LLVM would branch for each lane of a masked gather.
  pointers = builder_.CreateSelect(maskOf(from), pointers, builder_.spread(zeros(), lanes_));
  return builder_.CreateMaskedGather(type, pointers, alignmentOf(from));
}

void HostMemory::loadEachLane(const Address& from, Value into) {
  forEachLane(from, [&](Value lane, Value pointer) {
    builder_.CreateStore(loadElement(from, pointer),
                         builder_.CreateGEP(elementType(from), into, lane));
  });
}

Value HostMemory::merge(const Address& to, Value old, Value value, Store::Mode mode) {
  const Type type = to.buffer->type;
  return emitOperation(builder_, target_, operationOf(mode, type),
                       type == Type::Bool ? Type::U8 : type, {old, value});
}

void HostMemory::stream(const Address& to, Value value) {
  const int bytes = std::min(lanes_ * bytesOf(to.buffer->type), builder_.machine().vectorBytes);
  Value misaligned =
      builder_.CreateAnd(builder_.CreatePtrToInt(to.pointer, builder_.getInt64Ty()), bytes - 1);
  Value isRagged = builder_.CreateOr(builder_.CreateIsNotNull(misaligned),
                                     builder_.any(builder_.CreateNot(to.mask)));
  builder_.ifThen(builder_.CreateNot(isRagged), [&] {
    llvm::StoreInst* store =
        builder_.CreateAlignedStore(builder_.spread(value, lanes_), to.pointer, llvm::Align(bytes));
    store->setMetadata(llvm::LLVMContext::MD_nontemporal,
                       llvm::MDNode::get(builder_.getContext(),
                                         llvm::ConstantAsMetadata::get(builder_.getInt32(1))));
  });
  builder_.ifThen(builder_.CreateAnd(isRagged, builder_.any(to.mask)),
                  [&] { store(to, value, Store::Mode::Set); });
  hasStreamed_ = true;
}

void HostMemory::finish() {
  // Streamed stores are not ordered with the store that says that the work is done.
  if (hasStreamed_) builder_.CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {});
}

void HostMemory::store(const Address& to, Value value, Store::Mode mode) {
  const std::optional<std::int64_t> stride = strideOf(to);
  if (mode == Store::Mode::Stream) {
    stride == 1 ? stream(to, value) : store(to, value, Store::Mode::Set);
    return;
  }
  if (stride == 0 && Builder::lanesOf(to.mask) == 1 && Builder::lanesOf(value) == 1) {
    builder_.ifThen(to.mask, [&] { storeScalar(to, to.pointer, value, mode); });
    return;
  }
  value = builder_.spread(value, lanes_);
  const bool isDense = stride == 1 || stride == -1;
  if (isShuffled(stride) && (canMask(to) || (isDense && isAllTrue(to.mask)))) {
    if (mode != Store::Mode::Set) value = merge(to, load(to), value, mode);
    storeStrided(to, value, static_cast<int>(*stride));
  } else if (isDense) {
    Value isPartial = builder_.any(builder_.CreateNot(to.mask));
    builder_.ifThen(builder_.CreateNot(isPartial),
                    [&] { store(unmasked(builder_, to), value, mode); });
    builder_.ifThen(isPartial, [&] { storeEachLane(to, value, mode); }, Odds::Rare);
  } else if (mode == Store::Mode::Set && builder_.machine().vectorBytes == 64 &&
             bytesOf(to.buffer->type) >= 4 && lanes_ >= 8) {
    builder_.CreateMaskedScatter(value, advance(to, laneOffsets(to)), alignmentOf(to), maskOf(to));
  } else {
    storeEachLane(to, value, mode);
  }
}

void HostMemory::storeInterleaved(const Address& to, Values values, Store::Mode mode) {
  const auto count = static_cast<int>(values.size());
  for (Value& value : values) value = builder_.spread(value, lanes_);
  if (count > kMaxShuffledStride && (mode == Store::Mode::Set || mode == Store::Mode::Stream))
    return storeRecords(to, values);
  Value all = llvm::concatenateVectors(builder_, values);
  for (int first = 0; first < count * lanes_; first += lanes_) {
    const auto laneOf = [&](int position) { return (first + position) / count; };
    Address piece = to;
    piece.pointer = advance(to, builder_.getInt64(first));
    piece.laneStride = Builder::integer(to.laneStride, 1);
    if (Builder::lanesOf(to.mask) > 1)
      piece.mask = builder_.shuffle(to.mask, to.mask, lanes_, laneOf);
    store(piece,
          builder_.shuffle(
              all, all, lanes_,
              [&](int position) { return (first + position) % count * lanes_ + laneOf(position); }),
          mode);
  }
}

void HostMemory::storeRecords(const Address& to, const Values& fields) {
  const auto count = static_cast<int>(fields.size());
  llvm::Type* element = elementType(to);
  // A vector with idle lanes is first written to the stack.
  Value spare = builder_.local(llvm::ArrayType::get(element, std::uint64_t{1} * count * lanes_));
  Value isRagged = builder_.any(builder_.CreateNot(to.mask));
  Value records = builder_.CreateSelect(isRagged, spare, to.pointer);
  const int width = std::min(std::bit_floor(static_cast<unsigned>(std::min(count, lanes_))), 16U);
  for (int next = 0; next < count; next += width) {
    // The last block overlaps the one before.
    const int first = std::min(next, count - width);
    Values block(fields.begin() + first, fields.begin() + first + width);
    for (int round = 1; round < width; round *= 2) block = zipHalves(builder_, block);
    for (int lane = 0; lane < lanes_; ++lane) {
      Value vector = block[lane * width / lanes_];
      builder_.CreateAlignedStore(
          builder_.shuffle(vector, vector, width, [&](int k) { return lane * width % lanes_ + k; }),
          builder_.CreateConstGEP1_64(element, records, lane * count + first), alignmentOf(to));
    }
  }
  const auto copyRecord = [&](Value lane, Value pointer) {
    builder_.CreateMemCpyInline(
        pointer, alignmentOf(to),
        builder_.CreateGEP(llvm::ArrayType::get(element, count), spare, lane), alignmentOf(to),
        builder_.getInt64(std::uint64_t{1} * count * bytesOf(to.buffer->type)));
  };
  builder_.ifThen(isRagged, [&] { forEachLane(to, copyRecord); }, Odds::Rare);
}

void HostMemory::storeStrided(const Address& to, Value value, int stride) {
  const Window window(lanes_, stride);
  for (int piece = 0; piece < window.pieces(); ++piece) {
    Value pointer = advance(to, builder_.getInt64(window.start(piece)));
    Value arranged = window.arrange(builder_, value, piece, value);
    Value mask = window.arrangeMask(builder_, maskOf(to), piece);
    if (isAllTrue(mask)) {
      builder_.CreateAlignedStore(arranged, pointer, alignmentOf(to));
    } else {
      builder_.CreateMaskedStore(arranged, pointer, alignmentOf(to),
                                 hidden(builder_, mask, arranged->getType()));
    }
  }
}

void HostMemory::storeEachLane(const Address& to, Value value, Store::Mode mode) {
  Value table = spill(value);
  forEachLane(to, [&](Value lane, Value pointer) {
    storeScalar(to, pointer, loadElement(to, builder_.CreateGEP(elementType(to), table, lane)),
                mode);
  });
}

void HostMemory::storeScalar(const Address& to, Value pointer, Value value, Store::Mode mode) {
  if (mode != Store::Mode::Set) value = merge(to, loadElement(to, pointer), value, mode);
  builder_.CreateStore(value, pointer);
}

}  // namespace gridfuse::codegen
