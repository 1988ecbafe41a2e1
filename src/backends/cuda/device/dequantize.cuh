// Dequantizes 4-bit and 8-bit weights in registers, into the left operand of mma.sync. K may be
// taken in any order, so each thread loads a chunk of 16 adjacent bytes of one column. Integers
// become floats by bit operations, as in Kim et al., 2022, arXiv:2211.10017.
#pragma once

#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/device/problem.cuh"

namespace taut {

/// What both weight-only kernels are told. weight_only.cpp writes these members.
template <class P>
concept WeightOnlyProblem = KernelProblem<P> && requires(const P p, int i) {
  typename P::Element;  // of the activations, X
  typename P::Packed;   // holds one or two weights
  p.m(), P::kN, P::kK;
  P::kBits;
  P::kBlock;  // the weights along K that share a scale and a zero point
  P::kHasIntegerZeros;
  p.scale(i), p.zero(i);                 // by the block's number
  p.a(i, i), p.packed();                 // addresses: of X by (matrix, row), and of W
  p.finish(i, i, i, Lanes<float, 1>{});  // the epilogue for (matrix, row, column)
};

template <class Half>
TAUT_DEVICE u32 multiply_add_pairs(u32 a, u32 b, u32 c) {
  if constexpr (kSame<Half, f16>) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  }
  return a;
}

template <class P>
struct WeightChunk {
  using Half = typename P::Element;
  using Packed = typename P::Packed;
  static constexpr int kLength = 128 / P::kBits;
  /// In the mantissa of this power of two, an integer counts in ones. So pairs of them become
  /// floats with no conversion instruction, if they fit there.
  static constexpr float kBase = kSame<Half, f16> ? 1024 : 128;
  static constexpr u32 kBaseBits = kSame<Half, f16> ? 0x64006400 : 0x43004300;
  static constexpr bool kIsPaired =
      P::kHasIntegerZeros && kIsByte<Packed> && (1 << P::kBits) <= kBase;

  uint4 packed;
  decltype(P{}.scale(0)) scale;
  decltype(P{}.zero(0)) zero;

  /// Past the end of K it gives the last chunk, which X must meet with zeros.
  TAUT_DEVICE static WeightChunk load(const P& p, typename P::Index column, int k) {
    constexpr int kBlocks = (P::kK + P::kBlock - 1) / P::kBlock;
    const int chunk = ::min(static_cast<u32>(k) / kLength, P::kK / kLength - 1);
    const int block = static_cast<u32>(chunk) * kLength / P::kBlock;
    return {__ldg(reinterpret_cast<const uint4*>(p.packed()) + chunk + column * (P::kK / kLength)),
            p.scale(column * kBlocks + block), p.zero(column * kBlocks + block)};
  }

  /// Eight weights, from weight 8 * part on.
  TAUT_DEVICE Lanes<u32, 4> dequantize(int part) const {
    const Lanes<u32, 4> words{packed.x, packed.y, packed.z, packed.w};
    const float factor = widen(scale);
    const float offset = fn::cast<f32>(widen(zero));
    const auto both = [](float x) { return pack<Half>(x, x); };
    return each<4>([&](int i) {
      if constexpr (kIsPaired) {
        // A float16 has room for the high half of a byte where it lies.
        const bool is_high = P::kBits == 4 && kSame<Half, f16> && i % 2 == 1;
        const float unit = is_high ? 1.0F / 16 : 1;
        u32 pair;
        if constexpr (P::kBits == 4) {
          asm("lop3.b32 %0, %1, %2, %3, 0xea;"
              : "=r"(pair)
              : "r"(words[part] >> 4 * (i - is_high)), "r"(is_high ? 0x00f000f0 : 0x000f000f),
                "r"(kBaseBits));
        } else {
          const u32 word = words[2 * part + i / 2] ^ (kSame<Packed, i8> ? 0x80808080 : 0);
          pair = __byte_perm(word, kBaseBits, i % 2 == 0 ? 0x5150 : 0x5352);
        }
        const float middle = kBase * unit + (kSame<Packed, i8> ? 128 : 0) + offset;
        const u32 steps = multiply_add_pairs<Half>(pair, both(unit), both(-middle));
        return multiply_add_pairs<Half>(steps, both(factor), 0x80008000);
      } else {
        const auto weight = [&](int j) {
          if constexpr (P::kBits == 4) {
            return (fn::cast<f32>(static_cast<u8>(words[part] >> 4 * j & 15)) - offset) * factor;
          } else {
            return (fn::cast<f32>(widen_all<Packed>(words[2 * part + j / 4])[j % 4]) - offset) *
                   factor;
          }
        };
        return pack<Half>(weight(2 * i), weight(2 * i + 1));
      }
    });
  }

  /// Eight elements of X, in the order of `dequantize`: a half byte is paired with the fourth after
  /// it.
  TAUT_DEVICE static Lanes<u32, 4> ordered(uint4 x) {
    if constexpr (!kIsPaired || P::kBits == 8) return {x.x, x.y, x.z, x.w};
    return {__byte_perm(x.x, x.z, 0x5410), __byte_perm(x.x, x.z, 0x7632),
            __byte_perm(x.y, x.w, 0x5410), __byte_perm(x.y, x.w, 0x7632)};
  }

  /// Adds eight products of each of two chunks: the upper and the lower half of the tensor cores'
  /// rows.
  TAUT_DEVICE static void multiply(float* accumulators, const Lanes<u32, 4>& upper,
                                   const Lanes<u32, 4>& lower, const Lanes<u32, 4>& x) {
    mma<Half>(accumulators, {upper[0], lower[0], upper[1], lower[1]}, x[0], x[1]);
    mma<Half>(accumulators, {upper[2], lower[2], upper[3], lower[3]}, x[2], x[3]);
  }
};

}  // namespace taut
