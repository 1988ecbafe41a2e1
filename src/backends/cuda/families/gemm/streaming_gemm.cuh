// Skinny GEMM for up to 16 rows of 16-bit floats, as when a language model decodes, on any
// GPU: result[M, N] = epilogue(prologue(X)[M, K] * W[N, K]^T).
//
// It is bound by reading W. A block takes a range of columns, and streams them in tiles of eight
// through shared memory. Its eight warps split K, and so may the blocks of a cluster. A block loads
// its part of X into registers, or computes all of X into shared memory, with any norm or gate.
//
// The memory stays busy from one such kernel to the next. A block takes half an SM, and lets the
// next kernel start when it has asked for its last weights. That kernel's blocks fill their stages
// as soon as an SM has room, and L2 evicts the weights first, so the activations stay there.
#pragma once

#include "backends/cuda/device/thread_group.cuh"
#include "backends/cuda/families/gemm/problem.cuh"
#include "backends/cuda/families/gemm/streaming_ring.cuh"

namespace taut::streaming {

/// streaming_gemm.cpp writes these members. `stage_rows` waits for the previous kernel, and then
/// computes the rows from the given one on into rows[row * pitch + k].
template <class P>
concept StreamingProblem = GemmProblem<P> &&
    requires(const P p, int i, typename P::Element* rows, OverflowCheck overflow) {
  P::kConfig;
  p.w(i, i);  // the address of a column, by (matrix, column)
  requires requires { p.a(i, i); } || requires {
    p.stage_rows(rows, i);
  };
  p.finish(i, i, i, {}, overflow);
};

/// A warp's part of X. The order of K within an mma is free, if the weights have the same.
template <class P>
class LeftOperand {
 public:
  static constexpr Config c = P::kConfig;
  /// 16 bytes of the quad's row, and of the eighth after it.
  using Piece = Lanes<Lanes<u32, 4>, 2>;

  /// It waits for the previous kernel.
  TAUT_DEVICE LeftOperand(const P& p, const BlockShare<P>& share, u8* memory)
      : share_(share), rows_(shared_address(memory + c.rows_offset())) {
    if constexpr (c.pitch > 0) {
      auto* const rows = reinterpret_cast<typename P::Element*>(memory + c.rows_offset());
      p.stage_rows(rows - share.top * c.pitch, share.top);
    } else {
      p.dependent_launch.wait();
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        held_[i] = piece(i / (2 * c.lines), i % (2 * c.lines), [&](int row, int k, bool exists) {
          return bit_cast<Lanes<u32, 4>>(
              load_piece<uint4>(p.a(0, share.top + row) + k, exists && share.top + row < p.m()));
        });
      }
    }
  }

  TAUT_DEVICE Piece at(int step, int half_line) const {
    if constexpr (c.pitch == 0) return held_[step * 2 * c.lines + half_line];
    // Each row has accumulators of its own, so one that was never staged does no harm.
    return piece(step, half_line, [&](int row, int k, bool exists) {
      return exists ? load_shared<u32>(rows_ + 2 * (row * c.pitch + k)) : Lanes<u32, 4>{};
    });
  }

 private:
  static constexpr int kHeld = c.pitch > 0 ? 1 : c.steps * 2 * c.lines;

  template <class Load>
  TAUT_DEVICE Piece piece(int step, int half_line, Load load) const {
    const int k = share_.first_k(step) + share_.own_k(half_line);
    const int row = threadIdx.x % 32 / 4 % c.rows;
    const bool exists = share_.exists(k);
    return {{load(row, k, exists), c.rows > 8 ? load(row + 8, k, exists) : Lanes<u32, 4>{}}};
  }

  BlockShare<P> share_;
  u32 rows_;
  Piece held_[kHeld];
};

/// Multiplies the ring's next tile, and stores this warp's sums as partials[row * 8 + column].
template <class P>
TAUT_DEVICE void multiply_tile(const P& p, WeightRing<P>& ring, const LeftOperand<P>& left,
                               float* partials) {
  constexpr Config c = P::kConfig;
  constexpr int kChains = 4;  // an mma takes long, so several are in flight
  float sums[kChains][4] = {};
#pragma unroll(c.pitch > 0 && c.steps > 2 ? 1 : c.steps)
  for (int step = 0; step < c.steps; ++step) {
    const auto x = each<2 * c.lines>([&](int i) { return left.at(step, i); });
    ring.wait();
    const auto w = each<2 * c.lines>([&](int i) { return ring.load(step, i); });
#pragma unroll
    for (int i = 0; i < 4 * c.lines; ++i) {
      const auto& [upper, lower] = x[i / 2].at;
      const int e = i % 2 * 2;
      mma<typename P::Element>(sums[i % kChains], {upper[e], lower[e], upper[e + 1], lower[e + 1]},
                               w[i / 2][e], w[i / 2][e + 1]);
    }
    ring.advance();
    if (ring.is_draining()) p.dependent_launch.release();
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int row = threadIdx.x % 32 / 4 + i / 2 * 8, column = threadIdx.x % 4 + i % 2 * 4;
    if (row < c.rows)
      partials[row * kTileColumns + column] = (sums[0][i] + sums[1][i]) + (sums[2][i] + sums[3][i]);
  }
}

/// Of kCount partial sums, each of which is kLanes adjacent elements of a pass.
template <Config c, int kCount, int kLanes>
TAUT_DEVICE Lanes<float, kLanes> add_partials(const float* first) {
  auto total = load<kLanes>(first);
#pragma unroll
  for (int i = 1; i < kCount; ++i) {
    const auto next = load<kLanes>(first + i * c.pass_elements());
    total = each<kLanes>([&](int lane) { return total[lane] + next[lane]; });
  }
  return total;
}

/// Runs the epilogue on the sum of a pass's kCount partial sums.
template <int kCount, class P>
TAUT_DEVICE void finish_pass(const P& p, const BlockShare<P>& share, int pass,
                             const float* partials, OverflowCheck& overflow) {
  constexpr Config c = P::kConfig;
  const int tile = pass * c.pass_tiles() + threadIdx.x / kTileColumns / c.rows;
  const int column = (share.first_tile + tile) * kTileColumns + threadIdx.x % kTileColumns;
  const auto row = share.top + threadIdx.x / kTileColumns % c.rows;
  if (threadIdx.x < c.pass_elements() && tile < share.tiles && column < P::kN && row < p.m())
    p.finish(0, row, column, add_partials<c, kCount, 1>(partials + threadIdx.x), overflow);
}

/// In a cluster, the blocks take turns to finish the passes. Each sends its sums to that block.
template <StreamingProblem P>
TAUT_DEVICE void run(const P& p) {
  constexpr Config c = P::kConfig;
  constexpr int kPassBytes = 4 * c.pass_elements();
  extern __shared__ __align__(128) u8 memory[];
  auto* const partials = reinterpret_cast<float*>(memory + c.partials_offset());
  auto* const inbox = reinterpret_cast<float*>(memory + c.inbox_offset());
  const u32 inbox_barrier = shared_address(memory + c.barriers_offset());
  const BlockShare<P> share;
  const int passes = (share.tiles + c.pass_tiles() - 1) / c.pass_tiles();
  const int own_passes = (passes + c.split_k - 1 - share.rank) / c.split_k;

  WeightRing<P> ring(p, share, shared_address(memory));
  if constexpr (c.split_k > 1) open_inbox(inbox_barrier, own_passes * c.split_k * kPassBytes);
  const LeftOperand<P> left(p, share, memory);
  if (ring.is_draining()) p.dependent_launch.release();

  OverflowCheck overflow{p.fault};
#pragma unroll 1
  for (int pass = 0; pass < passes; ++pass) {
    // The rows are staged, and the last pass's partial sums have been read.
    if (c.pitch > 0 || pass > 0) __syncthreads();
    const int tiles = ::min(c.pass_tiles(), share.tiles - pass * c.pass_tiles());
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      multiply_tile(p, ring, left,
                    partials + threadIdx.x / 32 * c.pass_elements() + tile * kTileColumns * c.rows);
    }
    __syncthreads();
    if constexpr (c.split_k == 1) {
      finish_pass<kWarps>(p, share, pass, partials, overflow);
    } else if (4 * threadIdx.x < c.pass_elements()) {
      const int slot = pass / c.split_k * c.split_k + share.rank;
      store_to_peer(shared_address(inbox) + slot * kPassBytes + 16 * threadIdx.x, inbox_barrier,
                    pass % c.split_k, add_partials<c, kWarps, 4>(partials + 4 * threadIdx.x).at);
    }
  }
  if constexpr (c.split_k > 1) {
    barrier_wait_for_peers(inbox_barrier);
    for (int i = 0; i < own_passes; ++i) {
      finish_pass<c.split_k>(p, share, i * c.split_k + share.rank,
                             inbox + i * c.split_k * c.pass_elements(), overflow);
    }
  }
}

}  // namespace taut::streaming
