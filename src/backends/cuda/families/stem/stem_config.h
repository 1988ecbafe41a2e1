// The configuration of stem.cuh. The host compiler and NVRTC both read this file, so it includes
// nothing. Shared memory is counted in words of two elements.
#pragma once

namespace taut::stem {

struct Pool {
  int height = 0, width = 0;  ///< Of its window, or 0 if there is no pool.
  int stride_y = 1, stride_x = 1;
  int element_bytes = 2;
};

struct Config {
  int channels = 3;
  int filter_depth = 1, filter_height = 3, filter_width = 3;
  int stride_y = 2, stride_x = 2;
  int tile_height = 8, tile_width = 32;  ///< In pixels of the result: up to 256 together.
  int tile_n = 32;                       ///< Filters, in a multiple of 16.
  int warps = 4;
  Pool pool = {};

  constexpr bool pools() const { return pool.height > 0; }
  constexpr int pooled_height() const { return (tile_height - pool.height) / pool.stride_y + 1; }
  constexpr int pooled_width() const { return (tile_width - pool.width) / pool.stride_x + 1; }
  /// From one tile to the next.
  constexpr int step_y() const { return pools() ? pooled_height() * pool.stride_y : tile_height; }
  constexpr int step_x() const { return pools() ? pooled_width() * pool.stride_x : tile_width; }

  constexpr int tile_pixels() const { return tile_height * tile_width; }
  /// Of 16 pixels each.
  constexpr int warp_tiles() const { return (tile_pixels() + 16 * warps - 1) / (16 * warps); }
  /// How many adjacent filters a thread holds.
  constexpr int run() const { return tile_n % 32 == 0 ? 8 : 4; }

  /// A channel of zeros makes every window start at a whole word, where it would not.
  constexpr int padded_channels() const { return channels + channels * stride_x % 2; }
  /// In elements: one row of a window, which is contiguous in the patch.
  constexpr int window_row() const { return filter_width * padded_channels(); }
  constexpr int window_row_words() const { return (window_row() + 1) / 2; }
  constexpr int window_words() const { return filter_depth * filter_height * window_row_words(); }
  /// Of 16 elements along K.
  constexpr int steps() const { return (window_words() + 7) / 8; }

  // The patch is the part of the image that a tile reads.
  constexpr int patch_height() const { return (tile_height - 1) * stride_y + filter_height; }
  constexpr int patch_width() const { return (tile_width - 1) * stride_x + filter_width; }
  constexpr int patch_pixels() const { return filter_depth * patch_height() * patch_width(); }
  constexpr int patch_pitch() const { return (patch_width() * padded_channels() + 1) / 2; }
  constexpr int filter_pitch() const { return 8 * steps() + 4; }  // which avoids bank conflicts

  // Shared memory holds the table of a window's words, the filters, the patch, and the pixels to
  // pool.
  constexpr int filters_offset() const { return 16 * steps(); }
  constexpr int patch_offset() const { return filters_offset() + tile_n * filter_pitch(); }
  constexpr int staged_offset() const {
    return (patch_offset() + filter_depth * patch_height() * patch_pitch() + 3) / 4 * 4;
  }
  constexpr int staged_pitch() const { return tile_n * pool.element_bytes + 16; }  // in bytes
  constexpr int shared_bytes() const {
    return 4 * staged_offset() + (pools() ? tile_pixels() * staged_pitch() : 0);
  }
};

}  // namespace taut::stem
