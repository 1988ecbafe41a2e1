// The two matmuls of mma_attention.cuh, for 16-bit and for float32 operands.
#pragma once

#include "backends/cuda/device/fragment.cuh"

namespace taut {

/// Rows in shared memory.
template <class Element, int kRows, int kWidth>
struct PaddedTile {
  static constexpr int kSteps = (kWidth * sizeof(Element) + 31) / 32;  // of 32 bytes
  static constexpr int kColumns = kSteps * 32 / sizeof(Element);
  static constexpr int kPitch = kSteps * 32 + 16;  // the extra spreads a column over the banks
  static constexpr int kBytes = kRows * kPitch;

  u32 base;

  /// Of the 16-byte piece of a row.
  TAUT_DEVICE u32 at(int row, int piece) const { return base + row * kPitch + piece * 16; }

  /// Rows from `end` on are zeros, and so are the columns past the width.
  template <int kThreads, class RowAt>
  TAUT_DEVICE void start_loading(int first, int end, RowAt row_at) const {
    constexpr int kPieces = 2 * kSteps;
    constexpr int kCount = kRows * kPieces;
    constexpr bool kRegular = kThreads % kPieces == 0;  // then a thread's column is fixed
#pragma unroll
    for (int next = 0; next < kCount; next += kThreads) {
      const int row =
          kRegular ? next / kPieces + threadIdx.x / kPieces : (next + threadIdx.x) / kPieces;
      const int piece = ((kRegular ? 0 : next) + threadIdx.x) % kPieces;
      const int column = piece * static_cast<int>(16 / sizeof(Element));
      // A copy that is not wanted reads nothing, so its address need not be valid.
      if (next + kThreads <= kCount || row < kRows)
        copy_async(at(row, piece), row_at(first + row) + column,
                   first + row < end && column < kWidth);
    }
  }
};

/// scores += queries * keys^T, for each warp tile of 16 queries. `query` gives the registers of a
/// warp tile for a step.
template <class P, class Query, class Tile, int kWarpTiles, int kCount>
TAUT_DEVICE void add_scores(Query query, Tile keys, float (&scores)[kWarpTiles][kCount]) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int step = 0; step < Tile::kSteps; ++step) {
    const auto q =
        each<kWarpTiles>([&](int tile) { return Fragment<P, 4>::of(query(tile, step)); });
#pragma unroll
    for (int j = 0; j < kCount / 8; ++j) {
      const auto k = Fragment<P, 4>::of(
          load_matrices(keys.at(16 * j + lane % 8 + lane / 16 * 8, 2 * step + lane / 8 % 2)));
#pragma unroll
      for (int tile = 0; tile < kWarpTiles; ++tile) {
        multiply_add(&scores[tile][8 * j], q[tile], k);
        multiply_add(&scores[tile][8 * j + 4], q[tile], k, 2);
      }
    }
  }
}

/// accumulators += probabilities * values, in 16 bits.
template <class P, class Probabilities, class Tile, int kWarpTiles, int kCount>
TAUT_DEVICE void add_half_values(const Probabilities& probabilities, Tile values,
                                 float (&accumulators)[kWarpTiles][kCount]) {
  using Half = typename P::Element;
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int j = 0; j < P::kBlockKeys / 16; ++j) {
#pragma unroll
    for (int step = 0; step < Tile::kSteps; ++step) {
      const auto v = load_matrices<true>(values.at(16 * j + lane % 16, 2 * step + lane / 16));
#pragma unroll
      for (int tile = 0; tile < kWarpTiles; ++tile) {
        mma<Half>(&accumulators[tile][8 * step], probabilities[tile][j], v[0], v[1]);
        mma<Half>(&accumulators[tile][8 * step + 4], probabilities[tile][j], v[2], v[3]);
      }
    }
  }
}

/// The same in float32. A thread holds two adjacent keys where `mma` expects keys that are four
/// apart, so the values' rows are taken in that order too.
template <class P, class Tile, int kWarpTiles, int kScores, int kCount>
TAUT_DEVICE void add_float_values(const float (&probabilities)[kWarpTiles][kScores], Tile values,
                                  float (&accumulators)[kWarpTiles][kCount]) {
  const auto left = each<kWarpTiles>([&](int tile) {
    return each<kScores / 4>([&](int j) {
      return Fragment<P, 4>::of(each<4>(
          [&](int i) { return __float_as_uint(probabilities[tile][4 * j + i % 2 * 2 + i / 2]); }));
    });
  });
  const u32 own = values.at(threadIdx.x % 4 * 2, 0) + threadIdx.x % 32 / 4 * 4;
#pragma unroll
  for (int step = 0; step < Tile::kSteps; ++step) {
    // Tensor cores round their sums towards zero, so true float32 adds up each block apart.
    float sums[kWarpTiles][4] = {};
#pragma unroll
    for (int j = 0; j < kScores / 4; ++j) {
      const auto v = Fragment<P, 2>::of(
          each<2>([&](int i) { return load_word(own + (8 * j + i) * Tile::kPitch + 32 * step); }));
#pragma unroll
      for (int tile = 0; tile < kWarpTiles; ++tile)
        multiply_add(P::kIsTrueFloat32 ? sums[tile] : &accumulators[tile][4 * step], left[tile][j],
                     v);
    }
#pragma unroll
    for (int i = 0; P::kIsTrueFloat32 && i < 4 * kWarpTiles; ++i)
      accumulators[i / 4][4 * step + i % 4] += sums[i / 4][i % 4];
  }
}

}  // namespace taut
