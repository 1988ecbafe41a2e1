// Grouping the rows of a mixture of experts into tiles that each need one expert's weights. A pair
// is a row of X with one of its choices, and gives one row of the result.
//
// With many pairs, a counting sort runs first and lists the tiles. With few, each block finds its
// own tile, which saves a launch. Neither uses atomics, and the host never learns the counts: the
// grid has a slot for every tile that there might be, and the blocks of empty ones leave at once.
#pragma once

#include "backends/cuda/device/block_scan.cuh"
#include "backends/cuda/device/problem.cuh"

namespace taut {

/// operands.cpp writes these members.
template <class P>
concept ExpertProblem = KernelProblem<P> && requires(const P p) {
  typename P::Element;  // of X, and of weights that are not packed
  P::kExperts, P::kN, P::kK;
  P::kRows, P::kColumns;  // of a block's tile
  P::kIsSorted, P::kIsPacked;
  p.pairs(), p.choices(), p.slots();
  p.x(), p.chosen(), p.result();  // addresses
  requires !P::kIsSorted || requires { p.order(), p.tiles(); };
};

/// The pairs from `order[first]` on.
struct SortedTile {
  i64 expert, first, count;
};

template <class P>
TAUT_DEVICE int expert_of(const P& p, typename P::Index pair, IndexCheck& check) {
  return static_cast<int>(check(p.chosen()[pair], i64{P::kExperts}, true));
}

/// A stable counting sort, with a block for each expert. If its pairs start at `first`, an expert's
/// slots start at first / kRows + expert, which leaves room for all the tiles before them.
template <ExpertProblem P>
TAUT_DEVICE void sort_pairs(const P& p) {
  using Index = typename P::Index;
  const int expert = blockIdx.x, lane = threadIdx.x % 32;
  const Index share = (p.pairs() + P::kThreads - 1) / P::kThreads * 32;  // of a warp
  const Index begin = static_cast<Index>(threadIdx.x / 32) * share;
  const Index end = fn::min<Index>(begin + share, p.pairs());
  p.dependent_launch.wait();

  IndexCheck check{p.fault};
  Index lower = 0, own = 0;
#pragma unroll 4
  for (Index pair = begin + lane; pair < end; pair += 32) {
    const int other = expert_of(p, pair, check);
    lower += other < expert, own += other == expert;
  }
  const auto add = [](Index a, Index b) { return a + b; };
  const Index first = scan_block<P::kThreads>(Index{0}, lower, add).total;
  const BlockScan<Index> counts = scan_block<P::kThreads>(Index{0}, own, add);

  Index next = first + __shfl_sync(~0U, counts.before, 0);
  for (Index base = begin; base < end; base += 32) {
    const bool is_own = base + lane < end && expert_of(p, base + lane, check) == expert;
    const u32 owners = __ballot_sync(~0U, is_own);
    if (is_own) p.order()[next + __popc(owners & ((1U << lane) - 1))] = base + lane;
    next += __popc(owners);
  }

  auto* const tiles = reinterpret_cast<SortedTile*>(p.tiles()) + first / P::kRows + expert;
  const Index slots = (first + counts.total) / P::kRows + 1 - first / P::kRows;
  for (Index i = threadIdx.x; i < slots; i += P::kThreads) {
    const Index left = fn::max<Index>(counts.total - i * P::kRows, 0);
    tiles[i] = {expert, first + i * P::kRows, fn::min<Index>(left, P::kRows)};
  }
}

/// Which slot and which columns a block takes. Neighbouring slots mostly have the same expert, so
/// eight of them go through the columns together, and share its weights in L2.
template <class P>
struct BlockPlace {
  using Index = typename P::Index;

  Index slot;
  int left;

  TAUT_DEVICE explicit BlockPlace(const P& p) {
    constexpr u32 kTogether = 8, kBlocks = kTogether * ((P::kN + P::kColumns - 1) / P::kColumns);
    const u32 top = blockIdx.x / kBlocks * kTogether, within = blockIdx.x % kBlocks;
    const u32 height = ::min(kTogether, static_cast<u32>(p.slots()) - top);
    slot = top + within % height;
    left = within / height * P::kColumns;
  }
};

template <class P>
struct RowTile {
  int expert, count;
  typename P::Index pairs[P::kRows];

  /// The row of X for a row of the tile. Rows past the count repeat the last.
  TAUT_DEVICE auto x(const P& p, int row) const {
    return p.x() + quotient(pairs[::min(row, count - 1)], p.choices()) * P::kK;
  }
};

/// Without a sort, each pair has a slot. Among those of one expert in a window of pairs, every
/// kRows-th takes the following ones with it. One warp runs this.
template <class P>
TAUT_DEVICE void collect_pairs(const P& p, typename P::Index slot, RowTile<P>& tile) {
  using Index = typename P::Index;
  constexpr int kWindow = 256;
  const int lane = threadIdx.x;
  const Index begin = slot / kWindow * kWindow;
  const Index end = fn::min<Index>(begin + kWindow, p.pairs());
  IndexCheck check{p.fault};
  const int expert = expert_of(p, slot, check);
  int earlier = 0, count = 0;
  for (Index base = begin; base < end; base += 32) {
    const Index pair = base + lane;
    const bool is_alike =
        expert_of(p, fn::min<Index>(pair, end - 1), check) == expert && pair < end;
    earlier += __popc(__ballot_sync(~0U, is_alike && pair < slot));
    const u32 later = __ballot_sync(~0U, is_alike && pair >= slot);
    const int row = count + __popc(later & ((1U << lane) - 1));
    if (is_alike && pair >= slot && row < P::kRows) tile.pairs[row] = pair;
    count += __popc(later);
  }
  if (lane == 0) {
    tile.expert = expert;
    tile.count = earlier % P::kRows == 0 ? fn::min<int>(count, P::kRows) : 0;
  }
}

/// The slot's tile, in shared memory. Every thread of the block must call it, after
/// `dependent_launch.wait()`.
template <class P>
TAUT_DEVICE const RowTile<P>& find_row_tile(const P& p, typename P::Index slot) {
  static_assert(P::kRows <= P::kThreads);
  __shared__ RowTile<P> tile;
  if constexpr (P::kIsSorted) {
    const SortedTile sorted = reinterpret_cast<const SortedTile*>(p.tiles())[slot];
    if (threadIdx.x < sorted.count) tile.pairs[threadIdx.x] = p.order()[sorted.first + threadIdx.x];
    if (threadIdx.x == 0) tile.expert = sorted.expert, tile.count = sorted.count;
  } else if (threadIdx.x < 32) {
    collect_pairs(p, slot, tile);
  }
  __syncthreads();
  return tile;
}

}  // namespace taut
