#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "runtime/arrays/array.hpp"
#include "runtime/host/memory.hpp"
#include "runtime/host/system.hpp"
#include "runtime/host/workers.hpp"
#include "tests/runtime/support.hpp"

namespace gridfuse::test {
namespace {

constexpr std::int64_t kTileBytes = 256;

/// Counts each group through the tile, so a tile that two threads share spoils the counts.
void countGroups(const Bits* parameters, std::int64_t first, std::int64_t end, void* tile) {
  for (std::int64_t group = first; group < end; ++group) {
    volatile std::int64_t& slot = *static_cast<std::int64_t*>(tile);
    slot = group;
    ++pointerTo<int>(parameters[0])[slot];
  }
}

bool runsEachGroupOnce(unsigned seed, int launches) {
  std::mt19937 random(seed);
  std::array<std::int64_t, kTileBytes / 8> tile{};
  for (int launch = 0; launch < launches; ++launch) {
    std::vector<int> counts(1 + random() % (launch % 2 == 0 ? 5 : 3000));
    const Bits parameter = addressOf(counts.data());
    runGroups({countGroups, &parameter, std::ssize(counts), kTileBytes, 1L << (random() % 30)},
              tile.data());
    if (std::ranges::count(counts, 1) != std::ssize(counts)) return false;
  }
  return true;
}

/// Runs `check` in a child that has this many threads.
template <class Check>
bool holdsAfterFork(const char* threads, const Check& check) {
  const ScopedVariable variable("GRIDFUSE_THREADS", threads);
  const pid_t child = fork();
  if (child == 0) _exit(check() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Workers, RunEachGroupOnceForConcurrentCallers) {
  std::vector<std::jthread> callers;
  for (unsigned seed = 0; seed < 4; ++seed) {
    callers.emplace_back([=] { EXPECT_TRUE(runsEachGroupOnce(seed, 2000)); });
  }
}

TEST(Workers, SurviveForkWithAnyNumberOfThreads) {
  ASSERT_TRUE(runsEachGroupOnce(0, 100));
  for (const char* threads : {"1", "3", "13"}) {
    EXPECT_TRUE(holdsAfterFork(threads, [] { return runsEachGroupOnce(1, 1000); })) << threads;
  }
}

TEST(Workers, WakeFromSleepWithTheDefaultFloatMode) {
  // Each group waits for the other, so the launch ends only if a worker takes one.
  static std::atomic<int> arrived;
  static std::atomic<unsigned> modes;
  const auto meet = [](const Bits*, std::int64_t first, std::int64_t end, void*) {
    modes |= _mm_getcsr();
    arrived += static_cast<int>(end - first);
    while (arrived % 2 != 0) std::this_thread::yield();
  };
  EXPECT_TRUE(holdsAfterFork("2", [&] {
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    for (int round = 0; round < 3; ++round) {
      const DefaultFloatMode mode;
      runGroups({meet, nullptr, 2, 0, 1'000'000}, nullptr);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    return (modes & _MM_FLUSH_ZERO_ON) == 0 && _MM_GET_FLUSH_ZERO_MODE() == _MM_FLUSH_ZERO_ON;
  }));
}

TEST(System, RefusesABadThreadCount) {
  for (const char* setting : {"0", "-2", "two", "3x", "99999999999"}) {
    const ScopedVariable variable("GRIDFUSE_THREADS", setting);
    EXPECT_THROW(threadCount(), Error) << setting;
  }
}

TEST(System, TakesTheTightestQuotaOfEitherVersion) {
  const TemporaryFolder mount;
  const auto put = [&](const char* name, const char* text) {
    std::filesystem::create_directories((mount.path() / name).parent_path());
    std::ofstream(mount.path() / name) << text;
  };
  put("pod/cpu.max", "250000 100000\n");
  put("pod/memory.max", "max\n");
  put("pod/job/cpu.max", "max 100000\n");
  put("pod/job/memory.max", "4096\n");
  put("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  put("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  std::filesystem::create_directory_symlink("cpu,cpuacct", mount.path() / "cpu");
  EXPECT_EQ(readQuota("3:cpuacct,cpu:/\n", mount.path()).cores, 1);
  EXPECT_EQ(readQuota("0::/pod/job\n", mount.path()).cores, 3);
  EXPECT_EQ(readQuota("0::/pod/job\n", mount.path()).bytes, 4096);
  EXPECT_EQ(readQuota("5:pids:/\n4:cpu,cpuacct:/hidden\n", mount.path()).cores, 1);
  EXPECT_EQ(readQuota("0::/\n", mount.path()).cores, INT64_MAX);
}

TEST(HostMemory, IsAlignedReusedAndStaggered) {
  for (const std::int64_t bytes : {0L, 1L, 1000L, kLargeHostBlock, 3L << 20}) {
    std::set<Bits> blocks;
    std::set<Bits> pageOffsets;
    for (int k = 0; k < 4; ++k) {
      const Bits block = *blocks.insert(addressOf(allocateHost(bytes))).first;
      EXPECT_EQ(block % kHostAlignment, 0);
      std::memset(pointerTo(block), 0xff, bytes);
      pageOffsets.insert(block % 4096);
    }
    for (const Bits block : blocks) freeHost(pointerTo(block));
    if (bytes < kLargeHostBlock) continue;
    EXPECT_GT(pageOffsets.size(), 2);
    void* again = allocateHost(bytes);
    EXPECT_TRUE(blocks.contains(addressOf(again)));
    freeHost(again);
  }
}

}  // namespace
}  // namespace gridfuse::test
