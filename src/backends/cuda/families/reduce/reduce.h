#pragma once

#include "backends/cuda/compile/loop_kernel.h"

namespace taut::cuda {

/// For a nest with reductions. The likeliest to be fastest is first.
std::vector<LoopConfig> reduce_configs(const KernelRequest& request, const loop::Nest& nest);

/// The one that shares a row among several blocks, or none if a row is too short to cut.
Candidates split_reduce_candidates(const KernelRequest& request, const loop::Nest& nest);

}  // namespace taut::cuda
