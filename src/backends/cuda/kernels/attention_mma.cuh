// Attention on the tensor cores of any GPU from Ampere on, for 16-bit heads whose sizes are
// multiples of 8. A warp keeps kWarpRows queries in registers, and streams kBlockKeys keys at a
// time through two stages of shared memory. The scores never leave the registers.
#pragma once

#include "mma.cuh"
#include "online_softmax.cuh"

namespace taut {

/// Rows of kWidth 16-bit elements in shared memory, padded with zeros to a multiple of 16.
template <int kRows, int kWidth, int kThreads>
struct RowTile {
  static constexpr int kSteps = (kWidth + 15) / 16;
  static constexpr int kPitch =
      kSteps * 32 + 16;  // the extra 16 bytes spread a column over the banks
  static constexpr int kBytes = kRows * kPitch;

  u32 base;

  /// Rows from `end` on are zeros.
  template <class RowAt>
  TAUT_DEVICE void start_loading(int first, int end, RowAt row_at) const {
    constexpr int kPieces = 2 * kSteps;
#pragma unroll
    for (int next = 0; next < kRows * kPieces; next += kThreads) {
      const int row = (next + threadIdx.x) / kPieces;
      const int piece = (next + threadIdx.x) % kPieces;
      const bool wanted = first + row < end && piece * 8 < kWidth;
      if (next + kThreads <= kRows * kPieces || row < kRows) {
        copy_async(base + row * kPitch + piece * 16,
                   row_at(wanted ? first + row : 0) + (wanted ? piece * 8 : 0), wanted);
      }
    }
  }

  TAUT_DEVICE u32 at(int row, int column) const { return base + row * kPitch + column * 2; }
};

template <class Problem>
TAUT_DEVICE void attention_mma(const Problem& p) {
  using P = Problem;
  using Half = typename P::Element;
  constexpr int kKeys = P::kBlockKeys;
  constexpr int kBands = P::kWarpRows / 16;
  constexpr int kBlockRows = P::kThreads / 32 * P::kWarpRows;
  using QueryTile = RowTile<kBlockRows, P::kDepth, P::kThreads>;
  using KeyTile = RowTile<kKeys, P::kDepth, P::kThreads>;
  using ValueTile = RowTile<kKeys, P::kValueDepth, P::kThreads>;
  using Softmax = OnlineSoftmax<P, kKeys>;

  extern __shared__ __align__(16) float memory[];
  const auto key_bias = [&](int stage) { return memory + stage * kKeys; };
  const QueryTile query_tile{shared_address(key_bias(2))};
  const auto key_tile = [&](int stage) {
    return KeyTile{query_tile.base + QueryTile::kBytes +
                   stage * (KeyTile::kBytes + ValueTile::kBytes)};
  };
  const auto value_tile = [&](int stage) {
    return ValueTile{key_tile(stage).base + KeyTile::kBytes};
  };

  const QueryBlock<P, kBlockRows> block(p);
  const int lane = threadIdx.x % 32;
  const int warp_row = threadIdx.x / 32 * P::kWarpRows;
  const auto start_stage = [&](int stage, int first) {
    key_tile(stage).start_loading(first, p.keys(),
                                  [&](int i) { return p.key(block.batch, block.head, i); });
    value_tile(stage).start_loading(first, p.keys(),
                                    [&](int i) { return p.value(block.batch, block.head, i); });
    commit_copies();
  };
  // The bias goes through a register, and is stored only after the work that hides its load.
  constexpr int kBiasesEach = P::kBiasIsPerKey ? (kKeys + P::kThreads - 1) / P::kThreads : 0;
  const auto load_bias = [&](int first) {
    return each<kBiasesEach + 1>([&](int i) {
      const int key = first + i * P::kThreads + threadIdx.x;
      return i < kBiasesEach && key < p.keys() ? p.bias(block.batch, block.head, 0, key) : 0.0F;
    });
  };
  const auto store_bias = [&](int stage, const auto& biases) {
#pragma unroll
    for (int i = 0; i < kBiasesEach; ++i) {
      if (i * P::kThreads + threadIdx.x < kKeys)
        key_bias(stage)[i * P::kThreads + threadIdx.x] = bias_in_base_2(biases[i]);
    }
  };

  wait_for_previous_kernel();
  query_tile.start_loading(block.first_row, p.queries(),
                           [&](int i) { return p.query(block.batch, block.head, i); });
  start_stage(0, 0);
  store_bias(0, load_bias(0));
  wait_for_copies<0>();
  __syncthreads();
  const auto queries = each<kBands>([&](int band) {
    return each<QueryTile::kSteps>([&](int step) {
      return load_matrices(
          query_tile.at(warp_row + 16 * band + lane % 16, 16 * step + lane / 16 * 8));
    });
  });

  Softmax softmax[kBands];
  float sums[kBands][ValueTile::kSteps * 8] = {};
  for (int first = 0, stage = 0; first < block.key_end; first += kKeys, stage ^= 1) {
    const bool more = first + kKeys < block.key_end;
    if (more) start_stage(stage ^ 1, first + kKeys);
    const auto next_bias = load_bias(first + kKeys);

    typename Softmax::Scores scores[kBands] = {};
#pragma unroll
    for (int step = 0; step < KeyTile::kSteps; ++step) {
#pragma unroll
      for (int j = 0; j < kKeys / 16; ++j) {
        const auto k = load_matrices(
            key_tile(stage).at(16 * j + lane % 8 + lane / 16 * 8, 16 * step + lane / 8 % 2 * 8));
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          mma<Half>(&scores[band][8 * j], queries[band][step], k[0], k[1]);
          mma<Half>(&scores[band][8 * j + 4], queries[band][step], k[2], k[3]);
        }
      }
    }

    const auto weights = each<kBands>([&](int band) {
      softmax[band].update(p, block, block.first_row + warp_row + 16 * band, first, key_bias(stage),
                           scores[band]);
      softmax[band].rescale(sums[band]);
      return Softmax::pack_weights(scores[band]);
    });
#pragma unroll
    for (int j = 0; j < kKeys / 16; ++j) {
#pragma unroll
      for (int step = 0; step < ValueTile::kSteps; ++step) {
        const auto v = load_matrices<true>(
            value_tile(stage).at(16 * j + lane % 16, 16 * step + lane / 16 * 8));
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          mma<Half>(&sums[band][8 * step], weights[band][j], v[0], v[1]);
          mma<Half>(&sums[band][8 * step + 4], weights[band][j], v[2], v[3]);
        }
      }
    }

    if (!more) break;
    store_bias(stage ^ 1, next_bias);
    wait_for_copies<0>();
    __syncthreads();  // the next stage has landed, and every warp is done with this one
  }

#pragma unroll
  for (int band = 0; band < kBands; ++band)
    softmax[band].store_rows(p, block, block.first_row + warp_row + 16 * band, sums[band]);
}

}  // namespace taut
