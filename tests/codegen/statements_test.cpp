#include <algorithm>

#include "codegen/codegen.hpp"
#include "tests/codegen/harness.hpp"

namespace gridfuse::test {
namespace {

using Statements = MachineTest;
GRIDFUSE_ON_ALL(Statements);

TEST_P(Statements, LoopsBranchesAndOwnedBuffers) {
  const int lanes = usualLanes();
  TestKernel test(GetParam(), lanes);
  const Buffer* sums = test.local(Place::Owned, Type::I64, 2);
  const Buffer* turns = test.local(Place::Owned, Type::I64, 1, false);
  const Buffer* result = test.array(Type::I64, Elements(3L * lanes));
  const Expr i = symbol(Type::I64, "i");
  const Expr square = symbol(Type::I64, "square");
  const Expr position = cast(Type::I64, lane(lanes));
  for (const Access& each : {at(sums, 0), at(sums, 1), at(turns, 0)}) test.add(Store{each, 0});
  test.add(For{i,
               2,
               cast(Type::I64, test.kernel.group) * 9,
               3,
               {Let{square, i * i}, Break{lt(150, square)},
                If{eq(mod(i, 2), 0),
                   {Store{at(sums, 0), square + position, Store::Mode::Add}},
                   {Store{at(sums, 1, lt(position, 2)), i}}},
                Store{at(turns, 0), read(at(turns, 0), 1) + 1}}});
  test.add(Store{test.own(result), read(at(sums, 0), 2) + read(at(sums, 1), 2) * 1000 +
                                       read(at(turns, 0), 2) * 100'000});
  test.run(3);

  Elements expected(lanes);  // Group 0 has no turn, group 1 has 2, 5 and 8, and group 2 also 11.
  for (int lane = 0; lane < lanes; ++lane)
    expected.push_back(300'068 + 2 * lane + (lane < 2 ? 5000 : 0));
  for (int lane = 0; lane < lanes; ++lane)
    expected.push_back(400'068 + 2 * lane + (lane < 2 ? 11'000 : 0));
  EXPECT_EQ(test[result], expected);
}

TEST_P(Statements, AValueFromABranchIsComputedAgainAfterIt) {
  TestKernel test(GetParam(), 1);
  const Expr n = test.number(Scalar::ofInt(Type::I64, 7));
  const Buffer* result = test.array(Type::I64, {0, 0});
  test.add(If{lt(n, 0), {Store{at(result, 0), n * n}}, {}});
  test.add(Store{at(result, 1), n * n});
  test.run();
  EXPECT_EQ(test[result], (Elements{0, 49}));
}

TEST_P(Statements, ParametersOfEveryTypeAndNumber) {
  for (const int count :
       {kRealTypeCount, KernelCode::kMaxDirectParameters - 1, KernelCode::kMaxDirectParameters}) {
    TestKernel test(GetParam(), 1);
    const Buffer* result = test.array(Type::F64, Elements(count));
    Elements expected;
    for (int i = 0; i < count; ++i) {
      const Scalar value = Scalar::ofInt(static_cast<Type>(i % kRealTypeCount), -i - 1);
      test.add(Store{at(result, i), cast(Type::F64, test.number(value))});
      expected.push_back(Scalar::ofFloat(Type::F64, value.asFloat()).bits);
    }
    test.run();
    EXPECT_EQ(test[result], expected);
  }
}

void checkCombine(const Machine& machine, int lanes, int width, Op op) {
  TestKernel test(machine, lanes);
  const Expr turn = symbol(Type::I32, "turn");
  Combine combine{op, width};
  Block stores;
  std::vector<std::pair<const Buffer*, Elements>> expectations;
  for (const Type type : {Type::Bool, Type::I8, Type::U32, Type::I64, Type::F32, Type::F64}) {
    if (type == Type::Bool && (op == Op::Add || op == Op::Mul)) continue;
    // Small enough that every order gives the same floats.
    Elements values(2L * lanes, Scalar::ofInt(type, 1).bits);
    for (int i = 0; i < 2 * lanes; i += 1 + i / 3) values[i] = Scalar::ofInt(type, i % 5 - 2).bits;
    Elements expected;
    for (int first = 0; first < 2 * lanes; first += width) {
      Bits total = values[first];
      for (int i = 1; i < width; ++i) total = evaluate(op, type, type, total, values[first + i]);
      expected.insert(expected.end(), width, total);
    }
    const Buffer* result = test.array(type, values);
    combine.symbols.push_back(symbol(type, "total", {}, machine.isGpu()));
    combine.values.push_back(read(test.across(test.input(type, values), turn * i32(lanes))));
    stores.emplace_back(Store{test.across(result, turn * i32(lanes)), combine.symbols.back()});
    expectations.emplace_back(result, expected);
  }
  stores.insert(stores.begin(), combine);
  test.add(For{turn, i32(0), i32(2), i32(1), stores});
  test.run();
  for (const auto& [buffer, expected] : expectations) {
    EXPECT_EQ(test[buffer], expected) << infoOf(op).spelling << " of " << width << " in " << lanes
                                      << " lanes of " << nameOf(buffer->type);
  }
}

TEST_P(Statements, CombineInALoop) {
  using Shapes = std::vector<std::pair<int, int>>;
  const Shapes shapes = isGpu() ? Shapes{{1, 1}, {24, 8}, {64, 32}, {192, 64}, {1024, 1024}}
                                : Shapes{{1, 1}, {2, 2}, {16, 16}};
  for (const auto& [lanes, width] : shapes) {
    for (const Op op : {Op::Add, Op::Mul, Op::Min, Op::Max})
      checkCombine(GetParam(), lanes, width, op);
  }
}

TEST_P(Statements, TheLastGroupToArriveSeesAllStores) {
  constexpr int kGroups = 5;
  const int lanes = usualLanes();
  TestKernel test(GetParam(), lanes);
  Buffer* partial = test.array(Type::I32, Elements(1L * kGroups * lanes));
  partial->coherent = true;
  const Buffer* counters = test.array(Type::U32, {7, 0});
  const Buffer* totals = test.array(Type::I32, Elements(lanes));
  const Expr isLast = symbol(Type::Bool, "isLast");
  const Expr group = symbol(Type::I32, "other");
  const Store addGroup{test.across(totals, i32(0)), read(test.across(partial, group * i32(lanes))),
                       Store::Mode::Add};
  test.add(Store{test.own(partial), test.kernel.group + i32(1)});
  test.add(Arrive{isLast, counters, i32(1), test.number(Scalar::ofInt(Type::I32, kGroups))});
  test.add(If{isLast, {For{group, i32(0), i32(kGroups), i32(1), {addGroup}}}, {}});
  test.run(kGroups);
  EXPECT_EQ(test[totals], Elements(lanes, 15));
  EXPECT_EQ(test[counters], (Elements{7, 0}));
}

TEST_P(Statements, OnlyTheFirstFailureIsRecorded) {
  const int lanes = usualLanes();
  TestKernel test(GetParam(), lanes);
  const Buffer* record = test.array(Type::U64, Elements(1 + Site::kMaxValues));
  const Expr culprit = test.number(Scalar::ofInt(Type::I32, 2));
  const Expr isCulprit = eq(lane(lanes), culprit);
  test.add(Fail{lt(culprit, i32(0)), record, 3, {culprit}});
  test.add(Fail{isCulprit, record, 5, {-lane(lanes), cast(Type::F32, culprit), isCulprit}});
  test.add(Fail{isCulprit, record, 8, {culprit}});
  test.run(2);
  EXPECT_EQ(test[record], (Elements{6, Scalar::ofInt(Type::I32, -2).bits,
                                    Scalar::ofInt(Type::F32, 2).bits, 1, 0}));
}

TEST_P(Statements, KernelsComeBackInOrder) {
  std::vector<Kernel> kernels;
  for (int i = 0; i < 5; ++i)
    kernels.push_back({.name = "kernel" + std::to_string(i), .lanes = 1 << i});
  std::vector<std::string> stages;
  const auto dump = [&](std::string_view stage, const std::string& text) {
    stages.emplace_back(stage);
    for (const Kernel& kernel : kernels) EXPECT_NE(text.find(kernel.name), std::string::npos);
  };
  const std::vector<KernelCode> codes = generateCode(kernels, GetParam(), {.dump = dump});
  EXPECT_TRUE(std::ranges::equal(codes, kernels, {}, &KernelCode::name, &Kernel::name));
  EXPECT_TRUE(std::ranges::equal(codes, kernels, {}, &KernelCode::lanes, &Kernel::lanes));
  EXPECT_EQ(stages, (std::vector<std::string>{"llvm", isGpu() ? "ptx" : "asm"}));
}

TEST_P(Statements, AnUnboundSymbolIsAnError) {
  TestKernel test(GetParam(), 1);
  test.add(Store{at(test.array(Type::I64, {0}), 0), symbol(Type::I64, "stray")});
  EXPECT_THROW(test.run(), Error);
}

using GpuStatements = MachineTest;
GRIDFUSE_ON_MACHINES(GpuStatements, kTuring, kHopper);

TEST_P(GpuStatements, LanesLoopByThemselves) {
  TestKernel test(GetParam(), 40);
  const Buffer* result = test.array(Type::I32, Elements(40));
  const Expr i = symbol(Type::I32, "i", {}, true);
  test.add(For{i, i32(0), lane(40), i32(1), {Store{test.own(result), i + i32(1)}}});
  test.run();
  EXPECT_EQ(test[result], counting(Type::I32, 40));
}

TEST_P(GpuStatements, AllGroupsOfACooperativeKernelWait) {
  constexpr int kGroups = 3;
  constexpr int kLanes = 64;
  TestKernel test(GetParam(), kLanes);
  test.kernel.groupCount = symbol(Type::I32, "groups");
  test.kernel.cooperative = true;
  Buffer* data = test.array(Type::I32, counting(Type::I32, 1L * kGroups * kLanes));
  data->coherent = true;
  const Buffer* counters = test.array(Type::U32, {0, 1U << 31});
  const Expr next = mod(test.kernel.group + i32(1), test.kernel.groupCount) * i32(kLanes);
  const Expr value = symbol(Type::I32, "value", {}, true);
  test.add(For{symbol(Type::I32, "turn"),
               i32(0),
               i32(kGroups),
               i32(1),
               {Let{value, read(test.across(data, next))}, Sync{counters},
                Store{test.own(data), value + i32(1)}, Sync{counters}}});
  test.run(kGroups);
  EXPECT_EQ(test[data], counting(Type::I32, 1L * kGroups * kLanes, kGroups));
  EXPECT_EQ(test[counters][0], 0);
  EXPECT_EQ(test[counters][1], 1U << 31);  // an even number of waits
}

}  // namespace
}  // namespace gridfuse::test
