#include "passes/partition/demands.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "passes/indexing.hpp"

namespace gridfuse::partition {
namespace {

/// Data may move an index over this many elements, which then are a halo.
constexpr std::int64_t kMostDisplacement = 1024;

std::string rechunkNote(int dimension) {
  return fmt::format("it can be if axis {} of that array is in one chunk", dimension);
}

/// The axes of `expr` that are on tracks.
std::vector<int> windowedAxes(Expr expr, const Part& part) {
  std::vector<int> used = passes::axesIn(expr);
  std::erase_if(used, [&](int k) { return part.domain[k].track == kWhole; });
  return used;
}

class Demander {
 public:
  Demander(Stage& stage, Part& part, const SplitAxes& splits, const Measure& measure)
      : stage_(stage),
        part_(part),
        grid_(part.grid),
        splits_(splits),
        measure_(measure),
        box_(measure.boxOf(grid_->domain())) {}

  void run(const Demand& demand) {
    if (grid_->control != nullptr) return demandForControl(demand);
    coverDomain();
    if (grid_->base != nullptr) part_.operands.push_back(demand(grid_->base, part_.dimensions));
    visit(
        expressionsOf(grid_),
        [&](Expr node) {
          if (node.op() == Op::Read) demandRead(node, demand);
          if (node.op() == Op::Lt || node.op() == Op::Le || node.op() == Op::Eq) compare(node);
        },
        kRead | kAxis);
  }

 private:
  void demandForControl(const Demand& demand) {
    const LoopScopes& scopes = measure_.scopes();
    const auto isInside = [&](Grid grid) {
      return std::ranges::any_of(
          scopes.loopsOf(grid), [&](const Control* loop) { return !scopes.isInside(grid_, loop); });
    };
    std::unordered_set<Grid> seen;
    for (Grids pending{grid_}; !pending.empty();) {
      const Grid user = pending.back();
      pending.pop_back();
      for (const Grid operand : operandsOf(user)) {
        if (!seen.insert(operand).second) continue;
        if (isInside(operand)) {
          pending.push_back(operand);
        } else {
          part_.operands.push_back(demand(operand, Covers(operand->sizes.size())));
        }
      }
    }
  }

  void coverDomain() {
    part_.domain.resize(box_.size());
    for (int d = 0; d < grid_->rank(); ++d) {
      const std::optional<int> k = grid_->base != nullptr ? wholeAxis(grid_, d) : d;
      if (k && part_.dimensions[d].track != kWhole) part_.domain[*k] = part_.dimensions[d];
    }
  }

  /// The one axis of `expr` that is on a track, if there is just one.
  [[nodiscard]] std::optional<WindowedAxis> onlyWindowedAxis(Expr expr) const {
    const std::vector<int> used = windowedAxes(expr, part_);
    if (used.size() != 1) return std::nullopt;
    const Track& track = stage_.tracks[part_.domain[used.front()].track];
    return WindowedAxis{axis(used.front()), track.whole, track.length, box_};
  }

  const Cover& keepMargin(const WindowedAxis& along, const Local& local) {
    const Cover& cover = part_.domain[along.axis->axis()];
    std::int64_t& margin = part_.margins[cover.track];
    margin = std::max(margin, local.margin);
    return cover;
  }

  void compare(Expr comparison) {
    const auto along = onlyWindowedAxis(comparison);
    if (!along || comparison.operand(0).type() != Type::I64) return;
    if (const std::optional<Local> local = localComparison(comparison, *along, measure_)) {
      keepMargin(*along, *local);
      part_.comparisons[comparison] = local->value;
    }
  }

  void demandRead(Expr read, const Demand& demand) {
    const Grid source = read->grid();
    Part::Access access{.shifts = std::vector<std::optional<Local>>(source->sizes.size())};
    Covers covers(source->sizes.size());
    for (int d = 0; d < source->rank(); ++d) {
      const Expr index = read->indexes()[d];
      const Expr size = source->sizes[d];
      const bool isSplit = static_cast<bool>(splits_.ofGrid(source)[d]);
      const auto along = onlyWindowedAxis(index);
      if (along) access.shifts[d] = localIndex(index, size, *along, measure_);
      if (const std::optional<Local>& shift = access.shifts[d]) {
        const Cover& own = keepMargin(*along, *shift);
        covers[d] = {own.track, own.reach + shift->offsets};
        stage_.tracks[own.track].wraps |= shift->wraps;
      } else if (isSplit) {
        if (!splits_.isSlight(source)) requireWindow(index, size, d);
        covers[d].track = trackFor(index, size);
      } else if (!windowedAxes(index, part_).empty() && !index->has(kRead) &&
                 !measure_.isNear(size) && measure_.valueOf(size)) {
        covers[d].track = trackFor(index, size);
      }
    }
    access.operand = demand(source, covers);
    part_.reads[read] = std::move(access);
  }

  /// What an index reaches from the point that is `eighths` of the way through a part's tracks.
  [[nodiscard]] Interval probe(const Part& part, Expr index, int eighths) const {
    Box box = measure_.boxOf(part.grid->domain());
    for (const int k : windowedAxes(index, part))
      box[k].low = box[k].high = box[k].high * eighths / 8;
    return measure_.rangeOf(index, box);
  }

  void requireWindow(Expr index, Expr size, int dimension) const {
    const std::int64_t reached = lengthOf(probe(part_, index, 4));
    const bool isEverything = reached >= measure_.sizeOf(size, grid_->location);
    if (index->has(kRead) && (isEverything || reached > kMostDisplacement)) {
      refuse(grid_->location, "its index comes from data, and may be anywhere along a chunked axis",
             rechunkNote(dimension));
    }
    if (Measure::usesCounters(index) && (isEverything || reached > kMostDisplacement)) {
      refuse(grid_->location, "a loop steps along a chunked axis", rechunkNote(dimension));
    }
  }

  /// Indexes that move together, such as `2 * i` and `2 * i + 1`, share a track.
  int trackFor(Expr index, Expr size) {
    const auto tracksOf = [](const Track::Source& source) {
      std::vector<int> tracks = windowedAxes(source.index, *source.reader);
      for (int& k : tracks) k = source.reader->domain[k].track;
      return tracks;
    };
    const Track::Source source{&part_, index};
    const auto movesAlike = [&](const Track& track) {
      if (track.sources.empty() || track.whole != size) return false;
      const Track::Source& other = track.sources.front();
      const auto isBeside = [&](int eighths) {
        return std::abs(probe(part_, index, eighths).low -
                        probe(*other.reader, other.index, eighths).low) <= kNear;
      };
      return tracksOf(other) == tracksOf(source) && isBeside(0) && isBeside(4) && isBeside(8);
    };
    const auto number = std::ranges::find_if(stage_.tracks, movesAlike) - stage_.tracks.begin();
    if (number == std::ssize(stage_.tracks)) {
      addTrack(stage_, size, measure_.sizeOf(size, grid_->location));
    }
    stage_.tracks[number].sources.push_back(source);
    return static_cast<int>(number);
  }

  Stage& stage_;
  Part& part_;
  Grid grid_;
  const SplitAxes& splits_;
  const Measure& measure_;
  Box box_;
};

}  // namespace

int addTrack(Stage& stage, Expr whole, std::int64_t size) {
  const auto number = static_cast<int>(stage.tracks.size());
  const auto named = [&](const char* name) {
    return symbol(Type::I64, fmt::format("{}{}", name, number), kSizeRange);
  };
  stage.tracks.push_back(
      {whole, size, named("length"), named("origin"), named("seam"), named("gap")});
  return number;
}

void demandOperands(Stage& stage, Part& part, const SplitAxes& splits, const Measure& measure,
                    const Demand& demand) {
  Demander(stage, part, splits, measure).run(demand);
}

}  // namespace gridfuse::partition
