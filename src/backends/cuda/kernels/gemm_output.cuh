// The two ways in which gemm.cuh finishes a tile: through shared memory and TMA, or from registers.
// Each has begin_tile, for what can be fetched before the main loop; start, which follows it once
// the previous kernel is done; end_tile; and end.
#pragma once

#include "functions.cuh"
#include "gemm_pipeline.cuh"

namespace taut::gemm {

/// The bits of two adjacent columns of a bias, a residual or a result.
template <class P>
using Pair = typename Chunk<2 * sizeof(typename P::Stored)>::Type;

/// For kGroups groups of 8 columns.
template <int kGroups, class P>
TAUT_DEVICE Lanes<Pair<P>, kGroups> load_bias(const P& p, int matrix, int n) {
  if constexpr (P::kHasBias) {
    const auto* pairs =
        reinterpret_cast<const Pair<P>*>(p.bias() + (P::kGroups > 1 ? matrix * P::kN : 0)) +
        threadIdx.x % 4;
    if (P::kN % P::kConfig.tile_n == 0 || n + 8 * kGroups <= P::kN)
      return each<kGroups>([&](int j) { return pairs[n / 2 + 4 * j]; });  // one address
    return each<kGroups>([&](int j) { return pairs[::min(n + 8 * j, P::kN - 8) / 2]; });
  } else {
    return {};
  }
}

/// Past an edge, the epilogue is given the last row or column, so that its loads are safe.
template <class P>
TAUT_DEVICE Pair<P> finish_pair(const P& p, int matrix, int row, int column, const float* sums,
                                Pair<P> bias, Pair<P> residual) {
  using Stored = typename P::Stored;
  const int safe_row = ::min(row, static_cast<int>(p.m()) - 1);
  if constexpr (P::kN % 2 == 0) {
    return narrow_all<Stored, Pair<P>>(
        p.finish(matrix, safe_row, ::min(column, P::kN - 2) / 2, row < p.m() && column < P::kN,
                 {sums[0], sums[1]}, widen_all<Stored>(bias), widen_all<Stored>(residual)));
  } else {
#pragma unroll
    for (int e = 0; e < 2; ++e)
      p.finish(matrix, safe_row, ::min(column + e, P::kN - 1), row < p.m() && column + e < P::kN,
               {sums[e]});
    return {};
  }
}

/// Each warp owns a ring of 16 x 64 slots, so warps never wait for each other. A residual arrives
/// in the slot that its result leaves from, and its loads run ahead by all the slots but one,
/// across the ends of tiles.
template <class P>
struct StagedOutput {
  static constexpr Config c = P::kConfig;
  static constexpr int kPiecesEachRow = c.tile_n / kSlotColumns;
  static constexpr bool kHoldsBias = c.accumulators() <= 128;  // or it would spill

  const P& p;
  const Maps& maps;
  const Schedule<P>& s;
  const Shared<c> shared;
  const Worker<c>& me;
  Ring<c.slots> ring = {};
  struct {
    int index, piece;
    Tile tile;
    Ring<c.slots> ring;
  } ahead = {me.first, 0, s.tile(me.first), {}};  // the next piece of the residual to fetch
  Lanes<u32, c.tile_n / 8> bias = {};

  TAUT_DEVICE void begin_tile(Tile tile) {
    if constexpr (kHoldsBias) bias = load_bias<c.tile_n / 8>(p, tile.matrix, tile.n);
  }

  TAUT_DEVICE void start(Tile /*tile*/) {
#pragma unroll 1
    for (int i = 0; P::kHasResidual && i < c.slots - 1; ++i) fetch_residual();
  }

  TAUT_DEVICE void end_tile(Tile tile, Sums<c>& sums) {
#pragma unroll
    for (int i = 0; i < c.row_blocks(); ++i) {
#pragma unroll
      for (int n = 0; n < c.tile_n; n += kSlotColumns) {
        const auto late = kHoldsBias ? Lanes<u32, 8>{} : load_bias<8>(p, tile.matrix, tile.n + n);
        store_piece(&sums[i][n / 2], kHoldsBias ? &bias[n / 8] : &late[0],
                    {tile.m + me.row(i), tile.n + n, tile.matrix});
      }
    }
  }

  TAUT_DEVICE void end() {
    if (elect_one()) tma_store_wait<0>();  // shared memory must outlive the stores that read it
  }

  TAUT_DEVICE void fetch_residual() {
    if (ahead.index >= s.end) return;
    if (elect_one()) {
      tma_store_wait<1>();  // the slot to fill is the one that the last store but one left from
      const u32 barrier = shared.slot_full(me.warp, ahead.ring.index);
      barrier_expect(barrier, kSlotBytes);
      tma_load(shared.slot(me.warp, ahead.ring.index), barrier, maps.residual,
               ahead.tile.n + ahead.piece % kPiecesEachRow * kSlotColumns,
               ahead.tile.m + me.row(ahead.piece / kPiecesEachRow), ahead.tile.matrix);
    }
    ahead.ring.advance();
    if (++ahead.piece == c.row_blocks() * kPiecesEachRow) {
      ahead.piece = 0;
      ahead.tile = s.tile(ahead.index += me.stride);
    }
  }

  TAUT_DEVICE void store_piece(const float* sums, const u32* biases, Tile piece) {
    const u32 slot = shared.slot(me.warp, ring.index);
    // In the 128-byte swizzle, the 16-byte unit u of row r lies at unit u ^ (r % 8).
    const auto address = [&](int square) {
      return slot + me.lane % 16 * kRowBytes + ((2 * square + me.lane / 16) ^ me.lane % 8) * 16;
    };
    Lanes<Lanes<u32, 4>, 4> squares = {};  // of 16 x 16
    if constexpr (P::kHasResidual) {
      barrier_wait(shared.slot_full(me.warp, ring.index), ring.parity);
      squares = each<4>([&](int square) { return load_matrices(address(square)); });
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      // With one tile across, it is known here which columns lie past the edge.
      if (Schedule<P>::kColumns == 1 && piece.n + i / 2 * 8 >= P::kN) continue;
      u32& pair = squares[i / 4][i % 4];
      pair = finish_pair(p, piece.matrix, piece.m + me.lane / 4 + i % 2 * 8,
                         piece.n + i / 2 * 8 + me.lane % 4 * 2, sums + 2 * i, biases[i / 2], pair);
    }
    if constexpr (!P::kHasResidual) {
      if (elect_one()) tma_store_wait<c.slots - 1>();
      __syncwarp();
    }
#pragma unroll
    for (int square = 0; square < 4; ++square) store_matrices(address(square), squares[square]);
    fence_async_proxy();
    __syncwarp();
    if (elect_one()) {
      tma_store(slot, maps.result, piece.n, piece.m, piece.matrix);
      if constexpr (P::kHasCopy) tma_store(slot, maps.copy, piece.n, piece.m, piece.matrix);
      tma_store_commit();
    }
    ring.advance();
    if constexpr (P::kHasResidual) fetch_residual();
  }
};

/// With K split, block r of the cluster finishes the r-th slice of the tile's columns.
template <class P>
struct DirectOutput {
  static constexpr Config c = P::kConfig;
  static constexpr int kGroups = c.tile_n / 8 / c.split_k;  // of 8 columns
  static constexpr int kPairs = 2 * kGroups * c.row_blocks();
  /// A residual is loaded so many pairs at a time, since no load can be moved above a store.
  static constexpr int kBatch = kPairs * sizeof(Pair<P>) <= 128 ? kPairs : 16;
  static constexpr bool kLoadsEarly = kBatch == kPairs && !c.persistent;

  const P& p;
  const Maps& maps;
  const Schedule<P>& s;
  const Shared<c> shared;
  const Worker<c>& me;
  Lanes<Pair<P>, kGroups> bias = {};
  Lanes<Pair<P>, kBatch> residual = {};

  TAUT_DEVICE void begin_tile(Tile tile) {
    bias = load_bias<kGroups>(p, tile.matrix, tile.n + s.rank * kGroups * 8);
    if (c.split_k > 1 && threadIdx.x == 0)
      barrier_expect(shared.partials_full(), c.partial_bytes());
  }

  TAUT_DEVICE void start(Tile tile) {
    if constexpr (kLoadsEarly) load_residual(tile, 0);
  }

  TAUT_DEVICE void end_tile(Tile tile, Sums<c>& sums) {
    if constexpr (c.split_k > 1) exchange_partial_sums(sums[0]);
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      if (!kLoadsEarly && i % kBatch == 0) load_residual(tile, i);
      const int within = i % (2 * kGroups);
      const Pair<P> pair =
          finish_pair(p, tile.matrix, row(tile, i), column(tile, i),
                      &sums[i / (2 * kGroups)][2 * within], bias[within / 2], residual[i % kBatch]);
      if constexpr (P::kHasResult) store(p.result(tile.matrix, row(tile, i)), tile, i, pair);
      if constexpr (P::kHasCopy) store(p.copy(tile.matrix, row(tile, i)), tile, i, pair);
    }
  }

  TAUT_DEVICE void end() {}

  TAUT_DEVICE int row(Tile tile, int i) const {
    return tile.m + me.row(i / (2 * kGroups)) + me.lane / 4 + i % 2 * 8;
  }
  TAUT_DEVICE int column(Tile tile, int i) const {
    return tile.n + s.rank * kGroups * 8 + me.lane % 4 * 2 + i / 2 % kGroups * 8;
  }
  TAUT_DEVICE bool is_inside(Tile tile, int i) const {
    return row(tile, i) < p.m() && column(tile, i) < P::kN;
  }

  TAUT_DEVICE void store(typename P::Stored* line, Tile tile, int i, Pair<P> pair) const {
    if (is_inside(tile, i)) *reinterpret_cast<Pair<P>*>(line + column(tile, i)) = pair;
  }

  TAUT_DEVICE void load_residual(Tile tile, int first) {
    if constexpr (P::kHasResidual) {
      residual = each<kBatch>([&](int j) {
        const int i = first + j;
        return load_piece<Pair<P>>(p.residual(tile.matrix, row(tile, i)) + column(tile, i),
                                   i < kPairs && is_inside(tile, i));
      });
    }
  }

  /// All blocks send this one their partial sums of its slice, which it adds in a fixed order into
  /// the front of `sums`.
  TAUT_DEVICE void exchange_partial_sums(float* sums) const {
    // They cannot reuse the stages: a slower peer is still reading its own.
    const auto partial = [&](int from, int j) {
      return shared.partials() + ((from * kGroups + j) * 128 * c.consumers + threadIdx.x) * 16;
    };
#pragma unroll
    for (int j = 0; j < c.tile_n / 8; ++j)
      store_to_peer(partial(s.rank, j % kGroups), shared.partials_full(), j / kGroups,
                    sums + 4 * j);
    barrier_wait_for_peers(shared.partials_full());
#pragma unroll
    for (int i = 0; i < kGroups * c.split_k; ++i) {
      const int j = i / c.split_k;
      const Lanes<float, 4> part = load_shared(partial(i % c.split_k, j));
#pragma unroll
      for (int e = 0; e < 4; ++e)
        sums[4 * j + e] = i % c.split_k == 0 ? part[e] : sums[4 * j + e] + part[e];
    }
  }
};

}  // namespace taut::gemm
