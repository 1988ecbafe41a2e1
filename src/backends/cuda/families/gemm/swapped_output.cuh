// How swapped_gemm.cuh ends a tile: the reductions along K, and the epilogue.
#pragma once

#include "backends/cuda/device/swapped_weights.cuh"
#include "backends/cuda/families/gemm/wgmma_epilogue.cuh"

namespace taut::gemm {

/// The first slice adds the sums of the others, which pass through the drained stages. Returns
/// whether the warp is of that slice.
template <class P>
TAUT_DEVICE bool reduce_over_slices(SwappedAccumulators<P>& accumulators, u8* stages, int warp) {
  constexpr auto c = P::kConfig;
  constexpr int kThreads = 32 * c.warps_per_tile(), kEachBlock = c.tile_m / 2;
  static_assert(4 * c.slices * kThreads * c.accumulators() <= c.stages * c.stage_bytes());
  const auto sync = [] { sync_threads<P::kConfig.slices * kThreads>(1); };
  auto* const own = reinterpret_cast<typename P::Accumulator*>(stages) + threadIdx.x;
  const bool is_first = warp < c.warps_per_tile();
  sync();
#pragma unroll
  for (int i = 0; i < c.accumulators() && !is_first; ++i)
    own[i * c.slices * kThreads] = accumulators[i / kEachBlock][i % kEachBlock];
  sync();
  if (!is_first) return false;
#pragma unroll
  for (int i = 0; i < c.accumulators(); ++i) {
#pragma unroll
    for (int slice = 1; slice < c.slices; ++slice)
      accumulators[i / kEachBlock][i % kEachBlock] += own[(i * c.slices + slice) * kThreads];
  }
  return true;
}

/// Block `warp % split_k` of the cluster finishes a warp's columns. The others send it their sums,
/// which it adds in a fixed order. Returns whether that is this block.
template <class P>
TAUT_DEVICE bool reduce_over_cluster(SwappedAccumulators<P>& accumulators, u32 partials,
                                     u32 barrier, int warp, int rank) {
  constexpr auto c = P::kConfig;
  constexpr int kQuads = c.accumulators() / 4, kEachBlock = c.tile_m / 8;
  const int owner = warp % c.split_k, lane = threadIdx.x % 32;
  const auto slot = [&](int peer, int j) {
    return partials + warp / c.split_k * c.warp_partial_bytes() +
           ((peer * kQuads + j) * 32 + lane) * 16;
  };
  if (rank != owner) {
#pragma unroll
    for (int j = 0; j < kQuads; ++j)
      store_to_peer(slot(rank - (rank > owner), j), barrier, owner,
                    &accumulators[j / kEachBlock][j % kEachBlock * 4]);
    return false;
  }
  if (lane == 0) barrier_expect(barrier, c.warp_partial_bytes());
  barrier_wait_for_peers(barrier);
#pragma unroll 1
  for (int peer = 0; peer < c.split_k - 1; ++peer) {
#pragma unroll
    for (int j = 0; j < kQuads; ++j) {
      const auto part = widen_all<typename P::Accumulator>(load_shared(slot(peer, j)));
#pragma unroll
      for (int e = 0; e < 4; ++e) accumulators[j / kEachBlock][j % kEachBlock * 4 + e] += part[e];
    }
  }
  return true;
}

/// Finishes a thread's pair of columns, in the rows of the tile that starts at `top`, and calls
/// `store(row, pair)`.
template <class P, class Store>
TAUT_DEVICE void finish_columns(const P& p, const typename P::Accumulator* accumulators, int top,
                                int column, OverflowCheck& overflow, Store store) {
  constexpr int kPairs = P::kConfig.tile_m / 4;
  // A residual is loaded so many pairs at a time, since no load can be moved above a store.
  constexpr int kBatch = kPairs % 16 == 0 && P::kConfig.accumulators() <= 128 ? 16 : 4;
  if (column >= P::kN) return;
  const int first_row = top + threadIdx.x % 4 * 2;
  const auto row_of = [&](int i) { return first_row + i / 2 * 8 + i % 2; };
  VectorBits<P> vectors = {};
  if constexpr (P::kVectors > 0) {
    using Bits = typename Chunk<2 * sizeof(typename P::Vector)>::Type;
    vectors =
        each<P::kVectors>([&](int i) { return load_piece<Bits, true>(p.vector(i) + column); });
  }
  Lanes<Pair<P>, kBatch> residual = {};
#pragma unroll
  for (int i = 0; i < kPairs; ++i) {
    if constexpr (P::kHasResidual) {
      if (i % kBatch == 0) {
        residual = each<kBatch>([&](int j) {
          return load_piece<Pair<P>>(p.residual(0, row_of(i + j)) + column, row_of(i + j) < p.m());
        });
      }
    }
    const int row = row_of(i);
    const typename P::Accumulator sums[] = {accumulators[i / 2 * 4 + i % 2],
                                            accumulators[i / 2 * 4 + i % 2 + 2]};
    const Pair<P> pair =
        finish_pair(p, 0, row, column, sums, vectors, residual[i % kBatch], overflow);
    store(row, pair);
    if constexpr (P::kChecksResult) overflow.add_rounded(pair);
  }
}

template <class P>
TAUT_DEVICE void store_columns(const P& p, const typename P::Accumulator* accumulators, int top,
                               int column, OverflowCheck& overflow) {
  finish_columns(p, accumulators, top, column, overflow, [&](int row, Pair<P> pair) {
    const auto store = [&](typename P::Stored* line) {
      if (row < p.m()) *reinterpret_cast<Pair<P>*>(line + column) = pair;
    };
    if constexpr (P::kHasResult) store(p.result(0, row));
    if constexpr (P::kHasCopy) store(p.copy(0, row));
  });
}

/// The same for a whole warpgroup and its 64 columns from `left` on, through its slot. Stores from
/// registers take a cycle for each sector, in which the tensor cores are idle.
template <class P>
TAUT_DEVICE void stage_columns(const P& p, const TensorMap* results, u32 slot,
                               const typename P::Accumulator* accumulators, int top, int left,
                               OverflowCheck& overflow) {
  const bool leads = threadIdx.x % 128 == 0;
  const int barrier = 1 + threadIdx.x / 128, byte = 2 * column_in_block();
  if (leads) tma_store_wait<0>();
  sync_threads<128>(barrier);
  finish_columns(
      p, accumulators, top, left + column_in_block(), overflow, [&](int row, Pair<P> pair) {
        const u32 own = row - top;
        store_shared(slot + own * 128 + (byte ^ own % 8 * 16), pair);  // in the 128-byte swizzle
      });
  fence_async_proxy();
  sync_threads<128>(barrier);
  if (!leads) return;
  tma_store(slot, results[0], left, top, 0);
  if constexpr (P::kHasCopy) tma_store(slot, results[1], left, top, 0);
  tma_store_commit();
}

}  // namespace taut::gemm
