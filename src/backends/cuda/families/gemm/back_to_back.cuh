// Back-to-back GEMM for Hopper, on 16-bit operands: second(first(A * W1^T) * W2^T), where K and the
// result are narrow and the intermediate is wide, as in an MLP or between two bottleneck blocks.
//
// Blocks are persistent. Each warpgroup keeps 64 rows of the result in registers, and
// walks along the intermediate in chunks of 64 columns: one wgmma makes a chunk, the first epilogue
// rounds it in place, and a second wgmma takes it from there. They take turns, so that one's
// epilogue overlaps the others' wgmmas. The weights stay in shared memory if they fit, and
// otherwise pass through a ring. There is no producer warp, since its registers are needed.
#pragma once

#include "backends/cuda/families/gemm/back_to_back_config.h"
#include "backends/cuda/families/gemm/multistage_output.cuh"
#include "backends/cuda/families/gemm/wgmma_output.cuh"

namespace taut::back_to_back {

struct TensorMaps {
  gemm::TensorMaps first;
  TensorMap second_w;
};

/// back_to_back.cpp writes these members.
template <class First, class Second>
concept BackToBackProblem =
    GemmProblem<First> && gemm::HasEpilogue<First> && gemm::HasEpilogue<Second> && requires {
  First::kWhole;            // the `Config`, whose parts are the two kConfigs
  First::kComputesMoments;  // of A's rows, for `row_values`
  First::kChecksRows;       // for infinities
};

template <Config c>
struct SharedMemory {
  u32 base;

  TAUT_DEVICE u32 first_w(int stage) const { return base + stage * c.stage_bytes(); }
  TAUT_DEVICE u32 second_w(int stage) const { return first_w(stage) + c.first_weight_bytes(); }
  TAUT_DEVICE u32 rows(int consumer) const { return first_w(c.stages) + consumer * c.rows_bytes(); }
  TAUT_DEVICE u32 slot(int warp, int i) const {
    return rows(c.consumers) + (warp * c.slots + i) * c.first().slot_bytes();
  }

  TAUT_DEVICE u32 barrier(int i) const { return base + c.barrier_offset() + 8 * i; }
  TAUT_DEVICE u32 empty(int stage) const { return barrier(stage); }
  TAUT_DEVICE u32 turn(int consumer) const { return barrier(c.stages + consumer); }
  TAUT_DEVICE u32 full(int stage) const { return barrier(c.stages + c.consumers + stage); }
  TAUT_DEVICE u32 rows_full(int consumer) const { return full(c.stages + consumer); }
  TAUT_DEVICE u32 slot_full(int warp, int i) const {
    return rows_full(c.consumers + warp * c.slots + i);
  }
};

/// The block's chunks in order, as tiles of the first matmul.
template <Config c>
struct Chunks {
  static constexpr bool kHasOneColumn = c.chunks() == 1;

  int tiles, rounds, end;
  Direction direction;

  TAUT_DEVICE Chunks(int m, Direction direction)
      : tiles((m + c.tile_m() - 1) / c.tile_m()),
        rounds((tiles - blockIdx.x + gridDim.x - 1) / gridDim.x),
        end(rounds * c.chunks()),
        direction(direction) {}

  TAUT_DEVICE int top(int round) const {
    return direction.piece(round * gridDim.x + blockIdx.x, tiles) * c.tile_m();
  }
  TAUT_DEVICE gemm::Tile tile(u32 index) const {
    return {top(index / c.chunks()), static_cast<int>(index % c.chunks() * kChunk), 0};
  }
};

/// One thread calls it.
template <Config c>
TAUT_DEVICE void load_weights(const TensorMaps& maps, SharedMemory<c> shared, int stage,
                              int chunk) {
  barrier_expect(shared.full(stage), c.stage_bytes());
#pragma unroll
  for (int block = 0; block < c.k_blocks(); ++block) {
    tma_load(shared.first_w(stage) + block * kChunk * 128, shared.full(stage), maps.first.w,
             64 * block, chunk * kChunk, 0);
  }
  tma_load(shared.second_w(stage), shared.full(stage), maps.second_w, chunk * kChunk, 0, 0, 0, 0);
}

/// A warpgroup's 64 rows of A.
template <Config c>
struct GroupRows {
  static constexpr int kBlockBytes = 64 * 128;

  const TensorMap& map;
  u32 memory, barrier;
  int warp;

  /// The whole warpgroup calls it, when it has finished with the rows before.
  TAUT_DEVICE void fetch(int row) const {
    fence_async_proxy();
    sync_threads<128>(1 + warp / 4);
    if (warp % 4 != 0 || !elect_one()) return;
    barrier_expect(barrier, c.rows_bytes());
#pragma unroll
    for (int block = 0; block < c.k_blocks(); ++block)
      tma_load(memory + block * kBlockBytes, barrier, map, 64 * block, row, 0);
  }

  TAUT_DEVICE void prefetch(int row) const {
    if (warp % 4 != 0 || !elect_one()) return;
#pragma unroll
    for (int block = 0; block < c.k_blocks(); ++block) tma_prefetch_to_l2(map, 64 * block, row, 0);
  }

  TAUT_DEVICE u64 descriptor(int step) const {
    return advance_descriptor(matrix_descriptor(memory), step / 4 * kBlockBytes + step % 4 * 32);
  }

  /// Of the thread's two rows. With kChecks, it looks for infinities too.
  template <class Half, bool kChecks>
  TAUT_DEVICE Lanes<gemm::Moments, 2> moments(OverflowCheck& overflow) const {
    const int lane = threadIdx.x % 32;
    Lanes<gemm::Moments, 2> totals = {};
#pragma unroll
    for (int step = 0; step < c.k_steps(); ++step) {
      const int unit = (step % 4 * 2 + lane / 16) ^ lane % 8;
      const auto pairs = load_matrices(memory + step / 4 * kBlockBytes +
                                       (warp % 4 * 16 + lane % 16) * 128 + unit * 16);
      if constexpr (kChecks) overflow.add_rounded(pairs);
      const auto values = widen_all<Half>(pairs);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        gemm::Moments& total = totals[i / 2 % 2];
        total = {total[0] + values[i], fmaf(values[i], values[i], total[1])};
      }
    }
    return {gemm::add_across_row(totals[0]), gemm::add_across_row(totals[1])};
  }
};

using ChunkPairs = Lanes<u32, kChunk / 4>;

/// The first epilogue where nothing else reads the intermediate.
template <class P>
struct KeptOutput {
  const P& p;
  Lanes<gemm::VectorBits<P>, kChunk / 8> vectors = {};

  TAUT_DEVICE void start(gemm::Tile /*tile*/) {}
  TAUT_DEVICE void begin_tile(gemm::Tile tile) {
    vectors = gemm::load_vectors<kChunk / 8>(p, tile, 0);
  }
  TAUT_DEVICE void end() {}

  TAUT_DEVICE ChunkPairs finish(gemm::Tile tile, int row, const float* accumulators,
                                gemm::TileRows<P>& rows, OverflowCheck& overflow) const {
    const int lane = threadIdx.x % 32;
    const ChunkPairs pairs = each<kChunk / 4>([&](int i) {
      return rows.finish(p, 0, i % 2, row + lane / 4 + i % 2 * 8, tile.n + i / 2 * 8 + lane % 4 * 2,
                         accumulators + 2 * i, vectors[i / 2], 0, overflow);
    });
    if constexpr (P::kChecksResult) overflow.add_rounded(pairs);
    return pairs;
  }
};

/// Left to themselves, the warpgroups would all run their wgmmas together, and then their
/// epilogues.
template <Config c>
struct Turns {
  SharedMemory<c> shared;
  int consumer;
  u32 parity = consumer == 0 ? 1 : 0;

  TAUT_DEVICE void wait() {
    if (c.consumers > 1) barrier_wait(shared.turn(consumer), parity);
    parity ^= 1;
  }
  TAUT_DEVICE void pass() const {
    if (c.consumers > 1 && threadIdx.x % 32 == 0)
      barrier_arrive(shared.turn(consumer + 1 < c.consumers ? consumer + 1 : 0));
  }
};

/// A warp's 16 rows of it, into L2.
template <class P>
TAUT_DEVICE void prefetch_residual(const P& p, int top) {
  if constexpr (P::kHasResidual) {
    const int row = top + threadIdx.x % 32 / 2;
#pragma unroll
    for (int column = 0; column < P::kN; column += 128 / sizeof(typename P::Residual) * 2) {
      const int own =
          ::min(column + static_cast<int>(threadIdx.x % 2 * 128 / sizeof(typename P::Residual)),
                P::kN - 1);
      if (row < p.m()) prefetch_line(p.residual(0, row) + own);
    }
  }
}

/// Waits for the last wgmma. TMA has permuted the rows of W2, so that a thread's accumulators are
/// adjacent columns as multistage_output.cuh has them.
template <class P, int kCount>
TAUT_DEVICE void store_result(const P& p, int top, float (&result)[kCount],
                              OverflowCheck& overflow) {
  using multistage::kUnitColumns;
  constexpr int kUnits = P::kN / kUnitColumns;
  wgmma_wait<0>();
  pin_registers(result);
  const auto operands = each<kUnits>(
      [&](int i) { return multistage::load_operands<1>(p, 0, top, i * kUnitColumns); });
#pragma unroll
  for (int i = 0; i < kUnits; ++i) {
    const Lanes<multistage::UnitSums<P>, 1> sums{
        each<4>([&](int j) { return each<4>([&](int e) { return result[16 * i + 4 * j + e]; }); })};
    multistage::finish_units(p, 0, top, i * kUnitColumns, sums, operands[i], overflow);
  }
}

template <class First, class Second, class Output>
TAUT_DEVICE void run_rounds(const First& first, const Second& second, const TensorMaps& maps,
                            SharedMemory<First::kWhole> shared, const Chunks<First::kWhole>& chunks,
                            const gemm::ConsumerWarp<First::kConfig>& me, Output output) {
  constexpr Config c = First::kWhole;
  using Half = typename First::Element;
  const GroupRows<c> a{maps.first.a, shared.rows(me.consumer), shared.rows_full(me.consumer),
                       me.warp};
  a.fetch(chunks.top(0) + me.group_row);
  output.start(chunks.tile(0));
  Ring<c.stages> ring;
  Ring<c.stages> previous;
  Turns<c> turns{shared, me.consumer};
#pragma unroll 1
  for (int round = 0; round < chunks.rounds; ++round) {
    OverflowCheck overflow{first.fault};
    const gemm::Tile whole{chunks.top(round), 0, 0};
    output.begin_tile(whole);
    const bool has_next = round + 1 < chunks.rounds;
    if (has_next) a.prefetch(chunks.top(round + 1) + me.group_row);
    prefetch_residual(second, whole.m + me.row(0));
    barrier_wait(a.barrier, round % 2);
    Lanes<gemm::Moments, 2> moments = {};
    if constexpr (First::kComputesMoments)
      moments = a.template moments<Half, First::kChecksRows>(overflow);
    gemm::TileRows<First> rows;
    rows.find_values(first, whole, me, 0, [&](int h) { return moments[h]; });

    float result[c.tile_n / 2] = {};
    turns.wait();
#pragma unroll 1
    for (int chunk = 0; chunk < c.chunks(); ++chunk, previous = ring, ring.advance()) {
      const gemm::Tile tile{whole.m, chunk * kChunk, 0};
      const int index = round * c.chunks() + chunk;
      barrier_wait(shared.full(ring.index), c.keeps_weights() ? 0 : ring.parity);
      float sums[kChunk / 2];
      const u64 first_w = matrix_descriptor(shared.first_w(ring.index));
      wgmma_fence();
#pragma unroll
      for (int step = 0; step < c.k_steps(); ++step) {
        wgmma<Half>(sums, a.descriptor(step),
                    advance_descriptor(first_w, step / 4 * kChunk * 128 + step % 4 * 32), step > 0);
      }
      wgmma_commit();
      turns.pass();
      wgmma_wait<0>();  // also for the previous chunk's second product
      pin_registers(sums);
      pin_registers(result);
      const bool refills = !c.keeps_weights() && index > 0 && index - 1 + c.stages < chunks.end;
      if (refills && me.lane == 0) barrier_arrive(shared.empty(previous.index));
      if (chunk + 1 == c.chunks() && has_next) a.fetch(chunks.top(round + 1) + me.group_row);

      const ChunkPairs pairs = output.finish(tile, whole.m + me.row(0), sums, rows, overflow);
      if (refills && me.warp == 0) {
        barrier_wait(shared.empty(previous.index), previous.parity);
        if (elect_one())
          load_weights(maps, shared, previous.index, (chunk - 1 + c.stages) % c.chunks());
      }
      if (chunk + 1 < c.chunks()) {
        output.begin_tile(
            {tile.m, tile.n + kChunk, 0});  // not during the turn, which others wait for
        turns.wait();
      }
      const u64 second_w = matrix_descriptor(shared.second_w(ring.index));
      wgmma_fence();
#pragma unroll
      for (int step = 0; step < kChunk / 16; ++step) {
        wgmma<Half>(result, each<4>([&](int i) { return pairs[4 * step + i]; }),
                    advance_descriptor(second_w, 32 * step));
      }
      wgmma_commit();
    }
    store_result(second, whole.m + me.row(0), result, overflow);
  }
  output.end();
}

/// The grid has at most a block for each tile of rows.
template <class First, class Second>
requires BackToBackProblem<First, Second> TAUT_DEVICE void run(const First& first,
                                                               const Second& second,
                                                               const TensorMaps& maps) {
  constexpr Config c = First::kWhole;
  extern __shared__ __align__(1024) u8 memory[];
  const SharedMemory<c> shared{shared_address(memory)};
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);  // tells the compiler that it is uniform
  if (threadIdx.x < c.barriers()) {
    const int i = threadIdx.x;
    barrier_init(shared.barrier(i),
                 i < c.stages ? c.warps() : (i < c.stages + c.consumers ? 4 : 1));
    fence_barrier_init();
  }
  if (warp == 1 && elect_one()) prefetch_tensor_map(maps.first.a);
  __syncthreads();
  constexpr bool kConstantWeights = First::kConstantW && Second::kConstantW;
  if (!kConstantWeights) first.dependent_launch.wait();
  if (warp == 0 && elect_one()) {
#pragma unroll 1
    for (int stage = 0; stage < c.stages; ++stage) load_weights(maps, shared, stage, stage);
  }
  if (kConstantWeights) first.dependent_launch.wait();

  const Chunks<c> chunks(first.m(), first.direction);
  const gemm::ConsumerWarp<First::kConfig> me(0, 1, warp);
  if constexpr (c.slots > 0) {
    run_rounds(first, second, maps, shared, chunks, me,
               gemm::StagedOutput<First, Chunks<c>, SharedMemory<c>>{first, maps.first, chunks,
                                                                     shared, me});
  } else {
    run_rounds(first, second, maps, shared, chunks, me, KeptOutput<First>{first});
  }
}

}  // namespace taut::back_to_back
