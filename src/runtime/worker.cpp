#include "runtime/worker.h"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/log.h"

namespace taut::runtime {

/// It outlives a worker that a completion destroys.
struct Worker::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  std::function<void()> job;
  Completion done;
  bool is_running = false, stops = false;

  void run_jobs(std::unique_lock<std::mutex>& lock) {
    while (job) {
      auto next = std::pair(std::exchange(job, nullptr), std::exchange(done, nullptr));
      lock.unlock();
      complete(next.first, next.second);
      next = {};  // it may own the context, whose end takes the lock
      lock.lock();
    }
  }

  static void complete(const std::function<void()>& job, const Completion& done) {
    std::exception_ptr failure;
    try {
      job();
    } catch (...) {
      failure = std::current_exception();
    }
    try {
      done(failure);
    } catch (const std::exception& error) {
      log(Severity::warning, "a completion threw: {}", error.what());
    }
  }

  void serve() {
    std::unique_lock lock(mutex);
    while (!stops) {
      changed.wait(lock, [&] { return job || stops; });
      is_running = true;
      run_jobs(lock);
      is_running = false;
      changed.notify_all();
    }
  }
};

Worker::Worker() : shared_(std::make_shared<Shared>()) {
  const std::lock_guard lock(shared_->mutex);  // so that the thread sees `thread_`
  thread_ = std::thread([shared = shared_] { shared->serve(); });
}

Worker::~Worker() {
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->stops = true;
  }
  shared_->changed.notify_all();
  std::this_thread::get_id() == thread_.get_id() ? thread_.detach() : thread_.join();
}

void Worker::start(std::function<void()> job, Completion done) {
  const std::shared_ptr<Shared> shared = shared_;  // the completion may end the worker at once
  const std::lock_guard lock(shared->mutex);
  shared->job = std::move(job);
  shared->done = std::move(done);
  shared->changed.notify_all();
}

void Worker::wait() {
  const std::shared_ptr<Shared> shared = shared_;
  std::unique_lock lock(shared->mutex);
  if (std::this_thread::get_id() == thread_.get_id()) return shared->run_jobs(lock);
  shared->changed.wait(lock, [&] { return !shared->job && !shared->is_running; });
}

}  // namespace taut::runtime
