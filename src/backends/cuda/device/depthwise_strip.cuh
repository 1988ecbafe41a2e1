// A depthwise convolution of an image that a kernel is computing, as sliding_window.cuh describes
// it. A thread keeps the filters of two channels in registers.
#pragma once

#include "backends/cuda/device/problem.cuh"
#include "backends/cuda/device/sliding_window.cuh"
#include "backends/cuda/device/thread_group.cuh"

namespace taut {

/// `DepthwiseChain::write` generates these members. The window is the depthwise convolution's.
template <class P>
concept DepthwiseStripProblem = KernelProblem<P> && HasWindow<P> && requires(const P p, int i) {
  P::kWindow, P::kChannels;
  p.strips_y(), p.strips_x();
  p.filters();  // of [tap, channel]
  // The epilogues of the image and of the result, as `write_channel_epilogue` describes them.
  p.prepare_image(i), p.prepare_result(i);
  requires !P::kSums || requires { p.sums(); };  // for a pool: [image, strip, channel]
};

template <DepthwiseStripProblem P>
class DepthwiseStrip {
  using Index = typename P::Index;

 public:
  static constexpr SlidingWindow kWindow = P::kWindow;
  static constexpr int kLanes = 2;

  /// It loads the weights. The channel may lie past the last.
  TAUT_DEVICE DepthwiseStrip(const P& p, int channel)
      : p_(p),
        channel_(channel),
        filter_(each<kWindow.height * kWindow.width>(
            [&](int tap) { return load<2>(p.filters() + tap * P::kChannels + safe_channel()); })),
        finish_image_(p.prepare_image(safe_channel() / 2)),
        finish_result_(p.prepare_result(safe_channel() / 2)) {}

  TAUT_DEVICE static StripPlace<Index> corner(const P& p, const StripPlace<Index>& strip) {
    return corner_of_strip<kWindow>(strip, p.pad_top(), p.pad_left());
  }

  /// `sums_of_row(y)` gives the thread's accumulators for a row of the image.
  template <class SumsOfRow>
  TAUT_DEVICE void run(const StripPlace<Index>& strip, OverflowCheck& overflow,
                       SumsOfRow sums_of_row) const {
    constexpr SlidingWindow w = kWindow;
    using Pixel = Lanes<float, 2>;
    const StripResults<w, Index> results(strip, p_.result_height(), p_.result_width(),
                                         channel_ < P::kChannels);
    if (results.rows <= 0) return;
    Pixel total = {};
    const auto make_row = [&](int y) {
      const auto sums = sums_of_row(y);
      return each<w.own_columns>([&](int x) { return finish_image_(sums[x], false, overflow, 0); });
    };
    const auto add = [&](Pixel& sum, int tap_y, const Pixel* columns) {
#pragma unroll
      for (int i = 0; i < 2 * w.width; ++i)
        sum[i % 2] += columns[i / 2][i % 2] * filter_[tap_y * w.width + i / 2][i % 2];
    };
    const auto finish = [&](int row, int i, const Pixel& sum) {
      const Pixel result =
          finish_result_(sum, results.has(row, i), overflow, results.pixel(row, i));
      if (P::kSums && results.has(row, i)) total = {total[0] + result[0], total[1] + result[1]};
    };
    const StripPlace<Index> start = corner(p_, strip);
    WindowStrip<w, 2>(start.y, start.x, p_.height(), p_.width(), 0)
        .run(results.rows, make_row, add, finish);

    if constexpr (P::kSums) {
      total = reduce_thread_group<4, 1, 32>(total, [](float a, float b) { return a + b; });
      const Index number =
          (strip.image * p_.strips_y() + quotient(strip.y, w.strip_height)) * p_.strips_x() +
          quotient(strip.x, w.results());
      store<2>(p_.sums() + number * P::kChannels + channel_, total,
               threadIdx.x % 4 == 0 && channel_ < P::kChannels);
    }
  }

 private:
  TAUT_DEVICE int safe_channel() const { return ::min(channel_, P::kChannels - 2); }

  const P& p_;
  int channel_;
  Lanes<Lanes<float, 2>, kWindow.height * kWindow.width> filter_;
  decltype(p_.prepare_image(0)) finish_image_;
  decltype(p_.prepare_result(0)) finish_result_;
};

}  // namespace taut
