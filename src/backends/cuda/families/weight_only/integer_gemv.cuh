// Weight-only GEMV (W4A16) from Hopper on, as when a language model decodes one sequence:
// result[1, N] = epilogue(prologue(x)[1, K] * W[N, K]^T). It multiplies as row_digits.cuh says.
//
// Such a kernel has only microseconds of work, so what counts is how little is left once x is
// known. A block takes a range of columns, and fills a ring of stages with most or all of their
// weights while earlier kernels still run. Its warps split K, and so may the blocks of a cluster.
#pragma once

#include "backends/cuda/device/hopper.cuh"
#include "backends/cuda/families/weight_only/integer_config.h"
#include "backends/cuda/families/weight_only/parameters.cuh"
#include "backends/cuda/families/weight_only/row_digits.cuh"

namespace taut::weight_only {

/// integer_gemv.cpp writes these members.
template <class P>
concept IntegerProblem = HasPackedWeights<P> && P::kBits == 4 &&
                         requires(const P p, int i, typename P::Element* row,
                                  OverflowCheck overflow) {
  P::kConfig;
  p.stage_rows(row, i, i);  // a span of that row, from that k on; it waits for the previous kernel
  p.start_epilogue(i, i)({}, overflow);
};

template <class P>
class IntegerGemv {
  using Index = typename P::Index;
  static constexpr IntegerConfig c = P::kConfig;
  static constexpr int kRunK = P::kBlock == P::kK || P::kBlock > 128 ? 128 : P::kBlock;
  using Digits = RowDigits<kRunK / 32>;
  using Parameters = ParameterTable<P, c.columns(), c.span(), kRunK>;
  static constexpr bool kIsRagged = c.split_k * c.span() != P::kK;
  static constexpr int kRanges = (P::kN + c.columns() - 1) / c.columns();
  static constexpr bool kHoldsStep = c.steps > c.stages;
  /// A warp's weights in one step, by tile and then by line.
  using StepWords = Lanes<Lanes<typename Digits::Words, c.warp_lines()>, c.warp_tiles>;
  static constexpr int kOwnColumns = c.columns() / c.split_k;  // that the block finishes

 public:
  TAUT_DEVICE IntegerGemv(const P& p, u8* memory) : p_(p), memory_(memory) {}

  TAUT_DEVICE void run() const {
    fill_ring();
    // The registers are one more stage.
    StepWords held;
    if constexpr (kHoldsStep) {
      held = read_stage({});
      refill(0, 0);
    }
    // The last block of a cluster may have less than a span left, and then stages from further
    // back.
    const int staged_k = ::max(::min(first_k_, P::kK - c.span()), 0);
    auto* const row = reinterpret_cast<typename P::Element*>(memory_ + c.row_offset()) - staged_k;
    p_.stage_rows(row, row_, staged_k);
    const int column = left_ + rank_ * kOwnColumns + threadIdx.x;
    const bool finishes = threadIdx.x < kOwnColumns && column < P::kN;
    const auto finish = p_.start_epilogue(row_, finishes ? column : left_);
    wait_for_copies<0>();
    __syncthreads();

    const auto x = make_each<c.warp_lines()>([&](int i) {
      const int k = first_k_ + line_of(i) * kLineK + Digits::own_k();
      return Digits(load<8>(row + k, exists(i) && (!kIsRagged || k < P::kK)));
    });
    Ring<c.stages> ring;
    if constexpr (kHoldsStep) {
      multiply_step(0, held, x);
      ring.advance();
    }
#pragma unroll 1
    for (int step = kHoldsStep; step < c.steps; ++step, ring.advance()) {
      const StepWords words = read_stage(ring);
      if (step + c.stages < c.steps) refill(step, ring.index);
      multiply_step(step, words, x);
    }

    c.split_k > 1 ? barrier_wait_for_peers(inbox()) : __syncthreads();
    if (!finishes) return;
    OverflowCheck overflow{p_.fault};
    finish({add_partials<0, c.warps_k * c.split_k>()}, overflow);
  }

 private:
  /// Past the last line, a warp multiplies that one again, by zeros.
  TAUT_DEVICE bool exists(int i) const {
    return c.lines % c.warps_k == 0 || i * c.warps_k + warp_ % c.warps_k < c.lines;
  }
  TAUT_DEVICE int line_of(int i) const {
    return exists(i) ? i * c.warps_k + warp_ % c.warps_k : c.lines - 1;
  }
  /// The first column, within a step, of one of this warp's tiles.
  TAUT_DEVICE int tile_of(int i) const {
    return (i * c.warps_n + warp_ / c.warps_k) * kTileColumns;
  }

  TAUT_DEVICE u32 weights(int stage, int column) const {
    return shared_address(memory_) + stage * c.stage_bytes() + column * c.pitch();
  }
  TAUT_DEVICE u32 full(int stage) const {
    return shared_address(memory_) + c.barriers_offset() + 8 * stage;
  }
  TAUT_DEVICE u32 inbox() const { return full(c.stages); }
  TAUT_DEVICE float* partial(int slice, int column) const {
    return reinterpret_cast<float*>(memory_ + c.partials_offset()) + slice * kOwnColumns + column;
  }

  /// Two stages are in flight at a time. More would hardly load faster, and would queue ahead of
  /// the loads and stores of the kernel that is running. The first step that finds no room goes to
  /// L2.
  TAUT_DEVICE void fill_ring() const {
    Parameters::template copy<P::kThreads>(p_, memory_ + c.table_offset(), first_k_,
                                           [&](int slot) { return left_ + slot; });
    commit_copies();
    if (threadIdx.x < c.stages) barrier_init(full(threadIdx.x), c.warps());
    fence_barrier_init();
    c.split_k > 1 ? open_inbox(inbox(), c.partials_bytes()) : __syncthreads();
#pragma unroll 1
    for (int stage = 0; stage < c.stages; ++stage) {
      if (stage >= 2) barrier_wait(full(stage - 2), 0);
      load_stage(stage, stage);
    }
    if constexpr (c.steps > c.stages + kHoldsStep)
      for_own_column(c.stages + kHoldsStep,
                     [&](int, const u8* from) { bulk_prefetch(from, column_bytes()); });
  }

  TAUT_DEVICE int column_bytes() const {
    return (kIsRagged ? ::min(c.span(), P::kK - first_k_) : c.span()) / 2;
  }

  /// The warps share a step's columns, one to a lane. Past the last it takes that one again.
  template <class Visit>
  TAUT_DEVICE void for_own_column(int step, Visit visit) const {
    constexpr int kEach = c.step_columns() / c.warps();
    const int within = warp_ * kEach + lane_;
    const Index column = ::min(left_ + step * c.step_columns() + within, P::kN - 1);
    if (lane_ < kEach) visit(within, p_.packed() + column * (P::kK / 2) + first_k_ / 2);
  }

  TAUT_DEVICE void load_stage(int step, int stage) const {
    if (lane_ == 0) barrier_expect(full(stage), c.step_columns() / c.warps() * column_bytes());
    __syncwarp();
    for_own_column(step, [&](int within, const u8* from) {
      bulk_load_once(weights(stage, within), full(stage), from, column_bytes());
    });
  }

  /// Gives a stage that all warps have read the next weights.
  TAUT_DEVICE void refill(int step, int stage) const {
    fence_async_proxy();  // a barrier alone does not hold TMA back behind reads that are queued
    __syncthreads();
    load_stage(step + c.stages, stage);
  }

  /// Past K the weights are anything.
  TAUT_DEVICE StepWords read_stage(Ring<c.stages> ring) const {
    barrier_wait(full(ring.index), ring.parity);
    return each<c.warp_tiles>([&](int tile) {
      return each<c.warp_lines()>([&](int i) {
        const u32 first = weights(ring.index, tile_of(tile) + lane_ % 16) +
                          line_of(i) * kLineBytes + lane_ / 16 * 16;
        return each<4>([&](int j) { return load_matrices(first + 32 * j); });
      });
    });
  }

  TAUT_DEVICE void multiply_step(int step, const StepWords& words,
                                 const Lanes<Digits, c.warp_lines()>& x) const {
    const auto first_of = [&](int tile) { return step * c.step_columns() + tile_of(tile); };
    const auto sums =
        each<c.warp_tiles>([&](int i) { return multiply_tile(first_of(i), words[i], x); });
#pragma unroll
    for (int i = 0; i < c.warp_tiles; ++i) send(first_of(i), sums[i]);
  }

  /// This thread's parts of the sums of two columns.
  TAUT_DEVICE Lanes<float, 2> multiply_tile(
      int first_column, const Lanes<typename Digits::Words, c.warp_lines()>& words,
      const Lanes<Digits, c.warp_lines()>& x) const {
    const u8* const table = memory_ + c.table_offset();
    const auto slots = each<2>([&](int half) { return first_column + lane_ / 4 + 8 * half; });
    Lanes<float, 2> totals = {};
#pragma unroll
    for (int i = 0; i < c.warp_lines(); ++i) {
      Lanes<float, 2> sums = {};
#pragma unroll
      for (int group = 0; group < Digits::kGroups; ++group) {
        const int k = first_k_ + line_of(i) * kLineK + Digits::summed_k(group);
        const auto parts = x[i].multiply(group, words[i], each<2>([&](int h) {
                                           return fn::cast<f32>(widen(Parameters::zeros(
                                               p_, table, slots[h], left_ + slots[h], k)[0]));
                                         }));
#pragma unroll
        for (int h = 0; h < 2; ++h)
          sums[h] += parts[h] * widen(Parameters::scales(table, slots[h], left_ + slots[h], k)[0]);
      }
#pragma unroll
      for (int h = 0; h < 2; ++h) totals[h] += sums[h] * x[i].factor();
    }
    return totals;
  }

  /// Adds up each quad's sums for a tile, and gives them to the block that finishes their column.
  TAUT_DEVICE void send(int first_column, Lanes<float, 2> sums) const {
    const bool is_lower = lane_ % 2 == 1;
    float total = (is_lower ? sums[1] : sums[0]) + shuffle_xor(is_lower ? sums[0] : sums[1], 1);
    total += shuffle_xor(total, 2);
    const u32 column = first_column + lane_ / 4 + (is_lower ? 8 : 0);
    const int slice = rank_ * c.warps_k + warp_ % c.warps_k;
    if (lane_ % 4 >= 2) return;
    if constexpr (c.split_k > 1) {
      store_to_peer(shared_address(partial(slice, column % kOwnColumns)), inbox(),
                    column / kOwnColumns, total);
    } else {
      *partial(slice, column) = total;
    }
  }

  /// In pairs, which keeps the chain of additions short.
  template <int kFirst, int kCount>
  TAUT_DEVICE float add_partials() const {
    if constexpr (kCount == 1) {
      return *partial(kFirst, threadIdx.x);
    } else {
      return add_partials<kFirst, kCount / 2>() + add_partials<kFirst + kCount / 2, kCount / 2>();
    }
  }

  const P& p_;
  u8* memory_;
  int lane_ = threadIdx.x % 32;
  u32 warp_ = __shfl_sync(~0U, threadIdx.x / 32, 0) % c.warps();
  // Blocks go through K first, then through the columns, and then through the rows.
  int rank_ = blockIdx.x % c.split_k;
  int first_k_ = rank_ * c.span();
  int left_ = blockIdx.x / c.split_k % kRanges * c.columns();
  Index row_ = blockIdx.x / c.split_k / kRanges;
};

template <IntegerProblem P>
TAUT_DEVICE void multiply_as_integers(const P& p) {
  extern __shared__ __align__(128) u8 memory[];
  IntegerGemv<P>(p, memory).run();
}

}  // namespace taut::weight_only
