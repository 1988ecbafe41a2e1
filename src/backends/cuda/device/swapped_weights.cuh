// What families/gemm/swapped_gemm.cuh asks of the class that loads and multiplies its weights.
#pragma once

#include "backends/cuda/device/hopper.cuh"
#include "backends/cuda/device/wgmma.cuh"

namespace taut::gemm {

/// A warp holds 16 columns of a block of 64. The rows of wgmma's left operand may stand for them in
/// any order, so a thread's two, lane / 4 and lane / 4 + 8, are this column and the next.
TAUT_DEVICE int column_in_block() { return threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4 * 2; }

template <class P>
using SwappedAccumulators =
    typename P::Accumulator[P::kConfig.column_blocks()][P::kConfig.tile_m / 2];

/// One step along K, for the columns from `left` on.
struct WeightStage {
  u8* memory;
  int left, step;
  u8* span;           ///< Holds the scales.
  int steps_in_span;  ///< Those before this one, that the block has taken.
};

template <class W, class P>
concept SwappedWeights = requires(const P p, TensorMap map, WeightStage stage, u32 address, int i,
                                  SwappedAccumulators<P>& accumulators, void (*on_issued)()) {
  W::kCountedBytes;                 // that a stage's barrier waits for
  W::kUnroll;                       // of the loop over the stages
  W::load(p, map, stage, address);  // by a whole warp, given the barrier
  // From that column of each stage on, given X. It commits groups of wgmma and leaves the last in
  // flight. It calls `on_issued` once all those of earlier stages have finished.
  W(i).multiply(p, stage, address, accumulators, on_issued);
  W::finish(p, i, accumulators[0]);  // before the epilogue, for a thread's pair of columns
};

}  // namespace taut::gemm
