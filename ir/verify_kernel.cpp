#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "ir/print.hpp"
#include "ir/statements.hpp"
#include "ir/verify.hpp"

namespace gridfuse {
namespace {

bool varies(Expr expr) { return expr->has(kVarying); }

class KernelVerifier {
 public:
  KernelVerifier(const Kernel& kernel, const Machine& machine)
      : kernel_(kernel), isGpu_(machine.isGpu()) {}

  void run() {
    require(kernel_.lanes >= 1, "it has no lanes");
    require(isGpu_ || !kernel_.groupCount, "it is persistent on a CPU");
    for (const Buffer* buffer : kernel_.buffers) {
      if (buffer->place != Place::Global) continue;
      const auto parameter = static_cast<std::size_t>(buffer->parameter);
      require(parameter < kernel_.parameters.size() && !kernel_.parameters[parameter],
              "a global buffer has no parameter");
    }
    for (Expr parameter : kernel_.parameters) bindIfAny(parameter);
    bindIfAny(kernel_.group);
    bindIfAny(kernel_.groupCount);
    verifyBlock(kernel_.body);
  }

  void operator()(const Let& let) {
    if (!let.symbol) return;
    require(let.symbol.type() == let.value.type(), "a symbol has another type than its value");
    require(varies(let.symbol) || !varies(let.value), "a uniform symbol has a varying value");
    bind(let.symbol);
  }
  void operator()(const Store& store) {
    const Access& to = store.to;
    verifyAccess(to);
    require(!to.buffer->readOnly, "it stores into a read-only buffer");
    require(store.value.type() == to.buffer->type, "a store has another type than its buffer");
    const bool spreads =
        to.buffer->place == Place::Owned
            ? to.buffer->varying
            : isGpu_ || varies(to.offset) || varies(to.mask) || to.laneStride.asInt() != 0;
    require(spreads || !varies(store.value), "a varying value is stored in one place");
  }
  void operator()(const WideLoad& wide) {
    verifyWide(wide.from, wide.symbols);
    for (Expr symbol : wide.symbols) bind(symbol);
  }
  void operator()(const WideStore& wide) {
    verifyWide(wide.to, wide.values);
    require(!wide.to.buffer->readOnly, "it stores into a read-only buffer");
  }
  void operator()(const Shuffle& shuffle) {
    require(isGpu_ && shuffle.symbol.type() == shuffle.value.type(),
            "a Shuffle is on a CPU, or changes type");
    bind(shuffle.symbol);
  }
  void operator()(const For& loop) {
    for (Expr bound : {loop.begin, loop.end, loop.step}) {
      require(bound.type() == loop.symbol.type(), "a loop's bounds differ in type");
      require(isGpu_ || !varies(bound), "a loop's bound varies on a CPU");
    }
    require(loop.step.asInt().value_or(1) > 0, "a loop's step is not positive");
    ++loops_;
    verifyBlock(loop.body, loop.symbol);
    --loops_;
  }
  void operator()(const Break& leave) {
    require(loops_ > 0, "a break is outside every loop");
    verifyCondition(leave.condition);
  }
  void operator()(const If& branch) {
    verifyCondition(branch.condition);
    verifyBlock(branch.ifTrue);
    verifyBlock(branch.ifFalse);
  }
  void operator()(const Combine& combine) {
    require(std::has_single_bit(static_cast<unsigned>(combine.width)) &&
                (isGpu_ ? combine.width <= kernel_.lanes : combine.width == kernel_.lanes),
            "a combination has an impossible width");
    require(std::ranges::equal(combine.symbols, combine.values, {}, &Expr::type, &Expr::type),
            "a combination's symbols do not match its values");
    for (Expr symbol : combine.symbols) bind(symbol);
  }
  void operator()(const Sync& sync) {
    if (sync.counters == nullptr) return;
    require(kernel_.groupCount && kernel_.cooperative,
            "it waits for all groups but is not cooperative");
    verifyBuffer(sync.counters, Type::U32);
  }
  void operator()(const Arrive& arrive) {
    verifyBuffer(arrive.counters, Type::U32);
    require(arrive.symbol.type() == Type::Bool, "an arrival's symbol is not bool");
    bind(arrive.symbol);
  }
  void operator()(const Fail& fail) {
    verifyBuffer(fail.record, Type::U64);
    require(fail.condition.type() == Type::Bool, "a failure's condition is not bool");
    require(fail.details.size() <= Site::kMaxValues, "a failure has too many details");
  }
  void operator()(const Prefetch& prefetch) {
    require(!isGpu_ && !prefetch.offset->has(kVarying), "a Prefetch is on a GPU, or varies");
  }
  void operator()(const Transpose& move) {
    require(!isGpu_, "it has a Transpose on a GPU");
    verifyBuffer(move.to, move.from->type);
    verifyBuffer(move.from, move.to->type);
    require(std::ranges::none_of(expressionsOf(Statement(move)), varies), "a Transpose varies");
  }

 private:
  void require(bool holds, std::string_view rule) const {
    if (!holds) internalError(fmt::format("kernel {} is malformed: {}", kernel_.name, rule));
  }

  void markValid(Expr expr) {
    if (valid_.insert(expr).second) trail_.push_back(expr);
  }
  void bind(Expr symbol) {
    require(symbol && symbol.op() == Op::Symbol, "it binds something other than a symbol");
    markValid(symbol);
  }
  void bindIfAny(Expr symbol) {
    if (symbol) bind(symbol);
  }

  void verifyBuffer(const Buffer* buffer, Type type) const {
    require(std::ranges::find(kernel_.buffers, buffer) != kernel_.buffers.end(),
            "it uses a buffer that it does not list");
    require(buffer->type == type, "a buffer has the wrong type");
  }

  void verifyAccess(const Access& access) const {
    verifyBuffer(access.buffer, access.buffer->type);
    const Type type = access.offset.type();
    require(type == Type::I32 || type == Type::I64, "an offset is neither i32 nor i64");
    require(access.laneStride.type() == type, "a lane stride has another type than its offset");
    require(access.mask.type() == Type::Bool, "a mask is not bool");
    require(!varies(access.laneStride), "a lane stride varies");
    require(access.laneStride.asInt() == 0 || !(isGpu_ || varies(access.offset)),
            "a lane stride should be 0");
    if (access.buffer->place == Place::Owned) {
      const std::int64_t offset = access.offset.asInt().value_or(-1);
      require(offset >= 0 && offset < access.buffer->count,
              "an owned offset is no constant in range");
    }
  }

  void verifyWide(const Access& access, const Exprs& elements) const {
    verifyAccess(access);
    const std::size_t bytes = elements.size() * bytesOf(access.buffer->type);
    const bool fits = isGpu_ ? bytes == 4 || bytes == 8 || bytes == 16
                             : access.laneStride.asInt() == std::ssize(elements);
    require(fits && access.buffer->place != Place::Owned, "a wide access is impossible");
    for (Expr element : elements) verifyBuffer(access.buffer, element.type());
  }

  void verifyCondition(Expr condition) const {
    require(condition.type() == Type::Bool, "a condition is not bool");
    require(isGpu_ || !varies(condition), "a condition varies on a CPU");
  }

  void verifyExprs(Exprs pending) {
    while (!pending.empty()) {
      const Expr expr = pending.back();
      pending.pop_back();
      require(static_cast<bool>(expr), "an expression is missing");
      if (valid_.contains(expr)) continue;
      const Op op = expr.op();
      if (op == Op::Symbol) require(false, fmt::format("{} is not in scope", print(expr)));
      require(op != Op::Axis && op != Op::Read && op != Op::Check && op != Op::StopGradient,
              "it holds a graph's expression");
      markValid(expr);
      if (op == Op::Load) {
        // A load's last operand only tells it from others, and is not evaluated.
        const Access from = accessOf(expr);
        verifyAccess(from);
        pending.insert(pending.end(), {from.offset, from.laneStride, from.mask});
      } else {
        pending.insert(pending.end(), expr->operands.begin(), expr->operands.end());
      }
    }
  }

  void verifyBlock(const Block& block, Expr counter = {}) {
    const std::size_t mark = trail_.size();
    bindIfAny(counter);
    for (const Statement& statement : block) {
      verifyExprs(expressionsOf(statement));
      std::visit(*this, variantOf(statement));
    }
    for (; trail_.size() > mark; trail_.pop_back()) valid_.erase(trail_.back());
  }

  const Kernel& kernel_;
  bool isGpu_;
  int loops_ = 0;
  /// The symbols in scope, and the expressions of them that have been verified.
  ExprSet valid_;
  Exprs trail_;
};

}  // namespace

void verify(const Kernel& kernel, const Machine& machine) { KernelVerifier(kernel, machine).run(); }

}  // namespace gridfuse
