// Direct depthwise convolution of a channels-last image or volume, with register tiling. A thread
// computes up to 8 channels of a patch of up to 32 pixels, so that each element that it loads
// serves many taps. Neighbouring threads take neighbouring channels. It uses no shared memory.
//
// A small filter is unrolled whole. A large one is a loop over its rows, and one in three
// dimensions a loop over its planes.
#pragma once

#include "backends/cuda/device/problem.cuh"

namespace taut {

/// depthwise.cpp writes these members.
template <class P>
concept DepthwiseProblem = KernelProblem<P> && HasWindow<P> &&
    requires(const P p, int i, OverflowCheck overflow) {
  P::kPatchHeight, P::kPatchWidth;
  // How far apart a patch's pixels are. At a dilation's distance they share their inputs.
  P::kPitchY, P::kPitchX;
  P::kUnrolledRows;  // of the filter, whose height they divide
  p.images(), p.channels(), p.patches_y(), p.patches_x();
  p.input(), p.weights();
  // The epilogue for kLanes channels of a pixel: (image, z, y, x, channel / kLanes, ...).
  p.finish(i, i, i, i, i, Lanes<typename P::Accumulator, P::kLanes>{}, overflow);
};

template <class P>
using PatchSums = Lanes<typename P::Accumulator, P::kLanes>[P::kPatchHeight][P::kPatchWidth];

/// Where a patch begins along one axis. With a pitch, that many patches interleave.
template <int kSize, int kPitch, class Index>
TAUT_DEVICE Index patch_start(Index patch) {
  const Index phase = take_digit(patch, Index(kPitch));
  return patch * kSize * kPitch + phase;
}

/// Adds kUnrolledRows rows of the filter, from `weights` on, times the pixels of `plane` from (top,
/// left) on. Both pointers are at the thread's channels.
template <class P, class Input, class Weight, class Index>
TAUT_DEVICE void add_filter_rows(const P& p, const Input* plane, const Weight* weights, Index top,
                                 Index left, PatchSums<P>& sums) {
  // These count in pitches.
  constexpr int kDilationY = P::kDilationY / P::kPitchY, kDilationX = P::kDilationX / P::kPitchX;
  constexpr int kSpanY =
      (P::kPatchHeight - 1) * P::kStrideY + (P::kUnrolledRows - 1) * kDilationY + 1;
  constexpr int kSpanX =
      (P::kPatchWidth - 1) * P::kStrideX + (P::kFilterWidth - 1) * kDilationX + 1;
#pragma unroll
  for (int dy = 0; dy < kSpanY; ++dy) {
    const Index y = top + dy * P::kPitchY;
    const bool row_inside = y >= 0 && y < p.height();
    const auto* line = plane + (y * p.width() + left) * p.channels();
    const auto pixels = each<kSpanX>([&](int i) {
      const int dx = i * P::kPitchX;
      const bool inside = row_inside && left + dx >= 0 && left + dx < p.width();
      return load<P::kLanes>(line + dx * p.channels(), inside);
    });
#pragma unroll
    for (int row = 0; row < P::kPatchHeight; ++row) {
      const int reach = dy - row * P::kStrideY;
      if (reach < 0 || reach % kDilationY != 0 || reach / kDilationY >= P::kUnrolledRows) continue;
#pragma unroll
      for (int tap = 0; tap < P::kFilterWidth; ++tap) {
        const auto weight =
            load<P::kLanes>(weights + (reach / kDilationY * P::kFilterWidth + tap) * p.channels());
#pragma unroll
        for (int x = 0; x < P::kPatchWidth; ++x) {
          const auto& pixel = pixels[x * P::kStrideX + tap * kDilationX];
          sums[row][x] = each<P::kLanes>([&](int i) -> typename P::Accumulator {
            return pixel[i] * weight[i] + sums[row][x][i];
          });
        }
      }
    }
  }
}

template <DepthwiseProblem P>
TAUT_DEVICE void depthwise(const P& p) {
  using Index = typename P::Index;
  Index rest = static_cast<Index>(p.direction.block()) * P::kThreads + threadIdx.x;
  const Index vector = take_digit(rest, p.channels() / P::kLanes);
  const Index first_x = patch_start<P::kPatchWidth, P::kPitchX>(take_digit(rest, p.patches_x()));
  const Index first_y = patch_start<P::kPatchHeight, P::kPitchY>(take_digit(rest, p.patches_y()));
  const Index result_z = take_digit(rest, p.result_depth());
  const Index image = rest;
  p.dependent_launch.wait();
  if (image >= p.images()) return;

  const Index top = first_y * P::kStrideY - p.pad_top();
  const Index left = first_x * P::kStrideX - p.pad_left();
  PatchSums<P> sums = {};
#pragma unroll 1
  for (int tap_z = 0; tap_z < P::kFilterDepth; ++tap_z) {
    const Index z = result_z * P::kStrideZ + tap_z * P::kDilationZ - p.pad_front();
    if (z < 0 || z >= p.depth()) continue;
    const auto* plane = p.input() +
                        (image * p.depth() + z) * p.height() * p.width() * p.channels() +
                        vector * P::kLanes;
#pragma unroll 1
    for (int tap_y = 0; tap_y < P::kFilterHeight; tap_y += P::kUnrolledRows) {
      const auto* weights = p.weights() + vector * P::kLanes +
                            (tap_z * P::kFilterHeight + tap_y) * P::kFilterWidth * p.channels();
      add_filter_rows(p, plane, weights, top + tap_y * P::kDilationY, left, sums);
    }
  }

  OverflowCheck overflow{p.fault};
#pragma unroll
  for (int row = 0; row < P::kPatchHeight; ++row) {
#pragma unroll
    for (int column = 0; column < P::kPatchWidth; ++column) {
      const Index y = first_y + row * P::kPitchY;
      const Index x = first_x + column * P::kPitchX;
      if (y < p.result_height() && x < p.result_width())
        p.finish(image, result_z, y, x, vector, sums[row][column], overflow);
    }
  }
}

}  // namespace taut
