#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/arena.hpp"
#include "ir/diagnostic.hpp"
#include "ir/scalar.hpp"

namespace gridfuse {

struct Node;
struct GridNode;
struct Buffer;
using Grid = const GridNode*;

/// A scalar expression: immutable, total and hash-consed, so `==` compares structure in one step.
///
/// Constructors fold constants (but no maths function, whose bits belong to the device), apply only
/// identities that keep every bit, and put i64 sums and products in a normal form: `(n - 2) + 2` is
/// `n`. Arithmetic on f16 and bf16 becomes f32 arithmetic between casts.
class Expr {
 public:
  Expr() = default;
  explicit Expr(const Node* node) : node_(node) {}
  /// An i64 constant.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Expr(T value) : Expr(ofInt(static_cast<std::int64_t>(value))) {}  // NOLINT(*-explicit-*)

  const Node* operator->() const { return node_; }
  [[nodiscard]] const Node* node() const { return node_; }
  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Expr&) const = default;

  [[nodiscard]] Op op() const;
  [[nodiscard]] Type type() const;
  [[nodiscard]] Expr operand(int position) const;
  /// The value of an integer or bool constant.
  [[nodiscard]] std::optional<std::int64_t> asInt() const;
  [[nodiscard]] bool isTrue() const;
  [[nodiscard]] bool isFalse() const;

 private:
  static Expr ofInt(std::int64_t value);
  const Node* node_ = nullptr;
};
using Exprs = std::vector<Expr>;

/// Both ends included.
struct Interval {
  std::int64_t low = std::numeric_limits<std::int64_t>::min();
  std::int64_t high = std::numeric_limits<std::int64_t>::max();
};

/// No address space holds more, and the margin keeps sums of sizes from overflowing.
inline constexpr Interval kSizeRange{0, std::int64_t{1} << 56};

struct SymbolInfo {
  std::string name;
  Interval range;  ///< of an integer
  bool varying = false;
  bool isCounter = false;  ///< of a loop in a graph
  /// Whether it stands for data, as the result of a reduction in a nest does, and so may wrap.
  bool isData = false;
};

/// What an expression contains, itself included.
enum Contains : std::uint8_t {
  kAxis = 1,
  kSymbol = 2,
  kRead = 4,
  kLoad = 8,
  kCheck = 16,
  kVarying = 32,  ///< differs between the lanes of a kernel
  kWraps = 64,    ///< an integer from data, whose arithmetic may wrap; indexes and sizes never do
  kMaths = 128,
};

struct Node {
  Op op;
  Type type;
  std::uint8_t contains = 0;
  int id = 0;
  int newest = 0;  ///< the largest id among its symbols and axes
  /// How deep integer divisions nest in it.
  int divisions = 0;
  /// Const: the value. Axis: the position. Symbol, Read, Load, Check: an address, see below.
  Bits payload = 0;
  Exprs operands;

  [[nodiscard]] bool has(unsigned what) const { return (contains & what) != 0; }
  [[nodiscard]] Scalar value() const { return {type, payload}; }
  [[nodiscard]] int axis() const { return static_cast<int>(payload); }
  [[nodiscard]] const SymbolInfo& symbol() const { return *address<SymbolInfo>(); }

  // Read: the operands are the mask, then the indexes.
  [[nodiscard]] Grid grid() const { return address<GridNode>(); }
  [[nodiscard]] Expr mask() const { return operands[0]; }
  [[nodiscard]] std::span<const Expr> indexes() const { return std::span(operands).subspan(1); }

  // Load: see ir/kernel.hpp.
  [[nodiscard]] const Buffer* buffer() const { return address<Buffer>(); }

  // Check: the operands are the value, the condition, then the values for the message.
  [[nodiscard]] const Site* site() const { return address<Site>(); }

 private:
  template <class T>
  [[nodiscard]] const T* address() const {
    return reinterpret_cast<const T*>(payload);  // NOLINT(performance-no-int-to-ptr)
  }
};

inline Op Expr::op() const { return node_->op; }
inline Type Expr::type() const { return node_->type; }
inline Expr Expr::operand(int position) const { return node_->operands[position]; }

Expr constant(Scalar value);
/// `value` converted to `type`.
Expr constant(Type type, double value);
Expr boolean(bool value);
/// An i64 index of the grid whose body this is.
Expr axis(int position);
/// `axis(first)`, `axis(first + 1)`, …
Exprs axes(int count, int first = 0);
/// A new variable, unlike every other: a size, a number, a loop counter, a kernel's local value.
Expr symbol(Type type, std::string name, Interval range = {}, bool varying = false);
Expr symbol(Type type, SymbolInfo info);

/// Any operation whose type rule is not Special. Operands of different types are an internal error.
Expr apply(Op op, Exprs operands);
Expr cast(Type type, Expr value);
Expr bitcast(Type type, Expr value);
/// Evaluates both arms.
Expr select(Expr condition, Expr ifTrue, Expr ifFalse);
/// `value`, but the call fails at `site` if this is evaluated where `holds` is false. Passes may
/// evaluate it early, so `holds` must be true wherever the program as written would not reach it.
Expr check(Expr value, Expr holds, const Site* site, const Exprs& details = {});
/// The same operation on other operands.
Expr withOperands(Expr expr, Exprs operands);
/// Exactly this node, with nothing folded.
Expr intern(Op op, Type type, Bits payload, Exprs operands);

inline Expr operator+(Expr a, Expr b) { return apply(Op::Add, {a, b}); }
inline Expr operator-(Expr a, Expr b) { return apply(Op::Sub, {a, b}); }
inline Expr operator*(Expr a, Expr b) { return apply(Op::Mul, {a, b}); }
inline Expr operator/(Expr a, Expr b) { return apply(Op::Div, {a, b}); }
inline Expr operator-(Expr a) { return apply(Op::Neg, {a}); }
inline Expr operator&(Expr a, Expr b) { return apply(Op::And, {a, b}); }
inline Expr operator|(Expr a, Expr b) { return apply(Op::Or, {a, b}); }
inline Expr operator~(Expr a) { return apply(Op::Not, {a}); }
inline Expr floorDiv(Expr a, Expr b) { return apply(Op::FloorDiv, {a, b}); }
inline Expr ceilDiv(Expr a, Expr b) { return floorDiv(a + b - 1, b); }
inline Expr mod(Expr a, Expr b) { return apply(Op::Mod, {a, b}); }
inline Expr minimum(Expr a, Expr b) { return apply(Op::Min, {a, b}); }
inline Expr maximum(Expr a, Expr b) { return apply(Op::Max, {a, b}); }
inline Expr eq(Expr a, Expr b) { return apply(Op::Eq, {a, b}); }
inline Expr ne(Expr a, Expr b) { return ~eq(a, b); }
inline Expr lt(Expr a, Expr b) { return apply(Op::Lt, {a, b}); }
inline Expr le(Expr a, Expr b) { return apply(Op::Le, {a, b}); }
inline Expr inRange(Expr index, Expr size) { return le(0, index) & lt(index, size); }
Expr product(std::span<const Expr> factors);
/// The conditions that `condition` is the conjunction of; none for `True`.
Exprs conjuncts(Expr condition);

}  // namespace gridfuse

template <>
struct std::hash<gridfuse::Expr> {
  std::size_t operator()(gridfuse::Expr expr) const noexcept { return expr ? expr->id : 0; }
};

namespace gridfuse {

using ExprMap = std::unordered_map<Expr, Expr>;
using ExprSet = std::unordered_set<Expr>;

/// Calls `visitor` once on each distinct node, operands first. With `only`, skips the nodes that
/// contain none of those things.
void visit(std::span<const Expr> roots, const std::function<void(Expr)>& visitor,
           unsigned only = 0);
inline void visit(Expr root, const std::function<void(Expr)>& visitor, unsigned only = 0) {
  visit(std::span(&root, 1), visitor, only);
}
bool uses(Expr expr, Expr part);

/// Rewrites bottom-up, each distinct node once. `rule` gets a node whose operands are already
/// rewritten. With `only`, nodes that contain none of those things stay as they are.
class Rewriter {
 public:
  explicit Rewriter(std::function<Expr(Expr)> rule = {}, unsigned only = 0)
      : rule_(std::move(rule)), only_(only) {}
  /// Makes `from` become `to`, which is not rewritten further.
  void replace(Expr from, Expr to) { done_[from] = to; }
  Expr operator()(Expr expr);
  Exprs operator()(std::span<const Expr> exprs);

 private:
  std::function<Expr(Expr)> rule_;
  unsigned only_;
  ExprMap done_;
};

Expr substitute(Expr expr, const ExprMap& replacements);
/// Turns `axis(k)` into `indexes[k]`.
Rewriter axisRewriter(std::span<const Expr> indexes);
inline Expr substituteAxes(Expr expr, std::span<const Expr> indexes) {
  return axisRewriter(indexes)(expr);
}

/// An expression that equals `expr` where `mask` holds, and elsewhere reads and checks nothing.
Rewriter maskRewriter(Expr mask);
inline Expr underMask(Expr expr, Expr mask) { return maskRewriter(mask)(expr); }

}  // namespace gridfuse
