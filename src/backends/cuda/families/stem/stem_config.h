// The configuration of the stem kernels. The host compiler and NVRTC both read this file, so it
// includes nothing. Shared memory is counted in words of two elements.
#pragma once

namespace taut::stem {

struct Config {
  int channels = 3;
  int filter_depth = 1, filter_height = 3, filter_width = 3;
  int stride_y = 2, stride_x = 2;
  int tile_height = 8, tile_width = 32;  ///< In pixels of the result.
  int tile_n = 32;                       ///< Filters, in a multiple of 16.
  int warps = 4;

  constexpr int tile_pixels() const { return tile_height * tile_width; }
  /// Of 16 pixels each.
  constexpr int warp_tiles() const { return tile_pixels() / (16 * warps); }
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
  /// A window's words then lie in consecutive banks, across the ends of its rows too.
  constexpr int patch_pitch() const {
    const int beyond_window = (patch_width() * padded_channels() + 1) / 2 - window_row_words();
    return window_row_words() + (beyond_window + 31) / 32 * 32;
  }
  constexpr int filter_pitch() const { return 8 * steps() + 4; }  // which avoids bank conflicts

  constexpr int patch_words() const { return filter_depth * patch_height() * patch_pitch(); }

  // In stem.cuh, shared memory holds the table of a window's words, the filters and the patch.
  constexpr int filters_offset() const { return 16 * steps(); }
  constexpr int patch_offset() const { return filters_offset() + tile_n * filter_pitch(); }
  constexpr int shared_bytes() const { return 4 * (patch_offset() + patch_words()); }
};

}  // namespace taut::stem
