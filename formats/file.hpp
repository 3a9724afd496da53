#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "ir/diagnostic.hpp"

namespace gridfuse::formats {

/// Shown as `path: error: message`.
Error fileError(std::string_view path, std::string_view message);

/// Runs `work`, whose errors do not yet say which file they are about.
template <typename Work>
auto aboutFile(std::string_view path, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    const ErrorKind kind = error.kind() == ErrorKind::Memory ? error.kind() : ErrorKind::File;
    throw Error(kind, fileError(path, error.what()).what());
  }
}

/// Throws an error for `aboutFile` to complete.
[[noreturn]] void fail(const std::string& message);
/// The same, as "cannot `action` the file", with the reason that `errno` gives.
[[noreturn]] void failTo(std::string_view action);

/// Bytes that may be changed without changing where they came from.
struct Contents {
  std::shared_ptr<std::byte> data;
  std::int64_t size = 0;

  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(data.get()), static_cast<std::size_t>(size)};
  }
};

/// A large file is mapped, so only the pages that are used are read.
Contents readContents(const std::string& path);

/// Refuses a header that promises more bytes than zlib could have packed into the file, before
/// memory is set aside for them.
void requireInflatable(const Contents& contents, long double bytes);

/// A file that is written beside its target, and takes its place only at `commit`. Without that,
/// the target stays as it was and nothing is left behind. A device or pipe is written directly.
class PendingFile {
 public:
  explicit PendingFile(std::string path);
  ~PendingFile();
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  /// For a library that opens files by name, in place of `write`.
  [[nodiscard]] const std::string& scratchPath() const { return scratch_; }

  /// Its errors are for `aboutFile` to complete.
  void write(std::span<const std::byte> bytes) const;
  /// Waits until the contents are on the disk, so that a power cut after `commit` cannot lose both
  /// them and the old ones.
  void flush();
  void commit();

 private:
  void create();

  std::string path_;
  std::string target_;  ///< with links followed; empty if there is nothing left to replace
  std::string scratch_;
  int descriptor_ = -1;
};

}  // namespace gridfuse::formats
