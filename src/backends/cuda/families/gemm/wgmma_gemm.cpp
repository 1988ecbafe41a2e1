#include "backends/cuda/families/gemm/wgmma_gemm.h"

#include "backends/cuda/compile/channel_moments.h"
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
      "gemm::Config{{.tile_m = {}, .tile_n = {}, .consumers = {}, .ping_pong = {}, "
      ".persistent = {}, .split_k = {}, .cluster_m = {}, .cluster_n = {}, .slots = {}, "
      ".stages = {}, .row_bytes = {}, .stored_bytes = {}, .is_gated = {}}}",
      c.tile_m, c.tile_n, c.consumers, c.ping_pong, c.persistent, c.split_k, c.cluster_m,
      c.cluster_n, c.slots, c.stages, c.row_bytes, c.stored_bytes, c.is_gated);
}

OrDeclined<Candidates> wgmma_gemm_candidates(const KernelRequest& request) {
  const auto operands = as_wgmma_gemm(request);
  if (!operands) return operands.declined();
  return list_wgmma_candidates(
      request, {*operands, GemmEpilogue(request, *operands,
                                        {.has_row_values = true, .takes_narrow_residual = true})});
}

}  // namespace

OrDeclined<GemmOperands> as_wgmma_gemm(const KernelRequest& request) {
  if (const auto declined = request.target.why_no_wgmma()) return *declined;
  auto operands = as_gemm(request.contraction());
  if (operands) operands = for_tma(*operands);
  if (!operands) return operands;
  if (const auto declined = why_no_tensor_cores(request)) return *declined;
  return operands;
}

std::vector<gemm::Config> shortlist_wgmma_configs(const KernelRequest& request,
                                                  const GemmOperands& operands,
                                                  const GemmEpilogue& epilogue) {
  const TargetGpu& target = request.target;
  const bool is_one_matrix = operands.batch == 1 && !operands.image;  // a convolution gains nothing
  const GemmShape shape{.matrices = request.sampled(operands.batch) * operands.groups,
                        .m = request.sampled(operands.m),
                        .n = operands.weight_rows(),
                        .blocks_k = blocks_of_k(operands),
                        .transposed_w = operands.w.transposed,
                        .row_bytes = operands.row_bytes(),
                        .staged_bytes = epilogue.staged_bytes(),
                        .has_residual = epilogue.has_residual(),
                        .multicasts_a = is_one_matrix && !operands.a.transposed,
                        .multicasts_w = is_one_matrix && !operands.w.transposed,
                        .is_gated = operands.is_gated,
                        .is_cropped = std::ranges::any_of(request.fusion().destinations,
                                                          &ir::op::Destination::is_cropped)};
  return shortlist_gemm_configs(shape, target.sm_count, target.shared_bytes_per_block(),
                                target.search_breadth);
}

plan::Step make_wgmma_step(const KernelRequest& request, const GemmOperands& operands,
                           const GemmEpilogue& epilogue, const gemm::Config& c,
                           const WgmmaExtras& extras) {
  constexpr int64_t kRasterBytes = 16 << 20;  // of weights, which stay in L2 while the rows pass
  const int height = c.tile_m * c.cluster_m;
  const int width = c.result_n() * c.cluster_n;
  KernelSource source(request, "backends/cuda/families/gemm/wgmma_gemm.cuh");
  source.define("TAUT_WGMMA_N", c.tile_n);
  if (is_byte_integer(operands.type)) source.define("TAUT_INTEGER_ACCUMULATORS", 1);
  operands.write(source);
  source.constant("kConfig", config_literal(c));
  source.constant("kBlocksK", blocks_of_k(operands));
  source.constant(
      "kRasterTiles",
      std::max<int64_t>(kRasterBytes / c.row_bytes / blocks_of_k(operands) / c.tile_n / c.cluster_n,
                        1));
  source.constant("kTransposedA", operands.a.transposed);
  source.constant("kTransposedW", operands.w.transposed);
  source.constant("kSharedA", operands.a.stride == 0);
  source.constant("kSharedW", operands.w.stride == 0);
  source.constant("kSkipsRows", source.write_live_rows());
  source.constant("kWritesMoments", extras.moments >= 0 && extras.parts_read == 0);
  source.constant("kMomentsRead", extras.parts_read);
  if (extras.moments >= 0)
    source.address_function("moments", source.output(extras.moments, DataType::float32));
  if (extras.channel_moments) write_channel_moments(source, *extras.channel_moments);
  epilogue.write(source);
  if (extras.write_statistics) {
    extras.write_statistics(source);
  } else {
    epilogue.write_row_values(source);
  }

  const Dim tiles =
      operands.batch * operands.groups * ceil_div(operands.m, height) * ceil_div(operands.n, width);
  const KernelStep launch{.name = "taut_gemm",
                          .blocks = tiles * c.cluster(),
                          .threads = c.threads(),
                          .shared_bytes = c.shared_bytes(),
                          .cluster = c.cluster(),
                          .persistent = c.persistent,
                          .least_registers = c.reallocates_registers() ? gemm::kEntryRegisters : 0,
                          .tensor_maps = concatenated({map_of_a(operands, c.tile_m / c.cluster_n),
                                                       map_of_w(operands, c.w_box_rows())},
                                                      epilogue.tensor_maps(c))};
  KernelCost cost = tensor_core_cost(request, 0.9);
  cost.operations = static_cast<double>(request.sampled(tiles)) * c.multicast() * c.tile_m *
                    c.tile_n * blocks_of_k(operands) * c.row_bytes / element_bytes(operands.type);
  return estimated_step(
      request,
      source.compile(launch, "gemm::run(problem, reinterpret_cast<const gemm::TensorMaps&>(maps))"),
      cost);
}

Candidates list_wgmma_candidates(const KernelRequest& request, const WgmmaGemm& gemm) {
  return transformed(
      shortlist_wgmma_configs(request, gemm.operands, gemm.epilogue), [&](const gemm::Config& c) {
        return Candidate{[=] {
          return plan::Variant{to_string(c),
                               {make_wgmma_step(request, gemm.operands, gemm.epilogue, c)}};
        }};
      });
}

const Family kWgmmaGemm{.name = "gemm/wgmma",
                        .applies = is_gemm,
                        .candidates = wgmma_gemm_candidates,
                        .needs_dense_weights = true,
                        .skips_padding = true};

}  // namespace taut::cuda
