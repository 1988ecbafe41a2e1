// Weight-only GEMM (W4A16, W8A16) with mma.sync, on any GPU from Ampere on, for few rows:
// result[M, N] = epilogue(X[M, K] * W[N, K]^T).
//
// X is the tensor cores' right operand, so a warp tile is 8 rows by 16 columns, and a block takes
// up to 64 x 32. Its warps split K, and add their partial sums in shared memory. Each thread keeps
// kStages loads of weights in flight, in registers.
#pragma once

#include "backends/cuda/device/dequantize.cuh"

namespace taut {

template <class P>
concept WeightOnlyGemmProblem = WeightOnlyProblem<P> && requires {
  P::kWarpTilesM, P::kWarpTilesN, P::kStages;
};

template <WeightOnlyGemmProblem P>
TAUT_DEVICE void weight_only_gemm(const P& p) {
  using Index = typename P::Index;
  using Weights = WeightChunk<P>;
  constexpr int kWarps = P::kThreads / 32;
  constexpr int kColumns = 16 * P::kWarpTilesN, kRows = 8 * P::kWarpTilesM;
  constexpr int kStride = P::kThreads / 8 * Weights::kLength;
  constexpr int kSteps = (P::kK + kStride - 1) / kStride;
  const int warp = threadIdx.x / 32, line = threadIdx.x % 32 / 4, quad = threadIdx.x % 4;
  const int first_k = (4 * warp + quad) * Weights::kLength;
  Index rest = blockIdx.x;
  const Index top = take_digit<Index>(rest, (p.m() + kRows - 1) / kRows) * kRows;
  const int left = rest * kColumns;

  const auto fetch = [&](int step) {
    return each<2 * P::kWarpTilesN>([&](int i) {
      return Weights::load(p, ::min(left + 8 * i + line, P::kN - 1), first_k + step * kStride);
    });
  };
  auto ring = each<P::kStages>(fetch);
  p.dependent_launch.wait();

  float accumulators[P::kWarpTilesN][P::kWarpTilesM][4] = {};
#pragma unroll 1
  for (int first_step = 0; first_step < kSteps; first_step += P::kStages) {
#pragma unroll
    for (int stage = 0; stage < P::kStages; ++stage) {
      const int step = first_step + stage;
      if (kSteps % P::kStages != 0 && step >= kSteps) break;
      const auto chunks = ring[stage];
      if (step + P::kStages < kSteps) ring[stage] = fetch(step + P::kStages);
      const int k = first_k + step * kStride;
#pragma unroll
      for (int part = 0; part < Weights::kLength / 8; ++part) {
        const auto w = each<2 * P::kWarpTilesN>([&](int i) { return chunks[i].dequantize(part); });
#pragma unroll
        for (int tile_m = 0; tile_m < P::kWarpTilesM; ++tile_m) {
          // Rows past the edge repeat the last, and are not stored.
          const Index row = fn::min<Index>(top + 8 * tile_m + line, p.m() - 1);
          const auto x = Weights::ordered(
              load_piece<uint4>(p.a(0, row) + k + 8 * part, P::kK % kStride == 0 || k < P::kK));
#pragma unroll
          for (int i = 0; i < P::kWarpTilesN; ++i)
            Weights::multiply(accumulators[i][tile_m], w[2 * i], w[2 * i + 1], x);
        }
      }
    }
  }

  __shared__ float partials[kWarps][kRows][kColumns];
#pragma unroll
  for (int i = 0; i < 4 * P::kWarpTilesN * P::kWarpTilesM; ++i) {
    const int tile_n = i / 4 / P::kWarpTilesM, tile_m = i / 4 % P::kWarpTilesM;
    partials[warp][8 * tile_m + 2 * quad + i % 2][16 * tile_n + i / 2 % 2 * 8 + line] =
        accumulators[tile_n][tile_m][i % 4];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kRows * kColumns; i += P::kThreads) {
    const int row = i / kColumns, column = i % kColumns;
    if (top + row >= p.m() || left + column >= P::kN) continue;
    float total = 0;
#pragma unroll
    for (int from = 0; from < kWarps; ++from) total += partials[from][row][column];
    p.finish(0, top + row, left + column, {total});
  }
}

}  // namespace taut
