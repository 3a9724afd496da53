#pragma once

#include <span>
#include <string>

#include "ir/plan.hpp"

namespace gridfuse {

/// A plan's report, and what it is of.
struct Explanation {
  std::string call;  ///< as in "blur(f32[:, :])"
  const Machine& machine;
  const Report& report;
  const SourceFile& source;
};

/// Rising line numbers, as in "3, 7-9".
std::string printRuns(std::span<const int> lines);

std::string explainAsText(const Explanation& explanation);
std::string explainAsJson(const Explanation& explanation);
/// For Graphviz.
std::string explainAsDot(const Explanation& explanation);

}  // namespace gridfuse
