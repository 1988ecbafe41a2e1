#include "runtime/directions.h"

namespace taut::runtime {

void alternate_directions(std::span<Call> calls, std::span<const int64_t> written) {
  constexpr int64_t kFewestBytes = 8 << 20;  // fewer leave the cache much as it was
  bool was_reversed = true;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    if (written[i] < kFewestBytes) continue;
    was_reversed = calls[i].is_reversed = !was_reversed && calls[i].launch->can_reverse();
  }
}

}  // namespace taut::runtime
