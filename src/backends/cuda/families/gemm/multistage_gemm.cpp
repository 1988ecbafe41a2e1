// The host side of multistage_gemm.cuh.
#include "backends/cuda/families/gemm/epilogue.h"
#include "backends/cuda/families/gemm/multistage_shortlist.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

KernelSource multistage_source(const KernelRequest& request, const GemmOperands& operands,
                               const multistage::Config& c) {
  KernelSource source(request, "backends/cuda/families/gemm/multistage_gemm.cuh");
  operands.write(source);
  operands.write_addresses(source);
  source.constant(
      "kConfig",
      format("multistage::Config{{.tile_m = {}, .tile_n = {}, .warps_m = {}, .warps_n = "
             "{}, .slices = {}, .split_k = {}, .row_bytes = {}, .stages = {}}}",
             c.tile_m, c.tile_n, c.warps_m, c.warps_n, c.slices, c.split_k, c.row_bytes, c.stages));
  source.constant("kTransposedA", operands.a.transposed);
  source.constant("kTransposedW", operands.w.transposed);
  GemmEpilogue(request, operands, {}).write(source);
  if (c.split_k > 1) {
    const ir::Graph& region = *request.fusion().region;
    const int partials = length(region.inputs()) + length(region.outputs()) +
                         codegen::operand_scratch_buffers(request.contraction());
    source.address_function("partials", source.output(partials, DataType::float32));
  }
  return source;
}

plan::Variant make_multistage_gemm(const KernelRequest& request, const GemmOperands& operands,
                                   const multistage::Config& c) {
  const KernelSource source = multistage_source(request, operands, c);
  const Dim tiles = tile_count(operands, c);
  const KernelStep launch{.name = "taut_gemm_multistage",
                          .blocks = tiles * c.split_k,
                          .threads = c.threads(),
                          .shared_bytes = c.shared_bytes()};
  const bool has_faster = request.target.architecture.has.tensor_cores != TensorCores::mma_sync;
  KernelCost cost = tensor_core_cost(request, has_faster ? 0.5 : 0.85);
  cost.operations = static_cast<double>(request.sampled(tiles)) * c.tile_m * c.tile_n *
                    static_cast<double>(operands.taps * operands.channels);
  plan::Variant variant{
      format("mma {}x{}, {} stages{}{}", c.tile_m, c.tile_n, c.stages,
             c.slices > 1 ? format(", K in {} slices", c.slices) : "",
             c.split_k > 1 ? format(", K split {} ways", c.split_k) : ""),
      {estimated_step(request,
                      source.compile(launch, "multistage::run(problem)", blocks_by_registers(c)),
                      cost)}};
  if (c.split_k == 1) return variant;

  const int units = c.tile_m / multistage::kUnitRows * (c.tile_n / multistage::kUnitColumns);
  const KernelStep merge{.name = "taut_merge",
                         .blocks = tiles * (units / multistage::kMergeWarps),
                         .threads = 32 * multistage::kMergeWarps};
  variant.steps.push_back(
      estimated_step(request, source.compile(merge, "multistage::merge(problem)"), {}));
  variant.scratch_bytes.push_back(tiles * (int64_t{4} * c.split_k * c.tile_m * c.tile_n));
  return variant;
}

OrDeclined<Candidates> multistage_gemm_candidates(const KernelRequest& request) {
  if (contains(request.taken_by, kWgmmaGemm.name))
    return decline("mma.sync is slower than {}", kWgmmaGemm.name);
  const auto operands = as_gemm(request.contraction());
  if (!operands) return operands.declined();
  if (const auto declined = why_no_tensor_cores(request)) return *declined;
  return transformed(shortlist_multistage_configs(request, *operands), [&](const auto& config) {
    return Candidate{[=] { return make_multistage_gemm(request, *operands, config); }};
  });
}

}  // namespace

const Family kMultistageGemm{.name = "gemm/multistage",
                             .applies = is_gemm,
                             .candidates = multistage_gemm_candidates,
                             .needs_dense_weights = true};

}  // namespace taut::cuda
