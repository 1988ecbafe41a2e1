// What a grouped matmul costs, if its rows choose their experts evenly and at random.
#pragma once

#include "backends/cuda/compile/estimate.h"

namespace taut::cuda {

bool is_grouped_matmul(const KernelRequest& request);

/// How many experts at least one row chooses, on average.
double expected_experts(const KernelRequest& request);
/// Only those experts' weights are read.
KernelCost ideal_expert_cost(const KernelRequest& request);

}  // namespace taut::cuda
