#include "codegen/host/maths.hpp"

#include <fmt/core.h>

#include <numbers>

#include "codegen/host/inline_maths.hpp"

namespace gridfuse::codegen {
namespace {

/// Maths on operands that fill whole vector registers.
class HostMaths {
 public:
  HostMaths(Builder& builder, Type type) : builder_(builder), type_(type) {}

  Value operator()(Op op, const Values& operands) {
    const auto library = [&] {
      return builder_.inRegisters(operands, [&](const Values& part) {
        return mendFarEnds(op, part[0], mendNearZero(op, part[0], callLibrary(op, part)));
      });
    };
    const bool hasFma = builder_.machine().vectorBytes > 16;
    Value result = hasFma ? emitInlineMaths(builder_, op, operands, library) : nullptr;
    if (result == nullptr) result = library();
    // A sine just over 1 would make `sqrt(1 - s * s)` NaN.
    return op == Op::Sin || op == Op::Cos ? builder_.clamp(result, -1, 1) : result;
  }

 private:
  /// SLEEF loses the smallest subnormals in these, which are the identity there.
  Value mendNearZero(Op op, Value x, Value result) {
    if (op != Op::Log1p && op != Op::Sinh && op != Op::Tanh && op != Op::Asinh && op != Op::Atanh)
      return result;
    return builder_.CreateSelect(builder_.CreateFCmpOLT(builder_.abs(x), Builder::real(x, 0x1p-60)),
                                 x, result);
  }

  /// SLEEF gives infinity too early for these. Out there each has a simpler form.
  Value mendFarEnds(Op op, Value x, Value result) {
    const auto beyond = [&](Value size, double limit, llvm::function_ref<Value()> far) {
      return builder_.patchLanes(builder_.CreateFCmpOGT(size, Builder::real(x, limit)), far,
                                 result);
    };
    const double nearOverflow = type_ == Type::F32 ? 88 : 709;
    Value size = builder_.abs(x);
    switch (op) {
      case Op::Exp: return beyond(x, nearOverflow, [&] { return scaledExp(x, 1); });
      case Op::Cosh: return beyond(size, nearOverflow, [&] { return scaledExp(size, 0.5); });
      case Op::Sinh:
        return beyond(size, nearOverflow,
                      [&] { return builder_.CreateCopySign(scaledExp(size, 0.5), x); });
      case Op::Asinh:
        return beyond(size, 0x1p60, [&] { return builder_.CreateCopySign(logOfTwice(size), x); });
      case Op::Acosh: return beyond(size, 0x1p60, [&] { return logOfTwice(x); });
      case Op::Log1p: return beyond(x, 0x1p60, [&] { return callLibrary(Op::Log, {x}); });
      default: return result;
    }
  }

  /// runtime/host/routines.cpp resolves these names.
  Value callLibrary(Op op, const Values& operands) {
    // LLVM calls C's fmod for each lane. SLEEF's is wrong for large quotients.
    if (op == Op::Fmod) return builder_.CreateFRem(operands[0], operands[1]);
    const std::string name =
        fmt::format("{}_{}x{}", infoOf(op).spelling, nameOf(type_), Builder::lanesOf(operands[0]));
    llvm::CallInst* call = builder_.callExternal(name, operands[0]->getType(), operands);
    call->setDoesNotAccessMemory();
    call->addFnAttr(llvm::Attribute::WillReturn);
    return call;
  }

  /// `factor * exp(x)`, with no overflow on the way.
  Value scaledExp(Value x, double factor) {
    Value root = callLibrary(Op::Exp, {builder_.CreateFMul(x, Builder::real(x, 0.5))});
    return builder_.CreateFMul(builder_.CreateFMul(root, Builder::real(x, factor)), root);
  }

  Value logOfTwice(Value x) {
    return builder_.CreateFAdd(callLibrary(Op::Log, {x}), Builder::real(x, std::numbers::ln2));
  }

  Builder& builder_;
  Type type_;
};

}  // namespace

Value emitHostMaths(Builder& builder, Op op, Type type, const Values& operands) {
  const int lanes = Builder::lanesOf(operands[0]);
  const int width = builder.machine().vectorBytes / bytesOf(type);
  if (lanes >= width) return HostMaths(builder, type)(op, operands);
  Values repeated = operands;
  for (Value& operand : repeated) {
    operand = lanes == 1
                  ? builder.spread(operand, width)
                  : builder.shuffle(operand, operand, width, [&](int i) { return i % lanes; });
  }
  Value result = HostMaths(builder, type)(op, repeated);
  return lanes == 1 ? builder.CreateExtractElement(result, std::uint64_t{0})
                    : builder.shuffle(result, result, lanes, [](int i) { return i; });
}

}  // namespace gridfuse::codegen
