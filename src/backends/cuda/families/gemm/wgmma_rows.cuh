// What the epilogue of wgmma_gemm.cuh keeps for each row: the numbers that it reads once a row,
// such as a deferred norm's scale, and the moments of its result, from which the next kernel finds
// them. Likewise the moments of its columns.
#pragma once

#include "backends/cuda/device/channel_moments.cuh"
#include "backends/cuda/families/gemm/wgmma_epilogue.cuh"

namespace taut::gemm {

/// Every thread of the warp calls it. Those that hold one row's accumulators get their total.
TAUT_DEVICE Moments add_across_row(Moments moments) {
  return reduce_thread_group<4, 1, 32>(moments, [](float a, float b) { return a + b; });
}

/// The sum of the squared distances from the mean. It is 0 where float32 cannot tell it from that.
TAUT_DEVICE float centered_squares(Moments moments, float count) {
  const float squares = moments[1] - moments[0] * moments[0] * (1 / count);
  return squares <= moments[1] * 1e-6F ? 0 : squares;
}

/// The moments of a warp's 16 rows from `top` on lie together, part by part, so that it loads and
/// stores whole lines. These are of the thread's two rows.
template <int kParts, class P>
TAUT_DEVICE float* moments_at(const P& p, int top, int part) {
  return p.moments() + ((i64{top / 16} * kParts + part) * 8 + threadIdx.x % 32 / 4) * 4;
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

  /// `rank` is among the blocks that split K. `moments_of` takes a row's number.
  template <class MomentsOf>
  TAUT_DEVICE void find_values(const P& p, Tile tile, const ConsumerWarp<c>& me, int rank,
                               const MomentsOf& moments_of) {
    if constexpr (P::kRowValues > 0) {
      values = each<kRows>([&](int i) {
        const int own = row(tile, me, i);
        const bool is_first = own < p.m() && tile.n == 0 && rank == 0 && me.lane % 4 == 0;
        return p.row_values(::min(own, static_cast<int>(p.m()) - 1), is_first, moments_of(i));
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
      const int part = tile.n / c.tile_n * c.split_k + rank, top = tile.m + me.row(row_block);
      const auto totals = join_lanes(add_across_row(moments[2 * row_block]),
                                     add_across_row(moments[2 * row_block + 1]));
      if (me.lane % 4 == 0 && top < p.m() && part < kParts)
        store<4>(moments_at<kParts>(p, top, part), totals);
    }
  }
};

/// A thread's results in kGroups groups of 8 columns, if a group norm needs their moments.
template <class P, int kGroups>
struct TileColumns {
  static constexpr Config c = P::kConfig;

  Lanes<Lanes<u32, kGroups>, TileRows<P>::kRows> pairs = {};

  /// For the thread's row `i`.
  TAUT_DEVICE void keep(int i, int group, Pair<P> pair) {
    if constexpr (StoresChannelMoments<P>) pairs[i][group] = pair;
  }

  /// The groups start `offset` columns into the tile.
  TAUT_DEVICE void store_moments(const P& p, Tile tile, const ConsumerWarp<c>& me,
                                 int offset) const {
    if constexpr (StoresChannelMoments<P>) {
      const auto rows =
          each<TileRows<P>::kRows>([&](int i) { return TileRows<P>::row(tile, me, i); });
      store_channel_moments<typename P::Stored>(
          p, pairs, rows, tile.m / c.tile_m, me.warp % c.warps_per_tile(),
          [&](int e) { return tile.n + offset + e / 2 * 8 + me.lane % 4 * 2 + e % 2; });
    }
  }
};

/// The moments that the previous kernel has stored for a thread's rows, in kMomentsRead parts each.
/// If registers allow, nothing waits for their loads until the main loop has been issued.
template <class P>
struct StoredMoments {
  static constexpr Config c = P::kConfig;
  static constexpr int kRows = TileRows<P>::kRows, kLoads = (P::kMomentsRead + 3) / 4;
  static constexpr int kKept =
      c.accumulators() + 2 * kRows * kLoads <= (c.consumers < 3 ? 160 : 96) ? kLoads : 1;

  Lanes<Lanes<Lanes<float, 4>, kKept>, c.row_blocks()> parts;

  TAUT_DEVICE StoredMoments(const P& p, Tile tile, const ConsumerWarp<c>& me) {
#pragma unroll
    for (int i = 0; i < c.row_blocks() * kLoads; ++i) {
      const int top = tile.m + me.row(i / kLoads), number = i % kLoads,
                part = 4 * number + me.lane % 4;
      const auto more =
          load<4>(moments_at<P::kMomentsRead>(p, top, part), top < p.m() && part < P::kMomentsRead);
      Lanes<float, 4>& kept = parts[i / kLoads][number % kKept];
      kept = number < kKept ? more : each<4>([&](int e) { return kept[e] + more[e]; });
    }
  }

  TAUT_DEVICE Moments operator()(int i) const {
    Moments total = {};
#pragma unroll
    for (const Lanes<float, 4>& part : parts[i / 2].at)
      total[0] += part[i % 2 * 2], total[1] += part[i % 2 * 2 + 1];
    return add_across_row(total);
  }
};

}  // namespace taut::gemm
