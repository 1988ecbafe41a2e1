// result[M, N] = epilogue(X[M, K] * W[N, K]^T), for few rows of 16-bit X and packed W, on any GPU
// from Ampere on. It is bound by reading W, which goes from memory to registers, is unpacked there,
// and is the tensor cores' left operand, so that X need fill only 8 rows. A block's warps share K.
// The order of a sum is free, so each thread takes a run of K that is 16 bytes of W.
//
// A Problem gives the types Element, Code and Index; kN, kK, kBits, kBlock, kHasWholeZeros,
// kThreads, kStrips of 16 columns, kBands of 8 rows, and the kDepth of a thread's loads; m();
// a(matrix, row) and codes(), as addresses; scale(i) and zero(i), by the block's number; and the
// epilogue, finish(matrix, row, column, sums), for one element.
#pragma once

#include "functions.cuh"
#include "mma.cuh"

namespace taut {

template <class Half>
TAUT_DEVICE u32 multiply_add_pairs(u32 a, u32 b, u32 c) {
  if constexpr (kSame<Half, f16>) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  }
  return a;
}

/// One column's run of K.
template <class P>
struct PackedRun {
  using Half = typename P::Element;
  static constexpr int kLength = 128 / P::kBits;
  /// Whether codes become weights by arithmetic on pairs, which pairs each with the fourth after
  /// it.
  static constexpr bool kIsPaired = P::kBits == 4 && P::kHasWholeZeros;

  uint4 codes;
  decltype(P{}.scale(0)) scale;
  decltype(P{}.zero(0)) zero;

  TAUT_DEVICE static PackedRun load(const P& p, int column, int k) {
    using Index = typename P::Index;
    constexpr int kBlocks = (P::kK + P::kBlock - 1) / P::kBlock;
    const u32 inside = ::min(k, P::kK - kLength);  // past the end, X is zero
    const Index block = Index(column) * kBlocks + inside / P::kBlock;
    const auto* run = p.codes() + (Index(column) * (P::kK / kLength) + inside / kLength) * 16;
    return {__ldg(reinterpret_cast<const uint4*>(run)), p.scale(block), p.zero(block)};
  }

  /// Eight weights, from weight 8 * part on.
  TAUT_DEVICE Lanes<u32, 4> weights(int part) const {
    const Lanes<u32, 4> words{codes.x, codes.y, codes.z, codes.w};
    const float factor = widen(scale);
    const float offset = fn::cast<f32>(widen(zero));
    if constexpr (kIsPaired) {
      // In the mantissa of this power of two, a code counts in ones.
      constexpr float kBase = kSame<Half, f16> ? 1024 : 128;
      constexpr u32 kBaseBits = kSame<Half, f16> ? 0x64006400 : 0x43004300;
      constexpr u32 kOnes = kSame<Half, f16> ? 0x3c003c00 : 0x3f803f80;
      const u32 shifts = pack<Half>(-kBase - offset, -kBase - offset);
      return each<4>([&](int i) {
        u32 pair;
        asm("lop3.b32 %0, %1, 0x000f000f, %2, 0xea;"
            : "=r"(pair)
            : "r"(words[part] >> 4 * i), "r"(kBaseBits));
        return multiply_add_pairs<Half>(multiply_add_pairs<Half>(pair, kOnes, shifts),
                                        pack<Half>(factor, factor), 0x80008000);
      });
    } else {
      const auto steps = each<8>([&](int i) {
        if constexpr (P::kBits == 4) {
          return fn::cast<f32>(static_cast<u8>(words[part] >> 4 * i & 15));
        } else {
          return fn::cast<f32>(widen_all<typename P::Code>(words[2 * part + i / 4])[i % 4]);
        }
      });
      return each<4>([&](int i) {
        return pack<Half>((steps[2 * i] - offset) * factor, (steps[2 * i + 1] - offset) * factor);
      });
    }
  }

  /// Eight elements of X, in the order of `weights`.
  TAUT_DEVICE static Lanes<u32, 4> ordered(uint4 x) {
    if constexpr (!kIsPaired) return {x.x, x.y, x.z, x.w};
    return {__byte_perm(x.x, x.z, 0x5410), __byte_perm(x.x, x.z, 0x7632),
            __byte_perm(x.y, x.w, 0x5410), __byte_perm(x.y, x.w, 0x7632)};
  }
};

template <class P>
TAUT_DEVICE void packed_matmul(const P& p) {
  using Index = typename P::Index;
  using Run = PackedRun<P>;
  constexpr int kWarps = P::kThreads / 32, kColumns = 16 * P::kStrips, kRows = 8 * P::kBands;
  constexpr int kStride = P::kThreads / 8 * Run::kLength;
  constexpr int kSteps = (P::kK + kStride - 1) / kStride;
  const int warp = threadIdx.x / 32, line = threadIdx.x % 32 / 4, quad = threadIdx.x % 4;
  const int first_k = (4 * warp + quad) * Run::kLength;
  Index rest = blockIdx.x;
  const Index top = take_digit<Index>(rest, (p.m() + kRows - 1) / kRows) * kRows;
  const int left = rest * kColumns;

  const auto fetch = [&](int step) {
    return each<2 * P::kStrips>([&](int i) {
      return Run::load(p, ::min(left + 8 * i + line, P::kN - 1), first_k + step * kStride);
    });
  };
  auto ring = each<P::kDepth>(fetch);
  p.link.wait();

  float sums[P::kStrips][P::kBands][4] = {};
#pragma unroll 1
  for (int lap = 0; lap < kSteps; lap += P::kDepth) {
#pragma unroll
    for (int slot = 0; slot < P::kDepth; ++slot) {
      const int step = lap + slot;
      if (kSteps % P::kDepth != 0 && step >= kSteps) break;
      const auto runs = ring[slot];
      if (step + P::kDepth < kSteps) ring[slot] = fetch(step + P::kDepth);
      const int k = first_k + step * kStride;
#pragma unroll
      for (int part = 0; part < Run::kLength / 8; ++part) {
        const auto w = each<2 * P::kStrips>([&](int i) { return runs[i].weights(part); });
#pragma unroll
        for (int band = 0; band < P::kBands; ++band) {
          // Rows past the edge repeat the last, and are not stored.
          const Index row = fn::min<Index>(top + 8 * band + line, p.m() - 1);
          const auto x = Run::ordered(
              load_piece<uint4>(p.a(0, row) + k + 8 * part, P::kK % kStride == 0 || k < P::kK));
#pragma unroll
          for (int i = 0; i < 2 * P::kStrips; ++i) {
            const auto &upper = w[i / 2 * 2], &lower = w[i / 2 * 2 + 1];
            const int j = i % 2 * 2;
            mma<typename P::Element>(sums[i / 2][band],
                                     {upper[j], lower[j], upper[j + 1], lower[j + 1]}, x[j],
                                     x[j + 1]);
          }
        }
      }
    }
  }

  __shared__ float partials[kWarps][kRows][kColumns];
#pragma unroll
  for (int i = 0; i < 4 * P::kStrips * P::kBands; ++i) {
    const int strip = i / 4 / P::kBands, band = i / 4 % P::kBands;
    partials[warp][8 * band + 2 * quad + i % 2][16 * strip + i / 2 % 2 * 8 + line] =
        sums[strip][band][i % 4];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kRows * kColumns; i += P::kThreads) {
    const int row = i / kColumns, column = i % kColumns;
    if (top + row >= p.m() || left + column >= P::kN) continue;
    float total = 0;
#pragma unroll
    for (int from = 0; from < kWarps; ++from) total += partials[from][row][column];
    p.finish(0, top + row, left + column, {total});
  }
}

}  // namespace taut
