// The rows of a GEMM's left operand, for kernels whose threads work out their own addresses.
#pragma once

#include "backends/cuda/families/gemm/problem.cuh"

namespace taut {

/// 16 bytes of an operand. Where they do not exist they are zeros, and must not be read.
struct OperandPiece {
  const void* address;
  bool exists;
};

/// One row of A: of a matrix, or the pixels under one position of a filter.
template <class P>
struct RowOfA {
  using Index = typename P::Index;

  const typename P::Element* first;
  Pixel corner;

  TAUT_DEVICE static RowOfA at(const P& p, Index matrix, Index row) {
    if constexpr (P::kIsImage) {
      const auto at = corner_of_window(p, row);
      const Index pixel = ((at.image * p.depth() + at.z) * p.height() + at.y) * p.width() + at.x;
      return {p.input() + (pixel * P::kGroups + matrix) * P::kChannels, at};
    } else {
      return {p.a(matrix, row)};
    }
  }

  TAUT_DEVICE OperandPiece piece(const P& p, u32 k) const {
    if constexpr (P::kIsImage) {
      const Pixel tap = distance_of_tap<P>(k / P::kChannels);
      const bool inside = static_cast<u32>(corner.x + tap.x) < p.width() &&
                          static_cast<u32>(corner.y + tap.y) < p.height() &&
                          (!P::kHasDepth || static_cast<u32>(corner.z + tap.z) < p.depth());
      const Index pixels = (tap.z * p.height() + tap.y) * p.width() + tap.x;
      return {first + (pixels * (P::kGroups * P::kChannels) + k % P::kChannels), inside};
    } else {
      return {first + k, true};
    }
  }
};

}  // namespace taut
