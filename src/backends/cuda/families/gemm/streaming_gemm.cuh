// Skinny GEMM for up to 16 rows of 16-bit floats, as when a language model decodes, on any GPU from
// Ampere on: result[M, N] = epilogue(prologue(X)[M, K] * W[N, K]^T).
//
// It is bound by reading W. A block takes a range of columns, and streams them through a ring of
// stages by cp.async, 16 columns by 512 of K in a step. Its eight warps split K. A warp multiplies
// only what it has copied itself, so the ring needs no barrier of the block. The ring is filled
// before the previous kernel has ended. Each block computes all its rows of X into shared memory,
// with any norm or gate that leads to them.
#pragma once

#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/device/thread_group.cuh"
#include "backends/cuda/families/gemm/problem.cuh"
#include "backends/cuda/families/gemm/streaming_config.h"

namespace taut::streaming {

/// streaming_gemm.cpp writes these members.
template <class P>
concept StreamingProblem = GemmProblem<P> &&
    requires(const P p, int i, typename P::Element* rows, OverflowCheck overflow) {
  P::kConfig;
  p.w(i, i);  // the address of a column, by (matrix, column)
  p.stage_rows(rows,
               i);  // from that row on, into rows[row * pitch + k]; it waits for the last kernel
  p.finish(i, i, i, {}, overflow);
};

TAUT_DEVICE uint4 load_shared_piece(u32 address) {
  uint4 v;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(address)
               : "memory");
  return v;
}

/// A warp's share of the weights: in each step, a line of 128 bytes from each of 16 columns.
template <class P>
struct WeightRing {
  static constexpr Config c = P::kConfig;
  static constexpr int kStepsEachTile = (P::kChannels + kStepLength - 1) / kStepLength;

  const P& p;
  u32 base;
  int first_column, end_column, steps;

  TAUT_DEVICE WeightRing(const P& problem, u32 memory, int first, int end)
      : p(problem),
        base(memory + threadIdx.x / 32 * kStageBytes / kWarps),
        first_column(first),
        end_column(end),
        steps((end - first + kTileColumns - 1) / kTileColumns * kStepsEachTile) {}

  /// Of one of a line's eight units of 16 bytes.
  TAUT_DEVICE static int k_of(u32 step, int unit) {
    return step % kStepsEachTile * kStepLength + threadIdx.x / 32 * 64 + unit * 8;
  }
  /// Odd columns swap the halves of their lines, so that two columns' halves cover all banks.
  TAUT_DEVICE u32 slot(u32 step, int column, int unit) const {
    return base + step % c.stages * kStageBytes + column * 128 + (unit ^ column % 2 * 4) * 16;
  }

  /// Each instruction asks for whole lines. Past the last step it commits an empty group, which
  /// keeps the count of those in flight.
  TAUT_DEVICE void start(int step) const {
    const int unit = threadIdx.x % 8, k = k_of(step, unit);
#pragma unroll
    for (int i = 0; i < 4 && step < steps; ++i) {
      const int within = 4 * i + threadIdx.x % 32 / 8;
      const int column = first_column + u32(step) / kStepsEachTile * kTileColumns + within;
      const bool exists = column < end_column && k < P::kChannels;
      copy_async(slot(step, within, unit), p.w(0, exists ? column : 0) + (exists ? k : 0), exists);
    }
    commit_copies();
    if (step == ::max(steps, c.stages) && threadIdx.x == 0)
      p.dependent_launch.prefetch_weights(true);
  }
};

/// Multiplies one tile of columns, and stores this warp's sums as partials[column * rows + row].
/// The order of K within an mma is free, if X has the same.
template <class P>
TAUT_DEVICE void multiply_tile(const WeightRing<P>& ring, int tile, u32 rows, float* partials) {
  constexpr Config c = P::kConfig;
  constexpr int kRowTiles = (c.rows + 7) / 8, kSteps = WeightRing<P>::kStepsEachTile;
  const int line = threadIdx.x % 32 / 4, quad = threadIdx.x % 4;
  float sums[2][kRowTiles][4] = {};
#pragma unroll 2
  for (int step = tile * kSteps; step < (tile + 1) * kSteps; ++step) {
    wait_for_copies<c.stages - 1>();
    __syncwarp();
#pragma unroll
    for (int part = 0; part < 2; ++part) {
      const uint4 upper = load_shared_piece(ring.slot(step, line, 4 * part + quad));
      const uint4 lower = load_shared_piece(ring.slot(step, line + 8, 4 * part + quad));
      const int k = ring.k_of(step, 4 * part + quad);
#pragma unroll
      for (int i = 0; i < kRowTiles; ++i) {
        // Each row has accumulators of its own, so one that was never staged does no harm.
        const int row = (8 * i + line) % c.rows;
        const uint4 x =
            k < P::kChannels ? load_shared_piece(rows + 2 * (row * c.pitch + k)) : uint4{};
        mma<typename P::Element>(sums[part][i], {upper.x, lower.x, upper.y, lower.y}, x.x, x.y);
        mma<typename P::Element>(sums[part][i], {upper.z, lower.z, upper.w, lower.w}, x.z, x.w);
      }
    }
    __syncwarp();  // every lane has read the stage
    ring.start(step + c.stages);
  }
#pragma unroll
  for (int i = 0; i < 4 * kRowTiles; ++i) {
    const int row = i / 4 * 8 + 2 * quad + i % 2, column = line + i / 2 % 2 * 8;
    if (row < c.rows)
      partials[column * c.rows + row] = sums[0][i / 4][i % 4] + sums[1][i / 4][i % 4];
  }
}

/// Blocks go through the columns first, and then through groups of rows.
template <StreamingProblem P>
TAUT_DEVICE void run(const P& p) {
  using Index = typename P::Index;
  constexpr Config c = P::kConfig;
  constexpr int kRanges = (P::kN + c.block_columns - 1) / c.block_columns;
  constexpr int kPassColumns = kThreads / c.rows;  // each thread finishes one element of a pass
  extern __shared__ __align__(16) u8 memory[];
  auto* const rows = reinterpret_cast<typename P::Element*>(memory + c.rows_offset());
  auto* const partials = reinterpret_cast<float*>(memory + c.partials_offset());
  const int first = blockIdx.x % kRanges * c.block_columns;
  const int end = ::min(first + c.block_columns, P::kN);
  const Index top = Index(blockIdx.x / kRanges) * c.rows;

  const WeightRing<P> ring(p, shared_address(memory), first, end);
#pragma unroll
  for (int step = 0; step < c.stages; ++step) ring.start(step);
  p.stage_rows(rows - top * c.pitch, top);

  OverflowCheck overflow{p.fault};
#pragma unroll 1
  for (int pass = first; pass < end; pass += kPassColumns) {
    __syncthreads();  // the rows are staged, and the last pass's partial sums have been read
#pragma unroll 1
    for (int left = pass; left < ::min(pass + kPassColumns, end); left += kTileColumns) {
      multiply_tile(ring, (left - first) / kTileColumns, shared_address(rows),
                    partials + threadIdx.x / 32 * kThreads + (left - pass) * c.rows);
    }
    __syncthreads();
    const int column = threadIdx.x % kPassColumns, row = threadIdx.x / kPassColumns;
    if (pass + column >= end || top + row >= p.m()) continue;
    float total = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp)
      total += partials[warp * kThreads + column * c.rows + row];
    p.finish(0, top + row, pass + column, {total}, overflow);
  }
}

}  // namespace taut::streaming
