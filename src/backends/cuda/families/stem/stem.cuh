// Implicit-GEMM convolution over fewer than 8 channels, with mma.sync on 16-bit operands, for any
// GPU. The image may have any strides, so that nothing copies it first.
//
// A persistent block keeps up to 64 filters in shared memory. For each tile of 64 to 256 result
// pixels, it stages the image's patch there, channels-last. Each row of a window is then
// contiguous, and a thread gathers its fragments of A from those rows, a word at a time. The next
// tile's patch waits in registers meanwhile.
#pragma once

#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/families/stem/operands.cuh"

namespace taut::stem {

/// stem.cpp writes these members.
template <class P>
concept PlainStemProblem = StemProblem<P> && requires(const P p, int i, OverflowCheck overflow) {
  // The epilogue for kLanes adjacent filters: (0, pixel, filter / kLanes, ...).
  p.finish(i, i, i, Lanes<float, P::kLanes>{}, overflow);
};

/// The two words that a thread takes in one step are neighbours here.
template <class P>
TAUT_DEVICE void write_table(WindowWord* table) {
  for (int word = threadIdx.x; word < 8 * P::kConfig.steps(); word += P::kThreads)
    table[word / 8 * 8 + word % 4 * 2 + word / 4 % 2] = window_word<P::kConfig>(word);
}

/// mma gives thread q of a quad the columns 8j + 2q + e. In a group of 4 * run filters, that row
/// gets filter q * run + 2j + e, so that the thread's filters are adjacent.
template <class P>
TAUT_DEVICE void stage_filters(const P& p, int first, u32* filters) {
  constexpr Config c = P::kConfig;
  constexpr int kWords = 8 * c.steps(), kGroup = 4 * c.run();
#pragma unroll 10
  for (int done = 0; done < c.tile_n * kWords; done += P::kThreads) {
    const u32 n = (done + threadIdx.x) / kWords, word = (done + threadIdx.x) % kWords;
    if (c.tile_n * kWords % P::kThreads != 0 && n >= c.tile_n) break;
    const int filter =
        first + n / kGroup * kGroup + n % 8 / 2 * c.run() + n % kGroup / 8 * 2 + n % 2;
    filters[n * c.filter_pitch() + word] = load_filter_word(p, filter, word);
  }
}

template <class P, class Index>
TAUT_DEVICE void multiply_tile(const P& p, const Tile<Index>& tile, int first_filter, u32* memory,
                               OverflowCheck& overflow) {
  constexpr Config c = P::kConfig;
  const u32 lane = threadIdx.x % 32, quad = lane % 4;
  const auto pixel_of = [&](int i) -> u32 {
    return threadIdx.x / 32 * 16 * c.warp_tiles() + 8 * i + lane / 4;
  };
  const auto windows = each<2 * c.warp_tiles()>([&](int i) -> u32 {
    const u32 pixel = pixel_of(i);
    const u32 y = pixel / c.tile_width * c.stride_y, x = pixel % c.tile_width * c.stride_x;
    return shared_address(memory + c.patch_offset()) + 4 * y * c.patch_pitch() +
           2 * x * c.padded_channels();
  });
  const u32 filters =
      shared_address(memory + c.filters_offset() + (lane / 16 * 8 + lane % 8) * c.filter_pitch() +
                     lane / 8 % 2 * 4);

  float accumulators[c.warp_tiles()][c.tile_n / 8][4] = {};
#pragma unroll 2
  for (int step = 0; step < c.steps(); ++step) {
    const uint4 words = reinterpret_cast<const uint4*>(memory)[4 * step + quad];
    const auto a = each<c.warp_tiles()>([&](int i) {
      return each<4>([&](int part) {
        return part < 2 ? load_word(windows[2 * i + part % 2] + words.x) & words.y
                        : load_word(windows[2 * i + part % 2] + words.z) & words.w;
      });
    });
#pragma unroll
    for (int j = 0; j < c.tile_n / 8; j += 2) {
      const auto w = load_matrices(filters + 32 * (j * c.filter_pitch() + step));
#pragma unroll
      for (int i = 0; i < c.warp_tiles(); ++i) {
        mma<typename P::Element>(accumulators[i][j], a[i], w[0], w[1]);
        mma<typename P::Element>(accumulators[i][j + 1], a[i], w[2], w[3]);
      }
    }
  }

  const Index plane = (tile.image * p.result_depth() + tile.z) * p.result_height();
#pragma unroll
  for (int i = 0; i < 2 * c.warp_tiles(); ++i) {
    const Index y = tile.y + static_cast<int>(pixel_of(i) / c.tile_width);
    const Index x = tile.x + static_cast<int>(pixel_of(i) % c.tile_width);
    if (y >= p.result_height() || x >= p.result_width()) continue;
#pragma unroll
    for (int own = 0; own < c.tile_n / 4; own += P::kLanes) {
      const int filter = first_filter + (own / c.run() * 4 + quad) * c.run() + own % c.run();
      if (P::kN % c.tile_n != 0 && filter >= P::kN) continue;
      const Index pixel = (plane + y) * p.result_width() + x;
      const auto sums = each<P::kLanes>(
          [&](int e) { return accumulators[i / 2][(own + e) / 2][i % 2 * 2 + (own + e) % 2]; });
      p.finish(0, pixel, filter / P::kLanes, sums, overflow);
    }
  }
}

template <PlainStemProblem P>
TAUT_DEVICE void run(const P& p) {
  using Index = typename P::Index;
  constexpr Config c = P::kConfig;
  extern __shared__ __align__(16) u32 words[];
  u16* const patch = reinterpret_cast<u16*>(words + c.patch_offset());
  write_table<P>(reinterpret_cast<WindowWord*>(words));
  PatchBatch<P>::clear_padding(patch);
  const auto tile_of = [&](Index number) {
    return tile_at(p, number, c.tile_height, c.tile_width);
  };
  OverflowCheck overflow{p.fault};
  if (!P::kConstantW) p.dependent_launch.wait();
#pragma unroll 1
  for (int first_filter = 0; first_filter < P::kN; first_filter += c.tile_n) {
    stage_filters(p, first_filter, words + c.filters_offset());
    if (P::kConstantW && first_filter == 0) p.dependent_launch.wait();
    PatchBatch<P> pixels;
    pixels.load(p, tile_of(blockIdx.x), 0);
#pragma unroll 1
    for (Index number = blockIdx.x; number < p.tiles(); number += gridDim.x) {
      const Tile<Index> tile = tile_of(number);
      pixels.store(patch, 0);
#pragma unroll 1
      for (int batch = 1; batch < pixels.kBatches; ++batch) {
        pixels.load(p, tile, batch);
        pixels.store(patch, batch);
      }
      __syncthreads();
      if (number + gridDim.x < p.tiles()) pixels.load(p, tile_of(number + gridDim.x), 0);
      multiply_tile(p, tile, first_filter, words, overflow);
      __syncthreads();  // before the patch or the filters are replaced
    }
  }
}

}  // namespace taut::stem
