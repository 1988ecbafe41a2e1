// Warp-specialized grouped GEMM for Hopper, on tf32 or 16-bit operands, for many rows.
//
// A kernel before it copies the rows of X into the order of their experts, where TMA can load them
// as tiles. A block computes one tile of 64 or 128 rows by 128 to 256 columns. One producer thread
// fills a ring of shared-memory stages, and a consumer warpgroup for each 64 rows drains it with
// wgmma. Each row of the result is stored from registers, at its pair's place.
#pragma once

#include "backends/cuda/device/hopper.cuh"
#include "backends/cuda/device/wgmma.cuh"
#include "backends/cuda/families/experts/row_tiles.cuh"

namespace taut {

template <class P>
concept WgmmaExpertProblem = ExpertProblem<P> && requires(const P p) {
  P::kStages;
  p.sorted_x();
};

/// A thread copies 16 bytes.
template <WgmmaExpertProblem P>
TAUT_DEVICE void gather_sorted_rows(const P& p) {
  using Index = typename P::Index;
  constexpr i64 kPieces = P::kK * sizeof(typename P::Element) / 16;
  const i64 piece = static_cast<i64>(blockIdx.x) * P::kThreads + threadIdx.x;
  p.dependent_launch.wait();
  if (piece / kPieces >= p.pairs()) return;
  const Index row = quotient(static_cast<Index>(p.order()[piece / kPieces]), p.choices());
  reinterpret_cast<uint4*>(p.sorted_x())[piece] =
      reinterpret_cast<const uint4*>(p.x())[row * kPieces + piece % kPieces];
}

/// The stages, each with 128 bytes of K for the rows of X and then of W, and their barriers.
template <class P>
struct ExpertStages {
  static constexpr int kBytes = (P::kRows + P::kColumns) * 128;
  static constexpr int kDepth = 128 / sizeof(typename P::Element);
  static constexpr int kSteps = (P::kK + kDepth - 1) / kDepth;

  u32 base;

  TAUT_DEVICE u32 x(int stage) const { return base + stage * kBytes; }
  TAUT_DEVICE u32 w(int stage) const { return x(stage) + P::kRows * 128; }
  TAUT_DEVICE u32 full(int stage) const { return x(P::kStages) + 8 * stage; }
  TAUT_DEVICE u32 empty(int stage) const { return full(P::kStages + stage); }
};

template <class P>
TAUT_DEVICE void multiply_stages(ExpertStages<P> stages, int consumer,
                                 float (&accumulators)[P::kColumns / 2]) {
  define_accumulators(accumulators);
  Ring<P::kStages> ring;
  int previous = 0;
#pragma unroll 1
  for (int step = 0; step < stages.kSteps; ++step, ring.advance()) {
    const u64 x = matrix_descriptor(stages.x(ring.index) + consumer * 64 * 128);
    const u64 w = matrix_descriptor(stages.w(ring.index));
    barrier_wait(stages.full(ring.index), ring.parity);
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < 4; ++slice) {
      wgmma<typename P::Element>(accumulators, advance_descriptor(x, 32 * slice),
                                 advance_descriptor(w, 32 * slice), step > 0 || slice > 0);
    }
    wgmma_commit();
    // This step stays in flight, so a stage is released one step late.
    wgmma_wait<1>();
    if (step > 0 && threadIdx.x % 32 == 0) barrier_arrive(stages.empty(previous));
    previous = ring.index;
  }
  wgmma_wait<0>();
  pin_registers(accumulators);
}

/// The maps are of the sorted X, and of the weights.
template <WgmmaExpertProblem P>
TAUT_DEVICE void wgmma_experts(const P& p, const Lanes<TensorMap, 2>& maps) {
  static_assert(P::kStages >= 2);
  constexpr int kProducerWarp = P::kRows / 16;
  extern __shared__ __align__(1024) u8 memory[];
  const ExpertStages<P> stages{shared_address(memory)};
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);  // tells the compiler that it is uniform
  const BlockPlace<P> place(p);
  p.dependent_launch.wait();
  const SortedTile tile = reinterpret_cast<const SortedTile*>(p.tiles())[place.slot];
  const int count = __shfl_sync(~0U, static_cast<int>(tile.count), 0);
  if (count == 0) return;

  // A warpgroup with no rows takes no part.
  const int consumer_warps = (count + 63) / 64 * 4;
  if (warp == 0 && elect_one()) {
#pragma unroll
    for (int stage = 0; stage < P::kStages; ++stage) {
      barrier_init(stages.full(stage), 1);
      barrier_init(stages.empty(stage), consumer_warps);
    }
    fence_barrier_init();
  }
  __syncthreads();

  if (warp == kProducerWarp) {
    if (!elect_one()) return;
    Ring<P::kStages> ring;
#pragma unroll 1
    for (int step = 0; step < stages.kSteps; ++step, ring.advance()) {
      const u32 full = stages.full(ring.index);
      const int k = step * stages.kDepth;
      barrier_wait(stages.empty(ring.index), ring.parity ^ 1);
      barrier_expect(full, stages.kBytes);
      // Rows past the count are the next expert's, or zeros. Their results are not stored.
      tma_load(stages.x(ring.index), full, maps[0], k, static_cast<int>(tile.first), 0);
      tma_load(stages.w(ring.index), full, maps[1], k, place.left, static_cast<int>(tile.expert));
    }
  } else if (warp < consumer_warps) {
    const int top = 16 * warp + threadIdx.x % 32 / 4;
    const auto pairs =
        each<2>([&](int half) { return p.order()[tile.first + ::min(top + 8 * half, count - 1)]; });
    float accumulators[P::kColumns / 2];
    multiply_stages(stages, warp / 4, accumulators);
#pragma unroll
    for (int i = 0; i < P::kColumns / 2; i += 2) {
      const int half = i / 2 % 2, column = place.left + i / 4 * 8 + threadIdx.x % 4 * 2;
      if (top + 8 * half >= count || column >= P::kN) continue;
      float* const to = p.result() + pairs[half] * P::kN + column;
      if constexpr (P::kN % 2 == 0) {
        store<2>(to, Lanes<float, 2>{accumulators[i], accumulators[i + 1]});
      } else {
        to[0] = accumulators[i];
        if (column + 1 < P::kN) to[1] = accumulators[i + 1];
      }
    }
  }
}

}  // namespace taut
