// Gated linear units, such as SwiGLU and GEGLU: an elementwise step that combines the two halves of
// a matmul's columns. wgmma_gemm.cuh takes both halves into each tile, and stores at half the
// width.
#pragma once

#include "backends/cuda/families/gemm/links.h"

namespace taut::cuda {

/// The gate that alone reads the matmul's result, or null.
ir::Node* find_gate(const TargetGpu& target, ir::Node& matmul, const ir::Readers& readers);

/// The two links as one matmul, whose N is that of the gate's result.
WgmmaGemm make_gated_gemm(const KernelRequest& chain, const builder::Link& matmul,
                          const builder::Link& gate);

}  // namespace taut::cuda
