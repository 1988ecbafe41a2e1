// The partial moments that a convolution or a matmul stores for a group norm after it: for each
// channel, the sum of a warp's pixels and the sum of their squares. They are those of the rounded
// results, which is what the norm reads.
#pragma once

#include "backends/cuda/device/thread_group.cuh"

namespace taut {

/// compile/channel_moments.h writes these members. codegen::PartialMoments explains them.
template <class P>
concept StoresChannelMoments = requires(const P p) {
  p.channel_moments(), p.images(), p.image_size(), p.moment_parts();
  P::kMomentUnit, P::kMomentTileSize, P::kMomentTileWarps, P::kTilesStraddle;
};

/// Of eight numbers in each thread, the lanes 4 i to 4 i + 3 get the totals of number i over the
/// lanes that are a multiple of 4 away. Each step halves what a thread keeps.
TAUT_DEVICE float add_down_columns(Lanes<float, 8> values) {
#pragma unroll
  for (int half = 4; half > 0; half /= 2) {
    const bool is_upper = (threadIdx.x & 4 * half) != 0;
#pragma unroll
    for (int i = 0; i < half; ++i) {
      const float low = values[i], high = values[half + i];
      values[i] = (is_upper ? high : low) + shuffle_xor(is_upper ? low : high, 4 * half);
    }
  }
  return values[0];
}

/// Stores one part. `place` counts those of all the images.
template <class Half, class P, int kPairs, int kRows, class ChannelOf>
TAUT_DEVICE void store_part(const P& p, const Lanes<Lanes<u32, kPairs>, kRows>& pairs,
                            const Lanes<bool, kRows>& counts, int place, ChannelOf channel_of) {
  constexpr int kUnit = P::kMomentUnit, kUnits = 2 * kPairs / kUnit;
  const int own = threadIdx.x % 32 / 4;
#pragma unroll
  for (int first = 0; first < kUnits; first += 4) {
    Lanes<float, 8> moments = {};
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int i = 0; i < 4 * kUnit && first * kUnit + i < 2 * kPairs; ++i) {
        const int element = first * kUnit + i;
        const float x = widen_all<Half>(counts[row] ? pairs[row][element / 2] : 0)[element % 2];
        moments[i / kUnit * 2] += x;
        moments[i / kUnit * 2 + 1] = fmaf(x, x, moments[i / kUnit * 2 + 1]);
      }
    }
    const float total = add_down_columns(moments);
    const int unit = first + own / 2, channel = channel_of(unit * kUnit);
    const i64 line = channel / kUnit * 2 + own % 2;
    if (unit < kUnits && channel < P::kN)
      p.channel_moments()[line * p.images() * p.moment_parts() + place] = total;
  }
}

/// A whole warp of a tile calls it. A thread has kRows pixels, and `positions` says where each lies
/// among all the images' pixels or patches, or is negative past an edge. `channel_of` says where
/// each of its elements lies. Lanes with the same lane % 4 have the same channels.
template <class Half, StoresChannelMoments P, int kPairs, int kRows, class ChannelOf>
TAUT_DEVICE void store_channel_moments(const P& p, const Lanes<Lanes<u32, kPairs>, kRows>& pairs,
                                       const Lanes<int, kRows>& positions, int tile, int warp,
                                       ChannelOf channel_of) {
  constexpr u32 kTile = P::kMomentTileSize;
  const u32 size = p.image_size();
#pragma unroll 1
  for (u32 image = tile * kTile / size; image < p.images(); ++image) {
    const u32 start = image * size;
    const auto counts = each<kRows>([&](int row) { return positions[row] - start < size; });
    const int part = (tile - start / kTile) * P::kMomentTileWarps + warp;
    store_part<Half>(p, pairs, counts, image * p.moment_parts() + part, channel_of);
    if (!P::kTilesStraddle || start + size >= (tile + 1) * kTile) break;
  }
}

}  // namespace taut
