// Which loops a GPU can keep resident.

#include <algorithm>

#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/schedule/loop_kernels.hpp"

namespace gridfuse::passes {
namespace {

// Beyond this many points a kernel takes longer than its launch, and wants the whole GPU.
constexpr int kMaxResidentPoints = 1 << 18;

// The launches that so few would save are not worth a second plan.
constexpr int kFewIterations = 3;

class ResidentAnalysis {
 public:
  ResidentAnalysis(const Item& loop, Context& context) : loop_(loop), context_(context) {}

  std::optional<LoopKernel> run() {
    const Control& c = *loop_.control;
    const Sequence& body = loop_.bodies[0];
    if (c.count && Intervals()(c.count).high <= kFewIterations) return std::nullopt;
    if (!std::ranges::all_of(body, [&](const Item& item) { return addOutputs(item); }))
      return std::nullopt;
    for (std::size_t k = 0; k < c.next.size(); ++k) {
      const auto made = kernel_.variables.find(c.next[k]);
      if (made == kernel_.variables.end() || c.next[k]->kind == GridKind::Carried ||
          made->second.home != nullptr)
        return std::nullopt;
      if (!made->second.inRegisters) made->second.home = c.results[k];
      const LoopKernel::Variable variable = made->second;
      kernel_.variables[c.carried[k]] = kernel_.variables[c.results[k]] = variable;
    }
    const auto readsWell = [&](const Item& item) {
      return std::ranges::all_of(readsIn(item.stages[0].expressions()),
                                 [&](Expr r) { return canRead(r, true); });
    };
    if (!std::ranges::all_of(body, readsWell) ||
        !std::ranges::all_of(readsIn(c.condition),
                             [&](Expr read) { return canRead(read, false); }) ||
        !context_.betOn(Bet::ResidentLoop, le(points_, kMaxResidentPoints))) {
      return std::nullopt;
    }
    return std::move(kernel_);
  }

 private:
  bool addOutputs(const Item& item) {
    if (item.stages.size() != 1) return false;
    const Nest& nest = item.stages[0];
    // Each takes shared memory, beside the tiles that have a budget.
    constexpr std::size_t kMostReductions = 64;
    for (const Phase& phase : nest.phases) reductions_ += phase.reductions.size();
    bool fits = (nest.rank() > 0 || nest.phases.size() <= 1) && reductions_ <= kMostReductions;
    nest.forEachLevel(
        [&](const Exprs& domain, const Exprs& /*expressions*/, const std::vector<Sink>& sinks) {
          fits = fits && context_.knownAtCall(product(domain));

          points_ = maximum(points_, product(domain));
          for (const Sink& sink : sinks) {
            const bool inRegisters = domain.empty();
            kernel_.variables[sink.grid] = {.inRegisters = inRegisters};
            fits = fits && sink.grid->base == nullptr &&
                   context_.knownAtCall(product(sink.grid->sizes)) &&
                   (!inRegisters || nominalPoints(sink.grid->sizes) <= LoopKernel::kMaxRegisters);
          }
        });
    return fits;
  }

  [[nodiscard]] bool canRead(Expr read, bool mayBeInMemory) const {
    const auto variable = kernel_.variables.find(read->grid());
    if (variable == kernel_.variables.end()) return true;
    if (!variable->second.inRegisters) return mayBeInMemory;
    return inBounds(read->indexes(), read->grid()->sizes).isTrue();
  }

  const Item& loop_;
  Context& context_;
  LoopKernel kernel_{.isResident = true};
  Expr points_ = 0;
  std::size_t reductions_ = 0;
};

}  // namespace

std::optional<LoopKernel> asResidentLoop(const Item& loop, Context& context) {
  return context.machine.isGpu() ? ResidentAnalysis(loop, context).run() : std::nullopt;
}

}  // namespace gridfuse::passes
