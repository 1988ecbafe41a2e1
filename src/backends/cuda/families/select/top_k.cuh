// Top-k along the middle axis of [outer, length, inner], by radix select. A row is all of that
// axis.
//
// A block takes one row. Where the rows are too few to fill the device, each is cut into parts: a
// first kernel finds the best k of each part, and a second the best of those. In very short rows,
// each element finds its rank by counting.
#pragma once

#include "backends/cuda/device/radix_select.cuh"

namespace taut {

/// top_k.cpp writes these members.
template <class P>
concept TopKProblem = KernelProblem<P> && requires(const P p) {
  P::kDescending;
  P::kCapacity;  // how many entries a block sorts at once
  P::kParts;
  p.outer(), p.length(), p.inner(), p.k();
  p.keys(), p.result();  // addresses
  p.best_of_parts();     // the address of the entries [rows, kParts, k]
};

template <class P>
struct TopKRow {
  using Index = typename P::Index;
  const P& p;
  Index outer, column;

  TAUT_DEVICE TopKRow(const P& problem, Index row) : p(problem), outer(row) {
    column = take_digit(outer, p.inner());
  }
  TAUT_DEVICE u64 entry_at(Index i) const {
    return make_entry<P::kDescending>(p.keys()[(outer * p.length() + i) * p.inner() + column], i);
  }
  TAUT_DEVICE void store(Index rank, u64 entry) const {
    p.result()[(outer * p.k() + rank) * p.inner() + column] = position_of(entry);
  }
};

/// Calls `store(rank, entry)` for the k smallest entries. Any that are lacking are kNoEntry.
template <class P, class Length, class EntryAt, class Store>
TAUT_DEVICE void take_best(const P& p, Length length, EntryAt entry_at, Store store) {
  using Index = typename P::Index;
  __shared__ RadixSelect<P::kThreads, P::kCapacity> best;
  check_positions(p.fault, p.length());
  Index done = 0;
  for (u64 least = 0; done < p.k();) {
    const Index left = p.k() - done;
    const int count =
        best.find(length, entry_at, least, fn::min<Index>(left, P::kCapacity / 4 * 3));
    if (count == 0) break;
    for (int i = threadIdx.x; i < count && i < left; i += P::kThreads) store(done + i, best[i]);
    least = best[count - 1] + 1;
    done += count;
  }
  for (Index i = done + threadIdx.x; i < p.k(); i += P::kThreads) store(i, kNoEntry);
}

template <TopKProblem P>
TAUT_DEVICE void top_k(const P& p) {
  using Index = typename P::Index;
  const TopKRow<P> row(p, blockIdx.x);
  p.dependent_launch.wait();
  take_best(
      p, p.length(), [&](Index i) { return row.entry_at(i); },
      [&](Index rank, u64 entry) { row.store(rank, entry); });
}

template <TopKProblem P>
TAUT_DEVICE void top_k_of_parts(const P& p) {
  using Index = typename P::Index;
  const TopKRow<P> row(p, blockIdx.x / P::kParts);
  const Index part_length = (p.length() + P::kParts - 1) / P::kParts;
  const Index start = static_cast<Index>(blockIdx.x % P::kParts) * part_length;
  u64* const best = p.best_of_parts() + i64{blockIdx.x} * p.k();
  p.dependent_launch.wait();
  take_best(
      p, fn::min<Index>(part_length, p.length() - start),
      [&](Index i) { return row.entry_at(start + i); },
      [&](Index rank, u64 entry) { best[rank] = entry; });
}

template <TopKProblem P>
TAUT_DEVICE void merge_parts(const P& p) {
  const TopKRow<P> row(p, blockIdx.x);
  const i64 length = i64{P::kParts} * p.k();
  const u64* const best = p.best_of_parts() + blockIdx.x * length;
  p.dependent_launch.wait();
  take_best(
      p, length, [&](i64 i) { return best[i]; },
      [&](typename P::Index rank, u64 entry) { row.store(rank, entry); });
}

/// A thread takes one element.
template <TopKProblem P>
TAUT_DEVICE void top_k_by_ranks(const P& p) {
  using Index = typename P::Index;
  Index rest = static_cast<Index>(blockIdx.x) * P::kThreads + threadIdx.x;
  const Index column = take_digit(rest, p.inner());
  const Index position = take_digit(rest, p.length());
  p.dependent_launch.wait();
  if (rest >= p.outer()) return;
  const TopKRow<P> row(p, rest * p.inner() + column);
  const u64 own = row.entry_at(position);
  Index rank = 0;
  for (Index i = 0; i < p.length(); ++i) rank += row.entry_at(i) < own ? 1 : 0;
  if (rank < p.k()) row.store(rank, own);
}

}  // namespace taut
