#include "backends/cpu/compile/contractions.h"

#include "backends/cpu/compile/loops.h"
#include "backends/cpu/compile/requantization.h"
#include "base/tensor.h"

namespace taut::cpu {
namespace {

using codegen::SplitEpilogue;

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

}  // namespace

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
  if (const DataType type = request.contraction.operand().element();
      !is_float(type) && !is_byte_integer(type))
    return decline("it has no kernel for {}", type);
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

OrDeclined<Candidates> onednn_candidates(const KernelRequest& request) {
  if (!request.onednn) return request.onednn.declined();
  if (const auto declined = why_no_kernel(request.contraction)) return *declined;
  const DataType type = request.contraction.operand().element();
  if (!is_byte_integer(type) && type != DataType::float32 && type != DataType::bfloat16)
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

GroupedMatmulStep grouped_matmul_step(ir::Value anchor) {
  const ir::Value weights = anchor.operand(1);
  const auto packed = codegen::as_packed_weights(anchor);
  return {.type = weights.element(),
          .rows = anchor.size(0),
          .choices = anchor.size(1),
          .experts = weights.size(0).offset(),
          .columns = weights.size(1).offset(),
          .depth = weights.size(2).offset(),
          .x = codegen::buffer_of(anchor.operand(0)),
          .weights = packed ? -1 : codegen::buffer_of(weights),
          .chosen = codegen::buffer_of(anchor.operand(2)),
          .result = length(anchor.graph().inputs()),
          .packed = packed.value_or(loop::PackedWeights{})};
}

}  // namespace taut::cpu
