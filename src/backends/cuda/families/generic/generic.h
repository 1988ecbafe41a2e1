// What other families leave to the generic loop kernel.
#pragma once

#include "backends/cuda/compile/request.h"

namespace taut::cuda {

/// Whether it is a matmul in which each weight serves only a few rows, or that is small. Tensor
/// cores then have nothing to add, and the loop kernel has the least latency.
bool is_latency_bound_matmul(const KernelRequest& request);

/// The loop kernel for a nest, in the configuration that is likely to be fastest.
plan::Step loop_step(const KernelRequest& request, const loop::Nest& nest);

/// Makes `variant` start with a loop kernel that writes `result` to the first scratch buffer.
void prepend_loop(plan::Variant& variant, const KernelRequest& request, const std::string& name,
                  const loop::Nest& nest, ir::Value result);

/// `head`, followed by a loop kernel for the rest of the epilogue if the split leaves any.
plan::Variant with_tail(const KernelRequest& request, const std::string& name, plan::Step head,
                        const codegen::SplitEpilogue& split);

}  // namespace taut::cuda
