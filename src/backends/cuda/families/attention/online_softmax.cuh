// Online softmax (Milakov and Gimelshein, 2018, arXiv:1805.02867) of 16 rows that a warp holds as
// tensor-core fragments. Element 4j + 2h + e of a thread is row lane / 4 + 8h, column
// 8j + 2 * (lane % 4) + e.
#pragma once

#include "backends/cuda/families/attention/problem.cuh"

namespace taut {

template <class Problem, int kKeys>
struct OnlineSoftmax {
  using P = Problem;
  using Scores = float[kKeys / 2];
  using Probabilities = Lanes<Lanes<u32, 4>, kKeys / 16>;

  float largest[2] = {-infinity(), -infinity()};
  float total[2] = {0, 0};  ///< Of this thread's columns only, until they are stored.
  float correction[2];  ///< What the last update asks the earlier accumulators to be multiplied by.

  /// Runs the score region, if there is one, for this thread's scores of keys `first_key` on. A row
  /// past the last is given the last, so that its loads are safe.
  template <class Block>
  TAUT_DEVICE static auto run_region(const P& p, const Block& block, int first_row, u32 first_key) {
    Lanes<float, kKeys / 2> biases = {};
    if constexpr (P::kHasScoreRegion) {
      const int row = first_row + threadIdx.x % 32 / 4;
#pragma unroll
      for (int i = 0; i < kKeys / 2; i += P::kBiasLanes) {
        const auto some = p.biases(block.batch, block.head,
                                   ::min(row + i / 2 % 2 * 8, static_cast<int>(p.queries()) - 1),
                                   first_key / kKeys, i / 4, threadIdx.x % 4, i % 2, block.zero);
#pragma unroll
        for (int lane = 0; lane < P::kBiasLanes; ++lane) biases[i + lane] = some[lane];
      }
    }
    return biases;
  }

  /// Turns the raw scores of keys `first_key` on into unnormalized probabilities, in place.
  /// `region` is what `run_region` gave. `key_bias` has those keys' biases in base 2, if the bias
  /// is the same for all queries; without `biased`, they are zeros.
  template <class Sequence, class Block>
  TAUT_DEVICE void update(const Sequence& p, const Block& block, int first_row, int first_key,
                          const Lanes<float, kKeys / 2>& region, const float* key_bias,
                          Scores& scores, bool biased = P::kHasBias) {
    const int row = first_row + threadIdx.x % 32 / 4;
    const int pair = threadIdx.x % 4 * 2;
    // Without a bias the scale waits, and shares one instruction with the shift.
    const float late_scale = biased ? 1 : score_scale(p) * fn::kLog2E;
    // A region's scores go to base 2 only after the shift, which spares clamping each bias.
    constexpr float kToBase2 = P::kHasScoreRegion ? fn::kLog2E : 1;
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      scores[i] = capped_score(p, scores[i]);
      if (P::kHasScoreRegion) scores[i] = biased_score(p, scores[i], region[i], 1);
    }
    if (P::kBiasIsPerKey && biased) {
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i)
        scores[i] = biased_score(p, scores[i], key_bias[i / 4 * 8 + pair + i % 2], fn::kLog2E);
    }
    const bool may_be_cut = P::kCausal || p.keys() % kKeys != 0 || p.keys() == 0;
    if (may_be_cut && first_key + kKeys > block.visible_keys(p, first_row)) {
      __syncwarp();  // makes this a branch, rather than selects that every block of keys pays for
      const int limit[2] = {block.visible_keys(p, row) - first_key - pair,
                            block.visible_keys(p, row + 8) - first_key - pair};
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i) {
        if (i / 4 * 8 + i % 2 >= limit[i / 2 % 2]) scores[i] = -infinity();
      }
    }

#pragma unroll
    for (int h = 0; h < 2; ++h) {
      float most = fmaxf(scores[2 * h], scores[2 * h + 1]);
#pragma unroll
      for (int i = 4 + 2 * h; i < kKeys / 2; i += 4)
        most = fmaxf(most, fmaxf(scores[i], scores[i + 1]));
      most = fmaxf(most, __shfl_xor_sync(~0U, most, 1));
      most = fmaxf(largest[h], fmaxf(most, __shfl_xor_sync(~0U, most, 2)) * late_scale);
      const float shift = row_shift(most);
      correction[h] = fn::fast_exp2((largest[h] - shift) * kToBase2);
      largest[h] = most;
      float sum[2] = {total[h] * correction[h], 0};
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) {
        float& score = scores[i / 2 * 4 + 2 * h + i % 2];
        score = fn::fast_exp2(fmaf(score, late_scale, -shift) * kToBase2);
        sum[i % 2] += score;
      }
      total[h] = sum[0] + sum[1];
    }
  }

  template <int kCount>
  TAUT_DEVICE void rescale(float (&accumulators)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) accumulators[i] *= correction[i / 2 % 2];
  }

  /// Takes in the same rows' softmax over other keys, whose accumulators `other(i)` gives.
  template <int kCount, class Other>
  TAUT_DEVICE void merge(const Lanes<float, 4>& statistics, float (&accumulators)[kCount],
                         Other other) {
    constexpr float kToBase2 = P::kHasScoreRegion ? fn::kLog2E : 1;
    float factor[2];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const float most = fmaxf(largest[h], statistics[h]), shift = row_shift(most);
      correction[h] = fn::fast_exp2((largest[h] - shift) * kToBase2);
      factor[h] = fn::fast_exp2((statistics[h] - shift) * kToBase2);
      largest[h] = most;
      total[h] = total[h] * correction[h] + statistics[2 + h] * factor[h];
    }
    rescale(accumulators);
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      accumulators[i] = fmaf(other(i), factor[i / 2 % 2], accumulators[i]);
  }

  /// What `merge` takes.
  TAUT_DEVICE Lanes<float, 4> statistics() const {
    return {largest[0], largest[1], total[0], total[1]};
  }

  /// As the left operand of the second matmul, 16 keys a fragment.
  TAUT_DEVICE static Probabilities pack_probabilities(const Scores& scores) {
    return each<kKeys / 16>([&](int j) {
      return each<4>([&](int i) {
        return pack<typename P::Element>(scores[8 * j + 2 * i], scores[8 * j + 2 * i + 1]);
      });
    });
  }

  /// Divides the accumulators by the rows' totals and stores them.
  template <class Sequence, class Block, int kCount>
  TAUT_DEVICE void store_rows(const Sequence& p, const Block& block, int first_row,
                              const float (&accumulators)[kCount]) const {
    const int quad = threadIdx.x % 4;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      float sum = total[h] + __shfl_xor_sync(~0U, total[h], 1);
      const float scale = p.result_factor() * row_scale(p, sum + __shfl_xor_sync(~0U, sum, 2));
      const int row = first_row + threadIdx.x % 32 / 4 + 8 * h;
      auto* result = p.result(block.batch, block.head, row);
#pragma unroll
      for (int j = 0; j < P::kValueDepth / 8; j += 2) {
        // Neighbours swap pairs, so that each thread stores four adjacent columns and a quad whole
        // sectors.
        const bool paired = j + 1 < P::kValueDepth / 8;
        const auto own = each<4>([&](int i) {
          return accumulators[4 * (j + (paired ? i / 2 : 0)) + 2 * h + i % 2] * scale;
        });
        const bool odd = quad % 2 == 1;
        const auto other =
            each<2>([&](int i) { return __shfl_xor_sync(~0U, odd ? own[i] : own[2 + i], 1); });
        const Lanes<float, 4> four = odd ? Lanes<float, 4>{other[0], other[1], own[2], own[3]}
                                         : Lanes<float, 4>{own[0], own[1], other[0], other[1]};
        if (row < p.queries() && (paired || !odd))
          store<4>(result + 8 * (j + quad % 2) + quad / 2 * 4, four);
      }
    }
  }
};

}  // namespace taut
