// The host side of streaming.cuh.
#include <bit>

#include "backends/cuda/families/gemm/stage_rows.h"
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/weight_only/operands.h"
#include "backends/cuda/families/weight_only/streaming_config.h"

namespace taut::cuda {
namespace {

using weight_only::kLineBytes;
using weight_only::kTileColumns;
using weight_only::StreamingConfig;

constexpr int kMostRows = 16;

plan::Variant make_quantized_streaming(const KernelRequest& request,
                                       const WeightOnlyOperands& operands,
                                       const StreamingConfig& c) {
  KernelSource source(request, "backends/cuda/families/weight_only/streaming.cuh");
  operands.write(source);
  operands.write_weights(source);
  source.constant(
      "kConfig",
      format("weight_only::StreamingConfig{{.rows = {}, .pitch = {}, .block_columns = "
             "{}, .warps_k = {}, .warps_n = {}, .stages = {}, .parameter_bytes = {}}}",
             c.rows, c.pitch, c.block_columns, c.warps_k, c.warps_n, c.stages, c.parameter_bytes));
  write_stage_rows(source, operands, {c.threads(), c.rows, c.pitch});
  write_vector_epilogue(source, request, operands.sizes(), 1);
  const KernelStep launch{
      .name = "taut_weight_only_streaming",
      .blocks = ceil_div(operands.m, c.rows) * ceil_div(operands.n, c.block_columns),
      .threads = c.threads(),
      .shared_bytes = c.shared_bytes()};
  const bool fits_twice = 2 * c.shared_bytes() < request.target.shared_bytes_per_block();
  return {format("{}-bit weights, streaming, {} rows by {} columns, {} warps, {} stages",
                 operands.weights.bits, c.rows, c.block_columns, c.warps(), c.stages),
          {estimated_step(
              request, source.compile(launch, "weight_only::stream(problem)", fits_twice ? 2 : 1),
              tensor_core_cost(request, 0.1))}};
}

/// With as many stages as fit in `bytes`, if those are enough.
std::optional<StreamingConfig> fit_streaming(const WeightOnlyOperands& operands, int64_t m,
                                             int64_t sms, int warps, int bytes) {
  constexpr int kMostStages = 8, kMostTableBytes = 28 << 10;
  constexpr int kReservedBytes = 2048;  // by the driver, and for a norm's partial totals
  const int line_k = 8 * kLineBytes / operands.weights.bits;
  const int64_t lines = ceil_div(operands.channels, line_k);
  const int parameter_bytes = operands.parameter_bytes(lines * line_k);
  const int64_t most_tiles = std::max(kMostTableBytes / (kTileColumns * parameter_bytes), 1);
  const int64_t waves = ceil_div(operands.n, sms * most_tiles * kTileColumns);
  const int64_t tiles = ceil_div(operands.n, waves * sms * kTileColumns);
  StreamingConfig c{
      .rows = static_cast<int>(std::bit_ceil<std::uint64_t>(m)),
      .pitch = static_cast<int>(lines * line_k + line_k / 8),  // so that rows differ in their banks
      .block_columns = static_cast<int>(tiles * kTileColumns),
      .stages = 0,
      .parameter_bytes = parameter_bytes};
  // Of the ways to divide the warps, that with the fewest steps.
  const auto steps_of = [&](int warps_k) {
    return ceil_div(lines, warps_k) * ceil_div(tiles, warps / warps_k);
  };
  c.warps_k = warps;
  for (int warps_k = warps / 2; warps_k > 0; warps_k /= 2) {
    if (steps_of(warps_k) < steps_of(c.warps_k)) c.warps_k = warps_k;
  }
  c.warps_n = warps / c.warps_k;
  const auto wanted = static_cast<int>(std::min<int64_t>(steps_of(c.warps_k), kMostStages));
  c.stages = std::min(
      (bytes - kReservedBytes - c.shared_bytes()) / (warps * weight_only::kStageBytes), wanted);
  return c.stages >= std::min(wanted, 2) ? std::optional(c) : std::nullopt;
}

bool has_quantized_weights_and_few_rows(const KernelRequest& request) {
  return has_quantized_weights(request) &&
         request.sampled(dot_sizes(request.contraction()).m) <= kMostRows;
}

OrDeclined<Candidates> quantized_streaming_candidates(const KernelRequest& request) {
  constexpr int64_t kLongestK = 1 << 16;
  const TargetGpu& target = request.target;
  const auto operands = as_weight_only_gemm(request);
  if (!operands) return operands.declined();
  if (const auto declined = operands->why_no_parameter_table()) return *declined;
  if (operands->channels > kLongestK)
    return decline("K = {} is more than {}", operands->channels, kLongestK);
  const int64_t m = request.sampled(operands->m);
  if (m > kMostRows / 2 && !target.why_no_wgmma())
    return decline("M = {} is too many rows to beat wgmma", m);
  // Half an SM leaves room for the next matmul to fill its ring meanwhile.
  const int whole = target.shared_bytes_per_block();
  std::vector<StreamingConfig> configs;
  for (const auto& [warps, bytes] : {std::pair{8, whole / 2}, {16, whole}}) {
    if (const auto config = fit_streaming(*operands, m, target.sm_count, warps, bytes))
      find_or_add(configs, *config);
  }
  if (configs.empty())
    return decline("{} rows of K = {} do not fit in shared memory", m, operands->channels);
  return transformed(configs, [&](const StreamingConfig& config) {
    return Candidate{[=] { return make_quantized_streaming(request, *operands, config); }};
  });
}

}  // namespace

const Family kStreamingWeightOnly{.name = "weight_only/streaming",
                                  .applies = has_quantized_weights_and_few_rows,
                                  .candidates = quantized_streaming_candidates,
                                  .computes_prologue = true};

}  // namespace taut::cuda
