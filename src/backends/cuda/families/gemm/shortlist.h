// Which configurations of wgmma_gemm.cuh are worth compiling.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backends/cuda/families/gemm/wgmma_config.h"

namespace taut::cuda {

struct GemmShape {
  std::int64_t matrices = 1, m = 0, n = 0;
  int blocks_k = 0;
  bool transposed_w = false;
  int row_bytes = 128;
  int staged_bytes = 0;  ///< Of a result's elements, if it can go through slots.
  bool has_residual = false;
  bool multicasts_a = false, multicasts_w = false;  ///< Whether a cluster can share them.
  bool is_gated = false;
  bool is_cropped = false;  ///< Whether each store has conditions of its own.
};

/// The few that a rough model of the device expects most of, best first. `breadth` multiplies
/// their number.
std::vector<gemm::Config> shortlist_gemm_configs(const GemmShape& shape, std::int64_t sm_count,
                                                 int shared_bytes, int breadth);

std::string to_string(const gemm::Config& config);

}  // namespace taut::cuda
