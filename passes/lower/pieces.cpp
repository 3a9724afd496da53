#include "passes/lower/pieces.hpp"

#include <algorithm>

#include "ir/polynomial.hpp"
#include "passes/cost.hpp"
#include "passes/indexing.hpp"
#include "passes/intervals.hpp"

namespace gridfuse::passes {
namespace {

// Each piece repeats the work that all share, and takes time to compile.
constexpr std::size_t kMostPieces = 16;
constexpr double kMostCost = 400;

/// A comparison that holds on one side of a place along an axis.
struct Threshold {
  Expr comparison, place;
  bool holdsBefore;
};

std::vector<Threshold> thresholdsAlong(int k, const Nest& flat, KernelBuilder& builder) {
  std::vector<Threshold> thresholds;
  visit(
      flat.expressions(),
      [&](Expr node) {
        if ((node.op() != Op::Lt && node.op() != Op::Le) || node.operand(0).type() != Type::I64 ||
            node->has(kWraps))
          return;
        const Expr gap = gapOf(node);
        const auto line = linearIn(gap, axis(k));
        if (!line || !builder.isHost(line->rest)) return;
        if (line->slope == 1) thresholds.push_back({node, -line->rest, false});
        if (line->slope == -1) thresholds.push_back({node, line->rest + 1, true});
      },
      kAxis);
  return thresholds;
}

/// The places in order, or nothing if that is not known.
Exprs placesOf(const std::vector<Threshold>& thresholds, const Facts& facts) {
  Exprs places;
  for (const Threshold& threshold : thresholds) {
    if (std::ranges::count(places, threshold.place) > 0) continue;
    const auto next = std::ranges::find_if(
        places, [&](Expr place) { return !facts.proves(le(place, threshold.place)); });
    if (places.size() + 1 == kMostPieces ||
        (next != places.end() && !facts.proves(le(threshold.place, *next))))
      return {};
    places.insert(next, threshold.place);
  }
  return places;
}

std::vector<Piece> piecesAlong(int k, const Nest& flat, KernelBuilder& builder) {
  const Expr extent = flat.extents[k];
  const std::vector<Threshold> thresholds = thresholdsAlong(k, flat, builder);
  // Borders have a path of their own.
  const auto isInside = [&](const Threshold& threshold) {
    return !threshold.place.asInt() && !(extent - threshold.place).asInt();
  };
  if (std::ranges::none_of(thresholds, isInside)) return {};
  const Exprs places = placesOf(thresholds, builder.context().facts);
  std::vector<Piece> pieces;
  double cost = 0;
  for (std::size_t p = 0; p <= places.size() && !places.empty(); ++p) {
    Rewriter decide({}, kAxis);
    for (const Threshold& threshold : thresholds) {
      const bool isBefore = std::ranges::count(std::span(places).subspan(p), threshold.place) > 0;
      decide.replace(threshold.comparison, boolean(isBefore == threshold.holdsBefore));
    }
    const auto bound = [&](Expr place) { return minimum(maximum(place, 0), extent); };
    Piece& piece = pieces.emplace_back(Piece{flat, k, p == 0 ? Expr(0) : bound(places[p - 1]),
                                             p == places.size() ? extent : bound(places[p])});
    piece.nest.rewrite([&](Expr expr) { return decide(expr); });
    cost += costOf(piece.nest.expressions());
  }
  return cost <= kMostCost ? pieces : std::vector<Piece>();
}

}  // namespace

std::vector<Piece> piecesOf(const Nest& flat, KernelBuilder& builder) {
  const auto isDistinct = [](const Sink& sink) { return sink.write == Write::Distinct; };
  if (!flat.phases.empty() || !std::ranges::all_of(flat.sinks, isDistinct)) return {};
  for (int k = flat.rank() - 1; k >= 0; --k) {
    if (std::vector<Piece> pieces = piecesAlong(k, flat, builder); !pieces.empty()) return pieces;
  }
  return {};
}

}  // namespace gridfuse::passes
