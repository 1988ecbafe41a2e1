#include "runtime/weight_streams.h"

#include <numeric>

namespace taut::runtime {
namespace {

/// About what the memory delivers in the gap between two kernels. More gained nothing on an H200.
constexpr std::size_t kMostAtOnce = 6 << 20;
/// What stays in L2 until it is used.
constexpr std::size_t kMostWaiting = 16 << 20;
/// What the next matmul loads into shared memory by itself.
constexpr std::size_t kPreloaded = 14 << 20;
/// Fewer weights stay in L2 from one run to the next.
constexpr std::size_t kFewestStreamed = 48 << 20;

}  // namespace

void fetch_streamed_weights(std::span<Call> calls,
                            std::span<const std::span<const char>> streamed) {
  const auto add_size = [](std::size_t sum, std::span<const char> own) { return sum + own.size(); };
  if (std::accumulate(streamed.begin(), streamed.end(), std::size_t{0}, add_size) < kFewestStreamed)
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
