// The host side of scalar_attention.cuh.
#include "backends/cuda/families/attention/operands.h"
#include "backends/cuda/families/generic/generic.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

AttentionTiling scalar_tiling(int depth) {
  return {.warps = 4, .warp_rows = depth <= 128 ? 8 : 4, .block_keys = 32};
}

int scalar_shared_bytes(int depth, int value_depth) {
  const AttentionTiling tiling = scalar_tiling(depth);
  return 4 * (tiling.block_rows() * depth + tiling.block_keys * ((depth | 1) + value_depth));
}

/// Any other attention is decomposed into matmuls and a softmax.
bool has_scalar_kernel(const TargetGpu& target, ir::Value composite) {
  const auto fits = [](Dim size) {
    return size.is_constant() && size.max() > 0 && size.max() <= kLargestWholeHead;
  };
  if (!ir::is_any<ir::op::Attention>(composite) || composite.element() != DataType::float32)
    return false;
  const Dim depth = composite.operand().size(3), value_depth = composite.size(3);
  const auto padded = [](Dim size) { return static_cast<int>(round_up(size.max(), 8)); };
  return fits(depth) && fits(value_depth) &&
         scalar_shared_bytes(padded(depth), padded(value_depth)) <=
             target.architecture.portable_shared_bytes();
}

plan::Variant make_scalar_attention(const KernelRequest& request,
                                    const AttentionOperands& operands) {
  const AttentionTiling tiling = scalar_tiling(operands.depth());
  KernelSource source = operands.source(
      request, "backends/cuda/families/attention/scalar_attention.cuh", tiling.block_keys);
  tiling.write(source);
  const KernelStep launch{
      .name = "taut_attention_scalar",
      .blocks = operands.tiles(tiling.block_rows()),
      .threads = 32 * tiling.warps,
      .shared_bytes = scalar_shared_bytes(operands.depth(), operands.value_depth())};
  const KernelStep step = source.compile(launch, "scalar_attention(problem)");
  return with_tail(request, "attention in fp32",
                   estimated_step(request, step, fma_cost(request, 0.35)), operands.split);
}

/// Beside a tensor-core kernel it is only the reference.
OrDeclined<Candidates> scalar_attention_candidates(const KernelRequest& request) {
  const AttentionOperands operands(request);
  return Candidates{{.make = [=] { return make_scalar_attention(request, operands); },
                     .is_reference = !request.taken_by.empty()}};
}

}  // namespace

const Family kScalarAttention{.name = "attention/scalar",
                              .applies = is_attention,
                              .candidates = scalar_attention_candidates,
                              .skips_padding = true,
                              .keeps = has_scalar_kernel};

}  // namespace taut::cuda
