// Flash-Decoding (Dao et al., 2023): attention for a few queries and many keys, with mma.sync.
//
// The queries of all heads that share their keys make one tile of 16 rows, so those keys are read
// once. The keys are split among blocks, and again among a block's four warps. Each warp keeps its
// own online softmax. A block merges its warps' partial results, and if there are several splits,
// a second kernel merges theirs.
#pragma once

#include "backends/cuda/families/attention/mma_products.cuh"
#include "backends/cuda/families/attention/online_softmax.cuh"

namespace taut::decoding {

/// decoding_attention.cpp writes these members. kBlockKeys are those of one warp.
template <class P>
concept DecodingProblem = AttentionProblem<P> && requires(const P p) {
  P::kIsTrueFloat32, P::kBlockKeys;
  P::kGroup;  // the heads that share their keys
  P::kSplits;
  requires P::kSplits == 1 || requires { p.partials(); };
};

constexpr int kRows = 16, kWarps = 4;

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

/// Of kParts partial results for one row, which are so many words apart.
template <class P, int kParts>
TAUT_DEVICE Partial merge(const float* first, int stride, int column) {
  constexpr float kToBase2 = P::kHasBias ? fn::kLog2E : 1;  // as OnlineSoftmax keeps its scores
  const auto statistics =
      each<kParts>([&](int i) { return load<2>(first + i * stride + P::kValueDepth); });
  const auto sums = each<kParts>([&](int i) { return load<4>(first + i * stride + column); });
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

/// Calls `visit` with each of the tile's rows that exists and each fourth column, in some thread.
template <class P, class Visit>
TAUT_DEVICE void for_each_piece(const P& p, const RowTile<P>& tile, Visit visit) {
  constexpr int kPieces = P::kValueDepth / 4;
  const int count = ::min(kRows, tile.rows(p) - tile.first_row) * kPieces;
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

/// Of this thread's scores. Past an edge it is the last row's or key's, so that its loads are safe.
template <class P>
TAUT_DEVICE auto load_biases(const P& p, const RowTile<P>& tile, int first_key) {
  return each<P::kBlockKeys / 2>([&](int i) {
    const int lane = threadIdx.x % 32;
    const int row = ::min(tile.first_row + lane / 4 + i / 2 % 2 * 8, tile.rows(p) - 1);
    const int key =
        ::min(first_key + i / 4 * 8 + lane % 4 * 2 + i % 2, static_cast<int>(p.keys()) - 1);
    return static_cast<float>(p.bias(tile.batch, tile.head(row), tile.query(row), key));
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
  constexpr int kStepKeys = kWarps * P::kBlockKeys;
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
  p.dependent_launch.wait();
  queries.template start_loading<P::kThreads>(tile.first_row, tile.rows(p), [&](int row) {
    return p.query(tile.batch, tile.head(row), tile.query(row));
  });
  start_stage(0, start);
  start_stage(1, start + kStride);
  const auto query = [&](int /*tile*/, int step) {
    return load_matrices(queries.at(threadIdx.x % 16, 2 * step + threadIdx.x % 32 / 16));
  };

  Softmax softmax;
  float accumulators[1][ValueTile::kColumns / 2] = {};
  for (int first = start, stage = 0; first < end; first += kStride, stage ^= 1) {
    const auto biases = load_biases(p, tile, first + warp_key);
    wait_for_copies<1>();
    __syncthreads();
    if (first + warp_key < end) {
      typename Softmax::Scores scores[1] = {};
      add_scores<P>(query, KeyTile{keys(stage).at(warp_key, 0)}, scores);
      softmax.update(p, tile, tile.first_row, first + warp_key, biases, nullptr, scores[0]);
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
    const Partial merged = merge<P, kWarps>(warps + row * kPartialWords<P>, kTileWords, column);
    if constexpr (P::kSplits == 1) {
      store_result(p, tile, row, column, merged);
    } else {
      float* own = p.partials() + i64{blockIdx.x} * kTileWords + row * kPartialWords<P>;
      store<4>(own + column, merged.sums);
      if (column == 0)
        store<2>(own + P::kValueDepth, Lanes<float, 2>{merged.largest, merged.total});
    }
  });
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
    store_result(p, tile, row, column,
                 merge<P, P::kSplits>(splits + row * kPartialWords<P>, kTileWords, column));
  });
}

}  // namespace taut::decoding
