// The geometry of sliding_window.cuh. The host compiler and NVRTC both read this file, so it
// includes nothing.
#pragma once

namespace taut {

struct SlidingWindow {
  int height = 3, width = 3;
  int stride_y = 1, stride_x = 1;
  int own_columns = 8;   ///< Of the image, in each thread of a quad. The stride divides them.
  int strip_height = 8;  ///< The rows of results that one warp computes.
  /// The image's left padding, if a quad holds its whole width. With -1, tiles overlap instead.
  int whole_padding = -1;

  constexpr bool operator==(const SlidingWindow&) const = default;

  constexpr bool is_whole() const { return whole_padding >= 0; }
  constexpr int columns() const { return 4 * own_columns; }
  /// Each gives a thread two of its columns.
  constexpr int mma_tiles() const { return (own_columns + 1) / 2; }
  constexpr int own_results() const { return own_columns / stride_x; }
  /// In one row of a tile.
  constexpr int results() const {
    return is_whole() ? 4 * own_results() : (columns() - width) / stride_x + 1;
  }
  /// The columns under a thread's windows.
  constexpr int span() const { return own_columns - stride_x + width; }
  /// The rows of results that one row of the image may add to.
  constexpr int depth() const { return (height + stride_y - 1) / stride_y; }
  /// The rows of the image under so many of results.
  constexpr int rows_under(int results) const { return (results - 1) * stride_y + height; }
  /// A short strip is unrolled, which drops the sums of the rows beyond it.
  constexpr bool is_unrolled() const { return strip_height <= 2; }
};

}  // namespace taut
