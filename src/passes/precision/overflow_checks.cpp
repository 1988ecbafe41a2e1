#include "passes/precision/overflow_checks.h"

#include <cmath>

#include "base/tensor.h"
#include "passes/patterns.h"
#include "passes/precision/bounds.h"
#include "passes/precision/keep_fp32.h"
#include "passes/precision/ranges.h"

namespace taut::passes {
namespace {

/// Whether each of its elements is one of an operand's.
bool only_moves(Value value) {
  return is_view(value) || value.is(Function::copy) ||
         ir::is_any<op::Pad, op::Concat, op::Place>(value);
}

/// Whether no element is larger than the largest of its real operands.
bool never_grows(Value value) {
  const auto* reduce = value.as<op::Reduce>();
  const auto* pool = value.as<op::WindowReduce>();
  if (reduce != nullptr || pool != nullptr) {
    const Reduction reduction = reduce != nullptr ? reduce->reduction : pool->reduction;
    return reduction != Reduction::sum && reduction != Reduction::product;
  }
  return only_moves(value) || ir::is_any<op::Gather>(value) ||
         maps_any(value,
                  {Function::relu, Function::silu, Function::gelu, Function::max, Function::min}) ||
         (ir::is_any<op::Cast>(value) && is_real(value.operand().element()));
}

/// Whether finite operands can give an infinity, short of float32's own overflow.
bool makes_infinities(Value value) {
  const auto* reduce = value.as<op::Reduce>();
  if (reduce != nullptr)  // the minimum or maximum of no elements is infinite
    return reduce->reduction == Reduction::min || reduce->reduction == Reduction::max;
  return ir::is_any<op::Input, op::Custom, op::Bitcast>(value) ||
         maps_any(value, {Function::log, Function::atanh, Function::rsqrt, Function::power,
                          Function::exp}) ||
         (value.is(Function::divide) && !is_constant(value.operand(1)));
}

}  // namespace

Values casts_behind(Value half) {
  Values casts;
  std::unordered_set<Value> seen;
  for (Values pending{half}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (value.element() != DataType::float16 || !seen.insert(value).second) continue;
    if (only_moves(value)) pending = concatenated(std::move(pending), value.node().operands);
    if (ir::is_any<op::Cast>(value)) casts.push_back(value);
  }
  return casts;
}

Values narrowing_casts(Value operand) {
  Values casts = casts_behind(operand);
  std::erase_if(casts, [](Value cast) { return cast.operand().element() != DataType::float32; });
  return casts;
}

OverflowChecks::OverflowChecks(const Graph& graph,
                               const std::function<bool(Value)>& is_stored_in_half,
                               const std::vector<PrecisionOverride>& forced) {
  constexpr double kSafeBound = kLargestHalf * 0.9;  // the operands are rounded on the way
  const auto is_forced = [&](Value value) {
    const PrecisionOverride* asked = find_override(value, forced);
    return asked != nullptr && asked->precision == Precision::fp16;
  };
  Bounds bounds;
  for (const Value value : values_of(graph)) {
    const Values& operands = value.node().operands;
    const Bound bound = bounds.add(value);
    if ((bound.is_proof && bound.element <= kSafeBound) || fits_by_operands(value) ||
        is_forced(value))
      unchecked_.insert(value);
    if (is_stored_in_half(value)) stored_.insert(value);

    if (contracts(value)) {
      for (const Value operand : operands) {
        if (is_forced(value) && view_base(operand).node().origins.empty()) continue;  // an input's
        for (const Value cast : narrowing_casts(operand)) narrowing_.insert(cast);
      }
    } else if (is_real(value.element()) && !is_bounded(value) &&
               (makes_infinities(value) ||
                std::ranges::any_of(operands, [&](Value x) { return may_be_infinite(x); }))) {
      infinite_.insert(value);
    }
  }
}

bool OverflowChecks::fits(Value value) const {
  const double number = std::abs(scalar_of(value).value_or(kLargestHalf + 1));
  return value.element() == DataType::float16 || !is_real(value.element()) ||
         number <= kLargestHalf || std::isinf(number) || unchecked_.contains(value) ||
         stored_.contains(value);
}

/// Whether it is a sigmoid or a tanh that gives the same result if its operand overflows. A library
/// may round the accumulators before the rest of the epilogue, so it must follow them directly.
bool OverflowChecks::is_saturating(Value value) const {
  value = skip_float_casts(view_base(value));
  if (!maps_any(value, {Function::sigmoid, Function::tanh})) return false;
  Value x = value.operand();
  if (x.is(Function::add) && is_constant(x.operand(1))) x = x.operand();
  return is_contraction(x) || fits(value.operand());
}

bool OverflowChecks::fits_by_operands(Value value) const {
  if (ir::is_any<op::Softmax, op::Normalize>(value) || is_saturating(value)) return true;
  if (ir::is_any<op::Attention>(value)) return fits(value.operand(2));
  const Values& x = value.node().operands;
  if (value.is(Function::multiply))
    return (is_saturating(x[0]) && fits(x[1])) || (is_saturating(x[1]) && fits(x[0]));
  return never_grows(value) && std::ranges::all_of(x, [&](Value operand) { return fits(operand); });
}

bool OverflowChecks::may_be_infinite(Value value) const {
  const Tensor* contents = present_contents(value);
  return contents != nullptr ? is_real(contents->type()) && !is_finite(*contents)
                             : infinite_.contains(value);
}

std::optional<op::CheckOverflow> OverflowChecks::check_of(Value value) const {
  if (unchecked_.contains(value) || is_constant(view_base(value))) return std::nullopt;
  return op::CheckOverflow{may_be_infinite(value)};
}

}  // namespace taut::passes
