#include "jit/cached_compile.hpp"

#include <fmt/core.h>
#include <link.h>

#include <algorithm>
#include <span>

#include "runtime/arrays/array.hpp"

namespace gridfuse {
namespace {

/// Versions that differ only in their guards share a key and are numbered. Past this many, as with
/// a number that is fixed, each is filed under the very sizes and numbers of its call.
constexpr int kNumberedVersions = 4;

/// If `object` holds this code, sets the string `id` to its notes, which include the build id: the
/// linker's hash of the whole library.
int findBuildId(dl_phdr_info* object, std::size_t /*size*/, void* id) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const Bits here = reinterpret_cast<Bits>(&findBuildId) - object->dlpi_addr;
  const auto holdsThis = [&](const ElfW(Phdr) & segment) {
    return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holdsThis)) return 0;
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    static_cast<std::string*>(id)->append(pointerTo<char>(object->dlpi_addr + segment.p_vaddr),
                                          segment.p_memsz);
  }
  return 1;
}

std::string buildId() {
  std::string id;
  dl_iterate_phdr(findBuildId, &id);
  return id;
}

Signature withoutExamples(Signature signature) {
  for (ArgumentSpec& spec : signature) {
    spec.exampleSizes.clear();
    spec.exampleStrides.clear();
    spec.exampleValue = 0;
    spec.items = withoutExamples(std::move(spec.items));
  }
  return signature;
}

std::string keyOf(const Compilation& job, const Machine& machine, Signature signature) {
  Package question = emptyPackage(job.module, job.name);
  question.versions.push_back({std::move(signature), Plan{machine}});
  return digestOf(question, fmt::format("{} {} {} {}", job.scheduleSeed, job.trace.verify,
                                        job.trace.lines, buildId()));
}

}  // namespace

Package emptyPackage(const Module& module, const FunctionName& name) {
  Package package{.name = name};
  for (const SourceFile* source : sourcesOf(module)) package.sources.push_back(*source);
  return package;
}

Plan compileThroughCache(const Compilation& job, const Machine& machine, const DiskCache& cache,
                         const std::function<bool(const Plan&)>& fits) {
  const std::string shared = keyOf(job, machine, withoutExamples(job.signature));
  std::string key;
  for (int number = 0; number <= kNumberedVersions; ++number) {
    key = number < kNumberedVersions ? fmt::format("{}-{}", shared, number)
                                     : keyOf(job, machine, job.signature);
    std::optional<Package> found = cache.load(key);
    // Whoever can write to the folder can rename our files, so each says what it was stored as.
    if (!found || found->name.entry != key || found->versions.empty()) break;
    if (Plan& plan = found->versions.front().plan; fits(plan)) return std::move(plan);
  }
  Package entry{.name = {key}};
  entry.versions.push_back({{}, compile(job, machine)});
  cache.store(key, entry);
  return std::move(entry.versions.front().plan);
}

}  // namespace gridfuse
