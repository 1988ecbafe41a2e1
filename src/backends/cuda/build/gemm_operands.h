#pragma once

#include "backends/cuda/build/offers.h"

namespace taut::cuda {

/// A matmul or a convolution as gemm.cuh reads it. The maps lack their boxes' rows.
struct GemmOperands {
  DataType type = DataType::float16;
  Dim m;
  int64_t n = 0;
  int64_t taps = 1, channels = 0;  ///< K is their product.
  TensorMapSpec a, w;
  std::optional<loop::Convolution> image = {};  ///< Over two axes.
};

/// Nothing if TMA cannot read them: it needs 16-bit rows that are contiguous along K and aligned to
/// 16 bytes. Batches of matrices and grouped convolutions are left to the libraries too.
std::optional<GemmOperands> as_gemm(ir::Value contraction);

TensorMapSpec matrix_map(int buffer, Dim offset, Dim rows, Dim columns, Dim pitch);

}  // namespace taut::cuda
