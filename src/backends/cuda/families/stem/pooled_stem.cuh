// A convolution over fewer than 8 channels and the max pool after it, with mma.sync on 16-bit
// operands, for any GPU. The convolution's result never leaves registers.
//
// A persistent block stages the image's patch for a tile up to 32 pixels wide, as stem.cuh does.
// Each warp keeps 16 or 32 filters in registers, and moves down a strip of the tile as
// sliding_window.cuh describes.
#pragma once

#include "backends/cuda/device/mma.cuh"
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
  P::kLanes;  // a thread's adjacent filters, which are an eighth of its warp's
  p.pooled_height(), p.pooled_width(), p.pool_pad_top(), p.pool_pad_left();
  p.prepare_result(i), p.prepare_pooled(i);  // as `write_channel_epilogue` describes them
};

template <class P>
class PooledWarp {
  static constexpr Config c = P::kConfig;
  static constexpr SlidingWindow w = P::kPool;
  static constexpr int kLanes = P::kLanes, kFilterWarps = c.tile_n / (8 * kLanes);
  static constexpr int kPixelBytes = 2 * c.stride_x * c.padded_channels();
  using Index = typename P::Index;
  using Strip = WindowStrip<w, kLanes>;
  using Pixel = typename Strip::Pixel;

 public:
  static constexpr int kPooledRows = c.warps / kFilterWarps * w.strip_height;

  TAUT_DEVICE PooledWarp(const P& p, int first_filter)
      : p_(p),
        filter_(first_filter + (warp() % kFilterWarps * 8 + lane() / 4) * kLanes),
        weights_(each<c.steps() * kLanes / 2>([&](int i) {
          return each<4>([&](int part) {
            return load_filter_word(p, filter_ + i % (kLanes / 2) * 2 + part % 2,
                                    i / (kLanes / 2) * 8 + part / 2 * 4 + lane() % 4);
          });
        })) {}

  /// `tile` is of the convolution's result, and does not count the pool's padding.
  TAUT_DEVICE void run(const Tile<Index>& tile, u32 patch, OverflowCheck& overflow) const {
    const int own_top = warp() / kFilterWarps * w.strip_height;
    const int top = quotient(tile.y, Index(w.stride_y)) + own_top;
    const int left = quotient(tile.x, Index(w.stride_x)), first = lane() % 4 * w.own_results();
    const int rows = ::min(w.strip_height, static_cast<int>(p_.pooled_height()) - top);
    if (rows <= 0) return;
    const int results = computed_once(filter_ < P::kN
                            ? ::min(w.results(), static_cast<int>(p_.pooled_width()) - left) - first
                            : 0);
    const Index first_pixel =
        (tile.image * p_.pooled_height() + top) * p_.pooled_width() + left + first;
    const int patch_top = tile.y - p_.pool_pad_top();
    const u32 window = computed_once(patch + column_of_operand<w>(0, lane() / 4) * kPixelBytes + lane() % 4 * 4);
    const auto finish_result = p_.prepare_result(::min(filter_, P::kN - kLanes) / kLanes);
    const auto finish_pooled = p_.prepare_pooled(::min(filter_, P::kN - kLanes) / kLanes);
    Strip(patch_top + own_top * w.stride_y, tile.x - p_.pool_pad_left(), p_.result_height(),
          p_.result_width(), -infinity())
        .run(
            rows,
            [&](int y) {
              const u32 row = window + (y - patch_top) * (4 * c.stride_y * c.patch_pitch());
              return convolve_row(row, finish_result, overflow);
            },
            [&](Pixel& largest, int /*tap_y*/, const Pixel* columns) {
              largest = each<kLanes>([&](int lane) {
                float most = columns[0][lane];
#pragma unroll
                for (int x = 1; x < w.width; ++x) most = fn::max(most, columns[x][lane]);
                return fn::max(largest[lane], most);
              });
            },
            [&](int row, int i, const Pixel& largest) {
              // Rounding keeps the order, so it can wait until here.
              const bool is_inside = i < results && is_below(row, rows);
              const auto rounded = narrow_all<typename P::Stored, Rounded>(
                  P::kPoolsFirst ? finish_result(largest, false, overflow, 0) : largest);
              if (P::kChecksResult && is_inside) overflow.add_rounded(rounded);
              finish_pooled(widen_all<typename P::Stored>(rounded), is_inside, overflow,
                            first_pixel + row * p_.pooled_width() + i);
            });
  }

 private:
  using Rounded = typename Chunk<kLanes * sizeof(typename P::Stored)>::Type;

  TAUT_DEVICE static int lane() { return threadIdx.x % 32; }
  TAUT_DEVICE static int warp() { return threadIdx.x / 32; }

  /// The thread's one of the four words from `first` on, less 4 bytes for each before it. Most of this is known when it compiles.
  TAUT_DEVICE static WindowWord own_word(int first) {
    const u32 own = lane() % 4;
    const WindowWord start = window_word<c>(first);
    WindowWord word = start;
#pragma unroll
    for (int i = 1; i < 4; ++i) {
      const WindowWord other = window_word<c>(first + i);
      if (other.distance != start.distance + 4 * i && own == i) word.distance = other.distance - 4 * i;
      if (other.mask != start.mask && own == i) word.mask = other.mask;
    }
    return word;
  }

  template <class Finish>
  TAUT_DEVICE typename Strip::Row convolve_row(u32 row, const Finish& finish,
                                               OverflowCheck& overflow) const {
    float sums[w.mma_tiles()][kLanes / 2][4] = {};
#pragma unroll
    for (int step = 0; step < c.steps(); ++step) {
      const auto words = each<2>([&](int i) { return own_word(8 * step + 4 * i); });
#pragma unroll
      for (int tile = 0; tile < w.mma_tiles(); ++tile) {
        const auto pixels = each<2>([&](int i) {
          return load_word(row + words[i].distance + 2 * tile * kPixelBytes) & words[i].mask;
        });
#pragma unroll
        for (int i = 0; i < kLanes / 2; ++i) {
          mma<typename P::Element>(sums[tile][i], weights_[step * kLanes / 2 + i], pixels[0],
                                   pixels[1]);
        }
      }
    }
    return each<w.own_columns>(
[&](int x) {
      const Pixel pixel = pixel_of_accumulators<kLanes>(sums, x);
      return P::kPoolsFirst ? pixel : finish(pixel, false, overflow, 0); });
  }

  const P& p_;
  int filter_;
  Lanes<Lanes<u32, 4>, c.steps() * kLanes / 2> weights_;
};

template <PooledStemProblem P>
TAUT_DEVICE void run_pooled(const P& p) {
  using Index = typename P::Index;
  constexpr SlidingWindow w = P::kPool;
  extern __shared__ __align__(16) u16 patch[];
  PatchBatch<P>::clear_padding(patch);
  OverflowCheck overflow{p.fault};
  if (!P::kConstantW) p.dependent_launch.wait();
#pragma unroll 1
  for (int first_filter = 0; first_filter < P::kN; first_filter += P::kConfig.tile_n) {
    const PooledWarp<P> warp(p, first_filter);
    if (P::kConstantW && first_filter == 0) p.dependent_launch.wait();
#pragma unroll 1
    for (Index number = blockIdx.x; number < p.tiles(); number += gridDim.x) {
      const Tile<Index> tile =
          tile_at(p, number, warp.kPooledRows * w.stride_y, w.results() * w.stride_x);
      const Tile<Index> padded{tile.image, 0, tile.y - p.pool_pad_top(), tile.x - p.pool_pad_left()};
#pragma unroll 1
      for (int batch = 0; batch < PatchBatch<P>::kBatches; ++batch) {
        PatchBatch<P> pixels;
        pixels.load(p, padded, batch);
        pixels.store(patch, batch);
      }
      __syncthreads();
      warp.run(tile, shared_address(patch), overflow);
      __syncthreads();  // before the patch is replaced
    }
  }
}

}  // namespace taut::stem
