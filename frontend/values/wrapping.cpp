#include "frontend/values/wrapping.hpp"

#include <algorithm>
#include <limits>

namespace gridfuse::frontend {
namespace {

/// Deeper formulas are hidden, so that a long chain adds few guards.
constexpr int kDeepest = 48;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Magnitude unbounded() { return {kInfinity, constant(Type::F64, kInfinity)}; }

/// Looks through the maps that passes may substitute.
class Magnitudes {
 public:
  Magnitudes(Context& context, const Exprs& sizes) : context_(context), sizes_(sizes) {}

  Magnitude operator()(Expr expr, int depth) {
    if (expr.type() != Type::I64) return {};
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    const Magnitude size = depth > kDeepest ? unbounded() : of(expr, depth + 1);
    return done_[expr] = size.depth > kDeepest ? unbounded() : size;
  }

 private:
  Magnitude of(Expr expr, int depth) {
    if (!expr->has(kRead | kAxis | kCheck)) return ofNumber(expr);
    const auto operand = [&](int k) { return (*this)(expr.operand(k), depth); };
    const auto both = [&](Op op, int first) {
      const Magnitude a = operand(first);
      const Magnitude b = a.formula ? operand(first + 1) : a;
      if (!b.formula) return b;
      return Magnitude{op == Op::Mul ? a.most * b.most : a.most + b.most,
                       apply(op, {a.formula, b.formula}), std::max(a.depth, b.depth) + 1};
    };
    switch (expr.op()) {
      case Op::Axis: return (*this)(sizes_[expr->axis()], depth);
      case Op::Read: return ofGrid(expr->grid(), depth);
      case Op::Mul: return both(Op::Mul, 0);
      case Op::Select: return both(Op::Add, 1);
      case Op::Mod: return operand(0).formula ? operand(1) : Magnitude{};
      case Op::Check:
      case Op::Abs:
      case Op::Not:
      case Op::FloorDiv:
      case Op::Shr: return operand(0);
      case Op::Add:
      case Op::Min:
      case Op::Max:
      case Op::And:
      case Op::Or:
      case Op::Xor: return both(Op::Add, 0);
      default: return {};
    }
  }

  Magnitude ofNumber(Expr number) {
    const Interval range = context_.intervals(number);
    const double most = std::max(-static_cast<double>(range.low), static_cast<double>(range.high));
    const Expr formula = context_.magnitude(number);
    return {most, formula ? formula : unbounded().formula};
  }

  Magnitude ofGrid(Grid grid, int depth) {
    if (grid->kind != GridKind::Map) return {};
    if (const auto found = context_.magnitudes.find(grid); found != context_.magnitudes.end())
      return found->second;
    const Magnitude size = Magnitudes(context_, grid->sizes)(grid->body, depth);
    return context_.magnitudes[grid] = size;
  }

  Context& context_;
  const Exprs& sizes_;
  std::unordered_map<Expr, Magnitude> done_;
};

}  // namespace

Expr allowWrapping(Context& context, const Exprs& sizes, Expr element) {
  if (element.op() != Op::Add && element.op() != Op::Mul) return element;
  const Magnitude size = Magnitudes(context, sizes)(element, 0);
  if (!size.formula || size.most < kRoomyInteger) return element;
  if (context.always(lt(size.formula, constant(Type::F64, kRoomyInteger)))) return element;
  return bitcast(Type::I64, bitcast(Type::U64, element));
}

}  // namespace gridfuse::frontend
