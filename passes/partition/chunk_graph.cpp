#include "passes/partition/chunk_graph.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gridfuse::partition {
namespace {

class ChunkBuilder {
 public:
  ChunkBuilder(const Graph& whole, const Stage& stage, const WindowPlacer& placer,
               const Measure& measure)
      : stage_(stage), placer_(placer), measure_(measure) {
    Graph& graph = built_.graph;
    graph.name = whole.name;
    graph.guards = whole.guards;
    graph.facts = facts_ = whole.facts;
    for (const Argument& argument : whole.arguments) {
      for (const Expr size : argument.sizes) addArgument(size);
      if (argument.number) addArgument(argument.number);
    }
  }

  ChunkGraph run(std::span<const OuterLoop* const> loops) {
    for (const OuterLoop* loop : loops) {
      counters_[loop->control->counter] = addArgument(symbol(Type::I64, "first_step", kSizeRange));
    }
    const Expr steps = addArgument(symbol(Type::I64, "steps", kSizeRange));
    for (const OuterLoop* loop : loops) {
      const Expr taken = stage_.stepReach && loop == loops.back() ? steps : 1;
      require(le(counters_[loop->control->counter] + taken, loop->control->count));
    }
    for (int k = 0; k < std::ssize(stage_.tracks); ++k) {
      const Track& track = stage_.tracks[k];
      addNumber(track.length, [k](const Chunk& chunk) { return chunk.windows[k].length; });
      addNumber(track.origin, [k](const Chunk& chunk) { return chunk.windows[k].origin; });
      addNumber(track.seam, [k](const Chunk& chunk) { return chunk.windows[k].seam; });
      addNumber(track.gap, [k](const Chunk& chunk) { return chunk.windows[k].gap; });
    }
    Graph& graph = built_.graph;
    graph.results = stage_.stepReach ? buildSteps(*loops.back(), steps) : buildOutputs();
    graph.resultTree = {ValueKind::Tuple, {graph.results.size(), ResultTree{ValueKind::Array}}};
    addInputs();
    return std::move(built_);
  }

 private:
  Expr addArgument(Expr number) {
    built_.graph.arguments.push_back({.name = number->symbol().name, .number = number});
    return number;
  }

  Expr addNumber(Expr number, std::function<std::int64_t(const Chunk&)> value) {
    built_.numbers.push_back(std::move(value));
    return addArgument(number);
  }

  void require(Expr holds) {
    static const Site site =
        Site::at({}, {"these arguments are not those of a task of this stage"});
    built_.graph.addGuard({holds, &site});
    facts_.assume(holds);
  }

  Grids buildOutputs() {
    Grids outputs;
    for (const Stage::Output& output : stage_.outputs) outputs.push_back(build(*output.part));
    return outputs;
  }

  Grids buildSteps(const OuterLoop& outer, Expr steps) {
    const Control& whole = *outer.control;
    Control loop{.location = whole.location,
                 .counter = makeCounter(whole.counter->symbol().name),
                 .count = steps,
                 .condition = boolean(true)};
    facts_.assume(lt(loop.counter, steps));
    counters_[whole.counter] = counters_[whole.counter] + loop.counter;
    for (const auto& [next, array] : stage_.outputs) {
      const int carried = outer.carried[std::ranges::find(outer.next, array) - outer.next.begin()];
      const auto start = std::ranges::find(stage_.parts, carried, &Part::given);
      // What the body does not read is never seen, since a round has at least one step.
      const bool isRead = start != stage_.parts.end();
      loop.initial.push_back(isRead ? build(*start)
                                    : makeMap(sizesOf(next->grid->sizes, next->dimensions),
                                              constant(next->grid->type, 0), whole.location));
      loop.carried.push_back(makeCarried(loop.initial.back(), whole.location));
      if (isRead) grids_[&*start] = loop.carried.back();
    }
    loop.next = buildOutputs();
    return makeControl(std::move(loop))->results;
  }

  /// The inputs come after every number, which is known only now.
  void addInputs() {
    Graph& graph = built_.graph;
    GraphRewriter rewriter;
    for (const Grid placeholder : placeholders_) {
      const Grid input =
          graph.addArray(placeholder->name,
                         {.type = placeholder->type,
                          .exampleSizes = std::vector<std::int64_t>(placeholder->sizes.size())});
      for (int d = 0; d < input->rank(); ++d) require(eq(input->sizes[d], placeholder->sizes[d]));
      const Grid view =
          makeMap(placeholder->sizes, read(input, axes(input->rank())), placeholder->location);
      rewriter.replace(placeholder, view);
    }
    graph.results = rewriter(graph.results);
  }

  Exprs sizesOf(const Exprs& whole, const Covers& covers, const Part* part = nullptr) {
    Exprs sizes;
    for (std::size_t k = 0; k < whole.size(); ++k) {
      if (covers[k].track == kWhole) {
        sizes.push_back(part != nullptr ? Translator(*this, *part, {})(whole[k]) : whole[k]);
        continue;
      }
      const Track& track = stage_.tracks[covers[k].track];
      sizes.push_back(whole[k] - track.whole + track.length);
      require(le(measure_.valueOf(whole[k]) == 0 ? 0 : 1, sizes.back()));
    }
    return sizes;
  }

  [[nodiscard]] Expr positionOf(Expr index, Cover cover) const {
    if (cover.track == kWhole) return index;
    const Track& track = stage_.tracks[cover.track];
    return index + track.origin +
           (track.hasSeam ? select(lt(index, track.seam), 0, track.gap) : Expr(0));
  }

  /// Out of range for a position that the window does not hold.
  [[nodiscard]] Expr indexOf(Expr position, Cover cover) const {
    if (cover.track == kWhole) return position;
    const Track& track = stage_.tracks[cover.track];
    const Expr index = position - track.origin;
    if (!track.hasSeam) return index;
    return select(lt(index, track.seam), index,
                  select(lt(index - track.gap, track.seam), -1, index - track.gap));
  }

  /// Rewrites the expressions of one part in terms of its window's axes.
  class Translator {
   public:
    Translator(ChunkBuilder& builder, const Part& part, Exprs domain)
        : builder_(builder), part_(part), domain_(std::move(domain)) {}

    Expr operator()(Expr expr) {
      if (const auto found = done_.find(expr); found != done_.end()) return found->second;
      const Expr translated = translate(expr);
      return done_[expr] = translated;
    }

    /// `mask`, and what else it takes to keep the indexes within the windows of `grid`.
    Expr inside(Expr mask, const Exprs& indexes, Grid grid) {
      Facts facts = builder_.facts_.inside(domain_);
      facts.assume(mask);
      for (const Expr part : conjuncts(inBounds(indexes, grid->sizes))) {
        if (!facts.proves(part)) mask = mask & part;
      }
      return mask;
    }

   private:
    Expr translate(Expr expr) {
      if (expr.op() == Op::Axis) return builder_.positionOf(expr, part_.domain[expr->axis()]);
      if (expr.op() == Op::Symbol) return builder_.withCounters(expr);
      if (expr.op() == Op::Read) return translateRead(expr);
      if (const auto local = part_.comparisons.find(expr); local != part_.comparisons.end()) {
        return builder_.withCounters(local->second);
      }
      Exprs operands;
      for (const Expr operand : expr->operands) operands.push_back((*this)(operand));
      // Only points that are right can be at fault.
      if (expr.op() == Op::Check && expr->has(kAxis)) {
        if (!isRight_) isRight_ = builder_.isRight(part_);
        operands[1] = operands[1] | ~isRight_;
      }
      return withOperands(expr, std::move(operands));
    }

    Expr translateRead(Expr whole) {
      const Part::Access& access = part_.reads.at(whole);
      const Grid grid = builder_.build(*access.operand);
      Exprs indexes;
      for (int d = 0; d < grid->rank(); ++d) {
        const std::optional<Local>& shift = access.shifts[d];
        indexes.push_back(
            shift ? builder_.withCounters(shift->value)
                  : builder_.indexOf((*this)(whole->indexes()[d]), access.operand->dimensions[d]));
      }
      return read(grid, indexes, inside((*this)(whole->mask()), indexes, grid));
    }

    ChunkBuilder& builder_;
    const Part& part_;
    Exprs domain_;
    ExprMap done_;
    Expr isRight_;
  };

  [[nodiscard]] Expr withCounters(Expr expr) const { return substitute(expr, counters_); }

  /// Whether `axis(k)` is within the positions that each chunk gives for it.
  Expr isWithin(int k, int track, const std::function<Interval(const Chunk&)>& positions) {
    // Offsets from the window's ends, signed so that a typical point is within, as usually it is.
    const Expr before = addNumber(symbol(Type::I64, "before"), [=](const Chunk& chunk) {
      return -chunk.windows[track].indexOf(positions(chunk).low);
    });
    const Expr after = addNumber(symbol(Type::I64, "after"), [=](const Chunk& chunk) {
      const Window& window = chunk.windows[track];
      return window.indexOf(positions(chunk).low) + lengthOf(positions(chunk)) - window.length;
    });
    return le(0, axis(k) + before) & lt(axis(k), stage_.tracks[track].length + after);
  }

  Expr isRight(const Part& part) {
    const Box whole = measure_.boxOf(part.grid->domain());
    Expr all = boolean(true);
    for (int k = 0; k < std::ssize(whole); ++k) {
      const Cover cover = part.domain[k];
      if (cover.track == kWhole) continue;
      const auto isWithinPiece = [&](bool last) {
        return isWithin(
            k, cover.track, [=, &placer = placer_, size = lengthOf(whole[k])](const Chunk& chunk) {
              const Pieces pieces = placer.needed(chunk.lastStep, cover, size);
              return pieces.empty() ? Interval{0, -1} : last ? pieces.back() : pieces.front();
            });
      };
      const Expr first = isWithinPiece(false);
      all = all & (stage_.tracks[cover.track].hasSeam ? first | isWithinPiece(true) : first);
    }
    return all;
  }

  /// Whether a term of a partial result belongs to this chunk, and not to its halo.
  Expr isOwned(const Part& part) {
    Expr all = boolean(true);
    for (int k = 0; k < std::ssize(part.domain); ++k) {
      const int track = part.domain[k].track;
      const bool isKept = std::ranges::count(part.dimensions, track, &Cover::track) > 0;
      if (track == kWhole || isKept || !placer_.hasHalo(track)) continue;
      all = all & isWithin(k, track, [track](const Chunk& chunk) { return chunk.owned[track]; });
    }
    return all;
  }

  Grid build(const Part& part) {
    if (const auto found = grids_.find(&part); found != grids_.end()) return found->second;
    const Grid grid = part.given        ? addInput(part)
                      : part.grid->body ? buildPoints(part)
                                        : copy(part);
    return grids_[&part] = grid;
  }

  Grid addInput(const Part& part) {
    const Grid grid = makeMap(sizesOf(part.grid->sizes, part.dimensions),
                              constant(part.grid->type, 0), part.grid->location);
    grid->name = part.grid->name.empty() ? fmt::format("array{}", *part.given) : part.grid->name;
    built_.inputs.push_back(&part);
    return placeholders_.emplace_back(grid);
  }

  /// A table, or a loop or a branch that has nothing to do with chunks.
  Grid copy(const Part& part) {
    for (const auto& [counter, value] : counters_) copier_.replace(counter, value);
    for (const Part* operand : part.operands) copier_.replace(operand->grid, build(*operand));
    return copier_(part.grid);
  }

  Grid buildPoints(const Part& part) {
    GridNode node = *part.grid;
    const Exprs domain = sizesOf(node.domain(), part.domain, &part);
    Translator translate(*this, part, domain);
    node.body = translate(node.body);
    const Expr owned = stage_.combines && isOutput(part) ? isOwned(part) : boolean(true);
    if (node.kind != GridKind::Scatter) {
      node.sizes.assign(domain.begin(), domain.begin() + node.rank());
      node.extents.assign(domain.begin() + node.rank(), domain.end());
      node.body = select(owned, node.body, identityOf(node.combine, node.type));
      return makeGrid(std::move(node));
    }
    node.base = build(*part.operands.front());
    node.sizes = node.base->sizes;
    node.extents = domain;
    for (int d = 0; d < node.rank(); ++d) {
      if (wholeAxis(part.grid, d)) continue;
      node.indexes[d] = indexOf(translate(node.indexes[d]), part.dimensions[d]);
    }
    node.mask = translate.inside(translate(node.mask) & owned, node.indexes, node.base);
    return makeGrid(std::move(node));
  }

  [[nodiscard]] bool isOutput(const Part& part) const {
    return std::ranges::count(stage_.outputs, &part, &Stage::Output::part) > 0;
  }

  const Stage& stage_;
  const WindowPlacer& placer_;
  const Measure& measure_;
  ChunkGraph built_;
  Facts facts_;  ///< the guards, and the range of the steps' counter
  ExprMap counters_;
  std::unordered_map<const Part*, Grid> grids_;
  Grids placeholders_;
  GraphRewriter copier_;
};

}  // namespace

ChunkGraph buildChunkGraph(const Graph& whole, const Stage& stage,
                           std::span<const OuterLoop* const> loops, const WindowPlacer& placer,
                           const Measure& measure) {
  return ChunkBuilder(whole, stage, placer, measure).run(loops);
}

}  // namespace gridfuse::partition
