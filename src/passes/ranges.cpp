#include "passes/ranges.h"

#include <atomic>
#include <cstring>

#include "base/parallel.h"
#include "passes/quantized.h"

namespace taut::passes {
namespace {

constexpr float kSmallestUsefulHalf = 1.0F / 8192;  // below it, most of a tensor is subnormal

bool maps_any(Value value, std::initializer_list<Function> functions) {
  return value.as<op::Map>() != nullptr && contains(functions, value.as<op::Map>()->function);
}

/// Whether the result has a modest range whatever the operands are.
bool is_bounded(Value value) {
  return ir::is_any<op::Softmax, op::Normalize, op::Attention>(value) ||
         maps_any(value, {Function::tanh, Function::sigmoid, Function::erf, Function::sin,
                          Function::cos, Function::sign});
}

bool is_statistic(Value value) {
  if (is_standalone(value) || ir::is_any<op::Bitcast>(value)) return true;
  if (const auto* reduce = value.as<op::Reduce>()) {
    return reduce->reduction == Reduction::sum || reduce->reduction == Reduction::product;
  }
  if (value.as<op::Cast>() != nullptr) {
    const DataType source = value.operand().element();
    return !is_half(source) && element_bytes(source) > 1;
  }
  return maps_any(value, {Function::exp, Function::power, Function::rsqrt}) ||
         (value.is(Function::divide) && !is_constant(value.operand(1))) ||
         (value.is(Function::multiply) && value.operand(0) == value.operand(1));
}

bool needs_exact_operands(Value value) {
  return (value.as<op::Cast>() != nullptr && is_integer(value.element())) ||
         ir::is_any<op::Bitcast>(value) ||
         maps_any(value, {Function::sin, Function::cos, Function::floor, Function::ceil,
                          Function::round, Function::remainder, Function::equal});
}

bool scales_sums(Value value) {
  return value.is(Function::multiply) && is_unscaled_sum(value.operand());
}

/// Whether its other operands are the scale, the zero point or the bias of codes.
bool has_quantization_parameters(Value value) {
  return ir::is_any<op::Quantize, op::Dequantize, op::Unpack>(value) || scales_sums(value) ||
         (value.is(Function::add) && is_constant(value.operand(1)) && scales_sums(value.operand()));
}

/// Such as positions times frequencies: a contraction that is arithmetic rather than a layer.
bool is_outer_product(Value value) {
  return value.as<op::Dot>() != nullptr && value.operand().size(-1).max() <= 4;
}

}  // namespace

float largest_magnitude(const Tensor& tensor) {
  std::atomic<std::int32_t> largest = 0;  // as bits, which order as the magnitudes do
  parallel_for(tensor.count(), 1 << 20, [&](int64_t begin, int64_t end) {
    const auto* bytes = static_cast<const char*>(tensor.data());
    std::int32_t local = 0;
    for (int64_t i = begin; i < end; ++i) {
      std::int32_t bits = 0;
      std::memcpy(&bits, bytes + i * sizeof bits, sizeof bits);
      bits &= 0x7fffffff;
      local = std::max(local, bits < 0x7f800000 ? bits : 0);
    }
    for (std::int32_t seen = largest;
         seen < local && !largest.compare_exchange_weak(seen, local);) {
    }
  });
  return std::bit_cast<float>(largest.load());
}

Ranges::Ranges(const Graph& graph, DataType half) : half_(half) {
  Values values;
  for (const auto& node : graph.nodes()) {
    for (int i = 0; i < length(node->results); ++i) values.push_back(node->result(i));
  }
  for (const Value value : values) spread_forward(value);
  std::for_each(values.rbegin(), values.rend(), [&](Value value) { spread_backward(value); });
}

bool Ranges::may_narrow_operand(Value value) const {
  return (hazards(value) & (kOutOfRange | kExact | kKept)) == 0;
}

int Ranges::hazards(Value value) const {
  const auto found = hazards_.find(value);
  return found == hazards_.end() ? 0 : found->second;
}

void Ranges::add(Value value, int hazards) {
  if (hazards != 0 && value.element() == DataType::float32) hazards_[value] |= hazards;
}

void Ranges::spread_forward(Value value) {
  if (has_quantization_parameters(value)) {
    for (const Value parameter : sublist(value.node().operands, 1, length(value.node().operands)))
      add(parameter, kKept);
  }
  if (value.element() != DataType::float32 || is_bounded(value)) return;
  if (const Tensor* tensor = present_contents(value);
      tensor != nullptr && half_ == DataType::float16) {
    const float largest = largest_magnitude(*tensor);
    add(value, largest > kLargestHalf ? kOutOfRange
                                      : (largest > 0 && largest < kSmallestUsefulHalf ? kTiny : 0));
  }
  if (ir::is_any<op::KeepWide>(value)) {
    for (const Value kept : {value, value.operand()}) add(kept, kKept);
  }
  if (scales_sums(value)) return;
  if (is_statistic(value) || is_unscaled_sum(value)) add(value, kStatistic);
  const int inherited =
      kOutOfRange | (is_contraction(value) ? 0 : kStatistic) | (is_view(value) ? kKept : 0);
  for (const Value operand : value.node().operands) add(value, hazards(operand) & inherited);
}

void Ranges::spread_backward(Value value) {
  const bool stops = ir::is_any<op::Softmax, op::Normalize>(value) ||
                     (is_contraction(value) && !is_outer_product(value));
  const bool exact = needs_exact_operands(value) || ((hazards(value) & kExact) != 0 && !stops);
  const bool read_wide = is_contraction(value) || is_standalone(value) || overwrites_state(value) ||
                         (is_view(value) && (hazards(value) & kReadWide) != 0);
  for (const Value operand : value.node().operands) {
    const bool is_kept_weight = (hazards(value) & kKept) != 0 && is_constant(view_base(operand));
    add(operand, (exact ? kExact : 0) | (read_wide || is_kept_weight ? kReadWide : 0));
  }
}

}  // namespace taut::passes
