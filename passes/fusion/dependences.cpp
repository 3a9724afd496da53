#include "passes/fusion/dependences.hpp"

#include <algorithm>
#include <ranges>

namespace gridfuse::passes {
namespace {

// Keeps the search for siblings linear in long programs.
constexpr std::size_t kMaxSiblings = 12;

}  // namespace

Dependences::Dependences(Sequence& items, const Grids& yields)
    : items_(items), yields_(yields.begin(), yields.end()) {
  std::unordered_map<Grid, int> makers;
  for (int k = 0; k < std::ssize(items); ++k) {
    for (const Grid output : items[k].outputs()) makers[output] = k;
  }
  std::vector<std::set<int>> before(items.size());
  for (int k = 0; k < std::ssize(items); ++k) {
    for (const Grid input : items[k].inputs()) {
      readers_[input].insert(k);
      if (const auto maker = makers.find(input); maker != makers.end())
        before[k].insert(maker->second);
    }
  }
  precedence_ = Precedence(std::move(before));
  for (int k = 0; k < std::ssize(items); ++k) {
    for (const auto& [output, replaced] : items[k].updates()) {
      for (const int reader : readers_[replaced]) {
        if (reader != k && !needs(reader, k)) precedence_.add(k, reader);
      }
    }
  }
}

bool Dependences::isNeededOutside(Grid grid, int a, int b) {
  return yields_.contains(grid) || std::ranges::any_of(readers_[grid], [&](int reader) {
           return reader != a && reader != b;
         });
}

void Dependences::joinRegions(bool siblings, const Join& join) {
  Earlier earlier{.turns = std::vector<int>(items_.size(), -1)};
  int turn = 0;
  for (const int item : precedence_.order()) {
    if (items_[item].control != nullptr) continue;
    // A join brings new neighbours, so look again after each.
    std::set<int> refused;
    for (bool joined = true; joined;) {
      joined = std::ranges::any_of(candidatesFor(item, earlier, siblings), [&](int other) {
        if (!refused.insert(other).second || !tryJoin(other, item, join)) return false;
        earlier.items.erase(earlier.turns[other]);
        return true;
      });
    }
    earlier.items[earlier.turns[item] = turn++] = item;
  }
}

std::vector<int> Dependences::candidatesFor(int item, const Earlier& earlier, bool siblings) const {
  const std::set<int>& before = precedence_.before(item);
  const std::set<int>& after = precedence_.after(item);
  std::vector<int> candidates;
  for (const std::set<int>* neighbours : {&before, &after}) {
    std::ranges::copy_if(*neighbours, std::back_inserter(candidates),
                         [&](int other) { return earlier.turns[other] >= 0; });
  }
  std::ranges::sort(candidates, std::greater(), [&](int other) { return earlier.turns[other]; });
  const std::size_t most = candidates.size() + (siblings ? kMaxSiblings : 0);
  for (const auto& [turn, other] : std::views::reverse(earlier.items)) {
    if (candidates.size() == most) break;
    if (!before.contains(other) && !after.contains(other)) candidates.push_back(other);
  }
  return candidates;
}

bool Dependences::tryJoin(int a, int b, const Join& join) {
  if (precedence_.needsThroughOthers(a, b) || precedence_.needsThroughOthers(b, a)) return false;
  const auto [first, second] =
      precedence_.before(a).contains(b) ? std::pair(b, a) : std::pair(a, b);
  std::optional<Item> joined = join(first, second);
  if (!joined) return false;

  for (const int item : {a, b}) {
    for (const Grid input : items_[item].inputs()) readers_[input].erase(item);
  }
  items_[b] = std::move(*joined);
  items_[a] = {};
  for (const Grid input : items_[b].inputs()) readers_[input].insert(b);
  precedence_.join(a, b);
  return true;
}

void Dependences::sort() {
  Sequence sorted;
  for (const int item : precedence_.order()) sorted.push_back(std::move(items_[item]));
  items_ = std::move(sorted);
}

void forEachSequence(Sequence& items, const Grids& yields,
                     const std::function<void(Sequence&, const Grids&)>& each) {
  for (Item& item : items) {
    for (std::size_t k = 0; k < item.bodies.size(); ++k)
      forEachSequence(item.bodies[k], item.yields(k), each);
  }
  each(items, yields);
}

}  // namespace gridfuse::passes
