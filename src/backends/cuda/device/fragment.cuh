// Operands of mma.sync for a Problem that has the members Element and kIsTrueFloat32.
//
// Tensor cores take float32 as tf32. For true float32, each operand is split into a tf32 part and
// a remainder, and three products are added (3xTF32: Ootomo and Yokota, 2022, arXiv:2203.03341).
#pragma once

#include "backends/cuda/device/mma.cuh"

namespace taut {

/// The registers of an operand of `mma`. Only true float32 has remainders.
template <class P, int kCount>
struct Fragment {
  Lanes<u32, kCount> parts, remainders;

  TAUT_DEVICE static Fragment of(const Lanes<u32, kCount>& bits) {
    if constexpr (kIsHalf<typename P::Element>) {
      return {bits, {}};
    } else {
      const auto parts = each<kCount>([&](int i) { return round_to_tf32(bits[i]); });
      return {parts, each<kCount>([&](int i) {
                return __float_as_uint(__uint_as_float(bits[i]) - __uint_as_float(parts[i]));
              })};
    }
  }
};

/// d += a * b, where `b` starts at register `first`.
template <class P, int kCount>
TAUT_DEVICE void multiply_add(float* d, const Fragment<P, 4>& a, const Fragment<P, kCount>& b,
                              int first = 0) {
#if TAUT_HAS_AMPERE_MATH  // Turing rounds nothing
  if constexpr (P::kIsTrueFloat32) {
    mma<f32>(d, a.remainders, b.parts[first], b.parts[first + 1]);
    mma<f32>(d, a.parts, b.remainders[first], b.remainders[first + 1]);
  }
#endif
  mma<typename P::Element>(d, a.parts, b.parts[first], b.parts[first + 1]);
}

}  // namespace taut
