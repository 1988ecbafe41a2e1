// The scalar functions of ir/function.h, under the same names.
//
// With TAUT_FAST_ACTIVATIONS, which all plans but fp32 ones define, the activations use the
// hardware's approximate exponential, reciprocal and sine. They stay within about 1e-6 of the exact
// values.
#pragma once

#include "backends/cuda/device/prelude.cuh"

namespace taut::fn {

#ifdef TAUT_FAST_ACTIVATIONS
template <class T>
constexpr bool kFast = kSame<T, f32>;
#else
template <class T>
constexpr bool kFast = false;
#endif

constexpr float kLog2E = 1.4426950408889634F;

TAUT_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

TAUT_DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Integers overflow by wrapping, which C++ promises only for unsigned ones.
template <class T>
TAUT_DEVICE auto wrapping(T x) {
  if constexpr (kIsFloat<T>) {
    return x;
  } else if constexpr (sizeof(T) == 8) {
    return static_cast<u64>(x);
  } else {
    return static_cast<u32>(x);
  }
}

template <class T>
TAUT_DEVICE bool is_minus_one(T x) {
  return static_cast<T>(-1) < T{0} && x == static_cast<T>(-1);
}

template <class To, class From>
TAUT_DEVICE ComputeType<To> cast(From x) {
  if constexpr (kIsHalf<To> || kSame<To, e4m3fn>) {
    return widen(narrow<To>(static_cast<float>(x)));
  } else if constexpr (kSame<To, f32> && kSame<From, i8>) {
    // A plain cast would convert from 8 bits, which takes four times as long.
    return __int_as_float(0x4b400000 + x) - 0x1.8p23F;
  } else if constexpr (kSame<To, f32> && kSame<From, u8>) {
    float real;
    asm("cvt.rn.f32.s32 %0, %1;" : "=f"(real) : "r"(int{x}));
    return real;
  } else if constexpr (kIsFloat<From> && !kIsFloat<To> && !kSame<To, bool> && !kSame<To, u64>) {
    return x != x ? 0 : static_cast<To>(static_cast<i64>(x));
  } else {
    return static_cast<To>(x);
  }
}

template <class To, class From>
TAUT_DEVICE ComputeType<To> bitcast(ComputeType<From> x) {
  const From stored = narrow<From>(x);
  To result;
  memcpy(&result, &stored, sizeof result);
  return widen(result);
}

// clang-format off
template <class T> TAUT_DEVICE T negate(T x) { return -wrapping(x); }
template <class T> TAUT_DEVICE T abs(T x) { return x <= T{0} ? 0 - wrapping(x) : wrapping(x); }
template <class T> TAUT_DEVICE T sign(T x) { return x > T{0} ? T{1} : (x < T{0} ? static_cast<T>(-1) : x); }
template <class T> TAUT_DEVICE T floor(T x) { return ::floor(x); }
template <class T> TAUT_DEVICE T ceil(T x) { return ::ceil(x); }
template <class T> TAUT_DEVICE T round(T x) { return ::rint(x); }
template <class T> TAUT_DEVICE T sqrt(T x) { return ::sqrt(x); }
template <class T> TAUT_DEVICE T rsqrt(T x) { return ::rsqrt(x); }
template <class T> TAUT_DEVICE T exp(T x) { return ::exp(x); }
template <class T> TAUT_DEVICE T log(T x) { return ::log(x); }
template <class T> TAUT_DEVICE T tanh(T x) { return ::tanh(x); }
template <class T> TAUT_DEVICE T erf(T x) { return ::erf(x); }
template <class T> TAUT_DEVICE T asin(T x) { return ::asin(x); }
template <class T> TAUT_DEVICE T acos(T x) { return ::acos(x); }
template <class T> TAUT_DEVICE T atan(T x) { return ::atan(x); }
template <class T> TAUT_DEVICE T sinh(T x) { return ::sinh(x); }
template <class T> TAUT_DEVICE T cosh(T x) { return ::cosh(x); }
template <class T> TAUT_DEVICE T asinh(T x) { return ::asinh(x); }
template <class T> TAUT_DEVICE T acosh(T x) { return ::acosh(x); }
template <class T> TAUT_DEVICE T atanh(T x) { return ::atanh(x); }
template <class T> TAUT_DEVICE bool is_nan(T x) { return x != x; }
template <class T> TAUT_DEVICE T add(T a, T b) { return wrapping(a) + wrapping(b); }
template <class T> TAUT_DEVICE T subtract(T a, T b) { return wrapping(a) - wrapping(b); }
template <class T> TAUT_DEVICE T multiply(T a, T b) { return wrapping(a) * wrapping(b); }
template <class T> TAUT_DEVICE T min(T a, T b) { return a < b || a != a ? a : b; }
template <class T> TAUT_DEVICE T max(T a, T b) { return a > b || a != a ? a : b; }
template <class T> TAUT_DEVICE bool equal(T a, T b) { return a == b; }
template <class T> TAUT_DEVICE bool less(T a, T b) { return a < b; }
template <class T> TAUT_DEVICE bool less_equal(T a, T b) { return a <= b; }
template <class T> TAUT_DEVICE T bit_and(T a, T b) { return a & b; }
template <class T> TAUT_DEVICE T bit_or(T a, T b) { return a | b; }
template <class T> TAUT_DEVICE T bit_xor(T a, T b) { return a ^ b; }
template <class T> TAUT_DEVICE T select(bool condition, T a, T b) { return condition ? a : b; }
// clang-format on

#if TAUT_HAS_AMPERE_MATH
TAUT_DEVICE float min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

TAUT_DEVICE float max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#else
TAUT_DEVICE float min(float a, float b) { return a != a || b != b ? a + b : fminf(a, b); }
TAUT_DEVICE float max(float a, float b) { return a != a || b != b ? a + b : fmaxf(a, b); }
#endif

/// Less the nearest multiple of two pi, which is taken in three parts (Cody and Waite). The error
/// stays under 1e-6 up to 2^26, and beyond that far below the distance between two floats.
TAUT_DEVICE float reduce_angle(float x) {
  const float turns = rintf(x * 0x1.45f306p-3F);
  return fmaf(turns, 0x1.ee59dap-48F, fmaf(turns, 0x1.777a5cp-23F, fmaf(turns, -0x1.921fb6p2F, x)));
}

// The library's have a long branch for huge angles, which makes an epilogue slow, and slow to
// build.
template <class T>
TAUT_DEVICE T sin(T x) {
  if constexpr (kFast<T>) {
    const float angle = reduce_angle(x);
    // The hardware's error is absolute, so it would swamp a small result.
    return fabsf(angle) < 0x1p-4F ? angle * fmaf(angle * angle, -1.0F / 6, 1) : __sinf(angle);
  } else {
    return ::sin(x);
  }
}

template <class T>
TAUT_DEVICE T cos(T x) {
  if constexpr (kFast<T>) {
    return __cosf(reduce_angle(x));
  } else {
    return ::cos(x);
  }
}

template <class T>
TAUT_DEVICE T relu(T x) {
  return max(x, T{0});
}

template <class T>
TAUT_DEVICE T divide(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return a / b;
  } else {
    return b == 0 ? T{0} : (is_minus_one(b) ? negate(a) : static_cast<T>(a / b));
  }
}

template <class T>
TAUT_DEVICE T remainder(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return ::fmod(a, b);
  } else {
    return b == 0 || is_minus_one(b) ? 0 : a % b;
  }
}

template <class T>
TAUT_DEVICE T power(T base, T exponent) {
  if constexpr (kIsFloat<T>) {
    return ::pow(base, exponent);
  } else {
    if (exponent < T{0} && base != 1 && !is_minus_one(base)) return 0;
    u64 result = 1;
    for (u64 square = base, bits = exponent; bits != 0; bits >>= 1, square *= square) {
      if ((bits & 1) != 0) result *= square;
    }
    return static_cast<T>(result);
  }
}

template <class T>
TAUT_DEVICE T sigmoid(T x) {
  if constexpr (kFast<T>) {
    return fast_reciprocal(1 + fast_exp2(-kLog2E * x));
  } else {
    return 1 / (1 + exp(-x));
  }
}

template <class T>
TAUT_DEVICE T silu(T x) {
#if TAUT_SILU_BY_TANH
  // For kernels that the special function unit bounds: one operation of it, rather than two. On
  // Hopper the error is under 1e-5, and from -8 up under 2e-4 of the result.
  if constexpr (kFast<T>) {
    const float half = 0.5F * x;
    float tanh;
    asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(half));
    return fmaf(half, tanh, half);
  }
#endif
  return x * sigmoid(x);
}

template <class T>
TAUT_DEVICE T gelu(T x) {
  if constexpr (kFast<T>) {
    // max(x, 0) - |x| * Phi(-|x|), with a minimax fit of log2 Phi(-|x|): 9 instructions, where erff
    // takes too many to hide behind a matmul. The clamp is free, and makes 0 of infinity times 0.
    const float a = fabsf(x);
    const float p =
        (((-4.91612723e-4F * a + 7.22388876e-3F) * a - 5.22094605e-2F) * a - 0.459531798F) * a -
        1.15102274F;
    return relu(x) - __saturatef(a * fast_exp2(p * a - 1));
  } else {
    return static_cast<T>(0.5) * x * (1 + erf(x * static_cast<T>(0.7071067811865476)));
  }
}

template <class T>
TAUT_DEVICE T gelu_tanh(T x) {
  constexpr double kScale = 2 * 0.7978845608028654;  // (1 + tanh(u)) / 2 is sigmoid(2u)
  return x * sigmoid(x * (static_cast<T>(kScale) + static_cast<T>(kScale * 0.044715) * x * x));
}

}  // namespace taut::fn
