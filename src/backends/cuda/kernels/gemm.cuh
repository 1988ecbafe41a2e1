// result[M, N] = epilogue(A[M, K] * W[N, K]^T) for Hopper, on 16-bit operands with float32 sums. A
// is a matrix, or a channels-last image that TMA gathers a convolution's rows from.
//
// A Problem gives Element, Index, kConfig, kN, kChannels, kBlocksK, kBandTiles, kPrefetchesWeights,
// kIsImage (with the window's constants, result_height and result_width) and m. Its epilogue is
// finish(row, pair, inside, sums, bias, residual), for two adjacent columns. The kernel itself
// moves what matters most, where the problem has it: kHasBias, a weight for each column;
// kHasResidual, a dense input; and kHasResult, a dense output, which is what `finish` returns. Any
// other load or store is in `finish`.
#pragma once

#include "functions.cuh"
#include "gemm_pipeline.cuh"

namespace taut::gemm {

/// For kGroups groups of 8 columns. It is called before the main loop, which hides the loads.
template <int kGroups, class P>
TAUT_DEVICE Lanes<u32, kGroups> load_bias(const P& p, int n) {
  if constexpr (P::kHasBias) {
    const u32* pairs = reinterpret_cast<const u32*>(p.bias()) + threadIdx.x % 4;
    if (n + 8 * kGroups <= P::kN)
      return each<kGroups>([&](int j) { return pairs[n / 2 + 4 * j]; });  // one address
    return each<kGroups>([&](int j) { return pairs[::min(n + 8 * j, P::kN - 8) / 2]; });
  } else {
    return {};
  }
}

/// Past an edge, the epilogue is given the last row or column, so that its loads are safe.
template <class P>
TAUT_DEVICE u32 finish_pair(const P& p, int row, int column, const float* sums, u32 bias,
                            u32 residual) {
  using Half = typename P::Element;
  const auto lanes = [](u32 word) {
    return Lanes<float, 2>{unpack<Half>(word).x, unpack<Half>(word).y};
  };
  const Lanes<float, 2> result =
      p.finish(::min(row, static_cast<int>(p.m()) - 1), ::min(column, P::kN - 2) / 2,
               row < p.m() && column < P::kN, {sums[0], sums[1]}, lanes(bias), lanes(residual));
  return pack<Half>(result[0], result[1]);
}

/// Output by TMA. Each warp owns a ring of 16 x 64 slots, so warps never wait for each other. A
/// residual arrives in the slot that its result leaves from, and its loads run ahead by all the
/// slots but one, across the ends of tiles.
template <class P>
struct StagedOutput {
  static constexpr Config c = P::kConfig;
  static constexpr int kPiecesEachRow = c.tile_n / kSlotColumns;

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

  TAUT_DEVICE void fetch_residual() {
    if (ahead.index >= s.end) return;
    if (elect_one()) {
      tma_store_wait<1>();  // the slot to fill is the one that the last store but one left from
      const u32 barrier = shared.slot_full(me.warp, ahead.ring.index);
      barrier_expect(barrier, kSlotBytes);
      tma_load(shared.slot(me.warp, ahead.ring.index), barrier, maps.residual,
               ahead.tile.n + ahead.piece % kPiecesEachRow * kSlotColumns,
               ahead.tile.m + me.row(ahead.piece / kPiecesEachRow));
    }
    ahead.ring.advance();
    if (++ahead.piece == c.row_blocks() * kPiecesEachRow) {
      ahead.piece = 0;
      ahead.tile = s.tile(ahead.index += me.stride);
    }
  }

  TAUT_DEVICE void store_piece(const float* sums, const u32* bias, int m, int n) {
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
      if (Schedule<P>::kColumns == 1 && n + i / 2 * 8 >= P::kN) continue;
      u32& pair = squares[i / 4][i % 4];
      pair = finish_pair(p, m + me.lane / 4 + i % 2 * 8, n + i / 2 * 8 + me.lane % 4 * 2,
                         sums + 2 * i, bias[i / 2], pair);
    }
    if constexpr (!P::kHasResidual) {
      if (elect_one()) tma_store_wait<c.slots - 1>();
      __syncwarp();
    }
#pragma unroll
    for (int square = 0; square < 4; ++square) store_matrices(address(square), squares[square]);
    fence_async_proxy();
    __syncwarp();
    if (elect_one()) tma_store(slot, maps.result, n, m);
    ring.advance();
    if constexpr (P::kHasResidual) fetch_residual();
  }
};

template <class P>
TAUT_DEVICE void consume_staged(const P& p, const Maps& maps, const Schedule<P>& s,
                                Shared<P::kConfig> shared, const Worker<P::kConfig>& me) {
  constexpr Config c = P::kConfig;
  StagedOutput<P> output{p, maps, s, shared, me};
  Ring<c.stages> ring;
  u32 turn_parity = me.consumer ^ 1;  // consumer 0 goes first
  if (c.ping_pong && me.consumer == 1) ring.skip(s.kSteps);
  for (int index = me.first; index < s.end; index += me.stride) {
    const Tile tile = s.tile(index);
    const auto bias = load_bias<c.tile_n / 8>(p, tile.n);
    if (!c.persistent || index == me.first) {
      wait_for_previous_kernel();
#pragma unroll 1
      for (int i = 0; P::kHasResidual && i < c.slots - 1; ++i) output.fetch_residual();
    }

    // Taking turns is needed for correctness too: a parity tells only two laps apart, so a consumer
    // that ran ahead would take the other's stages for its own.
    if constexpr (c.ping_pong) barrier_wait(shared.turn(me.consumer), turn_parity);
    Sums<c> sums;
    multiply<P>(shared, me, ring, sums, [&] {
      if (c.ping_pong && me.lane == 0) barrier_arrive(shared.turn(me.consumer ^ 1));
    });
    if constexpr (c.ping_pong) ring.skip(s.kSteps), turn_parity ^= 1;

#pragma unroll
    for (int i = 0; i < c.row_blocks(); ++i) {
#pragma unroll
      for (int n = 0; n < c.tile_n; n += kSlotColumns)
        output.store_piece(&sums[i][n / 2], &bias[n / 8], tile.m + me.row(i), tile.n + n);
    }
    if (!c.persistent) break;
  }
  if (elect_one()) tma_store_wait<0>();  // shared memory must outlive the stores that read it
}

/// Block r of the cluster finishes the r-th slice of the tile's columns. All blocks send it their
/// partial sums, which it adds in a fixed order into the front of `sums`.
template <Config c>
TAUT_DEVICE void exchange_partial_sums(Shared<c> shared, int rank, float* sums) {
  constexpr int kGroups = c.tile_n / 8 / c.split_k;
  // They cannot reuse the stages: a slower peer is still reading its own.
  const auto partial = [&](int from, int j) {
    return shared.partials() + ((from * kGroups + j) * 128 * c.consumers + threadIdx.x) * 16;
  };
#pragma unroll
  for (int j = 0; j < c.tile_n / 8; ++j)
    store_to_peer(partial(rank, j % kGroups), shared.partials_full(), j / kGroups, sums + 4 * j);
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

/// Output from registers, for one tile.
template <class P>
TAUT_DEVICE void consume_direct(const P& p, const Schedule<P>& s, Shared<P::kConfig> shared,
                                const Worker<P::kConfig>& me) {
  constexpr Config c = P::kConfig;
  constexpr int kGroups = c.tile_n / 8 / c.split_k;
  const Tile tile = s.tile(s.first);
  const int n = tile.n + s.rank * kGroups * 8;
  const auto row = [&](int i) { return tile.m + me.row(0) + me.lane / 4 + i % 2 * 8; };
  const auto column = [&](int i) { return n + i / 2 * 8 + me.lane % 4 * 2; };
  const auto inside = [&](int i) { return row(i) < p.m() && column(i) < P::kN; };
  const auto word = [&](int i) {
    return (static_cast<i64>(row(0)) * P::kN + column(0)) / 2 + i % 2 * 4 * P::kN + i / 2 * 4;
  };

  const auto bias = load_bias<kGroups>(p, n);
  if (c.split_k > 1 && threadIdx.x == 0) barrier_expect(shared.partials_full(), c.partial_bytes());
  wait_for_previous_kernel();
  const auto residual = each<2 * kGroups>([&](int i) -> u32 {
    if constexpr (P::kHasResidual)
      return inside(i) ? reinterpret_cast<const u32*>(p.residual())[word(i)] : 0;
    return 0;
  });

  Ring<c.stages> ring;
  Sums<c> sums;
  multiply<P>(shared, me, ring, sums, [] {});
  if constexpr (c.split_k > 1) exchange_partial_sums(shared, s.rank, sums[0]);
#pragma unroll
  for (int i = 0; i < 2 * kGroups; ++i) {
    const u32 pair = finish_pair(p, row(i), column(i), &sums[0][2 * i], bias[i / 2], residual[i]);
    if constexpr (P::kHasResult) {
      if (inside(i)) reinterpret_cast<u32*>(p.result())[word(i)] = pair;
    }
  }
}

/// The grid has a cluster for each tile or, if it is persistent, at most that many.
template <class P>
TAUT_DEVICE void run(const P& p, const Maps& maps) {
  constexpr Config c = P::kConfig;
  extern __shared__ __align__(1024) u8 memory[];
  const Shared<c> shared{shared_address(memory)};
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);  // tells the compiler that it is uniform

  if (warp == c.consumer_warps() && elect_one()) {
    prefetch_tensor_map(maps.w);
    prefetch_tensor_map(maps.a);
    if (c.slots > 0) prefetch_tensor_map(maps.result);
    if (c.slots > 0 && P::kHasResidual) prefetch_tensor_map(maps.residual);
  }
  if (warp == 0 && elect_one()) shared.init_barriers();
  const Schedule<P> schedule(p);
  __syncthreads();
  if constexpr (c.split_k > 1)
    cluster_sync();  // the peers' barriers must exist before they are used

  if (warp >= c.consumer_warps()) {
    if constexpr (c.moves_registers()) shrink_registers<kProducerRegisters>();
    if (warp == c.consumer_warps() && elect_one()) produce(p, maps, schedule, shared);
  } else {
    if constexpr (c.moves_registers()) grow_registers<kConsumerRegisters>();
    const Worker<c> me(schedule.first, schedule.stride, warp);
    if constexpr (c.slots > 0) {
      consume_staged(p, maps, schedule, shared, me);
    } else {
      consume_direct(p, schedule, shared, me);
    }
  }
}

}  // namespace taut::gemm
