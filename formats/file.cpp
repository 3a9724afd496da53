#include "formats/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "formats/array.hpp"

namespace gridfuse::formats {
namespace {

constexpr std::int64_t kMapFrom = 1 << 20;

}  // namespace

Error fileError(std::string_view path, std::string_view message) {
  return {ErrorKind::File, fmt::format("{}: error: {}", path, message)};
}

void fail(const std::string& message) { throw Error(ErrorKind::File, message); }

void failTo(std::string_view action) {
  const int reason = errno;
  fail(fmt::format("cannot {} the file: {}", action, std::generic_category().message(reason)));
}

Contents readContents(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) failTo("read");
  if (!S_ISREG(status.st_mode)) fail("this is not a regular file");
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file || fstat(fileno(file.get()), &status) != 0) failTo("read");

  const std::int64_t size = status.st_size;
  if (size < kMapFrom) {
    Contents contents{allocateBytes(size)};
    contents.size = std::fread(contents.data.get(), 1, size, file.get());
    if (std::ferror(file.get()) != 0) failTo("read");
    return contents;
  }
  // A private mapping copies a page when it is first written.
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                       fileno(file.get()), 0);
  if (address == MAP_FAILED) failTo("map");
  return {{static_cast<std::byte*>(address), [size](void* start) { munmap(start, size); }}, size};
}

void requireInflatable(const Contents& contents, long double bytes) {
  constexpr int kBestRatio = 1032;
  if (bytes / kBestRatio > contents.size) {
    fail(fmt::format(
        "the file is truncated: it cannot hold the {:.0f} bytes that its header promises", bytes));
  }
}

PendingFile::PendingFile(std::string path) : path_(std::move(path)) {
  aboutFile(path_, [&] { create(); });
}

void PendingFile::create() {
  struct stat status = {};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    scratch_ = path_;
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) failTo("write");
    return;
  }
  if (exists && access(path_.c_str(), W_OK) != 0) failTo("write");

  std::error_code error;
  const std::filesystem::path target = std::filesystem::weakly_canonical(path_, error);
  if (error) fail("cannot write the file: " + error.message());
  static std::atomic<int> serial = 0;
  do {
    scratch_ = target.parent_path() / fmt::format(".gridfuse-{}-{}.part", getpid(), serial++);
    descriptor_ = open(scratch_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) failTo("write");
  // A private file stays private. File systems without modes refuse, which does no harm.
  if (exists) fchmod(descriptor_, status.st_mode & 0777);
  target_ = target;
}

PendingFile::~PendingFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!target_.empty()) unlink(scratch_.c_str());
}

void PendingFile::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) failTo("write");
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void PendingFile::flush() {
  if (descriptor_ < 0) return;
  aboutFile(path_, [&] {
    if (close(std::exchange(descriptor_, -1)) != 0) failTo("write");
    if (target_.empty()) return;
    // By name, since a library may have put another file in the place of the one that was open.
    descriptor_ = open(scratch_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0 || fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0)
      failTo("write");
  });
}

void PendingFile::commit() {
  flush();
  aboutFile(path_, [&] {
    if (!target_.empty() && std::rename(scratch_.c_str(), target_.c_str()) != 0) failTo("replace");
    target_.clear();
  });
}

}  // namespace gridfuse::formats
