// The Stockham autosort FFT in shared memory, with radices 2 to 5 (Govindaraju et al., 2008).
//
// A block takes kRows transforms. Each stage reads one of two buffers and writes the other, and
// multiplies the length of the finished transforms by its radix. A thread takes one butterfly at a
// time, and computes its twiddle factors.
#pragma once

#include "backends/cuda/device/problem.cuh"

namespace taut {

/// stockham_fft.cpp writes these members.
template <class P>
concept FftProblem = KernelProblem<P> && requires(const P p) {
  typename P::Element;
  typename P::Real;  // what it computes in
  P::kLength, P::kRows, P::kIsComplex, P::kIsInverse;
  p.rows(), p.bins();
  p.from(), p.to();  // addresses
};

template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real real, imaginary;

  TAUT_DEVICE Complex operator+(Complex other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  TAUT_DEVICE Complex operator*(Complex other) const {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
};

/// exp(-2 pi i * steps / period), for fewer steps than the period. It is exact on the axes.
template <class Real>
TAUT_DEVICE Complex<Real> root_of_unity(int steps, int period) {
  const int nearest = 2 * steps > period ? steps - period : steps;  // a small angle rounds less
  const Real half_turns = static_cast<Real>(-2 * nearest) / static_cast<Real>(period);
  Complex<Real> root;
  if constexpr (kSame<Real, f32>) {
    sincospif(half_turns, &root.imaginary, &root.real);
  } else {
    sincospi(half_turns, &root.imaginary, &root.real);
  }
  return root;
}

/// The stages that remain once the transforms have kDone elements. Returns the buffer of the
/// result.
template <class P, int kDone, class Real>
TAUT_DEVICE const Complex<Real>* fft_stages(Complex<Real>* from, Complex<Real>* to) {
  __syncthreads();
  if constexpr (kDone == P::kLength) {
    return from;
  } else {
    // With the even radices last, the middle bin of a real signal is exactly real.
    constexpr int kLeft = P::kLength / kDone;
    constexpr int kRadix = kLeft % 5 == 0 ? 5 : (kLeft % 3 == 0 ? 3 : (kLeft % 4 == 0 ? 4 : 2));
    constexpr int kButterflies = P::kLength / kRadix;
    const auto roots = each<kRadix>([](int i) { return root_of_unity<Real>(i, kRadix); });
    for (u32 number = threadIdx.x; number < P::kRows * kButterflies; number += P::kThreads) {
      const int row_start = number / kButterflies * P::kLength;
      const int butterfly = number % kButterflies;
      const int bin = number % kDone;
      const auto terms = each<kRadix>([&](int i) {
        const Complex<Real> x = from[row_start + butterfly + i * kButterflies];
        return i == 0 || kDone == 1 ? x : x * root_of_unity<Real>(i * bin, kDone * kRadix);
      });
#pragma unroll
      for (int k = 0; k < kRadix; ++k) {
        Complex<Real> total = terms[0];
#pragma unroll
        for (int i = 1; i < kRadix; ++i)
          total = total + (i * k % kRadix == 0 ? terms[i] : terms[i] * roots[i * k % kRadix]);
        to[row_start + (butterfly - bin) * kRadix + bin + k * kDone] = total;
      }
    }
    return fft_stages<P, kDone * kRadix>(to, from);
  }
}

/// The inverse is the conjugate of the transform of the conjugate, divided by the length.
template <FftProblem P>
TAUT_DEVICE void stockham_fft(const P& p) {
  using Index = typename P::Index;
  using Real = typename P::Real;
  using Element = typename P::Element;
  constexpr int kPoints = P::kRows * P::kLength;
  constexpr Real kSign = P::kIsInverse ? -1 : 1;
  constexpr Real kDivisor = P::kIsInverse ? P::kLength : 1;
  extern __shared__ __align__(16) u8 fft_memory[];
  auto* const buffers = reinterpret_cast<Complex<Real>*>(fft_memory);
  const Index first_row = static_cast<Index>(blockIdx.x) * P::kRows;
  const int rows = fn::min<Index>(P::kRows, p.rows() - first_row);
  p.dependent_launch.wait();
  for (int i = threadIdx.x; i < kPoints; i += P::kThreads) {
    Complex<Real> x{0, 0};
    if (i < rows * P::kLength) {
      const Element* const at = p.from() + (first_row * P::kLength + i) * (P::kIsComplex ? 2 : 1);
      x.real = widen(at[0]);
      if constexpr (P::kIsComplex) x.imaginary = kSign * widen(at[1]);
    }
    buffers[i] = x;
  }
  const Complex<Real>* const spectra = fft_stages<P, 1>(buffers, buffers + kPoints);
  for (Index i = threadIdx.x; i < rows * p.bins(); i += P::kThreads) {
    Index row = i;
    const Index bin = take_digit(row, p.bins());
    const Complex<Real> x = spectra[row * P::kLength + bin % P::kLength];
    Element* const at = p.to() + (first_row * p.bins() + i) * 2;
    at[0] = narrow<Element>(x.real / kDivisor);
    at[1] = narrow<Element>(kSign * x.imaginary / kDivisor);
  }
}

}  // namespace taut
