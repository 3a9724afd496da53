#include "passes/pipeline.hpp"

#include <algorithm>
#include <utility>

#include "ir/print.hpp"
#include "ir/verify.hpp"
#include "passes/fusion/in_place.hpp"
#include "passes/fusion/inlining.hpp"
#include "passes/fusion/merging.hpp"
#include "passes/gradient/gradient.hpp"
#include "passes/layout/layout.hpp"
#include "passes/layout/packing.hpp"
#include "passes/plan/planner.hpp"
#include "passes/schedule/loop_kernels.hpp"
#include "passes/schedule/walk.hpp"
#include "passes/simplify/outputs.hpp"
#include "passes/simplify/prune.hpp"
#include "passes/simplify/rounds.hpp"
#include "passes/simplify/short_loops.hpp"
#include "passes/simplify/simplify.hpp"
#include "passes/simplify/time_steps.hpp"

namespace gridfuse {

using namespace passes;  // NOLINT(google-build-using-namespace)

namespace {

template <class Ir>
void show(const Trace& trace, std::string_view stage, const Ir& ir) {
  if (trace.dump) trace.dump(stage, print(ir));
}

Graph checked(const Trace& trace, std::string_view stage, Graph graph) {
  show(trace, stage, graph);
  if (trace.verify) verify(graph);
  return graph;
}

Program fuse(const Graph& graph, Context& context, const Trace& trace) {
  Program program = inlineMaps(graph, context);
  show(trace, "inline", program);
  protectUpdates(program, context);
  mergeNests(program, context);
  show(trace, "merge", program);
  chooseLayouts(program, graph, context);
  formWalks(program, context);
  placeLoops(program.items, context);
  packProducts(program, context);
  show(trace, "fused", program);
  return program;
}

/// Which loops need rounds is known only once they are placed, and differs between versions.
Program fuseInRounds(const Graph& graph, Context& context, const Trace& trace) {
  Program program = fuse(graph, context, trace);
  std::optional<Graph> cut = cutIntoRounds(graph, program, context);
  if (!cut) return program;
  cut = checked(trace, "rounds", std::move(*cut));
  context.learnCounters(*cut);
  return fuse(*cut, context, trace);
}

/// Each version gives up one more kind of bet, so that losing one does not lose them all.
std::vector<ProgramVersion> fuseVersions(const Graph& graph, Context& context, const Trace& trace) {
  std::vector<ProgramVersion> versions;
  while (true) {
    Program program = fuseInRounds(graph, context, versions.empty() ? trace : Trace{});
    versions.push_back({std::move(program), std::exchange(context.pays, boolean(true))});
    const Bet made = std::exchange(context.firstMade, Bet::None);
    if (made == Bet::None) return versions;
    context.firstAllowed = static_cast<Bet>(static_cast<int>(made) + 1);
  }
}

/// What a block may have, less a little for the code generator's own needs.
std::int64_t sharedBytesOf(const Machine& gpu) {
  constexpr std::pair<int, int> kKibibytes[] = {{120, 99}, {90, 227}, {89, 99}, {87, 163},
                                                {86, 99},  {80, 163}, {0, 64}};
  const auto isReached = [&](const auto& row) { return row.first <= gpu.computeCapability; };
  return std::int64_t{std::ranges::find_if(kKibibytes, isReached)->second - 1} << 10;
}

/// How much shared memory a walk takes is known only once it is lowered.
Lowered planWithinSharedMemory(const Graph& graph, Context start, const Trace& trace) {
  const auto fits = [&](const Kernel& kernel) {
    std::int64_t bytes = 0;
    for (const Buffer* buffer : kernel.buffers)
      bytes += buffer->place == Place::Tile ? buffer->count * bytesOf(buffer->type) : 0;
    return !start.machine.isGpu() || bytes <= sharedBytesOf(start.machine);
  };
  for (;; start.walkTileBytes = start.walkTileBytes * 2 / 3) {
    Context context = start;
    Lowered lowered = planProgram(graph, fuseVersions(graph, context, trace), context);
    if (std::ranges::all_of(lowered.kernels, fits) || start.walkTileBytes < 1024) return lowered;
  }
}

Context contextFor(const Graph& graph, const Machine& machine, std::uint64_t scheduleSeed) {
  Context context{machine, graph.facts, Choices(scheduleSeed)};
  const auto add = [&](Expr symbol) {
    context.arguments[symbol] = constant(graph.example(symbol).value_or(Scalar{symbol.type(), 0}));
  };
  for (const Argument& argument : graph.arguments) {
    if (argument.number) add(argument.number);
    std::ranges::for_each(argument.sizes, add);
    std::ranges::for_each(argument.strides, add);
  }
  return context;
}

}  // namespace

Lowered lower(Graph graph, const Machine& machine, const Trace& trace, std::uint64_t scheduleSeed) {
  Context context = contextFor(graph, machine, scheduleSeed);
  graph = checked(trace, "gradients", expandGradients(writeOutShortLoops(graph, context)));
  graph = checked(trace, "simplify", pruneControls(simplify(graph, context)));
  graph = checked(trace, "time-steps", separateOutputs(unrollTimeSteps(graph, context)));
  context.learnCounters(graph);
  guardLayouts(graph);

  Lowered lowered = planWithinSharedMemory(graph, std::move(context), trace);
  if (trace.dump) {
    std::string text;
    for (const Kernel& kernel : lowered.kernels) text += print(kernel) + "\n";
    trace.dump("kernels", text);
  }
  show(trace, "plan", lowered.plan);
  if (trace.verify) {
    for (const Kernel& kernel : lowered.kernels) verify(kernel, machine);
  }
  return lowered;
}

}  // namespace gridfuse
