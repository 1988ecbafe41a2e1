// The host side of simt_experts.cuh.
#include "backends/cuda/families/experts/operands.h"
#include "backends/cuda/families/list.h"
#include "ir/composites/grouped_matmul.h"

namespace taut::cuda {
namespace {

plan::Variant make_simt_experts(const KernelRequest& request) {
  constexpr int kWarps = 4;
  const ExpertOperands operands(request);
  const bool has_few_pairs = operands.pairs_per_expert() <= 1.5;
  const ExpertTile tile{.rows = has_few_pairs ? 2 : 8,
                        .columns = kWarps * (has_few_pairs ? 2 : 8),
                        .is_sorted = operands.needs_sort()};
  plan::Variant variant{format("{}grouped GEMM without tensor cores, {}x{}",
                               tile.is_sorted ? "sorted " : "", tile.rows, tile.columns)};
  KernelSource source =
      operands.begin("backends/cuda/families/experts/simt_experts.cuh", tile, variant);
  operands.write_weights(source);
  const int64_t block = operands.packed ? std::min(operands.packed->block, operands.k) : operands.k;
  source.constant("kLanes", operands.k % 4 == 0 && block % 4 == 0 ? 4 : 1);
  const KernelStep launch{
      .name = "taut_simt_experts", .blocks = operands.blocks(tile), .threads = 32 * kWarps};
  variant.steps.push_back(estimated_step(request, source.compile(launch, "simt_experts(problem)"),
                                         operands.cost(tile, false, 0.4)));
  return variant;
}

OrDeclined<Candidates> simt_expert_candidates(const KernelRequest& request) {
  return Candidates{{.make = [=] { return make_simt_experts(request); },
                     .is_reference = !request.taken_by.empty()}};
}

bool keeps_grouped_matmul(const TargetGpu& /*target*/, ir::Value composite) {
  return is_usual_grouped_matmul(composite);
}

}  // namespace

const Family kSimtExperts{.name = "experts/simt",
                          .applies = is_grouped_matmul,
                          .candidates = simt_expert_candidates,
                          .keeps = keeps_grouped_matmul};

}  // namespace taut::cuda
