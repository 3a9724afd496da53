#include "runtime/programs/package.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cereal/archives/binary.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>
#include <cstring>
#include <sstream>

#include "runtime/programs/package_reader.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {

// A structured binding must name every field, so a new field does not compile until it is listed
// here. Raise Package::kFormat with it.
#define GRIDFUSE_FIELDS(Struct, ...)                \
  template <class Archive>                          \
  void serialize(Archive& archive, Struct& whole) { \
    auto& [__VA_ARGS__] = whole;                    \
    archive(__VA_ARGS__);                           \
  }

GRIDFUSE_FIELDS(SourceFile, name, text, firstLine)
GRIDFUSE_FIELDS(Parameter, name, hasDefault, kind, type, sizes)
GRIDFUSE_FIELDS(Entry, name, docstring, parameters)
GRIDFUSE_FIELDS(Layout, order, strides, general)
GRIDFUSE_FIELDS(ArgumentSpec, kind, keyword, type, layout, text, items, exampleSizes, exampleValue,
                exampleStrides)
GRIDFUSE_FIELDS(ResultTree, kind, items)
GRIDFUSE_FIELDS(Machine, kind, vectorBytes, computeCapability)
GRIDFUSE_FIELDS(Site, pieces, types)
GRIDFUSE_FIELDS(Step, kind, op, type, operandType, target, a, b, c)
GRIDFUSE_FIELDS(Failure, site, details)
GRIDFUSE_FIELDS(Launch, kernel, groups, work, bytes, parameters)
GRIDFUSE_FIELDS(KernelCode::Import, name, offset)
GRIDFUSE_FIELDS(KernelCode::Line, offset, number)
GRIDFUSE_FIELDS(KernelCode, name, lanes, persistent, cooperative, tileBytes, image, entry, imports,
                file, lines)
GRIDFUSE_FIELDS(PlanArgument, name, first, written)
GRIDFUSE_FIELDS(PlanResult, type, address, sizes, strides)
GRIDFUSE_FIELDS(Report::Region, name, lines, schedule, kernels, reads, writes)
GRIDFUSE_FIELDS(Report::Stored, name, type, line, reason)
GRIDFUSE_FIELDS(Report, regions, stored, notes)
GRIDFUSE_FIELDS(Plan, machine, registers, arguments, results, resultTree, errorRecord, counters,
                constantsAddress, constants, prologue, body, launches, failures, sites, kernels,
                report)
GRIDFUSE_FIELDS(Package::Version, signature, plan)
#undef GRIDFUSE_FIELDS

template <class Archive>
void serialize(Archive& archive, Package& package) {
  auto& [entry, backwards, stage] = package.name;
  // Every format starts with just these, so nothing may be added to them.
  archive(package.format, package.sources, entry, backwards);
  if (package.format == Package::kFormat) archive(stage, package.entry, package.versions);
}

namespace {

/// No source text starts so, and a transfer that changes line endings breaks it.
constexpr std::string_view kMagic = "\x89GFPK\r\n\x1a";

std::string contentsOf(const Package& package) {
  std::ostringstream stream;
  stream.exceptions(std::ios::badbit);
  cereal::BinaryOutputArchive archive(stream);
  archive(package);
  return std::move(stream).str();
}

std::string checksumOf(std::string_view contents) {
  const std::uint64_t checksum = XXH3_64bits(contents.data(), contents.size());
  return {reinterpret_cast<const char*>(&checksum), sizeof checksum};
}

}  // namespace

bool isPackage(std::string_view bytes) { return bytes.starts_with(kMagic.substr(0, 2)); }

std::string writePackage(const Package& package) {
  const std::string contents = contentsOf(package);
  return std::string(kMagic) + checksumOf(contents) + contents;
}

Package readPackage(std::string_view bytes, std::string_view origin) {
  const std::string_view contents = bytes.substr(std::min(bytes.size(), kMagic.size() + 8));
  if (!bytes.starts_with(std::string(kMagic) + checksumOf(contents))) {
    reject(ErrorKind::File, "the package {} is truncated or damaged", origin);
  }
  Package package;
  try {
    PackageReader archive(contents);
    archive(package);
  } catch (const cereal::Exception&) {
    reject(ErrorKind::File, "the package {} was not written by gridfuse", origin);
  }
  return package;
}

std::string digestOf(const Package& package, std::string_view salt) {
  const std::string contents = contentsOf(package).append(salt);
  const XXH128_hash_t hash = XXH3_128bits(contents.data(), contents.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace gridfuse
