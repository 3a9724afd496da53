#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "jit/disk_cache.hpp"
#include "tests/jit/fixture.hpp"

namespace gridfuse::test {
namespace {

namespace fs = std::filesystem;

class Cache : public Jit {
 protected:
  /// Loads and calls a program afresh, and says how often that compiled.
  std::int64_t compilesToDouble() {
    return compilesIn([&] {
      EXPECT_EQ(compile("def f(x): return 2 * x")(vectorView(x)).toVector<float>()[3], 8);
    });
  }
};

TEST_F(Cache, ServesALaterLoadAndIsPrivate) {
  EXPECT_EQ(compilesToDouble(), 1);
  EXPECT_EQ(compilesToDouble(), 0);
  const fs::path entry = filesIn(cache).at(0);
  for (const fs::path& path : {cache, entry}) {
    EXPECT_EQ(fs::status(path).permissions() & ~fs::perms::owner_all, fs::perms::none);
  }
  fs::permissions(entry, fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(compilesToDouble(), 1);
}

TEST_F(Cache, ReplacesATruncatedEntry) {
  compilesToDouble();
  const fs::path entry = filesIn(cache).at(0);
  for (const std::uintmax_t size : {fs::file_size(entry) - 1, 10UL, 0UL}) {
    fs::resize_file(entry, size);
    EXPECT_EQ(compilesToDouble(), 1);
    EXPECT_EQ(compilesToDouble(), 0);
  }
}

TEST_F(Cache, IgnoresAnEntryUnderAnotherName) {
  compile("def f(x): return 3 * x")(vectorView(x));
  const fs::path tripling = folder.path() / "tripling";
  fs::rename(filesIn(cache).at(0), tripling);
  compilesToDouble();
  fs::rename(tripling, filesIn(cache).at(0));
  EXPECT_EQ(compilesToDouble(), 1);
}

TEST_F(Cache, DoesWithoutAFolderThatCannotBeWritten) {
  std::ofstream(cache) << "a file in the way";
  EXPECT_EQ(compilesToDouble() + compilesToDouble(), 2);
}

TEST_F(Cache, LeavesNothingOnAFullDisk) {
  inChildren(1, [&] {
    const rlimit tiny{100, 100};
    setrlimit(RLIMIT_FSIZE, &tiny);
    std::signal(SIGXFSZ, SIG_IGN);
    EXPECT_EQ(compilesToDouble(), 1);
  });
  EXPECT_TRUE(filesIn(cache).empty());
}

TEST_F(Cache, TakesEightWritersAtOnce) {
  inChildren(8, [&] { compilesToDouble(); });
  EXPECT_EQ(filesIn(cache).size(), 1);
  EXPECT_EQ(compilesToDouble(), 0);
}

TEST_F(Cache, KeepsEveryVersionOfAFixedNumber) {
  const auto compilesForAll = [&] {
    const gf::Function function = compile("def f(k: int): return tuple(range(10))[k] * ones(1)");
    return compilesIn([&] {
      for (int k = 0; k < 7; ++k) EXPECT_EQ(*function(k).data<double>(), k);
    });
  };
  EXPECT_EQ(compilesForAll(), 7);
  EXPECT_EQ(compilesForAll(), 0);
}

TEST_F(Cache, SeesAChangedImport) {
  std::ofstream(folder.path() / "main.expr") << "from other import K\ndef f(x): return K * x\n";
  for (const int factor : {2, 3}) {
    std::ofstream(folder.path() / "other.expr") << "K = " << factor << "\n";
    const gf::Function function = gf::Program::load(folder.path() / "main.expr").find();
    EXPECT_EQ(function(vectorView(x)).toVector<float>()[0], factor);
  }
}

TEST_F(Cache, GivesWayToDumpsAndSeeds) {
  compilesToDouble();
  {
    const ScopedVariable seed("GRIDFUSE_SCHEDULE_SEED", "5");
    EXPECT_EQ(compilesToDouble(), 1);
  }
  const ScopedVariable dumps("GRIDFUSE_DUMP_DIR", folder.path() / "dumps");
  EXPECT_EQ(compilesToDouble(), 1);
  std::vector<fs::path> files = filesIn(folder.path() / "dumps");
  std::ranges::sort(files);
  EXPECT_TRUE(files.front().string().ends_with("-f-ir.txt"));
  EXPECT_TRUE(files.back().string().ends_with("-f-asm.s"));
}

TEST_F(Cache, StaysUnderItsLimitAndKeepsWhatIsUsed) {
  constexpr std::uintmax_t kLimit = 4 << 20;
  const DiskCache disk(cache, kLimit);
  const Package package{.sources = {{"filler", std::string(8000, 'x')}}};
  disk.store("00-used", package);
  for (int k = 0; k < 1000; ++k) {
    disk.store(fmt::format("{:02x}-{}", k % 256, k), package);
    // Ages the entry, as the file system's clock may not have ticked.
    const fs::path stored = cache / fmt::format("{:02x}/{:02x}-{}.plan", k % 64, k % 256, k);
    fs::last_write_time(stored, fs::last_write_time(stored) - std::chrono::seconds(10));
    ASSERT_TRUE(disk.load("00-used"));
  }
  std::uintmax_t total = 0;
  for (const fs::path& file : filesIn(cache)) total += fs::file_size(file);
  EXPECT_LE(total, kLimit);
  EXPECT_GT(total, kLimit / 2);
}

TEST_F(Cache, AChildOfForkCallsAndCompiles) {
  Floats ones(1 << 20, 1);
  const gf::Function total = compile("def f(x): return sum(x)");
  const auto check = [&] { EXPECT_EQ(*total(vectorView(ones)).data<float>(), 1 << 20); };
  check();
  inChildren(2, [&] { check(), compilesToDouble(); });
  check();
}

}  // namespace
}  // namespace gridfuse::test
