// Dequantizes 4-bit and 8-bit weights in registers, into the left operand of mma.sync or wgmma.
// Integers become floats by bit operations, as in Kim et al., 2022, arXiv:2211.10017.
#pragma once

#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/device/problem.cuh"

namespace taut {

/// What a kernel is told of quantized weights. `write_packed_weights` generates these members.
template <class P>
concept HasPackedWeights = KernelProblem<P> && requires(const P p, int i) {
  typename P::Element;  // of the activations, X
  typename P::Packed;   // holds one or two weights
  typename P::Scale;
  typename P::Zero;
  P::kN, P::kK, P::kBits;
  P::kBlock;              // the weights along K that share a scale and a zero point
  p.scale(i), p.zero(i);  // by the block's number
  p.packed(), p.scales();
  requires !P::kHasZeros || requires { p.zeros(); };
};

template <class Half>
TAUT_DEVICE u32 multiply_add_pairs(u32 a, u32 b, u32 c) {
  if constexpr (kSame<Half, f16>) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
#if TAUT_HAS_AMPERE_MATH
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
#else
    const float2 x = unpack<Half>(a), y = unpack<Half>(b), z = unpack<Half>(c);
    a = pack<Half>(fmaf(x.x, y.x, z.x), fmaf(x.y, y.y, z.y));
#endif
  }
  return a;
}

/// Gives pairs of 16-bit floats for the weights of one block: value - zero point, times the scale
/// if kScales. Without it, a kernel scales its accumulators.
template <class P, bool kScales = true>
class Dequantizer {
  using Half = typename P::Element;
  using Packed = typename P::Packed;
  static constexpr bool kIsFloat16 = kSame<Half, f16>;
  /// In the mantissa of 1024 as a float16, or of 128 as a bfloat16, an integer counts in ones.
  static constexpr u32 kBase = kIsFloat16 ? 0x64006400 : 0x43004300;
  static constexpr u32 kMinusOne = kIsFloat16 ? 0xbc00bc00 : 0xbf80bf80;
  /// So pairs of integers that fit there become floats with no conversion instruction.
  static constexpr bool kIsPaired =
      kSame<typename P::Zero, u8> && kIsByte<Packed> && (kIsFloat16 || P::kBits == 4);
  /// In a float16 of 64, the high half of a byte counts in ones where it lies.
  static constexpr bool kLeavesHighHalves = kIsFloat16 && P::kBits == 4;
  static constexpr u32 kSignBits = kSame<Packed, i8> ? 0x00800080 : 0;

 public:
  Dequantizer() = default;
  TAUT_DEVICE Dequantizer(typename P::Scale scale, typename P::Zero zero)
      : factor_(kScales ? fn::cast<f32>(widen(scale)) : 1), offset_(fn::cast<f32>(widen(zero))) {
    if constexpr (kSame<typename P::Scale, Half>) {
      factors_ = in_both_halves(scale.bits);
    } else {
      factors_ = pack<Half>(factor_, factor_);
    }
    if constexpr (kIsPaired) {
      biases_ = kIsFloat16 ? zero * 0x10001U + (kBase + kSignBits)
                           : pack<Half>(128 + offset_, 128 + offset_);
    }
  }

  /// For one of several blocks, whose zero points share words.
  template <int kBlocks>
  TAUT_DEVICE Dequantizer(const Lanes<typename P::Scale, kBlocks>& scales,
                          const Lanes<typename P::Zero, kBlocks>& zeros, int block)
      : Dequantizer(scales[block], zeros[block]) {
    if constexpr (kIsPaired && kLeavesHighHalves && P::kHasZeros && kBlocks % 2 == 0) {
      Lanes<u32, (kBlocks + 3) / 4> words = {};
      memcpy(&words, &zeros, sizeof zeros);
      const u32 two = select_bytes(words[block / 4], kBase, block % 4 < 2 ? 0x5150 : 0x5352);
      biases_ = in_both_halves(bit_cast<Lanes<u16, 2>>(two)[block % 2]);
    }
  }

  /// The cheapest pairs of a word: its half bytes i and i + 4, or its bytes 2i and 2i + 1.
  TAUT_DEVICE u32 pair(u32 word, int i) const {
    if constexpr (!kIsPaired) {
      return P::kBits == 4 ? converted(word, i, i + 4) : converted(word, 2 * i, 2 * i + 1);
    } else if constexpr (P::kBits == 8) {
      const u32 bytes = word ^ (kSignBits | kSignBits << 8);
      return from_biased(__byte_perm(bytes, kBase, i == 0 ? 0x5150 : 0x5352), biases_);
    } else if (kLeavesHighHalves && i % 2 == 1) {
      return from_biased(mask_and_flip(word >> 4 * (i - 1), 0x00f000f0, 0x54005400),
                         lowered_biases(0x63806380));
    } else {
      return from_biased(mask_and_flip(word >> 4 * i, 0x000f000f, kBase), biases_);
    }
  }

  /// What `adjacent_pair` picks a thread's bytes by.
  TAUT_DEVICE static u32 selector_for(u32 quad) {
    if constexpr (P::kBits == 8) return 0x0100 + 0x0202 * quad;
    return (kIsPaired && kLeavesHighHalves ? 0 : 0x0400) + 0x0101 * quad;
  }

  /// Weights 8j + 2 * quad and the next, of 16 bytes. That is how the tensor cores divide K.
  TAUT_DEVICE u32 adjacent_pair(const Lanes<u32, 4>& words, int j, u32 selector) const {
    if constexpr (P::kBits == 8) {
      const u32 bytes = select_bytes(words[2 * j], words[2 * j + 1], selector);
      return kIsPaired ? from_biased(mask_and_flip(bytes, 0x00ff00ff, kBase + kSignBits), biases_)
                       : converted(bytes, 0, 2);
    } else if constexpr (kIsPaired && kLeavesHighHalves) {
      const u32 twice = select_bytes(words[j], 0, selector);
      return from_biased(mask_and_flip(twice, 0x00f0000f, 0x54006400), lowered_biases(0x63800000));
    } else {
      return pair(select_bytes(words[j], words[j] >> 4, selector), 0);
    }
  }

 private:
  TAUT_DEVICE static u32 mask_and_flip(u32 bits, u32 mask, u32 flipped) {
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(bits) : "r"(mask), "r"(flipped));
    return bits;
  }

  /// In this form it costs nothing: an instruction can read one half of a register twice.
  TAUT_DEVICE static u32 in_both_halves(u16 half) {
    u32 pair;
    asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(half));
    return pair;
  }

  /// Unlike __byte_perm, it does not mask a selector that is no constant.
  TAUT_DEVICE static u32 select_bytes(u32 low, u32 high, u32 selector) {
    asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(selector));
    return low;
  }

  /// `drops` has 960 in each half whose base is 64 rather than 1024.
  TAUT_DEVICE u32 lowered_biases(u32 drops) const {
    u32 lowered;
    asm("add.rn.f16x2 %0, %1, %2;" : "=r"(lowered) : "r"(biases_), "r"(drops | 0x80008000));
    return lowered;
  }

  /// The subtraction is exact.
  TAUT_DEVICE u32 from_biased(u32 biased, u32 biases) const {
    const u32 steps = multiply_add_pairs<Half>(biases, kMinusOne, biased);
    return kScales ? multiply_add_pairs<Half>(steps, factors_, 0x80008000) : steps;
  }

  TAUT_DEVICE u32 converted(u32 word, int first, int second) const {
    const auto weight = [&](int j) {
      if constexpr (P::kBits == 4) {
        return (fn::cast<f32>(static_cast<u8>(word >> 4 * j & 15)) - offset_) * factor_;
      } else {
        return (fn::cast<f32>(widen_all<Packed>(word)[j]) - offset_) * factor_;
      }
    };
    return pack<Half>(weight(first), weight(second));
  }

  float factor_, offset_;
  u32 factors_, biases_ = 0;  // in both halves
};

/// Eight elements of X, in the order of `Dequantizer::pair`.
template <class P>
TAUT_DEVICE Lanes<u32, 4> in_order_of_pairs(uint4 x) {
  if constexpr (P::kBits == 8) return {x.x, x.y, x.z, x.w};
  return {__byte_perm(x.x, x.z, 0x5410), __byte_perm(x.x, x.z, 0x7632),
          __byte_perm(x.y, x.w, 0x5410), __byte_perm(x.y, x.w, 0x7632)};
}

/// For mma.sync, K may be taken in any order. So a thread loads 16 adjacent bytes of one column.
template <class P>
struct WeightChunk {
  static constexpr int kLength = 128 / P::kBits;

  uint4 packed;
  typename P::Scale scale;
  typename P::Zero zero;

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
    const Dequantizer<P> block(scale, zero);
    return each<4>([&](int i) {
      return P::kBits == 4 ? block.pair(words[part], i)
                           : block.pair(words[2 * part + i / 2], i % 2);
    });
  }

  TAUT_DEVICE static Lanes<u32, 4> ordered(uint4 x) { return in_order_of_pairs<P>(x); }
};

}  // namespace taut
