// 2:4 sparsity: at most two nonzeros among each four adjacent weights along K.
#pragma once

#include "ir/graph.h"

namespace taut::builder {

/// Which operand of a fusion holds the weights of its matmul or pointwise convolution, if they are
/// 2:4 sparse, and nothing else there reads them. Otherwise -1. Those that a refit may replace
/// never count, since the next ones may be dense.
int find_sparse_operand(const ir::Node& fusion);

/// Made-up weights with that pattern, from dense ones whose last axis is K, a multiple of 4.
Tensor with_sparse_pattern(const Tensor& dense);

}  // namespace taut::builder
