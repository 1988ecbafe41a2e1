// Thin wrappers over wgmma, Hopper's asynchronous matmul for a warpgroup of four warps.
#pragma once

#include "backends/cuda/device/prelude.cuh"

namespace taut {

/// Describes K-major rows of 128 or 64 bytes in the swizzle of that width. Each run of eight rows
/// starts kRunBytes after the one before. Adding 32 bytes to the address steps along K.
template <int kRowBytes = 128, int kRunBytes = 8 * kRowBytes>
TAUT_DEVICE u64 matrix_descriptor(u32 address) {
  constexpr u64 kSwizzle = u64{128 / kRowBytes} << 62;
  constexpr u64 kEightRowStride = u64{kRunBytes >> 4} << 32;
  return kSwizzle | kEightRowStride | ((address & 0x3ffff) >> 4);
}

/// The same for a transposed operand: blocks of 64 rows of K, each 64 elements wide. Adding 16 rows
/// to the address steps along K.
TAUT_DEVICE u64 transposed_descriptor(u32 address) {
  constexpr u64 kBlockStride = u64{64 * 128 >> 4} << 16;
  return matrix_descriptor(address) | kBlockStride;
}

/// Describes K-major core matrices, of 8 rows of 16 bytes, one after another. The second half of K
/// lies `half_bytes` after the first.
TAUT_DEVICE u64 unswizzled_descriptor(u32 address, u32 half_bytes) {
  constexpr u64 kEightRowStride = u64{128 >> 4} << 32;
  return (kEightRowStride | (address & 0x3ffff) >> 4) + (half_bytes >> 4 << 16);
}

TAUT_DEVICE u64 advance_descriptor(u64 descriptor, u32 bytes) { return descriptor + (bytes >> 4); }

TAUT_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TAUT_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
TAUT_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// The compiler does not know that `wgmma_wait` is what makes the accumulators valid. Calling this
/// after the wait keeps their uses from moving above it.
template <int kCount>
TAUT_DEVICE void pin_registers(float (&d)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(d[i])::"memory");
}

template <class Integer, int kCount>
TAUT_DEVICE void pin_registers(Integer (&d)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(d[i])::"memory");
}

/// For accumulators that the first wgmma of a loop overwrites. If they are undefined until then,
/// ptxas 12.8 waits for each wgmma before it issues the next.
template <class Accumulator, int kCount>
TAUT_DEVICE void define_accumulators(Accumulator (&d)[kCount]) {
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 9
#pragma unroll
  for (int i = 0; i < kCount; ++i) d[i] = 0;
  pin_registers(d);
#endif
}

// wgmma<Element>(d, a, b, accumulate): d[64 x N] = a[64 x K] * b[N x K]^T (+ d), where K is 32
// bytes and f32 stands for tf32. With integers, b is signed. A thread has N / 2 accumulators: d[4j
// + 2h + e] is row 16 * warp + lane / 4 + 8h, column 8j + 2 * (lane % 4) + e. Only 16-bit operands
// can be transposed.
//
// wgmma<Half>(d, a, b) adds to d, with `a` in registers as `mma` takes it. Those must keep their
// values until it has finished. In a loop they must be made anew each time: ptxas 12.9 and 13.0 may
// overwrite such an operand that a later iteration reads again.
//
// wgmma_sparse<Element, kSelector>(d, a, b, metadata) adds to d, for a K of 64 bytes of which `a`
// holds half. With 16 bits, only threads 2 * kSelector and the next of each four give metadata.
// With integers, it is `a` that is signed.
// clang-format off
#define TAUT_R8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define TAUT_R12 TAUT_R8 ",%8,%9,%10,%11"
#define TAUT_R16 TAUT_R12 ",%12,%13,%14,%15"
#define TAUT_R24 TAUT_R16 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define TAUT_R32 TAUT_R24 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define TAUT_R40 TAUT_R32 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define TAUT_R48 TAUT_R40 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define TAUT_R56 TAUT_R48 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define TAUT_R64 TAUT_R56 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define TAUT_R72 TAUT_R64 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define TAUT_R80 TAUT_R72 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define TAUT_R96 TAUT_R80 ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define TAUT_R112 TAUT_R96 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"
#define TAUT_R128 TAUT_R112 ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#if TAUT_INTEGER_ACCUMULATORS
#define TAUT_ACCUMULATOR "+r"
#else
#define TAUT_ACCUMULATOR "+f"
#endif
#define TAUT_D4(i) TAUT_ACCUMULATOR(d[i]), TAUT_ACCUMULATOR(d[i + 1]), TAUT_ACCUMULATOR(d[i + 2]), TAUT_ACCUMULATOR(d[i + 3])
#define TAUT_D8(i) TAUT_D4(i), TAUT_D4(i + 4)
#define TAUT_D16(i) TAUT_D8(i), TAUT_D8(i + 8)
#define TAUT_D32(i) TAUT_D16(i), TAUT_D16(i + 16)
#define TAUT_D64(i) TAUT_D32(i), TAUT_D32(i + 32)
#define TAUT_WGMMA_OF(KIND, TAIL, N, A, B, FLAG, ...)                                          \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #FLAG ", 0;"                                 \
               "wgmma.mma_async.sync.aligned.m64n" #N KIND                                     \
               " {" TAUT_R##A "}, %" #A ", %" #B ", p" TAIL "; }"                              \
               : __VA_ARGS__ : "l"(a), "l"(b), "r"(int{accumulate}), "n"(int{kTransposedA}),   \
                 "n"(int{kTransposedB}))
#define TAUT_WGMMA_REGISTERS(TYPES, N, A, B, C, D, E, ...)                                     \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." TYPES " {" TAUT_R##A "}, {%"  \
               #A ",%" #B ",%" #C ",%" #D "}, %" #E ", 1, 1, 1, 0;"                            \
               : __VA_ARGS__ : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
#define TAUT_WGMMA_SPARSE(KIND, TAIL, N, A, B, C, D, ...)                                      \
  asm volatile("wgmma.mma_async.sp.sync.aligned.m64n" #N KIND " {" TAUT_R##A "}, %" #A ", %"   \
               #B ", %" #C ", %" #D ", 1" TAIL ";"                                             \
               : __VA_ARGS__ : "l"(a), "l"(b), "r"(metadata), "n"(kSelector))
// A to TB are the numbers of the operands that follow the accumulators.
#define TAUT_WGMMA(N, A, B, FLAG, TA, TB, ...)                                                 \
  template <class Element, bool kTransposedA = false, bool kTransposedB = false, class Accumulator>    \
  TAUT_DEVICE void wgmma(Accumulator (&d)[N / 2], u64 a, u64 b, bool accumulate) {                     \
    if constexpr (kSame<Element, f16>)                                                         \
      TAUT_WGMMA_OF("k16.f32.f16.f16", ",1,1,%" #TA ",%" #TB, N, A, B, FLAG, __VA_ARGS__);     \
    else if constexpr (kSame<Element, bf16>)                                                   \
      TAUT_WGMMA_OF("k16.f32.bf16.bf16", ",1,1,%" #TA ",%" #TB, N, A, B, FLAG, __VA_ARGS__);   \
    else if constexpr (kSame<Element, e4m3fn>)                                                 \
      TAUT_WGMMA_OF("k32.f32.e4m3.e4m3", ",1,1", N, A, B, FLAG, __VA_ARGS__);                  \
    else if constexpr (kSame<Element, i8>)                                                     \
      TAUT_WGMMA_OF("k32.s32.s8.s8", "", N, A, B, FLAG, __VA_ARGS__);                          \
    else if constexpr (kSame<Element, u8>)                                                     \
      TAUT_WGMMA_OF("k32.s32.u8.s8", "", N, A, B, FLAG, __VA_ARGS__);                          \
    else TAUT_WGMMA_OF("k8.f32.tf32.tf32", ",1,1", N, A, B, FLAG, __VA_ARGS__);                \
  }                                                                                            \
  template <class Half, class Accumulator>                                                     \
  TAUT_DEVICE void wgmma(Accumulator (&d)[N / 2], const Lanes<u32, 4>& a, u64 b) {             \
    if constexpr (kSame<Half, f16>)                                                            \
      TAUT_WGMMA_REGISTERS("f16.f16", N, A, B, FLAG, TA, TB, __VA_ARGS__);                     \
    else TAUT_WGMMA_REGISTERS("bf16.bf16", N, A, B, FLAG, TA, TB, __VA_ARGS__);                \
  }                                                                                            \
  template <class Element, int kSelector, class Accumulator>                                   \
  TAUT_DEVICE void wgmma_sparse(Accumulator (&d)[N / 2], u64 a, u64 b, u32 metadata) {         \
    if constexpr (kSame<Element, f16>)                                                         \
      TAUT_WGMMA_SPARSE("k32.f32.f16.f16", ",1,1,0,0", N, A, B, FLAG, TA, __VA_ARGS__);        \
    else if constexpr (kSame<Element, bf16>)                                                   \
      TAUT_WGMMA_SPARSE("k32.f32.bf16.bf16", ",1,1,0,0", N, A, B, FLAG, TA, __VA_ARGS__);      \
    else if constexpr (kSame<Element, e4m3fn>)                                                 \
      TAUT_WGMMA_SPARSE("k64.f32.e4m3.e4m3", ",1,1", N, A, B, FLAG, TA, __VA_ARGS__);          \
    else if constexpr (kSame<Element, i8>)                                                     \
      TAUT_WGMMA_SPARSE("k64.s32.s8.s8", "", N, A, B, FLAG, TA, __VA_ARGS__);                  \
    else TAUT_WGMMA_SPARSE("k64.s32.s8.u8", "", N, A, B, FLAG, TA, __VA_ARGS__);               \
  }
// Each takes time to parse, so a kernel names the one or two that it uses.
#if TAUT_WGMMA_N == 16 || TAUT_OTHER_WGMMA_N == 16
TAUT_WGMMA(16, 8, 9, 10, 11, 12, TAUT_D8(0))
#endif
#if TAUT_WGMMA_N == 24 || TAUT_OTHER_WGMMA_N == 24
TAUT_WGMMA(24, 12, 13, 14, 15, 16, TAUT_D8(0), TAUT_D4(8))
#endif
#if TAUT_WGMMA_N == 32 || TAUT_OTHER_WGMMA_N == 32
TAUT_WGMMA(32, 16, 17, 18, 19, 20, TAUT_D16(0))
#endif
#if TAUT_WGMMA_N == 48 || TAUT_OTHER_WGMMA_N == 48
TAUT_WGMMA(48, 24, 25, 26, 27, 28, TAUT_D16(0), TAUT_D8(16))
#endif
#if TAUT_WGMMA_N == 64 || TAUT_OTHER_WGMMA_N == 64
TAUT_WGMMA(64, 32, 33, 34, 35, 36, TAUT_D32(0))
#endif
#if TAUT_WGMMA_N == 80 || TAUT_OTHER_WGMMA_N == 80
TAUT_WGMMA(80, 40, 41, 42, 43, 44, TAUT_D32(0), TAUT_D8(32))
#endif
#if TAUT_WGMMA_N == 96 || TAUT_OTHER_WGMMA_N == 96
TAUT_WGMMA(96, 48, 49, 50, 51, 52, TAUT_D32(0), TAUT_D16(32))
#endif
#if TAUT_WGMMA_N == 112 || TAUT_OTHER_WGMMA_N == 112
TAUT_WGMMA(112, 56, 57, 58, 59, 60, TAUT_D32(0), TAUT_D16(32), TAUT_D8(48))
#endif
#if TAUT_WGMMA_N == 128 || TAUT_OTHER_WGMMA_N == 128
TAUT_WGMMA(128, 64, 65, 66, 67, 68, TAUT_D64(0))
#endif
#if TAUT_WGMMA_N == 144 || TAUT_OTHER_WGMMA_N == 144
TAUT_WGMMA(144, 72, 73, 74, 75, 76, TAUT_D64(0), TAUT_D8(64))
#endif
#if TAUT_WGMMA_N == 160 || TAUT_OTHER_WGMMA_N == 160
TAUT_WGMMA(160, 80, 81, 82, 83, 84, TAUT_D64(0), TAUT_D16(64))
#endif
#if TAUT_WGMMA_N == 192 || TAUT_OTHER_WGMMA_N == 192
TAUT_WGMMA(192, 96, 97, 98, 99, 100, TAUT_D64(0), TAUT_D32(64))
#endif
#if TAUT_WGMMA_N == 224 || TAUT_OTHER_WGMMA_N == 224
TAUT_WGMMA(224, 112, 113, 114, 115, 116, TAUT_D64(0), TAUT_D32(64), TAUT_D16(96))
#endif
#if TAUT_WGMMA_N == 256 || TAUT_OTHER_WGMMA_N == 256
TAUT_WGMMA(256, 128, 129, 130, 131, 132, TAUT_D64(0), TAUT_D64(64))
#endif

#define TAUT_WGMMA_RS(TYPE, N, REGISTERS, OPERANDS, ...)                                           \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." TYPE "." TYPE               \
               " {" REGISTERS "}, " OPERANDS ", 1, 1, 1, 1;"                                      \
               : __VA_ARGS__ : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
#define TAUT_WGMMA_RS_64(TYPE) TAUT_WGMMA_RS(TYPE, 64, TAUT_R32, "{%32,%33,%34,%35}, %36", TAUT_D32(0))
#define TAUT_WGMMA_RS_32(TYPE) TAUT_WGMMA_RS(TYPE, 32, TAUT_R16, "{%16,%17,%18,%19}, %20", TAUT_D16(0))

/// d[64 x N] += a[64 x 16] * b[16 x N], with `a` in registers as `mma` takes it, and `b` as 16
/// swizzled rows of 128 bytes.
template <class Half, int N, class Accumulator>
TAUT_DEVICE void wgmma_from_registers(Accumulator* d, const Lanes<u32, 4>& a, u64 b) {
  if constexpr (N == 64 && kSame<Half, f16>) TAUT_WGMMA_RS_64("f16");
  else if constexpr (N == 64) TAUT_WGMMA_RS_64("bf16");
  else if constexpr (kSame<Half, f16>) TAUT_WGMMA_RS_32("f16");
  else TAUT_WGMMA_RS_32("bf16");
}
// clang-format on

}  // namespace taut
