#include "frontend/syntax/exit_delay.hpp"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "ir/diagnostic.hpp"

namespace gridfuse::frontend {
namespace {

constinit std::atomic<int> delays = 0;
constinit std::atomic<bool> isExiting = false;

// ANTLR's statics go with the destructors of libraries if the program was linked to it, and among
// the handlers of `exit` if it was loaded later. This runs before them either way.
[[gnu::destructor]] void awaitDelays() {
  isExiting = true;
  while (delays != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}
[[maybe_unused]] const int registered = on_exit([](int, void*) { awaitDelays(); }, nullptr);

}  // namespace

ExitDelay::ExitDelay() {
  ++delays;
  if (!isExiting) return;
  --delays;
  throw Error(ErrorKind::Interrupted, Location{}, "the process is exiting");
}

ExitDelay::~ExitDelay() { --delays; }

}  // namespace gridfuse::frontend
