// What comes between attention's first matmul and its softmax: the soft cap, the bias and the
// masks, for the 16 rows of a warp. online_softmax.cuh has their layout.
#pragma once

#include "backends/cuda/families/attention/problem.cuh"

namespace taut {

/// Without kUsesIntervals, the caller's biases always count.
template <class P, int kKeys, bool kUsesIntervals = P::kHasIntervals>
class ScoreModifier {
 public:
  using Biases = Lanes<float, kKeys / 2>;

  template <class Block>
  TAUT_DEVICE ScoreModifier(const P& p, const Block& block, int first_row) : first_row_(first_row) {
    if constexpr (kUsesIntervals) {
      intervals_ = each<2>([&](int h) { return interval_of(p, block.batch, safe_row(p, h)); });
      has_holes_ =
          p.has_holes(block.batch, safe_row(p, 0)) | p.has_holes(block.batch, safe_row(p, 1));
    }
  }

  /// Runs the score region for the keys from `first_key` on, unless it is seldom needed.
  template <class Block>
  TAUT_DEVICE Biases load_biases(const P& p, const Block& block, int first_key) const {
    Biases biases = {};
    if constexpr (P::kHasScoreRegion && !kUsesIntervals)
      run_region(p, block, first_key, [&](int i, float bias) { biases[i] = bias; });
    return biases;
  }

  /// If the bias is the same for all queries, `key_bias` has it in base 2; without `biased`, it is
  /// zeros. Returns the scale that must still multiply the scores.
  template <class Sequence, class Block>
  TAUT_DEVICE float apply(const Sequence& p, const Block& block, int first_key,
                          const Biases& biases, const float* key_bias, float (&scores)[kKeys / 2],
                          bool biased = P::kHasBias) const {
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) scores[i] = capped_score(p, scores[i]);
    const auto add_bias = [&](int i, float bias) {
      scores[i] = biased_score(p, scores[i], bias, P::kHasScoreRegion ? 1 : fn::kLog2E);
    };
    if constexpr (kUsesIntervals) {
      biased = __any_sync(~0U, has_holes_);
      biased ? run_region(p, block, first_key, add_bias) : keep_intervals(first_key, scores);
    } else if (biased) {
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i)
        add_bias(i, P::kHasScoreRegion ? biases[i] : key_bias[offset(i) + own_key()]);
    }
    const bool may_be_cut = P::kCausal || p.keys() % kKeys != 0 || p.keys() == 0;
    if (may_be_cut && first_key + kKeys > block.visible_keys(p, first_row_)) {
      __syncwarp();  // makes this a branch, rather than selects that every block of keys pays for
      const auto limits =
          each<2>([&](int h) { return block.visible_keys(p, row(h)) - first_key - own_key(); });
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i) {
        if (offset(i) >= limits[i / 2 % 2]) scores[i] = -infinity();
      }
    }
    // Without a bias the scale waits, and shares one instruction with the shift.
    return biased ? 1 : score_scale(p) * (P::kHasScoreRegion ? 1 : fn::kLog2E);
  }

 private:
  /// The key of a thread's score `i` is the sum of these two, within the block of keys.
  TAUT_DEVICE static int own_key() { return threadIdx.x % 4 * 2; }
  TAUT_DEVICE static int offset(int i) { return i / 4 * 8 + i % 2; }

  TAUT_DEVICE int row(int h) const { return first_row_ + threadIdx.x % 32 / 4 + 8 * h; }
  /// A row past the last is given the last, so that its loads are safe.
  TAUT_DEVICE int safe_row(const P& p, int h) const {
    return ::min(row(h), static_cast<int>(p.queries()) - 1);
  }

  template <class Block, class Use>
  TAUT_DEVICE void run_region(const P& p, const Block& block, u32 first_key, Use use) const {
#pragma unroll
    for (int i = 0; i < kKeys / 2; i += P::kBiasLanes) {
      const auto some = p.biases(block.batch, block.head, safe_row(p, i / 2 % 2), first_key / kKeys,
                                 i / 4, threadIdx.x % 4, i % 2, block.zero);
#pragma unroll
      for (int lane = 0; lane < P::kBiasLanes; ++lane) use(i + lane, some[lane]);
    }
  }

  TAUT_DEVICE void keep_intervals(int first_key, float (&scores)[kKeys / 2]) const {
    const auto is_cut = [&](KeyInterval own) {
      return own.first > first_key || own.end < first_key + kKeys;
    };
    if (!__any_sync(~0U, is_cut(intervals_[0]) || is_cut(intervals_[1]))) return;
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      if (!intervals_[i / 2 % 2].has(first_key + own_key() + offset(i))) scores[i] = -infinity();
    }
  }

  int first_row_;
  Lanes<KeyInterval, 2> intervals_ = {};
  int has_holes_ = 0;
};

}  // namespace taut
