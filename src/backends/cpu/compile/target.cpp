// The CPU's kernel families: Taut's own, oneDNN, and the loop interpreter as the last resort.
#include "builder/target.h"

#include <array>

#include "backends/cpu/compile/loops.h"
#include "backends/cpu/compile/ordered.h"
#include "backends/cpu/compile/requantization.h"
#include "backends/cpu/run/cpu.h"
#include "base/tensor.h"
#include "codegen/contractions.h"
#include "ir/composites/nms.h"
#include "ir/composites/nonzero.h"
#include "ir/composites/top_k.h"

namespace taut::cpu {
namespace {

using builder::Candidate;
using builder::Candidates;
using builder::decline;
using builder::OrDeclined;
using builder::Problem;
using codegen::SplitEpilogue;

struct KernelRequest {
  const Problem& problem;
  ir::Value contraction;  ///< Null if the fusion has none.
  const OrDeclined<const Onednn*>& onednn;
  Precision precision;
  bool is_taken = false;  ///< Whether an earlier family has candidates.

  ir::Value anchor() const { return codegen::find_anchor(problem.fusion); }
};

struct Family {
  std::string_view name;
  /// Whether it is meant for this kind of fusion. If not, it is neither asked nor mentioned.
  bool (*applies)(const KernelRequest& request);
  OrDeclined<Candidates> (*candidates)(const KernelRequest& request);
};

Candidate ready(const plan::Variant& variant) {
  return {[variant] { return variant; }};
}

/// For a family whose one kernel is named after the anchor.
template <auto kMakeStep>
OrDeclined<Candidates> only_candidate(const KernelRequest& request) {
  const ir::Value anchor = request.anchor();
  return Candidates{
      ready({std::string(ir::name(anchor.node().op)), {plan::make_step(kMakeStep(anchor))}})};
}

Candidate with_tail(const std::string& name, const plan::Step& head, const SplitEpilogue& split) {
  plan::Variant variant{name + to_string(split), {head}, split.scratch_bytes};
  if (split.tail) {
    const auto usual = match_requantization(*split.tail);
    variant.steps.push_back(usual ? plan::make_step(*usual) : loop_step(*split.tail));
  }
  return ready(variant);
}

/// Whether the operand is a weight that nothing else in the fusion reads, so that it may be packed.
bool is_packable(const Problem& problem, int buffer, const Dims& shape) {
  ir::Value value = codegen::find_contraction(problem.fusion).operand(1);
  while (is_view(value) && value.uses() == 1) value = value.operand();
  return problem.is_weight[buffer] && value.uses() == 1 && to_constants(shape);
}

std::optional<builder::Declined> why_no_kernel(ir::Value contraction) {
  const DataType right = contraction.operand(1).element();
  if (contraction.element() != DataType::float32 && right != DataType::int8)
    return decline("it has no kernel for {} times {}", contraction.operand(0).element(), right);
  if (const auto conv = codegen::as_convolution(contraction); conv && conv->window.rank() > 3)
    return decline("the convolution is over {} axes, and it takes at most 3", conv->window.rank());
  return std::nullopt;
}

/// The first scratch buffer stays empty, since the weights are dequantized a few columns at a time.
OrDeclined<Candidates> weight_only_candidates(const KernelRequest& request) {
  if (const auto declined = why_no_kernel(request.contraction)) return *declined;
  SplitEpilogue split = codegen::split_epilogue(request.problem.fusion, {.narrows = false});
  split.scratch_bytes.insert(split.scratch_bytes.begin(), 0);
  const WeightOnlyGemmStep step{*codegen::as_matmul(request.contraction),
                                *codegen::as_packed_weights(request.contraction),
                                split.head.result};
  return Candidates{with_tail("weight-only GEMM", plan::make_step(step), split)};
}

OrDeclined<Candidates> attention_candidates(const KernelRequest& request) {
  const SplitEpilogue split = codegen::split_epilogue(request.problem.fusion, {.narrows = false});
  const AttentionStep step{*codegen::as_attention(request.contraction), split.head.result};
  return Candidates{with_tail("attention", plan::make_step(step), split)};
}

std::vector<ir::Function> vector_activations() {
  using enum ir::Function;
  return {relu, sigmoid, silu, gelu, gelu_tanh, tanh, exp};
}

/// Taut's own kernel for a matmul or a convolution, which oneDNN's falls back on.
struct OwnGemm {
  codegen::EpilogueAbility ability{.narrows = false};
  SplitEpilogue split;
  bool packs = false;
  plan::Step step;

  explicit OwnGemm(const KernelRequest& request,
                   std::vector<ir::Function> activations = vector_activations()) {
    const ir::Value contraction = request.contraction;
    if (is_float(contraction.element()))
      ability = {
          .bias = true, .residual = true, .activations = std::move(activations), .narrows = false};
    split = codegen::split_epilogue(request.problem.fusion, ability);
    if (const auto conv = codegen::as_convolution(contraction)) {
      packs = is_packable(request.problem, conv->weights, contraction.operand(1).shape());
      step = plan::make_step(ConvolutionStep{*conv, split.head, packs});
      return;
    }
    const loop::Matmul matmul = *codegen::as_matmul(contraction);
    const ir::Strided& view = matmul.right.view;
    packs =
        is_packable(request.problem, matmul.right.buffer,
                    concatenated(concatenated(matmul.sizes.right(), view.strides), {view.offset}));
    step = plan::make_step(MatmulStep{matmul, split.head, packs});
  }
};

/// Whether the head can run a band of rows at a time, and the tail would gain by that.
bool can_run_in_bands(const KernelRequest& request, const OwnGemm& own) {
  constexpr int64_t kFewestColumns = 16, kFewestElements = 1 << 15;
  const ir::Value contraction = request.contraction;
  const DataType type = contraction.operand().element();
  if (!own.packs || !own.split.tail || match_requantization(*own.split.tail) ||
      (type != DataType::float32 && !is_byte_integer(type)))
    return false;
  if (const auto matmul = codegen::as_matmul(contraction);
      matmul && (matmul->sizes.batch != 1 || matmul->left.view.strides[2] != 1))
    return false;
  return contraction.size(result_order(contraction).back()).min() >= kFewestColumns &&
         evaluate(contraction.type().count(), request.problem.sizes) >= kFewestElements;
}

Candidate in_bands(const std::string& name, const KernelRequest& request, OwnGemm own) {
  own.ability.needs_matrix_tail = true;
  const SplitEpilogue split = codegen::split_epilogue(request.problem.fusion, own.ability);
  const BandedStep step{own.step, *split.tail,
                        split.scratch_bytes.empty() ? -1 : split.head.result};
  return ready(
      {name + to_string(split) + " on each band", {plan::make_step(step)}, split.scratch_bytes});
}

OrDeclined<Candidates> gemm_candidates(const KernelRequest& request) {
  if (const auto declined = why_no_kernel(request.contraction)) return *declined;
  const bool is_convolution = ir::is_any<ir::op::Conv>(request.contraction);
  if (is_convolution && is_depthwise(request.contraction))
    return decline("a depthwise convolution would fill only one column of each panel");
  const OwnGemm own(request);
  const std::string name = is_convolution ? "convolution" : "matmul";
  Candidates candidates{with_tail(name, own.step, own.split)};
  if (can_run_in_bands(request, own))
    candidates.insert(candidates.begin(), in_bands(name, request, own));
  return candidates;
}

OrDeclined<Candidates> depthwise_candidates(const KernelRequest& request) {
  if (const auto declined = why_no_kernel(request.contraction)) return *declined;
  if (!is_float(request.contraction.element())) return decline("it has no kernel for integers");
  const SplitEpilogue split = OwnGemm(request).split;
  const DepthwiseStep step{*codegen::as_convolution(request.contraction), split.head};
  return Candidates{with_tail("depthwise", plan::make_step(step), split)};
}

OrDeclined<Candidates> winograd_candidates(const KernelRequest& request) {
  constexpr int64_t kFewestChannels = 16, kFewestTiles = 8;
  const loop::Convolution conv = *codegen::as_convolution(request.contraction);
  if (conv.type != DataType::float32) return decline("it is not used for {}", conv.type);
  if (conv.groups != 1 || conv.window.strides != Shape{1, 1} ||
      conv.window.dilations != Shape{1, 1})
    return decline("it takes no groups, strides or dilations");
  const OwnGemm own(request);
  if (!own.packs) return decline("the weights are not a constant that it can transform");
  if (std::min(conv.channels().min(), conv.filters().min()) < kFewestChannels)
    return decline("its transforms do not pay with fewer than {} channels", kFewestChannels);
  Candidates candidates;
  for (const int size : {3, 2}) {
    if (size == 3 && request.precision == Precision::fp32) continue;  // it rounds too much
    if (evaluate(conv.result_pixels(), request.problem.sizes) < kFewestTiles * size * size)
      continue;
    candidates.push_back(with_tail(format("Winograd {}x{}", size, size),
                                   plan::make_step(WinogradStep{conv, own.split.head, size}),
                                   own.split));
  }
  if (candidates.empty()) return decline("too few pixels would share its larger weights");
  return candidates;
}

OrDeclined<Candidates> generic_candidates(const KernelRequest& request) {
  return Candidates{ready(loop_variant(request.problem))};
}

/// A matmul becomes a convolution with one tap, since oneDNN's own matmul takes twice as long on
/// the same product.
OrDeclined<OnednnStep> as_onednn_convolution(ir::Value contraction) {
  if (const auto conv = codegen::as_convolution(contraction)) {
    const Shape strides = evaluate(strides_of(contraction.operand(1))->strides, {});
    return OnednnStep{
        *conv,
        {},
        transformed(strides, [](int64_t stride) { return std::max<int64_t>(stride, 1); }),
        {}};
  }
  const loop::Matmul matmul = *codegen::as_matmul(contraction);
  const ir::DotSizes& sizes = matmul.sizes;
  if (sizes.batch != 1) return decline("it is used for one matrix, not a batch of {}", sizes.batch);
  if (sizes.n == 1) return decline("it is not used for N = 1");
  const bool dense_rows = matmul.left.view.offset == 0 && matmul.left.view.strides[2] == 1 &&
                          (sizes.m == 1 || matmul.left.view.strides[1] == sizes.k);
  const auto strides = to_constants(matmul.right.view.strides);
  if (!dense_rows || matmul.right.view.offset != 0 || !strides)
    return decline("an operand is a view, and it needs whole matrices");
  const loop::Convolution conv{matmul.type,           matmul.left.buffer,
                               matmul.right.buffer,   {1, sizes.k, sizes.m},
                               {1, sizes.n, sizes.m}, {{1}, {1}, {1}, {0}, {0}}};
  return OnednnStep{conv, {}, {(*strides)[2], (*strides)[1], 1}, {}};
}

/// oneDNN's integer accumulators pass through float32, which only matters if they are not scaled.
bool needs_exact_integers(const Problem& problem) {
  return std::ranges::any_of(problem.fusion.region->outputs(), [](const ir::Output& output) {
    return is_integer(output.value.element()) && !is_quantized(output.value.element());
  });
}

OrDeclined<Candidates> onednn_candidates(const KernelRequest& request) {
  if (!request.onednn) return request.onednn.declined();
  if (const auto declined = why_no_kernel(request.contraction)) return *declined;
  const DataType type = request.contraction.operand().element();
  if (!is_byte_integer(type) && type != DataType::float32)
    return decline("it is not used for {}", type);
  if (is_byte_integer(type) && needs_exact_integers(request.problem))
    return decline("it would round the integer result through float32");
  const OwnGemm own(request, {ir::Function::relu});
  if (!own.packs) return decline("the right operand is not a constant that it can repack");
  const auto convolution = as_onednn_convolution(request.contraction);
  if (!convolution) return convolution.declined();
  OnednnStep step = *convolution;
  const auto sizes =
      to_constants(concatenated(step.convolution.input_shape, step.convolution.result_shape));
  if (!sizes || contains(*sizes, 0)) {
    return decline("it needs static shapes that are not empty, and the input is {}",
                   shape_text(request.contraction.operand().shape()));
  }
  step.epilogue = own.split.head;
  step.fallback = own.step;
  if (!(*request.onednn)->load(step))
    return decline("it has no kernel for these sizes on this CPU");
  return Candidates{with_tail("oneDNN", plan::make_step(step), own.split)};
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
    return is_fusible_composite(composite) ||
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
