#include "backends/cuda/compile/expert_cost.h"

#include <cmath>

#include "ir/composites/grouped_matmul.h"

namespace taut::cuda {

bool is_grouped_matmul(const KernelRequest& request) {
  return ir::is_any<ir::op::GroupedMatmul>(request.anchor());
}

double expected_experts(const KernelRequest& request) {
  const ir::Value anchor = request.anchor();
  const auto all = static_cast<double>(anchor.operand(1).size(0).offset());
  const auto choices = static_cast<double>(request.sampled(anchor.operand(2).type().count()));
  return all * (1 - std::pow(1 - 1 / all, choices));
}

KernelCost ideal_expert_cost(const KernelRequest& request) {
  const auto number = [&](const Dim& size) { return static_cast<double>(request.sampled(size)); };
  const ir::Value anchor = request.anchor();
  const ir::Value x = anchor.operand();
  const auto packed = codegen::as_packed_weights(anchor);
  const double weights = expected_experts(request) * number(anchor.size(2) * x.size(1));
  return {.memory_bytes = weights * (packed ? packed->bits : element_bits(x.element())) / 8 +
                          number(x.type().bytes() + anchor.type().bytes()),
          .operations = number(anchor.type().count()) * number(x.size(1)),
          .uses_tensor_cores = is_half(x.element()) || request.target.precision == Precision::tf32};
}

}  // namespace taut::cuda
