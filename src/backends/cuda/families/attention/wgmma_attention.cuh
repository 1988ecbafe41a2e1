// FlashAttention-3 for Hopper (Shah et al., 2024, arXiv:2407.08608), forward only, on 16-bit heads
// of up to 512.
//
// Blocks are persistent and warp-specialized. One producer warp fills a ring of 2 to 5 stages by
// TMA, each with 32 to 128 keys and values, and runs ahead into the next tile of queries. Each of
// one to three consumer warpgroups has 64 queries, and one's softmax overlaps the others' wgmmas.
// They do not wait for each other. Where tiles are few, they may share one of 64 queries and divide
// its keys, as in Flash-Decoding.
#pragma once

#include "backends/cuda/device/hopper.cuh"
#include "backends/cuda/device/wgmma.cuh"
#include "backends/cuda/families/attention/lazy_softmax.cuh"
#include "backends/cuda/families/attention/wgmma_config.h"

namespace taut::attention {

struct TensorMaps {
  TensorMap query, key, value;  ///< Over the depth, the position, the head and the batch.
};

template <Config c>
struct SharedMemory {
  u8* memory;

  TAUT_DEVICE u32 at(int offset) const { return shared_address(memory) + offset; }
  TAUT_DEVICE u32 queries(int stage) const { return at(stage * c.query_bytes()); }
  TAUT_DEVICE u32 keys(int stage) const { return at(c.stage_offset() + stage * c.stage_bytes()); }
  TAUT_DEVICE u32 values(int stage) const { return keys(stage) + c.key_bytes(); }
  /// One for each key, then one that is 0 if they all are.
  TAUT_DEVICE float* biases(int stage) const {
    return reinterpret_cast<float*>(memory + c.bias_offset() + stage * c.bias_bytes());
  }
  TAUT_DEVICE KeyRange& range(int query_stage) const {
    return reinterpret_cast<KeyRange*>(memory + c.range_offset())[query_stage];
  }

  TAUT_DEVICE u32 full(int stage) const { return at(c.barrier_offset() + 16 * stage); }
  TAUT_DEVICE u32 empty(int stage) const { return full(stage) + 8; }
  TAUT_DEVICE u32 queries_full(int stage) const { return full(c.stages + stage); }
  TAUT_DEVICE u32 queries_empty(int stage) const { return empty(c.stages + stage); }

  /// One lane arrives for its warp, unless each lane writes or reads biases in the stage.
  TAUT_DEVICE void init_barriers(bool has_biases) const {
#pragma unroll
    for (int i = 0; i < c.stages + c.query_stages; ++i) {
      const bool by_lane = has_biases && i < c.stages;
      barrier_init(full(i), by_lane ? 1 + 32 : 1);
      barrier_init(empty(i),
                   4 * c.consumers / (i < c.stages ? c.slices() : 1) * (by_lane ? 32 : 1));
    }
    fence_barrier_init();
  }
};

template <int kRows, int kWidth>
TAUT_DEVICE void load_tile(u32 to, u32 barrier, const TensorMap& map, int row, int head, int batch,
                           int first_column = 0) {
#pragma unroll
  for (int column = 0; column < kWidth; column += 64)
    tma_load(to + column * 2 * kRows, barrier, map, first_column + column, row, head, batch);
}

/// A tensor map's coordinates for a sequence's first position. For packed sequences, its positions
/// are a window of the greatest length, and its batch says where that window ends. So what follows
/// a sequence is out of range, and is loaded as zeros.
struct SequenceStart {
  int position, batch;
};

template <class P, class Sequence>
TAUT_DEVICE SequenceStart start_of(const P& all, const Sequence& p, int batch) {
  if constexpr (P::kIsPacked) {
    return {static_cast<int>(all.queries()) - p.length, p.start + p.length};
  } else {
    return {0, batch};
  }
}

/// Run by a whole warp. A block of keys whose biases are all zero is marked, so that the part of a
/// padding mask which hides nothing costs nothing.
template <class P, class Block>
TAUT_DEVICE void stage_biases(const P& p, const Block& block, int first, float* biases) {
  constexpr int kKeys = P::kConfig.block_keys;
  const int lane = threadIdx.x % 32;
  const auto loaded = each<(kKeys + 31) / 32>([&](int i) {
    const int key = first + 32 * i + lane;
    return 32 * i + lane < kKeys && key < p.keys() ? p.bias(block.batch, block.head, 0, key) : 0.0F;
  });
  bool any = false;
#pragma unroll
  for (int i = 0; 32 * i < kKeys; ++i) {
    if (32 * i + lane < kKeys) biases[32 * i + lane] = bias_in_base_2(loaded[i]);
    any = any || loaded[i] != 0;
  }
  any = __any_sync(~0U, any);
  if (lane == 0) biases[kKeys] = any ? 1 : 0;
}

template <class P>
TAUT_DEVICE void produce(const P& all, const TensorMaps& maps, SharedMemory<P::kConfig> shared) {
  constexpr Config c = P::kConfig;
  using Block = QueryBlock<P, c.rows()>;
  Ring<c.query_stages> tiles;
  Ring<c.stages> ring;
  all.dependent_launch.wait();
  for (u32 index = blockIdx.x; index < Block::count(all); index += gridDim.x) {
    Block block(all, index);
    const auto& p = sequence_of(all, block.batch);
    if (!block.enter(p)) continue;
    const auto [position, batch] = start_of(all, p, block.batch);
    const KeyRange range = block.find_range(p, c.block_keys);
    block.take_range(range, c.block_keys);
    barrier_wait(shared.queries_empty(tiles.index), tiles.parity ^ 1);
    if (elect_one()) {
      if constexpr (Block::kSharesRange) shared.range(tiles.index) = range;
      barrier_expect(shared.queries_full(tiles.index), c.query_bytes());
      load_tile<c.rows(), c.depth>(shared.queries(tiles.index), shared.queries_full(tiles.index),
                                   maps.query, position + block.first_row, p.query_head(block.head),
                                   batch);
    }
#pragma unroll 1
    for (int first = block.first_key; first == block.first_key || first < block.key_end;
         first += c.block_keys, ring.advance()) {
      const u32 full = shared.full(ring.index);
      barrier_wait(shared.empty(ring.index), ring.parity ^ 1);
      if (elect_one()) {
        barrier_expect(full, c.stage_bytes());
        load_tile<c.block_keys, c.depth>(shared.keys(ring.index), full, maps.key, position + first,
                                         p.key_head(block.head), batch);
        load_tile<c.block_keys, c.value_depth>(shared.values(ring.index), full, maps.value,
                                               position + first, p.key_head(block.head), batch,
                                               p.value_column(block.head));
      }
      if constexpr (P::kBiasIsPerKey) {
        stage_biases(p, block, first, shared.biases(ring.index));
        barrier_arrive(full);
      }
    }
    tiles.advance();
  }
}

/// Issues scores = queries * keys^T.
template <class P>
TAUT_DEVICE void start_scores(u32 queries, u32 keys, float (&scores)[P::kConfig.block_keys / 2]) {
  constexpr Config c = P::kConfig;
  const auto at_step = [](u32 tile, int rows, int step) {
    return advance_descriptor(matrix_descriptor(tile), step / 4 * rows * 128 + step % 4 * 32);
  };
  wgmma_fence();
#pragma unroll
  for (int step = 0; 16 * step < c.depth; ++step)
    wgmma<typename P::Element>(scores, at_step(queries, c.rows(), step),
                               at_step(keys, c.block_keys, step), step > 0);
  wgmma_commit();
}

/// Issues accumulators += probabilities * values.
template <class P, class Probabilities>
TAUT_DEVICE void start_output(const Probabilities& probabilities, u32 values,
                              float (&accumulators)[P::kConfig.value_depth / 2]) {
  constexpr Config c = P::kConfig;
  pin_registers(accumulators);  // they must be rescaled before the fence
  wgmma_fence();
#pragma unroll
  for (int j = 0; j < c.block_keys / 16; ++j) {
#pragma unroll
    for (int column = 0; column < c.value_depth; column += 64) {
      const u64 slab = advance_descriptor(matrix_descriptor(values),
                                          (column / 64 * c.block_keys + 16 * j) * 128);
      if (column + 64 <= c.value_depth) {
        wgmma_from_registers<typename P::Element, 64>(accumulators + column / 2, probabilities[j],
                                                      slab);
      } else {
        wgmma_from_registers<typename P::Element, 32>(accumulators + column / 2, probabilities[j],
                                                      slab);
      }
    }
  }
  wgmma_commit();
}

/// The first slice takes in the others' sums. Returns whether this is that one.
template <Config c, class Softmax>
TAUT_DEVICE bool merge_slices(SharedMemory<c> shared, int slice, Softmax& softmax,
                              float (&accumulators)[c.value_depth / 2]) {
  constexpr int kQuads = c.value_depth / 8;
  const auto quad = [&](int from, int i) {
    return shared.at(c.partials_offset() + (from - 1) * c.partial_bytes()) +
           (i * 128 + threadIdx.x % 128) * 16;
  };
  if (slice > 0) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i)
      store_shared(quad(slice, i),
                   bit_cast<uint4>(each<4>([&](int e) { return accumulators[4 * i + e]; })));
    store_shared(quad(slice, kQuads), bit_cast<uint4>(softmax.statistics()));
  }
  sync_threads<128 * c.consumers>(1);
#pragma unroll
  for (int from = 1; from < c.slices() && slice == 0; ++from) {
    const auto other = each<kQuads + 1>([&](int i) { return load_shared(quad(from, i)); });
    softmax.merge(other[kQuads], accumulators, [&](int i) { return other[i / 4][i % 4]; });
  }
  sync_threads<128 * c.consumers>(1);  // before the next tile's sums replace these
  return slice == 0;
}

template <class P>
class Consumer {
  static constexpr Config c = P::kConfig;
  using Block = QueryBlock<P, c.rows()>;
  using Softmax = LazySoftmax<P, c.block_keys>;
  using Accumulators = float[c.value_depth / 2];

 public:
  TAUT_DEVICE Consumer(SharedMemory<c> shared, int warp)
      : shared_(shared),
        warp_(c.slices_keys ? warp % 4 : warp),
        slice_(c.slices_keys ? warp / 4 : 0) {}

  TAUT_DEVICE void run(const P& all) {
    int first_block = slice_;  // of the next tile's, that is this slice's
    all.dependent_launch.wait();
    for (u32 index = blockIdx.x; index < Block::count(all); index += gridDim.x) {
      Block block(all, index);
      const auto& p = sequence_of(all, block.batch);
      if (!block.enter(p)) continue;
      wait_for_queries(block);
      Softmax softmax;
      Accumulators accumulators = {};
      const int first_key = block.first_key + first_block * c.block_keys;
      if (first_block == 0 || first_key < block.key_end) {
        attend(p, block, first_key, softmax, accumulators);
      } else {
        release_queries();
      }
      if constexpr (c.slices_keys) {
        const int blocks =
            ::max((block.key_end - block.first_key + c.block_keys - 1) / c.block_keys, 1);
        first_block = static_cast<u32>(first_block - blocks) % c.slices();
      }
      if (!c.slices_keys || merge_slices(shared_, slice_, softmax, accumulators))
        softmax.store_rows(p, block, block.first_row + 16 * warp_, accumulators);
      tiles_.advance();
    }
  }

 private:
  TAUT_DEVICE static bool leads() { return threadIdx.x % 32 == 0; }

  TAUT_DEVICE void wait_for_queries(Block& block) const {
    barrier_wait(shared_.queries_full(tiles_.index), tiles_.parity);
    if constexpr (Block::kSharesRange) {
      // One lane reads it, the one that later releases the tile.
      const KeyRange own = leads() ? shared_.range(tiles_.index) : KeyRange{};
      block.take_range({__shfl_sync(~0U, own.first_block, 0), __shfl_sync(~0U, own.end, 0)},
                       c.block_keys);
    }
  }
  TAUT_DEVICE void release_queries() const {
    if (leads()) barrier_arrive(shared_.queries_empty(tiles_.index));
  }
  TAUT_DEVICE void release(int stage) const {
    if (P::kBiasIsPerKey || leads()) barrier_arrive(shared_.empty(stage));
  }

  /// Goes through at least one block of keys. The second wgmma of each runs back to back with the
  /// first of the next, so that the softmax can fill the probabilities' registers as it goes.
  template <class Sequence>
  TAUT_DEVICE void attend(const Sequence& p, const Block& block, int first_key, Softmax& softmax,
                          Accumulators& accumulators) {
    const ScoreModifier<P, c.block_keys> modifier(p, block, block.first_row + 16 * warp_);
    const u32 queries = shared_.queries(tiles_.index) + warp_ / 4 * 64 * 128;
    int previous = -1;
#pragma unroll 1
    do {
      typename Softmax::Scores scores;
      barrier_wait(shared_.full(ring_.index), ring_.parity);
      start_scores<P>(queries, shared_.keys(ring_.index), scores);
      // These loads overlap the wgmmas.
      const float* biases = shared_.biases(ring_.index);
      const bool biased = P::kBiasIsPerKey ? biases[c.block_keys] != 0 : P::kHasBias;
      const auto region = modifier.load_biases(p, block, first_key);
      wgmma_wait<0>();
      pin_registers(scores);
      pin_registers(accumulators);
      if (previous >= 0) release(previous);
      const float late_scale = modifier.apply(p, block, first_key, region, biases, scores, biased);
      start_output<P>(softmax.exponentiate(scores, late_scale, accumulators),
                      shared_.values(ring_.index), accumulators);
      previous = ring_.index;
      c.slices_keys ? ring_.skip(c.slices()) : ring_.advance();
    } while ((first_key += c.slices() * c.block_keys) < block.key_end);
    release_queries();
    wgmma_wait<0>();
    pin_registers(accumulators);
    release(previous);
  }

  SharedMemory<c> shared_;
  int warp_;  ///< Among those that have different rows.
  int slice_;
  Ring<c.query_stages> tiles_;
  /// A slice keeps to its own stages, since a parity tells only two phases apart.
  Ring<c.stages> ring_{slice_};
};

template <class P>
concept WgmmaAttentionProblem = AttentionProblem<P> && requires {
  P::kConfig;
};

template <WgmmaAttentionProblem P>
TAUT_DEVICE void run(const P& p, const TensorMaps& maps) {
  constexpr Config c = P::kConfig;
  extern __shared__ __align__(1024) u8 memory[];
  const SharedMemory<c> shared{memory};
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);  // tells the compiler that it is uniform
  if (warp == 4 * c.consumers && elect_one()) {
    prefetch_tensor_map(maps.query);
    prefetch_tensor_map(maps.key);
    prefetch_tensor_map(maps.value);
  }
  if (warp == 0 && elect_one()) shared.init_barriers(P::kBiasIsPerKey);
  __syncthreads();

  if (warp >= 4 * c.consumers) {
    if constexpr (c.reallocates_registers) shrink_registers<c.producer_registers()>();
    if (warp == 4 * c.consumers) produce(p, maps, shared);
  } else {
    if constexpr (c.reallocates_registers) grow_registers<c.consumer_registers()>();
    Consumer<P>(shared, warp).run(p);
  }
}

}  // namespace taut::attention
