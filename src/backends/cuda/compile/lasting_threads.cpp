#include "backends/cuda/compile/lasting_threads.h"

#include <deque>

#include "base/fork.h"
#include "base/lists.h"
#include "runtime/worker.h"

namespace taut::cuda {
namespace {

/// In a forked child, those that were lent stay so.
struct LastingThread {
  int number = 0;
  bool is_lent = false;
  runtime::Worker worker;
};

std::shared_ptr<LastingThread> borrow_thread() {
  static std::mutex mutex;
  static auto* const threads = new std::deque<LastingThread>;  // a build may outlive `main`
  const ForkGuard guard;
  const std::lock_guard lock(mutex);
  const auto idle = std::ranges::find(*threads, false, &LastingThread::is_lent);
  const auto number = static_cast<int>(idle - threads->begin());
  LastingThread& thread = number < length(*threads) ? *idle : threads->emplace_back();
  thread.number = number;
  thread.is_lent = true;
  return {&thread, [](LastingThread* returned) {
            const ForkGuard guard_again;
            const std::lock_guard lock_again(mutex);
            returned->is_lent = false;
          }};
}

}  // namespace

void call_on_lasting_thread(const std::function<void(int)>& job) {
  const std::shared_ptr<LastingThread> thread = borrow_thread();
  std::exception_ptr failure;
  thread->worker.start([&] { job(thread->number); },
                       [&](const std::exception_ptr& thrown) { failure = thrown; });
  thread->worker.wait();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace taut::cuda
