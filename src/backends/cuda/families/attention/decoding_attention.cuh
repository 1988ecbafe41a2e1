// Flash-Decoding (Dao et al., 2023): attention for a few queries and many keys, with mma.sync.
//
// The queries of all heads that share their keys make one tile of 16 rows, so those keys are read
// once. The keys are split among blocks, and again among a block's warps. Each warp keeps its
// own online softmax. A block merges its warps' partial results. Several splits merge theirs
// through distributed shared memory if they are a cluster, and otherwise in a second kernel.
#pragma once

#include "backends/cuda/device/hopper.cuh"
#include "backends/cuda/families/attention/mma_products.cuh"
#include "backends/cuda/families/attention/online_softmax.cuh"

namespace taut::decoding {

/// decoding_attention.cpp writes these members. kBlockKeys are those of one warp.
template <class P>
concept DecodingProblem = AttentionProblem<P> && requires(const P p) {
  P::kIsTrueFloat32, P::kBlockKeys;
  P::kGroup;  // the heads that share their keys
  P::kSplits;
  P::kInboxOffset;  // in shared memory, or 0 if the splits are no cluster
  requires P::kSplits == 1 || P::kInboxOffset > 0 || requires { p.partials(); };
};

constexpr int kRows = 16;

/// A tile's rows are of different heads, so any bias differs from row to row.
template <class P>
struct WithBiasByRow : P {
  static constexpr bool kBiasIsPerKey = false, kHasScoreRegion = P::kHasBias;
};

/// Row r of a group of heads is query r / kGroup of its head r % kGroup.
template <class P>
struct RowTile {
  int batch, first_head, first_row;

  TAUT_DEVICE RowTile(const P& p, int index) {
    const int tiles = (static_cast<int>(p.queries()) * P::kGroup + kRows - 1) / kRows;
    first_row = take_digit(index, tiles) * kRows;
    first_head = take_digit(index, static_cast<int>(p.heads()) / P::kGroup) * P::kGroup;
    batch = index;
  }

  TAUT_DEVICE static int rows(const P& p) { return static_cast<int>(p.queries()) * P::kGroup; }
  /// Of four columns, in the rows that exist.
  TAUT_DEVICE int pieces(const P& p) const {
    return ::min(kRows, rows(p) - first_row) * (P::kValueDepth / 4);
  }
  TAUT_DEVICE int head(int row) const { return first_head + row % P::kGroup; }
  TAUT_DEVICE static int query(int row) { return row / P::kGroup; }
  TAUT_DEVICE static int visible_keys(const P& p, int row) {
    return QueryBlock<P, kRows>::visible_keys(p, query(row));
  }
};

/// A row's partial result is its accumulators, its largest score and the total of its weights.
template <class P>
constexpr int kPartialWords = P::kValueDepth + 4;

/// Four columns of such a row.
struct Partial {
  Lanes<float, 4> sums;
  float largest, total;
};

/// Of kParts partial results for the same columns, which are so many words apart.
template <class P, int kParts>
TAUT_DEVICE Partial merge(const float* first_sums, const float* first_statistics, int stride) {
  constexpr float kToBase2 = P::kHasBias ? fn::kLog2E : 1;  // as OnlineSoftmax keeps its scores
  const auto statistics =
      each<kParts>([&](int i) { return load<2>(first_statistics + i * stride); });
  const auto sums = each<kParts>([&](int i) { return load<4>(first_sums + i * stride); });
  Partial merged{{}, -infinity(), 0};
#pragma unroll
  for (int i = 0; i < kParts; ++i) merged.largest = fmaxf(merged.largest, statistics[i][0]);
#pragma unroll
  for (int i = 0; i < kParts; ++i) {
    const float weight = fn::fast_exp2((statistics[i][0] - row_shift(merged.largest)) * kToBase2);
    merged.total += weight * statistics[i][1];
#pragma unroll
    for (int e = 0; e < 4; ++e) merged.sums[e] += weight * sums[i][e];
  }
  return merged;
}

/// Of the partial results of kParts tiles, which follow each other.
template <class P, int kParts>
TAUT_DEVICE Partial merge_tiles(const float* tiles, int row, int column) {
  const float* first = tiles + row * kPartialWords<P>;
  return merge<P, kParts>(first + column, first + P::kValueDepth, kRows * kPartialWords<P>);
}

/// Calls `visit` with each of the tile's rows that exists and each fourth column, in some thread.
template <class P, class Visit>
TAUT_DEVICE void for_each_piece(const P& p, const RowTile<P>& tile, Visit visit) {
  constexpr int kPieces = P::kValueDepth / 4;
  const int count = tile.pieces(p);
  for (int i = threadIdx.x; i < count; i += P::kThreads) visit(i / kPieces, i % kPieces * 4);
}

template <class P>
TAUT_DEVICE void store_result(const P& p, const RowTile<P>& tile, int row, int column,
                              const Partial& merged) {
  const float scale = p.result_factor() * row_scale(p, merged.total);
  row += tile.first_row;
  store<4>(p.result(tile.batch, tile.head(row), tile.query(row)) + column,
           each<4>([&](int e) { return merged.sums[e] * scale; }));
}

/// Where a cluster's splits merge. The blocks take a tile's pieces in turn, and each sends its
/// partial result for a piece to that piece's block.
template <class P>
struct Inbox {
  static constexpr int kPieces = P::kValueDepth / 4, kSlotWords = 8, kBarrierBytes = 16;

  u8* memory;
  int rank = blockIdx.x % P::kSplits;

  TAUT_DEVICE u32 barrier() const { return shared_address(memory); }
  TAUT_DEVICE float* slot(int piece, int sender) const {
    return reinterpret_cast<float*>(memory + kBarrierBytes) +
           (piece / P::kSplits * P::kSplits + sender) * kSlotWords;
  }

  TAUT_DEVICE void open(int pieces) const {
    const int own = (pieces + P::kSplits - 1 - rank) / P::kSplits;
    open_inbox(barrier(), own * P::kSplits * kSlotWords * 4);
  }

  TAUT_DEVICE void send(int row, int column, const Partial& partial) const {
    const int piece = row * kPieces + column / 4;
    const u32 address = shared_address(slot(piece, rank));
    const float statistics[4] = {partial.largest, partial.total};
    store_to_peer(address, barrier(), piece % P::kSplits, partial.sums.at);
    store_to_peer(address + 16, barrier(), piece % P::kSplits, statistics);
  }

  TAUT_DEVICE void finish(const P& p, const RowTile<P>& tile) const {
    barrier_wait_for_peers(barrier());
    for (int i = threadIdx.x * P::kSplits + rank; i < tile.pieces(p);
         i += P::kThreads * P::kSplits) {
      store_result(p, tile, i / kPieces, i % kPieces * 4,
                   merge<P, P::kSplits>(slot(i, 0), slot(i, 0) + 4, kSlotWords));
    }
  }
};

/// Of this thread's scores. Past an edge it is the last row's or key's, so that its loads are safe.
template <class P>
TAUT_DEVICE auto load_biases(const P& p, const RowTile<P>& tile, int first_key) {
  return each<P::kBlockKeys / 2>([&](int i) {
    const int lane = threadIdx.x % 32;
    const int row = ::min(tile.first_row + lane / 4 + i / 2 % 2 * 8, tile.rows(p) - 1);
    const int key =
        ::min(first_key + i / 4 * 8 + lane % 4 * 2 + i % 2, static_cast<int>(p.keys()) - 1);
    return bias_of(p, tile.batch, tile.head(row), tile.query(row), key);
  });
}

/// Puts a warp's rows in shared memory.
template <class P, class Softmax, int kCount>
TAUT_DEVICE void publish(float* rows, const Softmax& softmax, const float (&accumulators)[kCount]) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    float* row = rows + (lane / 4 + 8 * h) * kPartialWords<P>;
#pragma unroll
    for (int j = 0; j < P::kValueDepth / 8; ++j) {
      store<2>(row + 8 * j + lane % 4 * 2,
               Lanes<float, 2>{accumulators[4 * j + 2 * h], accumulators[4 * j + 2 * h + 1]});
    }
    float total = softmax.total[h] + __shfl_xor_sync(~0U, softmax.total[h], 1);
    total += __shfl_xor_sync(~0U, total, 2);
    if (lane % 4 == 0) store<2>(row + P::kValueDepth, Lanes<float, 2>{softmax.largest[h], total});
  }
}

/// A block takes one split of one tile. The splits take the steps of keys in turn.
template <class P>
TAUT_DEVICE void attend_to_split(const P& p) {
  using Element = typename P::Element;
  constexpr int kWarps = P::kThreads / 32, kStepKeys = kWarps * P::kBlockKeys;
  using QueryTile = PaddedTile<Element, kRows, P::kDepth>;
  using KeyTile = PaddedTile<Element, kStepKeys, P::kDepth>;
  using ValueTile = PaddedTile<Element, kStepKeys, P::kValueDepth>;
  using Softmax = OnlineSoftmax<P, P::kBlockKeys>;

  extern __shared__ __align__(16) u8 memory[];
  const QueryTile queries{shared_address(memory)};
  const auto keys = [&](int stage) {
    return KeyTile{queries.base + QueryTile::kBytes +
                   stage * (KeyTile::kBytes + ValueTile::kBytes)};
  };
  const auto values = [&](int stage) { return ValueTile{keys(stage).base + KeyTile::kBytes}; };
  const RowTile<P> tile(p, blockIdx.x / P::kSplits);
  const int end = tile.visible_keys(p, tile.first_row + kRows - 1);
  const auto start_stage = [&](int stage, int first) {
    if (first < end) {
      keys(stage).template start_loading<P::kThreads>(
          first, end, [&](int i) { return p.key(tile.batch, tile.first_head, i); });
      values(stage).template start_loading<P::kThreads>(
          first, end, [&](int i) { return p.value(tile.batch, tile.first_head, i); });
    }
    commit_copies();  // an empty group keeps the count of those in flight
  };

  constexpr int kStride = P::kSplits * kStepKeys;
  const int start = blockIdx.x % P::kSplits * kStepKeys;
  const int warp_key = threadIdx.x / 32 * P::kBlockKeys;
  const Inbox<P> inbox{memory + P::kInboxOffset};
  if constexpr (P::kInboxOffset > 0) inbox.open(tile.pieces(p));
  // The weights that have been streamed since the last token have pushed the cache out of L2.
  for (int key = start + threadIdx.x; key < ::min(start + kStepKeys, end); key += P::kThreads) {
    prefetch_bytes<P::kDepth * sizeof(Element)>(p.key(tile.batch, tile.first_head, key));
    prefetch_bytes<P::kValueDepth * sizeof(Element)>(p.value(tile.batch, tile.first_head, key));
  }
  p.dependent_launch.wait();
  queries.template start_loading<P::kThreads>(tile.first_row, tile.rows(p), [&](int row) {
    return p.query(tile.batch, tile.head(row), tile.query(row));
  });
  start_stage(0, start);
  start_stage(1, start + kStride);
  const auto query = [&](int /*tile*/, int step) {
    return load_matrices(queries.at(threadIdx.x % 16, 2 * step + threadIdx.x % 32 / 16));
  };

  const ScoreModifier<P, P::kBlockKeys, false> modifier(p, tile, tile.first_row);
  Softmax softmax;
  float accumulators[1][ValueTile::kColumns / 2] = {};
  for (int first = start, stage = 0; first < end; first += kStride, stage ^= 1) {
    const auto biases = load_biases(p, tile, first + warp_key);
    wait_for_copies<1>();
    __syncthreads();
    if (first + warp_key < end) {
      typename Softmax::Scores scores[1] = {};
      add_scores<P>(query, KeyTile{keys(stage).at(warp_key, 0)}, scores);
      softmax.update(scores[0],
                     modifier.apply(p, tile, first + warp_key, biases, nullptr, scores[0]));
      softmax.rescale(accumulators[0]);
      const ValueTile own{values(stage).at(warp_key, 0)};
      if constexpr (kIsHalf<Element>) {
        add_half_values<P>(each<1>([&](int) { return Softmax::pack_probabilities(scores[0]); }),
                           own, accumulators);
      } else {
        add_float_values<P>(scores, own, accumulators);
      }
    }
    __syncthreads();  // every warp is done with the stage
    start_stage(stage, first + 2 * kStride);
  }

  // The warps' results take the tiles' place. Without any keys, the queries may still be landing.
  wait_for_copies<0>();
  __syncthreads();
  constexpr int kTileWords = kRows * kPartialWords<P>;
  auto* const warps = reinterpret_cast<float*>(memory);
  publish<P>(warps + threadIdx.x / 32 * kTileWords, softmax, accumulators[0]);
  __syncthreads();
  for_each_piece(p, tile, [&](int row, int column) {
    const Partial merged = merge_tiles<P, kWarps>(warps, row, column);
    if constexpr (P::kSplits == 1) {
      store_result(p, tile, row, column, merged);
    } else if constexpr (P::kInboxOffset > 0) {
      inbox.send(row, column, merged);
    } else {
      float* own = p.partials() + i64{blockIdx.x} * kTileWords + row * kPartialWords<P>;
      store<4>(own + column, merged.sums);
      if (column == 0)
        store<2>(own + P::kValueDepth, Lanes<float, 2>{merged.largest, merged.total});
    }
  });
  if constexpr (P::kInboxOffset > 0) inbox.finish(p, tile);
}

template <DecodingProblem P>
TAUT_DEVICE void attend(const P& p) {
  attend_to_split(WithBiasByRow<P>{p});
}

/// A block takes one tile.
template <DecodingProblem P>
TAUT_DEVICE void merge_splits(const P& p) {
  constexpr int kTileWords = kRows * kPartialWords<P>;
  const RowTile<P> tile(p, blockIdx.x);
  const float* splits = p.partials() + i64{blockIdx.x} * P::kSplits * kTileWords;
  p.dependent_launch.wait();
  for_each_piece(p, tile, [&](int row, int column) {
    store_result(p, tile, row, column, merge_tiles<P, P::kSplits>(splits, row, column));
  });
}

}  // namespace taut::decoding
