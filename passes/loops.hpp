#pragma once

#include <string>

#include "ir/graph.hpp"

// Making loops out of other loops.

namespace gridfuse::passes {

/// A loop of `count` iterations that carries what `loop` does, from `initial`, and so far changes
/// nothing. Its counter has this name, or else that of the original's.
Control blankLoop(const Control& loop, Grids initial, Expr count, std::string name = {});

/// Makes `rewriter` turn the grids of `loop` into those of the iteration that has the number `trip`
/// and starts with `state`.
void enterIteration(GraphRewriter& rewriter, const Control& loop, Expr trip, const Grids& state);

/// Keeps a rewriter that has a rule from copying other loops that `loop` only reads the results of.
void skipInvariants(GraphRewriter& rewriter, const Control& loop);

/// A loop over segments of `length` iterations, which is at least 1, round a loop over one segment.
const Control* inSegments(const Control& loop, Expr length, std::string name);

/// The graph with `replacement`'s grids for the results of each loop that is `chosen`, inner loops
/// first.
Graph replaceLoops(const Graph& graph, const std::function<bool(Grid result)>& chosen,
                   const std::function<Grids(const Control&)>& replacement);

/// Whether a grid is a result of a loop that only its count ends.
bool isCounted(Grid result);

/// Whether all that a loop does with carried grid `k` is to assign to a part that no other
/// iteration touches, as with a tape or `trace[step] = u[0]`.
bool isRecord(const Control& loop, std::size_t k);

}  // namespace gridfuse::passes
