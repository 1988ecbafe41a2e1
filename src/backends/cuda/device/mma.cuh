// Thin wrappers over mma.sync and ldmatrix, which every GPU has.
#pragma once

#include "backends/cuda/device/async_copy.cuh"
#if !TAUT_HAS_AMPERE_MATH
#include "backends/cuda/device/turing_mma.cuh"
#endif

namespace taut {

/// Four 8x8 matrices of 16-bit elements. Lane i gives the address of row i % 8 of matrix i / 8.
template <bool kTransposed = false>
TAUT_DEVICE Lanes<u32, 4> load_matrices(u32 address) {
  Lanes<u32, 4> r;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(address)
                 : "memory");
  }
  return r;
}

/// The first two of those.
TAUT_DEVICE Lanes<u32, 2> load_two_matrices(u32 address) {
  Lanes<u32, 2> r;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(r[0]), "=r"(r[1])
               : "r"(address)
               : "memory");
  return r;
}

TAUT_DEVICE u32 load_word(u32 address) {
  u32 word;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(word) : "r"(address) : "memory");
  return word;
}

/// Takes and gives a float's bits. Tensor cores would cut the digits off instead.
TAUT_DEVICE u32 round_to_tf32(u32 bits) {
#if TAUT_HAS_AMPERE_MATH
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#endif
  return bits;
}

/// As `mma`, for half its K of 16-bit floats.
template <class Half>
TAUT_DEVICE void mma_of_8(float* d, u32 a0, u32 a1, u32 b) {
#define TAUT_MMA(TYPES)                                          \
  asm("mma.sync.aligned.m16n8k8.row.col.f32." TYPES              \
      ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])           \
      : "r"(a0), "r"(a1), "r"(b))
  if constexpr (kSame<Half, f16>) {
    TAUT_MMA("f16.f16");
  } else {
    TAUT_MMA("bf16.bf16");
  }
#undef TAUT_MMA
}

/// d[16 x 8] += a[16 x K] * b[K x 8], where K is 32 bytes and f32 stands for tf32. d[2h + e] is row
/// lane / 4 + 8h, column 2 * (lane % 4) + e. With integers, `b` is signed, or with kSwapped `a`.
/// 8-bit floats need a GPU with fp8.
template <class A, bool kSwapped = false, class Accumulator>
TAUT_DEVICE void mma(Accumulator* d, const Lanes<u32, 4>& a, u32 b0, u32 b1) {
#if TAUT_HAS_AMPERE_MATH
#define TAUT_MMA(K, TYPES, CONSTRAINT)                                         \
  asm("mma.sync.aligned.m16n8k" #K ".row.col." TYPES                           \
      " {%0, %1, %2, %3},"                                                     \
      " {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                         \
      : CONSTRAINT(d[0]), CONSTRAINT(d[1]), CONSTRAINT(d[2]), CONSTRAINT(d[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kSame<A, f32>) {
    TAUT_MMA(8, "f32.tf32.tf32.f32", "+f");
  } else if constexpr (kSame<A, f16>) {
    TAUT_MMA(16, "f32.f16.f16.f32", "+f");
  } else if constexpr (kSame<A, bf16>) {
    TAUT_MMA(16, "f32.bf16.bf16.f32", "+f");
  } else if constexpr (kSame<A, e4m3fn>) {
    TAUT_MMA(32, "f32.e4m3.e4m3.f32", "+f");
  } else if constexpr (kSame<A, u8> && kSwapped) {
    TAUT_MMA(32, "s32.s8.u8.s32", "+r");
  } else if constexpr (kSame<A, u8>) {
    TAUT_MMA(32, "s32.u8.s8.s32", "+r");
  } else {
    TAUT_MMA(32, "s32.s8.s8.s32", "+r");
  }
#undef TAUT_MMA
#else
  static_assert(!kSwapped || !kSame<A, u8>);
  turing::mma<A>(d, a, b0, b1);
#endif
}

}  // namespace taut
