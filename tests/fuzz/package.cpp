// Any bytes with a right checksum either load as a package or are a File error. Nothing is called,
// since a package's machine code can do anything.

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>
#include <gridfuse/gridfuse.hpp>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int LLVMFuzzerTestOneInput(const char* bytes,
                                                                     std::size_t size) {
  constexpr std::size_t kChecksumAt = 8, kContentsAt = 16;
  std::string package(bytes, size);
  if (size >= kContentsAt) {
    const std::uint64_t checksum = XXH3_64bits(bytes + kContentsAt, size - kContentsAt);
    std::memcpy(&package[kChecksumAt], &checksum, sizeof checksum);
  }
  try {
    (void)gf::Program::fromText(package).find().entry();
  } catch (const gf::Error& error) {
    if (error.status() != GRIDFUSE_FILE_ERROR) throw;
  }
  return 0;
}
