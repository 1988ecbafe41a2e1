// Warp-specialized GEMM and implicit-GEMM convolution for Hopper, on tf32, 16-bit or 8-bit
// operands: result[M, N] = epilogue(A[M, K] * W[N, K]^T). A is a matrix, or a channels-last image
// from which TMA gathers rows in its im2col mode.
//
// A block computes tiles of 64 to 192 rows by 16 to 256 columns. One producer thread fills a ring
// of 2 to 16 shared-memory stages by TMA, and one to three consumer warpgroups drain it with wgmma.
// A block takes one tile, with split-K over a cluster if tiles are few; or it is persistent, and
// its consumers cooperate on each tile or take tiles in turn (ping-pong). CUTLASS 3 describes these
// schedules under the same names. The blocks of a cluster may instead take neighbouring tiles, and
// each load a slice of the operands that they share, which TMA multicasts.
#pragma once

#include "backends/cuda/families/gemm/problem.cuh"
#include "backends/cuda/families/gemm/wgmma_output.cuh"

namespace taut::gemm {

/// wgmma_gemm.cpp writes these members.
template <class P>
concept WgmmaGemmProblem = GemmProblem<P> && HasEpilogue<P> && requires(const P p) {
  P::kConfig;
  P::kBlocksK;                         // the steps of the main loop
  P::kRasterTiles;                     // see TileScheduler
  P::kWritesMoments, P::kMomentsRead;  // with either, `moments`: see wgmma_rows.cuh
  P::kTransposedA, P::kTransposedW;
  P::kSharedA, P::kSharedW;  // whether one matrix serves the whole batch
  requires !P::kSkipsRows || requires { p.live_rows(); };  // the rows after those hold anything
};

/// Starts the loads for a tile's row values, and returns a function that finishes them.
template <class P>
TAUT_DEVICE auto start_rows(const P& p, Tile tile, const ConsumerWarp<P::kConfig>& me, int rank,
                            TileRows<P>& rows) {
  if constexpr (P::kMomentsRead > 0) {
    return [&, tile, rank, moments = StoredMoments<P>(p, tile, me)] {
      rows.find_values(p, tile, me, rank, moments);
    };
  } else {
    rows.find_values(p, tile, me, rank, [](int) { return Moments{}; });
    return [] {};
  }
}

template <class Output>
TAUT_DEVICE void consume(Output output) {
  constexpr Config c = Output::c;
  const auto& scheduler = output.scheduler;
  const ConsumerWarp<c>& me = output.me;
  const SharedMemory<c> shared = output.shared;
  Ring<c.stages> ring;
  u32 turn_parity = me.consumer ^ 1;  // consumer 0 goes first
  if (c.ping_pong && me.consumer == 1) ring.skip(scheduler.kSteps);
  for (int index = me.first; index < scheduler.end; index += me.stride) {
    const Tile tile = scheduler.tile(index);
    output.begin_tile(tile);
    if (!c.persistent || index == me.first) {
      output.p.dependent_launch.wait();
      output.start(tile);
    }
    typename Output::Rows rows;
    const auto finish_rows = start_rows(output.p, tile, me, scheduler.rank, rows);

    // Taking turns is needed for correctness too: a parity tells only two phases apart, so a
    // consumer that ran ahead would take the other's stages for its own.
    if constexpr (c.ping_pong) barrier_wait(shared.turn(me.consumer), turn_parity);
    typename Output::Accumulators accumulators;
    main_loop(scheduler, shared, me, ring, accumulators, [&] {
      if (c.ping_pong && me.lane == 0) barrier_arrive(shared.turn(me.consumer ^ 1));
      finish_rows();
    });
    if constexpr (c.ping_pong) ring.skip(scheduler.kSteps), turn_parity ^= 1;
    OverflowCheck overflow{output.p.fault};
    output.end_tile(tile, accumulators, rows, overflow);
    if (!c.persistent) break;
  }
  output.end();
}

template <class P>
TAUT_DEVICE void run_tiles(const P& p, const TensorMaps& maps, SharedMemory<P::kConfig> shared,
                           int warp) {
  constexpr Config c = P::kConfig;
  const TileScheduler<P> scheduler(p);
  __syncthreads();
  if (P::kSkipsRows && scheduler.first >= scheduler.rows * scheduler.kColumns) return;
  if constexpr (c.cluster() > 1)
    cluster_sync();  // the peers' barriers must exist before they are used

  if (warp >= c.consumer_warps()) {
    if constexpr (c.reallocates_registers()) shrink_registers<kProducerRegisters>();
    if (warp == c.consumer_warps() && elect_one()) produce(p, maps, scheduler, shared);
  } else {
    if constexpr (c.reallocates_registers()) grow_registers<kConsumerRegisters>();
    const ConsumerWarp<c> me(scheduler.first, scheduler.stride, warp);
    if constexpr (c.slots > 0) {
      consume(StagedOutput<P>{p, maps, scheduler, shared, me});
    } else {
      consume(DirectOutput<P>{p, maps, scheduler, shared, me});
    }
  }
}

/// The grid has a cluster for each tile or, if it is persistent, at most that many.
template <WgmmaGemmProblem P>
TAUT_DEVICE void run(const P& p, const TensorMaps& maps) {
  constexpr Config c = P::kConfig;
  extern __shared__ __align__(1024) u8 memory[];
  const SharedMemory<c> shared{shared_address(memory)};
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);  // tells the compiler that it is uniform

  if (warp == c.consumer_warps() && elect_one()) {
    prefetch_tensor_map(maps.w);
    prefetch_tensor_map(maps.a);
    if (c.slots > 0) prefetch_tensor_map(maps.result);
    if (c.slots > 0 && P::kHasResidual) prefetch_tensor_map(maps.residual);
  }
  if (warp == 0 && elect_one()) shared.init_barriers();
  if constexpr (P::kSkipsRows) {
    run_tiles(LiveRows<P>{p, __shfl_sync(~0U, p.live_rows(), 0)}, maps, shared, warp);
  } else {
    run_tiles(p, maps, shared, warp);
  }
}

}  // namespace taut::gemm
