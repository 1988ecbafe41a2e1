// A convolution over fewer than 8 channels and a window over its result, such as a max pool, with
// mma.sync on 16-bit operands, for any GPU. The convolution's result never leaves registers.
//
// A persistent block stages the image's patch for a tile up to 32 pixels wide, as stem.cuh does.
// Each warp keeps 16 or 32 filters in registers, and moves down a strip of the tile as
// sliding_window.cuh describes.
#pragma once

#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/device/sliding_window.cuh"
#include "backends/cuda/families/stem/operands.cuh"

namespace taut::stem {

/// A warp's filters, of which each thread has kLanes adjacent ones from `filter` on.
template <class P, SlidingWindow w, int kLanes>
class WarpFilters {
  static constexpr Config c = P::kConfig;
  static constexpr int kPixelBytes = 2 * c.stride_x * c.padded_channels();

 public:
  TAUT_DEVICE WarpFilters(const P& p, int filter, u32 patch)
      : window_(computed_once(patch + column_of_operand<w>(0, lane() / 4) * kPixelBytes +
                              lane() % 4 * 4)),
        weights_(each<c.steps() * kLanes / 2>([&](int i) {
          return each<4>([&](int part) {
            return load_filter_word(p, filter + i % (kLanes / 2) * 2 + part % 2,
                                    i / (kLanes / 2) * 8 + part / 2 * 4 + lane() % 4);
          });
        })) {}

  /// Of the tile's result.
  TAUT_DEVICE auto convolve_row(int y) const {
    const u32 row = window_ + y * (4 * c.stride_y * c.patch_pitch());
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

 private:
  TAUT_DEVICE static int lane() { return threadIdx.x % 32; }

  /// The thread's one of the four words from `first` on, less 4 bytes for each before it. Most of
  /// this is known when it compiles.
  TAUT_DEVICE static WindowWord own_word(int first) {
    const u32 own = lane() % 4;
    const WindowWord start = window_word<c>(first);
    WindowWord word = start;
#pragma unroll
    for (int i = 1; i < 4; ++i) {
      const WindowWord other = window_word<c>(first + i);
      if (other.distance != start.distance + 4 * i && own == i)
        word.distance = other.distance - 4 * i;
      if (other.mask != start.mask && own == i) word.mask = other.mask;
    }
    return word;
  }

  u32 window_;
  Lanes<Lanes<u32, 4>, c.steps() * kLanes / 2> weights_;
};

/// Strip is a class such as MaxPoolStrip, and `rest` its problem.
template <class Strip, StemProblem P, class Rest>
TAUT_DEVICE void run_strips(const P& p, const Rest& rest) {
  using Index = typename P::Index;
  constexpr Config c = P::kConfig;
  constexpr SlidingWindow w = Strip::kWindow;
  constexpr int kFilterWarps = c.tile_n / (8 * Strip::kLanes);
  extern __shared__ __align__(16) u16 patch[];
  PatchBatch<P>::clear_padding(patch);
  OverflowCheck overflow{p.fault};
  if (!P::kConstantW) p.dependent_launch.wait();
#pragma unroll 1
  for (int first_filter = 0; first_filter < P::kN; first_filter += c.tile_n) {
    const int filter = first_filter + threadIdx.x / 4 % (8 * kFilterWarps) * Strip::kLanes;
    const WarpFilters<P, w, Strip::kLanes> filters(p, filter, shared_address(patch));
    if (P::kConstantW && first_filter == 0) p.dependent_launch.wait();
    const Strip strip(rest, filter);
#pragma unroll 1
    for (Index number = blockIdx.x; number < p.tiles(); number += gridDim.x) {
      const Tile<Index> tile =
          tile_at(p, number, c.warps / kFilterWarps * w.strip_height, w.results());
      StripPlace<Index> place{tile.image, static_cast<int>(tile.y), static_cast<int>(tile.x)};
      const StripPlace<Index> corner = Strip::corner(rest, place);
#pragma unroll 1
      for (int batch = 0; batch < PatchBatch<P>::kBatches; ++batch) {
        PatchBatch<P> pixels;
        pixels.load(p, {tile.image, 0, corner.y, corner.x}, batch);
        pixels.store(patch, batch);
      }
      __syncthreads();
      place.y += threadIdx.x / 32 / kFilterWarps * w.strip_height;
      strip.run(place, overflow, [&](int y) { return filters.convolve_row(y - corner.y); });
      __syncthreads();  // before the patch is replaced
    }
  }
}

}  // namespace taut::stem
