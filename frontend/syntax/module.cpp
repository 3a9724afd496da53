// Parses a file with its imports, and answers questions that need no arguments.

#include "frontend/syntax/module.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <span>

#include "frontend/limits.hpp"
#include "frontend/syntax/annotation.hpp"
#include "frontend/syntax/names.hpp"
#include "frontend/syntax/parse.hpp"
#include "frontend/syntax/text.hpp"

namespace gridfuse {
namespace frontend {
namespace {

namespace fs = std::filesystem;

class Loader {
 public:
  std::shared_ptr<const Module> load(std::string name, std::string_view bytes,
                                     const std::optional<fs::path>& folder, int firstLine) {
    auto module = std::make_shared<Module>();
    module->source = decodeSource(std::move(name), bytes, firstLine);
    module->block = parse(module->source.text, {&module->source, firstLine, 1});
    resolveNames(module->block);
    loadImports(*module, module->block, folder);
    return module;
  }

 private:
  void loadImports(Module& module, const Syntax& syntax, const std::optional<fs::path>& folder) {
    for (const Syntax& child : syntax.children) loadImports(module, child, folder);
    if (syntax.form != Form::Import || isLibraryModule(syntax.text)) return;
    const auto fail = [&](std::string_view why) {
      throw Error(ErrorKind::Compile, syntax.location,
                  fmt::format("cannot import '{}': {}", syntax.text, why),
                  "a program may import numpy, math and .expr files beside it");
    };
    if (!folder) fail("this program is text, not a file in a folder");
    std::string relative = syntax.text;
    std::ranges::replace(relative, '.', '/');
    const fs::path path = (*folder / (relative + ".expr")).lexically_normal();
    const auto [found, isNew] = loaded_.try_emplace(path);
    if (isNew) {
      kCallLimit.enforce(++depth_, syntax.location);
      std::error_code error;
      const auto size = static_cast<std::int64_t>(fs::file_size(path, error));
      if (error) fail(fmt::format("{}: {}", path.string(), error.message()));
      kSourceLimit.enforce(size, syntax.location);
      std::string bytes(size, '\0');
      if (!std::ifstream(path, std::ios::binary).read(bytes.data(), size)) {
        fail(fmt::format("{} cannot be read", path.string()));
      }
      found->second = load(path.string(), bytes, path.parent_path(), 1);
      --depth_;
    }
    if (!found->second) fail("the files import each other");
    module.imports[syntax.text] = found->second;
  }

  /// Null while a file is being loaded.
  std::map<fs::path, std::shared_ptr<const Module>> loaded_;
  int depth_ = 0;
};

void collectSources(const Module& module, std::vector<const SourceFile*>& sources) {
  if (std::ranges::find(sources, &module.source) != sources.end()) return;
  sources.push_back(&module.source);
  for (const auto& [name, imported] : module.imports) collectSources(*imported, sources);
}

Parameter describe(const Syntax& syntax) {
  Parameter parameter{.name = syntax.text,
                      .hasDefault = !syntax[0].isMissing() || syntax.passing == Passing::Rest};
  if (syntax.passing == Passing::Rest) parameter.kind = ValueKind::Tuple;
  const std::optional<Annotation> annotation = annotationOf(syntax);
  if (!annotation || syntax.passing == Passing::Rest) return parameter;
  parameter.kind = annotation->isNumber ? ValueKind::Number : ValueKind::Array;
  parameter.type = annotation->type;
  if (!annotation->sizes ||
      std::ranges::count(*annotation->sizes, Form::Ellipsis, &Syntax::form) > 0) {
    return parameter;
  }
  parameter.sizes.emplace();
  for (const Syntax& size : *annotation->sizes) {
    const bool isConstant = size.form == Form::Number && size.number.type == Type::I64;
    parameter.sizes->push_back(isConstant                ? size.number.text()
                               : size.form == Form::Name ? size.text
                                                         : "");
  }
  return parameter;
}

}  // namespace

bool isLibraryModule(std::string_view path) {
  const std::string_view package = path.substr(0, path.find('.'));
  return package == "numpy" || package == "math" || package == "gridfuse";
}

}  // namespace frontend

std::shared_ptr<const Module> parseModule(std::string name, const std::string& text,
                                          const std::optional<std::filesystem::path>& folder,
                                          int firstLine) {
  return frontend::Loader().load(std::move(name), text, folder, firstLine);
}

std::vector<const SourceFile*> sourcesOf(const Module& module) {
  std::vector<const SourceFile*> sources;
  frontend::collectSources(module, sources);
  return sources;
}

std::string printSyntax(const Module& module) { return print(module.block); }

std::vector<Entry> entriesOf(const Module& module) {
  using frontend::Form;
  std::vector<Entry> entries;
  std::unordered_set<std::string> seen;
  // Backwards, since the last definition of a name is the one that counts.
  for (auto statement = module.block.children.rbegin(); statement != module.block.children.rend();
       ++statement) {
    if (statement->form != Form::Assign) continue;
    const frontend::Syntax& function = (*statement)[0];
    const frontend::Syntax& target = (*statement)[1];
    if (function.form != Form::Function || target.form != Form::Name ||
        !seen.insert(target.text).second) {
      continue;
    }
    Entry& entry = entries.emplace_back(Entry{target.text, function.scope->docstring, {}});
    for (const frontend::Syntax& parameter : std::span(function.children).subspan(1)) {
      entry.parameters.push_back(frontend::describe(parameter));
    }
  }
  std::ranges::reverse(entries);
  return entries;
}

}  // namespace gridfuse
