#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

#include "ir/graph.hpp"
#include "ir/machine.hpp"

namespace gridfuse::passes {

/// Every tuned choice goes through here, so that tests can replace it with a random legal one.
class Choices {
 public:
  explicit Choices(std::uint64_t seed) : random_(seed), tuned_(seed == 0) {}

  template <class T>
  T pick(T tuned, std::initializer_list<T> others) {
    if (tuned_) return tuned;
    const std::size_t choice = random_() % (others.size() + 1);
    return choice == others.size() ? tuned : others.begin()[choice];
  }
  bool pick(bool tuned) { return pick(tuned, {tuned, !tuned}); }

 private:
  std::minstd_rand random_;
  bool tuned_;
};

/// Choices that pay only at some sizes, from the one that is most often lost.
enum class Bet : std::uint8_t {
  ResidentLoop,
  LongRows,
  LargeCopies,
  Repacking,
  KeptRow,
  BriefInnerLoops,
  None
};

/// The most elements of a thin axis.
inline constexpr int kThin = 4;

/// What the passes share while they compile one graph.
struct Context {
  Machine machine;
  /// The guards, and the range of every loop's counter.
  Facts facts;
  Choices choices;

  /// The first kind of bet that may be made, and the first that has been. Each bet adds its
  /// condition to `pays`, and where that fails a call tries a version that makes fewer.
  Bet firstAllowed = Bet::ResidentLoop, firstMade = Bet::None;
  Expr pays = boolean(true);
  /// The symbols that a call sets, each with its value in the call that is being compiled.
  ExprMap arguments;
  /// The loops that must run in the plan.
  std::unordered_set<const Control*> rounds;
  /// The most shared memory that a GPU's walk may be estimated to take.
  std::int64_t walkTileBytes = 63 << 10;
  /// What `knownAtCall` has found so far.
  mutable std::unordered_map<Expr, bool> areKnown;

  void learnCounters(const Graph& graph);
  /// Whether a call knows its value before any kernel runs.
  [[nodiscard]] bool knownAtCall(Expr expr) const;
  /// Whether, in the call that is being compiled, an unknown `extent` is a few colours or
  /// coordinates of many `points`. That may add a variant, but only one with the same bits: a
  /// call's result must not depend on which call came first.
  bool isThinNow(Expr extent, Expr points, int most = kThin);
  /// Whether to make a choice that pays only if `condition` holds.
  bool betOn(Bet kind, Expr condition);
};

}  // namespace gridfuse::passes
