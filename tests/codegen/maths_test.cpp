#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <limits>
#include <numbers>
#include <random>
#include <sstream>

#include "tests/codegen/harness.hpp"

namespace gridfuse::test {
namespace {

constexpr Bits kMaxUlps = 4;

std::vector<Op> mathsOps() {
  std::vector<Op> ops;
  for (std::size_t index = 0; index < std::size(kOps); ++index) {
    if (kOps[index].rule == TypeRule::Maths) ops.push_back(static_cast<Op>(index));
  }
  return ops;
}

/// A function of one operand ignores `y`.
Elements compute(const Machine& machine, int lanes, Op op, Type type, Elements x, Elements y) {
  const std::size_t count = x.size();
  const std::size_t groups = (count + lanes - 1) / lanes;
  x.resize(groups * lanes);
  y.resize(groups * lanes);
  TestKernel test(machine, lanes);
  Exprs operands{read(test.own(test.input(type, x))), read(test.own(test.input(type, y)))};
  operands.resize(infoOf(op).arity);
  const Buffer* result = test.array(type, x);
  test.add(Store{test.own(result), apply(op, operands)});
  test.run(static_cast<int>(groups));
  return {test[result].begin(), test[result].begin() + static_cast<std::ptrdiff_t>(count)};
}

/// Signs must match, those of zeros too.
bool isClose(Type type, Bits actual, Bits expected) {
  if (std::isnan(Scalar{type, actual}.asFloat()) || std::isnan(Scalar{type, expected}.asFloat())) {
    return isSame(type, actual, expected);
  }
  return std::max(actual, expected) - std::min(actual, expected) <= kMaxUlps;
}

void expectClose(Op op, Type type, const Elements& x, const Elements& y, const Elements& actual,
                 const Elements& expected) {
  for (std::size_t i = 0; i < x.size(); ++i) {
    const auto text = [&](const Elements& values) { return Scalar{type, values[i]}.text(); };
    ASSERT_TRUE(isClose(type, actual[i], expected[i]))
        << infoOf(op).spelling << "(" << text(x) << ", " << text(y) << ") in " << nameOf(type)
        << " is " << text(actual) << ", not " << text(expected);
  }
}

/// Every pair of special values, then random ones of every size.
std::pair<Elements, Elements> samplesOf(Type type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Elements special;
  for (const double value :
       {0.0,   5e-324, 1e-45, 709.782712893384, 1e-310,  1e-40,     0.5,
        1.0,   2.0,    3.0,   std::numbers::pi, 88.7,    89.4,      103.0,
        709.7, 710.4,  1e20,  3.4e38,           1.7e308, kInfinity, std::nan("")}) {
    special.push_back(Scalar::ofFloat(type, value).bits);
    special.push_back(Scalar::ofFloat(type, -value).bits);
  }
  Elements x;
  Elements y;
  for (const Bits a : special) {
    x.insert(x.end(), special.size(), a);
    y.insert(y.end(), special.begin(), special.end());
  }
  std::mt19937_64 random(2);
  const auto sample = [&](int kind) {
    const Bits bits = random();
    if (kind == 0) return Scalar::load(type, &bits).bits;
    const double unit = std::uniform_real_distribution(-1.0, 1.0)(random);
    return Scalar::ofFloat(type, std::ldexp(unit, static_cast<int>(bits % (kind == 1 ? 4 : 20))))
        .bits;
  };
  for (int i = 0; i < 6000; ++i) {
    x.push_back(sample(i % 3));
    y.push_back(sample(i % 3));
  }
  return {x, y};
}

using Maths = MachineTest;
GRIDFUSE_ON_MACHINES(Maths, kPlain, kAvx2, kAvx512, kHopper);

TEST_P(Maths, IsCloseToLibm) {
  for (const Type type : {Type::F32, Type::F64}) {
    const auto [x, y] = samplesOf(type);
    for (const Op op : mathsOps()) {
      Elements expected;
      for (std::size_t i = 0; i < x.size(); ++i) {
        expected.push_back(evaluate(op, type, type, x[i], y[i]));
      }
      expectClose(op, type, x, y, compute(GetParam(), usualLanes(), op, type, x, y), expected);
    }
  }
}

TEST_P(Maths, IsExactWhereUsersExpectIt) {
  const std::tuple<Op, double, double> cases[] = {{Op::Exp, 0, 1},
                                                  {Op::Cos, 0, 1},
                                                  {Op::Log, 1, 0},
                                                  {Op::Erf, 10, 1},
                                                  {Op::Tanh, 30, 1},
                                                  {Op::Expm1, -50, -1},
                                                  {Op::Exp2, 5, 32},
                                                  {Op::Cbrt, 27, 3},
                                                  {Op::Sin, std::numbers::pi / 2, 1},
                                                  {Op::Cos, std::numbers::pi, -1}};
  for (const Type type : {Type::F32, Type::F64}) {
    for (const auto& [op, x, expected] : cases) {
      const Bits result = compute(GetParam(), 1, op, type, {Scalar::ofFloat(type, x).bits}, {})[0];
      EXPECT_EQ(Scalar({type, result}).asFloat(), expected) << infoOf(op).spelling;
    }
  }
}

TEST_P(Maths, LogarithmsOfWholePowersAreExact) {
  for (const Type type : {Type::F32, Type::F64}) {
    for (const auto& [logarithm, base, count] :
         {std::tuple{Op::Log2, 2, 60}, {Op::Log10, 10, 11}}) {
      const Elements exponents = counting(type, count);
      Elements powers;
      for (int i = 0; i < count; ++i)
        powers.push_back(Scalar::ofFloat(type, std::pow(base, i)).bits);
      EXPECT_EQ(compute(GetParam(), usualLanes(), logarithm, type, powers, {}), exponents);
    }
  }
}

/// The inputs and outputs of one type in a file of NumPy's, whose rows are `type,input,output,…`.
std::pair<Elements, Elements> readValidationSet(const std::filesystem::path& path, Type type) {
  const std::string prefix = type == Type::F32 ? "np.float32," : "np.float64,";
  std::pair<Elements, Elements> columns;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(prefix)) continue;
    std::istringstream row(line.substr(prefix.size()));
    char comma = 0;
    row >> std::hex >> columns.first.emplace_back() >> comma >> columns.second.emplace_back();
  }
  return columns;
}

TEST_P(Maths, PassesNumpysValidationSets) {
  const char* data = std::getenv("GRIDFUSE_TEST_DATA");
  const auto folder = std::filesystem::path(data != nullptr ? data : GRIDFUSE_TEST_DATA) / "umath";
  if (!exists(folder)) GTEST_SKIP() << "no folder " << folder;
  std::size_t checked = 0;
  for (const Op op : mathsOps()) {
    std::string name(infoOf(op).spelling);
    if (name.starts_with('a')) name.insert(1, "rc");
    for (const Type type : {Type::F32, Type::F64}) {
      const auto [x, expected] =
          readValidationSet(folder / ("umath-validation-set-" + name + ".csv"), type);
      if (x.empty()) continue;
      expectClose(op, type, x, x, compute(GetParam(), usualLanes(), op, type, x, x), expected);
      checked += x.size();
    }
  }
  EXPECT_GT(checked, 10'000);
}

using HostMaths = MachineTest;
GRIDFUSE_ON_CPUS(HostMaths);

TEST_P(HostMaths, NoSineIsAboveOne) {
  for (const Type type : {Type::F32, Type::F64}) {
    Elements x;
    for (int i = 0; i < 20'000; ++i) {
      x.push_back(Scalar::ofFloat(type, i % 4 * std::numbers::pi / 2 + i * 1e-8).bits);
    }
    for (const Op op : {Op::Sin, Op::Cos}) {
      EXPECT_TRUE(std::ranges::all_of(
          compute(GetParam(), usualLanes(), op, type, x, {}),
          [&](Bits bits) { return std::abs(Scalar{type, bits}.asFloat()) <= 1; }));
    }
  }
}

TEST_P(HostMaths, WholePowersAndRootsAreExact) {
  for (const Type type : {Type::F32, Type::F64}) {
    const auto bitsOf = [&](double value) { return Scalar::ofFloat(type, value).bits; };
    Elements bases;
    Elements exponents;
    Elements powers;
    Elements cubes;
    for (int base = 2; base < 256; ++base) {
      for (int exponent = 0; std::pow(base, exponent) < (type == Type::F32 ? 0x1p24 : 0x1p53);
           ++exponent) {
        bases.push_back(bitsOf(base));
        exponents.push_back(bitsOf(exponent));
        powers.push_back(bitsOf(std::pow(base, exponent)));
        cubes.push_back(bitsOf(base * base * base));
      }
    }
    EXPECT_EQ(compute(GetParam(), usualLanes(), Op::Pow, type, bases, exponents), powers);
    EXPECT_EQ(compute(GetParam(), usualLanes(), Op::Cbrt, type, cubes, {}), bases);
  }
}

TEST_P(HostMaths, LargePowersAreClose) {
  std::mt19937_64 random(3);
  std::uniform_real_distribution unit(-1.0, 1.0);
  for (const Type type : {Type::F32, Type::F64}) {
    Elements x;
    Elements y;
    Elements expected;
    for (int i = 0; i < 20'000; ++i) {
      const Scalar base = Scalar::ofFloat(type, std::exp(std::ldexp(unit(random), 3 - i % 24)));
      const double logarithm = unit(random) * (type == Type::F32 ? 110 : 760);
      x.push_back(base.bits);
      y.push_back(Scalar::ofFloat(type, logarithm / std::log(base.asFloat())).bits);
      expected.push_back(evaluate(Op::Pow, type, type, x.back(), y.back()));
    }
    expectClose(Op::Pow, type, x, y, compute(GetParam(), usualLanes(), Op::Pow, type, x, y),
                expected);
  }
}

TEST_P(HostMaths, BitsDependOnNeitherNeighboursNorLaneCount) {
  for (const Type type : {Type::F32, Type::F64}) {
    const auto [x, y] = samplesOf(type);
    for (const Op op : mathsOps()) {
      const Elements alone = compute(GetParam(), 1, op, type, x, y);
      const int lanes = static_cast<int>(op) % 2 == 0 ? 2 : 32;
      const Elements together = compute(GetParam(), lanes, op, type, x, y);
      EXPECT_TRUE(
          std::ranges::equal(alone, together, [&](Bits a, Bits b) { return isSame(type, a, b); }))
          << infoOf(op).spelling << " in " << nameOf(type);
    }
  }
}

}  // namespace
}  // namespace gridfuse::test
