// The matmuls of attention_tiled.cuh for any GPU from Ampere on. The queries stay in registers.
#pragma once

#include "attention_tiled.cuh"

namespace taut {

template <class P>
struct MmaAttention {
  using Half = typename P::Element;
  static constexpr int kBands = P::kWarpRows / 16;

  template <int kRowCount, int kRowWidth>
  struct Rows {
    static constexpr int kRows = kRowCount, kWidth = kRowWidth, kSteps = (kWidth + 15) / 16;
    static constexpr int kPitch =
        kSteps * 32 + 16;  // the extra 16 bytes spread a column over the banks
    static constexpr int kBytes = kRows * kPitch;

    u32 base;

    TAUT_DEVICE u32 at(int row, int column) const { return base + row * kPitch + column * 2; }
  };

  int lane = threadIdx.x % 32;
  Lanes<Lanes<Lanes<u32, 4>, (P::kDepth + 15) / 16>, kBands> queries;

  TAUT_DEVICE static void publish() {}

  template <class Tile>
  TAUT_DEVICE explicit MmaAttention(const Tile& tile) {
    queries = each<kBands>([&](int band) {
      const int row = threadIdx.x / 32 * P::kWarpRows + 16 * band + lane % 16;
      return each<Tile::kSteps>(
          [&](int step) { return load_matrices(tile.at(row, 16 * step + lane / 16 * 8)); });
    });
  }

  template <class Tile, class Meanwhile>
  TAUT_DEVICE void score(const Tile& keys, float (&scores)[kBands][P::kBlockKeys / 2],
                         Meanwhile meanwhile) const {
    meanwhile();
#pragma unroll
    for (int i = 0; i < kBands * P::kBlockKeys / 2; ++i) scores[i % kBands][i / kBands] = 0;
#pragma unroll
    for (int step = 0; step < Tile::kSteps; ++step) {
#pragma unroll
      for (int j = 0; j < P::kBlockKeys / 16; ++j) {
        const auto k =
            load_matrices(keys.at(16 * j + lane % 8 + lane / 16 * 8, 16 * step + lane / 8 % 2 * 8));
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          mma<Half>(&scores[band][8 * j], queries[band][step], k[0], k[1]);
          mma<Half>(&scores[band][8 * j + 4], queries[band][step], k[2], k[3]);
        }
      }
    }
  }

  template <class Weights, class Tile>
  TAUT_DEVICE void accumulate(const Weights& weights, const Tile& values,
                              float (&sums)[kBands][Tile::kSteps * 8]) const {
#pragma unroll
    for (int j = 0; j < P::kBlockKeys / 16; ++j) {
#pragma unroll
      for (int step = 0; step < Tile::kSteps; ++step) {
        const auto v =
            load_matrices<true>(values.at(16 * j + lane % 16, 16 * step + lane / 16 * 8));
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          mma<Half>(&sums[band][8 * step], weights[band][j], v[0], v[1]);
          mma<Half>(&sums[band][8 * step + 4], weights[band][j], v[2], v[3]);
        }
      }
    }
  }
};

}  // namespace taut
