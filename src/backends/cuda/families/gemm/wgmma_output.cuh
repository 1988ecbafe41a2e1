// The two ways in which wgmma_gemm.cuh stores a tile: through shared memory and TMA, or from
// registers. Each has these functions, in the order of their calls:
//   begin_tile  fetches what does not depend on the previous kernel, before the main loop;
//   start       runs once, when the previous kernel is done;
//   end_tile    runs the epilogue, and stores the tile;
//   end         runs after the last tile.
#pragma once

#include "backends/cuda/families/gemm/wgmma_rows.cuh"

namespace taut::gemm {

/// Each warp owns a ring of slots of 16 rows, so warps never wait for each other. A residual
/// arrives in the slot that its result leaves from, and its loads run ahead by all the slots but
/// one, across the ends of tiles.
template <class P, class Scheduler = TileScheduler<P>, class Shared = SharedMemory<P::kConfig>>
struct StagedOutput {
  static constexpr Config c = P::kConfig;
  using Accumulator = typename P::Accumulator;
  using Accumulators = TileAccumulators<P>;
  using Rows = TileRows<P>;
  using Columns = TileColumns<P, c.result_n() / 8>;
  static constexpr int kSlotColumns = c.slot_columns(),
                       kPiecesEachRow = c.result_n() / kSlotColumns;
  static constexpr bool kPreloads = kPreloadsVectors<P, c.result_n() / 8>;

  static constexpr int kResidualRowBytes = kSlotColumns * sizeof(typename P::Residual);

  /// What fills one slot.
  struct Piece {
    const Accumulator* accumulators;
    Tile tile;
    int row_block, row;
    int offset;  ///< Of its columns in the tile.
    Rows& rows;
    Columns& columns;
    OverflowCheck& overflow;
    u32* kept = nullptr;  ///< If given, it gets the pairs of 16-bit results too.
  };

  const P& p;
  const TensorMaps& maps;
  const Scheduler& scheduler;
  const Shared shared;
  const ConsumerWarp<c>& me;
  Ring<c.slots> ring = {};
  struct {
    int index, piece;
    Tile tile;
    Ring<c.slots> ring;
  } ahead = {me.first, 0, scheduler.tile(me.first), {}};  // the next piece of the residual to fetch
  Lanes<VectorBits<P>, c.result_n() / 8> preloaded = {};

  TAUT_DEVICE void begin_tile(Tile tile) {
    if constexpr (kPreloads) {
      preloaded = load_vectors<c.result_n() / 8>(p, tile, 0);
    } else {
      prefetch_vectors(p, tile);
    }
  }

  TAUT_DEVICE void start(Tile /*tile*/) {
#pragma unroll 1
    for (int i = 0; P::kHasResidual && i < c.slots - 1; ++i) fetch_residual();
  }

  TAUT_DEVICE void end_tile(Tile tile, Accumulators& accumulators, Rows& rows,
                            OverflowCheck& overflow) {
    Columns columns;
#pragma unroll
    for (int i = 0; i < c.row_blocks(); ++i) {
#pragma unroll
      for (int n = 0; n < c.result_n(); n += kSlotColumns)
        store_piece(
            {&accumulators[i][n / 2], tile, i, tile.m + me.row(i), n, rows, columns, overflow});
      rows.store_moments(p, tile, me, 0, i);
    }
    columns.store_moments(p, tile, me, 0);
  }

  /// In place of `end_tile`, for a tile of one piece whose result is needed in registers too.
  TAUT_DEVICE auto finish(Tile tile, int row, const Accumulator* accumulators, Rows& rows,
                          OverflowCheck& overflow) {
    Lanes<u32, kSlotColumns / 4> pairs;
    Columns columns;
    store_piece({accumulators, tile, 0, row, 0, rows, columns, overflow, pairs.at});
    return pairs;
  }

  TAUT_DEVICE void end() {
    if (elect_one()) tma_store_wait<0>();  // shared memory must outlive the stores that read it
  }

  TAUT_DEVICE void fetch_residual() {
    if (ahead.index >= scheduler.end) return;
    if (elect_one()) {
      tma_store_wait<1>();  // the slot to fill is the one that the last store but one left from
      const u32 barrier = shared.slot_full(me.warp, ahead.ring.index);
      barrier_expect(barrier, kSlotRows * kResidualRowBytes);
      tma_load(shared.slot(me.warp, ahead.ring.index), barrier, maps.residual,
               ahead.tile.n + ahead.piece % kPiecesEachRow * kSlotColumns,
               ahead.tile.m + me.row(ahead.piece / kPiecesEachRow), ahead.tile.matrix);
    }
    ahead.ring.advance();
    if (++ahead.piece == c.row_blocks() * kPiecesEachRow) {
      ahead.piece = 0;
      ahead.tile = scheduler.tile(ahead.index += me.stride);
    }
  }

  /// Finishes kGroups groups of 8 columns from group `first` of a piece. `pairs` has the residual.
  template <int kGroups>
  TAUT_DEVICE void finish_groups(const Piece& piece, int first,
                                 Lanes<Pair<P>, 2 * kGroups>& pairs) const {
    const int offset = piece.offset + 8 * first, n = piece.tile.n + offset;
    const auto late =
        kPreloads ? Lanes<VectorBits<P>, kGroups>{} : load_vectors<kGroups>(p, piece.tile, offset);
#pragma unroll
    for (int i = 0; i < 2 * kGroups; ++i) {
      // With one tile across, it is known here which columns lie past the edge.
      if (Scheduler::kHasOneColumn && n + i / 2 * 8 >= P::kN) continue;
      const int own = 2 * piece.row_block + i % 2, row = piece.row + me.lane / 4 + i % 2 * 8;
      pairs[i] = piece.rows.finish(p, piece.tile.matrix, own, row, n + i / 2 * 8 + me.lane % 4 * 2,
                                   piece.accumulators + 4 * first + 2 * i,
                                   kPreloads ? preloaded[offset / 8 + i / 2] : late[i / 2],
                                   pairs[i], piece.overflow);
      piece.columns.keep(own, offset / 8 + i / 2, pairs[i]);
    }
  }

  /// Before the first write, unless the slot's residual has shown that it is free.
  TAUT_DEVICE void claim_slot() const {
    if constexpr (!P::kHasResidual) {
      if (elect_one()) tma_store_wait<c.slots - 1>();
      __syncwarp();
    }
  }

  /// In the 128-byte swizzle, the 16-byte unit u of row r lies at unit u ^ (r % 8). In the 64-byte
  /// one, it lies at u ^ (r / 2 % 4). Other widths have no swizzle.
  template <int kRowBytes = c.slot_row_bytes()>
  TAUT_DEVICE static u32 swizzled(u32 slot, int row, int unit) {
    return slot + row * kRowBytes +
           (unit ^ (kRowBytes == 128 ? row % 8 : (kRowBytes == 64 ? row / 2 % 4 : 0))) * 16;
  }

  /// Of the thread's pair number `i`, in a slot of bytes.
  template <int kRowBytes>
  TAUT_DEVICE u32 address_of_bytes(u32 slot, int i) const {
    return swizzled<kRowBytes>(slot, me.lane / 4, i / 4) + me.lane % 4 * 2 + i / 2 % 2 * 8 +
           i % 2 * 8 * kRowBytes;
  }

  TAUT_DEVICE void fill_with_halves(u32 slot, const Piece& piece) const {
    const auto address = [&](int square) {  // of 16 x 16
      return swizzled(slot, me.lane % 16, 2 * square + me.lane / 16);
    };
    constexpr bool kIsNarrow = kResidualRowBytes < c.slot_row_bytes();
    Lanes<u32, kSlotColumns / 4> narrow = {};
    if constexpr (kIsNarrow) {
      narrow = each<kSlotColumns / 4>([&](int i) -> u32 {
        return load_two_bytes(address_of_bytes<kResidualRowBytes>(slot, i));
      });
      __syncwarp();  // the result overwrites other threads' parts of it
    }
    // Vectors that are loaded late must fit beside the accumulators.
    constexpr int kSquares = kPreloads || sizeof(VectorBits<P>) == 4 ? kSlotColumns / 16 : 1;
#pragma unroll
    for (int first = 0; first < kSlotColumns / 16; first += kSquares) {
      auto pairs = each<4 * kSquares>([&](int i) { return narrow[4 * first + i]; });
      if constexpr (P::kHasResidual && !kIsNarrow) {
        const auto squares =
            each<kSquares>([&](int i) { return load_matrices(address(first + i)); });
        pairs = each<4 * kSquares>([&](int i) { return squares[i / 4][i % 4]; });
      }
      finish_groups<2 * kSquares>(piece, 2 * first, pairs);
#pragma unroll
      for (int i = 0; piece.kept != nullptr && i < 4 * kSquares; ++i)
        piece.kept[4 * first + i] = pairs[i];
      if (first == 0) claim_slot();
#pragma unroll
      for (int square = 0; square < kSquares; ++square)
        store_matrices(address(first + square),
                       each<4>([&](int i) { return pairs[4 * square + i]; }));
      if constexpr (P::kChecksResult) piece.overflow.add_rounded(pairs);
    }
  }

  TAUT_DEVICE void fill_with_bytes(u32 slot, const Piece& piece) const {
    claim_slot();
#pragma unroll
    for (int first = 0; first < kSlotColumns / 8; first += 4) {
      const auto address = [&](int i) {
        return address_of_bytes<c.slot_row_bytes()>(slot, 2 * first + i);
      };
      auto pairs =
          each<8>([&](int i) { return P::kHasResidual ? load_two_bytes(address(i)) : u16{}; });
      finish_groups<4>(piece, first, pairs);
#pragma unroll
      for (int i = 0; i < 8; ++i) store_two_bytes(address(i), pairs[i]);
    }
  }

  TAUT_DEVICE void store_piece(const Piece& piece) {
    const u32 slot = shared.slot(me.warp, ring.index);
    if constexpr (P::kHasResidual) barrier_wait(shared.slot_full(me.warp, ring.index), ring.parity);
    if constexpr (c.stored_bytes == 1) {
      fill_with_bytes(slot, piece);
    } else {
      fill_with_halves(slot, piece);
    }
    fence_async_proxy();
    __syncwarp();
    if (elect_one()) {
      tma_store(slot, maps.result, piece.tile.n + piece.offset, piece.row, piece.tile.matrix);
      if constexpr (P::kHasCopy)
        tma_store(slot, maps.copy, piece.tile.n + piece.offset, piece.row, piece.tile.matrix);
      tma_store_commit();
    }
    ring.advance();
    if constexpr (P::kHasResidual) fetch_residual();
  }
};

/// With split-K, block r of the cluster finishes the r-th slice of the tile's columns.
template <class P>
struct DirectOutput {
  static constexpr Config c = P::kConfig;
  using Accumulator = typename P::Accumulator;
  using Accumulators = TileAccumulators<P>;
  using Rows = TileRows<P>;
  static constexpr int kGroups = c.result_n() / 8 / c.split_k;  // of 8 columns
  static constexpr bool kPreloads = kPreloadsVectors<P, kGroups>;
  static constexpr int kPairs = 2 * kGroups * c.row_blocks();
  /// A residual is loaded so many pairs at a time, since no load can be moved above a store.
  static constexpr int kBatch = kPairs * sizeof(Pair<P>) <= 128 ? kPairs : 16;
  static constexpr bool kLoadsEarly = kBatch == kPairs && !c.persistent;

  const P& p;
  const TensorMaps& maps;
  const TileScheduler<P>& scheduler;
  const SharedMemory<c> shared;
  const ConsumerWarp<c>& me;
  Lanes<VectorBits<P>, kGroups> preloaded = {};
  Lanes<Pair<P>, kBatch> residual = {};

  TAUT_DEVICE void begin_tile(Tile tile) {
    if constexpr (kPreloads)
      preloaded = load_vectors<kGroups>(p, tile, scheduler.rank * kGroups * 8);
    if (c.split_k > 1 && threadIdx.x == 0)
      barrier_expect(shared.partials_full(), c.partial_bytes());
  }

  TAUT_DEVICE void start(Tile tile) {
    if constexpr (kLoadsEarly) load_residual(tile, 0);
  }

  TAUT_DEVICE void end_tile(Tile tile, Accumulators& accumulators, Rows& rows,
                            OverflowCheck& overflow) {
    if constexpr (c.split_k > 1) exchange_partial_sums(accumulators[0]);
    TileColumns<P, kGroups> columns;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      if (!kLoadsEarly && i % kBatch == 0) load_residual(tile, i);
      const int own = i / (2 * kGroups) * 2 + i % 2, within = i % (2 * kGroups);
      const VectorBits<P> vectors =
          kPreloads ? preloaded[within / 2]
                    : load_vectors<1>(p, tile, (scheduler.rank * kGroups + within / 2) * 8)[0];
      const Pair<P> pair = rows.finish(p, tile.matrix, own, row(tile, i), column(tile, i),
                                       &accumulators[i / (2 * kGroups)][2 * within], vectors,
                                       residual[i % kBatch], overflow);
      columns.keep(own, within / 2, pair);
      if constexpr (P::kHasResult) store(p.result(tile.matrix, row(tile, i)), tile, i, pair);
      if constexpr (P::kHasCopy) store(p.copy(tile.matrix, row(tile, i)), tile, i, pair);
      if constexpr (P::kChecksResult) overflow.add_rounded(pair);
    }
#pragma unroll
    for (int i = 0; i < c.row_blocks(); ++i) rows.store_moments(p, tile, me, scheduler.rank, i);
    columns.store_moments(p, tile, me, scheduler.rank * kGroups * 8);
  }

  TAUT_DEVICE void end() {}

  TAUT_DEVICE int row(Tile tile, int i) const {
    return tile.m + me.row(i / (2 * kGroups)) + me.lane / 4 + i % 2 * 8;
  }
  TAUT_DEVICE int column(Tile tile, int i) const {
    return tile.n + scheduler.rank * kGroups * 8 + me.lane % 4 * 2 + i / 2 % kGroups * 8;
  }
  TAUT_DEVICE bool is_inside(Tile tile, int i) const {
    return row(tile, i) < p.m() && column(tile, i) < P::kN;
  }

  TAUT_DEVICE void store(typename P::Stored* line, Tile tile, int i, Pair<P> pair) const {
    if (is_inside(tile, i)) *reinterpret_cast<Pair<P>*>(line + column(tile, i)) = pair;
  }

  TAUT_DEVICE void load_residual(Tile tile, int first) {
    if constexpr (P::kHasResidual) {
      residual = each<kBatch>([&](int j) -> Pair<P> {
        const int i = first + j;
        return load_piece<ResidualPair<P>>(p.residual(tile.matrix, row(tile, i)) + column(tile, i),
                                           i < kPairs && is_inside(tile, i));
      });
    }
  }

  /// All blocks send this one their partial sums of its slice, which it adds in a fixed order into
  /// the front of `accumulators`.
  TAUT_DEVICE void exchange_partial_sums(Accumulator* accumulators) const {
    // They cannot reuse the stages: a slower peer is still reading its own.
    const auto partial = [&](int from, int j) {
      return shared.partials() + ((from * kGroups + j) * 128 * c.consumers + threadIdx.x) * 16;
    };
#pragma unroll
    for (int j = 0; j < c.tile_n / 8; ++j)
      store_to_peer(partial(scheduler.rank, j % kGroups), shared.partials_full(), j / kGroups,
                    accumulators + 4 * j);
    barrier_wait_for_peers(shared.partials_full());
#pragma unroll
    for (int i = 0; i < kGroups * c.split_k; ++i) {
      const int j = i / c.split_k;
      const auto part = widen_all<Accumulator>(load_shared(partial(i % c.split_k, j)));
#pragma unroll
      for (int e = 0; e < 4; ++e)
        accumulators[4 * j + e] = i % c.split_k == 0 ? part[e] : accumulators[4 * j + e] + part[e];
    }
  }
};

}  // namespace taut::gemm
