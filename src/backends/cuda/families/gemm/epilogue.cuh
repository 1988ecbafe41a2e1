// A GEMM's epilogue, for a pair of adjacent columns.
#pragma once

#include "backends/cuda/device/functions.cuh"

namespace taut::gemm {

/// The kernel itself moves the epilogue's heaviest operands, and `finish` does any other load,
/// store or check. epilogue.cpp writes these members.
template <class P>
concept HasEpilogue = requires(const P p, int i, OverflowCheck overflow) {
  // Up to two vectors with an element for each column, such as a scale and a bias.
  typename P::Vector;
  requires P::kVectors == 0 || requires { p.vector(i); };

  // An input and up to two outputs with contiguous rows, as functions of (matrix, row). Both
  // outputs get what `finish` returns.
  requires sizeof(typename P::Residual) == sizeof(typename P::Stored);
  requires !P::kHasResidual || requires { p.residual(i, i); };
  requires !P::kHasResult || requires { p.result(i, i); };
  requires !P::kHasCopy || requires { p.copy(i, i); };
  P::kChecksResult;  // for overflow

  // (matrix, row, column pair, whether it is inside the result, overflow, accumulators, vectors,
  // residual). Where kN is odd it takes single columns, and the last two arguments are left out.
  p.finish(i, i, i, true, overflow, {});
};

/// The bits of a residual or a result.
template <class P>
using Pair = typename Chunk<2 * sizeof(typename P::Stored)>::Type;

/// The bits of each per-column vector, such as a bias, for a pair of columns.
template <class P>
using VectorBits =
    Lanes<typename Chunk<2 * sizeof(typename P::Vector)>::Type, P::kVectors == 0 ? 1 : P::kVectors>;

/// Past an edge, the epilogue is given the last row or column, so that its loads are safe.
template <class P>
TAUT_DEVICE Pair<P> finish_pair(const P& p, int matrix, int row, int column,
                                const typename P::Accumulator* accumulators,
                                const VectorBits<P>& vectors, Pair<P> residual,
                                OverflowCheck& overflow) {
  const int safe_row = ::min(row, static_cast<int>(p.m()) - 1);
  if constexpr (P::kN % 2 == 0) {
    const auto widened = each<2>(
        [&](int i) { return widen_all<typename P::Vector>(vectors[i < P::kVectors ? i : 0]); });
    return narrow_all<typename P::Stored, Pair<P>>(p.finish(
        matrix, safe_row, ::min(column, P::kN - 2) / 2, row < p.m() && column < P::kN, overflow,
        {accumulators[0], accumulators[1]}, widened, widen_all<typename P::Residual>(residual)));
  } else {
#pragma unroll
    for (int e = 0; e < 2; ++e)
      p.finish(matrix, safe_row, ::min(column + e, P::kN - 1), row < p.m() && column + e < P::kN,
               overflow, {accumulators[e]});
    return {};
  }
}

}  // namespace taut::gemm
