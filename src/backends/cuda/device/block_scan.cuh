// Exclusive prefix scan of one value from each thread of a block: a Kogge-Stone scan in each warp,
// then shared memory between warps. The order of the operations is fixed, so results repeat.
#pragma once

#include "backends/cuda/device/functions.cuh"

namespace taut {

template <class T>
struct BlockScan {
  T before;  ///< The total of the threads before this one.
  T total;
};

/// Both totals start from `initial`. Every thread of the block must call it.
template <int kThreads, class T, class Combine>
TAUT_DEVICE BlockScan<T> scan_block(T initial, T own, Combine combine) {
  __shared__ T warp_totals[kThreads / 32];
  const auto from_below = [](T x, int distance) {
    return static_cast<T>(__shfl_up_sync(~0U, +x, distance));
  };
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const T below = from_below(own, distance);
    if (lane >= distance) own = combine(below, own);
  }
  __syncthreads();  // an earlier call may still be reading
  if (lane == 31) warp_totals[threadIdx.x / 32] = own;
  __syncthreads();
  BlockScan<T> scan{initial, initial};
  for (int warp = 0; warp < kThreads / 32; ++warp) {
    if (warp == threadIdx.x / 32) scan.before = scan.total;
    scan.total = combine(scan.total, warp_totals[warp]);
  }
  const T below = from_below(own, 1);
  if (lane > 0) scan.before = combine(scan.before, below);
  return scan;
}

}  // namespace taut
