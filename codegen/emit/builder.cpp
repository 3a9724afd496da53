#include "codegen/emit/builder.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/MDBuilder.h>

#include <algorithm>

namespace gridfuse::codegen {

llvm::Type* Builder::typeOf(Type type) {
  return type == Type::Bool ? getInt1Ty() : storedTypeOf(type);
}

llvm::Type* Builder::storedTypeOf(Type type) {
  if (type == Type::F32) return getFloatTy();
  if (type == Type::F64) return getDoubleTy();
  return getIntNTy(8 * bytesOf(type));
}

Value Builder::toStored(Value value) {
  if (!value->getType()->isIntOrIntVectorTy(1)) return value;
  return CreateZExt(value, shapedLike(value, getInt8Ty()));
}

Value Builder::fromStored(Value stored, Type type) {
  return type == Type::Bool ? CreateIsNotNull(stored) : stored;
}

Value Builder::constant(Scalar scalar) {
  llvm::Type* type = typeOf(scalar.type);
  const llvm::APInt bits = llvm::APInt(64, scalar.bits).trunc(type->getScalarSizeInBits());
  return CreateBitCast(getInt(bits), type);
}

Value Builder::toBits(Value value, Type type) {
  return CreateIntCast(floatToBits(value), getInt64Ty(), isSigned(type));
}

int Builder::lanesOf(Value value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

llvm::Type* Builder::shapedLike(Value like, llvm::Type* element) {
  return like->getType()->getWithNewType(element);
}

Value Builder::integer(Value like, std::int64_t value) {
  llvm::Type* type = like->getType();
  return llvm::ConstantInt::get(type, llvm::APInt(64, value).trunc(type->getScalarSizeInBits()));
}

Value Builder::real(Value like, double value) {
  return llvm::ConstantFP::get(like->getType(), value);
}

Value Builder::spread(Value value, int lanes) {
  return lanesOf(value) == lanes ? value : CreateVectorSplat(lanes, value);
}

void Builder::unify(Values& values) {
  int lanes = 1;
  for (Value value : values) lanes = std::max(lanes, lanesOf(value));
  for (Value& value : values) value = spread(value, lanes);
}

Value Builder::shuffle(Value a, Value b, int count, llvm::function_ref<int(int)> source) {
  llvm::SmallVector<int, 64> sources(count);
  for (int i = 0; i < count; ++i) sources[i] = source(i);
  return CreateShuffleVector(a, b, sources);
}

Value Builder::inRegisters(const Values& operands,
                           llvm::function_ref<Value(const Values&)> function) {
  const int lanes = lanesOf(operands[0]);
  const int width =
      8 * machine_.vectorBytes / static_cast<int>(operands[0]->getType()->getScalarSizeInBits());
  if (lanes == width) return function(operands);
  Values results;
  for (int first = 0; first < lanes; first += width) {
    Values parts = operands;
    for (Value& part : parts) part = shuffle(part, part, width, [&](int i) { return first + i; });
    results.push_back(function(parts));
  }
  return llvm::concatenateVectors(*this, results);
}

Value Builder::laneBits(Value mask) { return CreateBitCast(mask, getIntNTy(lanesOf(mask))); }

Value Builder::floatToBits(Value value) {
  return CreateBitCast(value,
                       shapedLike(value, getIntNTy(value->getType()->getScalarSizeInBits())));
}

Value Builder::bitsToFloat(Value bits) {
  const bool isDouble = bits->getType()->isIntOrIntVectorTy(64);
  return CreateBitCast(bits, shapedLike(bits, isDouble ? getDoubleTy() : getFloatTy()));
}

Value Builder::fma(Value a, Value b, Value c) {
  return CreateIntrinsic(llvm::Intrinsic::fma, {a->getType()}, {a, b, c});
}

llvm::Function* Builder::beginFunction(const std::string& name,
                                       llvm::ArrayRef<llvm::Type*> parameters) {
  llvm::Function* function =
      llvm::Function::Create(llvm::FunctionType::get(getVoidTy(), parameters, false),
                             llvm::Function::ExternalLinkage, name, module_);
  function->setDoesNotThrow();
  SetInsertPoint(llvm::BasicBlock::Create(getContext(), "", function));
  return function;
}

llvm::BasicBlock* Builder::newBlock() {
  llvm::BasicBlock* current = GetInsertBlock();
  return llvm::BasicBlock::Create(getContext(), "", current->getParent(), current->getNextNode());
}

Value Builder::local(llvm::Type* type, Value initial) {
  llvm::BasicBlock& entry = GetInsertBlock()->getParent()->getEntryBlock();
  llvm::IRBuilder<> atEntry(&entry, entry.begin());
  Value address = atEntry.CreateAlloca(type);
  if (initial != nullptr) atEntry.CreateStore(initial, address);
  return address;
}

llvm::CallInst* Builder::callExternal(const std::string& name, llvm::Type* result,
                                      llvm::ArrayRef<Value> arguments) {
  llvm::SmallVector<llvm::Type*> types;
  for (Value argument : arguments) types.push_back(argument->getType());
  llvm::CallInst* call = CreateCall(
      module_.getOrInsertFunction(name, llvm::FunctionType::get(result, types, false)), arguments);
  call->setDoesNotThrow();
  return call;
}

void Builder::ifThen(Value condition, llvm::function_ref<void()> body, Odds odds) {
  if (condition == getTrue()) {
    body();
    return;
  }
  llvm::BasicBlock* after = newBlock();
  llvm::BasicBlock* taken = newBlock();
  CreateCondBr(
      condition, taken, after,
      odds == Odds::Rare ? llvm::MDBuilder(getContext()).createUnlikelyBranchWeights() : nullptr);
  SetInsertPoint(taken);
  body();
  CreateBr(after);
  SetInsertPoint(after);
}

Value Builder::patchLanes(Value mask, llvm::function_ref<Value()> rare, Value usual) {
  Value result = local(usual->getType());
  CreateStore(usual, result);
  ifThen(any(mask), [&] { CreateStore(CreateSelect(mask, rare(), usual), result); }, Odds::Rare);
  return CreateLoad(usual->getType(), result);
}

void Builder::doWhile(Values& carried, llvm::function_ref<Value()> body) {
  llvm::BasicBlock* before = GetInsertBlock();
  llvm::BasicBlock* header = newBlock();
  CreateBr(header);
  SetInsertPoint(header);
  llvm::SmallVector<llvm::PHINode*, 4> phis;
  for (Value& value : carried) {
    phis.push_back(CreatePHI(value->getType(), 2));
    phis.back()->addIncoming(value, before);
    value = phis.back();
  }
  Value again = body();
  for (auto [phi, next] : llvm::zip(phis, carried)) phi->addIncoming(next, GetInsertBlock());
  llvm::BasicBlock* after = newBlock();
  CreateCondBr(again, header, after);
  SetInsertPoint(after);
}

}  // namespace gridfuse::codegen
