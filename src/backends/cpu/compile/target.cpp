// The CPU's kernel families: Taut's own, oneDNN, and the loop interpreter as the last resort.
#include "builder/target.h"

#include <array>

#include "backends/cpu/compile/contractions.h"
#include "backends/cpu/compile/estimate.h"
#include "backends/cpu/compile/loops.h"
#include "backends/cpu/compile/ordered.h"
#include "ir/composites/grouped_matmul.h"
#include "ir/composites/nms.h"
#include "ir/composites/nonzero.h"
#include "ir/composites/top_k.h"

namespace taut::cpu {
namespace {

struct Family {
  std::string_view name;
  /// Whether it is meant for this kind of fusion. If not, it is neither asked nor mentioned.
  bool (*applies)(const KernelRequest& request);
  OrDeclined<Candidates> (*candidates)(const KernelRequest& request);
};

/// For a family whose one kernel is named after the anchor.
template <auto kMakeStep>
OrDeclined<Candidates> only_candidate(const KernelRequest& request) {
  const ir::Value anchor = request.anchor();
  return Candidates{
      ready({std::string(ir::name(anchor.node().op)), {plan::make_step(kMakeStep(anchor))}})};
}

OrDeclined<Candidates> generic_candidates(const KernelRequest& request) {
  return Candidates{ready(loop_variant(request.problem))};
}

template <class... Ops>
bool is_only(const KernelRequest& request) {
  return ir::is_any<Ops...>(request.anchor());
}
bool is_attention(const KernelRequest& request) {
  return ir::is_any<ir::op::Attention>(request.contraction);
}
bool has_quantized_weights(const KernelRequest& request) {
  return static_cast<bool>(find_packed_weights(request.contraction));
}
bool is_dense_gemm(const KernelRequest& request) {
  return ir::is_any<ir::op::Dot, ir::op::Conv>(request.contraction) &&
         !has_quantized_weights(request);
}
bool is_depthwise_convolution(const KernelRequest& request) {
  return ir::is_any<ir::op::Conv>(request.contraction) && is_depthwise(request.contraction);
}
bool has_3x3_filters(const KernelRequest& request) {
  return ir::is_any<ir::op::Conv>(request.contraction) && !is_depthwise(request.contraction) &&
         request.contraction.as<ir::op::Conv>()->window.size == Dims{3, 3};
}
bool is_left_over(const KernelRequest& request) { return !request.is_taken; }

/// They are asked in this order, which their candidates keep.
constexpr auto kFamilies = std::to_array<Family>({
    {.name = "select",
     .applies = is_only<ir::op::Sort, ir::op::TopK>,
     .candidates = only_candidate<top_k_step>},
    {.name = "nms", .applies = is_only<ir::op::Nms>, .candidates = only_candidate<nms_step>},
    {.name = "scan", .applies = is_only<ir::op::Prefix>, .candidates = only_candidate<prefix_step>},
    {.name = "scan",
     .applies = is_only<ir::op::NonZero>,
     .candidates = only_candidate<nonzero_step>},
    {.name = "scatter",
     .applies = is_only<ir::op::Scatter>,
     .candidates = only_candidate<scatter_step>},
    {.name = "experts",
     .applies = is_only<ir::op::GroupedMatmul>,
     .candidates = only_candidate<grouped_matmul_step>},
    {.name = "attention", .applies = is_attention, .candidates = attention_candidates},
    {.name = "weight_only", .applies = has_quantized_weights, .candidates = weight_only_candidates},
    {.name = "gemm", .applies = is_dense_gemm, .candidates = gemm_candidates},
    {.name = "depthwise", .applies = is_depthwise_convolution, .candidates = depthwise_candidates},
    {.name = "winograd", .applies = has_3x3_filters, .candidates = winograd_candidates},
    {.name = "generic", .applies = is_left_over, .candidates = generic_candidates},
    {.name = "vendor/onednn", .applies = is_dense_gemm, .candidates = onednn_candidates},
});

OrDeclined<const Onednn*> usable_onednn(const builder::TargetOptions& options) {
  if (!options.vendor_libraries) return decline("the build leaves out the vendor libraries");
  if (options.backend == nullptr) return decline("it is used only where the build times kernels");
  const Onednn* onednn = find_onednn();
  if (onednn == nullptr) return decline("oneDNN could not be loaded");
  return onednn;
}

class CpuTarget : public builder::Target {
 public:
  explicit CpuTarget(const builder::TargetOptions& options)
      : backend_(options.backend), onednn_(usable_onednn(options)), precision_(options.precision) {}

  std::string fingerprint() const override {
    const DeviceInfo info = backend_ != nullptr ? backend_->info() : DeviceInfo{};
    return format("cpu {} {} onednn {} {}", info.name, info.processors,
                  onednn_ ? (*onednn_)->version : "", builder::module_digest("cpu_build"));
  }

  passes::LayoutOptions layout_options() const override { return {}; }
  bool has_tensor_cores() const override { return false; }
  bool takes_infinity_for_overflow() const override { return false; }
  bool multiplies_float8() const override { return true; }  // as floats
  bool keeps(ir::Value composite) const override {
    return is_fusible_composite(composite) || is_usual_grouped_matmul(composite) ||
           ir::is_any<ir::op::TopK, ir::op::NonZero, ir::op::Nms>(composite) ||
           (ir::is_any<ir::op::Attention>(composite) && composite.element() == DataType::float32);
  }

  builder::CandidateSet find_candidates(const Problem& problem) const override {
    KernelRequest request{problem, codegen::find_contraction(problem.fusion), onednn_, precision_};
    builder::CandidateSet found;
    for (const Family& family : kFamilies) {
      if (family.applies(request)) found.add(family.name, family.candidates(request));
      request.is_taken = !found.candidates.empty();
    }
    return found;
  }

  plan::Estimate estimate(const Problem& problem, const plan::Variant& variant) const override {
    return estimate_variant(problem, variant);
  }

 private:
  const runtime::Backend* backend_;
  OrDeclined<const Onednn*> onednn_;
  Precision precision_;
};

}  // namespace
}  // namespace taut::cpu

extern "C" taut::builder::Target* taut_open_target(const taut::builder::TargetOptions& options) {
  return new taut::cpu::CpuTarget(options);
}
