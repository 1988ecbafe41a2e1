// Keeps the memory busy between the matmuls of a model that decodes, which is bound by its weights.
#pragma once

#include "runtime/backend.h"

namespace taut::runtime {

/// `streamed` has, for each call, the weights that it reads with little arithmetic for each byte.
/// If they are more than the cache holds, the calls fetch later ones whenever they would leave the
/// memory idle. That replaces what those calls fetched before.
void fetch_streamed_weights(std::span<Call> calls, std::span<const std::span<const char>> streamed);

}  // namespace taut::runtime
