// Any bytes are either refused, or are an array that can be written and read back.

#include "formats/npy.hpp"

#include <algorithm>
#include <cstdlib>

using namespace gridfuse::formats;

namespace {

/// With no room after it, so that reading too far is seen.
Contents contentsOf(std::string_view bytes) {
  const Contents contents{{static_cast<std::byte*>(std::malloc(bytes.size())), std::free},
                          std::ssize(bytes)};
  std::ranges::copy(std::as_bytes(std::span(bytes)), contents.data.get());
  return contents;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int LLVMFuzzerTestOneInput(const char* bytes,
                                                                     std::size_t size) {
  Array array;
  try {
    array = decodeNpy(contentsOf({bytes, size}));
  } catch (const gridfuse::Error& error) {
    if (error.kind() == gridfuse::ErrorKind::Internal) throw;
    return 0;
  }
  auto [file, body] = encodeNpy(array);
  file.append(reinterpret_cast<const char*>(body.bytes().data()), body.bytes().size());
  const Array again = decodeNpy(contentsOf(file));
  if (again.type != array.type || again.sizes != array.sizes ||
      !std::ranges::equal(again.bytes(), array.bytes())) {
    std::abort();
  }
  return 0;
}
