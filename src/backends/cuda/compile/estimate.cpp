#include "backends/cuda/compile/estimate.h"

#include "backends/cuda/compile/expert_cost.h"
#include "codegen/traffic.h"
#include "ir/match.h"

namespace taut::cuda {
namespace {

constexpr double kRoundTripSeconds = 0.4e-6;
constexpr double kCacheSpeedup = 2;  // of L2 over memory
constexpr double kLibraryEfficiency = 0.8;

/// The fusion's, or that of the first link that has one.
ir::Value first_anchor(const KernelRequest& request) {
  for (const ir::op::Fusion* single : ir::single_fusions(request.fusion())) {
    if (const ir::Value anchor = codegen::find_anchor(*single)) return anchor;
  }
  return {};
}

/// On the typical GPU of the architecture.
double operations_per_second(const KernelRequest& request, bool uses_tensor_cores) {
  const Rates& rates = request.target.architecture.typical_rates;
  const double tflops =
      uses_tensor_cores
          ? rates.fp16_tflops * 2 / element_bytes(first_anchor(request).operand().element())
          : rates.fp32_tflops;
  return tflops * 1e12 / 2;
}

/// Without the launch.
double busy_seconds(const KernelRequest& request, const KernelCost& cost, int64_t blocks) {
  const TargetGpu& target = request.target;
  const double share = static_cast<double>(std::clamp<int64_t>(blocks, 1, target.sm_count)) /
                       target.architecture.typical_sm_count;
  const double bandwidth = 1e9 * target.architecture.typical_rates.gb_per_second;
  const double cache_bytes = std::max(cost.cache_bytes, cost.memory_bytes);
  const double rate = cost.efficiency * operations_per_second(request, cost.uses_tensor_cores);
  return std::max({cost.memory_bytes / bandwidth, cache_bytes / (share * kCacheSpeedup * bandwidth),
                   cost.operations / (share * rate), cost.round_trips * kRoundTripSeconds});
}

}  // namespace

KernelCost ideal_cost(const KernelRequest& request) {
  if (is_grouped_matmul(request)) return ideal_expert_cost(request);
  KernelCost cost{.memory_bytes = static_cast<double>(request.sampled(
                      codegen::least_bytes(request.fusion(), request.problem.sizes)))};
  if (const ir::Value contraction = first_anchor(request); is_contraction(contraction)) {
    const DataType type = contraction.operand().element();
    cost.operations =
        static_cast<double>(request.sampled(codegen::multiplications_in(request.fusion())));
    // A depthwise convolution is no matmul, so tensor cores cannot help it.
    cost.uses_tensor_cores =
        !(ir::is_any<ir::op::Conv>(contraction) && is_depthwise(contraction)) &&
        (is_half(type) || is_quantized(type) ||
         (type == DataType::float32 && request.target.precision == Precision::tf32));
  }
  return cost;
}

KernelCost tensor_core_cost(const KernelRequest& request, double efficiency) {
  KernelCost cost = fma_cost(request, efficiency);
  cost.uses_tensor_cores = true;
  return cost;
}

KernelCost fma_cost(const KernelRequest& request, double efficiency) {
  const KernelCost ideal = ideal_cost(request);
  return {
      .memory_bytes = ideal.memory_bytes, .operations = ideal.operations, .efficiency = efficiency};
}

plan::Step estimated_step(const KernelRequest& request, const KernelStep& kernel,
                          const KernelCost& cost) {
  plan::Step step = plan::make_step(kernel);
  step.seconds = plan::kLaunchSeconds + busy_seconds(request, cost, request.sampled(kernel.blocks));
  return step;
}

plan::Estimate estimate_variant(const KernelRequest& request, const plan::Variant& variant) {
  const double least = busy_seconds(request, ideal_cost(request), request.target.sm_count);
  double seconds = 0;
  for (const plan::Step& step : variant.steps)
    seconds += step.seconds > 0 ? step.seconds : plan::kLaunchSeconds + least / kLibraryEfficiency;
  const double floor = std::max(least, plan::kLaunchSeconds);
  return {.seconds = std::max(seconds, floor), .floor = floor};
}

}  // namespace taut::cuda
