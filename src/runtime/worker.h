#pragma once

#include <taut/context.h>

namespace taut::runtime {

/// The thread on which a context finishes submitted runs, one at a time. A forked child starts its
/// own.
class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// It must be idle, or this must be called by a completion.
  ~Worker();

  /// It must be idle. `done` is handed what `job` throws.
  void start(std::function<void()> job, Completion done);
  /// Until every job and completion is over. A completion does not wait for itself. Throws
  /// in a child that was forked during a job.
  void wait();

 private:
  struct Shared;

  void forget_inherited_thread();

  std::shared_ptr<Shared> shared_;  ///< Null until there is a thread.
};

[[noreturn]] void fail_for_forked_run();

}  // namespace taut::runtime
