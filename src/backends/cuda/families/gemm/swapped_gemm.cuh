// Warp-specialized GEMM for Hopper with its operands swapped: result[M, N]^T = W[N, K] * X[M, K]^T.
// Only wgmma's left operand can come from registers or be sparse, so the weights go there, as in
// CUTLASS's mixed-input GEMM. A family supplies the class that loads and multiplies them.
//
// A block computes tiles of 16 to 256 rows by 64 to 256 columns. A producer warp fills a ring of
// stages, and loads the first weights before the previous kernel has ended. The schedules are those
// of wgmma_gemm.cuh. Where rows are few, the consumers may also divide K (sliced-K).
#pragma once

#include "backends/cuda/families/gemm/swapped_config.h"
#include "backends/cuda/families/gemm/swapped_output.cuh"

namespace taut::gemm {

template <class Weights, class P>
class SwappedGemm {
  static constexpr SwappedConfig c = P::kConfig;
  static constexpr int kBlockK = 128 / sizeof(typename P::Element);
  static constexpr int kAllSteps = (P::kChannels - 1) / (c.x_blocks * kBlockK) + 1;
  /// Each lane reads its own scales, which a later span's copies may overwrite, and an arrival
  /// orders only its own thread's reads. A block's steps may start in the middle of a span.
  static constexpr bool kReleasesByLane = c.span_bytes > 0 &&
                                          (c.persistent ||
                                           (kAllSteps - 1) / c.split_k +
                                                   (c.split_k > 1 ? c.span_steps - 1 : 0) >=
                                               c.spans() * c.span_steps);

 public:
  TAUT_DEVICE SwappedGemm(const P& p, u8* memory)
      : p_(p),
        scheduler_(p),
        memory_(memory),
        first_step_(c.split_k > 1 ? scheduler_.rank * kAllSteps / c.split_k : 0),
        steps_(kAllSteps % c.split_k == 0
                   ? kAllSteps / c.split_k
                   : (scheduler_.rank + 1) * kAllSteps / c.split_k - first_step_) {}

  TAUT_DEVICE void run(const TensorMap& x, const TensorMap& w, const TensorMap* results) const {
    const int warp =
        __shfl_sync(~0U, threadIdx.x / 32, 0);  // tells the compiler that it is uniform
    if (P::kSkipsRows && scheduler_.first >= scheduler_.rows * scheduler_.kColumns) return;
    if (warp == 0 && elect_one()) init_barriers();
    __syncthreads();
    if constexpr (c.split_k > 1) cluster_sync();  // the peers' barriers must exist

    if (warp >= c.consumer_warps()) {
      if constexpr (c.reallocates_registers()) shrink_registers<kProducerRegisters>();
      if (warp == c.consumer_warps()) produce(x, w);
    } else {
      if constexpr (c.reallocates_registers()) grow_registers<kConsumerRegisters>();
      consume(warp, results);
    }
  }

 private:
  TAUT_DEVICE u32 x_of(int stage) const {
    return shared_address(memory_) + stage * c.stage_bytes();
  }
  TAUT_DEVICE u32 barrier(int i) const {
    return shared_address(memory_) + c.barrier_offset() + 8 * i;
  }
  TAUT_DEVICE u32 full(int stage) const { return barrier(stage); }
  TAUT_DEVICE u32 empty(int stage) const { return barrier(c.stages + stage); }
  /// A consumer's turn in ping-pong, or a warp's partial sums in split-K.
  TAUT_DEVICE u32 signal(int i) const { return barrier(2 * c.stages + i); }

  /// `ordinal` counts the block's tiles.
  TAUT_DEVICE WeightStage weights_of(int stage, Tile tile, u32 ordinal, int step) const {
    const u32 along_k = first_step_ + step;
    const u32 span = ordinal * (kAllSteps / c.span_steps) + along_k / c.span_steps;
    return {memory_ + stage * c.stage_bytes() + c.x_bytes(), tile.n, first_step_ + step,
            memory_ + c.span_offset(0) + span % c.spans() * c.tile_n * c.span_bytes,
            ::min(step, static_cast<int>(along_k % c.span_steps))};
  }

  TAUT_DEVICE void init_barriers() const {
#pragma unroll
    for (int i = 0; i < c.stages; ++i) {
      barrier_init(full(i), 1);
      barrier_init(empty(i), c.warps_per_tile() * (kReleasesByLane ? 32 : 1));
    }
#pragma unroll
    for (int i = 0; i < c.warps_per_tile(); ++i) barrier_init(signal(i), c.ping_pong ? 4 : 1);
    fence_barrier_init();
  }

  TAUT_DEVICE void load_x(const TensorMap& x, int stage, int top, int step) const {
#pragma unroll
    for (int i = 0; i < c.x_blocks; ++i)
      tma_load(x_of(stage) + i * c.tile_m * 128, full(stage), x,
               ((first_step_ + step) * c.x_blocks + i) * kBlockK, top, 0);
  }

  TAUT_DEVICE void produce(const TensorMap& x, const TensorMap& w) const {
    if (elect_one()) prefetch_tensor_map(x);
    Tile tile = scheduler_.tile(scheduler_.first);
    int ordinal = 0;
    const auto open_stage = [&](int stage, int step) {
      if (elect_one()) barrier_expect(full(stage), c.x_bytes() + Weights::kCountedBytes);
      Weights::load(p_, w, weights_of(stage, tile, ordinal, step), full(stage));
      __syncwarp();  // X comes last, so the phase cannot end before every lane has joined it
    };
    // Loading every stage's weights first would hold up the first X. That only pays where the
    // weights set the speed, or where they are a good part of the tile.
    const bool is_compute_bound = c.tile_m >= 64 && steps_ > 2 * c.stages;
    int opened = is_compute_bound ? c.slices : ::min(c.stages, steps_);
#pragma unroll 1
    for (int step = 0; step < opened; ++step) open_stage(step, step);
    p_.dependent_launch.wait();

    Ring<c.stages> ring;
    for (int index = scheduler_.first;; ++ordinal) {
#pragma unroll 1
      for (int step = 0; step < steps_; ++step, ring.advance()) {
        if (step >= opened) {
          barrier_wait(empty(ring.index), ring.parity ^ 1);
          open_stage(ring.index, step);
        }
        if (elect_one()) load_x(x, ring.index, tile.m, step);
      }
      if (!c.persistent || (index += scheduler_.stride) >= scheduler_.end) break;
      opened = 0;
      tile = scheduler_.tile(index);
    }
    // The warp outlives its copies.
#pragma unroll 1
    for (int i = 0; i < c.stages; ++i, ring.advance())
      barrier_wait(empty(ring.index), ring.parity ^ 1);
  }

  TAUT_DEVICE void release(int stage, bool is_held = true) const {
    if (is_held && (kReleasesByLane || threadIdx.x % 32 == 0)) barrier_arrive(empty(stage));
  }

  TAUT_DEVICE void consume(int warp, const TensorMap* results) const {
    const int consumer = warp / 4;
    const int slice = c.slices > 1 ? warp / c.warps_per_tile() : 0;
    const int first_column = warp % c.warps_per_tile() / 4 * 64 * c.column_blocks();
    const Weights weights(first_column);
    Ring<c.stages> ring{slice};
    int ordinal = c.ping_pong ? consumer : 0;
    u32 turn_parity = consumer ^ 1;  // consumer 0 goes first
    if (c.ping_pong && consumer == 1) ring.skip(steps_);
    p_.dependent_launch.wait();
    for (int index = scheduler_.first + (c.ping_pong ? consumer * scheduler_.stride : 0);
         index < scheduler_.end; index += scheduler_.stride * (c.ping_pong ? 2 : 1)) {
      const Tile tile = scheduler_.tile(index);
      SwappedAccumulators<P> accumulators = {};
      // As in wgmma_gemm.cuh, a consumer that ran ahead would take the other's stages.
      if constexpr (c.ping_pong) barrier_wait(signal(consumer), turn_parity);
      int previous = 0;
#pragma unroll Weights::kUnroll
      for (int step = slice; step < steps_; step += c.slices) {
        barrier_wait(full(ring.index), ring.parity);
        weights.multiply(p_, weights_of(ring.index, tile, ordinal, step), x_of(ring.index),
                         accumulators, [&] { release(previous, step > slice); });
        previous = ring.index;
        c.slices > 1 ? ring.skip(c.slices) : ring.advance();
      }
      if constexpr (c.ping_pong) {
        if (threadIdx.x % 32 == 0) barrier_arrive(signal(consumer ^ 1));
        ring.skip(steps_), turn_parity ^= 1;
      }
      wgmma_wait<0>();
#pragma unroll
      for (int i = 0; i < c.column_blocks(); ++i) pin_registers(accumulators[i]);
      release(previous);
      end_tile(accumulators, tile.m, tile.n + first_column, warp, results);
      if (!c.persistent) break;
      ordinal += c.ping_pong ? 2 : 1;
    }
    if constexpr (c.has_slots) tma_store_wait<0>();  // shared memory must outlive the stores
  }

  TAUT_DEVICE void end_tile(SwappedAccumulators<P>& accumulators, int top, int left, int warp,
                            const TensorMap* results) const {
    if constexpr (c.slices > 1) {
      if (!reduce_over_slices<P>(accumulators, memory_, warp)) return;
    }
    if constexpr (c.split_k > 1) {
      if (!reduce_over_cluster<P>(accumulators, x_of(0) + c.partials_offset(), signal(warp), warp,
                                  scheduler_.rank))
        return;
    }
    OverflowCheck overflow{p_.fault};
#pragma unroll
    for (int i = 0; i < c.column_blocks(); ++i) {
      const int column = left + 64 * i + column_in_block();
      Weights::finish(p_, column, accumulators[i]);
      if constexpr (c.has_slots) {
        stage_columns(p_, results, x_of(0) + c.slot_offset(warp / 4), accumulators[i], top,
                      left + 64 * i, overflow);
      } else {
        store_columns(p_, accumulators[i], top, column, overflow);
      }
    }
  }

  const P& p_;
  TileScheduler<P> scheduler_;
  u8* memory_;
  int first_step_, steps_;
};

/// The grid has a cluster for each tile or, if it is persistent, at most that many. swapped.cpp
/// writes the members, with those of HasEpilogue. With slots, `results` has the maps of the result
/// and its copy.
template <template <class> class Weights, GemmProblem P>
requires SwappedWeights<Weights<P>, P> TAUT_DEVICE void run_swapped(const P& p, const TensorMap& x,
                                                                    const TensorMap& w,
                                                                    const TensorMap* results) {
  extern __shared__ __align__(1024) u8 memory[];
  if constexpr (P::kSkipsRows) {
    const LiveRows<P> live{p, __shfl_sync(~0U, p.live_rows(), 0)};
    SwappedGemm<Weights<P>, LiveRows<P>>(live, memory).run(x, w, results);
  } else {
    SwappedGemm<Weights<P>, P>(p, memory).run(x, w, results);
  }
}

}  // namespace taut::gemm
