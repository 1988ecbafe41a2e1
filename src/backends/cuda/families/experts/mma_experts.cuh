// Grouped GEMM with mma.sync, on 16-bit or weight-only quantized weights, for any
// GPU. It is made for few rows to an expert, where reading the weights is the limit.
//
// X is the tensor cores' right operand, so a warp tile is 8 rows by 16 columns. A block's warps
// split K, the columns, or both, and add their partial sums in shared memory. Each thread keeps
// kStages loads of weights in flight, in registers.
#pragma once

#include "backends/cuda/device/dequantize.cuh"
#include "backends/cuda/device/register_gemm.cuh"
#include "backends/cuda/families/experts/row_tiles.cuh"

namespace taut {

template <class P>
concept MmaExpertProblem = ExpertProblem<P> && requires {
  P::kWarpsK, P::kStages;
};

/// Eight 16-bit weights, with the interface of WeightChunk.
template <class P>
struct DenseChunk {
  static constexpr int kLength = 8;

  uint4 halves;

  TAUT_DEVICE static DenseChunk load(const P& p, typename P::Index column, int k) {
    return {load_piece<uint4>(p.weights() + column * P::kK + k, k < P::kK)};
  }
  TAUT_DEVICE static Lanes<u32, 4> ordered(uint4 x) { return {x.x, x.y, x.z, x.w}; }
  TAUT_DEVICE Lanes<u32, 4> dequantize(int /*part*/) const { return ordered(halves); }
};

template <class Weights, MmaExpertProblem P>
TAUT_DEVICE void mma_experts(const P& p) {
  using Index = typename P::Index;
  constexpr int kWarpColumns = P::kColumns / (P::kThreads / 32 / P::kWarpsK);
  constexpr int kTilesM = P::kRows / 8, kTilesN = kWarpColumns / 16;
  constexpr int kStride = 4 * P::kWarpsK * Weights::kLength;
  const int warp = threadIdx.x / 32, line = threadIdx.x % 32 / 4, quad = threadIdx.x % 4;
  const int slice = warp % P::kWarpsK, warp_left = warp / P::kWarpsK * kWarpColumns;
  const int first_k = (4 * slice + quad) * Weights::kLength;
  const BlockPlace<P> place(p);
  p.dependent_launch.wait();
  const RowTile<P>& tile = find_row_tile(p, place.slot);
  if (tile.count == 0) return;

  const Index first_column = static_cast<Index>(tile.expert) * P::kN;
  const auto column_of = [&](int i) {
    return first_column + fn::min<int>(place.left + warp_left + 8 * i + line, P::kN - 1);
  };
  RegisterRing<P, Weights, kTilesN, kStride, decltype(column_of)> ring(p, first_k, column_of);
  float accumulators[kTilesN][kTilesM][4] = {};
  ring.multiply(each<kTilesM>([&](int i) { return tile.x(p, 8 * i + line); }), accumulators);

  // Four more floats to a row spread a warp's stores over all the banks.
  __shared__ float partials[P::kWarpsK][P::kRows][P::kColumns + 4];
#pragma unroll
  for (int i = 0; i < 4 * kTilesN * kTilesM; ++i) {
    const int tile_n = i / 4 / kTilesM, tile_m = i / 4 % kTilesM;
    const int column = warp_left + 16 * tile_n + i / 2 % 2 * 8 + line;
    partials[slice][8 * tile_m + 2 * quad + i % 2][column] = accumulators[tile_n][tile_m][i % 4];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < tile.count * P::kColumns; i += P::kThreads) {
    const int row = i / P::kColumns, column = i % P::kColumns;
    if (place.left + column >= P::kN) continue;
    float total = 0;
#pragma unroll
    for (int from = 0; from < P::kWarpsK; ++from) total += partials[from][row][column];
    p.result()[tile.pairs[row] * P::kN + place.left + column] = total;
  }
}

}  // namespace taut
