// The main loop of gemm.cuh: one producer thread fills a ring of stages by TMA, and the consumer
// warpgroups drain it with wgmma.
#pragma once

#include "gemm_config.h"
#include "hopper.cuh"
#include "wgmma.cuh"

namespace taut::gemm {

struct Maps {
  TensorMap a, w;
  TensorMap result, residual;  ///< Only where there are slots.
};

template <Config c>
struct Shared {
  u32 base;

  TAUT_DEVICE u32 a(int stage) const { return base + stage * c.stage_bytes(); }
  TAUT_DEVICE u32 w(int stage) const { return a(stage) + c.tile_m * kRowBytes; }
  TAUT_DEVICE u32 partials() const { return base + c.scratch_offset(); }
  TAUT_DEVICE u32 slot(int warp, int i) const {
    return base + c.scratch_offset() + (warp * c.slots + i) * kSlotBytes;
  }

  TAUT_DEVICE u32 barrier(int i) const { return base + c.barrier_offset() + 8 * i; }
  TAUT_DEVICE u32 empty(int stage) const { return barrier(stage); }
  TAUT_DEVICE u32 turn(int consumer) const { return barrier(c.stages + consumer); }
  TAUT_DEVICE u32 full(int stage) const { return barrier(c.stages + 2 + stage); }
  TAUT_DEVICE u32 partials_full() const { return barrier(2 * c.stages + 2); }
  TAUT_DEVICE u32 slot_full(int warp, int i) const {
    return barrier(2 * c.stages + 3 + warp * c.slots + i);
  }

  /// One thread does it all: mbarrier.init runs one lane at a time anyway.
  TAUT_DEVICE void init_barriers() const {
#pragma unroll
    for (int i = 0; i < c.barriers(); ++i)
      barrier_init(barrier(i), i < c.stages ? c.warps_per_tile() : (i < c.stages + 2 ? 4 : 1));
    fence_barrier_init();
  }
};

struct Tile {
  int m, n;
};

/// The tiles and the stretch of K that a block takes. Tiles go along N first, so that A is read
/// from memory once for each band of kBandTiles columns of tiles, whose weights fit in L2.
template <class P>
struct Schedule {
  static constexpr Config c = P::kConfig;
  static constexpr int kColumns = (P::kN + c.tile_n - 1) / c.tile_n;
  static constexpr int kSteps = P::kBlocksK / c.split_k;
  /// Short main loops of small tiles are bound by latency, and gain a quarter from unrolling.
  static constexpr int kUnroll =
      !c.persistent && kSteps <= 18 && c.accumulators() <= 64 ? kSteps : 1;

  int rank, first, stride, rows, end;

  TAUT_DEVICE explicit Schedule(const P& p)
      : rank(blockIdx.x % c.split_k),
        first(blockIdx.x / c.split_k),
        stride(gridDim.x / c.split_k),
        rows((p.m() + c.tile_m - 1) / c.tile_m),
        end(c.persistent ? rows * kColumns : first + 1) {}

  TAUT_DEVICE Tile tile(u32 index) const {
    u32 left = 0;
    u32 width = kColumns;
    if constexpr (P::kBandTiles < kColumns) {
      left = index / (rows * P::kBandTiles) * P::kBandTiles;
      index -= left * rows;
      width = ::min(P::kBandTiles, static_cast<int>(kColumns - left));
    }
    return {static_cast<int>(index / width * c.tile_m),
            static_cast<int>((left + index % width) * c.tile_n)};
  }
};

/// K is made of taps of kChannels each, and each tap starts a new block. What a tap's last block
/// has beyond the channels is zeros in A, so it does not matter that W has the next tap there.
template <class P>
struct BlockOfK {
  static constexpr u32 kBlocksEachTap = (P::kChannels + kBlockK - 1) / kBlockK;

  u32 tap;
  int channel;

  TAUT_DEVICE explicit BlockOfK(u32 block)
      : tap(block / kBlocksEachTap), channel(block % kBlocksEachTap * kBlockK) {}
  TAUT_DEVICE int in_weights() const { return tap * P::kChannels + channel; }
};

/// Loads a tile's rows of A: from a matrix, or gathered from an image.
template <class P>
struct RowLoader {
  int row, x, y, image;

  TAUT_DEVICE RowLoader(const P& p, int first_row) : row(first_row) {
    if constexpr (P::kIsImage) {
      const u32 line = static_cast<u32>(row) / static_cast<u32>(p.result_width());
      image = line / static_cast<u32>(p.result_height());
      x = (row - line * p.result_width()) * P::kStrideX - P::kPadLeft;
      y = (line - image * p.result_height()) * P::kStrideY - P::kPadTop;
    }
  }

  TAUT_DEVICE void load(u32 to, u32 barrier, const TensorMap& map, BlockOfK<P> k) const {
    if constexpr (P::kIsImage) {
      tma_load_im2col(to, barrier, map, k.channel, x, y, image,
                      k.tap % P::kFilterWidth * P::kDilationX,
                      k.tap / P::kFilterWidth * P::kDilationY);
    } else {
      tma_load(to, barrier, map, k.channel, row);
    }
  }
};

template <class P>
TAUT_DEVICE void produce(const P& p, const Maps& maps, const Schedule<P>& s,
                         Shared<P::kConfig> shared) {
  constexpr Config c = P::kConfig;
  using S = Schedule<P>;
  const auto block = [&](int step) { return BlockOfK<P>(s.rank * S::kSteps + step); };
  Tile tile = s.tile(s.first);
  const auto open_stage_and_load_w = [&](int stage, int step) {
    barrier_expect(shared.full(stage), c.stage_bytes());
    tma_load(shared.w(stage), shared.full(stage), maps.w, block(step).in_weights(), tile.n);
  };

  // Weights do not depend on the previous kernel, so they load while it still runs: into the stages
  // and, where the first row of tiles has more of them than fit, into L2.
  int opened = P::kPrefetchesWeights ? ::min(c.stages, S::kSteps) : 0;
#pragma unroll 1
  for (int step = 0; step < opened; ++step) open_stage_and_load_w(step, step);
  if (!c.persistent && P::kPrefetchesWeights && tile.m == 0) {
#pragma unroll 1
    for (int step = opened; step < S::kSteps; ++step)
      tma_prefetch_to_l2(maps.w, block(step).in_weights(), tile.n);
  }
  RowLoader<P> rows(p, tile.m);
  wait_for_previous_kernel();

  Ring<c.stages> ring;
  for (int index = s.first;;) {
#pragma unroll S::kUnroll
    for (int step = 0; step < S::kSteps; ++step, ring.advance()) {
      if (step >= opened) {
        barrier_wait(shared.empty(ring.index), ring.parity ^ 1);
        open_stage_and_load_w(ring.index, step);
      }
      rows.load(shared.a(ring.index), shared.full(ring.index), maps.a, block(step));
    }
    if (!c.persistent || (index += s.stride) >= s.end) break;
    opened = 0;
    tile = s.tile(index);
    rows = RowLoader<P>(p, tile.m);
  }
}

template <Config c>
using Sums = float[c.row_blocks()][c.tile_n / 2];

/// Where a consumer warp works: which tiles, and which of their rows.
template <Config c>
struct Worker {
  int warp, lane, consumer;
  int first, stride;
  int group_row;  ///< Its warpgroup's first row in a tile.

  TAUT_DEVICE Worker(int block_first, int block_stride, int warp_index)
      : warp(warp_index),
        lane(threadIdx.x % 32),
        consumer(warp_index / 4),
        first(block_first + (c.ping_pong ? consumer * block_stride : 0)),
        stride(block_stride * (c.ping_pong ? 2 : 1)),
        group_row(c.ping_pong ? 0 : consumer * 64 * c.row_blocks()) {}

  TAUT_DEVICE int row(int row_block) const { return group_row + 64 * row_block + warp % 4 * 16; }
};

/// Multiplies one tile. `on_issued` runs once the last wgmma is issued, before it has finished.
template <class P, class OnIssued>
TAUT_DEVICE void multiply(Shared<P::kConfig> shared, const Worker<P::kConfig>& me,
                          Ring<P::kConfig.stages>& ring, Sums<P::kConfig>& sums,
                          OnIssued on_issued) {
  constexpr Config c = P::kConfig;
  using S = Schedule<P>;
  constexpr int kSlices = P::kChannels < kBlockK ? (P::kChannels + 15) / 16 : kBlockK / 16;
  int previous = 0;
#pragma unroll S::kUnroll
  for (int step = 0; step < S::kSteps; ++step, ring.advance()) {
    const u64 a = matrix_descriptor(shared.a(ring.index) + me.group_row * kRowBytes);
    const u64 w = matrix_descriptor(shared.w(ring.index));
    barrier_wait(shared.full(ring.index), ring.parity);
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
#pragma unroll
      for (int i = 0; i < c.row_blocks(); ++i) {
        wgmma<typename P::Element>(sums[i], advance_descriptor(a, 64 * kRowBytes * i + 32 * slice),
                                   advance_descriptor(w, 32 * slice), step > 0 || slice > 0);
      }
    }
    wgmma_commit();
    // This step stays in flight to keep the tensor cores fed, and the one before is done with. So a
    // stage is released one step late, and a single stage would deadlock.
    if (S::kUnroll == 1 || step - 1 + c.stages < S::kSteps) {  // or its stage is never filled again
      wgmma_wait<1>();
      if (step > 0 && me.lane == 0) barrier_arrive(shared.empty(previous));
    }
    previous = ring.index;
  }
  on_issued();
  wgmma_wait<0>();
#pragma unroll
  for (int i = 0; i < c.row_blocks(); ++i) pin_registers(sums[i]);
  if (c.persistent && me.lane == 0) barrier_arrive(shared.empty(previous));
}

}  // namespace taut::gemm
