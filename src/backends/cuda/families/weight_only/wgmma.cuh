// Weight-only GEMM (W4A16, W8A16) with wgmma, for any number of rows on Hopper, in the manner of
// Machete: the weights are dequantized in registers, and are wgmma's left operand.
//
// They are read as the plan stores them, so that one copy serves every kernel. The four threads of
// a column each load the same 16 bytes from shared memory, and pick their own pairs out of them.
// One step of 32 along K is dequantized while the tensor cores multiply the step before.
#pragma once

#include "backends/cuda/device/swapped_weights.cuh"
#include "backends/cuda/families/weight_only/parameters.cuh"

namespace taut::weight_only {

template <HasPackedWeights P>
class QuantizedWeights {
  static constexpr auto c = P::kConfig;
  static constexpr int kStageK = 64 * c.x_blocks, kRowBytes = kStageK * P::kBits / 8;
  static constexpr int kOwnColumns = 2 * c.column_blocks(), kUnitsEachStep = P::kBits / 4;
  /// One scale for a whole column is applied to the accumulators.
  static constexpr bool kScalesLast = P::kBlock == P::kK;
  static constexpr bool kHasParameters = !kScalesLast || P::kHasZeros;
  using Parameters = ParameterTable<P, c.tile_n, c.span_steps * kStageK, kStageK>;

 public:
  static constexpr int kCountedBytes = c.tile_n * kRowBytes;
  /// Dequantizing sets the speed of 64 rows. Over a short ring, unrolling makes addresses constant.
  static constexpr int kUnroll = c.tile_m == 64 && c.slices == 1 && c.stages <= 4 ? c.stages : 1;

  TAUT_DEVICE explicit QuantizedWeights(int first_column)
      : own_(computed_once(first_column + gemm::column_in_block())),
        slot_(computed_once(own_ / 2)),
        // In the 128-byte swizzle, unit u of row r lies at u ^ (r % 8). In the 64-byte one, it lies
        // at u ^ (r / 2 % 4).
        line_(computed_once(own_ * kRowBytes + 16 * (kRowBytes == 128 ? own_ & 7 : own_ >> 1 & 3))),
        selector_(computed_once(Dequantizer<P>::selector_for(threadIdx.x % 4))) {}

  TAUT_DEVICE static void load(const P& p, const TensorMap& map, gemm::WeightStage stage,
                               u32 barrier) {
    if (elect_one()) {
      const u32 to = shared_address(stage.memory);
      // Half a line is not read once: the next stage takes the rest.
      if (kRowBytes == 128 && p.m() <= c.tile_m) {
        tma_load_once(to, barrier, map, stage.step * kRowBytes, stage.left, 0);
      } else {
        tma_load(to, barrier, map, stage.step * kRowBytes, stage.left, 0);
      }
    }
    if constexpr (kHasParameters) {
      // The even columns come first, so that a warp reads adjacent slots.
      const auto column_of = [&](u32 slot) {
        return stage.left + slot % (c.tile_n / 2) * 2 + slot / (c.tile_n / 2);
      };
      if (stage.steps_in_span == 0)
        Parameters::template copy<32>(p, stage.span, stage.step * kStageK, column_of);
      // Each slice waits for them with its first stage of the span.
      if (stage.steps_in_span < c.slices) barrier_arrive_after_copies(barrier);
    }
  }

  template <class OnIssued>
  TAUT_DEVICE void multiply(const P& p, gemm::WeightStage stage, u32 x,
                            gemm::SwappedAccumulators<P>& accumulators, OnIssued on_issued) const {
    const int k = stage.step * kStageK;
    const auto within = [&](int i) { return own_ + i / 2 * 64 + i % 2; };
    const auto slot = [&](int i) { return slot_ + i / 2 * 32 + i % 2 * c.tile_n / 2; };
    const auto scales = each<kOwnColumns>(
        [&](int i) { return Parameters::scales(stage.span, slot(i), stage.left + within(i), k); });
    const auto zeros = each<kOwnColumns>([&](int i) {
      return Parameters::zeros(p, stage.span, slot(i), stage.left + within(i), k);
    });

    const auto fetch = [&](int step) {
      return each<kOwnColumns * kUnitsEachStep>([&](int j) {
        const int i = j / kUnitsEachStep, unit = step * kUnitsEachStep + j % kUnitsEachStep;
        return load_shared<u32>(shared_address(stage.memory) +
                                (line_ ^ 16 * (unit ^ (kRowBytes == 128 ? i % 2 : 0))) +
                                (i / 2 * 64 + i % 2) * kRowBytes);
      });
    };
    auto next = fetch(0);
    const u64 descriptor = matrix_descriptor(x);
#pragma unroll
    for (int step = 0; step < kStageK / 32; ++step) {
      const auto units = next;
      if (step + 1 < kStageK / 32) next = fetch(step + 1);
      // For each slice of 16 along K and each block of columns, the four registers of a wgmma.
      auto operands = each<2 * c.column_blocks()>([&](int j) {
        return each<4>([&](int r) {
          const int i = j % c.column_blocks() * 2 + r % 2, slice = j / c.column_blocks();
          const int block = (32 * step + 16 * slice) * Parameters::kStepBlocks / kStageK;
          return Dequantizer<P, !kScalesLast>(scales[i], zeros[i], block)
              .adjacent_pair(units[i * kUnitsEachStep + (P::kBits == 8 ? slice : 0)],
                             r / 2 + (P::kBits == 8 ? 0 : 2 * slice), selector_);
        });
      });
#pragma unroll
      for (auto& operand : operands.at) pin_registers(operand.at);  // ahead of the fence
      wgmma_fence();
#pragma unroll
      for (int j = 0; j < 2 * c.column_blocks(); ++j) {
        const int slice = 2 * step + j / c.column_blocks();
        wgmma<typename P::Element>(
            accumulators[j % c.column_blocks()], operands[j],
            advance_descriptor(descriptor, slice / 4 * c.tile_m * 128 + slice % 4 * 32));
      }
      wgmma_commit();
      wgmma_wait<1>();  // frees the registers of the step before
      if (step == 0) on_issued();
    }
  }

  TAUT_DEVICE static void finish(const P& p, int column, float (&accumulators)[c.tile_m / 2]) {
    if constexpr (kScalesLast) {
      const auto scales =
          each<2>([&](int i) { return widen(p.scale(::min(column + i, P::kN - 1))); });
#pragma unroll
      for (int i = 0; i < c.tile_m / 2; ++i) accumulators[i] *= scales[i / 2 % 2];
    }
  }

 private:
  u32 own_;          ///< The first of this thread's columns, within the tile.
  u32 slot_, line_;  ///< Its place in the table of parameters, and that of its weights in a stage.
  u32 selector_;
};

}  // namespace taut::weight_only
