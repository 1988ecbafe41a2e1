// How streaming_gemm.cuh reads its weights, through a ring of stages in shared memory.
//
// With TMA, each warp asks for one column's part of a stage in a bulk copy. With cp.async, a warp
// copies just what it will multiply.
#pragma once

#include "backends/cuda/device/hopper.cuh"
#include "backends/cuda/families/gemm/streaming_config.h"

namespace taut::streaming {

/// Which part of the result and of K a block takes. Blocks go through K first, then through the
/// columns, and then through groups of rows.
template <class P>
struct BlockShare {
  static constexpr Config c = P::kConfig;
  static constexpr int kTiles = (P::kN + kTileColumns - 1) / kTileColumns;
  static constexpr int kRanges = (kTiles + c.block_tiles - 1) / c.block_tiles;

  int rank = blockIdx.x % c.split_k;
  int first_tile = blockIdx.x / c.split_k % kRanges * c.block_tiles;
  int tiles = ::min(c.block_tiles, kTiles - first_tile);
  typename P::Index top = typename P::Index(blockIdx.x / c.split_k / kRanges) * c.rows;

  /// Where one of a tile's steps starts along K.
  TAUT_DEVICE int first_k(int step) const { return (rank * c.steps + step) * c.step_length(); }
  /// Of this lane's eight elements within a step. The warps split it.
  TAUT_DEVICE static int own_k(int half_line) {
    return threadIdx.x / 32 * c.lines * kLineLength + 32 * half_line + threadIdx.x % 4 * 8;
  }
  TAUT_DEVICE static bool exists(int k) {
    return c.split_k * c.steps * c.step_length() == P::kChannels || k < P::kChannels;
  }
};

template <class P>
class WeightRing {
 public:
  static constexpr Config c = P::kConfig;

  /// Starts to fill the ring.
  TAUT_DEVICE WeightRing(const P& p, const BlockShare<P>& share, u32 memory)
      : p_(p), share_(share), memory_(memory) {
    if constexpr (c.uses_tma) {
      if (threadIdx.x < c.stages) barrier_init(barrier(threadIdx.x), kTileColumns);
      fence_barrier_init();
      __syncthreads();
    }
#pragma unroll
    for (int step = 0; step < c.stages; ++step) start(step, step);
  }

  /// Whether the block has asked for all its weights.
  TAUT_DEVICE bool is_draining() const { return step_ + c.stages >= share_.tiles * c.steps; }

  TAUT_DEVICE void wait() const {
    if constexpr (c.uses_tma) {
      barrier_wait(barrier(ring_.index), ring_.parity);
    } else {
      wait_for_copies<c.stages - 1>();
      __syncwarp();
    }
  }

  /// The quads take the columns in the order 0, 4, 1, 5, and so on, so that two quads together
  /// cover all banks. Past the end of K a stage holds anything.
  TAUT_DEVICE Lanes<u32, 4> load(int step, int half_line) const {
    const int quad = threadIdx.x % 32 / 4, k = share_.own_k(half_line);
    if (!share_.exists(share_.first_k(step) + k)) return {};
    return load_shared<u32>(address(ring_.index, quad / 2 + quad % 2 * 4, k));
  }

  TAUT_DEVICE void advance() {
    if (c.uses_tma && !is_draining()) {
      fence_async_proxy();  // a barrier alone does not hold TMA back behind reads that are queued
      __syncthreads();
    }
    __syncwarp();  // every reader is done with the stage
    start(step_++ + c.stages, ring_.index);
    ring_.advance();
  }

 private:
  TAUT_DEVICE u32 barrier(int stage) const { return memory_ + c.barriers_offset() + 8 + 8 * stage; }
  TAUT_DEVICE u32 address(int stage, int column, int k) const {
    return memory_ + stage * c.stage_bytes() + 2 * (column * c.step_length() + k) +
           column / 4 * kLineLength;
  }

  /// Past the last column it takes that one again.
  TAUT_DEVICE void start(u32 step, int stage) const {
    const bool exists = step < share_.tiles * c.steps;
    const int left = (share_.first_tile + step / c.steps) * kTileColumns;
    const int first_k = share_.first_k(step % c.steps);
    const auto source = [&](int column) { return p_.w(0, ::min(left + column, P::kN - 1)); };
    if constexpr (c.uses_tma) {
      static_assert(kWarps == kTileColumns);
      if (!exists || !elect_one()) return;
      const int column = threadIdx.x / 32;
      const int bytes = 2 * ::max(::min(c.step_length(), P::kChannels - first_k), 0);
      barrier_expect(barrier(stage), bytes);
      if (bytes > 0)
        bulk_load_once(address(stage, column, 0), barrier(stage), source(column) + first_k, bytes);
    } else {
#pragma unroll
      for (int i = 0; i < 2 * c.lines && exists; ++i) {
        const int column = i % 2 * 4 + threadIdx.x % 32 / 8;
        const int k = (threadIdx.x / 32 * c.lines + i / 2) * kLineLength + threadIdx.x % 8 * 8;
        if (share_.exists(first_k + k))
          copy_async(address(stage, column, k), source(column) + first_k + k, true);
      }
      commit_copies();  // an empty group keeps the count of those in flight
    }
  }

  const P& p_;
  BlockShare<P> share_;
  u32 memory_;
  Ring<c.stages> ring_;
  int step_ = 0;
};

}  // namespace taut::streaming
