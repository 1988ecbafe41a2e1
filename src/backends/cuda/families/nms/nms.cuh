// Greedy non-maximum suppression, which stops at its limit.
//
// A block takes one group. Radix select gives it the next best eligible boxes, at most one for each
// thread, so the others are never sorted. Each thread tests its box against the survivors of
// earlier batches. The warps then take turns: one settles which of its 32 boxes survive, with
// ballots, and the later warps test theirs against those.
#pragma once

#include "backends/cuda/device/radix_select.cuh"

namespace taut {

/// nms.cpp writes these members. A group is numbered among those of all images.
template <class P>
concept NmsProblem = KernelProblem<P> && requires(const P p, typename P::Index i) {
  p.count(), p.rows(), p.candidates();
  p.boxes(), p.scores(), p.eligible(), p.threshold(), p.result();  // addresses
  p.box_list(i);  // the number of a group's list of boxes
  p.label(i);     // the class that goes with a score
  p.limit();
};

struct NmsBox {
  float4 edges;  ///< The low corner, then the high one.
  int label;
};

// The intrinsics are never fused into multiply-adds, so these round as the decomposition does.

TAUT_DEVICE float area_of(float4 box) { return __fmul_rn(box.z - box.x, box.w - box.y); }

TAUT_DEVICE bool suppresses(const NmsBox& first, const NmsBox& second, float threshold) {
  const float4 a = first.edges;
  const float4 b = second.edges;
  if (first.label != second.label) return false;
  if (a.z <= b.x || b.z <= a.x || a.w <= b.y || b.w <= a.y) return 0 > threshold;
  const float common = __fmul_rn(fmaxf(fminf(a.z, b.z) - fmaxf(a.x, b.x), 0),
                                 fmaxf(fminf(a.w, b.w) - fmaxf(a.y, b.y), 0));
  return common / fmaxf(__fadd_rn(area_of(a), area_of(b)) - common, 1e-30F) > threshold;
}

/// One box for each thread, in shared memory.
template <int kThreads>
struct NmsTile {
  float4 edges[kThreads];
  int labels[kThreads];

  TAUT_DEVICE NmsBox operator[](int i) const { return {edges[i], labels[i]}; }
  /// Every thread of the block must call it.
  TAUT_DEVICE void fill(const NmsBox& own) {
    __syncthreads();  // the last contents may still be read
    edges[threadIdx.x] = own.edges;
    labels[threadIdx.x] = own.label;
    __syncthreads();
  }
};

/// Which of a warp's boxes survive. `rivals` has the earlier lanes that would suppress this one's.
/// Each round settles at least one more lane.
TAUT_DEVICE u32 settle_warp(bool is_alive, u32 rivals) {
  u32 survivors = __ballot_sync(~0U, is_alive);
  for (u32 last = 0; survivors != last;) {
    last = survivors;
    survivors = __ballot_sync(~0U, is_alive && (rivals & last) == 0);
  }
  return survivors;
}

template <NmsProblem P>
TAUT_DEVICE void nms(const P& p) {
  using Index = typename P::Index;
  constexpr int kThreads = P::kThreads;
  __shared__ RadixSelect<kThreads, kThreads> best;
  __shared__ NmsTile<kThreads> tile;
  __shared__ u32 survivors_of_warp[kThreads / 32];
  const int thread = threadIdx.x;
  const int warp = thread / 32;
  const int lane = thread % 32;
  const Index group = blockIdx.x;
  const Index base = group * p.count();
  i64* const result = p.result() + group * p.rows();
  const auto entry_at = [&](Index i) {
    const u64 entry = make_entry<true>(p.scores()[base + i], i);
    return p.eligible()[base + i] ? entry : kNoEntry;
  };
  const auto box_at = [&](Index i) -> NmsBox {
    const float* const at = p.boxes() + (p.box_list(group) * p.count() + i) * 4;
    const float4 edges{at[0], at[1], at[2], at[3]};
    return {fabsf(area_of(edges)) < infinity() ? edges : float4{}, p.label(base + i)};
  };
  p.dependent_launch.wait();
  check_positions(p.fault, p.count());
  const float threshold = *p.threshold();
  const Index limit = fn::max<i64>(fn::min<i64>(p.limit(), p.rows()), 0);

  Index kept = 0;  // as all that steers the loops with barriers, it is the same in every thread
  u64 least = 0;
  for (Index left = p.candidates(); left > 0 && kept < limit;) {
    const int found = best.find(p.count(), entry_at, least, kThreads / 2);
    const int count = fn::min<Index>(found, left);
    if (count == 0) break;
    least = best[count - 1] + 1;
    left = found < kThreads / 2 ? 0 : left - count;
    bool is_alive = thread < count;
    const Index position = is_alive ? position_of(best[thread]) : 0;
    const NmsBox own = box_at(position);

    for (Index first = 0; first < kept; first += kThreads) {
      const int earlier = fn::min<Index>(kept - first, kThreads);
      tile.fill(thread < earlier ? box_at(result[first + thread]) : own);
      for (int i = 0; i < earlier && is_alive; ++i) is_alive = !suppresses(tile[i], own, threshold);
    }

    tile.fill(own);
    u32 rivals = 0;
    for (int i = 0; i < lane && is_alive; ++i)
      rivals |= suppresses(tile[32 * warp + i], own, threshold) ? 1U << i : 0;
    for (int turn = 0; 32 * turn < count && kept < limit; ++turn) {
      if (warp == turn) {
        const u32 survivors = settle_warp(is_alive, rivals);
        const Index row = kept + __popc(survivors & ((1U << lane) - 1));
        if ((survivors >> lane & 1) != 0 && row < limit) result[row] = position;
        if (lane == 0) survivors_of_warp[warp] = survivors;
      }
      __syncthreads();
      u32 survivors = survivors_of_warp[turn];
      kept += __popc(survivors);
      for (; warp > turn && is_alive && survivors != 0; survivors &= survivors - 1)
        is_alive = !suppresses(tile[32 * turn + __ffs(survivors) - 1], own, threshold);
    }
  }
  for (Index row = fn::min(kept, limit) + thread; row < p.rows(); row += kThreads) result[row] = -1;
}

}  // namespace taut
