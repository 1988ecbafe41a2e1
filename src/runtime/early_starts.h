// Keeps the memory busy between the matmuls of a model that decodes, which is bound by its weights.
#pragma once

#include "runtime/backend.h"

namespace taut::runtime {

/// `streamed` has, for each call, the bytes of weights that it reads with little arithmetic for
/// each. If they are more than the cache holds, those calls start as soon as the device has room
/// for them, so that they load their own weights in good time. Nothing is then fetched into the
/// cache for them: it is hardly faster to read than the memory is.
void start_streams_early(std::span<Call> calls, std::span<const int64_t> streamed);

}  // namespace taut::runtime
