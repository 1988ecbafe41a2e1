// Which instances of gemm.cuh are worth compiling.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backends/cuda/kernels/gemm_config.h"

namespace taut::cuda {

struct GemmShape {
  std::int64_t m = 0, n = 0;
  int blocks_k = 0;
  bool has_result = false;  ///< A dense 16-bit one, without which nothing can be staged.
  bool has_residual = false;
};

/// The few that a rough model of the device expects most of, best first.
std::vector<gemm::Config> shortlist_gemm_configs(const GemmShape& shape, std::int64_t processors,
                                                 int shared_memory);

std::string to_string(const gemm::Config& config);

}  // namespace taut::cuda
