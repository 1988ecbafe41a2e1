#pragma once

#include <taut/context.h>

#include <thread>

namespace taut::runtime {

/// The thread on which a context finishes submitted runs, one at a time.
class Worker {
 public:
  Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// It must be idle, or this must be called by a completion.
  ~Worker();

  /// It must be idle. `done` is handed what `job` throws.
  void start(std::function<void()> job, Completion done);
  /// Until every job and completion is over. A completion does not wait for itself.
  void wait();

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace taut::runtime
