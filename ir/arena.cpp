// The arena, and the table in it that makes equal expressions one node.

#include "ir/arena.hpp"

#include <algorithm>
#include <deque>

#include "ir/graph.hpp"
#include "ir/kernel.hpp"

namespace gridfuse {

struct ExprTable {
  struct Hash {
    std::size_t operator()(const Node* node) const {
      std::size_t hash = node->payload * 31 + (static_cast<std::size_t>(node->op) << 4) +
                         static_cast<std::size_t>(node->type);
      for (const Expr operand : node->operands) hash = hash * 0x9e3779b97f4a7c15 + operand->id;
      return hash;
    }
  };
  struct Equal {
    bool operator()(const Node* a, const Node* b) const {
      return a->op == b->op && a->type == b->type && a->payload == b->payload &&
             a->operands == b->operands;
    }
  };
  std::deque<Node> nodes;
  std::unordered_set<const Node*, Hash, Equal> index;
};

namespace {

thread_local Arena* currentArena = nullptr;

// Axes count as the newest variables of all, since their extents may use any symbol.
constexpr int kLaneAge = 1 << 29;
constexpr int kAxisAge = 1 << 30;

bool mayWrap(const Node& node) {
  if (node.op == Op::Symbol && node.symbol().isData) return true;
  if (!isInteger(node.type)) return false;
  if (node.type != Type::I64 && node.type != Type::I32) return true;
  if (node.op == Op::Const) {
    constexpr std::int64_t kLargestIndexConstant = std::int64_t{1} << 32;
    const std::int64_t value = node.value().asInt();
    return value > kLargestIndexConstant || value < -kLargestIndexConstant;
  }
  if (node.op == Op::Cast) return node.type != Type::I64 || node.operands[0].type() != Type::I32;
  return node.op == Op::Read || node.op == Op::Load || node.op == Op::Bitcast ||
         node.op == Op::Shl || node.op == Op::IntPow;
}

void summarise(Node& node) {
  const auto note = [&](unsigned contains, int newest) {
    node.contains |= contains;
    node.newest = std::max(node.newest, newest);
  };
  for (const Expr operand : node.operands) note(operand->contains, operand->newest);
  for (const Expr operand : node.operands)
    node.divisions = std::max(node.divisions, operand->divisions);
  if (node.op == Op::FloorDiv) ++node.divisions;
  if (node.op == Op::Axis) note(kAxis, kAxisAge + node.axis());
  if (node.op == Op::Lane) note(kVarying, kLaneAge);
  if (node.op == Op::Symbol) note(node.symbol().varying ? kSymbol | kVarying : kSymbol, node.id);
  if (node.op == Op::Read) note(kRead, node.grid()->id);
  if (node.op == Op::Check) note(kCheck, 0);
  if (node.op == Op::Load) note(kLoad, 0);
  if (infoOf(node.op).rule == TypeRule::Maths) note(kMaths, 0);
  if (mayWrap(node)) note(kWraps, 0);
}

}  // namespace

Arena::Arena() : outer_(currentArena), expressions_(std::make_unique<ExprTable>()) {
  currentArena = this;
}

Arena::~Arena() { currentArena = outer_; }

Arena& Arena::current() {
  if (currentArena == nullptr) internalError("IR was made outside an arena");
  return *currentArena;
}

Expr intern(Op op, Type type, Bits payload, Exprs operands) {
  Arena& arena = Arena::current();
  ExprTable& table = arena.expressions();
  Node node{.op = op, .type = type, .payload = payload, .operands = std::move(operands)};
  if (const auto found = table.index.find(&node); found != table.index.end()) return Expr(*found);
  node.id = arena.nextId();
  summarise(node);
  if (op == Op::Load && variesByLane(accessOf(Expr(&node)))) node.contains |= kVarying;
  table.index.insert(&table.nodes.emplace_back(std::move(node)));
  return Expr(&table.nodes.back());
}

}  // namespace gridfuse
