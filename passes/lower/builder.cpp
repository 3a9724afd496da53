#include "passes/lower/builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/plan.hpp"
#include "ir/polynomial.hpp"
#include "ir/print.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/intervals.hpp"
#include "passes/lower/statements.hpp"
#include "passes/schedule/schedule.hpp"

namespace gridfuse::passes {
namespace {

constexpr std::int64_t kMargin = 1 << 18;

/// A GPU's division branches, which keeps a thread's other work from overlapping it. By an odd
/// number the remainder is exact and no quotient is a tie, so one correction gives the same bits.
Expr dividedWithoutBranch(Expr division) {
  const Expr x = division.operand(0);
  const Expr by = division.operand(1);
  if (division.type() != Type::F32 || by.op() != Op::Const ||
      std::fmod(by->value().asFloat(), 2) != 1)
    return division;
  const Expr reciprocal = constant(Type::F32, 1) / by;
  const Expr guess = x * reciprocal;
  const Expr better = apply(Op::Fma, {apply(Op::Fma, {by, guess, -x}), -reciprocal, guess});
  return select(eq(better, better), better, guess);
}

/// How many of `count` aligned elements one instruction moves.
int widestAccess(Type type, int count) {
  const int width = std::gcd(count, kWidestAccess / bytesOf(type));
  return width * bytesOf(type) < 4 ? 1 : width;
}

}  // namespace

KernelBuilder::KernelBuilder(const Surroundings& surroundings, Context& context, bool narrow)
    : surroundings_(&surroundings), context_(&context), narrow_(narrow) {
  launch_.kernel.group =
      indexSymbol("group", narrow || isGpu() ? Interval{0, kNarrowLimit} : kSizeRange, false);
}

KernelBuilder KernelBuilder::fork() const {
  KernelBuilder copy = *this;
  copy.forget();
  copy.addresses_.clear();
  // Each kernel numbers its own parameters.
  for (auto& [memory, buffer] : copy.buffers_) buffer = Arena::current().keep(*buffer);
  for (const auto& [address, memory] : memories_) copy.addresses_[copy.bufferOf(memory)] = address;
  return copy;
}

Grid KernelBuilder::newMemory(Buffer buffer) {
  const Grid memory = makeGrid(
      {.kind = GridKind::Input, .type = buffer.type, .sizes = {buffer.count}, .name = buffer.name});
  buffers_[memory] = Arena::current().keep(std::move(buffer));
  return memory;
}

Grid KernelBuilder::memoryAt(Expr address, Type type, const std::string& name) {
  const auto [place, isNew] = memories_.try_emplace(address);
  if (isNew) {
    place->second = newMemory({.name = name, .type = type});
    addresses_[bufferOf(place->second)] = address;
  }
  return place->second;
}

Grid KernelBuilder::scratch(Type type, Expr count) {
  const Expr address = symbol(Type::I64, "partials");
  launch_.scratch.push_back({address, count * bytesOf(type)});
  const Grid memory = memoryAt(address, type, "partials");
  bufferOf(memory)->coherent = true;
  return memory;
}

KernelBuilder::Placement KernelBuilder::global(Grid grid) {
  const Storage& storage = surroundings_->storage.at(grid);
  for (const Expr size : grid->sizes) noteSize(size);
  Exprs strides;
  for (int d = 0; d < grid->rank(); ++d)
    strides.push_back(grid->sizes[d] == 1 ? Expr(0) : bindReads(storage.strides[d]));
  const bool isNew = !memories_.contains(storage.address);
  const Grid memory = memoryAt(storage.address, grid->type, printName(grid));
  if (isNew) {
    bufferOf(memory)->readOnly = true;
    bytes_.emplace_back(memory, bindReads(product(grid->sizes)) * bytesOf(grid->type));
  }
  return {memory, [strides, grid](std::span<const Expr> indexes) {
            return offsetOf(indexes, grid->sizes, strides);
          }};
}

Grid KernelBuilder::unmasked(Grid memory) {
  const auto [place, isNew] = aliases_.try_emplace(memory);
  if (isNew) originals_[place->second = makeGrid(*memory)] = memory;
  return place->second;
}

Buffer* KernelBuilder::bufferOf(Grid memory) const {
  return buffers_.at(needsNoMask(memory) ? originals_.at(memory) : memory);
}

KernelBuilder::Placement KernelBuilder::placementOf(Grid grid) {
  if (!placements_.contains(grid)) place(grid, global(grid));
  return placements_.at(grid);
}

bool KernelBuilder::isHost(Expr expr) {
  // A maths function has the device's bits wherever it is used.
  if (expr->has(kAxis | kRead | kLoad | kCheck | kVarying | kMaths)) return false;
  if (expr->operands.empty()) return !locals_.contains(expr) && !renamed_.contains(expr);
  if (const auto found = isHost_.find(expr); found != isHost_.end()) return found->second;
  const bool result =
      std::ranges::all_of(expr->operands, [&](Expr operand) { return isHost(operand); });
  return isHost_[expr] = result;
}

Expr KernelBuilder::bindReads(Expr expr) {
  Rewriter rewriter(
      [&](Expr node) {
        if (node.op() != Op::Read && node.op() != Op::Check &&
            infoOf(node.op()).rule != TypeRule::Maths)
          return node;
        const auto [place, isNew] = bound_.try_emplace(node);
        if (isNew) {
          const SymbolInfo info{.name = "value", .isData = node->has(kWraps)};
          place->second = symbol(node.type(), info);
          definitions_[place->second] = node;
        }
        return place->second;
      },
      kRead | kCheck | kMaths);
  return rewriter(expr);
}

void KernelBuilder::noteSize(Expr size) {
  if (!narrow_ || size.asInt()) return;
  const std::int64_t constant = Polynomial::of(size).constantTerm();
  if (std::abs(constant) < kMargin)
    intervals_.assume(size - constant, {-constant, kNarrowLimit - constant});
}

Expr KernelBuilder::size(Expr value, int parts) {
  if (value.asInt()) return value;
  noteSize(value);
  value = bindReads(value);
  const auto [place, isNew] = bound_.try_emplace(value);
  if (isNew) {
    place->second =
        symbol(Type::I64, fmt::format("n{}", definitions_.size()), Interval{0, limit() / parts});
    definitions_[place->second] = value;
  }
  return place->second;
}

std::int64_t KernelBuilder::limit() const {
  return narrow_ ? kNarrowLimit + kMargin : kSizeRange.high;
}

Expr KernelBuilder::local(Type type, const std::string& name, bool varying, bool isData) {
  const Expr made = symbol(
      type, SymbolInfo{.name = name, .varying = varying, .isData = isData && isInteger(type)});
  locals_.insert(made);
  return made;
}

Expr KernelBuilder::indexSymbol(const std::string& name, Interval range, bool varying) {
  const bool fits = range.low >= INT32_MIN && range.high <= INT32_MAX;
  const Expr made = symbol(isGpu() && fits ? Type::I32 : Type::I64, name, range, varying);
  locals_.insert(made);
  return made;
}

Expr KernelBuilder::let(const std::string& name, Expr value) {
  const Expr made = local(value.type(), name, value->has(kVarying), value->has(kWraps));
  emit(Let{made, value});
  return made;
}

Expr KernelBuilder::letIndex(const std::string& name, Expr value, int parts) {
  if ((value->operands.empty() && parts == 1) || isHost(value)) return value;
  const Interval known = intervals_(value);

  const Expr made =
      indexSymbol(name, {std::max(known.low, -kMargin), std::min(known.high, limit() / parts)},
                  value->has(kVarying));
  emit(Let{made, cast(made.type(), value)});
  return cast(Type::I64, made);
}

Expr KernelBuilder::persist() {
  launch_.kernel.groupCount = indexSymbol("groups", {1, kMargin}, false);
  return cast(Type::I64, launch_.kernel.groupCount);
}

const Buffer* KernelBuilder::barrier() {
  launch_.kernel.cooperative = true;
  return bufferOf(memoryAt(surroundings_->counters + (Plan::kCounters - 2) * bytesOf(Type::U32),
                           Type::U32, "barrier"));
}

Access KernelBuilder::access(Grid memory, Expr offset, Expr mask) {
  Access result{bufferOf(memory), offset, 0, mask};
  if (isGpu() || !offset->has(kVarying)) return result;
  const auto line = linearIn(offset, cast(Type::I64, lane(lanes())));
  if (line && !line->slope->has(kVarying) && !line->rest->has(kVarying)) {
    result.offset = line->rest;
    result.laneStride = line->slope;
  }
  return result;
}

Exprs KernelBuilder::loadAdjacent(Grid memory, Expr offset, Expr mask, int count) {
  const int width = widestAccess(memory->type, count);
  Exprs elements;
  for (int first = 0; first < count; first += width) {
    const Access from = access(memory, offset + first, mask);
    if (width == 1) {
      elements.push_back(let("element", load(from, from.buffer->readOnly ? 0 : ++epoch_)));
      continue;
    }
    for (int k = 0; k < width; ++k) elements.push_back(local(memory->type, "element", true));
    emit(WideLoad{{elements.end() - width, elements.end()}, from});
  }
  return elements;
}

void KernelBuilder::storeAdjacent(Grid memory, Expr offset, Expr mask, const Exprs& values,
                                  Store::Mode mode) {
  const int width = widestAccess(memory->type, static_cast<int>(values.size()));
  for (auto first = values.begin(); first != values.end(); first += width) {
    const Access to = access(memory, offset + (first - values.begin()), mask);
    emit(width == 1 ? Statement(Store{to, *first, mode})
                    : WideStore{to, {first, first + width}, mode});
  }
}

/// Puts all that the plan can compute on one side, so that equal conditions are one expression.
Expr KernelBuilder::canonicalComparison(Expr comparison) {
  const Expr gap = gapOf(comparison);
  // A number argument may be so large that the gap wraps.
  if (hasAnyNumber(gap) && intervals_(gap).high == INT64_MAX) return comparison;
  Polynomial moving;
  Polynomial fixed;
  for (Polynomial::Term& term : Polynomial::of(gap).terms) {
    const bool onHost =
        std::ranges::all_of(term.factors, [&](Expr factor) { return isHost(factor); });
    (onHost ? fixed : moving).terms.push_back(std::move(term));
  }
  if (moving.terms.empty()) return comparison;
  return moving.terms.back().coefficient > 0 ? le(-fixed.expr(), moving.expr())
                                             : le(-moving.expr(), fixed.expr());
}

Expr KernelBuilder::lowerNode(Expr expr) {
  if (expr.op() == Op::Read) {
    const Access from = access(expr->grid(), expr->indexes()[0], expr->mask());
    return load(from, from.buffer->readOnly ? 0 : epoch_);
  }
  if (expr.op() == Op::Check) {
    // Only the first failure is reported.
    if (!checked_.insert(expr.operand(1)).second) return expr.operand(0);
    const Grid record = memoryAt(surroundings_->errorRecord, Type::U64, "errors");
    emit(Fail{~expr.operand(1),
              bufferOf(record),
              surroundings_->siteNumber(expr->site()),
              {expr->operands.begin() + 2, expr->operands.end()}});
    return expr.operand(0);
  }
  if (expr.op() == Op::Div && isGpu() && !isHost(expr)) return dividedWithoutBranch(expr);
  const bool ordersIndexes =
      (expr.op() == Op::Lt || expr.op() == Op::Le) && expr.operand(0).type() == Type::I64;
  return ordersIndexes && !expr->has(kWraps) ? canonicalComparison(expr) : expr;
}

Expr KernelBuilder::lower(Expr expr) {
  if (!lowering_) lowering_.emplace([this](Expr node) { return lowerNode(node); });
  return (*lowering_)(expr);
}

void KernelBuilder::forget() {
  lowering_.reset();
  checked_.clear();
  ++epoch_;
}

void KernelBuilder::emit(Statement statement) {
  statement.line = line_;
  block_.push_back(std::move(statement));
}

Block KernelBuilder::collect(const std::function<void()>& body) {
  Block outer = std::exchange(block_, {});
  forget();
  if (body) body();
  forget();
  return std::exchange(block_, std::move(outer));
}

void KernelBuilder::loop(const std::string& name, Expr begin, Expr end, Expr step,
                         const std::function<void(Expr)>& body) {
  // The room above keeps the last step from overflowing.
  const Interval range{std::max(intervals_(begin).low, -kMargin),
                       std::min(intervals_(end).high, limit())};
  const Expr index = indexSymbol(name, range, begin->has(kVarying) || end->has(kVarying));
  const Type type = index.type();
  Block block = collect([&] { body(cast(Type::I64, index)); });
  emit(For{index, cast(type, begin), cast(type, end), cast(type, step), std::move(block)});
}

void KernelBuilder::wideLoop(const std::string& name, Expr end,
                             const std::function<void(Expr)>& body) {
  const Expr index = indexSymbol(name, kSizeRange, false);
  Block block = collect([&] { body(index); });
  emit(For{index, 0, end, 1, std::move(block)});
}

void KernelBuilder::branch(Expr condition, const std::function<void()>& ifTrue,
                           const std::function<void()>& ifFalse) {
  if (condition.asInt()) {
    const auto& taken = condition.isTrue() ? ifTrue : ifFalse;
    if (taken) taken();
    return;
  }
  Block first = collect(ifTrue);
  Block second = collect(ifFalse);
  emit(If{condition, std::move(first), std::move(second)});
}

void KernelBuilder::extractParameters() {
  Kernel& kernel = launch_.kernel;
  ExprMap done;
  const auto extract = [&](const auto& self, Expr expr) -> Expr {
    if (!expr->has(kSymbol)) return expr;
    if (const auto found = done.find(expr); found != done.end()) return found->second;
    // A change of width costs a kernel nothing, and tells it how many bits matter.
    const bool resizes =
        expr.op() == Op::Cast && isInteger(expr.type()) && isInteger(expr.operand(0).type());
    if (isHost(expr) && !resizes) {
      kernel.parameters.push_back(
          symbol(expr.type(), fmt::format("p{}", kernel.parameters.size())));
      launch_.arguments.push_back(expr);
      return done[expr] = kernel.parameters.back();
    }
    Exprs operands;
    for (const Expr operand : expr->operands) operands.push_back(self(self, operand));
    // Not rebuilt through the constructors, which would reorder sums that are ordered by depth.
    return done[expr] = operands.empty()
                            ? expr
                            : intern(expr.op(), expr.type(), expr->payload, std::move(operands));
  };
  rewriteExpressions(kernel.body, [&](Expr expr) { return extract(extract, expr); });
  for (const Buffer* used : buffersOf(kernel.body)) {
    kernel.buffers.push_back(used);
    if (used->place != Place::Global) continue;
    const Expr address = addresses_.at(used);
    bufferOf(memories_.at(address))->parameter = static_cast<int>(kernel.parameters.size());
    kernel.parameters.emplace_back();
    launch_.arguments.push_back(address);
  }
}

KernelLaunch KernelBuilder::finish(Expr groups, Expr work, Expr when, std::string description) {
  launch_.kernel.body = std::move(block_);
  if (!isGpu()) peelBorders(launch_.kernel.body, locals_);
  const Narrowing narrowing{
      narrow_, isGpu(), [this](Expr e) { return isHost(e); },
      [this](Expr divisor) { return context_->facts.proves(le(0, divisor)); }};
  narrowIndexes(launch_.kernel.body, intervals_, narrowing);
  extractParameters();
  hoistInvariants(launch_.kernel.body, isGpu());

  Rewriter define(
      [&](Expr node) {
        const auto definition = definitions_.find(node);
        return definition == definitions_.end() ? node : define(definition->second);
      },
      kSymbol);
  launch_.arguments = define(launch_.arguments);
  launch_.checks = define(launch_.checks);
  for (KernelLaunch::Scratch& scratch : launch_.scratch) scratch.bytes = define(scratch.bytes);
  launch_.groups = define(groups);
  launch_.work = define(work);
  launch_.when = define(when);
  launch_.description = std::move(description);
  return std::move(launch_);
}

}  // namespace gridfuse::passes
