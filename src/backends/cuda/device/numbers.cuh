// The element types that NVRTC lacks, and the conversions between them.
#pragma once

#define TAUT_DEVICE __device__ __forceinline__

namespace taut {

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// Only stored: arithmetic on them is done in float.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
struct e4m3fn {
  u8 bits;
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;
template <class T>
constexpr bool kIsHalf = kSame<T, f16> || kSame<T, bf16>;
template <class T>
constexpr bool kIsFloat = kSame<T, f32> || kSame<T, f64>;
template <class T>
constexpr bool kIsByte = kSame<T, i8> || kSame<T, u8>;
template <class T>
constexpr bool kIsQuantized = kIsByte<T> || kSame<T, e4m3fn>;

TAUT_DEVICE float infinity() { return __int_as_float(0x7f800000); }

/// Two floats, rounded into one word with the first in its low half.
template <class Half>
TAUT_DEVICE u32 pack(float low, float high) {
  u32 word;
#if TAUT_HAS_AMPERE_MATH
  if constexpr (kSame<Half, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
#else
  if constexpr (kSame<Half, f16>) {
    asm("{ .reg .f16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, "
        "high}; }"
        : "=r"(word)
        : "f"(low), "f"(high));
  } else {
    const auto rounded = [](float x) {
      const u32 bits = __float_as_uint(x);
      return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    };
    word = rounded(low) | rounded(high) << 16;
  }
#endif
  return word;
}

template <class Half>
TAUT_DEVICE float2 unpack(u32 word) {
  float2 pair;
  if constexpr (kSame<Half, f16>) {
    asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, "
        "high; }"
        : "=f"(pair.x), "=f"(pair.y)
        : "r"(word));
  } else {
    pair = {__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000U)};
  }
  return pair;
}

/// For GPUs without fp8. It rounds as the conversion instruction does.
TAUT_DEVICE u32 to_float8_emulated(float value) {
  const float magnitude = fminf(fabsf(value), 448);
  const u32 bits = __float_as_uint(magnitude);
  const u32 quantized = magnitude < 0x1p-6F
                            ? __float_as_uint(magnitude + 0x1p14F) & 0xf
                            : (bits - 0x3c000000 + 0x7ffff + (bits >> 20 & 1)) >> 20;
  return value != value ? 0x7f : quantized | (__float_as_uint(value) >> 24 & 0x80);
}

TAUT_DEVICE float from_float8_emulated(u32 quantized) {
  const u32 half = (quantized & 0x7f) == 0x7f ? 0x7e00 : (quantized & 0x7f) << 7;
  return 256 * unpack<f16>(half | (quantized & 0x80) << 8).x;
}

/// Two floats, rounded and saturated to 8-bit values, with the first in the low byte.
template <class Quantized>
TAUT_DEVICE u16 pack_quantized(float low, float high) {
  u32 word;
  // The assembler makes one instruction of the three.
#define TAUT_PACK(TYPE)                                                                    \
  asm("{ .reg .s32 a, b; cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2; cvt.pack.sat." TYPE \
      ".s32.b32 %0, b, a, 0; }"                                                            \
      : "=r"(word)                                                                         \
      : "f"(low), "f"(high))
  if constexpr (kSame<Quantized, i8>) {
    TAUT_PACK("s8");
  } else if constexpr (kSame<Quantized, u8>) {
    TAUT_PACK("u8");
  } else {
#if TAUT_HAS_FP8
    u16 pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    word = pair;
#else
    word = to_float8_emulated(low) | to_float8_emulated(high) << 8;
#endif
  }
#undef TAUT_PACK
  return word;
}

TAUT_DEVICE float2 unpack_float8(u16 pair) {
#if TAUT_HAS_FP8
  u32 halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
  return unpack<f16>(halves);
#else
  return {from_float8_emulated(pair & 0xff), from_float8_emulated(pair >> 8)};
#endif
}

/// In one instruction, which extends it to 32 bits too.
template <class Byte>
TAUT_DEVICE Byte byte_of(u32 word, int position) {
  constexpr bool kIsSigned = kSame<Byte, i8>;
  int byte;
  asm("prmt.b32 %0, %1, 0, %2;"
      : "=r"(byte)
      : "r"(word), "r"(kIsSigned ? 0x8880 + 0x1111 * position : 0x4440 + position));
  __builtin_assume(byte >= (kIsSigned ? -128 : 0) && byte < (kIsSigned ? 128 : 256));
  return byte;
}

/// A stored element as registers hold it.
template <class T>
TAUT_DEVICE auto widen(T stored) {
  if constexpr (kIsHalf<T>) {
    return unpack<T>(stored.bits).x;
  } else if constexpr (kSame<T, e4m3fn>) {
    return unpack_float8(stored.bits).x;
  } else {
    return stored;
  }
}

template <class T>
using ComputeType = decltype(widen(T{}));

/// A float that becomes a quantized value is rounded and saturated.
template <class T, class Value>
TAUT_DEVICE T narrow(Value value) {
  if constexpr (kIsHalf<T>) {
    return {static_cast<u16>(pack<T>(value, 0))};
  } else if constexpr (kSame<T, e4m3fn>) {
    return {static_cast<u8>(pack_quantized<T>(value, 0))};
  } else if constexpr (kIsByte<T> && kSame<Value, f32>) {
    int quantized;
    if constexpr (kSame<T, i8>) {
      asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(quantized) : "f"(value));
    } else {
      asm("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(quantized) : "f"(value));
    }
    return quantized;
  } else {
    return value;
  }
}

}  // namespace taut
