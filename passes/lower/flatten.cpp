// The part of KernelBuilder that turns a nest's accesses into offsets in memory.

#include <algorithm>

#include "ir/polynomial.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/lower/builder.hpp"

namespace gridfuse::passes {
namespace {

// Longer records are stored in pieces that do not fill cache lines.
constexpr int kMostStreamedParts = 4;
// Well past a last-level cache.
constexpr int kStreamingBytes = 48 << 20;
// Of a larger grid, a kernel that writes this many points streams them too.
constexpr int kStreamingPoints = 1 << 17;

/// The grids that a stencil reads in several rows.
std::unordered_set<Grid> readInSeveralRows(const Nest& nest) {
  std::unordered_set<Grid> several;
  std::unordered_map<Grid, Expr> firsts;
  for (const Expr each : readsIn(nest.expressions())) {
    const Expr first = firsts.try_emplace(each->grid(), each).first->second;
    for (int d = 0; d + 1 < each->grid()->rank(); ++d) {
      const Expr index = each->indexes()[d];
      if (shiftedAxis(index) && (index - first->indexes()[d]).asInt().value_or(0) != 0)
        several.insert(each->grid());
    }
  }
  return several;
}

/// The read's mask with every bound that a point past the end of `domain` could break, if it
/// `isPadded` or has some of them already, as a padded operand does. A small axis seldom has such
/// points, and is left to `Point` if the mask does not name it.
Expr fullMask(Expr read, const Exprs& domain, bool isPadded) {
  Expr mask = read->mask();
  for (int d = 0; d < read->grid()->rank(); ++d) {
    const Expr index = read->indexes()[d];
    const Expr size = read->grid()->sizes[d];
    if (index->has(kRead | kCheck)) return {};
    for (const int k : axesIn(index)) {
      const auto line = linearIn(index, axis(k));
      if (!line || line->slope.asInt().value_or(-1) < 0) mask = mask & le(0, index);
      if (!isSmall(domain[k]) || domain[k] != size || index != axis(k) || uses(mask, index))
        mask = mask & lt(index, size);
    }
    isPadded =
        isPadded || (index->has(kAxis) && (read->mask() & inRange(index, size)) == read->mask());
  }
  return isPadded ? mask : Expr();
}

/// Brings a number that an index is compared with near to that index. Borders are found by sums
/// of the two, which would wrap for a limit such as `sys.maxsize`.
Expr withNearLimit(Expr node, const Exprs& domain, const Facts& facts) {
  if ((node.op() != Op::Lt && node.op() != Op::Le && node.op() != Op::Eq) ||
      node.operand(0).type() != Type::I64 || node->has(kWraps))
    return node;
  Exprs sides = node->operands;
  const int fixed = sides[0]->has(kAxis) ? 1 : 0;
  if (sides[fixed]->has(kAxis) || !node->has(kAxis) || !hasAnyNumber(sides[fixed])) return node;
  const auto [low, high] = boundsOver(sides[1 - fixed], domain);
  if (!low || !high) return node;
  // No idle lane is this far outside.
  constexpr std::int64_t kFar = 1 << 20;
  sides[fixed] =
      facts.inside(domain).simplify(maximum(minimum(sides[fixed], high + kFar), low - kFar));
  return apply(node.op(), sides);
}

}  // namespace

Expr KernelBuilder::flatten(Expr expr) {
  return flatten(Nest{.sinks = {{.value = expr, .mask = boolean(true)}}}).sinks[0].value;
}

Nest KernelBuilder::flatten(const Nest& nest) {
  Nest flat = nest;
  Rewriter rename({}, kSymbol);
  for (const auto& [from, to] : renamed_) rename.replace(from, to);
  for (const Phase& phase : nest.phases) {
    for (const Reduction& reduction : phase.reductions) locals_.insert(reduction.result);
  }
  const auto stencils =
      isGpu() && nest.phases.empty() ? readInSeveralRows(nest) : std::unordered_set<Grid>();
  const auto flattenLevel = [&](const Exprs& domain, const auto& rewriteLevel,
                                std::vector<Sink>& sinks) {
    Expr empty = boolean(false);
    for (const Expr extent : domain) empty = empty | le(extent, 0);
    Rewriter rewriter(
        [&](Expr expr) {
          if (expr.op() == Op::Check) {
            const Exprs details(expr->operands.begin() + 2, expr->operands.end());
            const auto onHost = [&](Expr e) { return isHost(rename(e)); };
            if (!onHost(expr.operand(1)) || !onHost(empty) || !std::ranges::all_of(details, onHost))
              return expr;
            launch_.checks.push_back(
                check(boolean(true), expr.operand(1) | empty, expr->site(), details));
            return expr.operand(0);
          }
          if (expr.op() != Op::Read) return withNearLimit(expr, domain, context_->facts);
          const Placement placement = placementOf(expr->grid());
          const Expr offset = placement.offset(expr->indexes());
          const Exprs at{offset};
          if (placement.isPadded && placement.isPadded(expr, domain)) {
            return select(expr->mask(), read(unmasked(placement.memory), at),
                          constant(expr.type(), 0));
          }
          // Neighbouring points of a filter then share their loads, even at a ragged end.
          const bool isStencil = stencils.contains(expr->grid()) &&
                                 std::ranges::all_of(expr->indexes(), [](Expr index) {
                                   return shiftedAxis(index) || !index->has(kAxis);
                                 });
          const Expr full = (isStencil || flat.phases.size() == 1) &&
                                    bufferOf(placement.memory)->place == Place::Global
                                ? fullMask(expr, domain, isStencil)
                                : Expr();
          return full ? read(unmasked(placement.memory), at, full)
                      : read(placement.memory, at, expr->mask());
        },
        kRead | kCheck | kAxis);
    rewriteLevel([&](Expr expr) { return rename(rewriter(expr)); });
    for (Sink& sink : sinks) {
      if (sink.grid == nullptr) continue;
      const Placement placement = placementOf(sink.grid);
      bufferOf(placement.memory)->readOnly = false;
      sink.indexes = {placement.offset(sink.indexes)};
      sink.grid = placement.memory;
    }
  };
  for (Phase& phase : flat.phases) {
    Exprs domain = nest.extents;
    domain.insert(domain.end(), phase.extents.begin(), phase.extents.end());
    flattenLevel(domain, [&](const auto& how) { rewrite(phase, how); }, phase.sinks);
  }
  flattenLevel(nest.extents, [&](const auto& how) { rewrite(flat.sinks, how); }, flat.sinks);
  return flat;
}

void KernelBuilder::allowStreaming(const Nest& flat, int laneAxis, bool skewed) {
  if (isGpu()) return;
  const Grids read = gridsReadBy(flat.expressions());
  // A step of a loop touches only a slab of a tape, and its small grids should stay in the cache.
  Expr points = product(flat.extents);
  if (!flat.phases.empty()) points = points * product(flat.phases.back().extents);
  points = bindReads(points) * std::ssize(flat.allSinks());
  Expr moved = 0;
  for (const auto& [memory, bytes] : bytes_)
    moved = moved + minimum(bytes, points * bytesOf(memory->type));
  const int large = context_->choices.pick(kStreamingBytes, {0});
  for (const Sink* sink : flat.allSinks()) {
    const Buffer* buffer = bufferOf(sink->grid);
    const auto line = linearIn(sink->indexes[0], axis(laneAxis));
    const bool isInterleaved =
        line && line->slope != 1 && line->slope.asInt().value_or(0) <= kMostStreamedParts &&
        line->slope == std::ranges::count(flat.allSinks(), sink->grid, &Sink::grid);
    // Updates in place share a buffer, and a streaming store cannot add.
    const bool onlySets = std::ranges::all_of(flat.allSinks(), [&](const Sink* other) {
      return other->write == Write::Distinct || bufferOf(other->grid) != buffer;
    });
    if (buffer->place != Place::Global || !onlySets || !line ||
        (line->slope != 1 && !isInterleaved) || line->rest->has(kRead | kCheck) ||
        lanes() * bytesOf(buffer->type) < context_->machine.vectorBytes ||
        std::ranges::count(read, sink->grid) > 0) {
      continue;
    }
    const auto whole = std::ranges::find(bytes_, sink->grid, &std::pair<Grid, Expr>::first);
    Expr streams = le(large, moved);
    if (whole != bytes_.end())
      streams = streams | (le(large, whole->second) & le(kStreamingPoints, points));
    for (const int k : skewed && !isInterleaved ? std::vector<int>() : axesIn(line->rest)) {
      const auto row = linearIn(line->rest, axis(k));
      streams =
          streams & (row && isHost(row->slope) ? eq(mod(row->slope, lanes()), 0) : boolean(false));
    }
    streams_[buffer] = streams;
  }
}

Expr KernelBuilder::streams(Grid memory) const {
  const auto found = streams_.find(bufferOf(memory));
  return found == streams_.end() ? boolean(false) : found->second;
}

}  // namespace gridfuse::passes
