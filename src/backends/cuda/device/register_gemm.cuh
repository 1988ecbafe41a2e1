// The main loop of a skinny GEMM with mma.sync, whose weights go from memory straight to registers.
// X is the tensor cores' right operand, so a warp tile is 8 rows by 16 columns.
#pragma once

#include "backends/cuda/device/mma.cuh"

namespace taut {

/// Each thread keeps P::kStages loads of weights in flight. `Weights` is like WeightChunk, and a
/// thread's chunks lie kStride apart along K. `column_of(i)` is its i-th column of W.
template <class P, class Weights, int kTilesN, int kStride, class ColumnOf>
class RegisterRing {
  static constexpr int kSteps = (P::kK + kStride - 1) / kStride;

 public:
  TAUT_DEVICE RegisterRing(const P& p, int first_k, ColumnOf column_of)
      : p_(p), first_k_(first_k), column_of_(column_of) {
    ring_ = each<P::kStages>([&](int step) { return fetch(step); });
  }

  /// Goes through all of K. `rows` has the address of the thread's row of X in each warp tile.
  template <int kTilesM, class Address>
  TAUT_DEVICE void multiply(const Lanes<Address, kTilesM>& rows,
                            float (&accumulators)[kTilesN][kTilesM][4]) {
#pragma unroll 1
    for (int first_step = 0; first_step < kSteps; first_step += P::kStages) {
#pragma unroll
      for (int stage = 0; stage < P::kStages; ++stage) {
        const int step = first_step + stage;
        if (kSteps % P::kStages != 0 && step >= kSteps) break;
        const auto chunks = ring_[stage];
        if (step + P::kStages < kSteps) ring_[stage] = fetch(step + P::kStages);
        const int k = first_k_ + step * kStride;
#pragma unroll
        for (int part = 0; part < Weights::kLength / 8; ++part) {
          const auto w = each<2 * kTilesN>([&](int i) { return chunks[i].dequantize(part); });
#pragma unroll
          for (int tile_m = 0; tile_m < kTilesM; ++tile_m) {
            const auto x = Weights::ordered(
                load_piece<uint4>(rows[tile_m] + k + 8 * part, P::kK % kStride == 0 || k < P::kK));
#pragma unroll
            for (int i = 0; i < kTilesN; ++i) {
              const Lanes<u32, 4>&upper = w[2 * i], &lower = w[2 * i + 1];
              float* const sums = accumulators[i][tile_m];
              mma<typename P::Element>(sums, {upper[0], lower[0], upper[1], lower[1]}, x[0], x[1]);
              mma<typename P::Element>(sums, {upper[2], lower[2], upper[3], lower[3]}, x[2], x[3]);
            }
          }
        }
      }
    }
  }

 private:
  TAUT_DEVICE Lanes<Weights, 2 * kTilesN> fetch(int step) const {
    return each<2 * kTilesN>(
        [&](int i) { return Weights::load(p_, column_of_(i), first_k_ + step * kStride); });
  }

  const P& p_;
  int first_k_;
  ColumnOf column_of_;
  Lanes<Lanes<Weights, 2 * kTilesN>, P::kStages> ring_;
};

}  // namespace taut
