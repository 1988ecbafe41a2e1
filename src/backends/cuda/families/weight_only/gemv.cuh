// Weight-only GEMV (W4A16, W8A16) with mma.sync, for one row a block, as when a language model
// decodes.
//
// A block takes kColumns columns, 4 or 8. A warp reads 512 adjacent bytes of a column at once, and
// keeps its part of X in registers for all its columns. The tensor cores' eight rows and columns
// then stand for eight slices of K, and only the accumulators on the diagonal are used.
#pragma once

#include "backends/cuda/device/dequantize.cuh"

namespace taut {

template <class P>
concept WeightOnlyGemvProblem = HasPackedWeights<P> &&
    requires(const P p, int i, OverflowCheck overflow) {
  P::kColumns;
  p.m(), p.a(i, i);  // the address of X, by (matrix, row)
  p.finish(i, i, i, {}, overflow);
};

template <WeightOnlyGemvProblem P>
TAUT_DEVICE void weight_only_gemv(const P& p) {
  using Index = typename P::Index;
  using Weights = WeightChunk<P>;
  constexpr int kStride = P::kThreads * Weights::kLength, kParts = Weights::kLength / 8;
  Index rest = blockIdx.x;
  const Index row = take_digit<Index>(rest, p.m());
  const int left = rest * P::kColumns;

  float accumulators[P::kColumns / 2][4] = {};
#pragma unroll 1
  for (int first = 0; first < P::kK; first += kStride) {
    const int k = first + threadIdx.x * Weights::kLength;
    const auto chunks = each<P::kColumns>([&](int i) {
      return Weights::load(p, P::kN % P::kColumns == 0 ? left + i : ::min(left + i, P::kN - 1), k);
    });
    if (first == 0) p.dependent_launch.wait();
    const auto x = each<kParts>([&](int part) {
      return Weights::ordered(
          load_piece<uint4>(p.a(0, row) + k + 8 * part, P::kK % kStride == 0 || k < P::kK));
    });
#pragma unroll
    for (int i = 0; i < P::kColumns; i += 2) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        const auto upper = chunks[i].dequantize(part), lower = chunks[i + 1].dequantize(part);
        mma<typename P::Element>(accumulators[i / 2], {upper[0], lower[0], upper[1], lower[1]},
                                 x[part][0], x[part][1]);
        mma<typename P::Element>(accumulators[i / 2], {upper[2], lower[2], upper[3], lower[3]},
                                 x[part][2], x[part][3]);
      }
    }
  }

  constexpr int kLines = P::kThreads / 4;
  __shared__ float partials[kLines][P::kColumns];
  const int line = threadIdx.x / 4;
  if (threadIdx.x % 4 == line % 8 / 2) {
#pragma unroll
    for (int i = 0; i < P::kColumns; ++i)
      partials[line][i] =
          line % 2 == 0 ? accumulators[i / 2][i % 2 * 2] : accumulators[i / 2][i % 2 * 2 + 1];
  }
  __syncthreads();
  if (threadIdx.x >= 32) return;
  float total = 0;
#pragma unroll
  for (int i = 0; i < kLines * P::kColumns; i += 32) total += (&partials[0][0])[i + threadIdx.x];
#pragma unroll
  for (int distance = P::kColumns; distance < 32; distance *= 2)
    total += __shfl_xor_sync(~0U, total, distance);
  OverflowCheck overflow{p.fault};
  if (threadIdx.x < P::kColumns && left + threadIdx.x < P::kN)
    p.finish(0, row, left + threadIdx.x, {total}, overflow);
}

}  // namespace taut
