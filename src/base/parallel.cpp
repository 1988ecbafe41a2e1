#include "base/parallel.h"

#include <sched.h>

#include <atomic>
#include <exception>
#include <fstream>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/lists.h"

namespace taut {

namespace {

const std::optional<int64_t> kQuota = container_quota("/sys/fs/cgroup");

}  // namespace

std::optional<int64_t> container_quota(const std::string& cgroups) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(cgroups + "/cpu.max") >> quota >> period)) {
    std::ifstream(cgroups + "/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroups + "/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(ceil_div(quota, period)) : std::nullopt;
}

int core_count() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return static_cast<int>(std::max<int64_t>(1, std::min<int64_t>(cores, kQuota.value_or(cores))));
}

void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body) {
  if (count <= grain) {
    if (count > 0) body(0, count);
    return;
  }
  thread_local bool inside = false;  // a nested loop stays on its thread
  std::atomic<int64_t> next = 0;
  std::exception_ptr failure;
  std::mutex failure_mutex;
  const auto work = [&] {
    const bool was_inside = std::exchange(inside, true);
    try {
      for (int64_t begin = next.fetch_add(grain); begin < count; begin = next.fetch_add(grain)) {
        body(begin, std::min(begin + grain, count));
      }
    } catch (...) {
      next = count;
      const std::lock_guard lock(failure_mutex);
      if (!failure) failure = std::current_exception();
    }
    inside = was_inside;
  };
  {
    const int64_t threads = inside ? 1 : std::min<int64_t>(core_count(), ceil_div(count, grain));
    std::vector<std::jthread> helpers;
    try {
      for (int64_t i = 1; i < threads; ++i) helpers.emplace_back(work);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads do it all
    }
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace taut
