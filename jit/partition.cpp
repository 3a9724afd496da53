// gridfuse_partition, and the way back from a stage's name to its graph.

#include "jit/partition.hpp"

#include <nlohmann/json.hpp>

#include "ir/print.hpp"
#include "jit/large_stack.hpp"
#include "jit/source_compiler.hpp"
#include "passes/partition/partition.hpp"
#include "runtime/api/guard.hpp"
#include "runtime/arrays/values.hpp"
#include "runtime/programs/program.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {

using nlohmann::json;
using partition::ChunkedDimensions;
using partition::ChunkLengths;
using partition::Partition;

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): the library looks for
// these

/// As a start and a stop.
void to_json(json& to, const Interval& interval) { to = {interval.low, interval.high + 1}; }

/// Without sizes and values, so that one stage serves calls of any size.
void to_json(json& to, const ArgumentSpec& spec) {
  to = {spec.kind, spec.keyword, spec.type, spec.exampleSizes.size(), spec.text, spec.items};
}

void from_json(const json& from, ArgumentSpec& spec) {
  const int rank = from.at(3);
  spec = {from.at(0), from.at(1), from.at(2), {}, from.at(4), from.at(5)};
  if (spec.kind > ValueKind::String || static_cast<int>(spec.type) >= kTypeCount || rank < 0 ||
      rank > kMaxRank) {
    reject(ErrorKind::Call, "this is not the name of a stage");
  }
  spec.layout = Layout::rowMajor(rank);
  spec.exampleSizes.resize(rank);
}

// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

namespace {

/// The arrays and real numbers, depth first.
void addLeaves(Signature& signature, std::vector<ArgumentSpec*>& leaves) {
  for (ArgumentSpec& spec : signature) {
    const bool isReal = spec.kind == ValueKind::Number && !isComplex(spec.type);
    if (spec.kind == ValueKind::Array || isReal) leaves.push_back(&spec);
    addLeaves(spec.items, leaves);
  }
}

std::vector<ArgumentSpec*> leavesOf(Signature& signature) {
  std::vector<ArgumentSpec*> leaves;
  addLeaves(signature, leaves);
  return leaves;
}

/// The sources count too, since a graph's text leaves out most of a table.
std::string digestOf(const Module& module, const Graph& graph) {
  Package texts;
  for (const SourceFile* source : sourcesOf(module))
    texts.sources.push_back({.text = source->text});
  return digestOf(texts, print(graph));
}

[[noreturn]] void rejectTask() {
  reject(ErrorKind::Call, "these arguments are not those of a task of this stage");
}

/// A task's first numbers are the sizes and numbers of the whole call.
void restoreExamples(Signature& whole, const Signature& task) {
  auto next = task.begin();
  const auto take = [&](Type type) {
    if (next == task.end() || next->kind != ValueKind::Number || next->type != type) rejectTask();
    return next++->exampleValue;
  };
  for (ArgumentSpec* leaf : leavesOf(whole)) {
    if (leaf->kind == ValueKind::Number) leaf->exampleValue = take(leaf->type);
    for (std::int64_t& size : leaf->exampleSizes) size = static_cast<std::int64_t>(take(Type::I64));
  }
}

void bindTask(Graph& graph, const Signature& task) {
  if (task.size() != graph.arguments.size()) rejectTask();
  for (std::size_t k = 0; k < task.size(); ++k) {
    Argument& argument = graph.arguments[k];
    const ArgumentSpec& spec = task[k];
    if (spec.kind != (argument.number ? ValueKind::Number : ValueKind::Array) ||
        spec.type != (argument.number ? argument.number.type() : argument.grid->type) ||
        spec.exampleSizes.size() != argument.sizes.size()) {
      rejectTask();
    }
    argument.layout = spec.layout;
    if (argument.number) graph.examples[argument.number] = spec.exampleValue;
    for (std::size_t d = 0; d < argument.sizes.size(); ++d) {
      graph.examples[argument.sizes[d]] = spec.exampleSizes[d];
      if (!spec.exampleStrides.empty())
        graph.examples[argument.strides[d]] = spec.exampleStrides[d];
    }
  }
}

/// For every leaf, and with no empty chunk.
ChunkLengths chunksOf(const std::vector<ArgumentSpec*>& leaves, const char* text) try {
  const auto require = [](bool holds) {
    if (holds) return;
    reject(ErrorKind::Call, "the chunks of each axis of each array must add up to its size");
  };
  const ChunkLengths given = json::parse(text);
  auto next = given.begin();
  ChunkLengths chunks;
  for (const ArgumentSpec* leaf : leaves) {
    auto& dimensions = chunks.emplace_back();
    if (leaf->kind != ValueKind::Array) continue;
    require(next != given.end() && next->size() == leaf->exampleSizes.size());
    dimensions = *next++;
    for (std::size_t d = 0; d < dimensions.size(); ++d) {
      std::erase(dimensions[d], 0);
      std::int64_t left = leaf->exampleSizes[d];
      for (const std::int64_t length : dimensions[d]) {
        require(length > 0 && length <= left);
        left -= length;
      }
      require(left == 0);
    }
  }
  require(next == given.end());
  return chunks;
} catch (const json::exception&) {
  reject(ErrorKind::Call, "the chunks must be JSON: lists of lists of lists of integers");
}

/// Writes a partition as docs/partition.md describes it.
class JsonWriter {
 public:
  JsonWriter(const Module& module, const Partition& plan, const Signature& signature,
             const ChunkedDimensions& chunked)
      : module_(module), plan_(plan), name_{{"signature", signature}, {"chunked", chunked}} {}

  json write(const Graph& graph) {
    std::size_t taken = 0;
    const json results = nest(graph, graph.resultTree, taken);
    return {{"steps", write(plan_.steps)},
            {"results", results},
            {"checks",
             std::vector(plan_.roots.begin() + std::ssize(graph.results), plan_.roots.end())}};
  }

 private:
  json nest(const Graph& graph, const ResultTree& tree, std::size_t& taken) const {
    if (tree.kind == ValueKind::None) return nullptr;
    if (tree.kind == ValueKind::Array) {
      const std::size_t k = taken++;
      return {{"array", plan_.roots[k]}, {"complex", graph.givesPairs(k)}};
    }
    json items = json::array();
    for (const ResultTree& item : tree.items) items.push_back(nest(graph, item, taken));
    return {{tree.kind == ValueKind::List ? "list" : "tuple", items}};
  }

  json write(const std::vector<Partition::Step>& steps) {
    json all = json::array();
    for (const Partition::Step& step : steps) all.push_back(step.graph ? stage(step) : loop(step));
    return all;
  }

  json loop(const Partition::Step& step) {
    const partition::OuterLoop& loop = step.loop;
    return {{"count", loop.count},     {"stride", step.stride}, {"initial", loop.initial},
            {"carried", loop.carried}, {"next", loop.next},     {"results", loop.results},
            {"body", write(step.body)}};
  }

  json stage(const Partition::Step& step) {
    name_["stage"] = *step.graph;
    name_["digest"] = digestOf(module_, plan_.graphs[*step.graph]);
    json stage{{"name", name_.dump()}, {"inputs", step.inputs}};
    for (const Partition::Output& output : step.outputs) {
      stage["outputs"].push_back(
          {{"array", output.array},
           {"type", nameOf(output.type)},
           {"chunks", output.chunks},
           {"combine", output.combine ? json(infoOf(*output.combine).spelling) : json()}});
    }
    for (const Partition::Task& task : step.tasks) {
      json writes;
      for (const auto& [chunk, kept] : task.writes)
        writes.push_back({{"chunk", chunk}, {"kept", kept}});
      stage["tasks"].push_back(
          {{"numbers", task.numbers}, {"reads", task.reads}, {"writes", writes}});
    }
    return stage;
  }

  const Module& module_;
  const Partition& plan_;
  json name_;
};

std::string planOf(const gridfuse_function& function, Values values, const char* given) {
  Workspace workspace;
  Signature signature = Arguments(values, workspace).signature();
  const std::vector<ArgumentSpec*> leaves = leavesOf(signature);
  const ChunkLengths chunks = chunksOf(leaves, given);
  ChunkedDimensions chunked;
  for (ArgumentSpec* leaf : leaves) {
    // As a worker will have it.
    leaf->layout = Layout::rowMajor(static_cast<int>(leaf->exampleSizes.size()));
    leaf->exampleStrides.clear();
    std::vector<bool>& dimensions = chunked.emplace_back();
    for (const auto& lengths : chunks[chunked.size() - 1]) dimensions.push_back(lengths.size() > 1);
  }
  const auto& compiler =
      static_cast<const SourceCompiler&>(function.program.compilerTo("partition"));
  std::string text;
  onLargeStack([&] {
    const Arena arena;
    const Graph graph = wholeGraph(compiler.module(), function.name, signature);
    const Partition plan = partition::partition(graph, chunked, &chunks);
    text = JsonWriter(compiler.module(), plan, signature, chunked).write(graph).dump();
  });
  return text;
}

}  // namespace

Graph stageGraph(const Module& module, const FunctionName& name, const Signature& signature) try {
  const json stage = json::parse(name.stage);
  Signature whole = stage.at("signature");
  const ChunkedDimensions chunked = stage.at("chunked");
  const auto hasRankOf = [](const std::vector<bool>& dimensions, const ArgumentSpec* leaf) {
    return dimensions.size() == leaf->exampleSizes.size();
  };
  if (!std::ranges::equal(chunked, leavesOf(whole), hasRankOf)) rejectTask();
  restoreExamples(whole, signature);
  std::vector<Graph> graphs =
      partition::partition(wholeGraph(module, name, whole), chunked, nullptr).graphs;
  const std::size_t number = stage.at("stage");
  if (number >= graphs.size() || stage.at("digest") != digestOf(module, graphs[number])) {
    reject(ErrorKind::Call,
           "this stage of {} was planned with another program or another version of gridfuse",
           name.entry);
  }
  bindTask(graphs[number], signature);
  return std::move(graphs[number]);
} catch (const json::exception&) {
  reject(ErrorKind::Call, "this is not the name of a stage");
}

}  // namespace gridfuse

gridfuse_status gridfuse_partition(gridfuse_function* function, const gridfuse_value* arguments,
                                   size_t argument_count, const char* chunks,
                                   gridfuse_value* output) {
  using namespace gridfuse;
  return guarded([&] {
    required(output, "output") = gridfuse_none();
    *output = makeString(planOf(required(function, "function"), {arguments, argument_count},
                                &required(chunks, "chunks")))
                  .detach();
  });
}
