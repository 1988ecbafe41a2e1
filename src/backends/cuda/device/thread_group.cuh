// All-reduce within a thread group, which is the threads that share a row: butterfly shuffles in a
// warp, then shared memory between warps. The order of the operations is fixed, so results repeat.
#pragma once

#include "backends/cuda/device/functions.cuh"

namespace taut {

template <class T>
TAUT_DEVICE T shuffle_xor(T value, int distance) {
  return static_cast<T>(__shfl_xor_sync(~0U, +value, distance));
}

TAUT_DEVICE uint2 shuffle_xor(uint2 pair, int distance) {
  return {shuffle_xor(pair.x, distance), shuffle_xor(pair.y, distance)};
}

template <class T, int kCount>
TAUT_DEVICE Lanes<T, kCount> shuffle_xor(const Lanes<T, kCount>& values, int distance) {
  return each<kCount>([&](int lane) { return shuffle_xor(values[lane], distance); });
}

template <class T, class Combine>
TAUT_DEVICE T combine_each(T a, T b, Combine combine) {
  return combine(a, b);
}

template <class T, int kCount, class Combine>
TAUT_DEVICE Lanes<T, kCount> combine_each(const Lanes<T, kCount>& a, const Lanes<T, kCount>& b,
                                          Combine combine) {
  return each<kCount>([&](int lane) { return combine(a[lane], b[lane]); });
}

template <class T, int kCount, class Combine>
TAUT_DEVICE T combine_lanes(const Lanes<T, kCount>& values, Combine combine) {
  T total = values[0];
#pragma unroll
  for (int lane = 1; lane < kCount; ++lane) total = combine(total, values[lane]);
  return total;
}

/// One array for all of a kernel's reductions. With one each, they could outgrow shared memory.
template <class T, int kThreads>
TAUT_DEVICE T* partial_totals() {
  __shared__ T totals[kThreads];
  return totals;
}

/// Gives each of kSize threads, kStride apart in a block of kThreads, the total of their values.
/// All three are powers of two. Every thread of the block must call it.
template <int kSize, int kStride, int kThreads, class T, class Combine>
TAUT_DEVICE T reduce_thread_group(T value, Combine combine) {
  constexpr int kSpan = kSize * kStride;
#pragma unroll
  for (int distance = kStride; distance < kSpan && distance < 32; distance *= 2) {
    value = combine_each(value, shuffle_xor(value, distance), combine);
  }
  if constexpr (kSize > 1 && kSpan > 32) {
    constexpr int kStep = kStride > 32 ? kStride : 32;
    T* const partial = partial_totals<T, kThreads>();
    __syncthreads();  // an earlier call may still be reading
    partial[threadIdx.x] = value;
    __syncthreads();
    const int first = threadIdx.x / kSpan * kSpan + threadIdx.x % kStride;
    value = partial[first];
#pragma unroll
    for (int other = kStep; other < kSpan; other += kStep)
      value = combine_each(value, partial[first + other], combine);
  }
  return value;
}

TAUT_DEVICE int warp_maximum(int value) {
#if TAUT_HAS_AMPERE_MATH
  return __reduce_max_sync(~0U, value);
#else
  return reduce_thread_group<32, 1, 32>(value, [](int a, int b) { return ::max(a, b); });
#endif
}

}  // namespace taut
