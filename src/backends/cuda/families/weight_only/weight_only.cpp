// The host side of gemm.cuh and gemv.cuh.
#include "backends/cuda/families/weight_only/weight_only.h"

#include <array>

#include "backends/cuda/families/generic/generic.h"
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/weight_only/operands.h"

namespace taut::cuda {
namespace {

struct GemmTiling {
  int warps;    ///< They split K.
  int rows;     ///< Of a block: a multiple of 8.
  int columns;  ///< A multiple of 16.
  int stages;   ///< The loads of weights that a thread keeps in flight.

  bool operator==(const GemmTiling&) const = default;
};

struct GemvTiling {
  int warps;    ///< They split K.
  int columns;  ///< Of a block: 4 or 8.

  bool operator==(const GemvTiling&) const = default;
};

KernelSource weight_only_source(const KernelRequest& request, const WeightOnlyOperands& operands,
                                const std::string& header) {
  KernelSource source(request, header);
  operands.write(source);
  operands.write_weights(source);
  operands.a.write(source, "a", source.input(operands.a.buffer, operands.type));
  write_vector_epilogue(source, request, operands.sizes(), 1);
  return source;
}

plan::Variant make_gemv(const KernelRequest& request, const WeightOnlyOperands& operands,
                        const loop::PackedWeights& weights, GemvTiling tiling) {
  KernelSource source =
      weight_only_source(request, operands, "backends/cuda/families/weight_only/gemv.cuh");
  source.constant("kColumns", tiling.columns);
  const KernelStep launch{.name = "taut_weight_only_gemv",
                          .blocks = operands.m * ceil_div(operands.n, tiling.columns),
                          .threads = 32 * tiling.warps};
  const int warps_per_sm = tiling.columns == 4 ? 32 : 16;
  return {
      format("{}-bit weights, {} columns by {} warps", weights.bits, tiling.columns, tiling.warps),
      {plan::make_step(
          source.compile(launch, "weight_only_gemv(problem)", warps_per_sm / tiling.warps))}};
}

plan::Variant make_gemm(const KernelRequest& request, const WeightOnlyOperands& operands,
                        const loop::PackedWeights& weights, const GemmTiling& tiling) {
  KernelSource source =
      weight_only_source(request, operands, "backends/cuda/families/weight_only/gemm.cuh");
  source.constant("kWarpTilesN", tiling.columns / 16);
  source.constant("kWarpTilesM", tiling.rows / 8);
  source.constant("kStages", tiling.stages);
  const KernelStep launch{
      .name = "taut_weight_only_gemm",
      .blocks = ceil_div(operands.m, tiling.rows) * ceil_div(operands.n, tiling.columns),
      .threads = 32 * tiling.warps};
  const int blocks_per_sm = tiling.rows == 8 ? std::max(16 / tiling.warps, 1) : 1;
  return {
      format("{}-bit weights, {}x{} by {} warps, {} deep", weights.bits, tiling.rows,
             tiling.columns, tiling.warps, tiling.stages),
      {estimated_step(request, source.compile(launch, "weight_only_gemm(problem)", blocks_per_sm),
                      tensor_core_cost(request, 0.25))}};
}

std::vector<GemmTiling> shortlist_gemm(int64_t m, const loop::PackedWeights& weights) {
  constexpr int kMostPartialSums = 8192;  // in shared memory
  const int rows = m <= 8 ? 8 : (m <= 16 ? 16 : (m <= 32 ? 32 : 64));
  const int64_t warp_steps = ceil_div(weights.row_bytes(), 64);
  std::vector<GemmTiling> tilings;
  for (GemmTiling tiling : {GemmTiling{.warps = 8, .rows = rows, .columns = 32, .stages = 2},
                            GemmTiling{.warps = 4, .rows = rows, .columns = 16, .stages = 4},
                            GemmTiling{.warps = 4, .rows = rows, .columns = 32, .stages = 2}}) {
    if (tiling.warps * tiling.rows * tiling.columns > kMostPartialSums) continue;
    tiling.warps = static_cast<int>(std::min<int64_t>(tiling.warps, warp_steps));
    tiling.stages =
        static_cast<int>(std::min<int64_t>(tiling.stages, ceil_div(warp_steps, tiling.warps)));
    find_or_add(tilings, tiling);
  }
  return tilings;
}

std::vector<GemvTiling> shortlist_gemv(const loop::PackedWeights& weights) {
  std::vector<GemvTiling> tilings;
  for (GemvTiling tiling :
       {GemvTiling{.warps = 2, .columns = 4}, GemvTiling{.warps = 4, .columns = 4},
        GemvTiling{.warps = 1, .columns = 4}, GemvTiling{.warps = 4, .columns = 8}}) {
    tiling.warps =
        static_cast<int>(std::min<int64_t>(tiling.warps, ceil_div(weights.row_bytes(), 512)));
    find_or_add(tilings, tiling);
  }
  return tilings;
}

OrDeclined<Candidates> weight_only_candidates(const KernelRequest& request) {
  const auto operands = as_weight_only_gemm(request);
  if (!operands) return operands.declined();
  const loop::PackedWeights weights = operands->weights;
  const int64_t m = request.sampled(operands->m);
  if (m > 8 && contains(request.taken_by, kWgmmaWeightOnly.name))
    return decline("M = {} is too many rows to beat wgmma", m);
  Candidates all;
  for (const GemvTiling& tiling : m == 1 ? shortlist_gemv(weights) : std::vector<GemvTiling>())
    all.push_back({[=] { return make_gemv(request, *operands, weights, tiling); }});
  if (m == 1 && !request.taken_by.empty()) return all;
  for (const GemmTiling& tiling : shortlist_gemm(m, weights))
    all.push_back({[=] { return make_gemm(request, *operands, weights, tiling); }});
  return all;
}

Candidate with_dequantization(const KernelRequest& request, const Candidate& dense) {
  const auto make = [request, dense] {
    std::optional<plan::Variant> variant = dense.make();
    if (!variant) return variant;
    const ir::Value weights = find_packed_weights(request.contraction());
    prepend_loop(*variant, request, "dequantizing", codegen::lower_unpacking(weights), weights);
    return variant;
  };
  return {.make = make, .needs_fallback = dense.needs_fallback};
}

}  // namespace

OrDeclined<Candidates> after_dequantizing(const KernelRequest& request, const Family& dense) {
  const int64_t many_rows = contains(request.taken_by, kWgmmaWeightOnly.name) ? 512 : 64;
  const int64_t m = request.sampled(dot_sizes(request.contraction()).m);
  if (as_weight_only_gemm(request) ? m <= many_rows : is_latency_bound_matmul(request))
    return decline("M = {} is too few rows to repay dequantizing the weights first", m);
  const OrDeclined<Candidates> answer = dense.candidates(request);
  if (!answer) return answer.declined();
  return transformed(
      *answer, [&](const Candidate& candidate) { return with_dequantization(request, candidate); });
}

const Family kWeightOnly{
    .name = "weight_only", .applies = has_quantized_weights, .candidates = weight_only_candidates};

}  // namespace taut::cuda
