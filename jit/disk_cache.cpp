#include "jit/disk_cache.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "runtime/host/descriptor.hpp"
#include "runtime/host/system.hpp"

namespace gridfuse {
namespace {

namespace fs = std::filesystem;

/// Each has an equal part of the limit, so a store looks at only a few of the files.
constexpr int kShelves = 64;
constexpr std::string_view kExtension = ".plan";

void makePrivateFolders(const fs::path& folder) {
  if (mkdir(folder.c_str(), S_IRWXU) == 0 || errno != ENOENT || !folder.has_relative_path()) return;
  makePrivateFolders(folder.parent_path());
  mkdir(folder.c_str(), S_IRWXU);
}

/// Counts the temporary files of killed writers too, which then age out like the rest.
void trim(const fs::path& shelf, std::uintmax_t limit) {
  struct File {
    std::pair<time_t, long> used;
    std::uintmax_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  std::uintmax_t total = 0;
  std::error_code error;
  for (fs::directory_iterator next(shelf, error), end; next != end; next.increment(error)) {
    struct stat status{};
    const fs::path& path = next->path();
    const bool isOurs = path.filename().string().find(kExtension) != std::string::npos;
    if (!isOurs || lstat(path.c_str(), &status) != 0) continue;
    const auto bytes =
        static_cast<std::uintmax_t>(std::max(status.st_size, status.st_blocks * 512));
    files.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, bytes, path});
    total += bytes;
  }
  std::ranges::sort(files, {}, &File::used);
  for (const File& file : files) {
    if (total <= limit) return;
    unlink(file.path.c_str());
    total -= file.bytes;
  }
}

}  // namespace

fs::path DiskCache::defaultFolder() {
  if (fs::path own = environment("GRIDFUSE_CACHE_DIR"); !own.empty()) return own;
  if (const fs::path xdg = environment("XDG_CACHE_HOME"); xdg.is_absolute())
    return xdg / "gridfuse";
  const fs::path home = environment("HOME");
  return home.empty() ? home : home / ".cache" / "gridfuse";
}

fs::path DiskCache::pathOf(const std::string& key) const {
  const int shelf = std::stoi(key.substr(0, 2), nullptr, 16) % kShelves;
  return folder_ / fmt::format("{:02x}/{}{}", shelf, key, kExtension);
}

std::optional<Package> DiskCache::load(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  const Descriptor file(open(pathOf(key).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (fstat(file.get(), &status) != 0) return std::nullopt;
  // It holds code that will run, so nobody else may have had a hand in it.
  if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 ||
      static_cast<std::uintmax_t>(status.st_size) > maxBytes_) {
    return std::nullopt;
  }
  std::string bytes(status.st_size, '\0');
  if (::read(file.get(), bytes.data(), bytes.size()) != status.st_size) return std::nullopt;
  futimens(file.get(), nullptr);
  try {
    return readPackage(bytes, key);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void DiskCache::store(const std::string& key, const Package& package) const {
  if (folder_.empty()) return;
  const std::string bytes = writePackage(package);
  const std::uintmax_t limit = maxBytes_ / kShelves;
  if (bytes.size() > limit) return;
  const fs::path path = pathOf(key);
  makePrivateFolders(path.parent_path());
  std::string temporary = path.string() + ".XXXXXX";
  const Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));
  if (file.get() < 0) return;
  // No fsync: after a crash the checksum finds what was lost.
  if (::write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      rename(temporary.c_str(), path.c_str()) != 0) {
    unlink(temporary.c_str());
  }
  trim(path.parent_path(), limit);
}

}  // namespace gridfuse
