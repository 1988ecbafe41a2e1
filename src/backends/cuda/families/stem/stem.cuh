// Implicit-GEMM convolution over fewer than 8 channels, with mma.sync on 16-bit operands, for any
// GPU. The image may have any strides, so that nothing copies it first.
//
// A persistent block keeps up to 64 filters in shared memory. For each tile of 64 to 256 result
// pixels, it stages the image's patch there, channels-last. Each row of a window is then
// contiguous, and a thread gathers its fragments of A from those rows, a word at a time. The next
// tile's patch waits in registers meanwhile. With a max pool, the tile's result goes to shared
// memory.
#pragma once

#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/families/stem/max_pool.cuh"

namespace taut::stem {

/// stem.cpp writes these members.
template <class P>
concept StemProblem = KernelProblem<P> && HasWindow<P> &&
    requires(const P p, int i, OverflowCheck overflow) {
  typename P::Element;
  P::kConfig, P::kN;
  P::kConstantW;  // whether the weights may be read before the previous kernel has ended
  p.tiles(), p.tiles_y(), p.tiles_x();
  p.weights();
  p.input(i, i, i, i, i);  // an element's address: (image, channel, z, y, x)
  // The epilogue for kLanes adjacent filters: (0, pixel, filter / kLanes, ...).
  requires P::kConfig.pools() || requires {
    p.finish(i, i, i, Lanes<float, P::kLanes>{}, overflow);
  };
  // With a pool, it stores to the address that it is given last.
  requires !P::kConfig.pools() || requires {
    p.finish(i, i, i, Lanes<float, P::kLanes>{}, overflow, p.pooled());
    p.pooled_height(), p.pooled_width(), p.pool_pad_top(), p.pool_pad_left();
  };
};

/// Where a tile begins in the result.
template <class Index>
struct Tile {
  Index image, z, y, x;
};

/// For each word of a window: its distance from the first, in bytes, and a mask. The mask clears
/// what lies outside the window, since that might be NaN, which a weight of zero would not hide.
/// The two words that a thread takes in one step are neighbours here.
template <class P>
TAUT_DEVICE void write_table(uint2* table) {
  constexpr Config c = P::kConfig;
  for (int word = threadIdx.x; word < 8 * c.steps(); word += P::kThreads) {
    const int row = word / c.window_row_words(), along = word % c.window_row_words();
    const int patch_row = row / c.filter_height * c.patch_height() + row % c.filter_height;
    const u32 distance = 4 * (patch_row * c.patch_pitch() + along);
    const u32 mask = 2 * along + 1 < c.window_row() ? 0xffffffff : 0xffff;
    table[word / 8 * 8 + word % 4 * 2 + word / 4 % 2] =
        word < c.window_words() ? uint2{distance, mask} : uint2{0, 0};
  }
}

/// mma gives thread q of a quad the columns 8j + 2q + e. In a group of 4 * run filters, that row
/// gets filter q * run + 2j + e, so that the thread's filters are adjacent.
template <class P>
TAUT_DEVICE void stage_filters(const P& p, int first, u32* filters) {
  constexpr Config c = P::kConfig;
  constexpr int kWords = 8 * c.steps(), kGroup = 4 * c.run();
  constexpr int kRow = c.filter_width * c.channels;
#pragma unroll 10
  for (int done = 0; done < c.tile_n * kWords; done += P::kThreads) {
    const u32 n = (done + threadIdx.x) / kWords, word = (done + threadIdx.x) % kWords;
    if (c.tile_n * kWords % P::kThreads != 0 && n >= c.tile_n) break;
    const int filter =
        first + n / kGroup * kGroup + n % 8 / 2 * c.run() + n % kGroup / 8 * 2 + n % 2;
    const auto* row =
        p.weights() +
        (filter * c.filter_depth * c.filter_height + word / c.window_row_words()) * kRow;
    const auto halves = each<2>([&](int half) -> u32 {
      const u32 along = word % c.window_row_words() * 2 + half;
      const u32 channel = along % c.padded_channels();
      return load_piece<u16, P::kConstantW>(
          row + along / c.padded_channels() * c.channels + channel,
          filter < P::kN && word < c.window_words() && along < c.window_row() &&
              channel < c.channels);
    });
    filters[n * c.filter_pitch() + word] = halves[0] | halves[1] << 16;
  }
}

/// A thread loads many pixels of a patch before it stores any, so that their latencies overlap.
template <class P>
struct PatchBatch {
  static constexpr Config c = P::kConfig;
  using Index = typename P::Index;
  static constexpr int kEach = (c.patch_pixels() + P::kThreads - 1) / P::kThreads;
  static constexpr int kBatches = (kEach * c.channels + 39) / 40;
  static constexpr int kPixels = (kEach + kBatches - 1) / kBatches;

  Lanes<Lanes<u16, c.channels>, kPixels> values;

  TAUT_DEVICE static u32 pixel_of(int batch, int i) {
    return (batch * kPixels + i) * P::kThreads + threadIdx.x;
  }

  TAUT_DEVICE void load(const P& p, const Tile<Index>& tile, int batch) {
    const Index front = tile.z * P::kStrideZ - p.pad_front();
    const Index top = tile.y * P::kStrideY - p.pad_top(),
                left = tile.x * P::kStrideX - p.pad_left();
    values = each<kPixels>([&](int i) {
      const u32 pixel = pixel_of(batch, i), row = pixel / c.patch_width();
      const Index z = P::kHasDepth ? front + static_cast<int>(row / c.patch_height()) : 0;
      const Index y = top + static_cast<int>(P::kHasDepth ? row % c.patch_height() : row);
      const Index x = left + static_cast<int>(pixel % c.patch_width());
      const bool inside = pixel < c.patch_pixels() && z >= 0 && z < p.depth() && y >= 0 &&
                          y < p.height() && x >= 0 && x < p.width();
      return each<c.channels>([&](int channel) {
        return load_piece<u16>(p.input(tile.image, channel, z, y, x), inside);
      });
    });
  }

  TAUT_DEVICE void store(u16* patch, int batch) const {
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      const u32 pixel = pixel_of(batch, i);
      if (pixel >= c.patch_pixels()) continue;
      u16* to = patch + pixel / c.patch_width() * (2 * c.patch_pitch()) +
                pixel % c.patch_width() * c.padded_channels();
#pragma unroll
      for (int channel = 0; channel < c.padded_channels(); ++channel)
        to[channel] = channel < c.channels ? values[i][channel] : 0;
    }
  }
};

template <class P, class Index>
TAUT_DEVICE void multiply_tile(const P& p, const Tile<Index>& tile, int first_filter, u32* memory,
                               OverflowCheck& overflow) {
  constexpr Config c = P::kConfig;
  const u32 lane = threadIdx.x % 32, quad = lane % 4;
  const auto pixel_of = [&](int i) -> u32 {
    return threadIdx.x / 32 * 16 * c.warp_tiles() + 8 * i + lane / 4;
  };
  const auto windows = each<2 * c.warp_tiles()>([&](int i) -> u32 {
    const u32 pixel = ::min(pixel_of(i), c.tile_pixels() - 1U);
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
    if (c.pools() && (y < 0 || x < 0 || pixel_of(i) >= c.tile_pixels())) continue;
#pragma unroll
    for (int own = 0; own < c.tile_n / 4; own += P::kLanes) {
      const int filter = first_filter + (own / c.run() * 4 + quad) * c.run() + own % c.run();
      if (P::kN % c.tile_n != 0 && filter >= P::kN) continue;
      const Index pixel = (plane + y) * p.result_width() + x;
      const auto sums = each<P::kLanes>(
          [&](int e) { return accumulators[i / 2][(own + e) / 2][i % 2 * 2 + (own + e) % 2]; });
      if constexpr (c.pools()) {
        u8* const staged =
            reinterpret_cast<u8*>(memory + c.staged_offset()) + pixel_of(i) * c.staged_pitch();
        p.finish(0, pixel, filter / P::kLanes, sums, overflow,
                 reinterpret_cast<typename P::Stored*>(staged) + (filter - first_filter));
      } else {
        p.finish(0, pixel, filter / P::kLanes, sums, overflow);
      }
    }
  }
}

template <class P>
TAUT_DEVICE Tile<typename P::Index> tile_at(const P& p, typename P::Index number) {
  constexpr Config c = P::kConfig;
  Tile<typename P::Index> tile;
  tile.x = take_digit(number, p.tiles_x()) * c.step_x();
  tile.y = take_digit(number, p.tiles_y()) * c.step_y();
  tile.z = take_digit(number, p.result_depth());
  tile.image = number;
  if constexpr (c.pools()) tile.y -= p.pool_pad_top(), tile.x -= p.pool_pad_left();
  return tile;
}

template <StemProblem P>
TAUT_DEVICE void run(const P& p) {
  using Index = typename P::Index;
  constexpr Config c = P::kConfig;
  extern __shared__ __align__(16) u32 words[];
  u16* const patch = reinterpret_cast<u16*>(words + c.patch_offset());
  write_table<P>(reinterpret_cast<uint2*>(words));
  OverflowCheck overflow{p.fault};
  if (!P::kConstantW) p.dependent_launch.wait();
#pragma unroll 1
  for (int first_filter = 0; first_filter < P::kN; first_filter += c.tile_n) {
    stage_filters(p, first_filter, words + c.filters_offset());
    if (P::kConstantW && first_filter == 0) p.dependent_launch.wait();
    PatchBatch<P> pixels;
    pixels.load(p, tile_at(p, blockIdx.x), 0);
#pragma unroll 1
    for (Index number = blockIdx.x; number < p.tiles(); number += gridDim.x) {
      const Tile<Index> tile = tile_at(p, number);
      pixels.store(patch, 0);
#pragma unroll 1
      for (int batch = 1; batch < pixels.kBatches; ++batch) {
        pixels.load(p, tile, batch);
        pixels.store(patch, batch);
      }
      __syncthreads();
      if (number + gridDim.x < p.tiles()) pixels.load(p, tile_at(p, number + gridDim.x), 0);
      multiply_tile(p, tile, first_filter, words, overflow);
      __syncthreads();  // before the patch or the filters are replaced, and the result is pooled
      if constexpr (c.pools())
        pool_tile(p, tile.image, tile.y, tile.x, first_filter,
                  reinterpret_cast<const u8*>(words + c.staged_offset()));
    }
  }
}

}  // namespace taut::stem
