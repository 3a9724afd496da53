#include "passes/partition/stages.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "passes/indexing.hpp"
#include "passes/partition/demands.hpp"

namespace gridfuse::partition {
namespace {

/// A grid that is not split is computed wherever it is needed, up to this many times.
constexpr std::size_t kMostCopies = 8;

bool haveSameTracks(const Covers& a, const Covers& b) {
  return std::ranges::equal(a, b, {}, &Cover::track, &Cover::track);
}

/// Passes demands from the newest grid to the oldest, so that each is settled after its readers.
class StageFormer {
 public:
  StageFormer(const Graph& graph, const SplitAxes& splits, const Measure& measure)
      : splits_(splits), measure_(measure), arrays_(static_cast<int>(graph.arguments.size())) {}

  Stages run(const Graph& graph) {
    findDepths();
    Group last;
    for (const Grid root : graph.roots()) {
      const Splits splits = splits_.isSplit(root) ? splits_.ofGrid(root) : splits_.bySizes(root);
      formed_.roots.push_back(addOutput(last, nullptr, root, splits));
    }
    for (const Grid grid : std::views::reverse(measure_.scopes().grids())) settle(grid);
    for (const OuterLoop& loop : formed_.loops) findStepReach(loop);
    for (Stage& stage : formed_.stages) {
      dropCopies(stage);
      findSeams(stage);
    }
    return std::move(formed_);
  }

 private:
  /// Stages whose outputs are needed at the same time, so that those of one shape can share a
  /// stage.
  using Group = std::vector<Stage*>;
  struct Use {
    Stage* stage;
    Part* part;
  };

  [[nodiscard]] const Control* loopOf(Grid grid) const {
    const Loops& loops = measure_.scopes().loopsOf(grid);
    return loops.empty() ? nullptr : loops.front();
  }

  /// The most rounds of combining that come before each grid.
  void findDepths() {
    for (const Grid grid : measure_.scopes().grids()) {
      int depth = 0;
      for (const Grid operand : operandsOf(grid)) depth = std::max(depth, depths_.at(operand));
      depths_[grid] = depth + (splits_.combines(grid) || splits_.involves(grid->control) ? 1 : 0);
    }
  }

  Part* demand(Stage& stage, Grid grid, const Covers& dimensions) {
    std::vector<Use>& uses = uses_[grid];
    for (const Use& use : uses) {
      if (use.stage != &stage || !haveSameTracks(use.part->dimensions, dimensions)) continue;
      for (int d = 0; d < grid->rank(); ++d) {
        Interval& reach = use.part->dimensions[d].reach;
        reach = hull(reach, dimensions[d].reach);
      }
      return use.part;
    }
    return uses.emplace_back(&stage, &stage.parts.emplace_back(grid, dimensions)).part;
  }

  /// A stage of the group whose cut tracks suit these axes, and the axes' covers in it.
  std::pair<Stage*, Covers> stageFor(Group& group, const Control* loop, const Exprs& extents,
                                     const Splits& splits, Location location) {
    const std::vector<int> cut = splitAxesOf(splits);
    const auto suits = [&](const Stage* stage) {
      const auto isNear = [&](const Track& track, int k) {
        return measure_.isNear(extents[k] - track.whole) && track.split.scale == splits[k].scale;
      };
      return std::ranges::equal(stage->tracks | std::views::take(stage->cutTracks), cut, isNear);
    };
    auto found = std::ranges::find_if(group, suits);
    if (found == group.end()) {
      Stage& stage = formed_.stages.emplace_back(
          Stage{.loop = loop, .cutTracks = static_cast<int>(cut.size())});
      for (const int k : cut) {
        const int track = addTrack(stage, extents[k], measure_.sizeOf(extents[k], location));
        stage.tracks[track].split = splits[k];
      }
      found = group.insert(group.end(), &stage);
    }
    Covers covers(extents.size());
    for (int track = 0; track < std::ssize(cut); ++track) covers[cut[track]].track = track;
    return {*found, covers};
  }

  int addOutput(Stage& stage, Part* part) {
    return stage.outputs.emplace_back(part, arrays_++).array;
  }

  int addOutput(Group& group, const Control* loop, Grid grid, const Splits& splits) {
    const auto [stage, covers] = stageFor(group, loop, grid->sizes, splits, grid->location);
    return addOutput(*stage, demand(*stage, grid, covers));
  }

  void settle(Grid grid) {
    const std::vector<Use> uses = std::move(uses_[grid]);
    if (uses.empty()) return;
    std::optional<int> array = arrayOf(grid);
    if (!array && isStored(grid, uses)) array = store(grid);
    for (const Use& use : uses) {
      use.part->given = array;
      if (!array) compute(*use.stage, *use.part);
    }
  }

  void compute(Stage& stage, Part& part) {
    demandOperands(stage, part, splits_, measure_, [&](Grid operand, const Covers& covers) {
      return demand(stage, operand, covers);
    });
  }

  /// For a grid that no stage computes.
  std::optional<int> arrayOf(Grid grid) {
    if (grid->kind == GridKind::Input) return grid->position;
    if (grid->kind == GridKind::Carried) {
      const Control* loop = measure_.scopes().ownerOf(grid);
      return loops_.at(loop)
          ->carried[std::ranges::find(loop->carried, grid) - loop->carried.begin()];
    }
    if (!splits_.involves(grid->control)) return std::nullopt;
    if (!loops_.contains(grid->control)) addLoop(*grid->control, loopOf(grid));
    return loops_.at(grid->control)->results[grid->position];
  }

  [[nodiscard]] bool isStored(Grid grid, const std::vector<Use>& uses) const {
    if (splits_.combines(grid)) return true;
    if (splits_.isSplit(grid)) return uses.size() > 1 || uses.front().stage->loop != loopOf(grid);
    // Only a map costs a chunk no more than the part of it that the chunk reads.
    const auto wouldRepeat = [&](const Use& use) {
      const bool isWindow =
          std::ranges::any_of(use.part->dimensions, [](Cover c) { return c.track != kWhole; });
      if (grid->kind == GridKind::Table || grid->control != nullptr) {
        if (isWindow) return true;
      }
      return grid->kind != GridKind::Map && grid->kind != GridKind::Table && !isWindow &&
             loopOf(grid) == nullptr && use.stage->cutTracks > 0;
    };
    return uses.size() > kMostCopies || std::ranges::any_of(uses, wouldRepeat);
  }

  int store(Grid grid) {
    const bool combines = splits_.combines(grid);
    Group alone;
    Group& group = combines ? reductions_[{loopOf(grid), depths_.at(grid)}] : alone;
    const auto [stage, covers] =
        combines
            ? stageFor(group, loopOf(grid), grid->domain(), splits_.ofDomain(grid), grid->location)
            : stageFor(group, loopOf(grid), grid->sizes, splits_.ofGrid(grid), grid->location);
    stage->combines = combines;
    Part& part = stage->parts.emplace_back(grid, covers);
    if (combines) {
      part.domain = covers;
      part.dimensions = combinedDimensions(grid, covers);
    }
    compute(*stage, part);
    return addOutput(*stage, &part);
  }

  [[nodiscard]] Covers combinedDimensions(Grid grid, const Covers& domain) const {
    if (grid->kind == GridKind::Reduce) return {domain.begin(), domain.begin() + grid->rank()};
    Covers dimensions(grid->sizes.size());
    for (int d = 0; d < grid->rank(); ++d) {
      const std::optional<int> k = wholeAxis(grid, d);
      if (grid->write != Write::Add || (!k && splits_.ofGrid(grid)[d])) {
        refuse(grid->location, "any chunk may write anywhere in this grid",
               "only add.at, histogram and bincount can, into a grid that is not chunked");
      }
      if (k) dimensions[d] = domain[*k];
    }
    return dimensions;
  }

  void addLoop(const Control& control, const Control* parent) {
    if (!control.count || !control.condition.isTrue()) {
      refuse(control.location, "how often this loop runs depends on data",
             "run a fixed number of steps in each call, and test the condition between calls");
    }
    OuterLoop& loop = formed_.loops.emplace_back(&control, parent,
                                                 measure_.sizeOf(control.count, control.location));
    loops_[&control] = &loop;
    Group before;
    Group body;
    loop.next.resize(control.carried.size());
    for (const Grid carried : control.carried) {
      const std::size_t k = loop.carried.size();
      loop.carried.push_back(arrays_++);
      loop.results.push_back(arrays_++);
      loop.initial.push_back(
          addOutput(before, parent, control.initial[k], splits_.ofGrid(carried)));
      if (!splits_.isSplit(carried)) continue;
      loop.next[k] = addOutput(body, &control, control.next[k], splits_.ofGrid(carried));
    }
    // Every chunk keeps its own copy of a clock or a coefficient, so that it need not wait for one.
    if (body.empty()) stageFor(body, &control, {}, {}, control.location);
    for (std::size_t k = 0; k < control.carried.size(); ++k) {
      if (splits_.isSplit(control.carried[k])) continue;
      const Grid next = control.next[k];
      loop.next[k] =
          addOutput(*body.front(), demand(*body.front(), next, Covers(next->sizes.size())));
    }
    if (body.size() == 1) bodies_[&control] = body.front();
  }

  void findStepReach(const OuterLoop& loop) {
    const auto body = bodies_.find(loop.control);
    if (body == bodies_.end()) return;
    Stage& stage = *body->second;
    Box reach(stage.cutTracks, {0, 0});
    for (const Part& part : stage.parts) {
      if (!part.given || loopOf(part.grid) != loop.control) continue;
      const auto carried = std::ranges::find(loop.carried, *part.given);
      if (carried == loop.carried.end()) return;
      const int next = loop.next[carried - loop.carried.begin()];
      const Part& made = *std::ranges::find(stage.outputs, next, &Stage::Output::array)->part;
      if (!haveSameTracks(part.dimensions, made.dimensions)) return;
      for (const Cover& cover : part.dimensions) {
        if (cover.track != kWhole) reach[cover.track] = hull(reach[cover.track], cover.reach);
      }
    }
    stage.stepReach = reach;
  }

  /// An output that is an array already needs no stage.
  void dropCopies(Stage& stage) {
    if (stage.stepReach) return;
    std::erase_if(stage.outputs, [&](const Stage::Output& output) {
      const std::optional<int> given = output.part->given;
      if (!given) return false;
      std::ranges::replace(formed_.roots, output.array, *given);
      for (OuterLoop& loop : formed_.loops) {
        std::ranges::replace(loop.initial, output.array, *given);
        std::ranges::replace(loop.next, output.array, *given);
      }
      return true;
    });
  }

  static void findSeams(Stage& stage) {
    for (Track& track : stage.tracks) {
      track.hasSeam = track.wraps;
      for (const auto& [reader, index] : track.sources) {
        track.hasSeam |= index.op() == Op::Mod;
        for (const int k : passes::axesIn(index)) {
          const int parent = reader->domain[k].track;
          track.hasSeam |= parent != kWhole && stage.tracks[parent].hasSeam;
        }
      }
    }
  }

  const SplitAxes& splits_;
  const Measure& measure_;
  int arrays_;
  Stages formed_;
  std::unordered_map<Grid, int> depths_;
  std::unordered_map<Grid, std::vector<Use>> uses_;
  std::map<std::pair<const Control*, int>, Group> reductions_;
  std::unordered_map<const Control*, OuterLoop*> loops_;
  std::unordered_map<const Control*, Stage*> bodies_;
};

}  // namespace

Stages formStages(const Graph& graph, const SplitAxes& splits, const Measure& measure) {
  return StageFormer(graph, splits, measure).run(graph);
}

}  // namespace gridfuse::partition
