// Ampere's mma.sync shapes, from the instructions that Turing has. mma.cuh describes the operands.
#pragma once

#include "backends/cuda/device/prelude.cuh"

namespace taut::turing {

/// With shuffles and FMAs, since the tensor cores take neither tf32 nor bfloat16. It serves the
/// kernels that are bound by latency or by memory. The others leave these types to `gemm/simt`.
TAUT_DEVICE void mma_of_floats(float* d, const Lanes<u32, 4>& a, u32 b0, u32 b1) {
  const auto from = [](u32 bits, int lane) {
    return __uint_as_float(__shfl_sync(~0U, bits, lane));
  };
#pragma unroll
  for (int k = 0; k < 8; ++k) {
    const auto left =
        each<2>([&](int h) { return from(a[k / 4 * 2 + h], threadIdx.x % 32 / 4 * 4 + k % 4); });
    const auto right =
        each<2>([&](int e) { return from(k < 4 ? b0 : b1, threadIdx.x % 4 * 8 + 4 * e + k % 4); });
#pragma unroll
    for (int i = 0; i < 4; ++i) d[i] = fmaf(left[i / 2], right[i % 2], d[i]);
  }
}

template <class A, class Accumulator>
TAUT_DEVICE void mma(Accumulator* d, const Lanes<u32, 4>& a, u32 b0, u32 b1) {
  if constexpr (kSame<A, f32>) {
    mma_of_floats(d, a, b0, b1);
  } else if constexpr (kSame<A, bf16>) {
    mma_of_floats(d, each<4>([&](int i) { return a[i] << 16; }), b0 << 16, b1 << 16);
    constexpr u32 kHigh = 0xffff0000;
    mma_of_floats(d, each<4>([&](int i) { return a[i] & kHigh; }), b0 & kHigh, b1 & kHigh);
  } else if constexpr (kSame<A, f16>) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6},"
          " {%0, %1, %2, %3};"
          : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
          : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i == 0 ? b0 : b1));
    }
  } else {
    static_assert(kIsByte<A>);
#define TAUT_MMA(TYPE)                                                                       \
  asm("mma.sync.aligned.m8n8k16.row.col.s32." TYPE ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+r"(d[i % 2 * 2]), "+r"(d[i % 2 * 2 + 1])                                           \
      : "r"(a[i]), "r"(i < 2 ? b0 : b1))
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kSame<A, u8>) {
        TAUT_MMA("u8");
      } else {
        TAUT_MMA("s8");
      }
    }
#undef TAUT_MMA
  }
}

}  // namespace taut::turing
