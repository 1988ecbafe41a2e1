// Weight-only quantized weights as kernels take them.
#pragma once

#include "backends/cuda/families/gemm/operands.h"

namespace taut::cuda {

bool has_quantized_weights(const KernelRequest& request);

/// Writes the members of the concept HasPackedWeights, apart from Element, kN and kK.
void write_packed_weights(KernelSource& source, const loop::PackedWeights& weights);

/// Nothing if they are constants, and each 16 bytes of them lie within one row and one block.
std::optional<Declined> why_no_weight_chunks(const KernelRequest& request,
                                             const loop::PackedWeights& weights);

struct WeightOnlyOperands : GemmOperands {
  loop::PackedWeights weights;

  /// Nothing if parameters.cuh can carry the scales and zero points.
  std::optional<Declined> why_no_parameter_table() const;
  /// Those of one column, for a span of K.
  int parameter_bytes(int64_t span_k) const;
  /// Adds kK to what `write_packed_weights` writes.
  void write_weights(KernelSource& source) const;
};

/// With the conditions that all the kernels of this folder share.
OrDeclined<WeightOnlyOperands> as_weight_only_gemm(const KernelRequest& request);

}  // namespace taut::cuda
