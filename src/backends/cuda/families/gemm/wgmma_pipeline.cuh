// The tile scheduler and the main loop of wgmma_gemm.cuh: one producer thread fills a ring of
// stages by TMA, and the consumer warpgroups drain it with wgmma.
#pragma once

#include "backends/cuda/device/hopper.cuh"
#include "backends/cuda/device/wgmma.cuh"
#include "backends/cuda/families/gemm/problem.cuh"
#include "backends/cuda/families/gemm/wgmma_config.h"

namespace taut::gemm {

struct TensorMaps {
  TensorMap a, w;
  TensorMap result, copy, residual;  ///< Only where there are slots.
};

template <Config c>
struct SharedMemory {
  u32 base;

  TAUT_DEVICE u32 a(int stage) const { return base + stage * c.stage_bytes(); }
  TAUT_DEVICE u32 w(int stage) const { return a(stage) + c.tile_m * c.row_bytes; }
  TAUT_DEVICE u32 partials() const { return base + c.scratch_offset(); }
  TAUT_DEVICE u32 slot(int warp, int i) const {
    return base + c.scratch_offset() + (warp * c.slots + i) * c.slot_bytes();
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
      barrier_init(barrier(i),
                   i < c.stages ? c.warps_per_tile() * c.multicast() : (i < c.stages + 2 ? 4 : 1));
    fence_barrier_init();
  }

  /// A whole warp calls it. With multicast, each block's loads overwrite its peers' stages too.
  TAUT_DEVICE void release(int stage) const {
    barrier_arrive_in_cluster<c.multicast()>(empty(stage));
  }
};

/// The problem as far as its rows are no padding.
template <class P>
struct LiveRows : P {
  typename P::Index count;

  TAUT_DEVICE typename P::Index m() const { return count; }
};

struct Tile {
  int m, n;
  int matrix;  ///< Of a batch, or the group of a convolution.
};

/// The tiles and the slice of K that a block takes. Tiles are rasterized along N first, in groups
/// of kRasterTiles columns whose weights fit in L2, so A is read from memory once for each group. A
/// batch's matrices lie below each other, and a convolution's groups side by side. With multicast,
/// it counts in the tiles of whole clusters, whose blocks may lie beyond the edge.
template <class P>
struct TileScheduler {
  static constexpr auto c = P::kConfig;
  static constexpr int kHeight = c.tile_m * c.cluster_m, kWidth = c.result_n() * c.cluster_n;
  static constexpr int kColumnsEach = (P::kN + kWidth - 1) / kWidth;
  static constexpr int kColumns = kColumnsEach * P::kGroups;
  static constexpr bool kHasOneColumn = kColumns * c.cluster_n == 1;
  static constexpr int kSteps = P::kBlocksK / c.split_k;
  /// Short main loops of small tiles are bound by latency, and gain a quarter from unrolling.
  static constexpr int kUnroll =
      !c.persistent && kSteps <= 18 && c.accumulators() <= 64 ? kSteps : 1;

  int rank, first, stride, rows_each, rows, end;
  Direction direction;

  TAUT_DEVICE explicit TileScheduler(const P& p)
      : rank(blockIdx.x % c.split_k),
        first(blockIdx.x / c.cluster()),
        stride(gridDim.x / c.cluster()),
        rows_each((p.m() + kHeight - 1) / kHeight),
        rows(rows_each * p.batch()),
        end(c.persistent ? rows * kColumns : first + 1),
        direction(p.direction) {}

  TAUT_DEVICE static int rank_m() { return blockIdx.x % c.cluster_m; }
  TAUT_DEVICE static int rank_n() { return blockIdx.x / c.cluster_m % c.cluster_n; }

  TAUT_DEVICE Tile tile(u32 index) const {
    u32 left = 0;
    u32 width = kColumns;
    if constexpr (P::kRasterTiles < kColumns) {
      left = index / (rows * P::kRasterTiles) * P::kRasterTiles;
      index -= left * rows;
      // A persistent block looks one tile past the last, where no column is left.
      width = ::max(::min(P::kRasterTiles, static_cast<int>(kColumns - left)), 1);
    }
    const u32 row = direction.piece(index / width, rows);
    const u32 column = left + index % width;
    const u32 item = P::kIsBatch ? row / rows_each : 0;
    const u32 group = P::kGroups > 1 ? column / kColumnsEach : 0;
    return {static_cast<int>((row - item * rows_each) * kHeight + rank_m() * c.tile_m),
            static_cast<int>((column - group * kColumnsEach) * kWidth + rank_n() * c.result_n()),
            static_cast<int>(item + group)};
  }

  /// Whether each stage holds the same part of W for all of this block's tiles.
  TAUT_DEVICE bool keeps_weights() const {
    return c.persistent && c.multicast() == 1 && c.stages % kSteps == 0 && !P::kIsBatch &&
           P::kRasterTiles >= kColumns && stride % kColumns == 0;
  }
};

template <class P>
constexpr int kBlockK = P::kConfig.row_bytes / sizeof(typename P::Element);

/// K is made of taps of kChannels each, and each tap starts a new block. What a tap's last block
/// has beyond the channels is zeros in W.
template <class P>
struct BlockOfK {
  static constexpr u32 kBlocksEachTap = (P::kChannels + kBlockK<P> - 1) / kBlockK<P>;

  u32 tap;
  int channel;

  TAUT_DEVICE explicit BlockOfK(u32 block)
      : tap(P::kIsImage ? block / kBlocksEachTap : 0),
        channel((block - tap * kBlocksEachTap) * kBlockK<P>) {}
};

/// Loads one block of K for kRows rows of a matrix.
template <int kRows, bool kTransposed>
TAUT_DEVICE void load_rows(u32 to, u32 barrier, const TensorMap& map, int k, int row, int matrix) {
  if constexpr (kTransposed) {
#pragma unroll
    for (int i = 0; i < kRows; i += 64) tma_load(to + i * 128, barrier, map, row + i, k, matrix);
  } else {
    tma_load(to, barrier, map, k, row, matrix);
  }
}

/// Loads a tile's operands. The rows of A come from a matrix, or are gathered from an image.
template <class P>
struct TileLoader {
  static constexpr Config c = P::kConfig;

  using Scheduler = TileScheduler<P>;

  Tile tile;
  WindowCorner<int> corner;

  TAUT_DEVICE TileLoader(const P& p, Tile place) : tile(place) {
    if constexpr (P::kIsImage) corner = corner_of_window(p, tile.m);
  }

  TAUT_DEVICE void load_a(u32 to, u32 barrier, const TensorMap& map, BlockOfK<P> k) const {
    if constexpr (P::kIsImage) {
      const int channel = tile.matrix * P::kChannels + k.channel;
      const Pixel tap = distance_of_tap<P>(k.tap);
      if constexpr (P::kHasDepth) {
        tma_load_im2col(to, barrier, map, channel, corner.x, corner.y, corner.z, corner.image,
                        tap.x, tap.y, tap.z);
      } else {
        tma_load_im2col(to, barrier, map, channel, corner.x, corner.y, corner.image, tap.x, tap.y);
      }
    } else if constexpr (c.cluster_n > 1) {
      constexpr int kFirstRow = ((1 << c.multicast()) - 1) / ((1 << c.cluster_m) - 1);  // of blocks
      const int row = Scheduler::rank_n() * (c.tile_m / c.cluster_n);
      tma_multicast(to + row * c.row_bytes, barrier, map, k.channel, tile.m + row,
                    P::kSharedA ? 0 : tile.matrix, kFirstRow << Scheduler::rank_m());
    } else {
      load_rows<c.tile_m, P::kTransposedA>(to, barrier, map, k.channel, tile.m,
                                           P::kSharedA ? 0 : tile.matrix);
    }
  }

  // The axes of a convolution's weights are the channel, the filter and the tap.
  TAUT_DEVICE int w_row(int box) const {
    return tile.n + box * (c.is_gated ? P::kN : c.w_box_rows()) +
           (P::kIsImage ? tile.matrix * P::kN : 0);
  }
  TAUT_DEVICE int w_matrix(BlockOfK<P> k) const {
    return P::kIsImage ? k.tap : (P::kSharedW ? 0 : tile.matrix);
  }
  TAUT_DEVICE void load_w(u32 to, u32 barrier, const TensorMap& map, BlockOfK<P> k) const {
    if constexpr (c.cluster_m > 1) {
      const int box = Scheduler::rank_m();
      tma_multicast(to + box * c.w_box_rows() * c.row_bytes, barrier, map, k.channel, w_row(box),
                    w_matrix(k), ((1 << c.cluster_m) - 1) << Scheduler::rank_n() * c.cluster_m);
    } else {
#pragma unroll
      for (int box = 0; box < c.tile_n / c.w_box_rows(); ++box) {
        load_rows<c.w_box_rows(), P::kTransposedW>(to + box * c.w_box_rows() * c.row_bytes, barrier,
                                                   map, k.channel, w_row(box), w_matrix(k));
      }
    }
  }
  TAUT_DEVICE void prefetch_w(const TensorMap& map, BlockOfK<P> k) const {
    for (int box = Scheduler::rank_m(); box < c.tile_n / c.w_box_rows(); box += c.cluster_m)
      tma_prefetch_to_l2(map, k.channel, w_row(box), w_matrix(k));
  }
};

template <class P>
TAUT_DEVICE void produce(const P& p, const TensorMaps& maps, const TileScheduler<P>& scheduler,
                         SharedMemory<P::kConfig> shared) {
  constexpr Config c = P::kConfig;
  using Scheduler = TileScheduler<P>;
  const auto block = [&](int step) {
    return BlockOfK<P>(scheduler.rank * Scheduler::kSteps + step);
  };
  TileLoader<P> loader(p, scheduler.tile(scheduler.first));
  const auto open_stage = [&](int stage, int step, bool has_w) {
    barrier_expect(shared.full(stage), has_w ? c.tile_m * c.row_bytes : c.stage_bytes());
    if (!has_w) loader.load_w(shared.w(stage), shared.full(stage), maps.w, block(step));
  };

  // Weights do not depend on the previous kernel, so they load while it still runs: into the stages
  // and, where the first row of tiles has more of them than fit, into L2.
  int opened = P::kConstantW ? ::min(c.stages, Scheduler::kSteps) : 0;
#pragma unroll 1
  for (int step = 0; step < opened; ++step) open_stage(step, step, false);
  if (!c.persistent && P::kConstantW && !P::kTransposedW && loader.tile.m < Scheduler::kHeight) {
    // With more, the first would be evicted before they are used.
    constexpr int kFittingSteps = (24 << 20) / c.row_bytes / c.split_k / P::kN / P::kGroups;
#pragma unroll 1
    for (int step = opened; step < ::min(Scheduler::kSteps, kFittingSteps); ++step)
      loader.prefetch_w(maps.w, block(step));
  }
  p.dependent_launch.wait();

  Ring<c.stages> ring;
  bool has_w = false;
  for (int index = scheduler.first;;) {
#pragma unroll Scheduler::kUnroll
    for (int step = 0; step < Scheduler::kSteps; ++step, ring.advance()) {
      if (step >= opened) {
        barrier_wait(shared.empty(ring.index), ring.parity ^ 1);
        open_stage(ring.index, step, has_w);
      }
      loader.load_a(shared.a(ring.index), shared.full(ring.index), maps.a, block(step));
    }
    if (!c.persistent || (index += scheduler.stride) >= scheduler.end) break;
    opened = 0;
    has_w = has_w || (ring.index == 0 && scheduler.keeps_weights());
    loader = TileLoader<P>(p, scheduler.tile(index));
  }
  // The block must outlive its peers' arrivals at its barriers.
#pragma unroll 1
  for (int i = 0; c.multicast() > 1 && i < c.stages; ++i, ring.advance())
    barrier_wait(shared.empty(ring.index), ring.parity ^ 1);
}

template <class P>
using TileAccumulators = typename P::Accumulator[P::kConfig.row_blocks()][P::kConfig.tile_n / 2];

/// Where a consumer warp works: which tiles, and which of their rows.
template <Config c>
struct ConsumerWarp {
  int warp, lane, consumer;
  int first, stride;
  int group_row;  ///< Its warpgroup's first row in a tile.

  TAUT_DEVICE ConsumerWarp(int block_first, int block_stride, int warp_index)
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
TAUT_DEVICE void main_loop(const TileScheduler<P>& /*scheduler*/, SharedMemory<P::kConfig> shared,
                           const ConsumerWarp<P::kConfig>& me, Ring<P::kConfig.stages>& ring,
                           TileAccumulators<P>& accumulators, OnIssued on_issued) {
  constexpr Config c = P::kConfig;
  using Scheduler = TileScheduler<P>;
  using Element = typename P::Element;
  constexpr int kRowBytes = c.row_bytes;
  constexpr int kSlices =
      P::kChannels < kBlockK<P> ? (P::kChannels * sizeof(Element) + 31) / 32 : kRowBytes / 32;
  constexpr int kSliceOfA = P::kTransposedA ? 16 * kRowBytes : 32;
  constexpr int kSliceOfW = P::kTransposedW ? 16 * kRowBytes : 32;
#pragma unroll
  for (int i = 0; i < c.row_blocks(); ++i) define_accumulators(accumulators[i]);
  int previous = 0;
#pragma unroll Scheduler::kUnroll
  for (int step = 0; step < Scheduler::kSteps; ++step, ring.advance()) {
    const u64 a = matrix_descriptor<kRowBytes>(shared.a(ring.index) + me.group_row * kRowBytes);
    const u64 w = P::kTransposedW ? transposed_descriptor(shared.w(ring.index))
                                  : matrix_descriptor<kRowBytes>(shared.w(ring.index));
    barrier_wait(shared.full(ring.index), ring.parity);
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
#pragma unroll
      for (int i = 0; i < c.row_blocks(); ++i) {
        wgmma<Element, P::kTransposedA, P::kTransposedW>(
            accumulators[i], advance_descriptor(a, 64 * kRowBytes * i + kSliceOfA * slice),
            advance_descriptor(w, kSliceOfW * slice), step > 0 || slice > 0);
      }
    }
    wgmma_commit();
    // This step stays in flight to keep the tensor cores fed, and the one before is done with. So a
    // stage is released one step late, and a single stage would deadlock.
    if (Scheduler::kUnroll == 1 || c.multicast() > 1 ||
        step - 1 + c.stages < Scheduler::kSteps) {  // or its stage is never filled again
      wgmma_wait<1>();
      if (step > 0) shared.release(previous);
    }
    previous = ring.index;
  }
  on_issued();
  wgmma_wait<0>();
#pragma unroll
  for (int i = 0; i < c.row_blocks(); ++i) pin_registers(accumulators[i]);
  if (c.persistent || c.multicast() > 1) shared.release(previous);
}

}  // namespace taut::gemm
