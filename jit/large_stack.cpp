#include "jit/large_stack.hpp"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <exception>

#include "runtime/host/fork_delay.hpp"
#include "runtime/host/system.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

constexpr std::size_t kLargestStack = std::size_t{1} << 30;
constexpr std::size_t kSmallestStack = 16 << 20;
constexpr std::size_t kRoomToBegin = 1 << 20;

struct Task {
  const std::function<void()>& work;
  std::exception_ptr failure;
  bool hasBegun = false;
};

void* perform(void* opaque) {
  Task& task = *static_cast<Task*>(opaque);
  // glibc allocates a loaded library's thread variables at their first use, and exits if it cannot.
  task.hasBegun = hasRoomFor(kRoomToBegin);
  if (!task.hasBegun) return nullptr;
  static thread_local volatile int used = 0;
  used = used + std::uncaught_exceptions();
  const DefaultFloatMode mode;
  try {
    task.work();
  } catch (...) {
    task.failure = std::current_exception();
  }
  return nullptr;
}

bool performOnStackOf(std::size_t stackBytes, Task& task) {
  pthread_t thread{};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  const bool started = pthread_create(&thread, &attributes, perform, &task) == 0;
  pthread_attr_destroy(&attributes);
  if (started) pthread_join(thread, nullptr);
  return task.hasBegun;
}

}  // namespace

void onLargeStack(const std::function<void()>& work) {
  // Under a cap on address space, the heap needs most of it.
  rlimit space{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &space);
  std::size_t bytes = std::clamp<std::size_t>(space.rlim_cur / 8, kSmallestStack, kLargestStack);
  const ForkDelay delay;
  Task task{work};
  for (; !performOnStackOf(bytes, task); bytes /= 2) {
    if (bytes <= kSmallestStack) reject(ErrorKind::Memory, "cannot start the compiler's thread");
  }
  if (task.failure) std::rethrow_exception(task.failure);
}

}  // namespace gridfuse
