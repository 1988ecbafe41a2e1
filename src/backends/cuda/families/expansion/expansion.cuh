// The first two layers of an inverted residual block (Sandler et al., 2018, arXiv:1801.04381) as one
// kernel, on 16-bit operands, for any GPU: a pointwise convolution that expands the channels, and a
// depthwise one. The wide image between them never leaves registers.
//
// A block stages a strip of the narrow image, up to 32 pixels wide, in shared memory. Each warp
// keeps both layers' weights for 16 channels in registers, and moves down the strip as
// sliding_window.cuh describes. It may also store the sum of its results, for a pool.
#pragma once

#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/device/problem.cuh"
#include "backends/cuda/device/sliding_window.cuh"
#include "backends/cuda/device/thread_group.cuh"
#include "backends/cuda/families/expansion/expansion_config.h"

namespace taut::expansion {

/// expansion.cpp writes these members. The window is the depthwise convolution's.
template <class P>
concept ExpansionProblem = KernelProblem<P> && HasWindow<P> && requires(const P p, int i) {
  typename P::Element;
  P::kConfig, P::kChannels;
  P::kConstantWeights;  // whether both layers may be loaded before the previous kernel has ended
  p.tiles_y(), p.tiles_x();
  p.a(i, i), p.w(i, i);  // the rows of the first layer's matmul: (0, row)
  p.filters();           // of the second: [tap, channel]
  p.prepare_expanded(i), p.prepare_result(i);  // as `write_channel_epilogue` describes them
  requires !P::kSums || requires { p.sums(); };  // of [image, tile, channel]
};

template <class P>
class Tile {
  static constexpr Config c = P::kConfig;
  static constexpr SlidingWindow w = c.window;
  using Index = typename P::Index;
  using Element = typename P::Element;
  using Strip = WindowStrip<w, 2>;
  using Pixel = typename Strip::Pixel;
  /// For each 8 elements of K, the thread's pairs of its two channels.
  using Weights = Lanes<Lanes<u32, 2>, c.chunks()>;

 public:
  TAUT_DEVICE Tile(const P& p, u32 patch) : p_(p), patch_(patch) {
    number_ = blockIdx.x;
    const int group = take_digit<Index>(number_, (P::kChannels + c.channels() - 1) / c.channels());
    warp_channel_ = group * c.channels() + threadIdx.x / 32 * kWarpChannels;
    image_ = number_;
    result_left_ = take_digit(image_, p.tiles_x()) * w.results();
    result_top_ = take_digit(image_, p.tiles_y()) * w.strip_height;
    left_ = w.is_whole() ? 0 : result_left_ * w.stride_x - p.pad_left();
    top_ = result_top_ * w.stride_y - p.pad_top();
    patch_top_ = ::max(::min(top_, static_cast<int>(p.height()) - 1), 0);
  }

  TAUT_DEVICE void run() const {
    const int own_channel = warp_channel_ + lane() / 4 * 2;
    const int channel = ::min(own_channel, P::kChannels - 2);
    if (!P::kConstantWeights) p_.dependent_launch.wait();
    const Weights weights = each<c.chunks()>([&](int chunk) {
      return each<2>([&](int i) {
        return load_piece<u32>(p_.w(0, channel + i) + 8 * chunk + lane() % 4 * 2);
      });
    });
    const auto filter = each<w.height * w.width>(
        [&](int tap) { return load<2>(p_.filters() + tap * P::kChannels + channel); });
    const auto finish_expanded = p_.prepare_expanded(channel / 2);
    const auto finish_result = p_.prepare_result(channel / 2);
    if (P::kConstantWeights) p_.dependent_launch.wait();
    stage_patch();
    if (warp_channel_ >= P::kChannels) return;

    OverflowCheck overflow{p_.fault};
    const int rows = ::min(w.strip_height, static_cast<int>(p_.result_height()) - result_top_);
    const int first_result = lane() % 4 * w.own_results();
    const int results = computed_once(
        own_channel < P::kChannels
            ? ::min(w.results(), static_cast<int>(p_.result_width()) - result_left_) - first_result
            : 0);
    const u32 first_row = patch_ - patch_top_ * c.row_bytes() + lane() % 8 * c.pixel_bytes();
    const Lanes<u32, 2> operands{computed_once(first_row + lane() / 8 * 16),
                                 computed_once(first_row + ::min(lane() / 8, (c.chunks() - 1) % 4) * 16)};
    const Index first_pixel = computed_once((image_ * p_.result_height() + result_top_) * p_.result_width() +
                              result_left_ + first_result);
    Pixel total = {};
    Strip(top_, left_, p_.height(), p_.width(), 0)
        .run(
            rows, [&](int y) { return expand_row(weights, operands, y, finish_expanded, overflow); },
            [&](Pixel& sum, int tap_y, const Pixel* columns) {
#pragma unroll
              for (int i = 0; i < 2 * w.width; ++i)
                sum[i % 2] += columns[i / 2][i % 2] * filter[tap_y * w.width + i / 2][i % 2];
            },
            [&](int row, int i, const Pixel& sum) {
              const bool is_inside = i < results && is_below(row, rows);
              const Pixel result =
                  finish_result(sum, is_inside, overflow, first_pixel + row * p_.result_width() + i);
              if (P::kSums && is_inside)  total = {total[0] + result[0], total[1] + result[1]};
            });
    if constexpr (P::kSums) {
      total = reduce_thread_group<4, 1, 32>(total, [](float a, float b) { return a + b; });
      if (lane() % 4 == 0 && own_channel < P::kChannels)
        store<2>(p_.sums() + number_ * P::kChannels + channel, total);
    }
  }

 private:
  TAUT_DEVICE static int lane() { return threadIdx.x % 32; }

  /// Its pixels lie in the order in which mma takes them, and it leaves out the padding's rows.
  TAUT_DEVICE void stage_patch() const {
    constexpr int kPieces = 8 * w.mma_tiles() * c.chunks();
    const int rows = ::min(c.patch_height, static_cast<int>(p_.height()) - patch_top_);
#pragma unroll
    for (int first = 0; first < kPieces; first += P::kThreads) {
      const u32 piece = first + threadIdx.x, slot = piece / c.chunks(), chunk = piece % c.chunks();
      if (piece >= kPieces) break;
      const int x = left_ + column_of_operand<w>(slot / 8, slot % 8);
      const Index pixel = (image_ * p_.height() + patch_top_) * p_.width() + x;
#pragma unroll
      for (int row = 0; row < c.patch_height; ++row) {
        copy_async(patch_ + row * c.row_bytes() + slot * c.pixel_bytes() + 16 * chunk,
                   p_.a(0, pixel + row * p_.width()) + 8 * chunk,
                   row < rows && x >= 0 && x < p_.width());
      }
    }
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
  }

  /// `operands` has the thread's addresses in row 0, for four chunks of K and for the last ones.
  template <class Finish>
  TAUT_DEVICE typename Strip::Row expand_row(const Weights& weights, const Lanes<u32, 2>& operands, int y, const Finish& finish,
                                             OverflowCheck& overflow) const {
    float sums[w.mma_tiles()][1][4] = {};
#pragma unroll
    for (int first = 0; first < c.chunks(); first += 4) {
      const int count = ::min(4, c.chunks() - first);
#pragma unroll
      for (int tile = 0; tile < w.mma_tiles(); ++tile) {
        const u32 address =
            operands[count < 4] + y * c.row_bytes() + 8 * tile * c.pixel_bytes() + 16 * first;
        const auto pixels = count > 2 ? load_matrices(address)
                                      : join_lanes(load_two_matrices(address), Lanes<u32, 2>{});
#pragma unroll
        for (int i = 0; i < count; i += 2) {
          const Lanes<u32, 2>& low = weights[first + i];
          if (i + 1 < count) {
            mma<Element>(sums[tile][0], join_lanes(low, weights[first + i + 1]), pixels[i],
                         pixels[i + 1]);
          } else {
            mma_of_8<Element>(sums[tile][0], low[0], low[1], pixels[i]);
          }
        }
      }
    }
    return each<w.own_columns>(
        [&](int x) { return finish(pixel_of_accumulators<2>(sums, x), false, overflow, 0); });
  }

  const P& p_;
  u32 patch_;
  Index number_, image_;
  int warp_channel_, result_top_, result_left_, top_, left_, patch_top_;
};

template <ExpansionProblem P>
TAUT_DEVICE void run(const P& p) {
  extern __shared__ __align__(16) u8 memory[];
  Tile<P>(p, shared_address(memory)).run();
}

}  // namespace taut::expansion
