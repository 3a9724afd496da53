#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include "tests/runtime/support.hpp"

namespace gridfuse::test {

/// Each test has an empty disk cache of its own.
class Jit : public testing::Test {
 protected:
  static gf::Function compile(std::string_view text, const char* device = nullptr) {
    return gf::Program::fromText(text, {.device = device}).find();
  }

  template <class Action>
  static std::int64_t compilesIn(const Action& action) {
    const std::int64_t before = gridfuse_stats().compiles;
    action();
    return gridfuse_stats().compiles - before;
  }

  template <class Action>
  static void inChildren(int count, const Action& action) {
    std::vector<pid_t> children;
    for (int k = 0; k < count; ++k) {
      if (children.emplace_back(fork()) != 0) continue;
      action();
      _exit(HasFailure() ? 1 : 0);
    }
    for (const pid_t child : children) {
      int status = -1;
      waitpid(child, &status, 0);
      EXPECT_EQ(status, 0);
    }
  }

  static std::vector<std::filesystem::path> filesIn(const std::filesystem::path& root) {
    std::vector<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
      if (entry.is_regular_file()) files.push_back(entry.path());
    }
    return files;
  }

  TemporaryFolder folder;
  std::filesystem::path cache = folder.path() / "cache";
  ScopedVariable cacheVariable{"GRIDFUSE_CACHE_DIR", cache};
  ScopedVariable verifyVariable{"GRIDFUSE_VERIFY", "1"};
  Floats x{1, 2, 3, 4};
};

}  // namespace gridfuse::test
