#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <set>

#include "gridfuse/detail/dlpack.h"
#include "runtime/arrays/overlap.hpp"
#include "tests/runtime/support.hpp"
#include "tests/stand_in/stand_in.h"

namespace gridfuse::test {
namespace {

constexpr std::int64_t kArena = 4096;

/// A view with any strides, about the middle of `kArena` bytes.
struct RandomView {
  RandomView(std::mt19937& random, gridfuse_type type, std::vector<std::int64_t> shape)
      : type(type), sizes(std::move(shape)) {
    const auto bytes = static_cast<std::int64_t>(gridfuse_type_bytes(type));
    offsets = {kArena / 2 + bytes * static_cast<std::int64_t>(random() % 16)};
    for (const std::int64_t size : sizes) {
      strides.push_back(static_cast<std::int64_t>(random() % 25) - 12);
      std::vector<std::int64_t> more;
      for (const std::int64_t offset : offsets) {
        for (std::int64_t k = 0; k < size; ++k) more.push_back(offset + k * strides.back() * bytes);
      }
      offsets = more;
    }
  }

  [[nodiscard]] gridfuse_value in(const gridfuse_value& arena) const {
    return gridfuse_array(static_cast<char*>(arena.data) + (offsets.empty() ? 0 : offsets[0]), type,
                          static_cast<int>(sizes.size()), sizes.data(), strides.data(),
                          arena.device);
  }
  [[nodiscard]] std::set<std::int64_t> bytes() const {
    std::set<std::int64_t> all;
    for (const std::int64_t offset : offsets) {
      for (int k = 0; k < static_cast<int>(gridfuse_type_bytes(type)); ++k) all.insert(offset + k);
    }
    return all;
  }
  [[nodiscard]] bool repeats() const {
    return bytes().size() != offsets.size() * gridfuse_type_bytes(type);
  }

  gridfuse_type type;
  std::vector<std::int64_t> sizes, strides;
  std::vector<std::int64_t> offsets;  ///< of each element, in row-major order
};

std::vector<std::int64_t> randomShape(std::mt19937& random) {
  std::vector<std::int64_t> shape(random() % 4);
  for (std::int64_t& size : shape) size = random() % 16 == 0 ? 0 : 1 + random() % 4;
  return shape;
}

gridfuse_type randomType(std::mt19937& random) {
  return static_cast<gridfuse_type>(GRIDFUSE_U8 + random() % 4);
}

TEST(Overlap, AgreesWithBruteForce) {
  std::mt19937 random(1);
  std::vector<std::uint8_t> memory(kArena);
  const gf::View arena(memory.data(), {kArena});
  for (int trial = 0; trial < 20'000; ++trial) {
    const RandomView a(random, randomType(random), randomShape(random));
    const RandomView b(random, randomType(random), randomShape(random));
    Workspace workspace;
    const Array first = Array::of(a.in(arena.get()), workspace);
    const Array second = Array::of(b.in(arena.get()), workspace);
    const std::set<std::int64_t> bytes = a.bytes();
    const bool shares = std::ranges::any_of(b.bytes(), [&](auto at) { return bytes.contains(at); });
    ASSERT_EQ(overlap(first, second), shares) << trial;
    ASSERT_EQ(overlapsItself(first), a.repeats()) << trial;
  }
}

TEST(Overlap, SettlesLargeInterleavedViews) {
  const std::int64_t sizes[] = {20'000, 20'000, 10'000};
  const std::int64_t strides[] = {400'000'000, 20'000, 2};
  const auto at = [&](Bits address) {
    return Array::of(gridfuse_array(pointerTo(address), GRIDFUSE_F32, 3, sizes, strides, {}));
  };
  EXPECT_FALSE(overlap(at(64), at(68)));
  EXPECT_TRUE(overlap(at(64), at(72)));
}

TEST(Copy, TakesAnyStridesBetweenAnyDevices) {
  std::mt19937 random(2);
  std::vector<std::uint8_t> before(kArena);
  std::ranges::generate(before, random);
  const gf::View start(before.data(), {kArena});
  for (int trial = 0; trial < 1500; ++trial) {
    const RandomView to(random, randomType(random), randomShape(random));
    const RandomView from(random, to.type, to.sizes);
    const auto device = [&] { return random() % 2 == 0 ? gridfuse_cpu() : gridfuse_cuda(0); };
    const gf::Value target = gf::clone(start, device());
    const gf::Value other = gf::clone(start, device());
    const gridfuse_value toView = to.in(target.get());
    const gridfuse_value fromView = from.in(trial % 4 == 0 ? target.get() : other.get());
    ASSERT_EQ(gridfuse_copy(&toView, &fromView, nullptr),
              to.repeats() ? GRIDFUSE_CALL_ERROR : GRIDFUSE_OK)
        << gridfuse_last_error();
    std::vector<std::uint8_t> expected = before;
    for (std::size_t k = 0; k < to.offsets.size() && !to.repeats(); ++k) {
      std::memcpy(&expected[to.offsets[k]], &before[from.offsets[k]], gridfuse_type_bytes(to.type));
    }
    ASSERT_EQ(target.toVector<std::uint8_t>(), expected) << trial;
  }
}

TEST(Values, CloneKeepsStructureKeywordsAndStrideOrder) {
  Floats data{0, 1, 2, 3, 4, 5};
  const gf::View transposed(data.data(), {3, 2}, {1, 3});
  const gridfuse_value items[] = {gf::keyword("weights", transposed), gridfuse_int(7),
                                  gf::keyword("mode", "edge")};
  const long live = standInLiveAllocations();
  gf::Value clone = gf::clone(gridfuse_list(items, 3), gridfuse_cuda(0));
  ASSERT_EQ(clone->count, 3);
  EXPECT_STREQ(clone->as.items[0].keyword, "weights");
  EXPECT_STREQ(clone->as.items[2].keyword, "mode");
  EXPECT_EQ(clone->as.items[1].as.integer, 7);
  EXPECT_EQ(clone.take(2).text(), "edge");
  gf::Value weights = clone.take(0);
  clone.reset();
  EXPECT_EQ(weights->strides[0], 1);
  EXPECT_EQ(weights.toVector<float>(), (Floats{0, 3, 1, 4, 2, 5}));
  weights.reset();
  EXPECT_EQ(standInLiveAllocations(), live);
}

TEST(Values, ImpossibleArraysAreRefused) {
  const auto allocate = [](std::vector<std::int64_t> shape, gridfuse_device device = {}) {
    return [=] {
      gf::Value array;
      gf::check(gridfuse_allocate(GRIDFUSE_F64, static_cast<int>(shape.size()), shape.data(),
                                  device, nullptr, array.reset()));
    };
  };
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "negative", allocate({3, -1})));
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "rank 32", allocate(std::vector<std::int64_t>(33, 1))));
  EXPECT_TRUE(fails(GRIDFUSE_MEMORY_ERROR, "2**63", allocate({1L << 32, 1L << 32})));
  EXPECT_TRUE(fails(GRIDFUSE_MEMORY_ERROR, "host", allocate({1L << 50})));
  EXPECT_TRUE(fails(GRIDFUSE_MEMORY_ERROR, "GPU", allocate({1L << 50}, gridfuse_cuda(0))));
  EXPECT_TRUE(fails(GRIDFUSE_DEVICE_ERROR, "cuda:9", allocate({1}, gridfuse_cuda(9))));
  EXPECT_NO_THROW(allocate({1L << 40, 1L << 40, 0})());
}

TEST(DLPack, MovesOwnershipBothWays) {
  Floats data{1, 2, 3, 4, 5};
  std::int64_t size = 2;
  std::int64_t stride = 2;
  int deletions = 0;
  DLManagedTensorVersioned given{
      {1, 1},
      &deletions,
      [](auto* self) { ++*static_cast<int*>(self->manager_ctx); },
      DLPACK_FLAG_BITMASK_READ_ONLY,
      {data.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, &stride, 4}};
  gf::Value array;
  gf::check(gridfuse_from_dlpack(&given, array.reset()));
  EXPECT_EQ(array.toVector<float>(), (Floats{2, 4}));

  DLManagedTensor* legacy = nullptr;
  EXPECT_EQ(gridfuse_to_legacy_dlpack(&array.edit(), &legacy), GRIDFUSE_CALL_ERROR);
  DLManagedTensorVersioned* taken = nullptr;
  gf::check(gridfuse_to_dlpack(&array.edit(), &taken));
  EXPECT_EQ(array->kind, GRIDFUSE_NONE);
  EXPECT_EQ(taken->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  EXPECT_EQ(taken->dl_tensor.data, &data[1]);
  EXPECT_EQ(deletions, 0);
  taken->deleter(taken);
  EXPECT_EQ(deletions, 1);

  given.dl_tensor.dtype.lanes = 4;
  EXPECT_EQ(gridfuse_from_dlpack(&given, array.reset()), GRIDFUSE_CALL_ERROR);
  EXPECT_EQ(deletions, 1);
}

TEST(DLPack, KeepsEveryType) {
  for (int type = GRIDFUSE_BOOL; type <= GRIDFUSE_C128; ++type) {
    gf::Value array;
    gf::check(gridfuse_allocate(static_cast<gridfuse_type>(type), 0, nullptr, gridfuse_cuda(0),
                                nullptr, array.reset()));
    DLManagedTensor* tensor = nullptr;
    gf::check(gridfuse_to_legacy_dlpack(&array.edit(), &tensor));
    gf::check(gridfuse_from_legacy_dlpack(tensor, array.reset()));
    EXPECT_EQ(array->type, type);
    EXPECT_EQ(array->device.kind, GRIDFUSE_CUDA);
  }
}

}  // namespace
}  // namespace gridfuse::test
