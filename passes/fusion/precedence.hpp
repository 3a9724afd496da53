#pragma once

#include <set>
#include <vector>

namespace gridfuse::passes {

/// An acyclic graph of which numbered items need which. It keeps one order that fits, so a question
/// about two items looks only at those between them.
class Precedence {
 public:
  Precedence() = default;
  /// Item `k` needs those in `before[k]`.
  explicit Precedence(std::vector<std::set<int>> before);

  /// The items that `item` needs directly, and those that need it directly.
  [[nodiscard]] const std::set<int>& before(int item) const { return before_[item]; }
  [[nodiscard]] const std::set<int>& after(int item) const { return after_[item]; }
  /// Directly or not.
  [[nodiscard]] bool needs(int later, int earlier) const;
  [[nodiscard]] bool needsThroughOthers(int later, int earlier) const;

  /// `earlier` must not need `later`.
  void add(int later, int earlier);
  /// Makes `kept` stand for both. Neither may need the other through others.
  void join(int gone, int kept);

  /// By number as far as their needs allow, without those that are gone.
  [[nodiscard]] std::vector<int> order() const;

 private:
  /// Moves what needs `item`, and stands between it and `last`, to after `last`; `item` goes first.
  void postpone(int item, int last);

  std::vector<std::set<int>> before_, after_;
  std::vector<bool> gone_;
  std::vector<int> sequence_, position_;
};

}  // namespace gridfuse::passes
