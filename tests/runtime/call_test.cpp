#include <gtest/gtest.h>

#include <cstring>
#include <map>

#include "tests/runtime/doubling_plan.hpp"
#include "tests/runtime/support.hpp"
#include "tests/stand_in/stand_in.h"

namespace gridfuse::test {
namespace {

gf::Function load(Doubling doubling, const char* device = nullptr) {
  return gf::Program::fromText(writePackage(doubling.package()), {.device = device}).find();
}

/// Host arrays, with the work done on the device that is the parameter.
class HostArrays : public testing::TestWithParam<const char*> {
 protected:
  static gf::Value into(const gf::Function& function, const gf::View& x, const gf::View& out) {
    const gridfuse_value array = out.get();
    return function.call({x.get(), gridfuse_int(1)}, {.out = &array, .out_count = 1});
  }

  Floats x{1, 2, 3};
  gf::Function plain = load({}, GetParam());
};
INSTANTIATE_TEST_SUITE_P(On, HostArrays, testing::Values("cpu", "cuda"));

TEST_P(HostArrays, RunsALoopAndCountsIt) {
  const std::int64_t launches = gridfuse_stats().launches;
  const gf::Value y = plain(vectorView(x), 3);
  EXPECT_EQ(y->device.kind, GRIDFUSE_CPU);
  EXPECT_EQ(y.toVector<float>(), (Floats{8, 16, 24}));
  EXPECT_EQ(gridfuse_stats().launches, launches + 3);
  EXPECT_EQ(gridfuse_stats().scratch_bytes, 24);
  EXPECT_EQ(load({.isLarge = true}, GetParam())(vectorView(x), 1).toVector<float>()[2], 6);
}

TEST_P(HostArrays, LaunchesNothingForNoElements) {
  const std::int64_t launches = gridfuse_stats().launches;
  x = Floats();
  EXPECT_EQ(plain(vectorView(x), 3).shape()[0], 0);
  EXPECT_EQ(gridfuse_stats().launches, launches);
}

TEST_P(HostArrays, TakesKeywordsInAnyOrder) {
  const gf::Value y = plain(gf::keyword("steps", 2), gf::keyword("x", vectorView(x)));
  EXPECT_EQ(y.toVector<float>(), (Floats{4, 8, 12}));
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "compiled for double(x=f32[:], steps=int)",
                    [&] { plain(vectorView(x), 2.0); }));
}

TEST_P(HostArrays, ReportsGuardsAndChecksAndLeaksNothing) {
  const long live = standInLiveAllocations();
  Floats many(1000);
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "1000 is too many", [&] { plain(vectorView(many), 1); }));
  x[0] = -1.5;
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "-3.0 is negative",
                    [&] { load({.checks = true}, GetParam())(vectorView(x), 1); }));
  EXPECT_EQ(standInLiveAllocations(), live);
}

TEST_P(HostArrays, WritesAMisalignedArgumentBack) {
  std::array<char, 16> bytes{};
  std::memcpy(&bytes[1], x.data(), 12);
  const std::int64_t size = 3;
  unsigned char written = 0;
  load({.writes = true}, GetParam())
      .call({gridfuse_array(&bytes[1], GRIDFUSE_F32, 1, &size, nullptr, {}), gridfuse_int(1)},
            {.written = &written});
  std::memcpy(x.data(), &bytes[1], 12);
  EXPECT_EQ(x, (Floats{2, 4, 6}));
  EXPECT_EQ(written, 1);
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "'x', which is read-only", [&] {
    load({.writes = true}, GetParam())(gf::View(std::as_const(x).data(), {3}), 1);
  }));
}

TEST_P(HostArrays, FillsOutWhateverItsStrides) {
  Floats out(5);
  EXPECT_EQ(into(plain, vectorView(x), {&out[4], {3}, {-2}}).data<float>(), &out[4]);
  EXPECT_EQ(out, (Floats{6, 0, 4, 0, 2}));
  into(plain, {&out[0], {3}}, {&out[1], {3}});
  EXPECT_EQ(out, (Floats{6, 12, 0, 8, 2}));
  const auto refused = [&](const char* words, const gf::View& view) {
    return fails(GRIDFUSE_CALL_ERROR, words, [&] { into(plain, vectorView(x), view); });
  };
  EXPECT_TRUE(refused("`out` is f32[5], but the result is f32[3]", vectorView(out)));
  EXPECT_TRUE(refused("overlaps itself", {out.data(), {3}, {0}}));
  EXPECT_TRUE(refused("read-only", {std::as_const(out).data(), {3}}));
}

TEST_P(HostArrays, UsesTheCallersAllocator) {
  Floats memory(3);
  gridfuse_callbacks callbacks{.context = &memory};
  callbacks.allocate_result = [](void* context, size_t, gridfuse_value* array) {
    array->data = static_cast<Floats*>(context)->data();
    array->handle = context;
    return array->shape[0] == 3 ? 0 : 1;
  };
  const auto call = [&] {
    return plain.call({vectorView(x).get(), gridfuse_int(1)}, {.callbacks = &callbacks});
  };
  EXPECT_EQ(call()->handle, &memory);
  EXPECT_EQ(memory, (Floats{2, 4, 6}));
  x.push_back(4);
  EXPECT_TRUE(fails(GRIDFUSE_MEMORY_ERROR, "16 bytes", call));
}

TEST_P(HostArrays, GivesShapesWithoutData) {
  const gf::View described(static_cast<float*>(nullptr), {7});
  const gf::Value shape = plain.resultShapes({described.get(), gridfuse_int(1)});
  EXPECT_EQ(shape.shape(), std::vector<std::int64_t>{7});
  EXPECT_EQ(shape->data, nullptr);
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "no data", [&] { plain(described, 1); }));
}

TEST_P(HostArrays, StopsWhenTheProgressCallbackAsks) {
  static constexpr std::int64_t kForever = 1L << 50;
  const long live = standInLiveAllocations();
  gridfuse_callbacks callbacks{};
  callbacks.progress = [](void*, int64_t done, int64_t total) {
    EXPECT_GT(done, 0);
    EXPECT_EQ(total, kForever);
    return 1;
  };
  EXPECT_TRUE(fails(GRIDFUSE_INTERRUPTED, "interrupted", [&] {
    plain.call({vectorView(x).get(), gridfuse_int(kForever)}, {.callbacks = &callbacks});
  }));
  EXPECT_EQ(standInLiveAllocations(), live);
  EXPECT_EQ(plain(vectorView(x), 1).toVector<float>()[0], 2);
}

TEST_P(HostArrays, ProfilesEachLaunch) {
  const gf::View view = vectorView(x);
  const gridfuse_value arguments[] = {view.get(), gridfuse_int(600)};
  const gridfuse_profile* profile = nullptr;
  gf::check(gridfuse_profile_call(plain.get(), arguments, 2, nullptr, &profile));
  ASSERT_EQ(profile->kernel_count, 1);
  EXPECT_STREQ(profile->kernels[0].name, "twice");
  EXPECT_EQ(profile->kernels[0].launches, 600);
  EXPECT_EQ(profile->kernels[0].bytes, 600 * 12);
  ASSERT_EQ(profile->launch_count, 600);
  EXPECT_GT(profile->launches[599].start, profile->launches[0].start);
  gridfuse_release_profile(profile);
  EXPECT_EQ(standInLiveEvents(), 0);
}

TEST(GpuArrays, StayOnTheirDevice) {
  Floats x{1, 2, 3};
  int count = 0;
  const gf::Value first = gf::clone(vectorView(x), gridfuse_cuda(0));
  cuDeviceGetCount(&count);
  const gf::Value last = gf::clone(vectorView(x), gridfuse_cuda(count - 1));
  const gf::Function function = load({});
  for (const gf::Value* input : {&first, &last}) {
    const gf::Value y = function(*input, 1);
    EXPECT_EQ(y->device.kind, GRIDFUSE_CUDA);
    EXPECT_EQ(y->device.index, (*input)->device.index);
    EXPECT_EQ(y.toVector<float>(), (Floats{2, 4, 6}));
  }
  EXPECT_TRUE(
      fails(GRIDFUSE_CALL_ERROR, "different devices", [&] { function(first, vectorView(x)); }));
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "on cuda:0", [&] { load({}, "cpu")(first, 1); }));
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  EXPECT_EQ(current, nullptr);
}

TEST(GpuArrays, OnlyACallThatWaitsCannotBeCaptured) {
  Floats x{1, 2, 3};
  const gf::Value input = gf::clone(vectorView(x), gridfuse_cuda(0));
  const Stream stream;
  stream.beginCapture();
  const auto call = [&](Doubling doubling, const gridfuse_value& array) {
    return load(doubling, "cuda").call({array, gridfuse_int(2)}, stream.options);
  };
  const gf::Value captured = call({.isLarge = true}, input.get());
  EXPECT_TRUE(
      fails(GRIDFUSE_CALL_ERROR, "condition", [&] { call({.checks = true}, input.get()); }));
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "the host", [&] { call({}, vectorView(x).get()); }));
  EXPECT_EQ(stream.endCapture(), CUDA_SUCCESS);
  EXPECT_EQ(captured.toVector<float>(), (Floats{4, 8, 12}));
}

TEST(GpuArrays, ADroppedProgramHarmsNoCaptureAndNoGraph) {
  Floats x{1, 2, 3};
  const gf::Value input = gf::clone(vectorView(x), gridfuse_cuda(0));
  std::optional earlier = load({});
  (*earlier)(input, 1);
  const long modules = standInLiveModules();
  const Stream stream;
  stream.beginCapture();
  earlier.reset();
  load({}).call({input.get(), gridfuse_int(1)}, stream.options);
  EXPECT_EQ(stream.endCapture(), CUDA_SUCCESS);
  // This replaces the earlier program's module. The graph's stays.
  load({})(input, 1);
  EXPECT_EQ(standInLiveModules(), modules + 1);
}

TEST(GpuArrays, ALoopReusesTheCallersScratch) {
  struct Pool {
    std::map<void*, gf::Value> blocks;
    int requests = 0;
  } pool;
  gridfuse_callbacks callbacks{.context = &pool};
  callbacks.allocate_scratch = [](void* context, gridfuse_device device, size_t bytes) {
    const auto size = static_cast<std::int64_t>(bytes);
    gf::Value block;
    gridfuse_allocate(GRIDFUSE_U8, 1, &size, device, nullptr, block.reset());
    ++static_cast<Pool*>(context)->requests;
    void* data = block->data;
    return static_cast<Pool*>(context)->blocks.emplace(data, std::move(block)).first->first;
  };
  callbacks.free_scratch = [](void* context, void* block) {
    EXPECT_EQ(static_cast<Pool*>(context)->blocks.erase(block), 1);
  };
  Floats x{1};
  const gf::Value y = load({}, "cuda")
                          .call({vectorView(x).get(), gridfuse_int(10)},
                                {.keep_on_device = 1, .callbacks = &callbacks});
  EXPECT_EQ(y->device.kind, GRIDFUSE_CUDA);
  EXPECT_EQ(y.toVector<float>()[0], 1024);
  EXPECT_EQ(pool.requests, 2);
  EXPECT_TRUE(pool.blocks.empty());
}

TEST(DriverFaults, EachGivesAnErrorNoLeakAndAWorkingNextCall) {
  const auto attempt = [](const gf::Function& function) {
    Floats x{1, 2, 3};
    function(vectorView(x), 2);
    EXPECT_EQ(x, (Floats{4, 8, 12}));
  };
  const Doubling everything{.checks = true, .writes = true, .isLarge = true};
  attempt(load(everything, "cuda"));
  const long allocations = standInLiveAllocations();
  const long modules = standInLiveModules();
  const long start = standInCalls();
  attempt(load(everything, "cuda"));
  const long calls = standInCalls() - start;
  long failures = 0;
  for (long failing = 1; failing <= calls; ++failing) {
    {
      const gf::Function function = load(everything, "cuda");
      standInFailCall(failing);
      try {
        attempt(function);
      } catch (const gf::Error& error) {
        EXPECT_EQ(error.status(), GRIDFUSE_DEVICE_ERROR) << error.what();
        ++failures;
      }
      standInFailCall(0);
      attempt(function);
    }
    attempt(load(everything, "cuda"));  // loading a module unloads those of dropped programs
    ASSERT_EQ(standInLiveAllocations(), allocations) << failing;
    ASSERT_EQ(standInLiveModules(), modules) << failing;
  }
  EXPECT_GT(failures, calls / 3);
}

TEST(Packages, AnyDamageIsAFileError) {
  const std::string whole = writePackage(Doubling().package());
  for (std::size_t k = 0; k < whole.size(); ++k) {
    std::string changed = whole;
    changed[k] ^= 0x10;
    for (const std::string& bytes : {changed, whole.substr(0, k)}) {
      ASSERT_TRUE(fails(GRIDFUSE_FILE_ERROR, "net.gfp",
                        [&] { gf::Program::fromText(bytes, {.name = "net.gfp"}); }));
    }
  }
  Package later = Doubling().package();
  ++later.format;
  EXPECT_TRUE(fails(GRIDFUSE_FILE_ERROR, "has format",
                    [&] { gf::Program::fromText(writePackage(later)); }));
}

TEST(Packages, ARightChecksumIsNoReasonToBelieveADepth) {
  Package package = Doubling().package();
  ResultTree* tree = &package.versions.front().plan.resultTree;
  for (int depth = 0; depth < 1500; ++depth) tree = &tree->items.emplace_back();
  EXPECT_TRUE(fails(GRIDFUSE_FILE_ERROR, "not written by gridfuse",
                    [&] { gf::Program::fromText(writePackage(package)); }));
}

TEST(Api, RefusesMalformedArguments) {
  const gf::Function function = load({});
  gridfuse_value cycle = gridfuse_tuple(nullptr, 1);
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "null pointer", [&] { function(cycle); }));
  cycle.as.items = &cycle;
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "nested", [&] { function(cycle); }));
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "4,096",
                    [&] { function.call(std::vector(4097, gridfuse_int(0))); }));
  EXPECT_TRUE(fails(GRIDFUSE_DEVICE_ERROR, "'gpu'", [] { load({}, "gpu"); }));
  EXPECT_TRUE(fails(GRIDFUSE_FILE_ERROR, "missing.gfp", [] { gf::Program::load("missing.gfp"); }));
  EXPECT_EQ(gridfuse_call(nullptr, nullptr, 0, nullptr, 0, nullptr), GRIDFUSE_CALL_ERROR);
}

}  // namespace
}  // namespace gridfuse::test
