#include "jit/stages.hpp"

#include <cstdlib>

#include "codegen/codegen.hpp"
#include "ir/print.hpp"
#include "ir/verify.hpp"
#include "jit/backward.hpp"
#include "jit/dumps.hpp"
#include "jit/large_stack.hpp"
#include "jit/partition.hpp"
#include "passes/gradient/gradient.hpp"
#include "passes/pipeline.hpp"
#include "passes/simplify/split_complex.hpp"
#include "runtime/host/jit_dump.hpp"
#include "runtime/host/system.hpp"
#include "runtime/reject.hpp"
#include "runtime/stats.hpp"

namespace gridfuse {
namespace {

Graph traced(std::string_view stage, Graph graph, const Trace& trace) {
  if (trace.dump) trace.dump(stage, print(graph));
  if (trace.verify) verify(graph);
  return graph;
}

Graph graphOf(const Compilation& job, DeviceKind device) {
  return traced("ir",
                job.name.stage.empty() ? wholeGraph(job.module, job.name, job.signature, device)
                                       : stageGraph(job.module, job.name, job.signature),
                job.trace);
}

std::vector<Tensor> resultShapes(const Graph& graph) {
  std::vector<Tensor> shapes;
  for (const Grid result : graph.results) {
    Tensor& shape = shapes.emplace_back(Tensor{result->type});
    for (const Expr size : result->sizes)
      shape.sizes.push_back(graph.example(size).value().asInt());
  }
  return shapes;
}

}  // namespace

Graph wholeGraph(const Module& module, const FunctionName& name, const Signature& signature,
                 DeviceKind device) {
  const auto& backwards = name.backwards;
  if (signature.size() < backwards.size()) {
    reject(ErrorKind::Call, "a backward pass needs a last argument: a tuple of seeds");
  }
  auto seeds = signature.end() - std::ssize(backwards);
  Graph graph = elaborate(module, name.entry, {signature.begin(), seeds}, device);
  for (const auto& arrays : backwards) graph = deriveBackward(std::move(graph), arrays, *seeds++);
  return splitComplex(graph);
}

Compilation compilationOf(const Module& module, const FunctionName& name,
                          const Signature& signature) {
  Compilation job{module, name, signature};
  if (const std::string folder = environment("GRIDFUSE_DUMP_DIR"); !folder.empty()) {
    job.trace.dump = dumpInto(folder, name.entry);
  }
  job.trace.verify = environment("GRIDFUSE_VERIFY") == "1";
  job.trace.lines = !perfFolder().empty();
  job.scheduleSeed = std::strtoull(environment("GRIDFUSE_SCHEDULE_SEED").c_str(), nullptr, 10);
  return job;
}

Plan compile(const Compilation& job, const Machine& machine, Depth depth) {
  Plan plan;
  onLargeStack([&] {
    const Arena arena;
    Graph graph = graphOf(job, machine.kind);
    if (depth == Depth::Graph) return;
    Lowered lowered = lower(std::move(graph), machine, job.trace, job.scheduleSeed);
    plan = std::move(lowered.plan);
    if (depth == Depth::Kernels) return;
    // A thread that starts as memory runs out can end the process; see `onLargeStack`.
    constexpr std::size_t kRoomForThread = 128 << 20;
    const int threads = hasRoomFor(threadCount() * kRoomForThread) ? threadCount() : 1;
    plan.kernels = generateCode(lowered.kernels, machine, job.trace, threads);
    ++stats.compiles;
  });
  return plan;
}

Interpreted interpret(const Compilation& job, std::vector<Tensor>* arguments) {
  Interpreted done;
  onLargeStack([&] {
    const Arena arena;
    const Graph graph =
        traced("gradients", expandGradients(graphOf(job, DeviceKind::Cpu)), job.trace);
    for (const Argument& argument : graph.arguments) {
      done.arguments.push_back({.name = argument.name, .written = argument.written != nullptr});
    }
    done.resultTree = graph.resultTree;
    done.results = arguments != nullptr ? interpret(graph, *arguments) : resultShapes(graph);
    for (std::size_t k = 0; k < done.results.size(); ++k) {
      if (!graph.givesPairs(k)) continue;
      done.results[k].type = complexOf(done.results[k].type);
      done.results[k].sizes.pop_back();
    }
  });
  return done;
}

}  // namespace gridfuse
