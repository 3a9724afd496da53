#include "passes/gradient/pieces.hpp"

#include <algorithm>

#include "ir/polynomial.hpp"
#include "passes/intervals.hpp"

namespace gridfuse::gradient {
namespace {

/// Enough for both borders of three axes.
constexpr std::size_t kMostPieces = 27;
/// A piece that is short of a grid's size by fewer rows than this is no border.
constexpr std::int64_t kNearby = 8;

/// `node` is `below` where `axis < threshold`, and `above` from there on.
struct Cut {
  Expr node, axis, threshold, below, above;
};

/// `node` as `ifTrue if margin >= 0 else ifFalse`.
struct Choice {
  Expr margin, ifTrue, ifFalse;
};

std::optional<Choice> choiceIn(Expr node) {
  if (node.type() != Type::I64 || node->has(kWraps)) return std::nullopt;
  const Exprs& operands = node->operands;
  if (node.op() == Op::Abs) return Choice{operands[0], operands[0], -operands[0]};
  if (node.op() == Op::Min || node.op() == Op::Max) {
    // A tie goes to the side that moves, which keeps the border pieces as thin as they can be.
    const bool firstMoves = operands[0]->has(kAxis);
    const Expr moving = operands[firstMoves ? 0 : 1];
    const Expr other = operands[firstMoves ? 1 : 0];
    return Choice{node.op() == Op::Max ? moving - other : other - moving, moving, other};
  }
  if (node.op() != Op::Select) return std::nullopt;
  const Expr test = operands[0];
  const bool isOrder = test.op() == Op::Lt || test.op() == Op::Le;
  if (!isOrder || test.operand(0).type() != Type::I64) return std::nullopt;
  return Choice{passes::gapOf(test), operands[1], operands[2]};
}

std::optional<Cut> findCut(const Contribution& contribution) {
  std::optional<Cut> cut;
  const auto consider = [&](Expr node) {
    const std::optional<Choice> choice = cut ? std::nullopt : choiceIn(node);
    if (!choice) return;
    for (Expr along : axes(static_cast<int>(contribution.extents.size()))) {
      const std::optional<Linear> line = linearIn(choice->margin, along);
      if (!line || line->rest->has(kAxis)) continue;
      const std::int64_t slope = line->slope.asInt().value_or(0);
      if (slope > 0) {
        cut = {node, along, ceilDiv(-line->rest, slope), choice->ifFalse, choice->ifTrue};
      } else if (slope < 0) {
        cut = {node, along, floorDiv(line->rest, -slope) + 1, choice->ifTrue, choice->ifFalse};
      }
    }
  };
  visit(contribution.read->indexes(), consider, kAxis);
  return cut;
}

/// The part of the domain from `start` to `end` along the cut's axis, where its node is `value`.
std::optional<Contribution> pieceOf(const Contribution& whole, const Cut& cut, Expr start, Expr end,
                                    Expr value, const Facts& facts) {
  Exprs extents = whole.extents;
  const Expr length = extents[cut.axis->axis()] = facts.simplify(end - start);
  const auto move = [&](Expr expr) {
    return substitute(substitute(expr, {{cut.node, value}}), {{cut.axis, cut.axis + start}});
  };
  Expr access = move(whole.read);
  if (whole.read->mask().isTrue()) {
    // There is an element to read wherever the piece has a point.
    Facts known = facts.inside(extents);
    for (const Expr size : whole.target()->sizes) known.assume(le(1, size));
    access = known.simplify(access);
  }
  if (length == 0 || access.op() != Op::Read) return std::nullopt;
  return contributionOf(extents, access, whole.adjoint.rewritten(move), whole.reader, facts);
}

bool addPieces(const Contribution& whole, const Facts& facts, std::vector<Contribution>& pieces) {
  if (whole.readers) {
    pieces.push_back(whole);
    return pieces.size() <= kMostPieces;
  }
  const std::optional<Cut> cut = findCut(whole);
  if (!cut) return false;
  const Expr extent = whole.extents[cut->axis->axis()];
  const Expr middle = facts.simplify(minimum(maximum(cut->threshold, 0), extent));
  const auto add = [&](Expr start, Expr end, Expr value) {
    const std::optional<Contribution> piece = pieceOf(whole, *cut, start, end, value, facts);
    return !piece || addPieces(*piece, facts, pieces);
  };
  return add(0, middle, cut->below) && add(middle, extent, cut->above);
}

/// For most elements a border's readers lie far outside its domain, and a CPU pays dearly for even
/// a masked load from there. So they are held to its rows. If its width is not known, nor are the
/// elements that can skip those loads, and it is better added by itself.
void confineBorder(Contribution& piece, const Exprs& sizes) {
  if (!piece.readers->extents.empty()) return;
  Exprs& point = piece.readers->point;
  for (std::size_t k = 0; k < point.size(); ++k) {
    const Expr extent = piece.extents[k];
    const auto isSpanned = [&](Expr size) {
      return (size - extent).asInt().value_or(kNearby) < kNearby;
    };
    if (!point[k]->has(kAxis) || std::ranges::any_of(sizes, isSpanned)) continue;
    if (!extent.asInt()) return piece.readers.reset();
    if (k + 1 < point.size()) point[k] = maximum(minimum(point[k], extent - 1), 0);
  }
}

/// A contribution whose indexes wrap, in two parts.
struct Unwrapped {
  /// The points within a period of the grid, with selects in place of remainders.
  Contribution near;
  /// The others, if a grid can be shorter than its borders. On any other its domain is empty.
  std::optional<Contribution> far;
};

Unwrapped unwrapped(const Contribution& whole, const Facts& facts) {
  Exprs indexes(whole.read->indexes().begin(), whole.read->indexes().end());
  Expr isNear = boolean(true);
  Expr allAreNear = boolean(true);
  for (Expr& index : indexes) {
    if (!isWrappedBorder(index, whole.extents)) continue;
    const Expr position = index.operand(0);
    const Expr period = index.operand(1);
    const Bounds bounds = boundsOver(position, whole.extents);
    allAreNear = allAreNear & le(-period, bounds.low) & lt(bounds.high, 2 * period);
    index = select(lt(position, 0), position + period,
                   select(lt(position, period), position, position - period));
    isNear = isNear & inRange(index, period);
  }
  Unwrapped parts{whole};
  if (isNear.isTrue()) return parts;
  const Expr near = read(whole.target(), indexes, whole.read->mask() & isNear);
  parts.near = contributionOf(whole.extents, near, whole.adjoint, whole.reader, facts);
  allAreNear = facts.inside(whole.target()->sizes).simplify(allAreNear);
  if (allAreNear.isTrue()) return parts;
  parts.far = whole;
  parts.far->extents[0] = select(allAreNear, 0, whole.extents[0]);
  parts.far->read = read(whole.target(), whole.read->indexes(), whole.read->mask() & ~isNear);
  return parts;
}

}  // namespace

std::vector<Contribution> splitIntoPieces(Contribution contribution, const Facts& facts) {
  const Unwrapped parts = unwrapped(contribution, facts);
  std::vector<Contribution> pieces;
  if (!addPieces(parts.near, facts, pieces)) return {std::move(contribution)};
  if (pieces.size() > 1) {
    const Exprs sizes = facts.simplify(contribution.target()->sizes);
    for (Contribution& piece : pieces) confineBorder(piece, sizes);
  }
  if (parts.far) pieces.push_back(*parts.far);
  return pieces;
}

}  // namespace gridfuse::gradient
