// Which configurations of strips.cuh and wgmma_stem.cuh are worth timing.
#pragma once

#include "backends/cuda/compile/request.h"
#include "backends/cuda/device/sliding_window_config.h"
#include "backends/cuda/families/stem/wgmma_stem_config.h"

namespace taut::cuda {

struct StripStemConfig {
  stem::Config stem;
  SlidingWindow window;
  int lanes;  ///< A thread's filters.
  bool uses_wgmma = false;

  stem::UnitLayout units() const { return {stem, window.own_columns / 2}; }
  int block_rows() const { return stem.warps / (stem.tile_n / (8 * lanes)) * window.strip_height; }
  int weight_registers() const { return uses_wgmma ? 0 : 2 * lanes * stem.steps(); }
  int shared_bytes() const { return uses_wgmma ? units().shared_bytes() : 4 * stem.patch_words(); }
  /// As many as its registers allow.
  int blocks_per_sm() const {
    if (uses_wgmma) return window.own_columns > 20 ? 2 : (window.own_columns > 12 ? 3 : 4);
    return weight_registers() + 12 * lanes > 80 || window.height > 3 ? 3 : 4;
  }
  Dim tiles_y(const Dims& result) const { return ceil_div(result[2], block_rows()); }
  Dim tiles_x(const Dims& result) const { return ceil_div(result[3], window.results()); }
};

/// For a stem and the max pool or the depthwise convolution after it, with the likeliest first.
std::vector<StripStemConfig> shortlist_strip_stems(const TargetGpu& target, ir::Value contraction,
                                                   ir::Value second,
                                                   const std::function<int64_t(Dim)>& size_of);

}  // namespace taut::cuda
