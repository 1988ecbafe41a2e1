// Attention on tensor cores, for 16-bit heads whose sizes are multiples of 8. A warp takes
// kWarpRows queries, and streams kBlockKeys keys at a time through two stages of shared memory. The
// scores never leave the registers.
//
// A Math does the two matmuls. It gives Rows<count, width>, the layout of a tile in shared memory;
// publish(), which makes a thread's copies visible to it; and, once made from the queries' tile,
// score(keys, scores, meanwhile) and accumulate(weights, values, sums).
#pragma once

#include "mma.cuh"
#include "online_softmax.cuh"

namespace taut {

/// Rows from `end` on are zeros, and so are the columns up to a multiple of 16.
template <int kThreads, class Tile, class RowAt>
TAUT_DEVICE void start_loading(const Tile& tile, int first, int end, RowAt row_at) {
  constexpr int kPieces = 2 * Tile::kSteps;
  constexpr int kCount = Tile::kRows * kPieces;
  constexpr bool kRegular = kThreads % kPieces == 0;  // then a thread's column is fixed
#pragma unroll
  for (int next = 0; next < kCount; next += kThreads) {
    const int row =
        kRegular ? next / kPieces + threadIdx.x / kPieces : (next + threadIdx.x) / kPieces;
    const int column = ((kRegular ? 0 : next) + threadIdx.x) % kPieces * 8;
    // A copy that is not wanted reads nothing, so its address need not be valid.
    if (next + kThreads <= kCount || row < Tile::kRows)
      copy_async(tile.at(row, column), row_at(first + row) + column,
                 first + row < end && column < Tile::kWidth);
  }
}

template <class Math, class Problem>
TAUT_DEVICE void attention_tiled(const Problem& p) {
  using P = Problem;
  constexpr int kKeys = P::kBlockKeys;
  constexpr int kBands = P::kWarpRows / 16;
  using QueryTile = typename Math::template Rows<P::kThreads / 32 * P::kWarpRows, P::kDepth>;
  using KeyTile = typename Math::template Rows<kKeys, P::kDepth>;
  using ValueTile = typename Math::template Rows<kKeys, P::kValueDepth>;
  using Softmax = OnlineSoftmax<P, kKeys>;

  extern __shared__ __align__(1024) u8 memory[];
  const auto stage_offset = [](int stage) {
    return QueryTile::kBytes + stage * (KeyTile::kBytes + ValueTile::kBytes);
  };
  const QueryTile query_tile{shared_address(memory)};
  const auto key_tile = [&](int stage) { return KeyTile{query_tile.base + stage_offset(stage)}; };
  const auto value_tile = [&](int stage) {
    return ValueTile{key_tile(stage).base + KeyTile::kBytes};
  };
  const auto key_bias = [&](int stage) {
    return reinterpret_cast<float*>(memory + stage_offset(2)) + stage * kKeys;
  };

  const QueryBlock<P, QueryTile::kRows> block(p);
  const int warp_row = threadIdx.x / 32 * P::kWarpRows;
  const auto start_stage = [&](int stage, int first) {
    start_loading<P::kThreads>(key_tile(stage), first, p.keys(),
                               [&](int i) { return p.key(block.batch, block.head, i); });
    start_loading<P::kThreads>(value_tile(stage), first, p.keys(),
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
  // After it the stage has landed, and every warp is done with the other one.
  const auto finish_stage = [&](int stage, const auto& biases) {
#pragma unroll
    for (int i = 0; i < kBiasesEach; ++i) {
      if (i * P::kThreads + threadIdx.x < kKeys)
        key_bias(stage)[i * P::kThreads + threadIdx.x] = bias_in_base_2(biases[i]);
    }
    wait_for_copies<0>();
    Math::publish();
    __syncthreads();
  };

  wait_for_previous_kernel();
  start_loading<P::kThreads>(query_tile, block.first_row, p.queries(),
                             [&](int i) { return p.query(block.batch, block.head, i); });
  start_stage(0, 0);
  finish_stage(0, load_bias(0));
  const Math math(query_tile);

  Softmax softmax[kBands];
  float sums[kBands][ValueTile::kSteps * 8] = {};
  for (int first = 0, stage = 0; first < block.key_end; first += kKeys, stage ^= 1) {
    const bool more = first + kKeys < block.key_end;
    typename Softmax::Scores scores[kBands];
    math.score(key_tile(stage), scores, [&] {
      if (more) start_stage(stage ^ 1, first + kKeys);
    });
    const auto next_bias = load_bias(first + kKeys);
    const auto weights = each<kBands>([&](int band) {
      softmax[band].update(p, block, block.first_row + warp_row + 16 * band, first, key_bias(stage),
                           scores[band]);
      softmax[band].rescale(sums[band]);
      return Softmax::pack_weights(scores[band]);
    });
    math.accumulate(weights, value_tile(stage), sums);
    if (more) finish_stage(stage ^ 1, next_bias);
  }

#pragma unroll
  for (int band = 0; band < kBands; ++band)
    softmax[band].store_rows(p, block, block.first_row + warp_row + 16 * band, sums[band]);
}

}  // namespace taut
