// Prints the seconds that a warm call from C takes, for run.py:
//
//   benchmark_case PROGRAM DEVICE SECONDS [ARRAY.npy STEP]...
//
// An argument is every STEP-th element along the last axis of its file's array.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <deque>
#include <exception>
#include <gridfuse/gridfuse.hpp>
#include <span>
#include <string>
#include <vector>

namespace {

class Argument {
 public:
  Argument(const char* path, int step, gridfuse_device device)
      : memory_(gf::clone(gf::read(path), device)),
        shape_(memory_.shape()),
        strides_(memory_->strides, memory_->strides + memory_->rank) {
    if (step == 1) return;
    shape_.back() /= step;
    strides_.back() *= step;
  }

  [[nodiscard]] gridfuse_value get() const {
    return gridfuse_array(memory_->data, memory_->type, memory_->rank, shape_.data(),
                          strides_.data(), memory_->device);
  }

 private:
  gf::Value memory_;
  std::vector<std::int64_t> shape_, strides_;
};

double measure(std::span<char*> words) {
  gridfuse_device device{};
  gf::check(gridfuse_find_device(words[2], &device));
  const gf::Function function = gf::Program::load(words[1]).find();
  std::deque<Argument> arguments;
  gf::Function::Arguments given;
  for (std::size_t k = 4; k + 1 < words.size(); k += 2) {
    given.push_back(arguments.emplace_back(words[k], std::stoi(words[k + 1]), device).get());
  }

  const auto round = [&](int calls) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = Clock::now();
    for (int call = 0; call < calls; ++call) function.call(given);
    gf::check(gridfuse_synchronize(device, nullptr));
    return std::chrono::duration<double>(Clock::now() - start).count() / calls;
  };
  round(1);
  const int calls = std::max(1, static_cast<int>(std::stod(words[3]) / 3 / round(1)));
  return std::min({round(calls), round(calls), round(calls)});
}

}  // namespace

int main(int count, char** words) {
  if (count < 4) {
    std::fputs("usage: benchmark_case PROGRAM DEVICE SECONDS [ARRAY.npy STEP]...\n", stderr);
    return 2;
  }
  try {
    std::printf("%g\n", measure({words, static_cast<std::size_t>(count)}));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
