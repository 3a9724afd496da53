#include "ir/statements.hpp"

namespace gridfuse {
namespace {

std::vector<Expr*> addressesOf(Exprs& exprs, std::vector<Expr*> others = {}) {
  for (Expr& expr : exprs) others.push_back(&expr);
  return others;
}

Parts partsOf(Let& s) { return {{&s.value}, s.symbol ? Exprs{s.symbol} : Exprs{}}; }
Parts partsOf(Store& s) {
  return {{&s.value, &s.to.offset, &s.to.laneStride, &s.to.mask}, {}, {}, {s.to.buffer}};
}
Parts partsOf(WideLoad& s) {
  return {{&s.from.offset, &s.from.laneStride, &s.from.mask}, s.symbols, {}, {s.from.buffer}};
}
Parts partsOf(WideStore& s) {
  return {
      addressesOf(s.values, {&s.to.offset, &s.to.laneStride, &s.to.mask}), {}, {}, {s.to.buffer}};
}
Parts partsOf(Shuffle& s) { return {{&s.value}, {s.symbol}}; }
Parts partsOf(For& s) { return {{&s.begin, &s.end, &s.step}, {s.symbol}, {&s.body}}; }
Parts partsOf(Break& s) { return {{&s.condition}}; }
Parts partsOf(If& s) { return {{&s.condition}, {}, {&s.ifTrue, &s.ifFalse}}; }
Parts partsOf(Combine& s) { return {addressesOf(s.values), s.symbols}; }
Parts partsOf(Sync& s) { return {{}, {}, {}, {s.counters}}; }
Parts partsOf(Prefetch& s) { return {{&s.offset}, {}, {}, {s.buffer}}; }
Parts partsOf(Arrive& s) { return {{&s.offset, &s.expected}, {s.symbol}, {}, {s.counters}}; }
Parts partsOf(Fail& s) { return {addressesOf(s.details, {&s.condition}), {}, {}, {s.record}}; }
Parts partsOf(Transpose& s) {
  return {{&s.toOffset, &s.toPitch, &s.fromOffset, &s.fromPitch, &s.rows, &s.columns},
          {},
          {},
          {s.to, s.from}};
}

}  // namespace

Parts partsOf(Statement& statement) {
  return std::visit([](auto& kind) { return partsOf(kind); },
                    static_cast<Statement::variant&>(statement));
}

Exprs expressionsOf(const Statement& statement) {
  Exprs exprs;
  for (const Expr* expr : partsOf(const_cast<Statement&>(statement)).evaluated)
    exprs.push_back(*expr);
  return exprs;
}

std::vector<const Block*> blocksOf(const Statement& statement) {
  if (const auto* loop = std::get_if<For>(&statement)) return {&loop->body};
  if (const auto* branch = std::get_if<If>(&statement)) return {&branch->ifTrue, &branch->ifFalse};
  return {};
}

}  // namespace gridfuse
