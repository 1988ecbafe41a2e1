// Inclusive prefix scan, such as a cumulative sum, by reduce-then-scan; and stream compaction on
// it.
//
// Where the rows are too few to fill the device, each is cut into parts, and a first kernel finds
// the parts' totals. In the second, a block takes one part, starts from the totals of those before
// it, and carries its own from tile to tile. A tile has four elements a thread. The order of the
// operations is fixed, so results repeat.
#pragma once

#include "backends/cuda/device/block_scan.cuh"
#include "backends/cuda/device/problem.cuh"

namespace taut {

/// scan.cpp writes these members.
template <class P>
concept ScanProblem = KernelProblem<P> && requires(const P p) {
  typename P::Element;  // of the result
  p.length(), p.parts(), p.part_length();
  p.from(), p.to();  // addresses
  p.part_totals();   // the address of [rows, parts - 1]: nothing needs that of a row's last part
  p.combine(p.identity(), p.identity());
};

template <class P>
using ScanTotal = ComputeType<typename P::Element>;

/// Gives every thread the total of `count` elements.
template <class P, class T>
TAUT_DEVICE ScanTotal<P> total_of(const P& p, const T* elements, typename P::Index count) {
  ScanTotal<P> own = p.identity();
#pragma unroll 4
  for (typename P::Index i = threadIdx.x; i < count; i += P::kThreads)
    own = p.combine(own, widen(elements[i]));
  return scan_block<P::kThreads>(p.identity(), own, [&](auto a, auto b) { return p.combine(a, b); })
      .total;
}

template <ScanProblem P>
TAUT_DEVICE void find_part_totals(const P& p) {
  using Index = typename P::Index;
  Index row = blockIdx.x;
  const Index start = take_digit<Index>(row, p.parts() - 1) * p.part_length();
  p.dependent_launch.wait();
  const auto total = total_of(p, p.from() + row * p.length() + start,
                              fn::min<Index>(p.part_length(), p.length() - start));
  if (threadIdx.x == 0) p.part_totals()[blockIdx.x] = total;
}

/// Calls `use(position, total)` for each element of the block's part. Returns the last total.
template <class P, class Use>
TAUT_DEVICE ScanTotal<P> scan_part(const P& p, Use use) {
  using Index = typename P::Index;
  using Total = ScanTotal<P>;
  constexpr int kEach = 4;
  Index row = blockIdx.x;
  const Index part = take_digit(row, p.parts());
  const Index base = row * p.length();
  const Index end = fn::min<Index>((part + 1) * p.part_length(), p.length());
  p.dependent_launch.wait();
  Total carried = p.identity();
  if (part > 0) carried = total_of(p, p.part_totals() + row * (p.parts() - 1), part);
  for (Index start = part * p.part_length(); start < end; start += P::kThreads * kEach) {
    const Index first = start + threadIdx.x * kEach;
    auto own = each<kEach>([&](int i) -> Total {
      return first + i < end ? widen(p.from()[base + first + i]) : p.identity();
    });
#pragma unroll
    for (int i = 1; i < kEach; ++i) own[i] = p.combine(own[i - 1], own[i]);
    const BlockScan<Total> tile = scan_block<P::kThreads>(
        carried, own[kEach - 1], [&](Total a, Total b) { return p.combine(a, b); });
    carried = tile.total;
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      if (first + i < end) use(base + first + i, p.combine(tile.before, own[i]));
    }
  }
  return carried;
}

template <ScanProblem P>
TAUT_DEVICE void scan(const P& p) {
  scan_part(p, [&](typename P::Index position, ScanTotal<P> total) {
    p.to()[position] = narrow<typename P::Element>(total);
  });
}

/// For one row of flags: the positions of the first `p.count()` true ones, and then zeros.
template <ScanProblem P>
TAUT_DEVICE void nonzero(const P& p) {
  const i64 found = scan_part(p, [&](typename P::Index position, i64 total) {
    if (p.from()[position] && total <= p.count()) p.to()[total - 1] = position;
  });
  if (blockIdx.x + 1 < gridDim.x) return;
  for (i64 i = found + threadIdx.x; i < p.count(); i += P::kThreads) p.to()[i] = 0;
}

}  // namespace taut
