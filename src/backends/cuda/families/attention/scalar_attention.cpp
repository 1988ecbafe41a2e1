// The host side of scalar_attention.cuh.
#include "backends/cuda/families/attention/operands.h"
#include "backends/cuda/families/generic/generic.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

/// Any other attention is decomposed into matmuls and a softmax.
bool has_scalar_kernel(const TargetGpu& /*target*/, ir::Value composite) {
  const auto fits = [](Dim size) {
    return size.is_constant() && size.max() > 0 && size.max() <= kLargestWholeHead;
  };
  return ir::is_any<ir::op::Attention>(composite) && composite.element() == DataType::float32 &&
         fits(composite.operand().size(3)) && fits(composite.size(3));
}

plan::Variant make_scalar_attention(const KernelRequest& request,
                                    const AttentionOperands& operands) {
  const AttentionTiling tiling{
      .warps = 4, .warp_rows = operands.depth() <= 128 ? 8 : 4, .block_keys = 32};
  KernelSource source = operands.source(
      request, "backends/cuda/families/attention/scalar_attention.cuh", tiling.block_keys);
  tiling.write(source);
  const int floats = tiling.block_rows() * operands.depth() +
                     tiling.block_keys * ((operands.depth() | 1) + operands.value_depth());
  const KernelStep launch{.name = "taut_attention_scalar",
                          .blocks = operands.tiles(tiling.block_rows()),
                          .threads = 32 * tiling.warps,
                          .shared_bytes = 4 * floats};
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
