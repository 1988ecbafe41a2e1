#pragma once

#include "backends/cuda/run/nccl.h"
#include "runtime/group.h"

namespace taut::cuda {

/// The GPU's context is current, and the stream may be capturing.
void enqueue_collective(const runtime::Transfer& transfer, const void* from, void* to, int rank,
                        Nccl::Ranks ranks, CUstream stream);

}  // namespace taut::cuda
