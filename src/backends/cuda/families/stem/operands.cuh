// How both stem kernels read their image and their filters.
#pragma once

#include "backends/cuda/device/problem.cuh"
#include "backends/cuda/families/stem/stem_config.h"

namespace taut::stem {

/// `Stem::write` generates these members.
template <class P>
concept StemProblem = KernelProblem<P> && HasWindow<P> && requires(const P p, int i) {
  typename P::Element;
  P::kConfig, P::kN;
  P::kConstantW;  // whether the weights may be read before the previous kernel has ended
  p.tiles(), p.tiles_y(), p.tiles_x();
  p.weights();
  p.input(i, i, i, i, i);  // an element's address: (image, channel, z, y, x)
};

/// Where a tile begins in the result.
template <class Index>
struct Tile {
  Index image, z, y, x;
};

/// Tiles lie so many pixels apart.
template <class P>
TAUT_DEVICE Tile<typename P::Index> tile_at(const P& p, typename P::Index number, int step_y,
                                            int step_x) {
  Tile<typename P::Index> tile;
  tile.x = take_digit(number, p.tiles_x()) * step_x;
  tile.y = take_digit(number, p.tiles_y()) * step_y;
  tile.z = take_digit(number, p.result_depth());
  tile.image = number;
  return tile;
}

/// One element, or 0. The compiler would pack two in a register, and so wait for each load at once.
TAUT_DEVICE u32 load_half(const void* address, bool wanted) {
  u32 bits = 0;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.u16 %0, [%1]; }"
               : "+r"(bits)
               : "l"(address), "r"(int{wanted})
               : "memory");
  return bits;
}

/// A word of a window in the patch.
struct WindowWord {
  u32 distance;  ///< From the first, in bytes.
  /// It clears what lies outside the window. That might be NaN, which a weight of zero would not
  /// hide.
  u32 mask;
};

template <Config c>
TAUT_DEVICE constexpr WindowWord window_word(int word) {
  if (word >= c.window_words()) return {0, 0};
  const int row = word / c.window_row_words(), along = word % c.window_row_words();
  const int patch_row = row / c.filter_height * c.patch_height() + row % c.filter_height;
  return {4U * (patch_row * c.patch_pitch() + along),
          2 * along + 1 < c.window_row() ? 0xffffffff : 0xffff};
}

/// The two weights that multiply that word.
template <class P>
TAUT_DEVICE u32 load_filter_word(const P& p, int filter, u32 word) {
  constexpr Config c = P::kConfig;
  const auto* row =
      p.weights() + (filter * c.filter_depth * c.filter_height + word / c.window_row_words()) *
                        (c.filter_width * c.channels);
  const auto halves = each<2>([&](int half) -> u32 {
    const u32 along = word % c.window_row_words() * 2 + half;
    const u32 channel = along % c.padded_channels();
    return load_piece<u16, P::kConstantW>(row + along / c.padded_channels() * c.channels + channel,
                                          filter < P::kN && word < c.window_words() &&
                                              along < c.window_row() && channel < c.channels);
  });
  return halves[0] | halves[1] << 16;
}

/// A thread loads many elements of a patch before it stores any, so that their latencies overlap.
/// It keeps to a few columns and channels, and takes every so many rows of them.
template <class P>
struct PatchBatch {
  static constexpr Config c = P::kConfig;
  using Index = typename P::Index;
  static constexpr int kRowElements = c.patch_width() * c.channels;
  static constexpr int kRows = c.filter_depth * c.patch_height();
  static constexpr int kPasses = (kRowElements + P::kThreads - 1) / P::kThreads;
  static constexpr int kRowsAtOnce = kPasses > 1 ? 1 : P::kThreads / kRowElements;
  static constexpr int kAllSteps = (kRows + kRowsAtOnce - 1) / kRowsAtOnce;
  static constexpr int kBatches = (kAllSteps * kPasses + 47) / 48;
  static constexpr int kSteps = (kAllSteps + kBatches - 1) / kBatches;

  Lanes<Lanes<u32, kSteps>, kPasses> values;

  struct Place {
    int first_row, channel, column;
    bool exists;

    TAUT_DEVICE Place(int batch, int pass) {
      const u32 element = pass * P::kThreads + threadIdx.x;
      first_row = batch * kSteps * kRowsAtOnce + (kRowsAtOnce > 1 ? element / kRowElements : 0);
      channel = element / c.patch_width() % c.channels;
      column = element % c.patch_width();
      exists = element < kRowsAtOnce * kRowElements;
    }
  };

  /// Once, before the first `store`.
  TAUT_DEVICE static void clear_padding(u16* patch) {
    if constexpr (c.padded_channels() > c.channels) {
      for (u32 pixel = threadIdx.x; pixel < c.patch_pixels(); pixel += P::kThreads) {
        patch[pixel / c.patch_width() * 2 * c.patch_pitch() +
              pixel % c.patch_width() * c.padded_channels() + c.channels] = 0;
      }
    }
  }

  TAUT_DEVICE void load(const P& p, const Tile<Index>& tile, int batch) {
    const Index front = tile.z * P::kStrideZ - p.pad_front();
    const Index top = tile.y * P::kStrideY - p.pad_top();
    values = each<kPasses>([&](int pass) {
      const Place at(batch, pass);
      const Index x = tile.x * P::kStrideX - p.pad_left() + at.column;
      // A column outside the image has no rows.
      const Index height = at.exists && x >= 0 && x < p.width() ? p.height() : 0;
      const auto* const first = p.input(tile.image, at.channel, front, top + at.first_row, x);
      return each<kSteps>([&](int step) -> u32 {
        const u32 row = at.first_row + step * kRowsAtOnce;
        const Index z = c.filter_depth > 1 ? row / c.patch_height() : 0;
        const Index y = c.filter_depth > 1 ? static_cast<int>(row % c.patch_height()) - at.first_row
                                           : step * kRowsAtOnce;
        return load_half(
            first + (p.input(0, 0, z, y, 0) - p.input(0, 0, 0, 0, 0)),
            is_below(top + at.first_row + y, height) && is_below(front + z, p.depth()));
      });
    });
  }

  TAUT_DEVICE void store(u16* patch, int batch) const {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const Place at(batch, pass);
      if (!at.exists) continue;
      u16* const first =
          patch + at.first_row * 2 * c.patch_pitch() + at.column * c.padded_channels() + at.channel;
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const bool always_exists = ((kBatches - 1) * kSteps + step + 1) * kRowsAtOnce <= kRows;
        if (always_exists || at.first_row + step * kRowsAtOnce < kRows)
          first[step * kRowsAtOnce * 2 * c.patch_pitch()] = values[pass][step];
      }
    }
  }
};

}  // namespace taut::stem
