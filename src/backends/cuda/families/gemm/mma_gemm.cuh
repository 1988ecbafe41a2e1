// GEMM and implicit-GEMM convolution with mma.sync, on 16-bit or 8-bit operands, for any
// GPU: result[M, N] = epilogue(A[M, K] * W[N, K]^T). It is made for a small K or N, where
// memory bandwidth is the limit and most of a TMA tile would be wasted.
//
// Each warp works alone on up to 2,048 elements of the result, in warp tiles of 16 x 32. It uses no
// shared memory and no pipeline: a thread loads its fragments straight from global memory, 16 bytes
// at a time. For that, both K and the columns are permuted so that a thread's elements are
// adjacent.
#pragma once

#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/families/gemm/rows.cuh"

namespace taut {

/// mma_gemm.cpp writes these members.
template <class P>
concept MmaGemmProblem = GemmProblem<P> && requires(const P p, int i, OverflowCheck overflow) {
  P::kWarpTilesM, P::kWarpTilesN;
  // Addresses: of the image, or of a row by (matrix, row).
  requires !P::kIsImage || requires { p.input(); };
  requires P::kIsImage || requires { p.a(i, i); };
  p.w(i, i);
  // The epilogue for kLanes adjacent columns: (matrix, row, column / kLanes, ...).
  p.finish(i, i, i, Lanes<typename P::Accumulator, P::kLanes>{}, overflow);
};

template <MmaGemmProblem P>
TAUT_DEVICE void mma_gemm(const P& p) {
  using Index = typename P::Index;
  using Element = typename P::Element;
  constexpr int kVectorLength = 16 / sizeof(Element);
  constexpr int kK = P::kTaps * P::kChannels;
  constexpr int kRows = 16 * P::kWarpTilesM, kColumns = 32 * P::kWarpTilesN;
  constexpr int kUnroll = kK <= 160 ? 5 : 3;
  const int line = threadIdx.x % 32 / 4, quad = threadIdx.x % 4;

  Index rest = static_cast<Index>(p.direction.block()) * (P::kThreads / 32) + threadIdx.x / 32;
  const int left = take_digit<Index>(rest, (P::kN + kColumns - 1) / kColumns) * kColumns;
  const Index group = take_digit<Index>(rest, P::kGroups);
  const Index top = take_digit<Index>(rest, (p.m() + kRows - 1) / kRows) * kRows + line;
  const Index matrix = group + (P::kIsBatch ? rest : 0);
  const auto rows = each<2 * P::kWarpTilesM>(
      [&](int i) { return RowOfA<P>::at(p, matrix, fn::min<Index>(top + 8 * i, p.m() - 1)); });
  p.dependent_launch.wait();
  if (rest >= p.batch()) return;

  // Column c of a warp tile's j-th product is the tile's column c / 2 * 8 + 2 * j + c % 2.
  typename P::Accumulator accumulators[P::kWarpTilesM][4 * P::kWarpTilesN][4] = {};
#pragma unroll kUnroll
  for (int step = 0; step < kK; step += 4 * kVectorLength) {
    const u32 k = step + kVectorLength * quad;
    const bool wanted = kK % (4 * kVectorLength) == 0 || k < kK;
    const auto a = each<2 * P::kWarpTilesM>([&](int i) {
      const OperandPiece piece = rows[i].piece(p, k);
      return load_piece<uint4>(piece.address, wanted && piece.exists);
    });
#pragma unroll
    for (int j = 0; j < 4 * P::kWarpTilesN; ++j) {
      const int column = left + j / 4 * 32 + line / 2 * 8 + j % 4 * 2 + line % 2;
      const uint4 w = load_piece<uint4, P::kConstantW>(
          p.w(matrix, column) + k, wanted && (P::kN % kColumns == 0 || column < P::kN));
#pragma unroll
      for (int tile_m = 0; tile_m < P::kWarpTilesM; ++tile_m) {
        const uint4 &upper = a[2 * tile_m], &lower = a[2 * tile_m + 1];
        mma<Element>(accumulators[tile_m][j], {upper.x, lower.x, upper.y, lower.y}, w.x, w.y);
        mma<Element>(accumulators[tile_m][j], {upper.z, lower.z, upper.w, lower.w}, w.z, w.w);
      }
    }
  }

  OverflowCheck overflow{p.fault};
#pragma unroll
  for (int i = 0; i < 2 * P::kWarpTilesM; ++i) {
#pragma unroll
    for (int own = 0; own < 8 * P::kWarpTilesN; own += P::kLanes) {
      const int column = left + own / 8 * 32 + 8 * quad + own % 8;
      if (top + 8 * i >= p.m() || (P::kN % kColumns != 0 && column >= P::kN)) continue;
      p.finish(matrix, top + 8 * i, column / P::kLanes, each<P::kLanes>([&](int lane) {
                 return accumulators[i / 2][(own + lane) / 2][i % 2 * 2 + (own + lane) % 2];
               }),
               overflow);
    }
  }
}

}  // namespace taut
