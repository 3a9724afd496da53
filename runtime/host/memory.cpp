#include "runtime/host/memory.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <mutex>
#include <vector>

#include "runtime/host/system.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

constexpr std::int64_t kPage = 4096;
constexpr std::int64_t kHugePage = 2 << 20;

/// Lies just before each block.
struct Header {
  void* base;
  std::int64_t mapped;  ///< 0 if `base` came from malloc
  std::int64_t capacity;
};

Header& headerOf(void* block) { return static_cast<Header*>(block)[-1]; }

std::int64_t roundUp(std::int64_t value, std::int64_t unit) { return (value + unit - 1) & -unit; }

char* alignUp(void* address, std::int64_t unit) {
  return static_cast<char*>(address) + (-reinterpret_cast<std::intptr_t>(address) & (unit - 1));
}

class LargeBlocks {
 public:
  static LargeBlocks& instance() {
    // Never destroyed, since results may be released while the process exits.
    static auto* const blocks = new LargeBlocks;
    return *blocks;
  }

  void* take(std::int64_t bytes) {
    const std::lock_guard lock(mutex_);
    void* block = takeSpare(bytes);
    if (block == nullptr) {
      // The system might promise more than it has, and then kill the process for using it.
      if (bytes > memoryLimit() - usedBytes_) outOfMemory(bytes, "the host");
      // Blocks of sizes that have gone out of use must not add up to more than was ever needed.
      trim(std::max(peakBytes_, usedBytes_ + bytes) + kSlack);
      block = map(bytes);
    }
    if (block == nullptr) {
      trim(0);
      block = map(bytes);
    }
    if (block == nullptr) outOfMemory(bytes, "the host");
    usedBytes_ += headerOf(block).capacity;
    peakBytes_ = std::max(peakBytes_, usedBytes_);
    return block;
  }

  void give(void* block) noexcept {
    const std::lock_guard lock(mutex_);
    const std::int64_t capacity = headerOf(block).capacity;
    usedBytes_ -= capacity;
    if (capacity > maxSpareBytes_) return unmap(block);
    spare_.push_back({block, capacity});
    spareBytes_ += capacity;
    trim(maxSpareBytes_);
  }

 private:
  static constexpr std::size_t kMaxSpares = 1024;
  static constexpr std::int64_t kSlack = 16 << 20;

  struct Spare {
    void* block;
    std::int64_t capacity;
  };

  LargeBlocks() {
    spare_.reserve(kMaxSpares);
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  /// The newest that fits, which is the likeliest to be in cache.
  void* takeSpare(std::int64_t bytes) {
    const auto found = std::find_if(spare_.rbegin(), spare_.rend(), [&](const Spare& spare) {
      return spare.capacity >= bytes && spare.capacity / 2 <= bytes;
    });
    if (found == spare_.rend()) return nullptr;
    void* block = found->block;
    spareBytes_ -= found->capacity;
    spare_.erase(std::next(found).base());
    return block;
  }

  void trim(std::int64_t limit) {
    while (spareBytes_ > limit || spare_.size() == kMaxSpares) {
      unmap(spare_.front().block);
      spareBytes_ -= spare_.front().capacity;
      spare_.erase(spare_.begin());
    }
  }

  void* map(std::int64_t bytes) {
    const bool isHuge = bytes >= kHugePage / 2;
    const std::int64_t unit = isHuge ? kHugePage : kPage;
    // Arrays that are walked together should start in different sets of both L1 and L2.
    constexpr std::int64_t kStagger = kPage + 20 * kHostAlignment;
    const std::int64_t offset = kHostAlignment + mappings_++ * kStagger % (isHuge ? 65536 : kPage);
    // Room to spare lets a block serve later calls of slightly larger sizes.
    const std::int64_t used = roundUp(offset + bytes + std::min(bytes / 8, kHugePage), unit);
    const std::int64_t mapped = used + unit - kPage;
    void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) return nullptr;
    char* start = alignUp(base, unit);
    if (isHuge) madvise(start, used, MADV_HUGEPAGE);
    headerOf(start + offset) = {base, mapped, used - offset};
    return start + offset;
  }

  static void unmap(void* block) { munmap(headerOf(block).base, headerOf(block).mapped); }

  std::mutex mutex_;
  std::vector<Spare> spare_;  ///< oldest first
  std::int64_t maxSpareBytes_ = std::min<std::int64_t>(memoryLimit() / 8, 2LL << 30);
  std::int64_t spareBytes_ = 0, usedBytes_ = 0, peakBytes_ = 0, mappings_ = 0;
};

}  // namespace

void outOfMemory(std::int64_t bytes, const char* where) {
  if (bytes < 0 || bytes == std::numeric_limits<std::int64_t>::max()) {
    reject(ErrorKind::Memory, "out of memory: an array would take 2**63 bytes or more");
  }
  reject(ErrorKind::Memory, "out of memory: cannot allocate {} bytes on {}", bytes, where);
}

void* allocateHost(std::int64_t bytes) {
  if (bytes >= kLargeHostBlock || bytes < 0) {
    if (bytes < 0) outOfMemory(bytes, "the host");
    return LargeBlocks::instance().take(bytes);
  }
  void* base = std::malloc(sizeof(Header) + kHostAlignment + bytes);
  if (base == nullptr) outOfMemory(bytes, "the host");
  void* block = alignUp(static_cast<Header*>(base) + 1, kHostAlignment);
  headerOf(block) = {base, 0, bytes};
  return block;
}

void freeHost(void* block) noexcept {
  if (block == nullptr) return;
  if (headerOf(block).mapped == 0) return std::free(headerOf(block).base);
  LargeBlocks::instance().give(block);
}

}  // namespace gridfuse
