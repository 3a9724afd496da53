#include "runtime/host/fork_delay.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

namespace gridfuse {
namespace {

/// A fork holds it while it waits, so that new work cannot keep it waiting.
constinit std::mutex entrance;
constinit std::atomic<int> threadsInside = 0;
constinit thread_local int depth = 0;

void beforeFork() {
  entrance.lock();
  while (threadsInside != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void afterFork() { entrance.unlock(); }

[[maybe_unused]] const int registered = pthread_atfork(beforeFork, afterFork, afterFork);

}  // namespace

ForkDelay::ForkDelay() {
  if (depth++ != 0) return;
  const std::lock_guard lock(entrance);
  ++threadsInside;
}

ForkDelay::~ForkDelay() {
  if (--depth == 0) --threadsInside;
}

}  // namespace gridfuse
