#include "jit/explain.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace gridfuse {
namespace {

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// As in "lines 3-5, 9".
std::string printLines(const std::vector<int>& lines) {
  if (lines.empty()) return "no line";
  return fmt::format("line{} {}", lines.size() == 1 ? "" : "s", printRuns(lines));
}

std::string dotString(std::string_view text) {
  std::string result = "\"";
  for (const char character : text) {
    if (character == '"' || character == '\\' || character == '\n') result += '\\';
    result += character == '\n' ? 'n' : character;
  }
  return result + '"';
}

}  // namespace

std::string printRuns(std::span<const int> lines) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < lines.size(); first = ++last) {
    while (last + 1 < lines.size() && lines[last + 1] == lines[last] + 1) ++last;
    runs.push_back(first == last ? fmt::to_string(lines[first])
                                 : fmt::format("{}-{}", lines[first], lines[last]));
  }
  return fmt::to_string(fmt::join(runs, ", "));
}

std::string explainAsText(const Explanation& explanation) {
  const Report& report = explanation.report;
  std::string text = fmt::format(
      "{} on {}: {}, {} stored\n", explanation.call, explanation.machine.arch(),
      counted(report.regions.size(), "kernel"),
      report.stored.empty() ? "nothing" : counted(report.stored.size(), "intermediate"));
  for (const Report::Region& region : report.regions) {
    text += fmt::format("\nkernel {}, from {}\n", region.name, printLines(region.lines));
    if (!region.reads.empty())
      text += fmt::format("  reads     {}\n", fmt::join(region.reads, ", "));
    if (!region.writes.empty()) {
      text += fmt::format("  writes    {}\n", fmt::join(region.writes, ", "));
    }
    text += fmt::format("  schedule  {}\n", region.schedule);
  }
  if (!report.stored.empty()) text += "\nstored in memory\n";
  for (const Report::Stored& stored : report.stored) {
    text += fmt::format("  {}:{}: {}: {}\n    {}\n", explanation.source.name, stored.line,
                        stored.name, stored.type, stored.reason);
  }
  if (!report.notes.empty()) text += "\n";
  for (const std::string& note : report.notes) text += fmt::format("note: {}\n", note);
  return text;
}

std::string explainAsJson(const Explanation& explanation) {
  using Json = nlohmann::ordered_json;
  Json kernels = Json::array();
  for (const Report::Region& region : explanation.report.regions) {
    kernels.push_back({{"name", region.name},
                       {"lines", region.lines},
                       {"schedule", region.schedule},
                       {"variants", region.kernels.size()},
                       {"reads", region.reads},
                       {"writes", region.writes}});
  }
  Json stored = Json::array();
  for (const Report::Stored& one : explanation.report.stored) {
    stored.push_back(
        {{"name", one.name}, {"type", one.type}, {"line", one.line}, {"reason", one.reason}});
  }
  const Json whole{{"call", explanation.call},
                   {"arch", explanation.machine.arch()},
                   {"kernels", kernels},
                   {"stored", stored},
                   {"notes", explanation.report.notes}};
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string explainAsDot(const Explanation& explanation) {
  const Report& report = explanation.report;
  std::string text = fmt::format("digraph regions {{\n  label={};\n", dotString(explanation.call));
  for (const Report::Stored& stored : report.stored) {
    text += fmt::format("  {} [style=filled, label={}, tooltip={}];\n", dotString(stored.name),
                        dotString(stored.name + "\n" + stored.type), dotString(stored.reason));
  }
  for (const Report::Region& region : report.regions) {
    // A space keeps it apart from any grid of the same name.
    const std::string node = dotString("kernel " + region.name);
    text += fmt::format("  {} [shape=box, label={}];\n", node,
                        dotString(fmt::format("{}\n{}\n{}", region.name, printLines(region.lines),
                                              region.schedule)));
    for (const auto& grid : region.reads)
      text += fmt::format("  {} -> {};\n", dotString(grid), node);
    for (const auto& grid : region.writes) {
      text += fmt::format("  {} -> {};\n", node, dotString(grid));
    }
  }
  return text + "}\n";
}

}  // namespace gridfuse
