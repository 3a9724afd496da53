// Whatever fails underneath, the C API gives a status, leaks nothing and works the next time.

#include <fmt/core.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <thread>

#include "jit/disk_cache.hpp"
#include "tests/jit/fixture.hpp"
#include "tests/stand_in/stand_in.h"

namespace gridfuse::test {
namespace {

/// A split reduction, a loop, a gather that can fail, and a write to an argument.
constexpr const char* kBusyProgram = R"(
def f(x, steps: int):
    y = x - mean(x)
    for _ in range(steps):
        y = roll(y, 1) + sum(y)
    x[0] = 1
    return y[astype(x, i64) - 1] + 1.5
)";

/// So that a deadlock fails the test.
constexpr unsigned kPatienceSeconds = 300;

auto liveOnGpu() {
  return std::array{standInLiveAllocations(), standInLiveModules(), standInLiveEvents(),
                    standInLiveStreams()};
}

class Faults : public Jit {
 protected:
  void callBusyProgram(const char* device) {
    EXPECT_EQ(compile(kBusyProgram, device)(vectorView(x), 4).toVector<float>(),
              (Floats{0, 1, 2, 3}));
  }

  /// Makes each driver call of `action` fail in turn.
  template <class Action>
  static void failEachCallOf(const Action& action) {
    // Twice, since the modules of a dropped program go when the next is loaded.
    action(), action();
    const auto live = liveOnGpu();
    const long start = standInCalls();
    action();
    const long calls = standInCalls() - start;
    long errors = 0;
    for (long failing = 1; failing <= calls; ++failing) {
      standInFailCall(failing);
      try {
        action();
      } catch (const gf::Error& error) {
        EXPECT_EQ(error.status(), GRIDFUSE_DEVICE_ERROR) << error.what();
        EXPECT_NE(std::string_view(error.what()).find("cannot"), std::string_view::npos);
        ++errors;
      }
      standInFailCall(0);
      action();
      ASSERT_EQ(liveOnGpu(), live) << "call " << failing;
    }
    EXPECT_GT(errors, calls / 5);
  }

  ScopedVariable oneLoader{"GRIDFUSE_THREADS", "1"};
};

TEST_F(Faults, EachDriverCallOfAProgram) {
  failEachCallOf([&] { callBusyProgram("cuda"); });
}

TEST_F(Faults, EachDriverCallOfStridedArraysOnAStream) {
  const gf::Function twice = compile("def f(x): return 2 * x");
  const Stream stream;
  failEachCallOf([&] {
    const gf::Value there = gf::clone(vectorView(x), gridfuse_cuda(0), stream.options.stream);
    const gf::View odd(there.data<float>() + 1, {2}, {2}, gridfuse_cuda(0));
    gf::check(gridfuse_order_streams(gridfuse_cuda(0), nullptr, stream.options.stream));
    EXPECT_EQ(gf::clone(odd, gridfuse_cpu()).toVector<float>(), (Floats{2, 4}));
    EXPECT_EQ(twice.call({odd.get()}, stream.options).toVector<float>(stream.options.stream),
              (Floats{4, 8}));
  });
}

TEST_F(Faults, EachDriverCallOfAProfile) {
  const gf::Function function = compile(kBusyProgram, "cuda");
  failEachCallOf([&] {
    const gf::View view = vectorView(x);
    const std::array arguments{view.get(), gridfuse_int(4)};
    const gridfuse_profile* profile = nullptr;
    gf::check(gridfuse_profile_call(function.get(), arguments.data(), 2, nullptr, &profile));
    gridfuse_release_profile(profile);
  });
}

TEST_F(Faults, ChangingSizesAndProgramsLeaveNothingOnTheGpu) {
  const auto round = [&](int size) {
    Floats ones(size, 1);
    EXPECT_EQ(compile(kBusyProgram, "cuda")(vectorView(ones), size % 3).toVector<float>(),
              Floats(size, 1.5));
    callBusyProgram("cuda");
    return liveOnGpu();
  };
  const auto live = round(1);
  for (int size = 2; size < 300; size += 23) ASSERT_EQ(round(size), live);
}

TEST_F(Faults, ACapOnMemoryIsAnErrorAtAnyStage) {
  const auto mappedBytes = [] {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages * sysconf(_SC_PAGESIZE);
  };
  const ScopedVariable noCache("GRIDFUSE_CACHE_DIR", "/dev/null");
  for (rlim_t room = 64 << 10; room < 512 << 20;
       room += std::min<rlim_t>(room, 2 << 20) + room / 16) {
    SCOPED_TRACE(room);
    inChildren(1, [&] {
      alarm(kPatienceSeconds);
      rlimit cap{mappedBytes() + room, RLIM_INFINITY};
      setrlimit(RLIMIT_AS, &cap);
      try {
        callBusyProgram("cpu");
      } catch (const gf::Error& error) {
        EXPECT_EQ(error.status(), GRIDFUSE_MEMORY_ERROR) << error.what();
      }
      cap.rlim_cur = RLIM_INFINITY;
      setrlimit(RLIMIT_AS, &cap);
      callBusyProgram("cpu");
    });
  }
}

TEST_F(Faults, AKillInTheMiddleOfACacheWriteLosesNothing) {
  const DiskCache disk(cache);
  const Package package{.sources = {{"filler", std::string(4 << 20, 'x')}}};
  disk.store("00", package);
  for (int round = 0; round < 5; ++round) {
    const std::size_t before = filesIn(cache).size();
    const pid_t writer = fork();
    ASSERT_GE(writer, 0);
    if (writer == 0) {
      alarm(kPatienceSeconds);
      for (;;) disk.store("00", package);
    }
    // Until the file that it is writing is there.
    while (filesIn(cache).size() == before) std::this_thread::yield();
    kill(writer, SIGKILL);
    waitpid(writer, nullptr, 0);
    ASSERT_EQ(disk.load("00").value().sources.at(0).text.size(), 4 << 20);
    for (const auto& file : filesIn(cache)) {
      if (file.extension() != ".plan") std::filesystem::remove(file);
    }
  }
}

TEST_F(Faults, AForkWhileAnotherThreadCompiles) {
  const gf::Function item = compile("def f(k: int): return tuple(range(10**4))[k] * ones(1)");
  std::atomic<int> begun = 0;
  const std::jthread compiler([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) item(begun++);
  });
  for (int child = 1; child <= 3; ++child) {
    for (const int seen = begun; begun == seen;) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(child));
    inChildren(1, [&] {
      alarm(kPatienceSeconds);
      EXPECT_EQ(*item(-child).data<double>(), 10'000 - child);
    });
  }
}

TEST_F(Jit, EightThreadsCompileCallAndFreeProgramsOfTheirOwn) {
  std::vector<std::jthread> threads;
  for (int k = 0; k < 8; ++k) {
    threads.emplace_back([k] {
      for (const auto& [device, size] : {std::pair{"cpu", 200'000}, {"cuda", 200}}) {
        Floats ones(size, 1);
        const std::string text = fmt::format("def f(x): return max(pad(x, 1) * {})", k / 2);
        EXPECT_EQ(*compile(text, device)(vectorView(ones)).data<float>(), k / 2);
      }
    });
  }
}

}  // namespace
}  // namespace gridfuse::test
