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

template <PooledStemProblem P>
class MaxPoolStrip {
  using Index = typename P::Index;

 public:
  static constexpr SlidingWindow kWindow = P::kPool;
  static constexpr int kLanes = P::kLanes;

  /// For the thread's filters from this one on, which may lie past the last.
  TAUT_DEVICE MaxPoolStrip(const P& p, int filter)
      : p_(p),
        filter_(filter),
        finish_result_(p.prepare_result(::min(filter, P::kN - kLanes) / kLanes)),
        finish_pooled_(p.prepare_pooled(::min(filter, P::kN - kLanes) / kLanes)) {}

  TAUT_DEVICE static StripPlace<Index> corner(const P& p, const StripPlace<Index>& strip) {
    return corner_of_strip<kWindow>(strip, p.pool_pad_top(), p.pool_pad_left());
  }

  /// `sums_of_row(y)` gives the thread's accumulators for a row of the convolution's result.
  template <class SumsOfRow>
  TAUT_DEVICE void run(const StripPlace<Index>& strip, OverflowCheck& overflow,
                       SumsOfRow sums_of_row) const {
    constexpr SlidingWindow w = kWindow;
    using Pixel = Lanes<float, kLanes>;
    using Rounded = typename Chunk<kLanes * sizeof(typename P::Stored)>::Type;
    const StripResults<w, Index> results(strip, p_.pooled_height(), p_.pooled_width(),
                                         filter_ < P::kN);
    if (results.rows <= 0) return;
    const auto make_row = [&](int y) {
      const auto sums = sums_of_row(y);
      return each<w.own_columns>([&](int x) {
        return P::kPoolsFirst ? sums[x] : finish_result_(sums[x], false, overflow, 0);
      });
    };
    const auto add = [](Pixel& largest, int /*tap_y*/, const Pixel* columns) {
      largest = each<kLanes>([&](int lane) {
        float most = columns[0][lane];
#pragma unroll
        for (int x = 1; x < P::kPool.width; ++x) most = fn::max(most, columns[x][lane]);
        return fn::max(largest[lane], most);
      });
    };
    const auto finish = [&](int row, int i, const Pixel& largest) {
      // Rounding keeps the order, so it can wait until here.
      const auto rounded = narrow_all<typename P::Stored, Rounded>(
          P::kPoolsFirst ? finish_result_(largest, false, overflow, 0) : largest);
      if constexpr (P::kChecksResult)
        overflow.add_rounded(results.has(row, i) ? rounded : Rounded{});
      finish_pooled_(widen_all<typename P::Stored>(rounded), results.has(row, i), overflow,
                     results.pixel(row, i));
    };
    const StripPlace<Index> start = corner(p_, strip);
    WindowStrip<w, kLanes, true>(start.y, start.x, p_.result_height(), p_.result_width(),
                                 -infinity())
        .run(results.rows, make_row, add, finish);
  }

 private:
  const P& p_;
  int filter_;
  decltype(p_.prepare_result(0)) finish_result_;
  decltype(p_.prepare_pooled(0)) finish_pooled_;
};

}  // namespace taut::stem
