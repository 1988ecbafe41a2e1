// The host side of wgmma_experts.cuh.
#include "backends/cuda/families/experts/operands.h"
#include "backends/cuda/families/generic/generic.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

struct WgmmaExpertConfig {
  int rows, columns;  ///< Of a block.
  int stages;
  int blocks_per_sm;  ///< With two, one's stores hide behind the other's main loop.

  int shared_bytes() const { return stages * ((rows + columns) * 128 + 16); }
};

/// For `count` dense matrices, each of `rows` by K.
TensorMapSpec expert_map(const ExpertOperands& operands, int buffer, const Dim& rows, int64_t count,
                         int box_rows) {
  const int64_t pitch = operands.k * element_bytes(operands.type);
  return {.buffer = buffer,
          .type = operands.type,
          .sizes = {operands.k, rows, count},
          .strides = {pitch, count == 1 ? Dim(pitch) : rows * pitch},
          .box_rows = box_rows};
}

plan::Variant make_wgmma_experts(const KernelRequest& request, const WgmmaExpertConfig& config) {
  constexpr int kCopyThreads = 256;
  const ExpertOperands operands(request);
  const ExpertTile tile{config.rows, config.columns, true};
  plan::Variant variant{format("{}sorted grouped GEMM with wgmma, {}x{}, {} stages",
                               operands.packed ? "dequantizing, then " : "", tile.rows,
                               tile.columns, config.stages)};
  // For packed weights, this is the first scratch buffer.
  const int weights = codegen::buffer_of(request.anchor().operand(1));
  if (const ir::Value unpack = find_packed_weights(request.anchor())) {
    operands.add_scratch(variant, unpack.type().bytes());
    variant.steps.push_back(loop_step(request, codegen::lower_unpacking(unpack)));
  }
  KernelSource source =
      operands.begin("backends/cuda/families/experts/wgmma_experts.cuh", tile, variant);
  const Dim bytes = operands.pairs * operands.k * element_bytes(operands.type);
  const int sorted_x = operands.add_scratch(variant, bytes);
  source.address_function("sorted_x", source.output(sorted_x, operands.type));
  source.constant("kStages", config.stages);

  const KernelStep copy{.name = "taut_gather_sorted_rows",
                        .blocks = ceil_div(bytes, int64_t{16} * kCopyThreads),
                        .threads = kCopyThreads};
  variant.steps.push_back(
      estimated_step(request, source.compile(copy, "gather_sorted_rows(problem)"),
                     {.memory_bytes = 2 * static_cast<double>(request.sampled(bytes))}));
  const KernelStep launch{
      .name = "taut_wgmma_experts",
      .blocks = operands.blocks(tile),
      .threads = 2 * tile.rows + 32,
      .shared_bytes = config.shared_bytes(),
      .tensor_maps = {expert_map(operands, sorted_x, operands.pairs, 1, tile.rows),
                      expert_map(operands, weights, operands.n, operands.experts, tile.columns)}};
  variant.steps.push_back(estimated_step(
      request, source.compile(launch, "wgmma_experts(problem, maps)", config.blocks_per_sm),
      operands.cost(tile, true, 0.75)));
  return variant;
}

std::vector<WgmmaExpertConfig> shortlist_wgmma_experts(const ExpertOperands& operands) {
  const WgmmaExpertConfig square{.rows = 128, .columns = 128, .stages = 3, .blocks_per_sm = 2};
  if (operands.pairs_per_expert() <= 64)
    return {{.rows = 64, .columns = 128, .stages = 4, .blocks_per_sm = 2}, square};
  if (operands.n <= 128) return {square};
  return {{.rows = 128, .columns = 256, .stages = 4, .blocks_per_sm = 1},
          {.rows = 128, .columns = 192, .stages = 5, .blocks_per_sm = 1},
          square};
}

OrDeclined<Candidates> wgmma_expert_candidates(const KernelRequest& request) {
  const ExpertOperands operands(request);
  if (const auto declined = request.target.why_no_wgmma()) return *declined;
  if (!is_half(operands.type) && request.target.precision != Precision::tf32)
    return decline("tensor cores would round float32 to tf32");
  if (const auto declined = operands.why_unaligned()) return *declined;
  if (operands.pairs_per_expert() <= (operands.packed ? 64 : 4))
    return decline("{} rows for {} experts do not repay {} first", operands.sampled_pairs(),
                   operands.experts, operands.packed ? "dequantizing the weights" : "copying them");
  return transformed(shortlist_wgmma_experts(operands), [&](const WgmmaExpertConfig& config) {
    return Candidate{[=] { return make_wgmma_experts(request, config); }};
  });
}

}  // namespace

const Family kWgmmaExperts{
    .name = "experts/wgmma", .applies = is_grouped_matmul, .candidates = wgmma_expert_candidates};

}  // namespace taut::cuda
