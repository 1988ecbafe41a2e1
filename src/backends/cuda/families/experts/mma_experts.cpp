// The host side of mma_experts.cuh.
#include "backends/cuda/families/experts/operands.h"
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/weight_only/operands.h"

namespace taut::cuda {
namespace {

struct MmaExpertConfig {
  int rows, columns;  ///< Of a block.
  int warps_k;        ///< The warps that split K.
  int warps_n;        ///< Those that split the columns, in multiples of 16.
  int stages;         ///< The loads of weights that a thread keeps in flight.
};

plan::Variant make_mma_experts(const KernelRequest& request, const MmaExpertConfig& config) {
  const ExpertOperands operands(request);
  const ExpertTile tile{config.rows, config.columns, operands.needs_sort()};
  const int warps = config.warps_k * config.warps_n;
  plan::Variant variant{format("{}grouped GEMM, {}x{} by {} warps, {} deep",
                               tile.is_sorted ? "sorted " : "", tile.rows, tile.columns, warps,
                               config.stages)};
  KernelSource source =
      operands.begin("backends/cuda/families/experts/mma_experts.cuh", tile, variant);
  operands.write_weights(source);
  source.constant("kWarpsK", config.warps_k);
  source.constant("kStages", config.stages);
  const KernelStep launch{
      .name = "taut_mma_experts", .blocks = operands.blocks(tile), .threads = 32 * warps};
  const std::string call =
      format("mma_experts<{}<Problem>>(problem)", operands.packed ? "WeightChunk" : "DenseChunk");
  const int blocks_per_sm = tile.rows <= 16 ? 16 / warps : 8 / warps;
  variant.steps.push_back(estimated_step(request, source.compile(launch, call, blocks_per_sm),
                                         operands.cost(tile, true, 0.3)));
  return variant;
}

std::vector<MmaExpertConfig> shortlist_mma_experts(double pairs_per_expert) {
  if (pairs_per_expert > 24)
    return {{.rows = 64, .columns = 128, .warps_k = 1, .warps_n = 4, .stages = 2},
            {.rows = 64, .columns = 64, .warps_k = 2, .warps_n = 2, .stages = 2}};
  if (pairs_per_expert > 10)
    return {{.rows = 32, .columns = 64, .warps_k = 2, .warps_n = 2, .stages = 2},
            {.rows = 32, .columns = 32, .warps_k = 4, .warps_n = 1, .stages = 2}};
  const int rows = pairs_per_expert > 4 ? 16 : 8;
  return {{.rows = rows, .columns = 16, .warps_k = 4, .warps_n = 1, .stages = 4},
          {.rows = rows, .columns = 16, .warps_k = 8, .warps_n = 1, .stages = 4},
          {.rows = rows, .columns = 32, .warps_k = 8, .warps_n = 1, .stages = 2},
          {.rows = rows, .columns = 32, .warps_k = 4, .warps_n = 1, .stages = 3}};
}

OrDeclined<Candidates> mma_expert_candidates(const KernelRequest& request) {
  constexpr double kManyPairs = 128;
  const ExpertOperands operands(request);
  if (!is_half(operands.type)) return decline("it takes 16-bit floats, not {}", operands.type);
  if (const auto declined = operands.packed ? why_no_weight_chunks(request, *operands.packed)
                                            : operands.why_unaligned())
    return *declined;
  if (!request.taken_by.empty() && operands.pairs_per_expert() > kManyPairs)
    return decline("{:.0f} rows to an expert are too many to beat wgmma",
                   operands.pairs_per_expert());
  return transformed(shortlist_mma_experts(operands.pairs_per_expert()),
                     [&](const MmaExpertConfig& config) {
                       return Candidate{[=] { return make_mma_experts(request, config); }};
                     });
}

}  // namespace

const Family kMmaExperts{
    .name = "experts/mma", .applies = is_grouped_matmul, .candidates = mma_expert_candidates};

}  // namespace taut::cuda
