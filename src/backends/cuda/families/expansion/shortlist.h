// Which configurations of expansion.cuh are worth timing.
#pragma once

#include "backends/cuda/compile/request.h"
#include "backends/cuda/families/expansion/expansion_config.h"

namespace taut::cuda {

/// For a depthwise convolution after a pointwise one over pixels of so many bytes, with the
/// likeliest first.
std::vector<expansion::Config> shortlist_expansions(const TargetGpu& target,
                                                    const loop::Convolution& conv,
                                                    int64_t pixel_bytes,
                                                    const std::function<int64_t(Dim)>& size_of);

/// As many as its registers allow.
int blocks_per_sm(const expansion::Config& config);

}  // namespace taut::cuda
