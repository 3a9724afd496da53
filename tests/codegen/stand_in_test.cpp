// The stand-in driver must catch what a real GPU would get wrong.

#include "tests/stand_in/stand_in.h"

#include <cuda.h>
#include <gmock/gmock.h>

#include "tests/codegen/harness.hpp"

namespace gridfuse::test {
namespace {

class StandIn : public testing::Test {
 protected:
  /// What the driver says when it refuses to run `test`.
  std::string complaint(int groups = 1) {
    testing::internal::CaptureStderr();
    EXPECT_THROW(test.run(groups), std::runtime_error);
    return testing::internal::GetCapturedStderr();
  }

  Arena arena;
  TestKernel test{kHopper, 64};
};

using testing::HasSubstr;

TEST_F(StandIn, CatchesAStoreOneBytePastAnArray) {
  test.add(Store{test.own(test.array(Type::U8, Elements(63))), constant(Type::U8, 1)});
  EXPECT_THAT(complaint(), HasSubstr("offset 63 from one of 63 bytes"));
}

TEST_F(StandIn, CatchesAnAccessBeforeSharedMemory) {
  test.add(Store{test.across(test.local(Place::Tile, Type::I32, 64), i32(-1)), lane(64)});
  EXPECT_THAT(complaint(), HasSubstr("outside shared"));
}

TEST_F(StandIn, CatchesABarrierThatSomeThreadsSkip) {
  test.add(If{lt(lane(64), i32(32)), {Sync{}}, {}});
  EXPECT_THAT(complaint(), HasSubstr("threads that should meet"));
}

TEST_F(StandIn, ShowsAMissingBarrier) {
  const Buffer* tile = test.local(Place::Tile, Type::I32, 64);
  const Buffer* result = test.array(Type::I32, Elements(64));
  test.add(Store{test.own(tile), i32(7)});
  test.add(Store{test.own(result), read(test.across(tile, i32(63), -1))});
  test.run();
  EXPECT_NE(test[result], Elements(64, 7));
}

TEST_F(StandIn, CatchesAWriteToReadOnlyMemory) {
  const Buffer* data = test.input(Type::I32, Elements(64));
  test.add(Store{test.own(data), read(test.own(data)) + i32(1)});
  EXPECT_THAT(complaint(), HasSubstr("memory that the kernel writes"));
}

TEST_F(StandIn, CatchesAPlainLoadOfAnotherBlocksStore) {
  const Buffer* data = test.array(Type::I32, Elements(64));
  const Access same = test.across(data, i32(0));
  test.add(Store{same, read(same) + i32(1)});
  EXPECT_THAT(complaint(2), HasSubstr("what another block stored"));
}

TEST_F(StandIn, NeedsAnOptInForMuchSharedMemory) {
  test.local(Place::Tile, Type::U8, (48 << 10) + 1);
  EXPECT_THAT(complaint(), HasSubstr("opted in"));
}

TEST_F(StandIn, LimitsTheBlocksOfALaunch) {
  EXPECT_THAT(complaint(0), HasSubstr("too few or too many blocks"));
  test.kernel.groupCount = symbol(Type::I32, "groups");
  test.kernel.cooperative = true;
  EXPECT_THAT(complaint(1000), HasSubstr("cannot all run at once"));
}

TEST_F(StandIn, CatchesBlocksThatWaitForEver) {
  test.kernel.groupCount = symbol(Type::I32, "groups");
  test.kernel.cooperative = true;
  test.add(If{eq(test.kernel.group, i32(0)), {Sync{test.array(Type::U32, {0, 0})}}, {}});
  EXPECT_THAT(complaint(2), HasSubstr("for ever"));
}

TEST_F(StandIn, FailsTheChosenCallAndCountsAllocations) {
  test.run();
  const long before = standInLiveAllocations();
  CUdeviceptr address = 0;
  standInFailCall(2);
  ASSERT_EQ(cuMemAlloc(&address, 8), CUDA_SUCCESS);
  CUdeviceptr other = 0;
  EXPECT_NE(cuMemAlloc(&other, 8), CUDA_SUCCESS);
  EXPECT_EQ(standInLiveAllocations(), before + 1);
  EXPECT_EQ(cuMemFree(address), CUDA_SUCCESS);
  EXPECT_EQ(standInLiveAllocations(), before);
}

}  // namespace
}  // namespace gridfuse::test
