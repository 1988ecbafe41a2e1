// The max pool of a stem's result, as sliding_window.cuh finds it in the accumulators.
#pragma once

#include "backends/cuda/device/sliding_window.cuh"
#include "backends/cuda/families/stem/operands.cuh"

namespace taut::stem {

/// pooled_stem.cpp writes these members.
template <class P>
concept PooledStemProblem = StemProblem<P> && requires(const P p, int i) {
  typename P::Stored;  // what the convolution's result is rounded to
  P::kChecksResult;    // for overflow
  P::kPool;
  P::kPoolsFirst;  // whether the convolution's epilogue keeps the order, and so can follow the pool
  P::kLanes;       // a thread's adjacent filters
  p.pooled_height(), p.pooled_width(), p.pool_pad_top(), p.pool_pad_left();
  p.prepare_result(i), p.prepare_pooled(i);  // as `write_channel_epilogue` describes them
};

/// The pixel of the convolution's result at which the strip from this pooled pixel on begins.
template <class P, class Index>
TAUT_DEVICE Tile<Index> corner_of_strip(const P& p, const Tile<Index>& pooled) {
  constexpr SlidingWindow w = P::kPool;
  return {pooled.image, 0, pooled.y * w.stride_y - p.pool_pad_top(),
          w.is_whole() ? 0 : pooled.x * w.stride_x - p.pool_pad_left()};
}

/// One warp's strip, for the thread's filters from `filter` on. `convolve_row(y)` gives the thread's
/// accumulators of a row.
template <class P, class Index, class ConvolveRow>
TAUT_DEVICE void pool_strip(const P& p, const Tile<Index>& pooled, int filter,
                            OverflowCheck& overflow, ConvolveRow convolve_row) {
  constexpr SlidingWindow w = P::kPool;
  using Strip = WindowStrip<w, P::kLanes, true>;
  using Pixel = typename Strip::Pixel;
  using Rounded = typename Chunk<P::kLanes * sizeof(typename P::Stored)>::Type;
  const int rows = fn::min<Index>(w.strip_height, p.pooled_height() - pooled.y);
  if (rows <= 0) return;
  const int first = threadIdx.x % 4 * w.own_results();
  const int results = computed_once<int>(
      filter < P::kN ? fn::min<Index>(w.results(), p.pooled_width() - pooled.x) - first : 0);
  const Index first_pixel =
      (pooled.image * p.pooled_height() + pooled.y) * p.pooled_width() + pooled.x + first;
  const auto finish_result = p.prepare_result(::min(filter, P::kN - P::kLanes) / P::kLanes);
  const auto finish_pooled = p.prepare_pooled(::min(filter, P::kN - P::kLanes) / P::kLanes);

  const auto make_row = [&](int y) {
    const typename Strip::Row sums = convolve_row(y);
    return each<w.own_columns>(
        [&](int x) { return P::kPoolsFirst ? sums[x] : finish_result(sums[x], false, overflow, 0); });
  };
  const auto add = [](Pixel& largest, int /*tap_y*/, const Pixel* columns) {
    largest = each<P::kLanes>([&](int lane) {
      float most = columns[0][lane];
#pragma unroll
      for (int x = 1; x < P::kPool.width; ++x) most = fn::max(most, columns[x][lane]);
      return fn::max(largest[lane], most);
    });
  };
  const auto finish = [&](int row, int i, const Pixel& largest) {
    // Rounding keeps the order, so it can wait until here.
    const auto rounded = narrow_all<typename P::Stored, Rounded>(
        P::kPoolsFirst ? finish_result(largest, false, overflow, 0) : largest);
    const bool is_inside = i < results && is_below(row, rows);
    if constexpr (P::kChecksResult) overflow.add_rounded(is_inside ? rounded : Rounded{});
    finish_pooled(widen_all<typename P::Stored>(rounded), is_inside, overflow,
                  first_pixel + row * p.pooled_width() + i);
  };
  const Tile<Index> corner = corner_of_strip(p, pooled);
  Strip(corner.y, corner.x, p.result_height(), p.result_width(), -infinity())
      .run(rows, make_row, add, finish);
}

}  // namespace taut::stem
