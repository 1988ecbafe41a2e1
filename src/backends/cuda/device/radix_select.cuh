// A block finds the smallest entries of a list, in order: MSD radix select (Alabi et al., 2012),
// then a bitonic sort in shared memory.
//
// An entry is a key of 32 bits above a position, so no two are equal, and ties need no special
// care. Each pass over the list makes a histogram of one digit. The passes end as soon as the
// entries up to some bin fit in shared memory, which usually takes one or two. Atomics only decide
// the order before the sort, so results repeat.
#pragma once

#include "backends/cuda/device/block_scan.cuh"
#include "backends/cuda/device/problem.cuh"

namespace taut {

/// For an element that takes no part.
constexpr u64 kNoEntry = ~u64{0};

/// Entries order as a stable sort does. NaN is the largest, and minus zero is zero.
template <bool kDescending, class T>
TAUT_DEVICE u64 make_entry(T stored, u32 position) {
  static_assert(sizeof(T) <= 4);
  constexpr u32 kSign = 1U << 31;
  const auto x = widen(stored);
  u32 key;
  if constexpr (kIsFloat<ComputeType<T>>) {
    const u32 bits = __float_as_uint(x + 0.0F);
    key = x != x ? ~0U : ((bits & kSign) != 0 ? ~bits : bits | kSign);
  } else {
    key = kSame<T, u32> ? static_cast<u32>(x) : static_cast<u32>(static_cast<i32>(x)) ^ kSign;
  }
  return static_cast<u64>(kDescending ? ~key : key) << 32 | position;
}

TAUT_DEVICE u32 position_of(u64 entry) { return static_cast<u32>(entry); }

/// Fails the run if a list is too long for its positions to fit in entries.
TAUT_DEVICE void check_positions(const FaultReporter& fault, i64 length) {
  IndexCheck{fault}(length, i64{1} << 32, true);
}

/// It lives in shared memory. kThreads is a power of two.
template <int kThreads, int kCapacity>
class RadixSelect {
 public:
  /// Finds the smallest entries from `least` on, among `entry_at(0)` to `entry_at(length - 1)`.
  /// Returns how many it has found: at least `wanted` if there are as many, and at most kCapacity.
  /// `wanted` is from 1 to kCapacity. Every thread of the block must call it.
  template <class Index, class EntryAt>
  TAUT_DEVICE int find(Index length, EntryAt entry_at, u64 least, u32 wanted) {
    const u64 most =
        length > kCapacity ? find_bound(length, entry_at, least, wanted) : kNoEntry - 1;
    __syncthreads();  // what the last call found may still be read
    if (threadIdx.x == 0) count_ = 0;
    __syncthreads();
    for_each_between(length, entry_at, least, most,
                     [&](u64 entry) { found_[atomicAdd(&count_, 1)] = entry; });
    __syncthreads();
    const int count = count_;
    sort(count);
    return count;
  }

  /// What it has found, in order.
  TAUT_DEVICE u64 operator[](int i) const { return found_[i]; }

 private:
  static constexpr int bits_of(int n) { return n == 1 ? 0 : 1 + bits_of(n / 2); }

  template <class Index, class EntryAt, class Use>
  static TAUT_DEVICE void for_each_between(Index length, EntryAt entry_at, u64 least, u64 most,
                                           Use use) {
    constexpr int kEach = 4;  // loads that are in flight together
    for (Index first = threadIdx.x; first < length; first += kEach * kThreads) {
      const auto entries = each<kEach>(
          [&](int i) -> u64 { return entry_at(fn::min<Index>(first + i * kThreads, length - 1)); });
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        if (first + i * kThreads < length && entries[i] >= least && entries[i] <= most)
          use(entries[i]);
      }
    }
  }

  /// An entry up to which there are enough, and not too many.
  template <class Index, class EntryAt>
  TAUT_DEVICE u64 find_bound(Index length, EntryAt entry_at, u64 least, u32 wanted) {
    constexpr int kDigitBits = bits_of(2 * kThreads);
    u32* const own_bins = histogram_ + 2 * threadIdx.x;
    // The bound is from `low` to `high`, and `below` entries come before that range.
    u64 low = 0;
    u64 high = kNoEntry - 1;
    u32 below = 0;
    for (int shift = 64 - kDigitBits;; shift = fn::max<int>(shift - kDigitBits, 0)) {
      own_bins[0] = own_bins[1] = 0;
      __syncthreads();
      for_each_between(length, entry_at, fn::max<u64>(low, least), high,
                       [&](u64 entry) { atomicAdd(&histogram_[(entry - low) >> shift], 1U); });
      __syncthreads();
      const BlockScan<u32> scan = scan_block<kThreads>(below, own_bins[0] + own_bins[1],
                                                       [](u32 a, u32 b) { return a + b; });
      if (scan.total <= kCapacity) return high;
      for (u32 i = 0, start = scan.before; i < 2; start += own_bins[i++]) {
        if (start < wanted && start + own_bins[i] >= wanted)
          chosen_ = {2 * threadIdx.x + i, start, start + own_bins[i]};
      }
      __syncthreads();
      low += u64{chosen_.digit} << shift;
      high = fn::min<u64>(low + ((u64{1} << shift) - 1), high);
      below = chosen_.start;
      if (chosen_.end <= kCapacity) return high;  // at the latest where a bin holds one entry
    }
  }

  /// Every comparison puts the smaller entry first, so those past the end can be left out.
  TAUT_DEVICE void sort(int count) {
    for (int size = 2; size < 2 * count; size *= 2) {
      for (int distance = size / 2; distance > 0; distance /= 2) {
        for (int pair = threadIdx.x; pair < count; pair += kThreads) {
          const int low = 2 * pair - (pair & (distance - 1));
          const int high = distance == size / 2 ? low ^ (size - 1) : low + distance;
          if (high >= count) continue;
          const u64 a = found_[low];
          const u64 b = found_[high];
          if (a > b) found_[low] = b, found_[high] = a;
        }
        __syncthreads();
      }
    }
  }

  /// The one in which the entries reach the wanted number, and the ranks that it spans.
  struct Bin {
    u32 digit, start, end;
  };

  u64 found_[kCapacity];
  u32 histogram_[2 * kThreads];
  Bin chosen_;
  int count_;
};

}  // namespace taut
