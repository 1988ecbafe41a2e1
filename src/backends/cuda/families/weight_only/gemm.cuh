// Weight-only GEMM (W4A16, W8A16) with mma.sync, on any GPU, for few rows:
// result[M, N] = epilogue(X[M, K] * W[N, K]^T).
//
// X is the tensor cores' right operand, so a warp tile is 8 rows by 16 columns, and a block takes
// up to 64 x 32. Its warps split K, and add their partial sums in shared memory. Each thread keeps
// kStages loads of weights in flight, in registers.
#pragma once

#include "backends/cuda/device/dequantize.cuh"
#include "backends/cuda/device/register_gemm.cuh"

namespace taut {

template <class P>
concept WeightOnlyGemmProblem = HasPackedWeights<P> &&
    requires(const P p, int i, OverflowCheck overflow) {
  P::kWarpTilesM, P::kWarpTilesN, P::kStages;
  p.m(), p.a(i, i);  // the address of X, by (matrix, row)
  p.finish(i, i, i, {}, overflow);
};

template <WeightOnlyGemmProblem P>
TAUT_DEVICE void weight_only_gemm(const P& p) {
  using Index = typename P::Index;
  using Weights = WeightChunk<P>;
  constexpr int kWarps = P::kThreads / 32;
  constexpr int kColumns = 16 * P::kWarpTilesN, kRows = 8 * P::kWarpTilesM;
  constexpr int kStride = P::kThreads / 8 * Weights::kLength;
  const int warp = threadIdx.x / 32, line = threadIdx.x % 32 / 4, quad = threadIdx.x % 4;
  const int first_k = (4 * warp + quad) * Weights::kLength;
  Index rest = blockIdx.x;
  const Index top = take_digit<Index>(rest, (p.m() + kRows - 1) / kRows) * kRows;
  const int left = rest * kColumns;

  const auto column_of = [&](int i) { return ::min(left + 8 * i + line, P::kN - 1); };
  RegisterRing<P, Weights, P::kWarpTilesN, kStride, decltype(column_of)> ring(p, first_k,
                                                                              column_of);
  p.dependent_launch.wait();

  // Rows past the edge repeat the last, and are not stored.
  const auto rows = each<P::kWarpTilesM>(
      [&](int i) { return p.a(0, fn::min<Index>(top + 8 * i + line, p.m() - 1)); });
  float accumulators[P::kWarpTilesN][P::kWarpTilesM][4] = {};
  ring.multiply(rows, accumulators);

  __shared__ float partials[kWarps][kRows][kColumns];
#pragma unroll
  for (int i = 0; i < 4 * P::kWarpTilesN * P::kWarpTilesM; ++i) {
    const int tile_n = i / 4 / P::kWarpTilesM, tile_m = i / 4 % P::kWarpTilesM;
    partials[warp][8 * tile_m + 2 * quad + i % 2][16 * tile_n + i / 2 % 2 * 8 + line] =
        accumulators[tile_n][tile_m][i % 4];
  }
  __syncthreads();
  OverflowCheck overflow{p.fault};
  for (int i = threadIdx.x; i < kRows * kColumns; i += P::kThreads) {
    const int row = i / kColumns, column = i % kColumns;
    if (top + row >= p.m() || left + column >= P::kN) continue;
    float total = 0;
#pragma unroll
    for (int from = 0; from < kWarps; ++from) total += partials[from][row][column];
    p.finish(0, top + row, left + column, {total}, overflow);
  }
}

}  // namespace taut
