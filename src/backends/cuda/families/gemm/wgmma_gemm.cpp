// The host side of wgmma_gemm.cuh.
#include "backends/cuda/families/gemm/epilogue.h"
#include "backends/cuda/families/gemm/shortlist.h"
#include "backends/cuda/families/gemm/tensor_maps.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

int blocks_of_k(const GemmOperands& operands) {
  return static_cast<int>(operands.taps * ceil_div(operands.channels * element_bytes(operands.type),
                                                   operands.row_bytes()));
}

/// As C++ source.
std::string config_literal(const gemm::Config& c) {
  return format(
      "gemm::Config{{.tile_m = {}, .tile_n = {}, .consumers = {}, .ping_pong = {}, .persistent = "
      "{}, "
      ".split_k = {}, .slots = {}, .stages = {}, .row_bytes = {}, .stored_bytes = {}}}",
      c.tile_m, c.tile_n, c.consumers, c.ping_pong, c.persistent, c.split_k, c.slots, c.stages,
      c.row_bytes, c.stored_bytes);
}

plan::Variant make_wgmma_gemm(const KernelRequest& request, const GemmOperands& operands,
                              const GemmEpilogue& epilogue, const gemm::Config& c) {
  constexpr int64_t kRasterBytes = 16 << 20;  // of weights, which stay in L2 while the rows pass
  KernelSource source(request, "backends/cuda/families/gemm/wgmma_gemm.cuh");
  source.define("TAUT_WGMMA_N", c.tile_n);
  if (is_byte_integer(operands.type)) source.define("TAUT_INTEGER_ACCUMULATORS", 1);
  operands.write(source);
  source.constant("kConfig", config_literal(c));
  source.constant("kBlocksK", blocks_of_k(operands));
  source.constant(
      "kRasterTiles",
      std::max<int64_t>(kRasterBytes / c.row_bytes / blocks_of_k(operands) / c.tile_n, 1));
  source.constant("kTransposedA", operands.a.transposed);
  source.constant("kTransposedW", operands.w.transposed);
  source.constant("kSharedA", operands.a.stride == 0);
  source.constant("kSharedW", operands.w.stride == 0);
  source.constant("kSkipsRows", source.write_live_rows());
  epilogue.write(source);

  const Dim tiles = operands.batch * operands.groups * ceil_div(operands.m, c.tile_m) *
                    ceil_div(operands.n, c.tile_n);
  const KernelStep launch{
      .name = "taut_gemm",
      .blocks = tiles * c.split_k,
      .threads = c.threads(),
      .shared_bytes = c.shared_bytes(),
      .cluster = c.split_k,
      .persistent = c.persistent,
      .least_registers = c.reallocates_registers() ? gemm::kEntryRegisters : 0,
      .tensor_maps = concatenated({map_of_a(operands, c.tile_m), map_of_w(operands, c.tile_n)},
                                  epilogue.tensor_maps(c))};
  KernelCost cost = tensor_core_cost(request, 0.9);
  cost.operations = static_cast<double>(request.sampled(tiles)) * c.tile_m * c.tile_n *
                    blocks_of_k(operands) * c.row_bytes / element_bytes(operands.type);
  return {to_string(c),
          {estimated_step(
              request,
              source.compile(launch,
                             "gemm::run(problem, reinterpret_cast<const gemm::TensorMaps&>(maps))"),
              cost)}};
}

OrDeclined<Candidates> wgmma_gemm_candidates(const KernelRequest& request) {
  const TargetGpu& target = request.target;
  if (const auto declined = target.why_no_wgmma()) return *declined;
  auto operands = as_gemm(request.contraction());
  if (operands) operands = for_tma(*operands);
  if (!operands) return operands.declined();
  if (const auto declined = why_no_tensor_cores(request)) return *declined;

  const GemmEpilogue epilogue(request, *operands);
  const GemmShape shape{.matrices = request.sampled(operands->batch) * operands->groups,
                        .m = request.sampled(operands->m),
                        .n = operands->n,
                        .blocks_k = blocks_of_k(*operands),
                        .transposed_w = operands->w.transposed,
                        .row_bytes = operands->row_bytes(),
                        .staged_bytes = epilogue.staged_bytes(),
                        .has_residual = epilogue.has_residual()};
  const std::vector<gemm::Config> configs = shortlist_gemm_configs(
      shape, target.sm_count, target.shared_bytes_per_block(), target.search_breadth);
  return transformed(configs, [&](const gemm::Config& config) {
    return Candidate{[=] { return make_wgmma_gemm(request, *operands, epilogue, config); }};
  });
}

}  // namespace

const Family kWgmmaGemm{.name = "gemm/wgmma",
                        .applies = is_gemm,
                        .candidates = wgmma_gemm_candidates,
                        .needs_dense_weights = true,
                        .skips_padding = true};

}  // namespace taut::cuda
