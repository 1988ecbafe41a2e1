// Thin wrappers over mma.sync, ldmatrix and cp.async, which every GPU from Ampere on has.
// Shared memory is addressed by 32-bit offsets into its window.
#pragma once

#include "backends/cuda/device/prelude.cuh"

namespace taut {

TAUT_DEVICE u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

/// Starts a copy of 16 bytes, or of zeros unless `wanted`.
TAUT_DEVICE void copy_async(u32 to, const void* from, bool wanted) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(wanted ? 16 : 0)
               : "memory");
}

TAUT_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for this thread's copies, but for the newest kPending groups. Other threads' copies need a
/// barrier after it.
template <int kPending>
TAUT_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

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

TAUT_DEVICE u32 load_word(u32 address) {
  u32 word;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(word) : "r"(address) : "memory");
  return word;
}

/// Takes and gives a float's bits. Tensor cores would cut the digits off instead.
TAUT_DEVICE u32 round_to_tf32(u32 bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

/// d[16 x 8] += a[16 x K] * b[K x 8], where K is 32 bytes and f32 stands for tf32. d[2h + e] is row
/// lane / 4 + 8h, column 2 * (lane % 4) + e.
template <class Float>
TAUT_DEVICE void mma(float* d, const Lanes<u32, 4>& a, u32 b0, u32 b1) {
#define TAUT_MMA(K, TYPE)                                        \
  asm("mma.sync.aligned.m16n8k" #K ".row.col.f32." TYPE "." TYPE \
      ".f32 {%0, %1, %2, %3},"                                   \
      " {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"           \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kSame<Float, f16>) {
    TAUT_MMA(16, "f16");
  } else if constexpr (kSame<Float, bf16>) {
    TAUT_MMA(16, "bf16");
  } else {
    TAUT_MMA(8, "tf32");
  }
#undef TAUT_MMA
}

/// The same for `a` of any type. With integers, `b` is signed. 8-bit floats
/// need a GPU with fp8.
template <class A, class Accumulator>
TAUT_DEVICE void mma_of(Accumulator* d, const Lanes<u32, 4>& a, u32 b0, u32 b1) {
#define TAUT_MMA(TYPES, CONSTRAINT)                                            \
  asm("mma.sync.aligned.m16n8k32.row.col." TYPES                               \
      " {%0, %1, %2, %3},"                                                     \
      " {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                         \
      : CONSTRAINT(d[0]), CONSTRAINT(d[1]), CONSTRAINT(d[2]), CONSTRAINT(d[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kIsHalf<A>) {
    mma<A>(d, a, b0, b1);
  } else if constexpr (kSame<A, e4m3fn>) {
    TAUT_MMA("f32.e4m3.e4m3.f32", "+f");
  } else if constexpr (kSame<A, u8>) {
    TAUT_MMA("s32.u8.s8.s32", "+r");
  } else {
    TAUT_MMA("s32.s8.s8.s32", "+r");
  }
#undef TAUT_MMA
}

}  // namespace taut
