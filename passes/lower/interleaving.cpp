#include "passes/lower/interleaving.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kLongestRun = 64;

std::size_t firstRunLength(std::span<const Store> stores) {
  const Access& first = stores[0].to;
  const std::int64_t length = first.laneStride.asInt().value_or(0);
  if (length < 2 || length > kLongestRun || length > std::ssize(stores)) return 1;
  for (int k = 0; k < length; ++k) {
    const Access& to = stores[k].to;
    if (stores[k].mode != Store::Mode::Set || to.buffer != first.buffer || to.mask != first.mask ||
        to.laneStride != first.laneStride || to.offset - first.offset != k) {
      return 1;
    }
  }
  return length;
}

}  // namespace

std::vector<std::span<const Store>> interleavedRuns(std::span<const Store> stores) {
  std::vector<std::span<const Store>> runs;
  for (; !stores.empty(); stores = stores.subspan(runs.back().size())) {
    runs.push_back(stores.first(firstRunLength(stores)));
  }
  return runs;
}

Statement storeAsOne(std::span<const Store> run, Store::Mode mode) {
  if (run.size() == 1) return Store{run[0].to, run[0].value, mode};
  WideStore wide{run[0].to, {}, mode};
  for (const Store& store : run) wide.values.push_back(store.value);
  return wide;
}

}  // namespace gridfuse::passes
