// The configuration of expansion.cuh. The host compiler and NVRTC both read this file.
#pragma once

#include "backends/cuda/device/sliding_window_config.h"

namespace taut::expansion {

constexpr int kWarpChannels = 16;

struct Config {
  SlidingWindow window = {};
  int chunks = 2;  ///< Of 16 bytes, in a pixel of the narrow image.
  int warps = 4;
  int patch_height = 1;  ///< The most rows of the image that a strip reads.

  constexpr bool operator==(const Config&) const = default;

  constexpr int channels() const { return warps * kWarpChannels; }
  constexpr int pixel_bytes() const { return 16 * (chunks | 1); }  // which avoids bank conflicts
  constexpr int row_bytes() const { return 8 * window.mma_tiles() * pixel_bytes(); }
  constexpr int shared_bytes() const { return patch_height * row_bytes(); }
};

}  // namespace taut::expansion
