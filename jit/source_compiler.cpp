#include "jit/source_compiler.hpp"

#include <cstdlib>
#include <fstream>

#include "jit/cached_compile.hpp"
#include "jit/large_stack.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

namespace fs = std::filesystem;

/// Where an imported file was, within the folder of the main one.
fs::path placeOf(const SourceFile& file, const SourceFile& main) {
  const fs::path path = fs::path(file.name).lexically_normal();
  const fs::path place =
      path.lexically_relative(fs::path(main.name).lexically_normal().parent_path());
  return place.empty() || place.is_absolute() || *place.begin() == ".." ? path.filename() : place;
}

/// A package's imports, put back in files for the front end to find.
class UnpackedImports {
 public:
  UnpackedImports(const SourceFile& main, std::span<const SourceFile> imports) {
    std::error_code error;
    std::string pattern = fs::temp_directory_path(error) / "gridfuse-XXXXXX";
    if (error || mkdtemp(pattern.data()) == nullptr) {
      reject(ErrorKind::File, "cannot make a temporary folder for a package's imports");
    }
    folder_ = pattern;
    // One that is not written is reported as missing, by the import that needs it.
    for (const SourceFile& file : imports) {
      const fs::path path = folder_ / placeOf(file, main);
      fs::create_directories(path.parent_path(), error);
      std::ofstream(path, std::ios::binary) << file.text;
    }
  }
  ~UnpackedImports() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }
  UnpackedImports(const UnpackedImports&) = delete;
  UnpackedImports& operator=(const UnpackedImports&) = delete;

  [[nodiscard]] const fs::path& folder() const { return folder_; }

 private:
  fs::path folder_;
};

}  // namespace

SourceCompiler::SourceCompiler(const SourceFile& file, const std::optional<fs::path>& folder) {
  onLargeStack([&] { module_ = parseModule(file.name, file.text, folder, file.firstLine); });
}

Plan SourceCompiler::compile(const FunctionName& name, const Signature& signature,
                             const Machine& machine,
                             const std::function<bool(const Plan&)>& fits) const {
  const Compilation job = compilationOf(*module_, name, signature);
  // Whoever wants dumps wants the stages to run.
  if (job.trace.dump) return gridfuse::compile(job, machine);
  return compileThroughCache(job, machine, DiskCache(DiskCache::defaultFolder()), fits);
}

Interpreted SourceCompiler::interpret(const FunctionName& name, const Signature& signature,
                                      std::vector<Tensor>* arguments) const {
  return gridfuse::interpret(compilationOf(*module_, name, signature), arguments);
}

std::unique_ptr<Compiler> openSource(const SourceFile& file,
                                     const std::optional<fs::path>& folder) {
  return std::make_unique<SourceCompiler>(file, folder);
}

std::unique_ptr<Compiler> openPackagedSources(const std::vector<SourceFile>& sources) {
  if (sources.size() == 1) return openSource(sources.front(), std::nullopt);
  return openSource(sources.front(),
                    UnpackedImports(sources.front(), std::span(sources).subspan(1)).folder());
}

std::string describeCompiler() {
  const fs::path folder = DiskCache::defaultFolder();
  return fmt::format("cache: {}\n", folder.empty() ? "none, as HOME is not set" : folder.string());
}

}  // namespace gridfuse
