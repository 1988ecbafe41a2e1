// The families for matmuls, convolutions and attention.
#pragma once

#include "backends/cpu/compile/family.h"

namespace taut::cpu {

OrDeclined<Candidates> weight_only_candidates(const KernelRequest& request);
OrDeclined<Candidates> attention_candidates(const KernelRequest& request);
OrDeclined<Candidates> gemm_candidates(const KernelRequest& request);
OrDeclined<Candidates> depthwise_candidates(const KernelRequest& request);
OrDeclined<Candidates> winograd_candidates(const KernelRequest& request);
OrDeclined<Candidates> onednn_candidates(const KernelRequest& request);

GroupedMatmulStep grouped_matmul_step(ir::Value anchor);

}  // namespace taut::cpu
