// Which configurations of pooled_stem.cuh and wgmma_stem.cuh are worth timing.
#pragma once

#include "backends/cuda/compile/request.h"
#include "backends/cuda/device/sliding_window_config.h"
#include "backends/cuda/families/stem/wgmma_stem_config.h"

namespace taut::cuda {

struct PooledStemConfig {
  stem::Config stem;
  SlidingWindow pool;
  int lanes;  ///< A thread's filters.
  bool uses_wgmma = false;

  stem::UnitLayout units() const { return {stem, pool.own_columns / 2}; }
  int pooled_rows() const { return stem.warps / (stem.tile_n / (8 * lanes)) * pool.strip_height; }
  int weight_registers() const { return uses_wgmma ? 0 : 2 * lanes * stem.steps(); }
  int shared_bytes() const { return uses_wgmma ? units().shared_bytes() : 4 * stem.patch_words(); }
  /// As many as its registers allow.
  int blocks_per_sm() const {
    if (uses_wgmma) return pool.own_columns > 20 ? 2 : (pool.own_columns > 12 ? 3 : 4);
    return weight_registers() + 12 * lanes > 80 ? 3 : 4;
  }
  Dim tiles_y(ir::Value pooled) const { return ceil_div(pooled.size(2), pooled_rows()); }
  Dim tiles_x(ir::Value pooled) const { return ceil_div(pooled.size(3), pool.results()); }
};

/// With the likeliest first.
std::vector<PooledStemConfig> shortlist_pooled_stems(const TargetGpu& target, ir::Value contraction,
                                                     ir::Value pool,
                                                     const std::function<int64_t(Dim)>& size_of);

}  // namespace taut::cuda
