#include "frontend/evaluate/origins.hpp"

#include <algorithm>

#include "frontend/values/merge.hpp"

namespace gridfuse::frontend {
namespace {

using GridSet = std::unordered_set<Grid>;

const Control* loopOf(Grid grid) {
  const Control* control = grid->control;
  return control != nullptr && control->kind == ControlKind::Loop ? control : nullptr;
}

/// The float grids from `oldest` on that `loss` reaches without passing through those `avoided`. A
/// result of `loop` stands for the grid at its position in `instead`.
GridSet reachedAround(const GridSet& avoided, Grid loss, int oldest, const Control* loop = nullptr,
                      const Grids& instead = {}) {
  GridSet reached;
  for (Grids pending{loss}; !pending.empty();) {
    const Grid grid = pending.back();
    pending.pop_back();
    if (grid->id < oldest || !isInexact(grid->type) || avoided.contains(grid) ||
        !reached.insert(grid).second) {
      continue;
    }
    const bool isResult = loop != nullptr && grid->control == loop;
    std::ranges::copy(isResult ? Grids{instead[grid->position]} : operandsOf(grid),
                      std::back_inserter(pending));
  }
  return reached;
}

/// Whether the loss uses a loop's result as it was inside the last iteration. No gradient by the
/// result can follow that path.
bool isUsedBeforeItsEnd(Grid result, Grid input, Grid loss) {
  const Control& loop = *result->control;
  const Grid last = loop.next[result->position];
  return reachedAround({result, input}, loss, last->id, &loop, loop.next).contains(last);
}

Expr runsAtAll(const Control& loop) {
  GraphRewriter atStart;
  atStart.replace(loop.counter, 0);
  for (std::size_t k = 0; k < loop.carried.size(); ++k)
    atStart.replace(loop.carried[k], loop.initial[k]);
  const Expr counts = loop.count ? lt(0, loop.count) : boolean(true);
  return counts & underMask(atStart(loop.condition), counts);
}

}  // namespace

Origins::Origins(Context& context, Grid input, Grid loss)
    : context_(context), input_(input), grids_{input} {
  const Control* loop = loopOf(input);
  // A loss that never reads the result is an error, not a gradient that is 0 if the loop ran.
  if (loop != nullptr && reachedAround({}, loss, input->id).contains(input)) {
    const Expr runs = runsAtAll(*loop);
    if (!context.proves(runs)) skipped_ = Choice{runs, nullptr, loop->initial[input->position]};
  }

  Grids possible{input};
  GridSet seen{input, nullptr};
  for (std::size_t k = 0; k < possible.size(); ++k) {
    if (loopOf(possible[k]) != nullptr && isUsedBeforeItsEnd(possible[k], input, loss)) {
      context.refuse(
          "grad cannot follow a grid into the loop that both sets it and uses it for this loss",
          "compute the loss after the loop, or take the gradient inside it");
    }
    if (const std::optional<Choice> choice = choiceOf(possible[k])) {
      for (const Grid arm : {choice->ifTrue, choice->ifFalse}) {
        if (seen.insert(arm).second) possible.push_back(arm);
      }
    }
  }
  const int oldest = std::ranges::min(possible, {}, &GridNode::id)->id;
  const GridSet used =
      reachedAround({input}, loss, oldest, loop, loop != nullptr ? loop->initial : Grids{});
  std::ranges::copy_if(possible, std::back_inserter(grids_),
                       [&](Grid grid) { return used.contains(grid); });
}

std::optional<Choice> Origins::choiceOf(Grid grid) const {
  const auto found = context_.choices.find(grid);
  if (found != context_.choices.end()) return found->second;
  return grid == input_ ? skipped_ : std::nullopt;
}

const Field* Origins::gradient(std::span<const Grid> gradients) {
  for (std::size_t k = 0; k < grids_.size(); ++k) gradients_[grids_[k]] = fieldOf(gradients[k]);
  return gradientAs(input_, nullptr);
}

/// Where the input is `grid`. If the loss reaches that only through the grids that were chosen from
/// it, their gradient serves, which is `otherwise`.
const Field* Origins::gradientAs(Grid grid, const Field* otherwise) {
  if (grid == nullptr) return otherwise;
  const auto own = gradients_.find(grid);
  if (own != gradients_.end()) otherwise = own->second;
  const std::optional<Choice> choice = choiceOf(grid);
  if (!choice) return otherwise;
  const Field*& chosen = chosen_[{grid, otherwise}];
  if (chosen == nullptr) {
    const Field* ifTrue = gradientAs(choice->ifTrue, otherwise);
    const Field* ifFalse = gradientAs(choice->ifFalse, otherwise);
    chosen = ifTrue == ifFalse ? ifTrue : choose(context_, choice->condition, *ifTrue, *ifFalse);
  }
  return chosen;
}

}  // namespace gridfuse::frontend
