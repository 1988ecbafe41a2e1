// What the host tells both tensor-core GEMM kernels. `GemmOperands::write` generates these members.
#pragma once

#include "backends/cuda/device/problem.cuh"

namespace taut {

template <class P>
concept GemmProblem = KernelProblem<P> && requires(const P p) {
  typename P::Element;
  typename P::Accumulator;
  p.m(), P::kN;
  P::kTaps, P::kChannels;  // K is their product, and a matmul has one tap
  P::kGroups;              // of a convolution
  P::kIsGated,             // see GemmOperands
      P::kIsBatch, p.batch();
  P::kConstantW;  // whether W may be read before the previous kernel has ended
  requires !P::kIsImage || HasWindow<P>;
};

/// A place in an image, or a distance.
struct Pixel {
  int z, y, x;
};

/// Where the window of a row of an implicit GEMM starts, which may be in the padding.
template <class Index>
struct WindowCorner : Pixel {
  Index image;
};

template <HasWindow P, class Index>
TAUT_DEVICE WindowCorner<Index> corner_of_window(const P& p, Index row) {
  const int x = take_digit<Index>(row, p.result_width()) * P::kStrideX - p.pad_left();
  const int y = take_digit<Index>(row, p.result_height()) * P::kStrideY - p.pad_top();
  const int z = take_digit<Index>(row, p.result_depth()) * P::kStrideZ - p.pad_front();
  return {{z, y, x}, row};
}

/// From the window's corner.
template <HasWindow P>
TAUT_DEVICE Pixel distance_of_tap(u32 tap) {
  const int x = tap % P::kFilterWidth;
  const int y = P::kHasDepth ? tap / P::kFilterWidth % P::kFilterHeight : tap / P::kFilterWidth;
  const int z = P::kHasDepth ? tap / P::kFilterWidth / P::kFilterHeight : 0;
  return {static_cast<int>(z * P::kDilationZ), static_cast<int>(y * P::kDilationY),
          static_cast<int>(x * P::kDilationX)};
}

}  // namespace taut
