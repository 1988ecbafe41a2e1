// Where activations are larger than the cache, only the end of what a call wrote is still there. So
// the next call starts from that end.
#pragma once

#include "runtime/backend.h"

namespace taut::runtime {

/// `written` has the bytes of each call's results.
void alternate_directions(std::span<Call> calls, std::span<const int64_t> written);

}  // namespace taut::runtime
