// The configuration of mma_depthwise.cuh. The host compiler and NVRTC both read this file, so it
// includes nothing.
#pragma once

namespace taut::mma_depthwise {

constexpr int kWarpChannels = 8;

struct Config {
  int filter_height = 3, filter_width = 3;
  int stride_y = 1, stride_x = 1;
  int tile_width = 16;  ///< Or 8, and then a tile is two strips below each other.
  int strip_height = 8;
  int warps = 4;

  constexpr int tile_height() const { return 16 / tile_width * strip_height; }
  constexpr int channels() const { return warps * kWarpChannels; }

  // The patch is the part of the image that a tile reads. With a stride, each of its rows is sorted
  // by the columns' phases, so that the pixels under one tap are adjacent.
  constexpr int patch_height() const { return (tile_height() - 1) * stride_y + filter_height; }
  constexpr int patch_width() const { return (tile_width - 1) * stride_x + filter_width; }
  constexpr int phase_width() const { return (patch_width() + stride_x - 1) / stride_x; }
  constexpr int pixel_bytes() const { return 16 * (warps | 1); }  // which avoids bank conflicts
  constexpr int row_bytes() const { return stride_x * phase_width() * pixel_bytes(); }
  constexpr int shared_bytes() const { return patch_height() * row_bytes(); }
};

}  // namespace taut::mma_depthwise
