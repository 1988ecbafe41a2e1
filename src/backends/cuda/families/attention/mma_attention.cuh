// FlashAttention-2 (Dao, 2023, arXiv:2307.08691), forward only, with mma.sync on any GPU, for
// heads whose sizes are multiples of 8: of float16 and, from Ampere on, of bfloat16, tf32 or
// float32.
//
// A warp takes 16 or 32 queries, which stay in registers if they have 16 bits. Blocks of 16 to 128
// keys and values stream through two stages of shared memory by cp.async. The scores never leave
// the registers.
#pragma once

#include "backends/cuda/families/attention/mma_products.cuh"
#include "backends/cuda/families/attention/online_softmax.cuh"

namespace taut {

template <class P>
concept MmaAttentionProblem = TiledAttentionProblem<P> && requires {
  P::kIsTrueFloat32;
};

template <MmaAttentionProblem P>
TAUT_DEVICE void mma_attention(const P& all) {
  using Element = typename P::Element;
  constexpr int kKeys = P::kBlockKeys;
  constexpr int kWarpTiles = P::kWarpRows / 16;
  constexpr int kRows = P::kThreads / 32 * P::kWarpRows;
  using QueryTile = PaddedTile<Element, kRows, P::kDepth>;
  using KeyTile = PaddedTile<Element, kKeys, P::kDepth>;
  using ValueTile = PaddedTile<Element, kKeys, P::kValueDepth>;
  using Softmax = OnlineSoftmax<P, kKeys>;

  extern __shared__ __align__(16) u8 memory[];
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

  QueryBlock<P, kRows> block(all);
  all.dependent_launch.wait();
  const auto& p = sequence_of(all, block.batch);
  if (!block.enter(p)) return;
  const int warp_row = threadIdx.x / 32 * P::kWarpRows;
  const auto start_stage = [&](int stage, int first) {
    key_tile(stage).template start_loading<P::kThreads>(
        first, p.keys(), [&](int i) { return p.key(block.batch, block.head, i); });
    value_tile(stage).template start_loading<P::kThreads>(
        first, p.keys(), [&](int i) { return p.value(block.batch, block.head, i); });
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
    __syncthreads();
  };

  query_tile.template start_loading<P::kThreads>(
      block.first_row, p.queries(), [&](int i) { return p.query(block.batch, block.head, i); });
  if constexpr (QueryBlock<P, kRows>::kSharesRange) {
    KeyRange& shared = *reinterpret_cast<KeyRange*>(key_bias(2));
    if (threadIdx.x < 32) {
      const KeyRange range = block.find_range(p, kKeys);
      if (threadIdx.x == 0) shared = range;
    }
    __syncthreads();
    block.take_range(shared, kKeys);
  }
  start_stage(0, block.first_key);
  finish_stage(0, load_bias(block.first_key));
  const auto load_query = [&](int tile, int step) {
    return load_matrices(
        query_tile.at(warp_row + 16 * tile + threadIdx.x % 16, 2 * step + threadIdx.x % 32 / 16));
  };
  const auto held = each<kWarpTiles>([&](int tile) {
    return each<(kIsHalf<Element> ? QueryTile::kSteps : 1)>(
        [&](int step) { return load_query(tile, step); });
  });
  const auto query = [&](int tile, int step) {
    return kIsHalf<Element> || step == 0 ? held[tile][step] : load_query(tile, step);
  };

  const auto modifiers = make_each<kWarpTiles>([&](int tile) {
    return ScoreModifier<P, kKeys>(p, block, block.first_row + warp_row + 16 * tile);
  });
  Softmax softmax[kWarpTiles];
  float accumulators[kWarpTiles][ValueTile::kColumns / 2] = {};
  for (int first = block.first_key, stage = 0; first < block.key_end; first += kKeys, stage ^= 1) {
    const bool more = first + kKeys < block.key_end;
    if (more) start_stage(stage ^ 1, first + kKeys);
    typename Softmax::Scores scores[kWarpTiles] = {};
    add_scores<P>(query, key_tile(stage), scores);
    const auto next_bias = load_bias(first + kKeys);
#pragma unroll
    for (int tile = 0; tile < kWarpTiles; ++tile) {
      const auto biases = modifiers[tile].load_biases(p, block, first);
      softmax[tile].update(scores[tile], modifiers[tile].apply(p, block, first, biases,
                                                               key_bias(stage), scores[tile]));
      softmax[tile].rescale(accumulators[tile]);
    }
    if constexpr (kIsHalf<Element>) {
      add_half_values<P>(
          each<kWarpTiles>([&](int tile) { return Softmax::pack_probabilities(scores[tile]); }),
          value_tile(stage), accumulators);
    } else {
      add_float_values<P>(scores, value_tile(stage), accumulators);
    }
    if (more) finish_stage(stage ^ 1, next_bias);
  }

#pragma unroll
  for (int tile = 0; tile < kWarpTiles; ++tile)
    softmax[tile].store_rows(p, block, block.first_row + warp_row + 16 * tile, accumulators[tile]);
}

}  // namespace taut
