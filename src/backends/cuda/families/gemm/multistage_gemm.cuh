// Multistage GEMM and implicit-GEMM convolution with mma.sync, on tf32, 16-bit or 8-bit operands,
// for the GPUs that have no wgmma: result[M, N] = epilogue(A[M, K] * W[N, K]^T). CUTLASS 2
// describes the pipeline under that name.
//
// A block computes a tile of 32 to 256 rows and columns, in warp tiles of up to 64 x 64. All its
// threads fill a ring of shared-memory stages by cp.async or, on Turing, through their registers.
// Each warp loads its next fragments while it multiplies the last. Where tiles are few, warps
// divide each stage's K (sliced-K), and blocks may divide all of K (split-K), whose sums `merge`
// adds.
#pragma once

#include "backends/cuda/families/gemm/multistage_output.cuh"
#include "backends/cuda/families/gemm/multistage_tiles.cuh"

namespace taut::multistage {

/// multistage_gemm.cpp writes these members.
template <class P>
concept MultistageProblem = GemmProblem<P> && gemm::HasEpilogue<P> && requires(const P p) {
  P::kConfig;
  P::kTransposedA, P::kTransposedW;
  requires P::kConfig.split_k == 1 || requires { p.partials(); };
};

/// Where a tile or a unit lies in the result.
template <class P>
struct Place {
  typename P::Index matrix, top;
  int left;
};

/// Tiles are rasterized down bands of eight, so that those which run together share both operands
/// in L2.
template <class P>
TAUT_DEVICE Place<P> place_of_tile(const P& p, typename P::Index tile) {
  using Index = typename P::Index;
  constexpr Config c = P::kConfig;
  constexpr int kBand = 8, kAcross = (P::kN + c.tile_n - 1) / c.tile_n;
  const Index down = (p.m() + c.tile_m - 1) / c.tile_m;
  const Index group = take_digit<Index>(tile, P::kGroups);
  Index within = P::kIsBatch ? take_digit<Index>(tile, down * kAcross) : tile;
  const Index first = quotient(within, Index{kBand * kAcross}) * kBand;
  within -= first * kAcross;
  const Index row = p.direction.piece(
      first + take_digit<Index>(within, fn::min<Index>(down - first, kBand)), down);
  return {group + (P::kIsBatch ? tile : 0), row * c.tile_m, static_cast<int>(within) * c.tile_n};
}

template <class P>
class Warp {
  static constexpr Config c = P::kConfig;
  static constexpr int kUnitsM = c.warp_m() / kUnitRows, kUnitsN = c.warp_n() / kUnitColumns;
  static constexpr int kOwnSlices = c.row_bytes / 32 / c.slices;
  static constexpr int kAllSteps =
      (P::kTaps * P::kChannels * sizeof(typename P::Element) + c.row_bytes - 1) / c.row_bytes;

 public:
  const int slice = c.slices > 1 ? threadIdx.x / 32 / (c.warps_m * c.warps_n) : 0;
  const int top = threadIdx.x / 32 % c.warps_m * c.warp_m();
  const int left = threadIdx.x / 32 / c.warps_m % c.warps_n * c.warp_n();
  Lanes<Lanes<UnitSums<P>, kUnitsM>, kUnitsN> sums = {};

  TAUT_DEVICE void multiply(const P& p, u32 memory, Place<P> tile, int rank) {
    OperandTile<P, true> a(p, memory, tile.matrix, tile.top);
    OperandTile<P, false> w(p, memory, tile.matrix, tile.left);
    const int first = rank * kAllSteps / c.split_k, end = (rank + 1) * kAllSteps / c.split_k;
    // The first weights are loaded while the previous kernel still runs.
    if (!P::kConstantW) p.dependent_launch.wait();
#pragma unroll
    for (int i = 0; i < c.stages - 1; ++i) {
      if (first + i < end) w.start(i, first + i);
    }
    if (P::kConstantW) p.dependent_launch.wait();
#pragma unroll
    for (int i = 0; i < c.stages - 1; ++i) {
      if (first + i < end) a.start(i, first + i);
      commit_copies();  // an empty group keeps the count of those in flight
    }
    const auto await_stage = [&](int stage) {
      a.finish(stage), w.finish(stage);
      wait_for_copies<c.stages - 2>();
      __syncthreads();
    };
    await_stage(0);

    int stage = 0, spare = c.stages - 1;
    Fragments next = load(a, w, stage, 0);
#pragma unroll 1
    for (int step = first; step < end; ++step) {
      // Every warp has loaded its last fragments from the spare stage before the last barrier.
      if (const int ahead = step + c.stages - 1; ahead < end)
        a.start(spare, ahead), w.start(spare, ahead);
      commit_copies();
#pragma unroll
      for (int i = 1; i <= kOwnSlices; ++i) {
        const Fragments current = next;
        if (i == kOwnSlices) {
          spare = stage;
          stage = stage + 1 == c.stages ? 0 : stage + 1;
          await_stage(stage);
        }
        next = load(a, w, stage, i % kOwnSlices);
        accumulate(current);
      }
    }
  }

  /// Adds the other slices' sums to the first's, in a fixed order. Returns whether this is that.
  TAUT_DEVICE bool gather_slices(u8* memory) {
    constexpr int kEach = P::kThreads / c.slices;
    auto* const shared = reinterpret_cast<uint4*>(memory) + threadIdx.x % kEach;
    const auto slot = [&](int from, int i) -> uint4& {
      return shared[((from - 1) * 4 * kUnitsM * kUnitsN + i) * kEach];
    };
    __syncthreads();  // the stages have been read
    if (slice > 0) for_each_sum([&](int i, auto& own) { slot(slice, i) = bit_cast<uint4>(own); });
    __syncthreads();
    if (slice > 0) return false;
#pragma unroll
    for (int from = 1; from < c.slices; ++from)
      for_each_sum([&](int i, auto& own) { add_bits(own, slot(from, i)); });
    return true;
  }

  /// In the order of the units' rows, and then of their columns.
  template <class Visit>
  TAUT_DEVICE void for_each_sum(Visit visit) {
#pragma unroll
    for (int i = 0; i < 4 * kUnitsM * kUnitsN; ++i)
      visit(i, sums[i / 4 / kUnitsM][i / 4 % kUnitsM][i % 4]);
  }

  TAUT_DEVICE static void add_bits(Lanes<typename P::Accumulator, 4>& total, uint4 bits) {
    const auto more = bit_cast<Lanes<typename P::Accumulator, 4>>(bits);
    total = each<4>([&](int e) { return total[e] + more[e]; });
  }

 private:
  struct Fragments {
    Lanes<Lanes<u32, 4>, kUnitsM> a;
    Lanes<Lanes<u32, 4>, 2 * kUnitsN> w;
  };

  TAUT_DEVICE Fragments load(const OperandTile<P, true>& a, const OperandTile<P, false>& w,
                             int stage, int own_slice) const {
    const int k = slice * kOwnSlices + own_slice;
    return {each<kUnitsM>([&](int i) { return a.fragment(stage, top + 16 * i, k); }),
            each<2 * kUnitsN>([&](int i) { return w.fragment(stage, left + 16 * i, k); })};
  }

  TAUT_DEVICE void accumulate(const Fragments& f) {
#pragma unroll
    for (int i = 0; i < kUnitsM; ++i) {
#pragma unroll
      for (int j = 0; j < 4 * kUnitsN; ++j)
        mma<typename P::Element>(sums[j / 4][i][j % 4].at, f.a[i], f.w[j / 2][j % 2 * 2],
                                 f.w[j / 2][j % 2 * 2 + 1]);
    }
  }
};

/// With split-K, a thread's four vectors of a unit's sums, which lie 32 apart. A tile's units are
/// numbered down its columns.
template <class P>
TAUT_DEVICE uint4* partial_sums(const P& p, typename P::Index tile, int unit, int rank) {
  constexpr Config c = P::kConfig;
  constexpr int kUnits = c.tile_m / kUnitRows * (c.tile_n / kUnitColumns);
  return reinterpret_cast<uint4*>(p.partials()) +
         ((i64{tile} * kUnits + unit) * c.split_k + rank) * 128 + threadIdx.x % 32;
}

template <MultistageProblem P>
TAUT_DEVICE void run(const P& p) {
  constexpr Config c = P::kConfig;
  extern __shared__ __align__(128) u8 memory[];
  const int rank = blockIdx.x % c.split_k;
  const Place<P> tile = place_of_tile(p, blockIdx.x / c.split_k);
  Warp<P> warp;
  warp.multiply(p, shared_address(memory), tile, rank);
  if constexpr (c.slices > 1) {
    if (!warp.gather_slices(memory)) return;
  }
  if constexpr (c.split_k > 1) {
    constexpr int kOwnDown = c.warp_m() / kUnitRows;
    warp.for_each_sum([&](int i, const auto& own) {
      const int unit = (warp.left / kUnitColumns + i / 4 / kOwnDown) * (c.tile_m / kUnitRows) +
                       warp.top / kUnitRows + i / 4 % kOwnDown;
      partial_sums(p, blockIdx.x / c.split_k, unit, rank)[i % 4 * 32] = bit_cast<uint4>(own);
    });
  } else {
    OverflowCheck overflow{p.fault};
    constexpr int kDown = c.warp_m() / kUnitRows, kAcross = c.warp_n() / kUnitColumns;
    // If registers allow, the loads of all the warp's columns are in flight together.
    constexpr int kBatch = !P::kHasResidual || sizeof(typename P::Residual) < 4 ? kAcross : 1;
    const auto left = [&](int i) { return tile.left + warp.left + i * kUnitColumns; };
#pragma unroll
    for (int first = 0; first < kAcross; first += kBatch) {
      const auto operands = each<kBatch>([&](int i) {
        return load_operands<kDown>(p, tile.matrix, tile.top + warp.top, left(first + i));
      });
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        finish_units(p, tile.matrix, tile.top + warp.top, left(first + i), warp.sums[first + i],
                     operands[i], overflow);
    }
  }
}

/// The second kernel of split-K. A warp takes one unit.
template <MultistageProblem P>
TAUT_DEVICE void merge(const P& p) {
  using Index = typename P::Index;
  constexpr Config c = P::kConfig;
  constexpr int kDown = c.tile_m / kUnitRows, kUnits = kDown * (c.tile_n / kUnitColumns);
  static_assert(kUnits % kMergeWarps == 0);
  Index number = Index(blockIdx.x) * kMergeWarps + threadIdx.x / 32;
  const int unit = take_digit<Index>(number, kUnits);
  const Place<P> tile = place_of_tile(p, number);
  p.dependent_launch.wait();
  Lanes<UnitSums<P>, 1> sums = {};
#pragma unroll
  for (int i = 0; i < 4 * c.split_k; ++i)
    Warp<P>::add_bits(sums[0][i % 4], partial_sums(p, number, unit, i / 4)[i % 4 * 32]);
  OverflowCheck overflow{p.fault};
  const Index top = tile.top + unit % kDown * kUnitRows;
  const int left = tile.left + unit / kDown * kUnitColumns;
  finish_units(p, tile.matrix, top, left, sums, load_operands<1>(p, tile.matrix, top, left),
               overflow);
}

}  // namespace taut::multistage
