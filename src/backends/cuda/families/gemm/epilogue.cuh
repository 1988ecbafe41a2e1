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
  requires sizeof(typename P::Residual) <= sizeof(typename P::Stored);
  requires !P::kHasResidual || requires { p.residual(i, i); };
  requires !P::kHasResult || requires { p.result(i, i); };
  requires !P::kHasCopy || requires { p.copy(i, i); };
  P::kChecksResult;  // for overflow

  // Up to two numbers for each row, of (row, whether this thread is the row's first, its moments).
  requires P::kRowValues == 0 || requires { p.row_values(i, true, {}); };

  // (matrix, row, column pair, whether it is inside the result, overflow, accumulators, vectors,
  // residual, row values). Where kN is odd it takes single columns, and the last three arguments
  // are left out.
  p.finish(i, i, i, true, overflow, {});
};

/// The bits of a residual or a result.
template <class P>
using Pair = typename Chunk<2 * sizeof(typename P::Stored)>::Type;

/// A residual of 8 bits for a result of 16 fills only the low half of a Pair.
template <class P>
using ResidualPair = typename Chunk<2 * sizeof(typename P::Residual)>::Type;

/// The bits of each per-column vector, such as a bias, for a pair of columns.
template <class P>
using VectorBits =
    Lanes<typename Chunk<2 * sizeof(typename P::Vector)>::Type, P::kVectors == 0 ? 1 : P::kVectors>;

using RowValues = Lanes<float, 2>;

/// The sum of some columns of a row, and the sum of their squares. In float32, a variance from them
/// loses less to a large mean than the row does when it is rounded to 16 bits.
using Moments = Lanes<float, 2>;

/// Of a pair of columns, and then of their gates, which lie half a tile further.
template <class P>
TAUT_DEVICE auto sums_of_pair(const typename P::Accumulator* accumulators) {
  if constexpr (P::kIsGated) {
    return each<4>([&](int i) { return accumulators[i / 2 * (P::kConfig.tile_n / 4) + i % 2]; });
  } else {
    return each<2>([&](int i) { return accumulators[i]; });
  }
}

struct IgnoreResult {
  TAUT_DEVICE void operator()(const Lanes<float, 2>& /*pair*/) const {}
};

/// Past an edge, the epilogue is given the last row or column, so that its loads are safe.
/// `observe` sees the result before it is rounded.
template <class P, class Observer = IgnoreResult>
TAUT_DEVICE Pair<P> finish_pair(const P& p, int matrix, int row, int column,
                                const typename P::Accumulator* accumulators,
                                const VectorBits<P>& vectors, Pair<P> residual,
                                OverflowCheck& overflow, RowValues row_values = {},
                                Observer observe = {}) {
  const int safe_row = ::min(row, static_cast<int>(p.m()) - 1);
  if constexpr (P::kN % 2 == 0) {
    const auto widened = each<2>(
        [&](int i) { return widen_all<typename P::Vector>(vectors[i < P::kVectors ? i : 0]); });
    const Lanes<float, 2> pair = p.finish(
        matrix, safe_row, ::min(column, P::kN - 2) / 2, row < p.m() && column < P::kN, overflow,
        sums_of_pair<P>(accumulators), widened,
        widen_all<typename P::Residual>(static_cast<ResidualPair<P>>(residual)), row_values);
    observe(pair);
    return narrow_all<typename P::Stored, Pair<P>>(pair);
  } else {
#pragma unroll
    for (int e = 0; e < 2; ++e)
      p.finish(matrix, safe_row, ::min(column + e, P::kN - 1), row < p.m() && column + e < P::kN,
               overflow, {accumulators[e]});
    return {};
  }
}

}  // namespace taut::gemm
