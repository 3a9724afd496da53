#include "runtime/programs/program.hpp"

#include "runtime/host/fork_delay.hpp"
#include "runtime/reject.hpp"

using namespace gridfuse;

namespace {

/// A package of another format has no code that can be used, so every call compiles its sources.
Entry entryFromSources(const gridfuse_program& program, const std::string& name) {
  const Package& package = *program.package;
  if (program.compiler() == nullptr) {
    reject(ErrorKind::File, "the package {} has format {}, not {}; `gridfuse compile` updates it",
           name, package.format, Package::kFormat);
  }
  for (const Entry& entry : program.compiler()->entries()) {
    if (entry.name == package.name.entry) return entry;
  }
  reject(ErrorKind::File, "the package {} lacks the source of its function", name);
}

}  // namespace

gridfuse_program::gridfuse_program(std::string_view bytes, const gridfuse_load_options& options)
    : placement(options.device),
      arch(options.arch != nullptr ? std::optional(parseArch(options.arch)) : std::nullopt) {
  const std::string name = options.name != nullptr ? options.name : "<text>";
  if (isPackage(bytes)) {
    // Source can touch nothing but its arrays, so people run a stranger's with less care.
    if (name.ends_with(".expr"))
      reject(ErrorKind::File, "{} holds machine code, not source; if you trust it, rename it .gfp",
             name);
    package = readPackage(bytes, name);
    if (package->sources.empty()) reject(ErrorKind::File, "the package {} has no source", name);
    if (package->format != Package::kFormat) package->entry = entryFromSources(*this, name);
    functions.push_back(std::make_unique<gridfuse_function>(*this, package->name, package->entry));
    return;
  }
  std::optional<std::filesystem::path> folder;
  if (options.folder != nullptr) folder = options.folder;
  compiler_ = openSource({name, std::string(bytes), std::max(options.first_line, 1)}, folder);
  for (const Entry& entry : compiler_->entries()) {
    functions.push_back(
        std::make_unique<gridfuse_function>(*this, FunctionName{entry.name}, entry));
  }
}

const Compiler* gridfuse_program::compiler() const {
  const ForkDelay delay;
  const std::lock_guard lock(opening_);
  if (!compiler_) compiler_ = openPackagedSources(package->sources);
  return compiler_.get();
}

const Compiler& gridfuse_program::compilerTo(const char* purpose) const {
  if (const Compiler* found = compiler()) return *found;
  reject(ErrorKind::Call, "libgridfuse_runtime cannot {}; link libgridfuse", purpose);
}

const SourceFile& gridfuse_program::source() const {
  return package ? package->sources.front() : compiler_->source();
}

gridfuse_function& gridfuse_program::find(const char* name) const {
  constexpr std::size_t kMaxListed = 200;
  if (functions.empty()) reject(ErrorKind::Compile, "{} defines no function", source().name);
  if (name == nullptr) return *functions.back();
  std::string names;
  for (const auto& function : functions) {
    const std::string& own = function->name.entry;
    if (own == name) return *function;
    if (names.size() < kMaxListed) {
      names += (names.empty() ? "" : ", ") + own;
    } else if (!names.ends_with("...")) {
      names += ", ...";
    }
  }
  reject(ErrorKind::Call, "{} has no function '{}'; it has {}", source().name, name, names);
}
