// Depthwise convolution of a channels-last image as products with Toeplitz matrices, with mma.sync
// on 16-bit operands, for GPUs from Hopper on. Its stride is 1, and its filter at most 7 pixels a
// side.
//
// For one channel, a row of the filter is a banded matrix that takes 16 columns of the image to 8
// of the result. So 128 results take one product for each row of the filter. A block transposes a
// patch of 32 channels into planes in shared memory, each warp convolves a few planes in place, and
// the block transposes them back. A product's rows are the tile's even rows and then its odd ones,
// so that each matrix that is loaded serves two rows of the filter.
#pragma once

#include "backends/cuda/device/hopper.cuh"
#include "backends/cuda/device/problem.cuh"
#include "backends/cuda/families/depthwise/toeplitz_config.h"

namespace taut::toeplitz {

/// toeplitz.cpp writes these members.
template <class P>
concept ToeplitzProblem = KernelProblem<P> && HasWindow<P> && requires(const P p, int i) {
  typename P::Element;
  P::kConfig, P::kChannels;
  P::kConstantWeights;  // whether they may be read before the previous kernel has ended
  p.tiles_y(), p.tiles_x(), p.input(), p.weights();
  // As `write_channel_epilogue` describes them. The first takes one channel, and stores nothing.
  // The second only stores 8, which have been rounded to Element.
  p.prepare_result(i), p.prepare_store(i);
};

template <class P>
class Tile {
  static constexpr Config c = P::kConfig;
  static constexpr int kOwn = c.warp_channels();
  using Index = typename P::Index;
  using Element = typename P::Element;
  using Piece = typename Chunk<2 * kOwn>::Type;
  /// For each row of the filter, two adjacent taps of each of the warp's channels.
  using Weights = Lanes<Lanes<Lanes<u32, kOwn / 2>, 2>, c.filter_height>;
  using Matrices = Lanes<u32, 8>;

 public:
  TAUT_DEVICE Tile(const P& p, u8* memory) : p_(p), memory_(memory) {
    image_ = p.direction.block();
    first_channel_ =
        take_digit<Index>(image_, (P::kChannels + kBlockChannels - 1) / kBlockChannels) *
        kBlockChannels;
    left_ = take_digit(image_, p.tiles_x()) * c.tile_width();
    top_ = take_digit(image_, p.tiles_y()) * kTileHeight;
  }

  TAUT_DEVICE void run() const {
    const int channel = ::min(first_channel_ + warp() * kOwn, P::kChannels - kOwn);
    if (!P::kConstantWeights) p_.dependent_launch.wait();
    const Weights weights = load_weights(channel);
    const auto finish = make_each<kOwn>([&](int i) { return p_.prepare_result(channel + i); });
    if (P::kConstantWeights) p_.dependent_launch.wait();
    stage_patch();
    __syncthreads();
    OverflowCheck overflow{p_.fault};
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const auto taps = each<c.filter_height>([&](int y) {
        return __byte_perm(weights[y][0][i / 2], weights[y][1][i / 2],
                           i % 2 == 0 ? 0x5410 : 0x7632);
      });
      convolve(plane_of(warp() * kOwn + i), taps, channel + i,
               [&](float sum) { return finish[i]({sum}, false, overflow, 0); });
    }
    __syncthreads();
    store(overflow);
  }

 private:
  TAUT_DEVICE static int lane() { return threadIdx.x % 32; }
  TAUT_DEVICE static int warp() { return threadIdx.x / 32; }
  TAUT_DEVICE int own_channel() const { return first_channel_ + lane() % 4 * 8; }

  /// The order in which stmatrix leaves the channels when each thread has 8 of them.
  TAUT_DEVICE u8* plane_of(int channel) const {
    return memory_ + (channel % 8 / 2 * 8 + channel / 8 * 2 + channel % 2) * c.plane_bytes();
  }

  /// From the result's column to the first of the thread's two in the lower half of K. Of the two
  /// halves, only one has taps for the thread.
  TAUT_DEVICE static int distance() { return lane() % 4 * 2 - lane() / 4; }

  TAUT_DEVICE Weights load_weights(int channel) const {
    const int first = (distance() + 1 & 7) - 1;
    return each<c.filter_height>([&](int y) {
      return each<2>([&](int i) {
        return bit_cast<Lanes<u32, kOwn / 2>>(load_piece<Piece>(
            p_.weights() + (y * P::kFilterWidth + first + i) * P::kChannels + channel,
            is_below(first + i, P::kFilterWidth)));
      });
    });
  }

  /// Each warp takes every so many rows.
  TAUT_DEVICE void stage_patch() const {
    constexpr int kRows = (c.patch_height() + c.warps - 1) / c.warps;
    const Index top = top_ - p_.pad_top() + warp(), left = left_ - p_.pad_left() + lane() / 4;
    const auto* const first =
        p_.input() +
        (((image_ * p_.height() + top) * p_.width() + left) * P::kChannels + own_channel());
    const auto exists = [&](int row) { return row * c.warps + warp() < c.patch_height(); };
    const auto pixels = each<kRows>([&](int row) {
      const bool has_row =
          exists(row) && is_below(top + row * c.warps, p_.height()) && own_channel() < P::kChannels;
      return each<c.blocks + 1>([&](int block) {
        return load_piece<uint4>(first + (row * c.warps * p_.width() + 8 * block) * P::kChannels,
                                 has_row && is_below(left + 8 * block, p_.width()));
      });
    });
    const u32 to = shared_address(memory_) + lane() * c.plane_bytes() + c.row_offset(warp());
#pragma unroll
    for (int row = 0; row < kRows && exists(row); ++row) {
#pragma unroll
      for (int block = 0; block <= c.blocks; ++block)
        store_matrices<true>(to + c.row_offset(row * c.warps) + 16 * block,
                             bit_cast<Lanes<u32, 4>>(pixels[row][block]));
    }
  }

  /// Matrix i has the rows i, i + 2, ... of a block of columns.
  TAUT_DEVICE static Matrices load_block(const u8* plane, int block) {
    const auto from = [&](int first) {
      const int row = ::min(first + lane() / 8, c.filter_height) + lane() % 8 * 2;
      return shared_address(plane) + c.row_offset(row) + 16 * block;
    };
    const Lanes<u32, 4> low = load_matrices(from(0));
    if constexpr (c.filter_height > 5) return join_lanes(low, load_matrices(from(4)));
    if constexpr (c.filter_height > 3)
      return join_lanes(low, join_lanes(load_two_matrices(from(4)), Lanes<u32, 2>{}));
    return join_lanes(low, Lanes<u32, 4>{});
  }

  template <class Finish>
  TAUT_DEVICE void convolve(u8* plane, const Lanes<u32, c.filter_height>& taps, int channel,
                            Finish finish) const {
    const bool is_low = distance() >= -1;
    const auto blocks = each<c.blocks + 1>([&](int block) { return load_block(plane, block); });
    float sums[c.blocks][4] = {};
#pragma unroll
    for (int y = 0; y < c.filter_height; ++y) {
#pragma unroll
      for (int i = 0; i < c.blocks; ++i) {
        mma<Element>(sums[i],
                     {blocks[i][y], blocks[i][y + 1], blocks[i + 1][y], blocks[i + 1][y + 1]},
                     is_low ? taps[y] : 0, is_low ? 0 : taps[y]);
      }
    }
    // Zero times an infinity is NaN, in every column of the row. It must not spread beyond the
    // band.
    float total = 0;
#pragma unroll
    for (const auto& own : sums) total += (own[0] + own[1]) + (own[2] + own[3]);
    if (__any_sync(~0U, total != total)) {
#pragma unroll
      for (int i = 0; i < 4 * c.blocks; ++i) {
        sums[i / 4][i % 4] = sum_directly(plane, p_.weights() + channel, lane() / 4 * 2 + i / 2 % 2,
                                          i / 4 * 8 + lane() % 4 * 2 + i % 2);
      }
    }
    __syncwarp();  // the plane has been read
#pragma unroll
    for (int i = 0; i < 2 * c.blocks; ++i) {
      const float* pair = &sums[i / 2][i % 2 * 2];
      *reinterpret_cast<u32*>(plane + c.row_offset(lane() / 4 * 2 + i % 2) + i / 2 * 16 +
                              lane() % 4 * 4) = pack<Element>(finish(pair[0]), finish(pair[1]));
    }
  }

  __device__ __noinline__ static float sum_directly(const u8* plane, const Element* weights, int y,
                                                    int x) {
    float sum = 0;
#pragma unroll 1
    for (int tap = 0; tap < c.filter_height * P::kFilterWidth; ++tap) {
      const auto* row =
          reinterpret_cast<const Element*>(plane + c.row_offset(y + tap / P::kFilterWidth));
      sum += widen(row[x + tap % P::kFilterWidth]) * widen(weights[tap * P::kChannels]);
    }
    return sum;
  }

  TAUT_DEVICE void store(OverflowCheck& overflow) const {
    const auto store_vector = p_.prepare_store(::min(own_channel(), P::kChannels - 8) / 8);
    const u32 from = shared_address(memory_) + lane() * c.plane_bytes() + c.row_offset(warp());
#pragma unroll
    for (int row = 0; row < kTileHeight; row += c.warps) {
#pragma unroll
      for (int block = 0; block < c.blocks; ++block) {
        const Index y = top_ + row + warp(), x = left_ + 8 * block + lane() / 4;
        store_vector(
            widen_all<Element>(load_matrices<true>(from + c.row_offset(row) + 16 * block)),
            y < p_.result_height() && x < p_.result_width() && own_channel() < P::kChannels,
            overflow, (image_ * p_.result_height() + y) * p_.result_width() + x);
      }
    }
  }

  const P& p_;
  u8* memory_;
  Index image_, top_, left_;
  int first_channel_;
};

template <ToeplitzProblem P>
TAUT_DEVICE void run(const P& p) {
  extern __shared__ __align__(16) u8 memory[];
  Tile<P>(p, memory).run();
}

}  // namespace taut::toeplitz
