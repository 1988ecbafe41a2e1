// The first two layers of an inverted residual block (Sandler et al., 2018, arXiv:1801.04381) as
// one kernel, for any GPU: a pointwise convolution that expands the channels, with mma.sync on
// 16-bit or 8-bit operands, and a depthwise one. The wide image between them never leaves
// registers.
//
// A block stages a strip of the narrow image, up to 32 pixels wide, in shared memory. Each warp
// keeps both layers' weights for 16 channels in registers, and moves down the strip as
// depthwise_strip.cuh describes.
#pragma once

#include "backends/cuda/device/depthwise_strip.cuh"
#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/families/expansion/expansion_config.h"

namespace taut::expansion {

/// expansion.cpp writes these members.
template <class P>
concept ExpansionProblem = DepthwiseStripProblem<P> && requires(const P p, int i) {
  typename P::Element;
  typename P::Accumulator;
  P::kConfig;
  P::kConstantWeights;   // whether both layers may be loaded before the previous kernel has ended
  p.a(i, i), p.w(i, i);  // the rows of the first layer's matmul: (0, row)
};

template <class P>
class Tile {
  static constexpr Config c = P::kConfig;
  static constexpr SlidingWindow w = c.window;
  using Index = typename P::Index;
  using Element = typename P::Element;
  static constexpr int kChunkElements = 16 / sizeof(Element);
  /// For each chunk of K, the thread's words of its two channels.
  using Weights = Lanes<Lanes<u32, 2>, c.chunks>;

 public:
  TAUT_DEVICE Tile(const P& p, u32 patch) : p_(p), patch_(patch) {
    strip_.image = p.direction.block();
    const int group =
        take_digit<Index>(strip_.image, (P::kChannels + c.channels() - 1) / c.channels());
    warp_channel_ = group * c.channels() + threadIdx.x / 32 * kWarpChannels;
    strip_.x = take_digit(strip_.image, p.strips_x()) * w.results();
    strip_.y = take_digit(strip_.image, p.strips_y()) * w.strip_height;
    corner_ = DepthwiseStrip<P>::corner(p, strip_);
    corner_.y = ::max(corner_.y, 0);
  }

  TAUT_DEVICE void run() const {
    const int channel = warp_channel_ + lane() / 4 * 2;
    if (!P::kConstantWeights) p_.dependent_launch.wait();
    const Weights weights = each<c.chunks>([&](int chunk) {
      return each<2>([&](int i) {
        return load_piece<u32>(p_.w(0, ::min(channel, P::kChannels - 2) + i) +
                               kChunkElements * chunk + lane() % 4 * kChunkElements / 4);
      });
    });
    const DepthwiseStrip<P> depthwise(p_, channel);
    if (P::kConstantWeights) p_.dependent_launch.wait();
    stage_patch();
    if (warp_channel_ >= P::kChannels) return;

    const u32 first_row = patch_ - corner_.y * c.row_bytes() + lane() % 8 * c.pixel_bytes();
    const Lanes<u32, 2> operands{
        computed_once(first_row + lane() / 8 * 16),
        computed_once(first_row + ::min(lane() / 8, (c.chunks - 1) % 4) * 16)};
    OverflowCheck overflow{p_.fault};
    depthwise.run(strip_, overflow, [&](int y) { return expand_row(weights, operands, y); });
  }

 private:
  TAUT_DEVICE static int lane() { return threadIdx.x % 32; }

  /// Its pixels lie in the order in which mma takes them, and it leaves out the padding's rows.
  TAUT_DEVICE void stage_patch() const {
    constexpr int kPieces = 8 * w.mma_tiles() * c.chunks;
    const int rows = ::min(c.patch_height, static_cast<int>(p_.height()) - corner_.y);
#pragma unroll
    for (int first = 0; first < kPieces; first += P::kThreads) {
      const u32 piece = first + threadIdx.x, slot = piece / c.chunks, chunk = piece % c.chunks;
      if (piece >= kPieces) break;
      const int x = corner_.x + column_of_operand<w>(slot / 8, slot % 8);
      const Index pixel = (strip_.image * p_.height() + corner_.y) * p_.width() + x;
#pragma unroll
      for (int row = 0; row < c.patch_height; ++row) {
        copy_async(patch_ + row * c.row_bytes() + slot * c.pixel_bytes() + 16 * chunk,
                   p_.a(0, pixel + row * p_.width()) + kChunkElements * chunk,
                   row < rows && x >= 0 && x < p_.width());
      }
    }
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
  }

  /// `operands` has the thread's addresses in row 0, for four chunks of K and for the last ones.
  TAUT_DEVICE auto expand_row(const Weights& weights, const Lanes<u32, 2>& operands, int y) const {
    typename P::Accumulator sums[w.mma_tiles()][1][4] = {};
#pragma unroll
    for (int first = 0; first < c.chunks; first += 4) {
      const int count = ::min(4, c.chunks - first);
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
            mma<Element, true>(sums[tile][0], join_lanes(low, weights[first + i + 1]), pixels[i],
                               pixels[i + 1]);
          } else if constexpr (kIsHalf<Element>) {
            mma_of_8<Element>(sums[tile][0], low[0], low[1], pixels[i]);
          } else {
            mma<Element, true>(sums[tile][0], join_lanes(low, Lanes<u32, 2>{}), pixels[i], 0);
          }
        }
      }
    }
    return each<w.own_columns>([&](int x) { return pixel_of_accumulators<2>(sums, x); });
  }

  const P& p_;
  u32 patch_;
  StripPlace<Index> strip_, corner_;  ///< The second is the patch's.
  int warp_channel_;
};

template <ExpansionProblem P>
TAUT_DEVICE void run(const P& p) {
  extern __shared__ __align__(16) u8 memory[];
  Tile<P>(p, shared_address(memory)).run();
}

}  // namespace taut::expansion
