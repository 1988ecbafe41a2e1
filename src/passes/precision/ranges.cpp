#include "passes/precision/ranges.h"

#include <atomic>
#include <cstring>

#include "base/parallel.h"
#include "ir/composites/fft.h"
#include "ir/composites/nms.h"
#include "passes/patterns.h"
#include "passes/precision/signals.h"
#include "passes/quantization/quantized.h"
#include "reference/fold.h"

namespace taut::passes {
namespace {

bool is_statistic(Value value) {
  if (is_opaque(value) || ir::is_any<op::Bitcast>(value)) return true;
  if (const auto* reduce = value.as<op::Reduce>()) {
    return reduce->reduction == Reduction::sum || reduce->reduction == Reduction::product;
  }
  if (value.as<op::Cast>() != nullptr) {
    const DataType source = value.operand().element();
    return !is_half(source) && element_bytes(source) > 1;
  }
  return maps_any(value, {Function::exp, Function::power, Function::rsqrt}) ||
         (value.is(Function::divide) && !is_constant(value.operand(1))) || is_square(value);
}

bool needs_exact_operands(Value value) {
  // One may be the largest of the other, and then both must be rounded alike.
  if (maps_any(value, {Function::less, Function::less_equal}))
    return !is_constant(view_base(value.operand(0))) && !is_constant(view_base(value.operand(1)));
  return (value.as<op::Cast>() != nullptr && is_integer(value.element())) ||
         ir::is_any<op::Bitcast>(value) ||
         maps_any(value, {Function::sin, Function::cos, Function::floor, Function::ceil,
                          Function::round, Function::remainder, Function::equal});
}

bool scales_accumulators(Value value) {
  return value.is(Function::multiply) && is_raw_accumulator(value.operand());
}

/// Whether its other operands are the scale, the zero point or the bias of quantized values.
bool has_quantization_parameters(Value value) {
  return ir::is_any<op::Quantize, op::Dequantize, op::Unpack>(value) ||
         scales_accumulators(value) ||
         (value.is(Function::add) && is_constant(value.operand(1)) &&
          scales_accumulators(value.operand()));
}

/// Such as positions times frequencies: a contraction that is arithmetic rather than a layer.
bool is_outer_product(Value value) {
  return value.as<op::Dot>() != nullptr && value.operand().size(-1).max() <= 4;
}

/// Whether it adds or clamps to a constant, beside which what float16 flushes to zero is nothing.
bool has_offset(Value value) {
  if (!maps_any(value, {Function::add, Function::subtract, Function::max})) return false;
  return std::ranges::any_of(value.node().operands, [](Value x) {
    const Tensor* offset = present_contents(view_base(x));
    return offset != nullptr && largest_magnitude(*offset) >= kLeastOffset;
  });
}

/// Which of kSignal and kDivisor a result passes to its operands: those by which small operands
/// give a small result.
int passed_near_zero(Value value) {
  constexpr int kBoth = Ranges::kSignal | Ranges::kDivisor;
  if (value.element() != DataType::float32 || has_offset(value)) return 0;
  const bool sums = ir::is_any<op::Reduce, op::WindowReduce, op::Conv>(value) ||
                    (ir::is_any<op::Dot>(value) && !is_outer_product(value));
  if (sums || value.is(Function::relu)) return Ranges::kSignal;
  const bool passes =
      is_view(value) || ir::is_any<op::Dot, op::Pad, op::Concat, op::Gather, op::KeepFp32>(value) ||
      maps_any(value, {Function::copy, Function::negate, Function::abs, Function::sqrt,
                       Function::add, Function::subtract, Function::multiply, Function::divide,
                       Function::power, Function::min, Function::max, Function::select});
  return passes ? kBoth : 0;
}

/// What an operation itself asks of an operand that is near zero.
int asked_near_zero(Value value, int operand) {
  if (maps_any(value, {Function::log, Function::atan}) || is_power_spectrum(value))
    return Ranges::kSignal;
  const bool divides = value.is(Function::rsqrt) || (value.is(Function::divide) && operand == 1) ||
                       (value.is(Function::power) && scalar_of(value.operand(1)).value_or(0) < 0);
  return divides ? Ranges::kDivisor : 0;
}

}  // namespace

Values values_of(const Graph& graph) {
  Values values;
  for (const auto& node : graph.nodes()) {
    for (int i = 0; i < length(node->results); ++i) values.push_back(node->result(i));
  }
  return values;
}

bool is_bounded(Value value) {
  return ir::is_any<op::Softmax, op::Normalize, op::Attention>(value) ||
         maps_any(value, {Function::tanh, Function::sigmoid, Function::erf, Function::sin,
                          Function::cos, Function::sign});
}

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
  const Values values = values_of(graph);
  for (const Value value : values) spread_forward(value);
  std::for_each(values.rbegin(), values.rend(), [&](Value value) { spread_backward(value); });
}

bool Ranges::may_narrow_operand(Value value) const {
  return (hazards(value) & (kOutOfRange | kTiny | kKept)) == 0;
}

bool Ranges::needs_fp32_operands(Value value) const {
  if (ir::is_any<op::Attention>(value)) return false;
  if (is_opaque_composite(value)) {
    return std::ranges::any_of(
        values_of(*decompositions_.at(&value.node()).graph),
        [&](Value inner) { return is_contraction(inner) && needs_fp32_operands(inner); });
  }
  const bool copies_digits = is_outer_product(value) || ir::is_any<op::Gather>(value);
  return (hazards(value) & (kSignal | kDivisor | (copies_digits ? kExact : 0))) != 0;
}

int Ranges::hazards(Value value) const {
  const auto found = hazards_.find(value);
  return found == hazards_.end() ? 0 : found->second;
}

void Ranges::add(Value value, int hazards) {
  if (hazards != 0 && value.element() == DataType::float32) hazards_[value] |= hazards;
}

void Ranges::copy_findings(Value from, Value to) {
  add(to, hazards(from));
  if (as_small_as_inputs_.contains(from)) as_small_as_inputs_.insert(to);
}

void Ranges::spread_forward_through(ir::Node& composite) {
  // A Fourier basis is only recognized once it is a constant. Experts' weights are too large to
  // copy.
  const bool folds = !ir::is_any<op::GroupedMatmul>(composite.result());
  const ir::Decomposition& inner = decompositions_[&composite] = decompose_aside(
      composite, [=](Value x) { return folds ? reference::fold_constant(x) : Value(); });
  for (int i = 0; i < length(inner.operands); ++i)
    copy_findings(composite.operands[i], inner.operands[i]);
  const bool is_kept = !composite.result().as<op::Composite>()->fp32_reason().empty();
  for (const Value value : values_of(*inner.graph)) {
    if (ir::is_any<op::Input>(value)) continue;
    const bool computes = !value.node().operands.empty() && !is_view(value);
    if (is_kept && computes && !ir::is_for_host(value.node().op)) add(value, kKept);
    spread_forward(value);
  }
  for (int i = 0; i < length(inner.results); ++i)
    copy_findings(inner.results[i], composite.result(i));
}

void Ranges::spread_backward_through(ir::Node& composite) {
  const ir::Decomposition& inner = decompositions_.at(&composite);
  for (int i = 0; i < length(inner.results); ++i)
    add(inner.results[i], hazards(composite.result(i)));
  const Values values = values_of(*inner.graph);
  std::for_each(values.rbegin(), values.rend(), [&](Value value) { spread_backward(value); });
  // Like those of other opaque anchors, their kernels read operands that are stored as they are.
  const int own = ir::is_any<op::Nms, op::Fft>(composite.result()) ? kReadAsFp32 : 0;
  for (int i = 0; i < length(inner.operands); ++i)
    add(composite.operands[i], hazards(inner.operands[i]) | own);
}

void Ranges::spread_forward(Value value) {
  if (is_opaque_composite(value)) {
    if (value.index() == 0) spread_forward_through(value.node());
    return;
  }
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
  if (ir::is_any<op::KeepFp32>(value)) {
    for (const Value kept : {value, value.operand()}) add(kept, kKept);
  }
  const auto is_small = [&](Value x) {
    return as_small_as_inputs_.contains(x) || is_constant(view_base(x)) || !is_real(x.element());
  };
  if (ir::is_any<op::Input>(value) ||
      (std::ranges::all_of(value.node().operands, is_small) && !ir::is_any<op::Gather>(value) &&
       !value.is(Function::relu) && passed_near_zero(value) != 0))
    as_small_as_inputs_.insert(value);
  if (is_fourier_transform(value)) add(value, kSignal);
  if (scales_accumulators(value)) return;
  if (is_statistic(value) || is_raw_accumulator(value)) add(value, kStatistic);
  const int inherited =
      kOutOfRange | (is_contraction(value) ? 0 : kStatistic) | (is_view(value) ? kKept : 0);
  for (const Value operand : value.node().operands) add(value, hazards(operand) & inherited);
}

void Ranges::spread_backward(Value value) {
  if (is_opaque_composite(value)) {
    if (value.index() == 0) spread_backward_through(value.node());
    return;
  }
  const bool stops = ir::is_any<op::Softmax, op::Normalize>(value) ||
                     (is_contraction(value) && !is_outer_product(value));
  const bool exact = needs_exact_operands(value) || ((hazards(value) & kExact) != 0 && !stops);
  const bool reads_fp32 = is_contraction(value) || is_opaque(value) || overwrites_state(value) ||
                          (is_view(value) && (hazards(value) & kReadAsFp32) != 0);
  const int near_zero = hazards(value) & (kSignal | kDivisor);
  const int passed = near_zero == 0 || as_small_as_inputs_.contains(value)
                         ? near_zero
                         : near_zero & passed_near_zero(value);
  for (int position = 0; const Value operand : value.node().operands) {
    add(operand, passed | asked_near_zero(value, position++));
    const bool is_kept_weight = (hazards(value) & kKept) != 0 && is_constant(view_base(operand));
    add(operand, (exact ? kExact : 0) | (reads_fp32 || is_kept_weight ? kReadAsFp32 : 0));
  }
}

}  // namespace taut::passes
