#include <gmock/gmock.h>
#include <pthread.h>
#include <sys/mman.h>
#include <xmmintrin.h>

#include <algorithm>
#include <functional>
#include <thread>

#include "tests/jit/fixture.hpp"
#include "tests/stand_in/stand_in.h"

namespace gridfuse::test {
namespace {

class Calls : public Jit, public testing::WithParamInterface<const char*> {
 protected:
  static gf::Function compile(std::string_view text) { return Jit::compile(text, GetParam()); }
};
INSTANTIATE_TEST_SUITE_P(On, Calls, testing::Values("interpreter", "cpu", "cuda"),
                         [](const auto& info) { return info.param; });

TEST_P(Calls, ComplexValuesNeedOnlyTheAlignmentOfTheirParts) {
  using Pair = std::complex<float>;
  alignas(8) float parts[] = {0, 1, 2, 9, 9, 3, 4};
  const gf::View everyOther(reinterpret_cast<Pair*>(&parts[1]), {2}, {2});
  const gf::Function function = compile("def f(z, c, n):\n    z *= c\n    return z[::-1] + n");
  const gf::Value turn = gf::clone(std::complex<double>(0, 1), gridfuse_cpu());
  EXPECT_EQ(function(everyOther, turn, 10).toVector<Pair>(), (std::vector<Pair>{{6, 3}, {8, 1}}));
  EXPECT_THAT(parts, testing::ElementsAre(0, -2, 1, 9, 9, -4, 3));
}

TEST_P(Calls, ArgumentsAndResultsNest) {
  const gf::Function function = compile(R"(
def f(pair, unused, mode="add", k=1):
    a, n = pair
    return [a + n if mode == "add" else a * n, None], len(a) * k
)");
  const gf::View view = vectorView(x);
  const gridfuse_value pair[] = {view.get(), gridfuse_int(10)};
  const gridfuse_value arguments[] = {gridfuse_tuple(pair, 2), gridfuse_none(), gf::keyword("k", 3),
                                      gf::keyword("mode", "times")};
  gridfuse_value results[3];
  gf::check(gridfuse_call(function.get(), arguments, 4, results, 2, nullptr));
  gf::Value list(results[0]);
  EXPECT_EQ(list->kind, GRIDFUSE_LIST);
  EXPECT_EQ(list.take(0).toVector<float>(), (Floats{10, 20, 30, 40}));
  EXPECT_EQ(list.take(1)->kind, GRIDFUSE_NONE);
  EXPECT_EQ(*gf::Value(results[1]).data<std::int64_t>(), 12);
  EXPECT_EQ(function(arguments[0], 0).take(0).take(0).toVector<float>()[0], 11);
  EXPECT_EQ(gridfuse_call(function.get(), arguments, 4, results, 3, nullptr), GRIDFUSE_CALL_ERROR);
  EXPECT_EQ(results[0].kind, GRIDFUSE_NONE);
}

TEST_P(Calls, WritesAreRefusedOnlyWhereTheyOverlap) {
  const gf::Function add = compile("def f(a, b):\n    a += b\n");
  const gf::View even(&x[0], {2}, {2});
  add(even, gf::View(&x[1], {2}, {2}));
  EXPECT_EQ(x, (Floats{3, 2, 7, 4}));
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "'a', which overlaps the argument 'b'",
                    [&] { add(even, gf::View(&x[2], {2})); }));
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "overlaps itself",
                    [&] { add(gf::View(&x[0], {2}, {0}), gf::View(&x[2], {2})); }));
  EXPECT_EQ(x, (Floats{3, 2, 7, 4}));
}

TEST_P(Calls, OutMayBeAShiftedViewOfAnArgument) {
  Floats line(1001);
  for (std::size_t k = 0; k < line.size(); ++k) line[k] = static_cast<float>(k);
  const gf::View front(&line[0], {1000});
  const gf::View back(&line[1], {1000});
  const gridfuse_value out = back.get();
  compile("def f(x): return x + x[::-1]").call({front.get()}, {.out = &out, .out_count = 1});
  EXPECT_EQ(std::ranges::count(line, 999), 1000);
}

TEST_P(Calls, ShapesComeBeforeData) {
  const gf::Function function = compile("def f(x, n: int): return zeros((len(x) - 1, n), u8)");
  const gf::View described(static_cast<float*>(nullptr), {7});
  const gf::Value result = function.resultShapes({described.get(), gridfuse_int(1L << 40)});
  EXPECT_THAT(result.shape(), testing::ElementsAre(6, 1L << 40));
  EXPECT_EQ(result->type, GRIDFUSE_U8);
}

TEST_P(Calls, BackwardPassesDeriveAgain) {
  const gf::Function function = compile("def f(x, k, w): return x ** 3 * w * k, argmax(x)");
  Floats w{1, 1, 2, 2};
  Floats seed{1, 0, 1, -1};
  const gf::View views[] = {vectorView(x), vectorView(w), vectorView(seed)};
  const gridfuse_value seeds[] = {views[2].get(), gridfuse_none()};
  gf::Function::Arguments arguments{views[0].get(), gf::keyword("w", views[1]), gf::keyword("k", 2),
                                    gridfuse_tuple(seeds, 2)};
  const gf::Function first = function.backward({1, 0});
  gf::Value gradients = first.call(arguments);
  EXPECT_EQ(gradients.take(0).toVector<float>(), (Floats{2, 0, 54, -128}));
  EXPECT_EQ(gradients.take(1).toVector<float>(), (Floats{6, 0, 108, -192}));

  const gridfuse_value again[] = {gridfuse_none(), views[1].get()};
  arguments.push_back(gridfuse_tuple(again, 2));
  gradients = first.backward({0, 2}).call(arguments);
  EXPECT_EQ(gradients.take(0).toVector<float>(), (Floats{12, 0, 144, -192}));
  EXPECT_EQ(gradients.take(1).toVector<float>(), (Floats{6, 24, 216, 384}));

  const gf::View few(seed.data(), {3});
  const gridfuse_value wrong[] = {few.get(), gridfuse_none()};
  arguments.resize(3);
  arguments.push_back(gridfuse_tuple(wrong, 2));
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "must be f32[4]", [&] { first.call(arguments); }));
}

TEST_P(Calls, BackwardWithNoSeedsGivesZerosAndWritesNothing) {
  const gf::Function backward = compile("def f(x):\n    x *= x\n    return x\n").backward({0});
  Floats ones(4, 1);
  const gf::View view = vectorView(ones);
  gridfuse_value seed = view.get();
  const auto gradient = [&] {
    return backward(vectorView(x), gridfuse_tuple(&seed, 1)).take(0).toVector<float>();
  };
  EXPECT_EQ(gradient(), (Floats{2, 4, 6, 8}));
  seed = gridfuse_none();
  EXPECT_EQ(gradient(), Floats(4));
  EXPECT_EQ(x, (Floats{1, 2, 3, 4}));
}

TEST_P(Calls, SubnormalsSurviveAnotherLibrarysFloatMode) {
  Floats tiny{0x1p-130F};
  const unsigned before = _mm_getcsr();
  _mm_setcsr(before | _MM_FLUSH_ZERO_ON | 0x40);
  const gf::Value result = compile("def f(x): return x / 2")(vectorView(tiny));
  const bool kept = _MM_GET_FLUSH_ZERO_MODE() == _MM_FLUSH_ZERO_ON;
  _mm_setcsr(before);
  EXPECT_TRUE(kept);
  EXPECT_EQ(result.toVector<float>()[0], 0x1p-131F);
}

TEST_P(Calls, ALongProgramCompilesOnATinyStack) {
  std::string text = "def f(x):\n";
  for (int line = 0; line < 500; ++line) text += "    x = abs(x) + 1\n";
  std::function<void()> work = [&] {
    EXPECT_EQ(compile(text + "    return x\n")(vectorView(x)).toVector<float>()[0], 501);
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 << 10);
  pthread_t thread{};
  const auto start = [](void* task) -> void* {
    (*static_cast<std::function<void()>*>(task))();
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &work), 0);
  pthread_join(thread, nullptr);
}

class Compiled : public Calls {};
INSTANTIATE_TEST_SUITE_P(On, Compiled, testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

TEST_P(Compiled, OnlyBroadcastingNeedsAnotherVersion) {
  const gf::Function add = compile("def f(a, b): return a + b");
  Floats ones(300, 1);
  const auto call = [&](std::int64_t a, std::int64_t b) {
    EXPECT_EQ(add(gf::View(ones.data(), {a}), gf::View(ones.data(), {b})).toVector<float>(),
              Floats(a, 2));
  };
  EXPECT_EQ(compilesIn([&] { call(1, 1), call(5, 5), call(0, 0), call(300, 300); }), 1);
  EXPECT_EQ(compilesIn([&] { call(5, 1), call(9, 1), call(9, 9); }), 1);
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "broadcast", [&] { call(5, 4); }));
}

TEST_F(Jit, AStrideOfOver2To31ElementsGetsItsOwnVersion) {
  constexpr std::int64_t kFar = 3L << 30;
  auto* bytes =
      static_cast<std::uint8_t*>(mmap(nullptr, kFar + 1, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_NE(bytes, MAP_FAILED);
  bytes[2] = 5;
  bytes[kFar] = 7;
  const gf::Function next = compile("def f(x): return x + 1");
  const gf::Function packaged = compile(next.emit({gf::View(bytes, {2}).get()}, "package"));
  const auto check = [&](const gf::Function& function) {
    return compilesIn([&] {
      EXPECT_EQ(function(gf::View(bytes, {2}, {2})).toVector<std::uint8_t>()[1], 6);
      EXPECT_EQ(function(gf::View(bytes, {2}, {kFar})).toVector<std::uint8_t>()[1], 8);
    });
  };
  EXPECT_EQ(check(next), 2);
  EXPECT_EQ(check(packaged), 0);
  munmap(bytes, kFar + 1);
}

TEST_P(Compiled, EightThreadsShareOneCompile) {
  const gf::Function total = compile("def f(x, k: int): return sum(x * k)");
  Floats ones(std::string_view(GetParam()) == "cpu" ? 300'000 : 300, 1);
  EXPECT_EQ(compilesIn([&] {
              std::vector<std::jthread> threads;
              for (int k = 0; k < 8; ++k) {
                threads.emplace_back([&, k] {
                  for (std::int64_t size = std::ssize(ones); size > 0; size = size * 3 / 4) {
                    const gf::Value result = total(gf::View(ones.data(), {size}), k);
                    EXPECT_EQ(*result.data<float>(), static_cast<float>(size * k));
                  }
                });
              }
            }),
            1);
}

TEST_P(Compiled, TooMuchMemoryIsAnErrorAndTheNextCallWorks) {
  const long live = standInLiveAllocations();
  for (const char* text : {"def f(n: int): return ones((n, n))",
                           "def f(n: int): return cumsum(ones((n, n)), axis=0)[::-1].T[0, 0]"}) {
    const gf::Function function = compile(text);
    for (const std::int64_t n : {1L << 22, 1L << 31, 1L << 32, 1L << 45}) {
      EXPECT_TRUE(fails(GRIDFUSE_MEMORY_ERROR, "out of memory", [&] { function(n); })) << text << n;
    }
    EXPECT_GE(*function(3).data<double>(), 1);
  }
  EXPECT_EQ(standInLiveAllocations(), live);
}

TEST_P(Compiled, ALongLoopReportsProgressAndStops) {
  const gf::Function relax = compile(R"(
def f(x, steps: int):
    for _ in range(steps):
        x = x - mean(x) / 2
    return x
)");
  static constexpr std::int64_t kForever = 1L << 40;
  gridfuse_callbacks callbacks{};
  callbacks.progress = [](void*, int64_t done, int64_t total) {
    EXPECT_GT(done, 0);
    EXPECT_GT(total, kForever / 1000);
    return 1;
  };
  Floats values(3000);
  EXPECT_TRUE(fails(GRIDFUSE_INTERRUPTED, "interrupted", [&] {
    relax.call({vectorView(values).get(), gridfuse_int(kForever)}, {.callbacks = &callbacks});
  }));
  EXPECT_EQ(relax(vectorView(x), 1).toVector<float>()[0], -0.25);
}

TEST_F(Jit, OneLongLaunchStops) {
  const gf::Function pairs = compile("def f(x): return sum(sin(x[:, None] - x), axis=1)");
  gridfuse_callbacks callbacks{};
  callbacks.progress = [](void*, int64_t done, int64_t total) { return done < total ? 1 : 0; };
  Floats many(1 << 16);
  EXPECT_TRUE(fails(GRIDFUSE_INTERRUPTED, "interrupted",
                    [&] { pairs.call({vectorView(many).get()}, {.callbacks = &callbacks}); }));
  many.resize(1000);
  EXPECT_EQ(pairs(vectorView(many)).toVector<float>(), many);
}

TEST_F(Jit, AGraphKeepsItsTablesAfterTheirProgramIsGone) {
  constexpr const char* kText = R"(
TABLE = array([k * k % 7 for k in tuple(range(256))], f32)
def f(x): return TABLE[x.astype(u8)]
)";
  const gf::Value input = gf::clone(vectorView(x), gridfuse_cuda(0));
  const auto unloadDropped = [&] { compile("def f(x): return -x")(input); };
  unloadDropped();
  const long live = standInLiveAllocations();
  compile(kText)(input);
  unloadDropped();
  EXPECT_EQ(standInLiveAllocations(), live);

  // The first call, which uploads the table, is itself captured.
  const Stream stream;
  stream.beginCapture();
  const gf::Value result = compile(kText).call({input.get()}, stream.options);
  EXPECT_EQ(stream.endCapture(), CUDA_SUCCESS);
  EXPECT_EQ(result.toVector<float>(), (Floats{1, 4, 2, 2}));
  unloadDropped();
  EXPECT_EQ(standInLiveAllocations(), live + 2);
}

TEST_F(Jit, AWarmGpuCallAtANewSizeOnlyLaunches) {
  const gf::Function function = compile("def f(x): return 2 * x");
  const gf::Value memory = gf::clone(vectorView(x), gridfuse_cuda(0));
  const auto callsAt = [&](std::int64_t size) {
    const gf::View in(memory.data<float>() + 2, {size}, {}, gridfuse_cuda(0));
    const gf::View out(memory.data<float>(), {size}, {}, gridfuse_cuda(0));
    const gridfuse_value result = out.get();
    const long before = standInCalls();
    function.call({in.get()}, {.out = &result, .out_count = 1});
    return standInCalls() - before;
  };
  callsAt(2);
  // The other three look for the context, push it and pop it.
  EXPECT_EQ(callsAt(1), 4);
}

TEST_P(Compiled, ACallFromACallbackLeavesTheOuterOneAlone) {
  struct Nested {
    gf::Function function;
    Floats result = Floats(4), inner;
  } nested{compile("def f(x, k: int): return x[::-1] * k")};
  gridfuse_callbacks callbacks{.context = &nested};
  callbacks.allocate_result = [](void* context, size_t, gridfuse_value* array) {
    Nested& self = *static_cast<Nested*>(context);
    Floats pair{5, 6};
    self.inner = self.function(vectorView(pair), 10).toVector<float>();
    array->data = self.result.data();
    return 0;
  };
  for (const float k : {2, 2, 3}) {
    nested.function.call({vectorView(x).get(), gf::argument(static_cast<int>(k))},
                         {.callbacks = &callbacks});
    EXPECT_EQ(nested.result, (Floats{4 * k, 3 * k, 2 * k, k}));
    EXPECT_EQ(nested.inner, (Floats{60, 50}));
  }
}

TEST_P(Compiled, SixHundredArraysAndAnIndexError) {
  const gf::Function function = compile("def f(arrays, index): return sum(arrays)[index]");
  const gf::View view = vectorView(x);
  const std::vector arrays(600, view.get());
  std::int64_t index = 2;
  const auto call = [&] {
    return function(gridfuse_list(arrays.data(), arrays.size()), gf::View(&index, {1}));
  };
  EXPECT_EQ(call().toVector<float>(), Floats{1800});
  index = 4;
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "index 4", call));
}

}  // namespace
}  // namespace gridfuse::test
