#include "passes/plan/carrying.hpp"

#include <algorithm>

#include "passes/schedule/loop_kernels.hpp"

namespace gridfuse::passes {

Carrying carryingOf(const Item& loop, int k) {
  const Control& c = *loop.control;
  if (loop.kernel)
    return loop.kernel->isResident || loop.kernel->variables.at(c.results[k]).inRegisters
               ? Carrying::Moving
               : Carrying::InPlace;
  const Sequence& body = loop.bodies[0];
  const Grid origin = originOf(c.next[k], body);
  const Grids& yields = loop.yields(0);
  if (std::ranges::count(yields, c.next[k]) > 1 || std::ranges::count(yields, c.carried[k]) > 0)
    return Carrying::Moving;
  if (origin == c.carried[k]) return Carrying::InPlace;
  bool isFresh = false;
  for (const Item& item : body) {
    for (const auto& [output, input] : item.updates()) {
      if (input == c.carried[k]) return Carrying::Moving;
    }
    isFresh = isFresh || std::ranges::count(item.outputs(), origin) > 0;
  }
  return isFresh ? Carrying::Alternating : Carrying::Moving;
}

}  // namespace gridfuse::passes
