// Grouped GEMM without tensor cores. It gives true float32, and takes any K and any quantization.
//
// A warp takes up to 8 rows by 8 columns. Its lanes split K, kLanes adjacent elements each, and add
// their sums by shuffles. It uses no pipeline.
#pragma once

#include "backends/cuda/device/thread_group.cuh"
#include "backends/cuda/families/experts/row_tiles.cuh"

namespace taut {

template <class P>
concept SimtExpertProblem = ExpertProblem<P> && requires {
  P::kLanes;  // 1 or 4, which divides K and any block of quantized weights
};

/// The weights from k on, of a column that is numbered among those of all the experts.
template <class P>
TAUT_DEVICE Lanes<float, P::kLanes> load_weights(const P& p, typename P::Index column, int k) {
  if constexpr (!P::kIsPacked) {
    return load<P::kLanes>(p.weights() + column * P::kK + k);
  } else {
    constexpr int kInByte = 8 / P::kBits, kRowBytes = (P::kK + kInByte - 1) / kInByte;
    const auto bytes =
        load<(P::kLanes + kInByte - 1) / kInByte>(p.packed() + column * kRowBytes + k / kInByte);
    const auto block = column * ((P::kK + P::kBlock - 1) / P::kBlock) + k / P::kBlock;
    const float scale = widen(p.scale(block)), zero = fn::cast<f32>(widen(p.zero(block)));
    return each<P::kLanes>([&](int i) {
      auto steps = bytes[i / kInByte];
      if constexpr (P::kBits == 4) steps = steps >> 4 * ((k + i) % 2) & 15;
      return widen(narrow<typename P::Element>((fn::cast<f32>(steps) - zero) * scale));
    });
  }
}

template <SimtExpertProblem P>
TAUT_DEVICE void simt_experts(const P& p) {
  using Index = typename P::Index;
  constexpr int kWarpColumns = P::kColumns / (P::kThreads / 32);
  constexpr int kUnroll = P::kRows <= 2 ? 4 : 1;
  const int lane = threadIdx.x % 32;
  const BlockPlace<P> place(p);
  const int left = place.left + threadIdx.x / 32 * kWarpColumns;
  p.dependent_launch.wait();
  const RowTile<P>& tile = find_row_tile(p, place.slot);
  if (tile.count == 0) return;

  const Index first_column = static_cast<Index>(tile.expert) * P::kN;
  const auto rows = each<P::kRows>([&](int i) { return tile.x(p, i); });
  float sums[P::kRows][kWarpColumns] = {};
#pragma unroll kUnroll
  for (int k = lane * P::kLanes; k < P::kK; k += 32 * P::kLanes) {
    const auto w = each<kWarpColumns>([&](int i) {
      return load_weights(p, first_column + fn::min<int>(left + i, P::kN - 1), k);
    });
#pragma unroll
    for (int row = 0; row < P::kRows; ++row) {
      const auto x = load<P::kLanes>(rows[row] + k);
#pragma unroll
      for (int i = 0; i < kWarpColumns * P::kLanes; ++i) {
        float& sum = sums[row][i % kWarpColumns];
        sum = fmaf(x[i / kWarpColumns], w[i % kWarpColumns][i / kWarpColumns], sum);
      }
    }
  }

#pragma unroll
  for (int i = 0; i < P::kRows * kWarpColumns; ++i) {
    const int row = i / kWarpColumns, column = left + i % kWarpColumns;
    const float total = reduce_thread_group<32, 1, P::kThreads>(
        sums[row][i % kWarpColumns], [](float a, float b) { return a + b; });
    if (lane == i % 32 && row < tile.count && column < P::kN)
      p.result()[tile.pairs[row] * P::kN + column] = total;
  }
}

}  // namespace taut
