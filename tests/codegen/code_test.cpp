// What the generated code looks like, and how it is loaded.

#include <gmock/gmock.h>

#include "codegen/codegen.hpp"
#include "runtime/host/host_code.hpp"
#include "tests/codegen/harness.hpp"

namespace gridfuse::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

/// `out[i] = op(in[i + 3])` where `i < n`.
TestKernel maskedMap(const Machine& machine, int lanes, Op op) {
  TestKernel test(machine, lanes);
  const Expr first = test.kernel.group * i32(lanes);
  const Expr mask = lt(first + lane(lanes), test.number(Scalar::ofInt(Type::I32, 5)));
  Access from = test.across(test.input(Type::F32, {}), first, 1, mask);
  from.offset = from.offset + i32(3);
  test.add(Store{test.across(test.array(Type::F32, {}), first, 1, mask), apply(op, {read(from)})});
  return test;
}

TEST(Code, MaskedGpuAccessesArePredicatedAndKeepTheirConstant) {
  const Arena arena;
  const std::string ptx = maskedMap(kHopper, 128, Op::Sqrt).dump("ptx");
  EXPECT_THAT(ptx, testing::ContainsRegex(R"(@%p[0-9]+ ld\.global\.nc\.b32 .*\+12\])"));
  EXPECT_THAT(ptx, HasSubstr("sqrt.rn.f32"));
  EXPECT_THAT(ptx, HasSubstr(".maxntid 128"));
  EXPECT_THAT(ptx, Not(HasSubstr("bra")));
}

TEST(Code, EachGpuGetsTheOldestPtxThatItNeeds) {
  const Arena arena;
  const auto ptxFor = [](int capability) {
    return maskedMap({DeviceKind::Cuda, 16, capability}, 32, Op::Neg).dump("ptx");
  };
  EXPECT_THAT(ptxFor(75), HasSubstr(".version 6.3\n.target sm_75"));
  EXPECT_THAT(ptxFor(90), HasSubstr(".version 8.1\n.target sm_90"));
  EXPECT_THAT(ptxFor(990), HasSubstr(".target sm_121"));
  EXPECT_THAT([&] { ptxFor(70); }, ThrowsMessage<Error>(HasSubstr("sm_75 or later")));
}

TEST(Code, PtxNamesTheSourceLinesAndAFileNameStaysText) {
  const Arena arena;
  TestKernel test(kHopper, 1);
  const Buffer* data = test.array(Type::F64, {0});
  test.add(Store{at(data, 0), apply(Op::Cos, {read(at(data, 0))})});
  test.kernel.file = "wavé\";\ntrap;\\.expr";
  test.kernel.body[0].line = 17;
  const std::string ptx = test.dump("ptx");
  EXPECT_THAT(ptx, HasSubstr(".loc\t1 17 0"));
  EXPECT_THAT(ptx, HasSubstr(R"("wav???;?trap;?.expr")"));
  test.run();
  EXPECT_EQ(test[data][0], Scalar::ofInt(Type::F64, 1).bits);
}

TEST(Code, CommonMathsIsInlineAndFullWidth) {
  const Arena arena;
  for (const Op op : {Op::Exp, Op::Log, Op::Tanh, Op::Erf}) {
    const std::string assembly = maskedMap(kAvx512, 16, op).dump("asm");
    EXPECT_THAT(assembly, HasSubstr("%zmm"));
    EXPECT_THAT(assembly, Not(HasSubstr("call")));
  }
}

TEST(Code, ARegisterTileOfMaskedLoadsDoesNotSpill) {
  constexpr int kFilters = 3;
  constexpr int kVectors = 7;
  const Arena arena;
  TestKernel test(kAvx512, 16);
  const Buffer* image = test.input(Type::F32, {});
  const Buffer* weights = test.input(Type::F32, {});
  const Expr pitch = test.number({Type::I64, 0});
  const Expr width = test.number({Type::I32, 0});
  const Expr first = cast(Type::I64, test.kernel.group);
  Exprs sums(1UL * kFilters * kVectors, constant(Type::F32, 0));
  for (int tap = 0; tap < 9; ++tap) {
    for (int vector = 0; vector < kVectors; ++vector) {
      const int column = 16 * vector + tap % 3;
      const Expr mask = lt(test.kernel.group + lane(16) + i32(column), width);
      const Expr pixel = read(test.across(image, first + pitch * (tap / 3) + column, 1, mask));
      for (int filter = 0; filter < kFilters; ++filter) {
        Expr& sum = sums[filter * kVectors + vector];
        sum = apply(Op::Fma, {pixel, read(at(weights, first + tap * kFilters + filter)), sum});
        test.add(Let{{}, sum});
      }
    }
  }
  const Buffer* result = test.array(Type::F32, {});
  for (std::size_t i = 0; i < sums.size(); ++i)
    test.add(Store{test.across(result, 16 * i), sums[i]});
  EXPECT_THAT(test.dump("asm"), Not(testing::ContainsRegex("%zmm[0-9]+, -?[0-9]*\\(%rsp\\)")));
}

TEST(Code, AFatalErrorInLlvmIsAnErrorAndTheNextKernelCompiles) {
  const Arena arena;
  Kernel kernel = maskedMap(kHopper, 32, Op::Exp).kernel;
  kernel.name = "not an identifier";
  EXPECT_THAT([&] { generateCode({kernel, kernel, kernel}, kHopper, {}, 3); },
              ThrowsMessage<Error>(HasSubstr("LLVM failed")));
  kernel.name = "fine";
  EXPECT_THAT(generateCode({kernel}, kHopper, {}).at(0).image, HasSubstr(".entry fine"));
}

TEST(Code, TheLoaderRefusesDamagedCode) {
  const Arena arena;
  const KernelCode good = generateCode({maskedMap(kPlain, 4, Op::Tan).kernel}, kPlain, {}).at(0);
  ASSERT_EQ(good.imports.size(), 1);
  KernelCode code = good;
  const auto load = [&] { const HostCode loaded(code); };
  code.imports[0].name = "unheard_of";
  EXPECT_THAT(load, ThrowsMessage<Error>(HasSubstr("unheard_of")));
  code = good;
  code.imports[0].offset = std::ssize(code.image) - 7;
  EXPECT_THAT(load, ThrowsMessage<Error>(HasSubstr("damaged")));
  code = good;
  code.entry = -1;
  EXPECT_THAT(load, ThrowsMessage<Error>(HasSubstr("damaged")));
}

}  // namespace
}  // namespace gridfuse::test
