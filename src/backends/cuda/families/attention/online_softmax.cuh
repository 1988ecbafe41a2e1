// Online softmax (Milakov and Gimelshein, 2018, arXiv:1805.02867) of 16 rows that a warp holds as
// tensor-core fragments. Element 4j + 2h + e of a thread is row lane / 4 + 8h, column
// 8j + 2 * (lane % 4) + e.
#pragma once

#include "backends/cuda/families/attention/score_modifier.cuh"

namespace taut {

template <class Problem, int kKeys>
struct OnlineSoftmax {
  using P = Problem;
  using Scores = float[kKeys / 2];
  using Probabilities = Lanes<Lanes<u32, 4>, kKeys / 16>;
  /// A region's scores go to base 2 only after the shift, which spares clamping each bias.
  static constexpr float kToBase2 = P::kHasScoreRegion ? fn::kLog2E : 1;

  float largest[2] = {-infinity(), -infinity()};
  float total[2] = {0, 0};  ///< Of this thread's columns only, until they are stored.
  float correction[2];  ///< What the last update asks the earlier accumulators to be multiplied by.

  /// Of all the threads that hold row `h`.
  TAUT_DEVICE static float row_maximum(const Scores& scores, int h) {
    float most = fmaxf(scores[2 * h], scores[2 * h + 1]);
#pragma unroll
    for (int i = 4 + 2 * h; i < kKeys / 2; i += 4)
      most = fmaxf(most, fmaxf(scores[i], scores[i + 1]));
    most = fmaxf(most, __shfl_xor_sync(~0U, most, 1));
    return fmaxf(most, __shfl_xor_sync(~0U, most, 2));
  }

  TAUT_DEVICE void move_largest(int h, float most) {
    correction[h] = fn::fast_exp2((largest[h] - row_shift(most)) * kToBase2);
    largest[h] = most;
    total[h] *= correction[h];
  }

  TAUT_DEVICE float probability(float score, float late_scale, int h) const {
    return fn::fast_exp2(fmaf(score, late_scale, -row_shift(largest[h])) * kToBase2);
  }

  /// Turns the scores from a ScoreModifier into unnormalized probabilities, in place.
  TAUT_DEVICE void update(Scores& scores, float late_scale) {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      move_largest(h, fmaxf(largest[h], row_maximum(scores, h) * late_scale));
      float sum[2] = {total[h], 0};
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) {
        float& score = scores[i / 2 * 4 + 2 * h + i % 2];
        score = probability(score, late_scale, h);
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
    float factor[2];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      move_largest(h, fmaxf(largest[h], statistics[h]));
      factor[h] = probability(statistics[h], 1, h);
      total[h] += statistics[2 + h] * factor[h];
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
    using Pair = typename Chunk<2 * sizeof(typename P::Result)>::Type;
    using Four = typename Chunk<4 * sizeof(typename P::Result)>::Type;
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
        const auto own = each<2>([&](int i) {
          const float* pair = &accumulators[4 * (j + (paired ? i : 0)) + 2 * h];
          return narrow_all<typename P::Result, Pair>(
              Lanes<float, 2>{pair[0] * scale, pair[1] * scale});
        });
        const bool odd = quad % 2 == 1;
        const Pair other = shuffle_xor(odd ? own[0] : own[1], 1);
        const Lanes<Pair, 2> four{odd ? other : own[0], odd ? own[1] : other};
        if (row < p.queries() && (paired || !odd))
          *reinterpret_cast<Four*>(result + 8 * (j + quad % 2) + quad / 2 * 4) =
              bit_cast<Four>(four);
      }
    }
  }
};

}  // namespace taut
