#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/programs/compiler.hpp"

namespace gridfuse {

/// Compiled versions of one function: what `--emit package` writes, and the disk cache holds.
///
/// The bytes are a magic number, the XXH3 checksum of the rest, the format's version, the sources,
/// the function's name and then everything else. Only that last part may change between formats, so
/// a later gridfuse can always compile the sources again.
struct Package {
  /// Rises whenever the meaning of a plan or of its code changes.
  static constexpr std::uint32_t kFormat = 2;

  struct Version {
    Signature signature;
    Plan plan;
  };

  std::uint32_t format = kFormat;
  std::vector<SourceFile> sources;
  FunctionName name;

  // Read only if the format is this one.
  Entry entry;
  std::vector<Version> versions;  ///< the fastest first
};

bool isPackage(std::string_view bytes);
std::string writePackage(const Package& package);
/// Throws a File error that names `origin` if the bytes are damaged.
Package readPackage(std::string_view bytes, std::string_view origin);
/// 32 hexadecimal digits that differ if either does.
std::string digestOf(const Package& package, std::string_view salt);

}  // namespace gridfuse
