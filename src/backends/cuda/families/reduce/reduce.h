#pragma once

#include "backends/cuda/compile/loop_kernel.h"
#include "codegen/split_reduction.h"

namespace taut::cuda {

/// For a nest with reductions. The likeliest to be fastest is first.
std::vector<LoopConfig> reduce_configs(const KernelRequest& request, const loop::Nest& nest);

/// With no length for the chunks yet.
codegen::SplitOptions split_options(const KernelRequest& request, const loop::Nest& nest);
/// For the last nest of a reduction that was split with those.
plan::Step make_apply_step(const KernelRequest& request, const loop::Nest& apply);

/// The one that shares a row among several blocks, or none if a row is too short to cut.
Candidates split_reduce_candidates(const KernelRequest& request, const loop::Nest& nest);

}  // namespace taut::cuda
