#include "frontend/syntax/prelude.hpp"

#include <fmt/core.h>

#include <atomic>
#include <deque>
#include <mutex>

#include "frontend/syntax/names.hpp"
#include "frontend/syntax/parse.hpp"

namespace gridfuse::frontend {
namespace {

/// One top-level statement.
struct Definition {
  std::string_view text;
  Location start;
  std::atomic<bool> isParsed = false;
  Syntax block;
};

/// Finds the definitions without parsing them: each starts with a letter in the first column.
class Prelude {
 public:
  Prelude() {
    for (const PreludeFile& file : preludeFiles()) {
      split(files_.emplace_back(SourceFile{std::string(file.name), {}}), file.text);
    }
  }

  std::unordered_map<std::string_view, Definition> definitions;

 private:
  void split(const SourceFile& file, std::string_view rest) {
    constexpr std::string_view kQuotes = R"(""")";
    const std::size_t docstring = rest.starts_with(kQuotes) ? rest.find(kQuotes, 1) : 0;
    const char* const firstStatement = rest.begin() + docstring;
    Definition* open = nullptr;
    for (int number = 1; !rest.empty(); ++number) {
      const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
      rest.remove_prefix(line.size());
      if (line.begin() < firstStatement) continue;
      if (line[0] == '_' || std::isalpha(static_cast<unsigned char>(line[0])) != 0) {
        open = &add(line, {&file, number, 1});
      } else if (open != nullptr) {
        open->text = {open->text.begin(), line.end()};
      }
    }
  }

  Definition& add(std::string_view line, Location start) {
    const std::string_view words = line.starts_with("def ") ? line.substr(4) : line;
    const std::string_view name = words.substr(0, words.find_first_of(" ("));
    const auto [found, isNew] = definitions.try_emplace(name);
    if (!isNew) internalError(fmt::format("the prelude defines '{}' twice", name));
    found->second.text = line;
    found->second.start = start;
    return found->second;
  }

  std::deque<SourceFile> files_;
};

Prelude& prelude() {
  static Prelude instance;
  return instance;
}

}  // namespace

const Syntax* preludeDefinition(std::string_view name) {
  const auto found = prelude().definitions.find(name);
  if (found == prelude().definitions.end()) return nullptr;
  Definition& definition = found->second;
  // Not call_once: an exception through it makes glibc load a library, or abort if it cannot.
  static std::mutex parsing;
  if (!definition.isParsed) {
    const std::lock_guard lock(parsing);
    if (definition.isParsed) return &definition.block[0][0];
    definition.block = parse(definition.text, definition.start);
    // With no target, the definition's own name is looked up in the library like any other.
    definition.block.children[0].children.resize(1);
    resolveNames(definition.block);
    definition.isParsed = true;
  }
  return &definition.block[0][0];
}

std::vector<std::string_view> preludeNames() {
  std::vector<std::string_view> names;
  for (const auto& [name, definition] : prelude().definitions) names.push_back(name);
  return names;
}

}  // namespace gridfuse::frontend
