#include <gmock/gmock.h>

#include <fstream>

#include "runtime/programs/package.hpp"
#include "tests/jit/fixture.hpp"

namespace gridfuse::test {
namespace {

using testing::HasSubstr;

class Inspect : public Jit {
 protected:
  static constexpr const char* kSource = R"(
def helper(): pass

def shift(x: f32[N, 2], y: f32[N], k: int, scale=2):
    "Adds and scales."
    return (x + y[:, None] + k) * scale
)";
  gf::Function shift = compile(kSource);
};

TEST_F(Inspect, DescribesEntries) {
  const gridfuse_entry& entry = shift.entry();
  EXPECT_STREQ(entry.name, "shift");
  EXPECT_STREQ(entry.docstring, "Adds and scales.");
  ASSERT_EQ(entry.parameter_count, 4);
  ASSERT_EQ(entry.parameters[0].rank, 2);
  EXPECT_STREQ(entry.parameters[0].sizes[0], "N");
  EXPECT_EQ(entry.parameters[2].kind, GRIDFUSE_NUMBER);
  EXPECT_EQ(entry.parameters[3].has_default, 1);
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "it has helper, shift",
                    [] { (void)gf::Program::fromText(kSource).find("shfit"); }));
}

TEST_F(Inspect, EmitsEveryStageFromAnnotations) {
  const std::pair<const char*, const char*> stages[] = {
      {"ast", "scale"},  {"ir", "def shift"}, {"fused", "region"}, {"kernels", "def shift"},
      {"plan", "guard"}, {"llvm", "define"},  {"ptx", ".entry"},   {"asm", "ret"}};
  for (const auto& [stage, word] : stages) {
    EXPECT_THAT(shift.emit({}, stage), HasSubstr(word)) << stage;
  }
  const gf::Function elsewhere = gf::Program::fromText(kSource, {.arch = "sm_86"}).find();
  EXPECT_THAT(elsewhere.emit({}, "ptx"), HasSubstr(".target sm_86"));
  EXPECT_TRUE(fails(GRIDFUSE_CALL_ERROR, "unknown stage", [&] { (void)shift.emit({}, "sass"); }));
}

TEST_F(Inspect, SizesThatAreGivenBindTheRest) {
  const gf::View y(static_cast<float*>(nullptr), {7});
  const gf::View any(static_cast<float*>(nullptr), {-1, -1});
  EXPECT_THAT(shift.explain({gf::keyword("y", y)}), HasSubstr("1 kernel, nothing stored"));
  EXPECT_THAT(shift.explain({any.get(), y.get()}, "json"), HasSubstr("\"stored\": []"));
  EXPECT_THAT(shift.explain({}, "dot"), testing::StartsWith("digraph"));
}

TEST_F(Inspect, APackageTakesAnySizesAndStridesOnEveryMachine) {
  const Package whole =
      readPackage(gf::Program::fromText(kSource, {.arch = "sm_80"}).find().emit({}, "package"), "");
  ASSERT_EQ(whole.versions.size(), 8);
  Floats data{1, 2, 3, 4, 5, 6};
  for (const int widest : {16, 32, 64}) {
    Package package = whole;
    std::erase_if(package.versions,
                  [&](auto& one) { return one.plan.machine.vectorBytes > widest; });
    const gf::Function function = compile(writePackage(package), widest == 16 ? "cuda" : "cpu");
    EXPECT_EQ(compilesIn([&] {
                const gf::View y(&data[5], {3}, {-2});
                EXPECT_EQ(function(gf::View(data.data(), {3, 2}, {1, 3}), y, 1).toVector<float>(),
                          (Floats{16, 22, 14, 20, 12, 18}));
                EXPECT_EQ(function(gf::View(data.data(), {1, 2}), gf::View(data.data(), {1}), 0)
                              .toVector<float>(),
                          (Floats{4, 6}));
              }),
              0);
  }
}

TEST_F(Inspect, APackageFallsBackOnItsSources) {
  std::ofstream(folder.path() / "main.expr")
      << "from parts.other import K\ndef f(x): return K * x\ndef last(x): return x\n";
  std::filesystem::create_directory(folder.path() / "parts");
  std::ofstream(folder.path() / "parts/other.expr") << "K = 3\n";
  std::string bytes = gf::Program::load(folder.path() / "main.expr")
                          .find("f")
                          .emit({vectorView(x).get()}, "package");
  std::filesystem::remove_all(folder.path() / "parts");
  EXPECT_EQ(compile(bytes)(gf::View(x.data(), {2, 2})).toVector<float>()[3], 12);
  Package later = readPackage(bytes, "");
  ++later.format;
  EXPECT_EQ(compile(writePackage(later))(vectorView(x)).toVector<float>()[3], 12);
}

}  // namespace
}  // namespace gridfuse::test
