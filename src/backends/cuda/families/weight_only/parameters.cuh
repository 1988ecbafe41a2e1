// Brings scales and zero points to shared memory. Their rows are too oddly aligned for TMA, so
// cp.async copies them. A copy of a few bytes costs as much as one of a line, so they are copied
// for a long span of K at once.
#pragma once

#include "backends/cuda/device/dequantize.cuh"
#include "backends/cuda/families/weight_only/parameters_config.h"

namespace taut::weight_only {

/// Those of kColumns columns, for a span that starts at a multiple of kSpanK. They are read for
/// kStepK of K at a time. The scales come first.
template <class P, int kColumns, int kSpanK, int kStepK>
class ParameterTable {
  using Index = typename P::Index;
  static constexpr int kRowBlocks = (P::kK + P::kBlock - 1) / P::kBlock;
  static constexpr int kSpanBlocks = kRowBlocks == 1 ? 1 : (kSpanK + P::kBlock - 1) / P::kBlock;

 public:
  static constexpr int kStepBlocks = kRowBlocks == 1 ? 1 : (kStepK + P::kBlock - 1) / P::kBlock;

  /// Starts the copies for the span that holds `k`, by kThreads threads. `column_of` gives the
  /// column for each slot of the table.
  template <int kThreads, class ColumnOf>
  TAUT_DEVICE static void copy(const P& p, u8* table, u32 k, ColumnOf column_of) {
    const auto first_of = [&](int slot) { return first_block(column_of(slot), k); };
    copy_windows<kScales, kThreads>(shared_address(table), p.scales(), first_of);
    if constexpr (P::kHasZeros)
      copy_windows<kZeros, kThreads>(shared_address(table) + kZerosOffset, p.zeros(), first_of);
  }

  /// Of the step that starts at `k`.
  TAUT_DEVICE static auto scales(const u8* table, int slot, int column, u32 k) {
    return read<kScales, typename P::Scale>(table, slot, column, k);
  }

  TAUT_DEVICE static auto zeros(const P& p, const u8* table, int slot, int column, u32 k) {
    if constexpr (P::kHasZeros) {
      return read<kZeros, typename P::Zero>(table + kZerosOffset, slot, column, k);
    } else {
      return each<kStepBlocks>([&](int) { return p.zero(0); });
    }
  }

 private:
  static constexpr ParameterWindow kScales{sizeof(typename P::Scale), kRowBlocks, kSpanBlocks};
  static constexpr ParameterWindow kZeros{sizeof(typename P::Zero), kRowBlocks, kSpanBlocks};
  static constexpr int kZerosOffset = kColumns * kScales.pitch();

  /// Of a column's span. One past the edge repeats the last.
  TAUT_DEVICE static Index first_block(int column, u32 k) {
    return Index(::min(column, P::kN - 1)) * kRowBlocks +
           (kRowBlocks == 1 ? 0 : k / kSpanK * kSpanK / P::kBlock);
  }

  /// A window may reach into the next column, where X is 0. Past the buffer, it gets zeros.
  template <ParameterWindow w, int kThreads, class FirstOf>
  TAUT_DEVICE static void copy_windows(u32 to, const void* from, FirstOf first_of) {
    constexpr Index kEnd = Index{P::kN} * kRowBlocks * w.element_bytes;
    constexpr bool kStaysInside = w.alignment() >= 4 && kRowBlocks % kSpanBlocks == 0;
#pragma unroll 4
    for (u32 i = threadIdx.x % kThreads; i < kColumns * w.pieces(); i += kThreads) {
      const int slot = i / w.pieces(), within = i % w.pieces() * w.piece_bytes();
      const Index start = (first_of(slot) * w.element_bytes & -w.piece_bytes()) + within;
      const int bytes = kStaysInside
                            ? w.piece_bytes()
                            : fn::max<Index>(fn::min<Index>(kEnd - start, w.piece_bytes()), 0);
      const u8* const source = static_cast<const u8*>(from) + (bytes > 0 ? start : 0);
      if constexpr (w.piece_bytes() == 16) {
        copy_async(to + slot * w.pitch() + within, source, bytes > 0);
      } else {
        copy_part_async<w.piece_bytes()>(to + slot * w.pitch() + within, source, bytes);
      }
    }
  }

  template <ParameterWindow w, class T>
  TAUT_DEVICE static Lanes<T, kStepBlocks> read(const u8* windows, int slot, int column, u32 k) {
    constexpr int kBytes = kStepBlocks * sizeof(T);
    using Piece = typename Chunk<(kBytes < w.alignment() ? kBytes : w.alignment())>::Type;
    const int skew = w.alignment() < 4 ? first_block(column, k) * sizeof(T) & 3 : 0;
    const u8* const first = windows + slot * w.pitch() + skew +
                            (kSpanBlocks == 1 ? 0 : k % kSpanK / P::kBlock * sizeof(T));
    const auto pieces = each<kBytes / sizeof(Piece)>(
        [&](int i) { return load_piece<Piece>(first + i * sizeof(Piece)); });
    Lanes<T, kStepBlocks> values;
    memcpy(&values, &pieces, sizeof values);
    return values;
  }
};

}  // namespace taut::weight_only
