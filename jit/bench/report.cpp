#include "jit/bench/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <span>
#include <vector>

#include "jit/explain.hpp"
#include "runtime/arrays/array.hpp"

namespace gridfuse {
namespace {

using Json = nlohmann::ordered_json;
using KernelProfile = gridfuse_kernel_profile;

std::span<const KernelProfile> kernelsOf(const Measurement& measurement) {
  return {measurement.profile->kernels, measurement.profile->kernel_count};
}

std::vector<int> linesOf(const KernelProfile& kernel) {
  return {kernel.lines, kernel.lines + kernel.line_count};
}

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

double kernelSeconds(const Measurement& measurement) {
  double seconds = 0;
  for (const KernelProfile& kernel : kernelsOf(measurement)) seconds += kernel.seconds;
  return seconds;
}

/// The kernels that a line is part of. Lines that fused cannot be timed apart.
struct LineUse {
  double seconds = 0;
  std::vector<std::size_t> kernels;
};

std::map<int, LineUse> usesOfLines(const Measurement& measurement) {
  std::map<int, LineUse> uses;
  for (std::size_t index = 0; const KernelProfile& kernel : kernelsOf(measurement)) {
    for (const int line : linesOf(kernel)) {
      uses[line].seconds += kernel.seconds;
      uses[line].kernels.push_back(index);
    }
    ++index;
  }
  return uses;
}

/// To three digits, in the first of `units`, each a thousand times the last, that they fit.
std::string scaled(double value, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  const int decimals = unit == units.begin() || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

std::string timeText(double seconds) { return scaled(1e9 * seconds, {"ns", "µs", "ms", "s"}); }
std::string bytesText(double bytes) { return scaled(bytes, {"B", "kB", "MB", "GB", "TB"}); }

std::string callsText(const Measurement& measurement) {
  const bool gpu = measurement.profile->device.kind == GRIDFUSE_CUDA;
  const auto row = [](const char* name, const std::string& amount, const std::string& remark) {
    return fmt::format("  {:<10} {:>9}   {}\n", name, amount, remark);
  };
  return row("compile", timeText(measurement.compileSeconds),
             measurement.fromCache ? "found in the cache" : "code was generated") +
         row("first call", timeText(measurement.firstSeconds),
             gpu ? "after compiling, with loading and any copies to the GPU" : "after compiling") +
         row("warm call", timeText(measurement.warmSeconds),
             fmt::format("median of {}{}; the fastest took {}", measurement.warmCalls,
                         gpu ? ", until the GPU was done" : "",
                         timeText(measurement.fastestSeconds))) +
         row("scratch", bytesText(measurement.profile->scratch_bytes), "for intermediates") +
         row("bandwidth", bytesText(measurement.bandwidth) + "/s", "measured by a large copy");
}

std::string kernelsText(const Measurement& measurement) {
  std::size_t width = std::string_view("kernel").size();
  for (const KernelProfile& kernel : kernelsOf(measurement)) {
    width = std::max(width, std::string_view(kernel.name).size());
  }
  constexpr const char* kRow = "  {:>2}  {:<{}} {:>9} {:>9} {:>6} {:>9} {:>13}  {}\n";
  std::string text = fmt::format(kRow, "#", "kernel", width, "launches", "time", "share", "moved",
                                 "of bandwidth", "lines");
  const double total = kernelSeconds(measurement);
  bool inCache = false;
  for (std::size_t index = 0; const KernelProfile& kernel : kernelsOf(measurement)) {
    const double use = ratio(kernel.bytes, kernel.seconds * measurement.bandwidth);
    inCache = inCache || use > 1;
    text += fmt::format(
        kRow, index++, kernel.name, width, kernel.launches, timeText(kernel.seconds),
        fmt::format("{:.0f}%", 100 * ratio(kernel.seconds, total)), bytesText(kernel.bytes),
        fmt::format("{:.0f}%", 100 * use), printRuns(linesOf(kernel)));
  }
  if (inCache)
    text += "  A kernel can pass 100% of the bandwidth when its data stays in a cache.\n";
  return text;
}

/// The lines that took time, with their neighbours.
std::string listingText(const Measurement& measurement, const gridfuse_source& source) {
  constexpr int kNeighbours = 2;
  const std::map<int, LineUse> uses = usesOfLines(measurement);
  std::string text =
      fmt::format("{}, with the time of the kernels that each line is fused into\n", source.name);
  std::string_view rest = source.text;
  int lastShown = 0;
  for (int number = source.first_line; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const auto near = uses.lower_bound(number - kNeighbours);
    if (near == uses.end() || near->first > number + kNeighbours) continue;
    if (lastShown != 0 && lastShown + 1 != number) text += fmt::format("{:>27}\n", "...");
    lastShown = number;

    std::string margin;
    if (const auto use = uses.find(number); use != uses.end()) {
      const std::vector<std::size_t>& kernels = use->second.kernels;
      margin = fmt::format("{:>9}  {}", timeText(use->second.seconds),
                           kernels.size() > 3 ? fmt::format("{} kernels", kernels.size())
                                              : fmt::format("#{}", fmt::join(kernels, ",")));
    }
    text += fmt::format("{:<22} {:>4} |{}{:.200}\n", margin, number, line.empty() ? "" : " ", line);
  }
  return text;
}

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string benchText(const Measurement& measurement, std::string_view entry,
                      const gridfuse_source& source) {
  const std::string calls = fmt::format(
      "{} on {}\n{}\n", entry, nameOf(measurement.profile->device), callsText(measurement));
  if (kernelsOf(measurement).empty()) return calls + "No kernel ran.\n";
  return calls + kernelsText(measurement) + "\n" + listingText(measurement, source);
}

std::string benchJson(const Measurement& measurement, std::string_view entry) {
  Json kernels = Json::array(), lines = Json::array();
  for (const KernelProfile& kernel : kernelsOf(measurement)) {
    kernels.push_back(
        {{"name", kernel.name},
         {"lines", linesOf(kernel)},
         {"schedule", kernel.schedule},
         {"launches", kernel.launches},
         {"seconds", kernel.seconds},
         {"bytes", kernel.bytes},
         {"bandwidth_share", ratio(kernel.bytes, kernel.seconds * measurement.bandwidth)}});
  }
  for (const auto& [line, use] : usesOfLines(measurement)) {
    lines.push_back({{"line", line}, {"seconds", use.seconds}, {"kernels", use.kernels}});
  }
  return dump({{"entry", entry},
               {"device", nameOf(measurement.profile->device)},
               {"compile_seconds", measurement.compileSeconds},
               {"from_cache", measurement.fromCache},
               {"first_call_seconds", measurement.firstSeconds},
               {"warm_call_seconds", measurement.warmSeconds},
               {"fastest_call_seconds", measurement.fastestSeconds},
               {"warm_calls", measurement.warmCalls},
               {"scratch_bytes", measurement.profile->scratch_bytes},
               {"bandwidth_bytes_per_second", measurement.bandwidth},
               {"kernels", kernels},
               {"lines", lines}},
              2);
}

std::string benchTrace(const Measurement& measurement, std::string_view entry) {
  const gridfuse_profile& profile = *measurement.profile;
  Json events = Json::array();
  const auto add = [&](std::string_view name, const char* phase, Json arguments) -> Json& {
    return events.emplace_back(Json{
        {"name", name}, {"ph", phase}, {"pid", 1}, {"tid", 1}, {"args", std::move(arguments)}});
  };
  add("process_name", "M", {{"name", entry}});
  add("thread_name", "M", {{"name", nameOf(measurement.profile->device)}});
  for (const gridfuse_launch_profile& launch : std::span(profile.launches, profile.launch_count)) {
    const KernelProfile& kernel = profile.kernels[launch.kernel];
    Json& event = add(kernel.name, "X", {{"lines", printRuns(linesOf(kernel))}});
    event["ts"] = 1e6 * launch.start;
    event["dur"] = 1e6 * launch.seconds;
  }
  return dump({{"traceEvents", std::move(events)}, {"displayTimeUnit", "ns"}}, -1);
}

}  // namespace gridfuse
