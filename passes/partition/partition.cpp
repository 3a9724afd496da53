#include "passes/partition/partition.hpp"

#include <algorithm>

#include "passes/indexing.hpp"
#include "passes/partition/chunk_graph.hpp"
#include "passes/partition/prepare.hpp"

namespace gridfuse::partition {
namespace {

/// A round's halo is computed by two chunks, so it is kept to this share of a chunk's length. Yet
/// fewer steps than a kernel takes in one pass would cost more than they save.
constexpr std::int64_t kChunkToHalo = 16;
constexpr std::int64_t kStepsPerPass = 8;

std::int64_t stepsPerRound(const Box& reach, const std::vector<Pieces>& cuts, std::int64_t count) {
  std::int64_t steps = count;
  for (std::size_t track = 0; track < cuts.size(); ++track) {
    const std::int64_t halo = lengthOf(reach[track]) - 1;
    if (halo == 0 || cuts[track].size() == 1) continue;
    const std::int64_t length = (cuts[track].back().high + 1) / std::ssize(cuts[track]);
    const std::int64_t passes = length / (kChunkToHalo * halo * kStepsPerPass);
    steps = std::min(
        steps, passes > 0 ? passes * kStepsPerPass : std::min(kStepsPerPass, length / (2 * halo)));
  }
  return std::max<std::int64_t>(steps, 1);
}

/// Puts the stages in order, and gives each its tasks.
class Sequencer {
 public:
  Sequencer(const Graph& graph, const ChunkedDimensions& chunked, const ChunkLengths* chunks)
      : graph_(graph),
        measure_(graph),
        formed_(formStages(graph, SplitAxes(graph, chunked, measure_), measure_)),
        chunks_(chunks) {
    for (const Stage& stage : formed_.stages) {
      for (const Stage::Output& output : stage.outputs) stageOf_[output.array] = &stage;
    }
    for (const OuterLoop& loop : formed_.loops) {
      loops_[loop.control] = &loop;
      for (const int result : loop.results) loopOf_[result] = &loop;
    }
  }

  Partition run() {
    for (const int root : formed_.roots) provide(root);
    return {std::move(graphs_), std::move(steps_[nullptr]), formed_.roots};
  }

 private:
  void provide(int array) {
    if (stageOf_.contains(array)) addStage(*stageOf_.at(array));
    if (loopOf_.contains(array)) addLoop(*loopOf_.at(array));
  }

  void addLoop(const OuterLoop& loop) {
    for (const int result : loop.results) loopOf_.erase(result);
    for (const int array : loop.initial) provide(array);
    for (const int array : loop.next) provide(array);
    Partition::Step step{.loop = loop, .body = std::move(steps_[loop.control])};
    if (strides_.contains(loop.control)) step.stride = strides_.at(loop.control);
    steps_[loop.parent].push_back(std::move(step));
  }

  void addStage(const Stage& stage) {
    for (const Stage::Output& output : stage.outputs) stageOf_.erase(output.array);
    std::vector<const OuterLoop*> around;
    for (const Control* loop = stage.loop; loop != nullptr; loop = around.front()->parent) {
      around.insert(around.begin(), loops_.at(loop));
    }
    const WindowPlacer placer(stage, measure_);
    const ChunkGraph built = buildChunkGraph(graph_, stage, around, placer, measure_);
    Partition::Step step{.graph = graphs_.size()};
    graphs_.push_back(built.graph);
    for (const Part* input : built.inputs) provide(step.inputs.emplace_back(*input->given));
    if (chunks_ != nullptr) addTasks(step, stage, built, placer);
    steps_[stage.loop].push_back(std::move(step));
  }

  [[nodiscard]] std::int64_t sizeOf(const Part& part, int d) const {
    return measure_.sizeOf(part.grid->sizes[d], part.grid->location);
  }

  void addTasks(Partition::Step& step, const Stage& stage, const ChunkGraph& built,
                const WindowPlacer& placer) {
    std::vector<Pieces> cuts;
    std::vector<int> counts;
    for (int track = 0; track < stage.cutTracks; ++track) {
      counts.push_back(static_cast<int>(cuts.emplace_back(placer.cut(track, *chunks_)).size()));
    }
    std::int64_t steps = 1;
    if (stage.stepReach) {
      steps = strides_[stage.loop] =
          stepsPerRound(*stage.stepReach, cuts, loops_.at(stage.loop)->count);
    }
    for (const Stage::Output& output : stage.outputs) {
      step.outputs.push_back(describe(output, stage, cuts));
    }
    for (const std::vector<int>& place : passes::pointsOf(counts)) {
      Chunk chunk;
      for (int track = 0; track < stage.cutTracks; ++track) {
        chunk.owned.push_back(cuts[track][place[track]]);
      }
      chunk.windows = placer.place(chunk.owned, steps);
      chunk.lastStep = steps == 1 ? chunk.windows : placer.place(chunk.owned, 1);
      Partition::Task& task = step.tasks.emplace_back();
      for (const auto& number : built.numbers) task.numbers.push_back(number(chunk));
      for (const Part* input : built.inputs) {
        std::vector<Pieces>& window = task.reads.emplace_back();
        for (int d = 0; d < input->grid->rank(); ++d) {
          window.push_back(placer.held(chunk.windows, input->dimensions[d], sizeOf(*input, d)));
        }
      }
      for (const Stage::Output& output : stage.outputs) {
        task.writes.push_back(writeOf(*output.part, chunk, place));
      }
    }
  }

  [[nodiscard]] Partition::Output describe(const Stage::Output& output, const Stage& stage,
                                           const std::vector<Pieces>& cuts) const {
    const Part& part = *output.part;
    Partition::Output described{output.array, part.grid->type};
    if (stage.combines) described.combine = part.grid->combine;
    for (int d = 0; d < part.grid->rank(); ++d) {
      const int track = part.dimensions[d].track;
      const std::int64_t size = sizeOf(part, d);
      std::vector<std::int64_t>& lengths = described.chunks.emplace_back();
      for (const Interval piece : track == kWhole ? Pieces{{0, size - 1}} : cuts[track]) {
        lengths.push_back(std::min(piece.high + 1, size) - piece.low);
      }
    }
    return described;
  }

  [[nodiscard]] Partition::Task::Write writeOf(const Part& part, const Chunk& chunk,
                                               const std::vector<int>& place) const {
    Partition::Task::Write write;
    for (int d = 0; d < part.grid->rank(); ++d) {
      const int track = part.dimensions[d].track;
      Interval kept{0, sizeOf(part, d) - 1};
      if (track != kWhole) {
        const Interval owned = chunk.owned[track];
        const std::int64_t first = chunk.windows[track].indexOf(owned.low);
        kept = {first, first + std::min(owned.high, kept.high) - owned.low};
      }
      write.chunk.push_back(track == kWhole ? 0 : place[track]);
      write.kept.push_back(kept);
    }
    return write;
  }

  const Graph& graph_;
  Measure measure_;
  Stages formed_;
  const ChunkLengths* chunks_;
  /// What makes each array that has not been provided yet.
  std::unordered_map<int, const Stage*> stageOf_;
  std::unordered_map<int, const OuterLoop*> loopOf_;
  std::unordered_map<const Control*, const OuterLoop*> loops_;
  std::vector<Graph> graphs_;
  /// Of each loop's body, and under null of the function's.
  std::unordered_map<const Control*, std::vector<Partition::Step>> steps_;
  std::unordered_map<const Control*, std::int64_t> strides_;
};

}  // namespace

Partition partition(const Graph& graph, const ChunkedDimensions& chunked,
                    const ChunkLengths* chunks) {
  for (const Argument& argument : graph.arguments) {
    if (argument.written == nullptr) continue;
    refuse(argument.written->location, "it assigns into the argument '" + argument.name + "'",
           "assign into a copy, and return that");
  }
  const Graph prepared = prepare(graph, chunked);
  return Sequencer(prepared, chunked, chunks).run();
}

}  // namespace gridfuse::partition
