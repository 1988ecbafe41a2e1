// How multistage_gemm.cuh runs the epilogue, and stores its result straight from registers.
#pragma once

#include "backends/cuda/families/gemm/epilogue.cuh"
#include "backends/cuda/families/gemm/multistage_config.h"

namespace taut::multistage {

/// A thread's part of a unit, as four mma instructions give it.
template <class P>
using UnitSums = Lanes<Lanes<typename P::Accumulator, 4>, 4>;

/// A thread's four pairs of columns in a unit. They are adjacent unless W is transposed.
template <class P>
struct OwnColumns {
  static constexpr int kRunPairs = P::kTransposedW ? 1 : 4;

  int left;

  TAUT_DEVICE int at(int pair) const {
    const int quad = threadIdx.x % 4;
    return left + (P::kTransposedW ? 8 * pair + 2 * quad : 8 * quad + 2 * pair);
  }
  TAUT_DEVICE bool has(int pair) const {
    return P::kN % P::kConfig.tile_n == 0 || at(pair) < P::kN;
  }

  template <class Pair>
  using Piece =
      typename Chunk<(kRunPairs * sizeof(Pair) < 16 ? kRunPairs * sizeof(Pair) : 16)>::Type;
  template <class Pair>
  static constexpr int kPiecePairs = sizeof(Piece<Pair>) / sizeof(Pair);

  template <class Pair, class T>
  TAUT_DEVICE Lanes<Pair, 4> load(const T* row, bool wanted) const {
    constexpr int kEach = kPiecePairs<Pair>;
    return bit_cast<Lanes<Pair, 4>>(each<4 / kEach>([&](int i) {
      return load_piece<Piece<Pair>>(row + at(i * kEach), wanted && has(i * kEach));
    }));
  }

  template <class Pair, class T>
  TAUT_DEVICE void store(T* row, const Lanes<Pair, 4>& pairs) const {
    constexpr int kEach = kPiecePairs<Pair>;
    const auto pieces = bit_cast<Lanes<Piece<Pair>, 4 / kEach>>(pairs);
#pragma unroll
    for (int i = 0; i < 4 / kEach; ++i) {
      if (has(i * kEach)) *reinterpret_cast<Piece<Pair>*>(row + at(i * kEach)) = pieces[i];
    }
  }
};

/// What the epilogue reads for units that lie below each other.
template <class P, int kUnits>
struct UnitOperands {
  Lanes<gemm::VectorBits<P>, 4> vectors = {};
  Lanes<Lanes<gemm::Pair<P>, 4>, 2 * kUnits> residual = {};
};

template <class Index>
TAUT_DEVICE Index own_row(Index top, int i) {
  return top + static_cast<int>(threadIdx.x % 32 / 4) + 8 * i;
}

/// No load can move above a store, so this comes first.
template <int kUnits, class P>
TAUT_DEVICE UnitOperands<P, kUnits> load_operands(const P& p, typename P::Index matrix,
                                                  typename P::Index top, int left) {
  const OwnColumns<P> columns{left};
  UnitOperands<P, kUnits> operands;
  if constexpr (P::kVectors > 0) {
#pragma unroll
    for (int v = 0; v < P::kVectors; ++v) {
      const auto bits = columns.template load<typename Chunk<2 * sizeof(typename P::Vector)>::Type>(
          p.vector(v) + (P::kGroups > 1 ? matrix * P::kN : 0), true);
#pragma unroll
      for (int j = 0; j < 4; ++j) operands.vectors[j][v] = bits[j];
    }
  }
  if constexpr (P::kHasResidual) {
    operands.residual = each<2 * kUnits>([&](int i) {
      return columns.template load<gemm::Pair<P>>(p.residual(matrix, own_row(top, i)),
                                                  own_row(top, i) < p.m());
    });
  }
  return operands;
}

template <class P, int kUnits>
TAUT_DEVICE void finish_units(const P& p, typename P::Index matrix, typename P::Index top, int left,
                              const Lanes<UnitSums<P>, kUnits>& sums,
                              UnitOperands<P, kUnits> operands, OverflowCheck& overflow) {
  const OwnColumns<P> columns{left};
  auto& [vectors, pairs] = operands;
#pragma unroll
  for (int i = 0; i < 2 * kUnits; ++i) {
    if (own_row(top, i) >= p.m()) break;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      pairs[i][j] =
          gemm::finish_pair(p, matrix, own_row(top, i), columns.at(j), &sums[i / 2][j][i % 2 * 2],
                            vectors[j], pairs[i][j], overflow);
      if (P::kChecksResult && columns.has(j)) overflow.add_rounded(pairs[i][j]);
    }
    if constexpr (P::kHasResult) columns.store(p.result(matrix, own_row(top, i)), pairs[i]);
    if constexpr (P::kHasCopy) columns.store(p.copy(matrix, own_row(top, i)), pairs[i]);
  }
}

}  // namespace taut::multistage
