// Depthwise convolution of a channels-last image with mma.sync, on 16-bit operands, for any GPU.
// Each tap is a diagonal matrix over 8 channels. That wastes most of the tensor cores' work, but
// needs far fewer instructions than FMAs on widened pixels do.
//
// A block stages a patch of up to 64 channels in shared memory. Each warp takes 8 of them, keeps
// their weights in registers, and moves a line of 16 pixels down the patch. Its results overwrite
// rows that it has finished with, and leave from there in whole lines of memory.
#pragma once

#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/device/problem.cuh"
#include "backends/cuda/families/depthwise/mma_depthwise_config.h"

namespace taut::mma_depthwise {

/// mma_depthwise.cpp writes these members.
template <class P>
concept MmaDepthwiseProblem = KernelProblem<P> && HasWindow<P> &&
    requires(const P p, int i, OverflowCheck overflow, typename P::Stored* own) {
  typename P::Element;
  P::kConfig, P::kChannels;
  P::kConstantW;  // whether the weights may be read before the previous kernel has ended
  p.tiles_y(), p.tiles_x(), p.input(), p.weights();
  // The epilogue for a pair of channels, which stores to `own`: (image, y, x, channel / 2, ...).
  p.finish(i, i, i, i, Lanes<float, 2>{}, overflow, own);
  p.result(i, i, i, i);  // the address of (image, y, x, channel / 8)
};

template <class P>
class Tile {
  static constexpr Config c = P::kConfig;
  using Index = typename P::Index;
  using Element = typename P::Element;
  using Weights = Lanes<Lanes<u32, c.filter_width>, c.filter_height>;

 public:
  TAUT_DEVICE Tile(const P& p, u8* memory) : p_(p), memory_(memory) {
    image_ = p.direction.block();
    first_channel_ =
        take_digit<Index>(image_, (P::kChannels + c.channels() - 1) / c.channels()) * c.channels();
    left_ = take_digit(image_, p.tiles_x()) * c.tile_width;
    top_ = take_digit(image_, p.tiles_y()) * c.tile_height();
  }

  TAUT_DEVICE void run() const {
    if (!P::kConstantW) p_.dependent_launch.wait();
    const Weights weights = load_weights();
    if (P::kConstantW) p_.dependent_launch.wait();
    stage_patch();
    wait_for_copies<0>();
    __syncthreads();
    OverflowCheck overflow{p_.fault};
    // Zero times an infinity is NaN, which must not spread to the other channels.
    const bool has_nan = has(warp_channel()) && multiply(weights, overflow);
    if (__any_sync(~0U, has_nan)) recompute(overflow);
    __syncthreads();
    store();
  }

 private:
  TAUT_DEVICE static int lane() { return threadIdx.x % 32; }
  TAUT_DEVICE int warp_channel() const { return first_channel_ + threadIdx.x / 32 * kWarpChannels; }
  TAUT_DEVICE static bool has(int channel) {
    return P::kChannels % c.channels() == 0 || channel < P::kChannels;
  }
  TAUT_DEVICE static int column_offset(int x) {
    return (x % c.stride_x * c.phase_width() + x / c.stride_x) * c.pixel_bytes();
  }
  /// Of the result's pixel (y, x) in the tile: in the last row of the patch that it needs.
  TAUT_DEVICE static int result_offset(int y, int x) {
    return (y * c.stride_y + c.filter_height - 1) * c.row_bytes() + x * c.pixel_bytes();
  }

  /// As mma's right operand has a diagonal: the thread of column n has rows n and its neighbour.
  TAUT_DEVICE Weights load_weights() const {
    const int own = lane() / 4;
    const bool is_on_diagonal = own / 2 == lane() % 4 && has(warp_channel());
    return each<c.filter_height>([&](int y) {
      return each<c.filter_width>([&](int x) {
        const auto* weight =
            p_.weights() + (y * c.filter_width + x) * P::kChannels + warp_channel() + own;
        return u32{load_piece<u16>(weight, is_on_diagonal)} << own % 2 * 16;
      });
    });
  }

  /// Each thread keeps to one column, and takes every so many rows of it.
  TAUT_DEVICE void stage_patch() const {
    constexpr int kColumns = c.patch_width() < 32 ? c.patch_width() : 32, kRows = 32 / kColumns;
    const int vector = threadIdx.x % c.warps, pixel = threadIdx.x / c.warps;
    const int channel = first_channel_ + vector * kWarpChannels;
    const Index top = top_ * c.stride_y - p_.pad_top() + pixel / kColumns;
#pragma unroll
    for (int first = 0; first < c.patch_width(); first += kColumns) {
      const int column = first + pixel % kColumns;
      if (pixel >= kRows * kColumns || column >= c.patch_width()) break;
      const Index x = left_ * c.stride_x - p_.pad_left() + column;
      const bool has_column = x >= 0 && x < p_.width() && has(channel);
      const auto* from =
          p_.input() + (((image_ * p_.height() + top) * p_.width() + x) * P::kChannels + channel);
      const u32 to = shared_address(memory_) + pixel / kColumns * c.row_bytes() +
                     column_offset(column) + 16 * vector;
#pragma unroll
      for (int row = 0; row < c.patch_height(); row += kRows) {
        if (row + kRows > c.patch_height() && row + pixel / kColumns >= c.patch_height()) break;
        const bool is_inside = has_column && top + row >= 0 && top + row < p_.height();
        copy_async(to + row * c.row_bytes(), from + row * p_.width() * P::kChannels, is_inside);
      }
    }
    commit_copies();
  }

  /// A row of each strip, for the thread's pixel `h` of the 16.
  TAUT_DEVICE void finish(int row, int h, const Lanes<float, 2>& sums,
                          OverflowCheck& overflow) const {
    const int y = row + (c.tile_width == 8 ? h * c.strip_height : 0),
              x = (lane() / 4 + 8 * h) % c.tile_width;
    auto* const own = reinterpret_cast<typename P::Stored*>(memory_ + result_offset(y, x) +
                                                            threadIdx.x / 32 * 16) +
                      lane() % 4 * 2;
    if (top_ + y < p_.result_height() && left_ + x < p_.result_width())
      p_.finish(image_, top_ + y, left_ + x, warp_channel() / 2 + lane() % 4, sums, overflow, own);
  }

  /// Returns whether the thread has seen a NaN, which any other channel's infinity leads to.
  TAUT_DEVICE bool multiply(const Weights& weights, OverflowCheck& overflow) const {
    constexpr int kRows = (c.strip_height - 1) * c.stride_y + c.filter_height;
    const int pixel = lane() % 16;
    const u32 first = shared_address(memory_) + threadIdx.x / 32 * 16 +
                      pixel % c.tile_width * c.pixel_bytes() +
                      pixel / c.tile_width * c.strip_height * c.stride_y * c.row_bytes();
    const u32 of_pair = first + (lane() < 16 ? 0 : column_offset(1));
    float sums[c.strip_height][4] = {};
    float total = 0;
#pragma unroll
    for (int y = 0; y < kRows; ++y) {
#pragma unroll
      for (int x = 0; x < c.filter_width; x += 2) {
        const int offset = y * c.row_bytes() + column_offset(x);
        const bool is_pair = x + 1 < c.filter_width;
        const auto pixels = is_pair
                                ? load_matrices(of_pair + offset)
                                : join_lanes(load_two_matrices(first + offset), Lanes<u32, 2>{});
#pragma unroll
        for (int row = 0; row < c.strip_height; ++row) {
          const int tap = y - row * c.stride_y;
          if (tap < 0 || tap >= c.filter_height) continue;
          if (is_pair) {
            mma<Element>(sums[row], pixels, weights[tap][x], weights[tap][x + is_pair]);
          } else {
            mma_of_8<Element>(sums[row], pixels[0], pixels[1], weights[tap][x]);
          }
        }
      }
      if (const int since = y + 1 - c.filter_height; since >= 0 && since % c.stride_y == 0) {
        const float* done = sums[since / c.stride_y];
        total += done[0] + done[2];
        __syncwarp();  // the row has been read
#pragma unroll
        for (int h = 0; h < 2; ++h)
          finish(since / c.stride_y, h, {done[2 * h], done[2 * h + 1]}, overflow);
      }
    }
    return total != total;
  }

  /// The same results by FMAs, from the image itself.
  TAUT_DEVICE void recompute(OverflowCheck& overflow) const {
    const int channel = warp_channel() + lane() % 4 * 2;
#pragma unroll 1
    for (int i = 0; i < 2 * c.strip_height; ++i) {
      const int h = i % 2, row = i / 2 + (c.tile_width == 8 ? h * c.strip_height : 0);
      Lanes<float, 2> sums = {};
#pragma unroll 1
      for (int tap = 0; tap < c.filter_height * c.filter_width; ++tap) {
        const Index y = (top_ + row) * c.stride_y - p_.pad_top() + tap / c.filter_width;
        const Index x = (left_ + (lane() / 4 + 8 * h) % c.tile_width) * c.stride_x - p_.pad_left() +
                        tap % c.filter_width;
        const auto pixel = load<2>(
            p_.input() + (((image_ * p_.height() + y) * p_.width() + x) * P::kChannels + channel),
            y >= 0 && y < p_.height() && x >= 0 && x < p_.width());
        const auto weight = load<2>(p_.weights() + tap * P::kChannels + channel);
        sums = each<2>([&](int e) { return sums[e] + pixel[e] * weight[e]; });
      }
      finish(i / 2, h, sums, overflow);
    }
  }

  TAUT_DEVICE void store() const {
    constexpr int kRows = 32 / c.tile_width;
    const int vector = threadIdx.x % c.warps, pixel = threadIdx.x / c.warps;
    const int x = pixel % c.tile_width;
    if (left_ + x >= p_.result_width() || !has(first_channel_ + vector * kWarpChannels)) return;
#pragma unroll
    for (int row = 0; row < c.tile_height(); row += kRows) {
      const int y = row + pixel / c.tile_width;
      if (y >= c.tile_height() || top_ + y >= p_.result_height()) break;
      *reinterpret_cast<uint4*>(
          p_.result(image_, top_ + y, left_ + x, first_channel_ / kWarpChannels + vector)) =
          reinterpret_cast<const uint4*>(memory_ + result_offset(y, x))[vector];
    }
  }

  const P& p_;
  u8* memory_;
  Index image_, top_, left_;
  int first_channel_;
};

template <MmaDepthwiseProblem P>
TAUT_DEVICE void run(const P& p) {
  extern __shared__ __align__(16) u8 memory[];
  Tile<P>(p, memory).run();
}

}  // namespace taut::mma_depthwise
