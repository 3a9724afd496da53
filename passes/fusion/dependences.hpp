#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "passes/fusion/precedence.hpp"
#include "passes/program.hpp"

namespace gridfuse::passes {

/// The order that a sequence's items must keep: each after those whose grids it needs and, where
/// that makes no cycle, an update after the other readers of what it replaces.
class Dependences {
 public:
  /// `yields` are the grids that are needed after the sequence.
  Dependences(Sequence& items, const Grids& yields);

  /// Whether item `later` needs `earlier`, directly or not.
  [[nodiscard]] bool needs(int later, int earlier) const {
    return precedence_.needs(later, earlier);
  }
  [[nodiscard]] const std::set<int>& readersOf(Grid grid) { return readers_[grid]; }
  /// Whether anything but these two items needs `grid`.
  [[nodiscard]] bool isNeededOutside(Grid grid, int a, int b);

  /// Gives the item that does the work of two, if there is a good one. `second` may need `first`.
  using Join = std::function<std::optional<Item>(int first, int second)>;
  /// Offers `join` each region with its producers and then, if `siblings`, with other regions.
  void joinRegions(bool siblings, const Join& join);

  /// Puts the sequence in an order that keeps all this, without the items that were joined away.
  void sort();

 private:
  /// The regions that have had their turn to join others.
  struct Earlier {
    std::vector<int> turns;    ///< of each item, or -1
    std::map<int, int> items;  ///< by turn, less those that were joined away
  };

  [[nodiscard]] std::vector<int> candidatesFor(int item, const Earlier& earlier,
                                               bool siblings) const;
  bool tryJoin(int a, int b, const Join& join);

  Sequence& items_;
  std::unordered_set<Grid> yields_;
  Precedence precedence_;
  std::unordered_map<Grid, std::set<int>> readers_;
};

/// Calls `each` on every sequence with the grids that it yields, inner sequences first.
void forEachSequence(Sequence& items, const Grids& yields,
                     const std::function<void(Sequence&, const Grids&)>& each);

}  // namespace gridfuse::passes
