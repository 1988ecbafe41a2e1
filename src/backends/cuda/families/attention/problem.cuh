// What the attention kernels share. They work in base 2: scores are multiplied by log2(e), so that
// each exponential is one instruction.
#pragma once

#include "backends/cuda/device/problem.cuh"
#include "backends/cuda/device/thread_group.cuh"

namespace taut {

/// `AttentionOperands::source` generates these members. A head is a query's head, or a part of
/// one that has kValueDepth of its values' columns.
template <class P>
concept AttentionProblem = KernelProblem<P> && requires(const P p, int i) {
  typename P::Element;
  typename P::Result;
  P::kDepth, P::kValueDepth;  // the head sizes of the queries and keys, and of the values
  p.batch(), p.heads(), p.queries(), p.keys();
  p.query_head(i), p.value_column(i);
  p.key_head(i);  // differs from the head in grouped-query attention
  // The address of a row, by (batch, head, position).
  p.query(i, i, i), p.key(i, i, i), p.value(i, i, i), p.result(i, i, i);
  p.scale();
  P::kCap;            // the soft cap, or 0
  p.result_factor();  // quantizes the result, or is 1

  P::kCausal;
  // A bias is either the same for all queries, or a score region.
  P::kHasBias, P::kBiasIsPerKey, P::kHasScoreRegion;
  p.bias(i, i, i, i);  // by (batch, head, query, key)
  // The same for kBiasLanes adjacent keys, by (batch, head, query, block of keys, group of 8 in the
  // block, pair in the group, key in the pair, zero). The keys may lie past the last. The compiler
  // may share and move its loads, but not before it knows the zero.
  requires !P::kHasScoreRegion || requires { p.biases(i, i, i, i, i, i, i, i), P::kBiasLanes; };
  // The keys that the bias leaves visible, by (batch, query). An empty range stands for all.
  P::kHasKeyRange, p.first_key(i, i), p.key_end(i, i);
  // Where a row has no holes, its range may stand for its score region.
  P::kHasIntervals, p.has_holes(i, i);
  P::kHiding;     // if negative, a bias at or below it masks its score
  P::kUnguarded;  // whether a wholly masked row gives NaN rather than zeros
  requires !P::kIsPacked || requires { p.skipped(); };  // as op::Attention has it
};

/// For the kernels in which each warp takes kWarpRows queries, and kBlockKeys keys at a time.
template <class P>
concept TiledAttentionProblem = AttentionProblem<P> && requires {
  P::kWarpRows, P::kBlockKeys;
};

/// One of several packed sequences, with its own length and with positions from its own start.
template <class P>
struct PackedSequence : P {
  using Index = typename P::Index;
  int start, length;

  TAUT_DEVICE Index queries() const { return length; }
  TAUT_DEVICE Index keys() const { return length; }
  TAUT_DEVICE auto query(Index, Index head, Index row) const {
    return P::query(0, head, start + row);
  }
  TAUT_DEVICE auto key(Index, Index head, Index row) const { return P::key(0, head, start + row); }
  TAUT_DEVICE auto value(Index, Index head, Index row) const {
    return P::value(0, head, start + row);
  }
  TAUT_DEVICE auto result(Index, Index head, Index row) const {
    return P::result(0, head, start + row);
  }
  TAUT_DEVICE auto bias(Index, Index head, Index, Index key) const {
    return P::bias(0, head, 0, start + key);
  }
};

/// The problem as one sequence of the batch sees it. A whole warp calls it. If they are packed, the
/// previous kernel must have ended.
template <class P>
TAUT_DEVICE decltype(auto) sequence_of(const P& p, int batch) {
  if constexpr (P::kIsPacked) {
    // The shuffles tell the compiler that the warp does not diverge.
    const int before = __shfl_sync(~0U, p.skipped()[batch], 0), longest = p.queries();
    const int after = __shfl_sync(~0U, p.skipped()[batch + 1], 0);
    return PackedSequence<P>{p, batch * longest - before, longest + before - after};
  } else {
    return p;
  }
}

/// A mask of the lowest float stays finite, so that a row which it covers is still averaged.
TAUT_DEVICE float bias_in_base_2(float bias) {
  constexpr float kLowest = -3.4028234663852886e38F;
  return bias == -infinity() ? bias : fn::max(bias * fn::kLog2E, kLowest);
}

/// What to subtract from a row's scores. A row that has seen only minus infinity stays at zero.
TAUT_DEVICE float row_shift(float largest) { return largest == -infinity() ? 0 : largest; }

/// A raw score under the soft cap, if there is one. `score_scale` must still multiply it.
template <class Problem>
TAUT_DEVICE float capped_score(const Problem& p, float score) {
  if constexpr (Problem::kCap > 0) {
    score *= p.scale() / Problem::kCap;
    if constexpr (kIsHalf<typename Problem::Element>) {
      asm("tanh.approx.f32 %0, %0;" : "+f"(score));  // about as exact as the operands
    } else {
      score = fn::tanh(score);
    }
  }
  return score;
}

template <class Problem>
TAUT_DEVICE float score_scale(const Problem& p) {
  return Problem::kCap > 0 ? Problem::kCap : p.scale();
}

/// A bias that masks takes the place of the score, even of a NaN. `unit` is log2(e) for a bias and
/// a result in base 2, and otherwise 1.
template <class Problem>
TAUT_DEVICE float biased_score(const Problem& p, float score, float bias, float unit) {
  return Problem::kHiding < 0 && bias <= Problem::kHiding * unit
             ? bias
             : fmaf(score, score_scale(p) * unit, bias);
}

/// What to multiply a row's accumulators by. For a wholly masked row they are zeros, which this
/// keeps, or turns into NaN.
template <class Problem>
TAUT_DEVICE float row_scale(const Problem& p, float total) {
  return total == 0 && (!Problem::kUnguarded || p.keys() == 0) ? 0 : 1 / total;
}

/// The keys that the bias leaves visible to one query.
struct KeyInterval {
  int first, end;

  TAUT_DEVICE bool has(int key) const { return u32(key - first) < u32(end - first); }
};

template <class Problem>
TAUT_DEVICE KeyInterval interval_of(const Problem& p, typename Problem::Index batch, int row) {
  const int first = p.first_key(batch, row), end = p.key_end(batch, row);
  return first < end ? KeyInterval{first, end} : KeyInterval{0, static_cast<int>(p.keys())};
}

/// For the kernels that take one score at a time. They too go by the intervals, so that all kernels
/// agree even on the made-up operands that tuning gives them.
template <class Problem>
TAUT_DEVICE float bias_of(const Problem& p, typename Problem::Index batch, int head, int row,
                          int key) {
  if (Problem::kHasIntervals && !p.has_holes(batch, row))
    return interval_of(p, batch, row).has(key) ? 0 : -infinity();
  return p.bias(batch, head, row, key);
}

/// The keys that one block goes through.
struct KeyRange {
  int first_block, end;
};

/// The queries of one block, and the keys that they see.
template <class Problem, int kBlockRows>
struct QueryBlock {
  /// Whether one warp passes the range of keys to the others, through shared memory.
  static constexpr bool kSharesRange = Problem::kHasKeyRange || Problem::kHasScoreRegion;

  typename Problem::Index batch;
  int head, first_row;
  int first_key = 0, key_end;
  /// Once it comes from shared memory, it keeps the bias's loads behind the wait for their data.
  int zero = 0;

  TAUT_DEVICE explicit QueryBlock(const Problem& p, u32 index = blockIdx.x) {
    const u32 blocks = (p.queries() + kBlockRows - 1) / kBlockRows;
    // Under a causal mask the last rows take longest, so all of those start first.
    const u32 matrices = p.batch() * p.heads();
    const u32 matrix =
        p.direction.piece(Problem::kCausal ? index % matrices : index / blocks, matrices);
    // Short sequences lack their last tiles, which a persistent block must not always be given.
    const u32 turn = Problem::kIsPacked ? matrix * 0x9e3779b1U >> 24 : 0;
    first_row =
        (Problem::kCausal ? blocks - 1 - index / matrices : (index + turn) % blocks) * kBlockRows;
    batch = matrix / static_cast<u32>(p.heads());
    head = matrix % static_cast<u32>(p.heads());
    key_end = ::max(0, visible_keys(p, first_row + kBlockRows - 1));
  }

  /// Takes the length of its sequence. False if that ends before this block's queries.
  template <class Sequence>
  TAUT_DEVICE bool enter(const Sequence& p) {
    if constexpr (Problem::kIsPacked) key_end = visible_keys(p, first_row + kBlockRows - 1);
    return !Problem::kIsPacked || first_row < p.queries();
  }

  /// Leaves out the blocks of keys that the bias hides from all the queries. A whole warp runs it.
  TAUT_DEVICE KeyRange find_range(const Problem& p, int block_keys) const {
    if constexpr (Problem::kHasKeyRange) {
      int first = key_end;
      int end = 0;
#pragma unroll
      for (int i = 0; i < kBlockRows; i += 32) {
        const int row =
            ::min(first_row + ::min(i + static_cast<int>(threadIdx.x % 32), kBlockRows - 1),
                  static_cast<int>(p.queries()) - 1);
        const KeyInterval own = interval_of(p, batch, row);
        first = ::min(first, own.first);
        end = ::max(end, own.end);
      }
      end = ::min(warp_maximum(end), key_end);
      return {::max(::min(-warp_maximum(-first), end - 1), 0) / block_keys, end};
    }
    return {0, key_end};
  }

  TAUT_DEVICE void take_range(KeyRange range, int block_keys) {
    zero = range.first_block >> 31;
    if constexpr (Problem::kHasKeyRange) {
      first_key = range.first_block * block_keys;
      key_end = range.end;
    }
  }

  TAUT_DEVICE static u32 count(const Problem& p) {
    return p.batch() * p.heads() * ((p.queries() + kBlockRows - 1) / kBlockRows);
  }

  template <class Sequence>
  TAUT_DEVICE static int visible_keys(const Sequence& p, int row) {
    const int keys = p.keys();
    return Problem::kCausal ? ::min(keys, row + 1 + keys - static_cast<int>(p.queries())) : keys;
  }
};

}  // namespace taut
