#include "passes/gradient/checkpoints.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "passes/loops.hpp"

namespace gridfuse::gradient {
namespace {

constexpr double kMostTapeBytes = 1 << 30;
/// What a loop is taken to run when only its data can tell.
constexpr int kAssumedTrips = 1 << 16;
/// Long segments are whole passes of several steps.
constexpr int kStepsPerPass = 8;

/// Of the tapes of whole grids: segments would only add to those of rows. As a float, which cannot
/// overflow.
Expr wholeTapeBytes(const Control& loop, const Control& taped) {
  Expr total = constant(Type::F64, 0);
  for (std::size_t k = loop.carried.size(); k < taped.carried.size(); ++k) {
    const Grid saved = taped.next[k]->body.op() == Op::Read ? taped.next[k]->body->grid() : nullptr;
    if (saved == nullptr || saved->sizes != taped.next[k]->extents) continue;
    Expr bytes = constant(Type::F64, bytesOf(saved->type));
    Exprs sizes = taped.carried[k]->sizes;
    sizes[0] = loop.count && !loop.count->has(kRead) ? loop.count : kAssumedTrips;
    for (Expr size : sizes) bytes = bytes * cast(Type::F64, size);
    total = total + bytes;
  }
  return total;
}

const Control* segmented(Control loop) {
  loop.count = countTrips(loop);
  loop.condition = boolean(true);
  const Expr root =
      cast(Type::I64, apply(Op::Ceil, {apply(Op::Sqrt, {cast(Type::F64, loop.count)})}));
  const Expr length = maximum(
      select(lt(root, kStepsPerPass), root, ceilDiv(root, kStepsPerPass) * kStepsPerPass), 1);
  return passes::inSegments(loop, length, "segment");
}

}  // namespace

LoopSet findOversizedLoops(const TapedResults& taped, Graph& graph) {
  // Code for any strides goes into a package, which cannot compile another version.
  const bool isOnlyVersion = std::ranges::any_of(
      graph.arguments, [](const Argument& argument) { return argument.layout.general; });
  LoopSet oversized;
  for (const auto& [result, replacement] : taped) {
    if (result->position != 0) continue;
    const Control& loop = *result->control;
    const Expr fits =
        le(wholeTapeBytes(loop, *replacement->control), constant(Type::F64, kMostTapeBytes));
    const std::optional<Scalar> fitsNow = graph.example(fits);
    if (!fitsNow || fits.isTrue()) continue;
    if (isOnlyVersion || fitsNow->bits == 0) {
      oversized.insert(&loop);
    } else {
      const Site site =
          Site::at(loop.location, {"this loop's gradient needs a version with checkpoints"});
      graph.addGuard({fits, Arena::current().keep(site)});
    }
  }
  return oversized;
}

Graph splitIntoSegments(const Graph& graph, const LoopSet& loops) {
  std::unordered_map<const Control*, const Control*> split;
  Graph result = GraphRewriter([&](Grid old, Grid rebuilt) {
    if (old->kind != GridKind::Result || !loops.contains(old->control)) return rebuilt;
    const auto [entry, isNew] = split.try_emplace(rebuilt->control);
    if (isNew) entry->second = segmented(*rebuilt->control);
    return entry->second->results[rebuilt->position];
  })(graph);
  for (const Control* loop : loops) {
    result.notes.push_back(fmt::format(
        "line {}: this version runs the loop twice, as its gradient's tape would be large",
        loop->location.line));
  }
  return result;
}

}  // namespace gridfuse::gradient
