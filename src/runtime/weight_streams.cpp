#include "runtime/weight_streams.h"

#include <cstdlib>
#include <numeric>

namespace taut::runtime {
namespace {

std::size_t knob(const char* name, std::size_t usual) {
  return (std::getenv(name) != nullptr ? std::atoi(std::getenv(name)) : usual) << 20;
}

}  // namespace

void fetch_streamed_weights(std::span<Call> calls,
                            std::span<const std::span<const char>> streamed) {
  // What the memory delivers in the gap between two kernels.
  const std::size_t kMostAtOnce = knob("XA", 10);
  // What stays in L2 until it is used.
  const std::size_t kMostWaiting = knob("XB", 24);
  // What the next matmul has loaded into shared memory by itself.
  const std::size_t kPreloaded = knob("XC", 14);
  const auto add_size = [](std::size_t sum, std::span<const char> own) { return sum + own.size(); };
  if (kMostWaiting == 0) return;
  if (std::accumulate(streamed.begin(), streamed.end(), std::size_t{0}, add_size) <
      2 * kMostWaiting)
    return;

  constexpr std::size_t kFarthest = 12;  // in calls
  std::vector<std::size_t> fetched(calls.size());
  std::size_t waiting = 0;
  for (std::size_t now = 0; now < calls.size(); ++now) {
    waiting -= fetched[now];
    Call& call = calls[now];
    // Any other call may have too few blocks to fetch much.
    if (now + 1 < calls.size() && !streamed[now + 1].empty()) call.ahead = {};
    if (streamed[now].empty() || !call.launch->can_overlap()) continue;
    for (std::size_t later = now + 1; later < std::min(calls.size(), now + kFarthest); ++later) {
      const std::span<const char> rest = streamed[later].subspan(fetched[later]);
      if (rest.empty() || (later == now + 1 && streamed[later].size() <= kPreloaded)) continue;
      call.ahead =
          rest.first(std::min({rest.size(), kMostAtOnce, kMostWaiting - waiting}) / 16 * 16);
      call.fetches_late = true;
      fetched[later] += call.ahead.size();
      waiting += call.ahead.size();
      break;
    }
  }
}

}  // namespace taut::runtime
