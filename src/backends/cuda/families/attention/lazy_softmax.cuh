// Online softmax with the conditional rescaling of FlashAttention-4, for probabilities of 16 bits.
// A row's shift moves only when a score is so far above it that its probability would not fit. Most
// blocks of keys then need no maximum either: the sum of the probabilities shows that all of them
// fit. If it does not, the warp starts the block again. A row gets the same bits either way, so it
// does not depend on the other rows.
#pragma once

#include "backends/cuda/families/attention/online_softmax.cuh"

namespace taut {

template <class P, int kKeys>
struct LazySoftmax : OnlineSoftmax<P, kKeys> {
  using Base = OnlineSoftmax<P, kKeys>;
  using Base::kToBase2, Base::largest, Base::total;

  static constexpr float kHeadroom = 15.5F;      // in base 2
  static constexpr float kLargestSum = 0x1p15F;  // less, so that rounding cannot tell them apart
  static constexpr float kMasked = -5000;        // a row with only such scores has more to come

  /// Whether the next block is likely to fit. It is not where scores keep rising, as with ALiBi.
  bool is_settled = false;

  /// For scores from a ScoreModifier. It also rescales the accumulators, where that is needed.
  template <int kCount>
  TAUT_DEVICE typename Base::Probabilities exponentiate(const typename Base::Scores& scores,
                                                        float late_scale,
                                                        float (&accumulators)[kCount]) {
#pragma unroll 1
    for (bool is_guess = is_settled;; is_guess = false) {
      const bool is_steady = is_guess || make_room(scores, late_scale, accumulators);
      Lanes<float, 4> sums;
      const auto probabilities = each<kKeys / 16>([&](int j) {
        return each<4>([&](int i) {
          const auto pair = each<2>([&](int e) {
            return this->probability(scores[8 * j + 2 * i + e], late_scale, i % 2);
          });
          sums[i] = j == 0 ? pair[0] + pair[1] : sums[i] + (pair[0] + pair[1]);
          return pack<typename P::Element>(pair[0], pair[1]);
        });
      });
      const auto added = each<2>([&](int h) { return sums[h] + sums[2 + h]; });
      is_settled = __all_sync(~0U, is_steady && added[0] + added[1] <= kLargestSum);
      if (is_settled || !is_guess) {
        total[0] += added[0], total[1] += added[1];
        return probabilities;
      }
    }
  }

 private:
  /// Returns whether both rows have seen a key that is not masked, and have not risen since.
  template <int kCount>
  TAUT_DEVICE bool make_room(const typename Base::Scores& scores, float late_scale,
                             float (&accumulators)[kCount]) {
    bool is_steady = true;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const float most = Base::row_maximum(scores, h) * late_scale;
      const bool rises = (most - largest[h]) * kToBase2 > kHeadroom;
      is_steady = is_steady && (largest[h] > kMasked ? !rises : most > kMasked);
      this->move_largest(h, rises ? most : largest[h]);
    }
    this->rescale(accumulators);
    return is_steady;
  }
};

}  // namespace taut
