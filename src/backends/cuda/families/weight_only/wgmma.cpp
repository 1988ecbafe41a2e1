// The host side of wgmma.cuh.
#include <bit>

#include "backends/cuda/families/gemm/swapped.h"
#include "backends/cuda/families/gemm/tensor_maps.h"
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/weight_only/operands.h"

namespace taut::cuda {
namespace {

using gemm::SwappedConfig;

plan::Variant make_quantized_wgmma(const KernelRequest& request, const WeightOnlyOperands& operands,
                                   const SwappedConfig& config) {
  const loop::PackedWeights& weights = operands.weights;
  KernelSource source(request, "backends/cuda/families/weight_only/wgmma.cuh");
  operands.write_weights(source);
  const TensorMapSpec map = matrices_map(
      {.buffer = weights.values.buffer, .pitch = weights.row_bytes()}, weights.values.type, 1,
      weights.rows, weights.row_bytes(), config.tile_n, 8 * config.x_blocks * weights.bits);
  const KernelStep kernel =
      compile_swapped_gemm(request, operands, config, source, "weight_only::QuantizedWeights",
                           {.name = "taut_weight_only_wgmma", .tensor_maps = {map}});
  return {format("{}-bit weights, {}", weights.bits, to_string(config)),
          {estimated_step(request, kernel, tensor_core_cost(request, 0.8))}};
}

/// Completes a tiling whose stages have `row_bytes` of each column's weights.
SwappedConfig with_weights(SwappedConfig c, const WeightOnlyOperands& operands, int row_bytes) {
  const loop::PackedWeights& weights = operands.weights;
  c.x_blocks = row_bytes / 8 / weights.bits;
  c.column_bytes = row_bytes;
  const int64_t stage_k = int64_t{64} * c.x_blocks, steps = ceil_div(weights.length, stage_k);
  const int64_t span_blocks = c.tile_m < 256 ? 16 : 8;  // the largest stages leave little room
  while (c.span_steps < steps && c.span_steps * stage_k < span_blocks * weights.block &&
         (!c.persistent || steps % (int64_t{2} * c.span_steps) == 0))
    c.span_steps *= 2;
  c.span_bytes = operands.parameter_bytes(c.span_steps * stage_k);
  return c;
}

std::vector<SwappedConfig> quantized_tilings(const WeightOnlyOperands& operands, int64_t m) {
  const auto most_rows =
      static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<int64_t>(m, 16, 128)));
  std::vector<SwappedConfig> tilings;
  for (SwappedConfig c : small_swapped_tilings(most_rows)) {
    // Whole lines of weights are read faster, where X leaves room for stages that long.
    const bool has_room =
        c.tile_m <= 32 || (c.tile_m == 64 && c.blocks_per_sm == 1 && c.slices <= 2);
    tilings.push_back(with_weights(c, operands, has_room ? 128 : 64));
  }
  if (m > 64)
    tilings.push_back(
        with_weights({.tile_m = 128, .tile_n = 256, .persistent = true}, operands, 64));
  if (m > 128)
    tilings.push_back(
        with_weights({.tile_m = 256, .tile_n = 128, .persistent = true}, operands, 64));
  return tilings;
}

OrDeclined<Candidates> quantized_wgmma_candidates(const KernelRequest& request) {
  constexpr int kMost = 4;
  constexpr double kDequantizingCycles = 28;
  if (const auto declined = request.target.why_no_wgmma()) return *declined;
  const auto operands = as_weight_only_gemm(request);
  if (!operands) return operands.declined();
  if (const auto declined = operands->why_no_parameter_table()) return *declined;
  const int64_t m = request.sampled(operands->m);
  if (m <= 2 && !request.taken_by.empty())
    return decline("M = {} is too few rows to beat {}", m, request.taken_by.front());
  const auto configs = shortlist_swapped_configs(
      request, *operands, quantized_tilings(*operands, m), kMost,
      [=](int tile_m) { return std::max(tile_m / 2.0, kDequantizingCycles) + 10; });
  return transformed(configs, [&](const SwappedConfig& config) {
    return Candidate{[=] { return make_quantized_wgmma(request, *operands, config); }};
  });
}

}  // namespace

const Family kWgmmaWeightOnly{.name = "weight_only/wgmma",
                              .applies = has_quantized_weights,
                              .candidates = quantized_wgmma_candidates};

}  // namespace taut::cuda
