#include "passes/fusion/precedence.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace gridfuse::passes {

Precedence::Precedence(std::vector<std::set<int>> before)
    : before_(std::move(before)),
      after_(before_.size()),
      gone_(before_.size()),
      sequence_(order()),
      position_(before_.size()) {
  for (int k = 0; k < std::ssize(sequence_); ++k) {
    position_[sequence_[k]] = k;
    for (const int needed : before_[k]) after_[needed].insert(k);
  }
}

bool Precedence::needs(int later, int earlier) const {
  return before_[later].contains(earlier) || needsThroughOthers(later, earlier);
}

bool Precedence::needsThroughOthers(int later, int earlier) const {
  std::unordered_set<int> seen;
  for (std::vector<int> pending{later}; !pending.empty();) {
    const int item = pending.back();
    pending.pop_back();
    if (item != later && before_[item].contains(earlier)) return true;
    for (const int needed : before_[item]) {
      if (position_[needed] > position_[earlier] && seen.insert(needed).second)
        pending.push_back(needed);
    }
  }
  return false;
}

void Precedence::postpone(int item, int last) {
  const int from = position_[item];
  const int to = position_[last];
  std::unordered_set<int> moving{item};
  for (int k = from; k < to; ++k) {
    if (moving.contains(sequence_[k]))
      moving.insert(after_[sequence_[k]].begin(), after_[sequence_[k]].end());
  }
  std::stable_partition(sequence_.begin() + from, sequence_.begin() + to + 1,
                        [&](int other) { return other == last || !moving.contains(other); });
  for (int k = from; k <= to; ++k) position_[sequence_[k]] = k;
}

void Precedence::add(int later, int earlier) {
  if (position_[later] < position_[earlier]) postpone(later, earlier);
  before_[later].insert(earlier);
  after_[earlier].insert(later);
}

void Precedence::join(int gone, int kept) {
  // Side by side, either place suits both.
  const auto [first, second] =
      position_[gone] < position_[kept] ? std::pair(gone, kept) : std::pair(kept, gone);
  postpone(first, second);
  for (const auto& [edges, reverse] :
       {std::pair(&before_, &after_), std::pair(&after_, &before_)}) {
    for (const int other : std::exchange((*edges)[gone], {})) {
      (*reverse)[other].erase(gone);
      if (other == kept) continue;
      (*reverse)[other].insert(kept);
      (*edges)[kept].insert(other);
    }
  }
  gone_[gone] = true;
}

std::vector<int> Precedence::order() const {
  std::vector<int> sorted;
  std::vector<bool> done = gone_;
  const auto place = [&](const auto& self, int item) -> void {
    if (done[item]) return;
    done[item] = true;
    for (const int needed : before_[item]) self(self, needed);
    sorted.push_back(item);
  };
  for (int item = 0; item < std::ssize(before_); ++item) place(place, item);
  return sorted;
}

}  // namespace gridfuse::passes
