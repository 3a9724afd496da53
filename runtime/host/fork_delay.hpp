#pragma once

namespace gridfuse {

/// While one exists, a `fork` in another thread waits. A child has only the thread that forked, so
/// it would wait for ever for a lock that another held, whether ours, ANTLR's or LLVM's.
///
/// Make one before taking such a lock, and call none of the user's code while it lasts. They nest
/// within a thread, but a thread that one waits for must not make its own.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

}  // namespace gridfuse
