// Ranges and slices.

#include <fmt/core.h>

#include <algorithm>

#include "frontend/values/containers.hpp"
#include "frontend/values/subscript.hpp"

namespace gridfuse::frontend {
namespace {

/// `ifTrue` or `ifFalse` if guards and ranges settle the condition, else a select of them.
Expr settle(Context& context, Expr condition, Expr ifTrue, Expr ifFalse) {
  if (context.always(condition)) return ifTrue;
  return context.always(~condition) ? ifFalse : select(condition, ifTrue, ifFalse);
}

void requireStep(Context& context, Expr step) {
  if (!context.always(lt(0, step))) context.require(ne(step, 0), {"a step cannot be zero"});
}

/// Whether sums of a few such numbers cannot overflow, as those of `sys.maxsize` would.
bool areModest(Context& context, const Exprs& numbers) {
  constexpr std::int64_t kModest = std::int64_t{1} << 61;
  return std::ranges::all_of(numbers, [&](Expr number) {
    const Interval range = context.intervals(number);
    if (range.low > -kModest && range.high < kModest) return true;
    if (!number->has(kWraps) && !hasAnyNumber(number)) return true;
    const Expr most = context.magnitude(number);
    return !most || context.always(lt(most, constant(Type::F64, kModest)));
  });
}

/// How many steps fit from `low` up to before `high`, whatever the three are.
Expr countOfAny(Expr low, Expr high, Expr stride) {
  const Expr last = floorDiv(bitcast(Type::U64, high - low - 1), bitcast(Type::U64, stride));
  const Expr most = constant({Type::U64, INT64_MAX - 1});
  return select(lt(low, high), bitcast(Type::I64, minimum(last, most)) + 1, 0);
}

}  // namespace

Range makeRange(Context& context, Expr start, Expr stop, Expr step) {
  requireStep(context, step);
  const bool isPlain = (start == 0 && step == 1) || areModest(context, {start, stop, step});
  const auto steps = [&](Expr low, Expr high, Expr stride) {
    return isPlain ? ceilDiv(high - low, stride) : countOfAny(low, high, stride);
  };
  const Expr count =
      settle(context, lt(0, step), steps(start, stop, step), steps(stop, start, -step));
  return {start, step, context.nonNegative(count)};
}

Range resolveSlice(Context& context, const Slice& slice, Expr size) {
  const auto nearby = [&](Value given, std::string_view role) {
    const Expr number = toInteger(context, given, role);
    return areModest(context, {number}) ? number : maximum(minimum(number, size + 1), -size - 1);
  };
  const Expr step = slice.step.is<None>() ? 1 : nearby(slice.step, "a slice's step");
  requireStep(context, step);
  const bool rises =
      context.always(lt(0, step)) ||
      (!context.always(lt(step, 0)) && context.fix(step, "a slice's step").asInt() > 0);

  // A falling slice is measured from one place further on, so that both kinds stay in [0, size].
  const auto edge = [&](Value bound, Expr otherwise) {
    if (bound.is<None>()) return otherwise;
    const Expr given = nearby(bound, "a slice's bound");
    return settle(context, le(0, given), given, given + size) + (rises ? 0 : 1);
  };
  Expr low = edge(rises ? slice.start : slice.stop, 0);
  Expr high = edge(rises ? slice.stop : slice.start, size);

  // One version serves every call in which nothing is clamped, and one more serves the rest.
  const Expr unclamped = le(0, low) & le(0, high - low) & le(0, size - high);
  const bool isClamped = context.isGuardable(unclamped) && !context.decide(unclamped);
  if (isClamped && unclamped.op() != Op::Const) {
    context.graph.notes.push_back(
        fmt::format("line {}: this version clamps a slice", context.location.line));
  }
  const auto atLeast = [&](Expr a, Expr b) {
    return isClamped ? context.proves(le(0, a - b)) : context.always(le(0, a - b));
  };
  if (!atLeast(low, 0)) low = maximum(low, 0);
  if (!atLeast(size, high)) high = minimum(high, size);
  const Expr length = atLeast(high, low) ? high - low : maximum(high - low, 0);
  return {rises ? low : high - 1, step, ceilDiv(length, rises ? step : -step)};
}

}  // namespace gridfuse::frontend
