// ONNX Runtime's mixture-of-experts layers, MoE and QMoE.
#include <array>
#include <cmath>
#include <limits>

#include "ir/composites/grouped_matmul.h"
#include "ir/composites/top_k.h"
#include "onnx/import/import.h"

namespace taut::onnx {
namespace {

constexpr double kNoLimit = std::numeric_limits<double>::infinity();

/// One of FC1, FC2 and FC3, for all the experts.
struct ExpertLayer {
  Value weights = {};  ///< [experts, N, K]. Null if the node has no such layer.
  Value bias = {};     ///< [experts, N], or null.

  Value operator()(Value x, Value chosen) const {
    const Value y = apply_experts(cast(x, weights.element()), weights, chosen);
    if (!bias) return y;
    expect_valid(bias.shape() == sublist(weights.shape(), 0, 2),
                 "a bias of shape {} does not fit weights of shape {}", bias.shape(),
                 weights.shape());
    return y + cast(gather(bias, 0, {chosen}), y.element());
  }
};

using ExpertLayers = std::array<ExpertLayer, 3>;

/// Both are [tokens, k].
struct RouterChoice {
  Value experts, weights;
};

Value softmax_of_rows(Value x) { return add_composite(ir::op::Softmax{{1}}, {x})[0]; }

/// The weights of Phi-3.5-MoE's SparseMixer (Liu et al., 2024, arXiv:2409.12136). Each is a softmax
/// over the logits that are close to the chosen one.
Value sparse_mixer_weights(Value logits, Value chosen) {
  constexpr double kTwiceTheJitter = 0.02;
  const auto weight = [&](int choice, Value candidates) {
    const Value expert = slice(chosen, 1, choice, 1);
    const Value best = take_along(logits, 1, expert);
    const Value gap = (best - logits) / maximum(map(Function::abs, {logits}), best);
    const Value close = select(less(kTwiceTheJitter, gap), -kNoLimit, candidates);
    return take_along(softmax_of_rows(close), 1, expert);
  };
  const Value is_first = equal(iota(logits.graph(), logits.size(1), 1, 2), slice(chosen, 1, 0, 1));
  return concat({weight(0, logits), weight(1, select(is_first, -kNoLimit, logits))}, 1);
}

/// `given` is null, or has the weights to use in place of the softmax of the logits.
RouterChoice choose_experts(Import& op, Value logits, Value given) {
  const int64_t k = op.integer("k", 1);
  expect_valid(k > 0 && always_at_most(k, logits.size(1)), "cannot choose {} of {} experts", k,
               logits.size(1));
  const Value chosen = add_composite(ir::op::TopK{1, k}, {logits})[0];
  const bool normalizes = op.flag("normalize_routing_weights");
  if (op.flag("use_sparse_mixer")) {
    expect_valid(k == 2 && !given, "the sparse mixer needs k = 2, and no router_weights");
    return {chosen, sparse_mixer_weights(logits, chosen)};
  }
  if (!given) {
    return {chosen, normalizes ? softmax_of_rows(take_along(logits, 1, chosen))
                               : take_along(softmax_of_rows(logits), 1, chosen)};
  }
  expect_valid(may_be_zero(given.size(0) - logits.size(0)) && given.size(1) == logits.size(1),
               "router_weights has shape {}, but router_probs {}", given.shape(), logits.shape());
  const Value weights = take_along(
      with_size(widen(given), 0, logits.size(0), "router_weights needs a row for each token"), 1,
      chosen);
  if (!normalizes) return {chosen, weights};
  const Value total = sum(weights, {1});
  return {chosen, select(equal(total, 0), 0, weights / total)};
}

/// The gate and the linear part of a fused FC1's result.
std::pair<Value, Value> split_gate(Value both, bool is_interleaved) {
  expect_valid(always_divisible(both.size(2), 2), "a fused FC1 cannot have {} rows", both.size(2));
  const Dim half = both.size(2) / 2;
  if (!is_interleaved) return {slice(both, 2, 0, half), slice(both, 2, half, half)};
  const Value pairs = reshape(both, {both.size(0), both.size(1), half, 2});
  return {pick(pairs, 3, 0), pick(pairs, 3, 1)};
}

Value clamped_swiglu(Import& op, Value gate, Value linear) {
  const double limit = op.real("swiglu_limit", kNoLimit);
  const bool clamps_result = op.flag("swiglu_limit_after_activation");
  const auto capped = [&](Value x, bool applies) {
    return applies && std::isfinite(limit) ? minimum(x, limit) : x;
  };
  gate = capped(gate, !clamps_result);
  gate =
      capped(gate * map(Function::sigmoid, {gate * op.real("activation_alpha", 1)}), clamps_result);
  if (std::isfinite(limit)) linear = clamp(linear, -limit, limit);
  const double beta = op.real("activation_beta", 0);
  return gate * (beta == 0 ? linear : linear + beta);
}

/// From the results of FC1 and, unless that is null, of FC3.
Value activate_experts(Import& op, Value gate, Value linear) {
  const std::string name = op.choice(
      "activation_type", {"relu", "gelu", "silu", "swiglu", "identity", "relu2", "geglu"});
  const int64_t fusion = op.integer("swiglu_fusion", 0);
  if (name == "swiglu" || name == "geglu") {
    expect_valid(linear ? fusion == 0 : fusion == 1 || fusion == 2,
                 "{} needs either FC3, or a swiglu_fusion of 1 or 2; it has {} and {}", name,
                 linear ? "FC3" : "no FC3", fusion);
    if (!linear) std::tie(gate, linear) = split_gate(gate, fusion == 1);
  } else {
    expect_valid(fusion == 0, "swiglu_fusion is {}, but {} has no gate", fusion, name);
  }
  if (name == "swiglu") return clamped_swiglu(op, gate, linear);
  // Exporters write these whatever the activation is.
  op.ignore({"activation_alpha", "activation_beta", "swiglu_limit"});
  if (name == "relu" || name == "relu2") gate = map(Function::relu, {gate});
  if (name == "relu2") gate = gate * gate;
  if (name == "gelu" || name == "geglu") gate = map(Function::gelu_tanh, {gate});
  if (name == "silu") gate = map(Function::silu, {gate});
  return linear ? gate * linear : gate;
}

Value mix_experts(Import& op, const ExpertLayers& layers, Value router_weights = {}) {
  const Value input = op.input(0);
  expect_valid(input.rank() == 2 || input.rank() == 3,
               "the input has shape {}, but needs 2 or 3 axes", input.shape());
  const Dim tokens = product(sublist(input.shape(), 0, input.rank() - 1));
  const Value logits =
      with_size(widen(op.input(1, 2)), 0, tokens, "router_probs needs a row for each token");
  for (const ExpertLayer& layer : layers) {
    if (!layer.weights) continue;
    expect_valid(layer.weights.size(0) == logits.size(1),
                 "router_probs has {} experts, but the weights have {}", logits.size(1),
                 layer.weights.size(0));
  }
  const RouterChoice choice = choose_experts(op, logits, router_weights);
  const Value x = reshape(input, {tokens, 1, input.size(-1)});
  const Value gate = layers[0](x, choice.experts);
  const Value linear = layers[2].weights ? layers[2](x, choice.experts) : Value();
  const Value y = layers[1](activate_experts(op, gate, linear), choice.experts);
  expect_valid(may_be_zero(y.size(2) - input.size(-1)), "FC2 has {} rows, but a token has {}",
               y.size(2), input.size(-1));
  return reshape(cast(sum(y * with_axis(choice.weights, 2), {1}), input.element()), input.shape());
}

Value mixture_of_experts(Import& op) {
  ExpertLayers layers;
  for (int i = 0; i < (op.has_input(6) ? 3 : 2); ++i)
    layers[i] = {op.input(2 + 2 * i, 3), op.optional_input(3 + 2 * i)};
  return mix_experts(op, layers);
}

/// The first `count` values of each row of a matrix of bytes, starting in the lowest bits.
Value values_in_bytes(Value bytes, int bits, Dim count) {
  Values parts;
  for (int bit = 0; bit < 8; bit += bits)
    parts.push_back(with_axis(bytes / (1 << bit) & scalar(bytes, (1 << bits) - 1), 2));
  return slice(reshape(concat(parts, 2), {bytes.size(0), bytes.size(1) * (8 / bits)}), 1, 0, count);
}

int bits_of_layer(Import& op, int layer) {
  const int64_t bits =
      op.integer(format("fc{}_expert_weight_bits", layer + 1), op.integer("expert_weight_bits", 4));
  if (bits != 2 && bits != 4 && bits != 8)
    fail(ErrorCode::unsupported, "weights of {} bits are not supported", bits);
  return static_cast<int>(bits);
}

/// Layer 0, 1 or 2 of QMoE.
ExpertLayer quantized_layer(Import& op, int layer) {
  const int bits = bits_of_layer(op, layer);
  const Value packed = op.input(2 + 3 * layer, 3);
  const Value scales = op.input(3 + 3 * layer);
  const auto shape = to_constants(packed.shape());
  expect_valid(shape && !contains(*shape, 0) && packed.element() == DataType::uint8,
               "the weights are {}, but must be uint8 of a fixed shape", packed.type());
  const int64_t experts = (*shape)[0], n = (*shape)[1], k = (*shape)[2] * (8 / bits);
  const int64_t given_block = op.integer("block_size", 0);
  const int64_t block = given_block > 0 && scales.rank() == 3 ? given_block : k;
  const Dims blocks{experts * n, ceil_div(k, block)};
  const Dims scale_shape = scales.rank() == 3 ? Dims{experts, n, blocks[1]} : Dims{experts, n};
  if (scales.shape() != scale_shape) {
    fail(ErrorCode::invalid_model,
         "FC{} has weights of shape {} and scales of shape {}, not {}; weights that are prepacked "
         "for CUDA are not supported, so export with qmoe_weights_prepacked=0",
         layer + 1, packed.shape(), scales.shape(), scale_shape);
  }

  Values operands{reshape(packed, {blocks[0], packed.size(2)}), reshape(scales, blocks)};
  if (bits == 2) {
    const Value pairs = values_in_bytes(operands[0], 4, k / 2);
    operands[0] = (pairs & scalar(pairs, 3)) + pairs / 4 * 16;
  }
  if (const Value zeros = op.optional_input(11 + layer)) {
    const Dims outer = sublist(scale_shape, 0, scales.rank() - 1);
    const Dim row_bytes = ceil_div(scale_shape.back(), 8 / bits);
    expect_valid(
        zeros.element() == DataType::uint8 && zeros.shape() == concatenated(outer, {row_bytes}),
        "zero points {} do not fit scales of shape {}", zeros.type(), scale_shape);
    const Value rows = reshape(zeros, {product(outer), row_bytes});
    operands.push_back(reshape(values_in_bytes(rows, bits, scale_shape.back()), blocks));
  } else if (bits == 2) {
    operands.push_back(filled(op.graph(), DataType::uint8, 2, blocks));
  }
  const ir::op::Unpack unpack{op.input(0).element(), std::max(bits, 4), k, block};
  return {reshape(op.graph().add(unpack, operands), {experts, n, k}),
          op.optional_input(4 + 3 * layer)};
}

Value quantized_mixture_of_experts(Import& op) {
  if (const std::string type = op.text("quant_type", "int"); type != "int")
    fail(ErrorCode::unsupported, "quant_type {} is not supported, only \"int\"", quote(type));
  const int64_t prepacked = op.integer("weights_prepacked", -1);
  if (prepacked > 0) fail(ErrorCode::unsupported, "prepacked weights are not supported");
  // It allows less precision than is used. The other has no weights to describe if FC3 is fused.
  op.ignore({"accuracy_level", "fc3_expert_weight_bits"});
  ExpertLayers layers;
  for (int i = 0; i < (op.has_input(8) ? 3 : 2); ++i) layers[i] = quantized_layer(op, i);
  // Without the attribute, only their transposed shapes tell weights that are prepacked for CUDA.
  const auto is_square = [](Value weights) { return weights.size(1) == weights.size(2); };
  if (prepacked != 0 && is_square(layers[0].weights) && is_square(layers[1].weights)) {
    fail(ErrorCode::unsupported,
         "square weights may be prepacked for CUDA; if they are not, set weights_prepacked to 0");
  }
  return mix_experts(op, layers, op.has_input(14) ? op.input(14, 2) : Value());
}

}  // namespace

Operators microsoft_expert_operators() {
  return {
      {"com.microsoft.MoE", mixture_of_experts},
      {"com.microsoft.QMoE", quantized_mixture_of_experts},
  };
}

}  // namespace taut::onnx
