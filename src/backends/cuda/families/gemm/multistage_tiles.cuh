// How multistage_gemm.cuh moves an operand: from global memory into a stage, and from there into
// the registers of mma.sync.
#pragma once

#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/families/gemm/multistage_config.h"
#include "backends/cuda/families/gemm/rows.cuh"

namespace taut::multistage {

/// A stage's part of A or of W. In memory it is made of lines, which run along K or, if the
/// operand is transposed, across it. Each thread copies one 16-byte piece of some of the lines.
template <class P, bool kIsA>
class OperandTile {
  using Index = typename P::Index;
  using Element = typename P::Element;
  static constexpr Config c = P::kConfig;
  static constexpr bool kTransposed = kIsA ? P::kTransposedA : P::kTransposedW;
  static constexpr int kRows = kIsA ? c.tile_m : c.tile_n;
  static constexpr int kK = P::kTaps * P::kChannels, kStepK = c.row_bytes / sizeof(Element);
  static constexpr int kLines = kTransposed ? kStepK : kRows;
  static constexpr int kLineBytes = kTransposed ? kRows * sizeof(Element) : c.row_bytes;
  static constexpr int kLinesAtOnce = P::kThreads / (kLineBytes / 16);
  static constexpr int kCopies = (kLines + kLinesAtOnce - 1) / kLinesAtOnce;
  static_assert(P::kThreads % (kLineBytes / 16) == 0);

 public:
  /// Rows past the operand's end repeat its last one, since no result of theirs is stored.
  TAUT_DEVICE OperandTile(const P& p, u32 memory, Index matrix, Index first_row)
      : p_(p), memory_(memory + (kIsA ? 0 : c.tile_m * c.row_bytes)) {
    const Index last = (kIsA ? p.m() : P::kN) - 1;
    const auto line = [&](Index number) {
      if constexpr (kIsA) {
        return RowOfA<P>::at(p, matrix, number);
      } else {
        return RowOfA<P>{
            reinterpret_cast<const Element*>(p.w(matrix, number))};  // it may be signed
      }
    };
    if constexpr (kTransposed) {
      lines_[0] = line(0);
      pitch_ = line(1).first - line(0).first;
      lines_[0].first += fn::min<Index>(first_row + own_element(), last / 8 * 8);
    } else {
      lines_ =
          each<kCopies>([&](int i) { return line(fn::min<Index>(first_row + own_line(i), last)); });
    }
  }

  /// Starts to copy a step of K. Without cp.async, it gets only as far as registers.
  TAUT_DEVICE void start(int stage, u32 step) {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      if (!has_copy(i)) continue;
      const u32 k = step * kStepK + (kTransposed ? own_line(i) : own_element());
      const OperandPiece piece = kTransposed
                                     ? OperandPiece{lines_[0].first + Index(k) * pitch_, true}
                                 : kIsA ? lines_[i].piece(p_, k)
                                        : OperandPiece{lines_[i].first + k, true};
      const bool exists = piece.exists && (kK % kStepK == 0 || k < kK);
      if constexpr (kHasCpAsync) {
        copy_async(destination(stage, i), piece.address, exists);
      } else {
        held_[i] = load_piece<uint4>(piece.address, exists);
      }
    }
  }

  TAUT_DEVICE void finish(int stage) const {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      if (!kHasCpAsync && has_copy(i)) store_shared(destination(stage, i), held_[i]);
    }
  }

  /// 16 rows by the `slice`-th 32 bytes of K: the A of one mma, or the B of two.
  TAUT_DEVICE Lanes<u32, 4> fragment(int stage, int first_row, int slice) const {
    const int lane = threadIdx.x % 32;
    const int lower = kIsA ? lane / 8 % 2 : lane / 16, later = kIsA ? lane / 16 : lane / 8 % 2;
    const auto bits = load_matrices<kTransposed>(
        kTransposed ? address(stage, 16 * slice + 8 * later + lane % 8, first_row / 8 + lower)
                    : address(stage, first_row + 8 * lower + lane % 8, 2 * slice + later));
    return each<4>([&](int i) { return kSame<Element, f32> ? round_to_tf32(bits[i]) : bits[i]; });
  }

 private:
  TAUT_DEVICE static int own_line(int i) {
    return threadIdx.x / (kLineBytes / 16) + i * kLinesAtOnce;
  }
  TAUT_DEVICE static int own_piece() { return threadIdx.x % (kLineBytes / 16); }
  TAUT_DEVICE static int own_element() { return own_piece() * (16 / sizeof(Element)); }
  TAUT_DEVICE static bool has_copy(int i) {
    return (i + 1) * kLinesAtOnce <= kLines || own_line(i) < kLines;
  }

  /// The pieces are swizzled, so that those of eight lines cover all banks.
  TAUT_DEVICE u32 address(int stage, u32 line, u32 piece) const {
    const u32 swizzle = kLineBytes == 64 ? line / 2 % 4 : line % 8;
    return memory_ + stage * c.stage_bytes() + line * kLineBytes + (piece ^ swizzle) * 16;
  }

  /// An mma gives a thread two adjacent columns. Column 8q + 2j + e of W goes to line 8j + 2q + e,
  /// so that four of them give it eight.
  TAUT_DEVICE u32 destination(int stage, int i) const {
    const u32 line = own_line(i);
    const u32 moved = (line & ~30U) | (line & 6) << 2 | (line & 24) >> 2;
    return address(stage, kIsA || kTransposed ? line : moved, own_piece());
  }

  const P& p_;
  u32 memory_;
  Lanes<RowOfA<P>, kCopies> lines_;
  Index pitch_;
  Lanes<uint4, kCopies> held_;
};

}  // namespace taut::multistage
