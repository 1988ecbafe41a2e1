#include "runtime/early_starts.h"

#include <numeric>

namespace taut::runtime {

void start_streams_early(std::span<Call> calls, std::span<const int64_t> streamed) {
  constexpr int64_t kFewestStreamed = 48 << 20;  // fewer stay in L2 from one run to the next
  if (std::reduce(streamed.begin(), streamed.end()) < kFewestStreamed) return;
  for (std::size_t next = 1; next < calls.size(); ++next) {
    constexpr std::size_t kFarthest = 3;  // past a rotary embedding and attention
    const auto following = streamed.subspan(next, std::min(kFarthest, calls.size() - next));
    if (std::reduce(following.begin(), following.end()) == 0) continue;
    Call& call = calls[next - 1];
    if (streamed[next] > 0) call.ahead = {};
    // An independent call relies on everything before its predecessor having ended.
    call.releases_early = !calls[next].is_independent;
  }
}

}  // namespace taut::runtime
