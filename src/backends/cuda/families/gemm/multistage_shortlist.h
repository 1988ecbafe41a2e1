// Which configurations of multistage_gemm.cuh are worth compiling.
#pragma once

#include "backends/cuda/families/gemm/multistage_config.h"
#include "backends/cuda/families/gemm/operands.h"

namespace taut::cuda {

/// The few that a rough model of the device expects most of, best first.
std::vector<multistage::Config> shortlist_multistage_configs(const KernelRequest& request,
                                                             const GemmOperands& operands);

/// How many blocks an SM has the registers for, if they are not to spill.
int blocks_by_registers(const multistage::Config& config);

Dim tile_count(const GemmOperands& operands, const multistage::Config& config);

}  // namespace taut::cuda
