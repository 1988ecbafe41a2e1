#pragma once

#include "backends/cuda/run/steps.h"
#include "base/tensor.h"

namespace taut::cuda {

/// Of the form in sparse_layout.h.
int64_t compressed_bytes(const SparseWeights& weights);

/// Gives that form at the start of as many bytes as `dense` has, which is [N, K]. It must fit.
Tensor compress(const SparseWeights& weights, const void* dense);

}  // namespace taut::cuda
