// A forked child has all of its parent's memory, and only the thread that forked.
#pragma once

namespace taut {

/// How many forks lie between this process and the one that loaded Taut. What remembers another
/// number was made in an ancestor, whose threads and devices are gone.
int fork_depth();

/// While one exists, other threads wait in `fork`. It goes before a lock that the whole process
/// shares, so that no child inherits that locked, or its data half changed. They may nest. Its
/// scope must be short, and must not wait for the caller's code, for another thread of Taut's, or
/// for a lock that is taken in a `pthread_atfork` handler.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

}  // namespace taut
