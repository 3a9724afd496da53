#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codegen/emit/builder.hpp"
#include "ir/plan.hpp"

namespace gridfuse::codegen {

/// Gives the builder's function a source file, so that a profiler can show the user's lines.
void beginLineTable(Builder& builder, std::string file);
/// Marks what is built from here on, if the function has a source file.
void setLine(Builder& builder, int line);
/// The lines of a host object's one function, in the order of its code.
std::vector<KernelCode::Line> readLineTable(std::string_view object);

}  // namespace gridfuse::codegen
