#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.hpp"
#include "ir/machine.hpp"
#include "ir/signature.hpp"

namespace gridfuse {

/// A parsed file and the files that it imports. Immutable, so threads may share it.
class Module;

/// `text` is as it was saved. Imports are read from `folder`; with none, they are refused.
std::shared_ptr<const Module> parseModule(std::string name, const std::string& text,
                                          const std::optional<std::filesystem::path>& folder,
                                          int firstLine = 1);

/// The file itself, then its imports: all the user's text that shapes its code.
std::vector<const SourceFile*> sourcesOf(const Module& module);
std::string printSyntax(const Module& module);

/// The file's own functions, in order.
std::vector<Entry> entriesOf(const Module& module);

/// Runs a function on symbolic arguments, in the current Arena. Every array and number of the
/// signature becomes an argument of the graph, in order. What is wrong only for these arguments,
/// such as sizes that do not broadcast, is a Call error; the rest are Compile errors.
/// The library may pick an algorithm that suits the `device`, but the graph runs on any.
Graph elaborate(const Module& module, const std::string& entry, const Signature& signature,
                DeviceKind device = DeviceKind::Cpu);

}  // namespace gridfuse
