#include "codegen/emit/expressions.hpp"

#include "codegen/emit/casts.hpp"
#include "codegen/emit/operations.hpp"

namespace gridfuse::codegen {
namespace {

/// The operands that `expr` needs the values of: all but a load's `after`.
std::span<const Expr> inputsOf(Expr expr) {
  const std::span<const Expr> operands(expr->operands);
  return expr.op() == Op::Load ? operands.first(3) : operands;
}

/// A quick and incomplete proof, which makes no expression and so may run on any thread.
bool isNonNegative(Expr expr, int depth = 6) {
  if (depth == 0 || expr->has(kWraps)) return false;
  const auto operand = [&](int i) { return isNonNegative(expr.operand(i), depth - 1); };
  switch (expr.op()) {
    case Op::Const: return expr.asInt() >= 0;
    case Op::Lane: return true;
    case Op::Symbol: return expr->symbol().range.low >= 0;
    case Op::Cast: {
      const Type from = expr.operand(0).type();
      return isSigned(from) && bytesOf(from) < bytesOf(expr.type()) && operand(0);
    }
    case Op::Add:
    case Op::Mul:
    case Op::FloorDiv:
    case Op::Min: return operand(0) && operand(1);
    case Op::Max: return operand(1) || operand(0);
    case Op::Mod: return operand(1);
    default: return false;
  }
}

/// The type to do an operation in. Unsigned division needs no rounding towards minus infinity.
Type workingType(Expr expr) {
  const Type type = expr.operand(0).type();
  const bool divides = expr.op() == Op::FloorDiv || expr.op() == Op::Mod;
  if (divides && (type == Type::I32 || type == Type::I64) && isNonNegative(expr.operand(0)) &&
      isNonNegative(expr.operand(1))) {
    return type == Type::I32 ? Type::U32 : Type::U64;
  }
  return type;
}

}  // namespace

Expressions::Scope::~Scope() {
  for (const Expr expr : owner_.scopes_.back()) owner_.known_.erase(expr);
  owner_.scopes_.pop_back();
}

Value Expressions::operator()(Expr expr) {
  // An expression may be too deep for recursion.
  llvm::SmallVector<Expr, 32> pending{expr};
  while (!pending.empty()) {
    const Expr next = pending.back();
    if (known_.contains(next)) {
      pending.pop_back();
      continue;
    }
    for (const Expr input : llvm::reverse(inputsOf(next))) {
      if (!known_.contains(input)) pending.push_back(input);
    }
    if (pending.back() == next) bind(next, compute(next));
  }
  return known_.at(expr).value;
}

Values Expressions::operator()(const Exprs& exprs) {
  Values values;
  for (const Expr expr : exprs) values.push_back((*this)(expr));
  return values;
}

void Expressions::bind(Expr expr, Value value) {
  if (!known_.emplace(expr, Known{value, scopes_.size()}).second) {
    internalError("a kernel binds " + expr->symbol().name + " twice");
  }
  scopes_.back().push_back(expr);
}

Value Expressions::compute(Expr expr) {
  const auto operand = [&](int i) { return known_.at(expr.operand(i)).value; };
  switch (expr.op()) {
    case Op::Const: return builder_.constant(expr->value());
    case Op::Lane: return target_.lane();
    case Op::Load: {
      const Access from = accessOf(expr);
      if (from.buffer->place == Place::Owned) return loadOwned(from);
      return builder_.fromStored(target_.load(addressOf(from)), expr.type());
    }
    case Op::Cast: return emitCast(builder_, expr.type(), expr.operand(0).type(), operand(0));
    case Op::Bitcast: {
      llvm::Type* type = Builder::shapedLike(operand(0), builder_.storedTypeOf(expr.type()));
      return builder_.fromStored(builder_.CreateBitCast(builder_.toStored(operand(0)), type),
                                 expr.type());
    }
    case Op::Select: return select(operand(0), operand(1), operand(2));
    case Op::Symbol: internalError("a kernel uses " + expr->symbol().name + " without binding it");
    case Op::Axis:
    case Op::Read:
    case Op::Check:
    case Op::StopGradient:
      internalError("a kernel contains " + std::string(infoOf(expr.op()).spelling));
    default:
      return emitOperation(builder_, target_, expr.op(), workingType(expr),
                           (*this)(expr->operands));
  }
}

Value Expressions::select(Value condition, Value ifTrue, Value ifFalse) {
  // A scalar condition is spread too, since x86 would choose between vectors by branching.
  Values values{condition, ifTrue, ifFalse};
  builder_.unify(values);
  if (condition == builder_.getTrue()) return values[1];
  return builder_.CreateSelect(values[0], values[1], values[2]);
}

/// Whether a sum's last term should be added to the pointer instead. Accesses then share their
/// pointers, and what differs between them fits in an addressing mode.
bool Expressions::splitsInAddress(Expr offset) const {
  if (offset.op() != Op::Add) return false;
  const Expr last = offset.operand(1);
  // An i32 sum is right only as a whole, unless the constant fits in the margin that offsets leave.
  constexpr std::int64_t kMargin = 1 << 20;
  if (const auto value = last.asInt())
    return offset.type() == Type::I64 || (*value > -kMargin && *value < kMargin);
  // A sum from an outer scope costs nothing here, and each i32 term would need widening.
  return !builder_.machine().isGpu() && offset.type() == Type::I64 &&
         known_.at(offset).depth == scopes_.size() && Builder::lanesOf(known_.at(last).value) == 1;
}

Address Expressions::locate(const Buffer* buffer, Expr offset) {
  (*this)(offset);
  Values terms;
  for (; splitsInAddress(offset); offset = offset.operand(0)) {
    terms.push_back((*this)(offset.operand(1)));
  }
  Address address{.buffer = buffer, .pointer = pointerTo(buffer)};
  Value first = (*this)(offset);
  if (Builder::lanesOf(first) > 1) {
    address.offsets = first;
  } else if (offset.asInt() != 0) {
    terms.push_back(first);
  }
  for (Value term : llvm::reverse(terms)) {
    address.pointer =
        builder_.CreateGEP(builder_.storedTypeOf(buffer->type), address.pointer, term);
  }
  return address;
}

Value Expressions::pointerTo(const Buffer* buffer, Expr offset) {
  if (offset) return locate(buffer, offset).pointer;
  const auto found = pointers_.find(buffer);
  if (found == pointers_.end()) internalError("a kernel does not list its buffer " + buffer->name);
  return found->second;
}

Address Expressions::addressOf(const Access& access) {
  Address address = locate(access.buffer, access.offset);
  address.laneStride = (*this)(access.laneStride);
  address.mask = (*this)(access.mask);
  return address;
}

llvm::Type* Expressions::ownedType(const Buffer& buffer) {
  llvm::Type* element = builder_.typeOf(buffer.type);
  const bool isVector = buffer.varying && lanes_ > 1 && !builder_.machine().isGpu();
  return isVector ? llvm::FixedVectorType::get(element, lanes_) : element;
}

Value Expressions::ownedElement(const Access& access) {
  const std::optional<std::int64_t> offset = access.offset.asInt();
  if (!offset) internalError("the offset into " + access.buffer->name + " is not a constant");
  Value& element = owned_[{access.buffer, *offset}];
  if (element == nullptr) {
    llvm::Type* type = ownedType(*access.buffer);
    element = builder_.local(type, llvm::Constant::getNullValue(type));
  }
  return element;
}

Value Expressions::loadOwned(const Access& from) {
  Value value = builder_.CreateLoad(ownedType(*from.buffer), ownedElement(from));
  return select((*this)(from.mask), value, llvm::Constant::getNullValue(value->getType()));
}

void Expressions::storeOwned(const Access& to, Value value) {
  llvm::Type* type = ownedType(*to.buffer);
  value = select((*this)(to.mask), value, builder_.CreateLoad(type, ownedElement(to)));
  if (value->getType() != type) internalError("a varying value is stored in " + to.buffer->name);
  builder_.CreateStore(value, ownedElement(to));
}

}  // namespace gridfuse::codegen
