// Copies from global to shared memory, by cp.async. Turing lacks that, and copies through registers
// at once. Shared memory is addressed by 32-bit offsets into its window.
#pragma once

#include "backends/cuda/device/prelude.cuh"

namespace taut {

#if TAUT_HAS_CP_ASYNC
constexpr bool kHasCpAsync = true;
#else
constexpr bool kHasCpAsync = false;
#endif

TAUT_DEVICE u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

template <class Piece>
TAUT_DEVICE void store_shared(u32 address, Piece piece) {
  *static_cast<Piece*>(__cvta_shared_to_generic(address)) = piece;
}

/// Starts a copy of 16 bytes, or of zeros unless `wanted`.
TAUT_DEVICE void copy_async(u32 to, const void* from, bool wanted) {
#if TAUT_HAS_CP_ASYNC
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(wanted ? 16 : 0)
               : "memory");
#else
  store_shared(to, load_piece<uint4>(from, wanted));
#endif
}

/// The same for 4 or 8 bytes, of which those after the first `wanted` become zeros.
template <int kBytes>
TAUT_DEVICE void copy_part_async(u32 to, const void* from, int wanted) {
#if TAUT_HAS_CP_ASYNC
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(kBytes),
               "r"(wanted)
               : "memory");
#else
#pragma unroll
  for (int i = 0; i < kBytes; i += 4) {
    const u32 word = load_piece<u32>(static_cast<const u8*>(from) + i, i < wanted);
    store_shared(to + i, word & __funnelshift_lc(~0U, 0, 8 * ::max(wanted - i, 0)));
  }
#endif
}

TAUT_DEVICE void commit_copies() {
#if TAUT_HAS_CP_ASYNC
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for this thread's copies, but for the newest kPending groups. Other threads' copies need a
/// barrier after it.
template <int kPending>
TAUT_DEVICE void wait_for_copies() {
#if TAUT_HAS_CP_ASYNC
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

}  // namespace taut
