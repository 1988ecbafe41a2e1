// What the epilogue of wgmma_gemm.cuh keeps for each row: the numbers that it reads once a row,
// such as a deferred norm's scale, and the moments of its result, from which the next kernel finds
// them.
#pragma once

#include "backends/cuda/device/thread_group.cuh"
#include "backends/cuda/families/gemm/wgmma_epilogue.cuh"

namespace taut::gemm {

/// Every thread of the warp calls it. Those that hold one row's accumulators get their total.
TAUT_DEVICE Moments add_across_row(Moments moments) {
  return reduce_thread_group<4, 1, 32>(moments, [](float a, float b) { return a + b; });
}

/// The total of a row's kParts moments, which lie side by side.
template <int kParts>
TAUT_DEVICE Moments load_moments(const float* parts) {
  const auto own = each<(kParts + 3) / 4>([&](int i) {
    const int part = 4 * i + threadIdx.x % 4;
    return load<2>(parts + 2 * part, part < kParts);
  });
  Moments total = {};
#pragma unroll
  for (const Moments& part : own.at) total[0] += part[0], total[1] += part[1];
  return add_across_row(total);
}

/// The sum of the squared distances from the mean. It is 0 where float32 cannot tell it from that.
TAUT_DEVICE float centered_squares(Moments moments, float count) {
  const float squares = moments[1] - moments[0] * moments[0] / count;
  return squares <= moments[1] * 1e-6F ? 0 : squares;
}

/// A thread's rows of one tile. Row `2 * i + h` is the h-th of its two in row block i.
template <class P>
struct TileRows {
  static constexpr Config c = P::kConfig;
  static constexpr int kRows = 2 * c.row_blocks();

  Lanes<RowValues, kRows> values = {};
  Lanes<Moments, kRows> moments = {};

  TAUT_DEVICE static int row(Tile tile, const ConsumerWarp<c>& me, int i) {
    return tile.m + me.row(i / 2) + me.lane / 4 + i % 2 * 8;
  }

  /// `rank` is among the blocks that split K. `moments_of` takes a row's number and its position.
  template <class MomentsOf>
  TAUT_DEVICE TileRows(const P& p, Tile tile, const ConsumerWarp<c>& me, int rank,
                       MomentsOf moments_of) {
    if constexpr (P::kRowValues > 0) {
      values = each<kRows>([&](int i) {
        const int own = row(tile, me, i);
        const bool is_first = own < p.m() && tile.n == 0 && rank == 0 && me.lane % 4 == 0;
        const int safe = ::min(own, static_cast<int>(p.m()) - 1);
        return p.row_values(safe, is_first, moments_of(i, safe));
      });
    }
  }

  /// As `finish_pair`, for the thread's row `i`.
  TAUT_DEVICE Pair<P> finish(const P& p, int matrix, int i, int own_row, int column,
                             const typename P::Accumulator* accumulators,
                             const VectorBits<P>& vectors, Pair<P> residual,
                             OverflowCheck& overflow) {
    const auto observe = [&](const Lanes<float, 2>& pair) {
      if (P::kWritesMoments && (P::kN % (c.tile_n * c.cluster_n) == 0 || column < P::kN)) {
        moments[i][0] += pair[0] + pair[1];
        moments[i][1] = fmaf(pair[0], pair[0], fmaf(pair[1], pair[1], moments[i][1]));
      }
    };
    return finish_pair(p, matrix, own_row, column, accumulators, vectors, residual, overflow,
                       values[i], observe);
  }

  /// For one row block. Each tile across, and each block that splits its K, has a part of its own.
  TAUT_DEVICE void store_moments(const P& p, Tile tile, const ConsumerWarp<c>& me, int rank,
                                 int row_block) const {
    if constexpr (P::kWritesMoments) {
      constexpr int kParts = c.moment_parts(P::kN);
      const int part = tile.n / c.tile_n * c.split_k + rank;
#pragma unroll
      for (int i = 2 * row_block; i < 2 * row_block + 2; ++i) {
        const Moments total = add_across_row(moments[i]);
        const typename P::Index own = row(tile, me, i);
        if (me.lane % 4 == 0 && own < p.m() && part < kParts)
          store<2>(p.moments() + (own * kParts + part) * 2, total);
      }
    }
  }
};

}  // namespace taut::gemm
