// A convolution over fewer than 8 channels and the max pool after it, with mma.sync on 16-bit
// operands, for any GPU. The convolution's result never leaves registers.
//
// A persistent block stages the image's patch for a tile up to 32 pixels wide, as stem.cuh does.
// Each warp keeps 16 or 32 filters in registers, and moves down a strip of the tile as
// sliding_window.cuh describes.
#pragma once

#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/families/stem/max_pool.cuh"

namespace taut::stem {

template <class P>
class PooledWarp {
  static constexpr Config c = P::kConfig;
  static constexpr SlidingWindow w = P::kPool;
  static constexpr int kLanes = P::kLanes, kFilterWarps = c.tile_n / (8 * kLanes);
  static constexpr int kPixelBytes = 2 * c.stride_x * c.padded_channels();
  using Index = typename P::Index;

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

  /// The patch is that of the block's strips, from this pooled pixel on.
  TAUT_DEVICE void run(Tile<Index> pooled, u32 patch, OverflowCheck& overflow) const {
    const int patch_top = corner_of_strip(p_, pooled).y;
    const u32 window =
        computed_once(patch + column_of_operand<w>(0, lane() / 4) * kPixelBytes + lane() % 4 * 4);
    pooled.y += warp() / kFilterWarps * w.strip_height;
    pool_strip(p_, pooled, filter_, overflow, [&](int y) {
      return convolve_row(window + (y - patch_top) * (4 * c.stride_y * c.patch_pitch()));
    });
  }

 private:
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

  TAUT_DEVICE auto convolve_row(u32 row) const {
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
    return each<w.own_columns>([&](int x) { return pixel_of_accumulators<kLanes>(sums, x); });
  }

  const P& p_;
  int filter_;
  Lanes<Lanes<u32, 4>, c.steps() * kLanes / 2> weights_;
};

template <PooledStemProblem P>
TAUT_DEVICE void run_pooled(const P& p) {
  using Index = typename P::Index;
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
      const Tile<Index> pooled = tile_at(p, number, warp.kPooledRows, P::kPool.results());
#pragma unroll 1
      for (int batch = 0; batch < PatchBatch<P>::kBatches; ++batch) {
        PatchBatch<P> pixels;
        pixels.load(p, corner_of_strip(p, pooled), batch);
        pixels.store(patch, batch);
      }
      __syncthreads();
      warp.run(pooled, shared_address(patch), overflow);
      __syncthreads();  // before the patch is replaced
    }
  }
}

}  // namespace taut::stem
