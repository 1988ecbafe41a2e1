// Weight-only skinny GEMM (W4A16, W8A16) with mma.sync, for up to 16 rows, as when a language model
// decodes, on any GPU: result[M, N] = epilogue(prologue(X)[M, K] * W[N, K]^T).
//
// A block takes a range of columns, and computes all its rows of X into shared memory. Each warp
// streams tiles of 16 columns through a ring of its own by cp.async, and fills that before the
// previous kernel has ended. At the memory's speed there is time for only a few instructions for
// each pair of weights. So the tensor cores multiply them unscaled, and a block's scale is applied
// to their sums.
#pragma once

#include "backends/cuda/device/thread_group.cuh"
#include "backends/cuda/families/weight_only/parameters.cuh"
#include "backends/cuda/families/weight_only/streaming_config.h"

namespace taut::weight_only {

/// streaming.cpp writes these members.
template <class P>
concept StreamingProblem = HasPackedWeights<P> &&
    requires(const P p, int i, typename P::Element* rows, OverflowCheck overflow) {
  P::kConfig, p.m();
  p.stage_rows(rows, i);  // from that row on; it waits for the previous kernel
  p.finish(i, i, i, {}, overflow);
};

template <class P>
class WarpStream {
  static constexpr StreamingConfig c = P::kConfig;
  static constexpr int kRowBytes = P::kK * P::kBits / 8, kUnitK = 128 / P::kBits;
  static constexpr int kLines = (kRowBytes + kLineBytes - 1) / kLineBytes;
  static constexpr int kStepsEachTile = (kLines + c.warps_k - 1) / c.warps_k;
  static constexpr int kRowTiles = (c.rows + 7) / 8;

 public:
  static constexpr int kPaddedK = kLines * 8 * kUnitK;
  using Parameters = ParameterTable<P, c.block_columns, kPaddedK, 8 * kUnitK>;

  TAUT_DEVICE WarpStream(const P& p, u8* memory, int first, int end)
      : p_(p),
        warp_(__shfl_sync(~0U, threadIdx.x / 32, 0)),
        ring_(memory + warp_ * c.stages * kStageBytes),
        table_(memory + c.table_offset()),
        block_first_(first),
        first_(first + warp_ / c.warps_k * kTileColumns),
        end_(end) {}

  /// Past the last step it commits an empty group, which keeps the count of those in flight.
  TAUT_DEVICE void start(u32 step) const {
    const int left = left_of(step), line = line_of(step), lane = threadIdx.x % 32;
    if (left < end_ && exists(line)) {
      const u32 to = shared_address(stage(step));
      const int byte = line * kLineBytes + lane % 8 * 16;
      const bool is_inside = kRowBytes % kLineBytes == 0 || byte < kRowBytes;
#pragma unroll
      for (int i = 0; i < kTileColumns; i += 4) {
        const int within = i + lane / 8;
        const typename P::Index column =
            P::kN % kTileColumns == 0 ? left + within : ::min(left + within, P::kN - 1);
        copy_async(to + swizzled(within, lane % 8),
                   p_.packed() + column * kRowBytes + (is_inside ? byte : 0), is_inside);
      }
    }
    commit_copies();
  }

  /// Multiplies the warp's next tile, and stores its sums as partials[row * pass_columns + column].
  TAUT_DEVICE void multiply_tile(const typename P::Element* rows, float* partials) {
    float sums[kRowTiles][4] = {};
#pragma unroll 1
    for (int i = 0; i < kStepsEachTile; ++i, ++step_) {
      wait_for_copies<c.stages - 1>();
      __syncwarp();
      if (exists(line_of(step_))) multiply_stage(rows, sums);
      __syncwarp();  // every lane has read the stage
      start(step_ + c.stages);
    }
#pragma unroll
    for (int i = 0; i < 4 * kRowTiles; ++i) {
      const int row = i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
      if (row < c.rows)
        partials[row * c.pass_columns() + threadIdx.x % 32 / 4 + i / 2 % 2 * 8] =
            sums[i / 4][i % 4];
    }
  }

  /// The first column of the next tile.
  TAUT_DEVICE int left() const { return left_of(step_); }
  TAUT_DEVICE int slice() const { return warp_ % c.warps_k; }

 private:
  TAUT_DEVICE int left_of(u32 step) const {
    return first_ + step / kStepsEachTile * c.warps_n * kTileColumns;
  }
  TAUT_DEVICE int line_of(u32 step) const { return step % kStepsEachTile * c.warps_k + slice(); }
  TAUT_DEVICE static bool exists(int line) { return kLines % c.warps_k == 0 || line < kLines; }
  TAUT_DEVICE u8* stage(u32 step) const { return ring_ + step % c.stages * kStageBytes; }
  /// Of one of a line's eight units of 16 bytes.
  TAUT_DEVICE static u32 swizzled(u32 column, u32 unit) {
    return column * kLineBytes + (unit ^ column % 8) * 16;
  }

  /// ldmatrix gives a thread one word of each unit, so an mma stays within one block of K.
  TAUT_DEVICE void multiply_stage(const typename P::Element* rows,
                                  float (&sums)[kRowTiles][4]) const {
    using Piece = typename Chunk<kUnitK / 2>::Type;
    constexpr int kUnitsEachBlock = 8 / Parameters::kStepBlocks, kPairs = kUnitK / 8;
    const int lane = threadIdx.x % 32, k = line_of(step_) * 8 * kUnitK;
    const auto words = each<4>([&](int i) {
      return load_matrices(shared_address(stage(step_)) + swizzled(lane % 16, 2 * i + lane / 16));
    });
    const auto column = [&](int half) { return left() + lane / 4 + 8 * half; };
    const auto scales = each<2>(
        [&](int h) { return Parameters::scales(table_, column(h) - block_first_, column(h), k); });
    const auto zeros = each<2>([&](int h) {
      return Parameters::zeros(p_, table_, column(h) - block_first_, column(h), k);
    });
#pragma unroll
    for (int block = 0; block < Parameters::kStepBlocks; ++block) {
      const Dequantizer<P, false> upper({}, zeros[0][block]), lower({}, zeros[1][block]);
      float unscaled[kRowTiles][4] = {};
#pragma unroll
      for (int unit = block * kUnitsEachBlock; unit < (block + 1) * kUnitsEachBlock; ++unit) {
        const auto w = each<2 * kPairs>([&](int i) {
          return (i % 2 == 0 ? upper : lower).pair(words[unit / 2][unit % 2 * 2 + i % 2], i / 2);
        });
#pragma unroll
        for (int tile = 0; tile < kRowTiles; ++tile) {
          // Each row has accumulators of its own, so one that was never staged does no harm.
          const auto piece = load_piece<Piece>(rows + (8 * tile + lane / 4) % c.rows * c.pitch + k +
                                               unit * kUnitK + lane % 4 * kUnitK / 4);
          Lanes<u32, kPairs> x;
          memcpy(&x, &piece, sizeof x);
#pragma unroll
          for (int i = 0; i < kPairs; i += 2)
            mma<typename P::Element>(unscaled[tile],
                                     {w[2 * i], w[2 * i + 1], w[2 * i + 2], w[2 * i + 3]}, x[i],
                                     x[i + 1]);
        }
      }
#pragma unroll
      for (int i = 0; i < 4 * kRowTiles; ++i) {
        if (c.rows == 1 && i % 2 == 1) continue;
        sums[i / 4][i % 4] += unscaled[i / 4][i % 4] * widen(scales[i / 2 % 2][block]);
      }
    }
  }

  const P& p_;
  u32 warp_;
  u8* ring_;
  const u8* table_;
  int block_first_, first_, end_;
  u32 step_ = 0;
};

/// Puts the staged rows in the order of the weights' pairs, and fills their last line with zeros.
template <class P>
TAUT_DEVICE void arrange_rows(typename P::Element* rows) {
  constexpr int kVectors = WarpStream<P>::kPaddedK / 8;
  if constexpr (P::kBits == 8 && 8 * kVectors == P::kK) return;
  __syncthreads();
#pragma unroll 4
  for (u32 i = threadIdx.x; i < P::kConfig.rows * kVectors; i += P::kThreads) {
    auto* vector = reinterpret_cast<uint4*>(rows + i / kVectors * P::kConfig.pitch) + i % kVectors;
    const auto x = in_order_of_pairs<P>(load_piece<uint4>(vector, i % kVectors < P::kK / 8));
    *vector = {x[0], x[1], x[2], x[3]};
  }
}

/// Blocks go through the columns first, and then through groups of rows.
template <StreamingProblem P>
TAUT_DEVICE void stream(const P& p) {
  using Index = typename P::Index;
  constexpr StreamingConfig c = P::kConfig;
  constexpr int kRanges = (P::kN + c.block_columns - 1) / c.block_columns;
  constexpr int kPassElements = c.pass_columns() * c.rows;
  extern __shared__ __align__(16) u8 memory[];
  auto* const rows = reinterpret_cast<typename P::Element*>(memory + c.rows_offset());
  auto* const partials = reinterpret_cast<float*>(memory + c.partials_offset());
  const int first = blockIdx.x % kRanges * c.block_columns;
  const int end = ::min(first + c.block_columns, P::kN);
  const Index top = Index(blockIdx.x / kRanges) * c.rows;

  WarpStream<P> weights(p, memory, first, end);
  WarpStream<P>::Parameters::template copy<P::kThreads>(p, memory + c.table_offset(), 0,
                                                        [&](int slot) { return first + slot; });
  commit_copies();
#pragma unroll 1
  for (int step = 0; step < c.stages; ++step) weights.start(step);
  p.stage_rows(rows - top * c.pitch, top);
  arrange_rows<P>(rows);
  wait_for_copies<c.stages>();  // the scales and zero points

  OverflowCheck overflow{p.fault};
#pragma unroll 1
  for (int pass = first; pass < end; pass += c.pass_columns()) {
    __syncthreads();  // the rows are staged, and the last pass's partial sums have been read
#pragma unroll 1
    while (weights.left() < ::min(pass + c.pass_columns(), end)) {
      weights.multiply_tile(rows,
                            partials + weights.slice() * kPassElements + weights.left() - pass);
    }
    __syncthreads();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < kPassElements; i += P::kThreads) {
      const int column = pass + i % c.pass_columns(), row = i / c.pass_columns();
      if (column >= end || top + row >= p.m()) continue;
      float total = 0;
#pragma unroll
      for (int slice = 0; slice < c.warps_k; ++slice) total += partials[slice * kPassElements + i];
      p.finish(0, top + row, column, {total}, overflow);
    }
  }
}

}  // namespace taut::weight_only
