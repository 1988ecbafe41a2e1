// How wgmma_gemm.cuh loads the per-column vectors of its epilogue. Both kinds of output use it.
#pragma once

#include "backends/cuda/families/gemm/epilogue.cuh"
#include "backends/cuda/families/gemm/wgmma_pipeline.cuh"

namespace taut::gemm {

/// Whether the vectors of kGroups groups of 8 columns can wait in registers during the main loop.
template <class P, int kGroups>
constexpr bool kPreloadsVectors = P::kConfig.accumulators() + kGroups * sizeof(VectorBits<P>) / 4 <=
                                  (P::kConfig.consumers < 3 ? 192 : 112);

/// Starts `offset` columns into the tile. That is a separate argument so that all the tile's loads
/// share a base address.
template <int kGroups, class P>
TAUT_DEVICE Lanes<VectorBits<P>, kGroups> load_vectors(const P& p, Tile tile, int offset) {
  Lanes<VectorBits<P>, kGroups> vectors = {};
  if constexpr (P::kVectors > 0) {
    using Bits = typename Chunk<2 * sizeof(typename P::Vector)>::Type;
    const int first = (P::kGroups > 1 ? tile.matrix * P::kN : 0) + tile.n + threadIdx.x % 4 * 2;
    const auto fill = [&](auto column_of) {
#pragma unroll
      for (int i = 0; i < kGroups * P::kVectors; ++i) {
        vectors[i / P::kVectors][i % P::kVectors] =
            load_piece<Bits>(p.vector(i % P::kVectors) + first + column_of(i / P::kVectors));
      }
    };
    if (P::kN % (P::kConfig.result_n() * P::kConfig.cluster_n) == 0 ||
        tile.n + offset + 8 * kGroups <= P::kN) {
      fill([&](int j) { return offset + 8 * j; });
    } else {
      fill([&](int j) { return ::min(offset + 8 * j, P::kN - 8 - tile.n); });
    }
  }
  return vectors;
}

/// For vectors that are loaded only when they are needed.
template <class P>
TAUT_DEVICE void prefetch_vectors(const P& p, Tile tile) {
  if constexpr (P::kVectors > 1) {
    constexpr int kEachLine = 128 / sizeof(typename P::Vector);
    const int lane = threadIdx.x % 32;
    const int column = ::min(tile.n + lane / 2 * kEachLine, P::kN - 1);
    const auto* line = (lane % 2 == 0 ? p.vector(0) : p.vector(1)) + column;
    if (lane / 2 * kEachLine < P::kConfig.result_n())
      asm volatile(
          "prefetch.global.L1 [%0];" ::"l"(line + (P::kGroups > 1 ? tile.matrix * P::kN : 0)));
  }
}

}  // namespace taut::gemm
