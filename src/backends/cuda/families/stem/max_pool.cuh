// The max pool that stem.cuh may apply to a tile of its result, in shared memory.
#pragma once

#include "backends/cuda/device/problem.cuh"
#include "backends/cuda/families/stem/stem_config.h"

namespace taut::stem {

/// The running maximum of 16 bytes of elements, with as few conversions as their type allows.
template <class T>
struct Maximum {
  using Words = Lanes<u32, 4>;
#if TAUT_HAS_AMPERE_MATH
  static constexpr bool kInPairs = kIsHalf<T>;
#else
  static constexpr bool kInPairs = false;
#endif
  static constexpr u32 kSigns = kSame<T, i8> ? 0x80808080 : 0;

  /// Bytes become unsigned halves of words, the even ones first.
  TAUT_DEVICE static auto spread(const Words& bits) {
    if constexpr (kInPairs) {
      return bits;
    } else if constexpr (kIsByte<T>) {
      return each<8>(
          [&](int i) { return (bits[i % 4] ^ kSigns) & (i < 4 ? 0x00ff00ff : 0xff00ff00); });
    } else {
      return widen_all<T>(bits);
    }
  }

  template <class Part>
  TAUT_DEVICE static Part larger(Part a, Part b) {
    if constexpr (kInPairs && kSame<T, f16>) {
      asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    } else if constexpr (kInPairs) {
      asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    } else if constexpr (kIsByte<T>) {
      a = __vmaxu2(a, b);
    } else {
      a = fn::max(a, b);
    }
    return a;
  }

  template <class Part, int kCount>
  TAUT_DEVICE static Words join(const Lanes<Part, kCount>& parts) {
    if constexpr (kInPairs) {
      return parts;
    } else if constexpr (kIsByte<T>) {
      return each<4>([&](int i) { return (parts[i] | parts[4 + i]) ^ kSigns; });
    } else {
      return narrow_all<T, Words>(parts);
    }
  }
};

/// `staged` has the convolution's pixels from (top, left) on. Every window has a pixel inside the
/// image, so one outside can be replaced by the nearest inside.
template <class P, class Index>
TAUT_DEVICE void pool_tile(const P& p, Index image, Index top, Index left, int first_filter,
                           const u8* staged) {
  constexpr Config c = P::kConfig;
  using Max = Maximum<typename P::Stored>;
  constexpr int kLanes = 16 / c.pool.element_bytes, kVectors = c.tile_n / kLanes;
  constexpr int kItems = c.pooled_height() * c.pooled_width() * kVectors;
#pragma unroll 2
  for (u32 item = threadIdx.x; item < kItems; item += P::kThreads) {
    const int vector = item % kVectors;
    const int own_x = item / kVectors % c.pooled_width(),
              own_y = item / kVectors / c.pooled_width();
    const Index y = quotient(top + p.pool_pad_top(), Index(c.pool.stride_y)) + own_y;
    const Index x = quotient(left + p.pool_pad_left(), Index(c.pool.stride_x)) + own_x;
    const int filter = first_filter + vector * kLanes;
    if (y >= p.pooled_height() || x >= p.pooled_width() || filter >= P::kN) continue;
    const auto clamp = [](int own, Index first, Index size) {
      return static_cast<int>(fn::min(fn::max(first + own, Index(0)), size - 1) - first);
    };
    const auto tap = [&](int i) {
      const int row = clamp(own_y * c.pool.stride_y + i / c.pool.width, top, p.result_height());
      const int column = clamp(own_x * c.pool.stride_x + i % c.pool.width, left, p.result_width());
      const u8* pixel = staged + (row * c.tile_width + column) * c.staged_pitch();
      return Max::spread(
          bit_cast<typename Max::Words>(reinterpret_cast<const uint4*>(pixel)[vector]));
    };
    auto largest = tap(0);
#pragma unroll
    for (int i = 1; i < c.pool.height * c.pool.width; ++i) {
      const auto next = tap(i);
      largest = each<sizeof next / 4>([&](int j) { return Max::larger(largest[j], next[j]); });
    }
    auto* to =
        p.pooled() + (((image * p.pooled_height() + y) * p.pooled_width() + x) * P::kN + filter);
    *reinterpret_cast<uint4*>(to) = bit_cast<uint4>(Max::join(largest));
  }
}

}  // namespace taut::stem
