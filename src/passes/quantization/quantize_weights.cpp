#include <cmath>
#include <cstring>

#include "base/parallel.h"
#include "base/tensor.h"
#include "ir/composites/grouped_matmul.h"
#include "ir/quantization.h"
#include "passes/precision/keep_fp32.h"
#include "passes/precision/ranges.h"
#include "passes/quantization/quantized.h"
#include "passes/simplify/simplify.h"

namespace taut::passes {
namespace {

constexpr int64_t kBlockOfFourBits = 64;

Value in_eight_bits(Graph& graph, const Tensor& rows) {
  const QuantizedWeights weights = quantize_channels(rows, 0, DataType::int8);
  return packed_weights(weights.values, {rows.type(), 8, 0, rows.shape()[1]},
                        constant(graph, weights.scales), {});
}

/// Each block spreads its 16 levels from its least weight to its largest, with zero among them.
Value in_four_bits(Graph& graph, const Tensor& rows) {
  const int64_t count = rows.shape()[1];
  const Shape blocks{rows.shape()[0], ceil_div(count, kBlockOfFourBits)};
  const Tensor real = rows.cast(DataType::float32);
  const float largest = largest_magnitude(real);
  const bool has_half_scales = largest > 1.0F / 128 && largest < kLargestHalf;
  Tensor quantized = uninitialized_tensor(DataType::uint8, rows.shape());
  std::vector<float> scales(element_count(blocks));
  std::vector<std::uint8_t> zeros(scales.size());
  parallel_for(element_count(blocks), 4096, [&](int64_t begin, int64_t end) {
    std::vector<float> values;
    for (int64_t block = begin; block < end; ++block) {
      const int64_t offset = block % blocks[1] * kBlockOfFourBits;
      const int64_t first = block / blocks[1] * count + offset;
      values.resize(std::min(kBlockOfFourBits, count - offset));
      std::memcpy(values.data(), static_cast<const float*>(real.data()) + first,
                  values.size() * sizeof(float));
      const float low = std::min(std::ranges::min(values), 0.0F);
      float scale = (std::max(std::ranges::max(values), 0.0F) - low) / 15;
      if (has_half_scales) scale = half_to_float(float_to_half(scale));
      scales[block] = scale;
      if (scale == 0) scale = 1;
      const float zero = std::min(std::nearbyint(-low / scale), 15.0F);
      zeros[block] = static_cast<std::uint8_t>(zero);
      for (float& x : values) x = std::min(x / scale + zero, 15.0F);
      saturate(values.data(), static_cast<char*>(quantized.data()) + first, DataType::uint8,
               length(values));
    }
  });
  const Tensor stored =
      Tensor(blocks, scales).cast(has_half_scales ? DataType::float16 : DataType::float32);
  return packed_weights(quantized, {rows.type(), 4, 0, kBlockOfFourBits}, constant(graph, stored),
                        constant(graph, Tensor(blocks, zeros)));
}

/// Dequantized weights, which a matmul of real activations reads.
Value keep_quantized(Value dot) {
  if (!ir::is_any<op::Dot>(dot) || dot.operand(1).rank() != 2 || find_dequantize(dot.operand(0)) ||
      compute_type(dot.operand().element()) != DataType::float32)
    return {};
  const auto weights = match_quantized(dot.operand(1));
  const Tensor* quantized = weights ? constant_of(weights->values) : nullptr;
  if (quantized == nullptr || quantized->count() == 0 || !weights->is_uniform_along({0})) return {};
  const auto by_row = [&](Value x) {
    const Dims shape{dot.size(-1), 1};
    return x.type().count() == 1 ? broadcast_to(reshape(x, {}), shape) : reshape(x, shape);
  };
  const Value rows = packed_weights(transposed(*quantized, {1, 0}),
                                    {dot.operand().element(), 8, 0, quantized->shape()[0]},
                                    by_row(weights->scale), by_row(weights->zero));
  return rebuild(dot, {dot.operand(0), transpose_matrices(rows)});
}

}  // namespace

void keep_weights_quantized(Graph& graph) { rewrite_and_simplify(graph, keep_quantized); }

void quantize_weights(Graph& graph, DataType type,
                      const std::vector<PrecisionOverride>& overrides) {
  constexpr int64_t kShortestRow = 32;
  constexpr int64_t kSmallestTable = 1 << 16;
  std::unordered_map<Value, Value> matrices;
  std::unordered_map<Value, Value> tables;
  const auto pack_rows = [&](const Tensor& rows) {
    return type == DataType::int4 ? in_four_bits(graph, rows) : in_eight_bits(graph, rows);
  };
  const auto pack_experts = [&](Value value) {
    const Value weights = value.operand(1);
    if (weights.size(2).max() < kShortestRow || find_override(value, overrides) != nullptr ||
        !is_quantizable_weight(weights))
      return Value();
    const Shape& shape = constant_of(weights)->shape();
    Value& packed = matrices[weights];
    if (!packed)
      packed = reshape(pack_rows(constant_of(weights)->reshaped({shape[0] * shape[1], shape[2]})),
                       weights.shape());
    return rebuild(value, {value.operand(0), packed, value.operand(2)});
  };
  rewrite_and_simplify(graph, [&](Value value) {
    if (ir::is_any<op::GroupedMatmul>(value)) return pack_experts(value);
    const auto* gather = value.as<op::Gather>();
    const bool is_table = gather != nullptr && gather->axis == 0 &&
                          value.operand().type().count().min() >= kSmallestTable;
    if (!is_table && !ir::is_any<op::Dot>(value)) return Value();
    Values operands = value.node().operands;
    Value& weights = operands[is_table ? 0 : 1];
    if (weights.rank() != 2 || weights.size(is_table ? 1 : 0).max() < kShortestRow ||
        find_override(value, overrides) != nullptr || !is_quantizable_weight(weights))
      return Value();
    Value& packed = (is_table ? tables : matrices)[weights];
    if (!packed && is_table) packed = in_eight_bits(graph, *constant_of(weights));
    if (!packed) packed = transpose_matrices(pack_rows(transposed(*constant_of(weights), {1, 0})));
    weights = packed;
    return rebuild(value, operands);
  });
}

}  // namespace taut::passes
