#include "jit/bench/measure.hpp"

#include <algorithm>
#include <deque>
#include <functional>
#include <vector>

#include "gridfuse/gridfuse.hpp"
#include "ir/diagnostic.hpp"
#include "runtime/arrays/values.hpp"
#include "runtime/plans/profile.hpp"

namespace gridfuse {
namespace {

constexpr double kWarmBudget = 0.3;
constexpr double kProfileBudget = 0.1;
constexpr std::size_t kMostWarmCalls = 10000;
constexpr std::size_t kMostProfiles = 15;

/// Throws the failure of a C function again.
void check(gridfuse_status status) {
  if (status != GRIDFUSE_OK) throw Error(static_cast<ErrorKind>(status - 1), gridfuse_last_error());
}

/// Calls one function again and again, on copies of the arrays that it assigns into.
class Caller {
 public:
  Caller(gridfuse_function* function, std::span<const gridfuse_value> arguments,
         const gridfuse_call_options& options)
      : function_(function), arguments_(copyStructure(arguments, 0)), written_(arrays_.size()) {
    if (options.callbacks != nullptr) {
      callbacks_.context = options.callbacks->context;
      callbacks_.progress = options.callbacks->progress;
    }
    options_.stream = options.stream;
    options_.callbacks = &callbacks_;
  }

  void compile() {
    gridfuse_call_options options = options_;
    options.written = written_.data();
    gf::Value shapes;
    check(gridfuse_result_shapes(function_, arguments_.data(), arguments_.size(), shapes.reset(), 1,
                                 &options));
  }

  void protectWritten() {
    for (std::size_t i = 0; i < arrays_.size(); ++i) {
      if (written_[i] == 0) continue;
      originals_.emplace_back(arrays_[i], *arrays_[i]);
      replaceByClone(*arrays_[i], arrays_[i]->device);
    }
  }

  void moveTo(gridfuse_device device) {
    device_ = device;
    options_.keep_on_device = 1;
    for (gridfuse_value* array : arrays_) {
      if (array->device.kind != device.kind) replaceByClone(*array, device);
    }
  }

  Measurement::Profile profile() {
    restore();
    const gridfuse_profile* profile = nullptr;
    check(gridfuse_profile_call(function_, arguments_.data(), arguments_.size(), &options_,
                                &profile));
    return {profile, gridfuse_release_profile};
  }

  double time() {
    restore();
    gf::Value result;
    const Stopwatch clock;
    check(gridfuse_call(function_, arguments_.data(), arguments_.size(), result.reset(), 1,
                        &options_));
    check(gridfuse_synchronize(device_, options_.stream));
    return clock.seconds();
  }

 private:
  std::span<gridfuse_value> copyStructure(std::span<const gridfuse_value> values, int depth) {
    std::vector<gridfuse_value>& copies = sequences_.emplace_back(values.begin(), values.end());
    for (gridfuse_value& value : copies) {
      if (value.kind == GRIDFUSE_ARRAY) arrays_.push_back(&value);
      if (!isSequence(value)) continue;
      checkItems(value.as.items, value.count, depth + 1);
      value.as.items = copyStructure({value.as.items, value.count}, depth + 1).data();
    }
    return copies;
  }

  void replaceByClone(gridfuse_value& array, gridfuse_device device) {
    gf::Value& clone = clones_.emplace_back();
    check(gridfuse_clone(&array, device, options_.stream, clone.reset()));
    array = gridfuse_keyword(array.keyword, clone.get());
  }

  void restore() {
    for (const auto& [array, original] : originals_) {
      check(gridfuse_copy(array, &original, options_.stream));
    }
    check(gridfuse_synchronize(device_, options_.stream));
  }

  gridfuse_function* function_;
  std::deque<std::vector<gridfuse_value>> sequences_;
  std::vector<gridfuse_value*> arrays_;  ///< depth first
  std::span<gridfuse_value> arguments_;
  std::vector<unsigned char> written_;
  std::vector<std::pair<gridfuse_value*, gridfuse_value>> originals_;
  std::vector<gf::Value> clones_;
  gridfuse_device device_ = gridfuse_cpu();
  gridfuse_callbacks callbacks_ = {};
  gridfuse_call_options options_ = {};
};

/// The results of `attempt`, at least one, in the order of `secondsOf`.
template <class Attempt, class Seconds>
auto sortedAttempts(double budget, std::size_t most, const Attempt& attempt,
                    const Seconds& secondsOf) {
  std::vector<decltype(attempt())> results;
  const Stopwatch clock;
  do {
    results.push_back(attempt());
  } while (results.size() < most && clock.seconds() < budget);
  std::ranges::sort(results, {}, secondsOf);
  return results;
}

}  // namespace

Measurement measure(gridfuse_function* function, std::span<const gridfuse_value> arguments,
                    const gridfuse_call_options& options) {
  Caller caller(function, arguments, options);
  Measurement measurement;

  const std::int64_t compiles = gridfuse_stats().compiles;
  const Stopwatch clock;
  caller.compile();
  measurement.compileSeconds = clock.seconds();
  caller.protectWritten();
  const Measurement::Profile first = caller.profile();
  measurement.compileSeconds += first->compile_seconds;
  measurement.fromCache = gridfuse_stats().compiles == compiles;
  measurement.firstSeconds = first->run_seconds;

  caller.moveTo(first->device);
  const std::vector<double> times =
      sortedAttempts(kWarmBudget, kMostWarmCalls, [&] { return caller.time(); }, std::identity());
  measurement.warmCalls = std::ssize(times);
  measurement.warmSeconds = times[(times.size() - 1) / 2];
  measurement.fastestSeconds = times.front();

  // Timing each launch slows a call down, so these are calls of their own.
  std::vector<Measurement::Profile> profiles = sortedAttempts(
      kProfileBudget, kMostProfiles, [&] { return caller.profile(); },
      [](const Measurement::Profile& profile) { return profile->run_seconds; });
  measurement.profile = std::move(profiles[(profiles.size() - 1) / 2]);
  check(gridfuse_bandwidth(first->device, &measurement.bandwidth));
  return measurement;
}

}  // namespace gridfuse
