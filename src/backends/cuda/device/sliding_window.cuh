// A window, such as a pool's or a depthwise filter's, that slides over an image which exists only
// in the accumulators of mma.sync.
//
// Channels are the products' rows and pixels their columns, in such an order that each thread of a
// quad gets a run of adjacent pixels. A warp moves down the image. Threads take the ends of their
// windows from their neighbours by shuffles, and add each row to the rows of results that need it.
#pragma once

#include "backends/cuda/device/functions.cuh"
#include "backends/cuda/device/sliding_window_config.h"

namespace taut {

/// The tile's column that mma's right operand must have in column `n` of its `tile`-th 8.
template <SlidingWindow w>
TAUT_DEVICE int column_of_operand(int tile, int n) {
  return n / 2 * w.own_columns + 2 * tile + n % 2;
}

/// A thread's values for kLanes channels, from the accumulators of [tile][channel / 2][4].
template <int kLanes, class Accumulator, int kTiles>
TAUT_DEVICE Lanes<Accumulator, kLanes> pixel_of_accumulators(
    const Accumulator (&accumulators)[kTiles][kLanes / 2][4], int column) {
  return each<kLanes>(
      [&](int lane) { return accumulators[column / 2][lane / 2][lane % 2 * 2 + column % 2]; });
}

/// The first pixel of a strip's results, or of the image under them.
template <class Index>
struct StripPlace {
  Index image;
  int y, x;
};

/// Where the image under a strip begins, which may be in the padding.
template <SlidingWindow w, class Index>
TAUT_DEVICE StripPlace<Index> corner_of_strip(const StripPlace<Index>& strip, int pad_top,
                                              int pad_left) {
  return {strip.image, strip.y * w.stride_y - pad_top,
          w.is_whole() ? 0 : strip.x * w.stride_x - pad_left};
}

/// Which of a thread's results lie in a result of that size, and their pixels' numbers there.
template <SlidingWindow w, class Index>
struct StripResults {
  int rows, columns;
  Index first, width;

  TAUT_DEVICE StripResults(const StripPlace<Index>& strip, Index height, Index width,
                           bool has_channels)
      : rows(fn::min<Index>(w.strip_height, height - strip.y)), width(width) {
    const int own = threadIdx.x % 4 * w.own_results();
    columns =
        computed_once<int>(has_channels ? fn::min<Index>(w.results(), width - strip.x) - own : 0);
    first = computed_once((strip.image * height + strip.y) * width + strip.x + own);
  }

  TAUT_DEVICE bool has(int row, int own_result) const {
    return own_result < columns && is_below(row, rows);
  }
  TAUT_DEVICE Index pixel(int row, int own_result) const {
    return first + row * width + own_result;
  }
};

/// One warp's strip of one tile. The padding holds `fill`, which is also where a result starts.
/// With kRepeatsRows, a row of padding is the nearest row instead, which a maximum does not notice.
template <SlidingWindow w, int kLanes, bool kRepeatsRows = false>
class WindowStrip {
 public:
  using Pixel = Lanes<float, kLanes>;
  using Row = Lanes<Pixel, w.own_columns>;
  using Span = Lanes<Pixel, w.span()>;

  /// The tile's first column and the strip's first row may lie in the image's padding.
  TAUT_DEVICE WindowStrip(int top, int left, int height, int width, float fill)
      : top_(top),
        own_left_(w.is_whole() ? quad() * w.own_columns
                               : computed_once(left + quad() * w.own_columns)),
        height_(height),
        width_(width),
        fill_(fill) {}

  /// For at most `count` rows of results:
  ///   make_row(y)                   gives the thread's columns of a row inside the image;
  ///   add(sum, tap_y, columns)      adds to one result the window's row that starts at `columns`;
  ///   finish(row, own_result, sum)  takes a result. It must ignore those outside `count` rows and
  ///                                 `w.results()` columns, which hold anything.
  template <class MakeRow, class Add, class Finish>
  TAUT_DEVICE void run(int count, MakeRow make_row, Add add, Finish finish) const {
    constexpr int kUnroll = w.is_unrolled() ? w.strip_height + w.depth() - 1 : 1;
    const auto empty =
        each<w.own_results()>([&](int) { return each<kLanes>([&](int) { return fill_; }); });
    auto sums = each<w.depth()>([&](int) { return empty; });
    const auto finish_row = [&](int row) {
#pragma unroll
      for (int i = 0; i < w.own_results() && (!w.is_unrolled() || row >= 0); ++i)
        finish(row, i, sums[0][i]);
      sums = each<w.depth()>([&](int i) { return i + 1 < w.depth() ? sums[i + 1] : empty; });
    };
    // Each step takes the last rows of the image that one row of results needs. A loop leaves out
    // the steps that lie in the padding, and has no branch, which would cost a move for each sum.
    constexpr int kFirstTap = w.height - w.stride_y;
    const int first = w.is_unrolled()
                          ? 1 - w.depth()
                          : ::max(1 - w.depth(), floor_quotient(-top_ - kFirstTap, w.stride_y));
    const int end =
        w.is_unrolled()
            ? w.strip_height
            : ::min(count, floor_quotient(height_ - 1 - top_ - kFirstTap, w.stride_y) + 1);
#pragma unroll kUnroll
    for (int row = first; row < end; ++row) {
#pragma unroll
      for (int tap = kFirstTap; tap < w.height; ++tap) {
        const int own = row * w.stride_y + tap;
        if (w.is_unrolled() && own < 0) continue;
        const int y = top_ + (w.height % w.stride_y == 0 ? own : ::max(own, 0));
        const bool may_be_padding = w.is_unrolled() || w.stride_y > 1;
        const Span span = may_be_padding
                              ? with_neighbours(make_row(::max(::min(y, height_ - 1), 0)),
                                                kRepeatsRows || is_below(y, height_))
                              : with_neighbours(make_row(y), true);
#pragma unroll
        for (int later = 0; later * w.stride_y <= tap; ++later) {
#pragma unroll
          for (int i = 0; i < w.own_results(); ++i)
            add(sums[later][i], tap - later * w.stride_y, &span[i * w.stride_x]);
        }
      }
      finish_row(row);
    }
#pragma unroll 1
    for (int row = end; !w.is_unrolled() && row < count; ++row) finish_row(row);
  }

 private:
  TAUT_DEVICE static int quad() { return threadIdx.x % 4; }

  TAUT_DEVICE Span with_neighbours(const Row& row, bool is_inside) const {
    const Row padded = each<w.own_columns>([&](int x) {
      const bool has_pixel = is_inside && is_below(own_left_ + x, width_);
      return each<kLanes>([&](int lane) { return has_pixel ? row[x][lane] : fill_; });
    });
    return each<w.span()>([&](int i) {
      // The offset keeps the division away from negative numbers.
      const int column = i - (w.is_whole() ? w.whole_padding : 0) + w.columns();
      const int distance = column / w.own_columns - 4;
      const Pixel& pixel = padded[column % w.own_columns];
      if (distance == 0) return pixel;
      const bool exists = !w.is_whole() || is_below(quad() + distance, 4);
      return each<kLanes>([&](int lane) {
        const float value = distance < 0 ? __shfl_up_sync(~0U, pixel[lane], -distance, 4)
                                         : __shfl_down_sync(~0U, pixel[lane], distance, 4);
        return exists ? value : fill_;
      });
    });
  }

  int top_, own_left_, height_, width_;
  float fill_;
};

}  // namespace taut
