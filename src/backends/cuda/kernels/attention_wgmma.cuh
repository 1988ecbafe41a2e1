// The matmuls of attention_tiled.cuh for Hopper. A warpgroup takes 64 queries, and wgmma reads the
// tiles where they lie. While one warpgroup does its softmax, the others on its multiprocessor use
// the tensor cores.
#pragma once

#include "attention_tiled.cuh"
#include "hopper.cuh"
#include "wgmma.cuh"

namespace taut {

template <class P>
struct WgmmaAttention {
  using Half = typename P::Element;
  static_assert(P::kWarpRows == 16 && P::kThreads % 128 == 0);

  /// Strips of 64 columns, each in the 128-byte swizzle: unit u of row r lies at unit u ^ (r % 8).
  template <int kRowCount, int kRowWidth>
  struct Rows {
    static constexpr int kRows = kRowCount, kWidth = kRowWidth, kSteps = (kWidth + 15) / 16;
    static constexpr int kStripBytes = kRows * 128;
    static constexpr int kBytes = (kWidth + 63) / 64 * kStripBytes;

    u32 base;

    TAUT_DEVICE u32 at(u32 row, u32 column) const {
      return base + column / 64 * kStripBytes + row * 128 + (column / 8 % 8 ^ row % 8) * 16;
    }
    TAUT_DEVICE static u64 at_step(u64 descriptor, int step) {
      return advance_descriptor(descriptor, step / 4 * kStripBytes + step % 4 * 32);
    }
  };

  using QueryTile = Rows<P::kThreads / 2, P::kDepth>;
  u64 queries;

  TAUT_DEVICE static void publish() { fence_async_proxy(); }

  // The shuffle tells the compiler that the descriptor is uniform.
  TAUT_DEVICE explicit WgmmaAttention(const QueryTile& tile)
      : queries(matrix_descriptor(tile.at(__shfl_sync(~0U, threadIdx.x / 128, 0) * 64, 0))) {}

  template <class Tile, class Meanwhile>
  TAUT_DEVICE void score(const Tile& keys, float (&scores)[1][P::kBlockKeys / 2],
                         Meanwhile meanwhile) const {
    const u64 descriptor = matrix_descriptor(keys.base);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < Tile::kSteps; ++step)
      wgmma<Half>(scores[0], QueryTile::at_step(queries, step), Tile::at_step(descriptor, step),
                  step > 0);
    wgmma_commit();
    meanwhile();
    wgmma_wait<0>();
    pin_registers(scores[0]);
  }

  template <class Weights, class Tile>
  TAUT_DEVICE void accumulate(const Weights& weights, const Tile& values,
                              float (&sums)[1][Tile::kSteps * 8]) const {
    const u64 descriptor = matrix_descriptor(values.base);
    pin_registers(sums[0]);  // they must be rescaled before the fence
    wgmma_fence();
#pragma unroll
    for (int j = 0; j < P::kBlockKeys / 16; ++j) {
#pragma unroll
      for (int column = 0; column < Tile::kWidth; column += 64) {
        const u64 strip =
            advance_descriptor(descriptor, column / 64 * Tile::kStripBytes + j * 16 * 128);
        if (column + 64 <= Tile::kWidth) {
          wgmma_by_rows<Half, 64>(sums[0] + column / 2, weights[0][j], strip);
        } else {
          wgmma_by_rows<Half, 32>(sums[0] + column / 2, weights[0][j], strip);
        }
      }
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin_registers(sums[0]);
  }
};

}  // namespace taut
