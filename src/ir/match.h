// Questions that passes ask about values. A null value matches nothing.
#pragma once

#include <optional>
#include <unordered_map>

#include "ir/composites/attention.h"
#include "ir/composites/normalize.h"
#include "ir/composites/quantize.h"
#include "ir/composites/softmax.h"
#include "ir/composites/unpack.h"
#include "ir/graph.h"

namespace taut::ir {

template <class... Ops>
bool is_any(Value value) {
  return (... || (value.as<Ops>() != nullptr));
}

inline bool is_view(Value value) {
  return is_any<op::Reshape, op::Transpose, op::Broadcast, op::Slice>(value);
}
/// Whether it is a view that shows every element exactly once.
inline bool is_rearrangement(Value value) { return is_any<op::Reshape, op::Transpose>(value); }
inline bool is_elementwise(Value value) {
  return is_any<op::Map, op::Cast, op::Saturate, op::Bitcast, op::KeepFp32, op::Quantize,
                op::Dequantize>(value);
}
/// Attention counts too: like the others, it reads whole operands from memory.
inline bool is_contraction(Value value) { return is_any<op::Dot, op::Conv, op::Attention>(value); }
/// Whether it is a composite that fuses with its neighbours, and is decomposed inside their kernel.
inline bool is_fusible_composite(Value value) {
  return is_any<op::Softmax, op::Normalize, op::Quantize, op::Dequantize, op::Unpack>(value);
}
/// Whether it is a composite for which no pass has a rule. Analyses follow its decomposition.
inline bool is_opaque_composite(Value value) {
  return is_any<op::Composite>(value) && !is_fusible_composite(value) && !is_contraction(value);
}
/// Whether it is an anchor that nothing fuses with. Its kernel takes dense operands.
inline bool is_opaque(Value value) {
  return is_any<op::Scatter, op::Prefix, op::Sort, op::Custom, op::Collective>(value) ||
         is_opaque_composite(value);
}
inline bool overwrites_state(Value value) {
  return is_any<op::Place>(value) && value.as<op::Place>()->overwrites;
}
/// Whether it is the same in every run of an engine.
inline bool is_constant(Value value) { return is_any<op::Constant, op::Weight>(value); }

/// Of a reduction, a softmax or a norm.
inline std::optional<Axes> reduced_axes(Value value) {
  if (const auto* reduce = value.as<op::Reduce>()) return reduce->axes;
  if (const auto* softmax = value.as<op::Softmax>()) return softmax->axes;
  if (const auto* normalize = value.as<op::Normalize>()) return normalize->axes;
  return std::nullopt;
}

/// The unpack node whose rows are the columns of a dot's right operand, or null.
Value find_packed_weights(Value dot);

/// What a chain of views shows.
Value view_base(Value value);

/// Looks through casts between floating-point types of 16 bits or more.
Value skip_float_casts(Value value);

/// For each value that exactly one operand refers to, and no output: the result of that node.
std::unordered_map<Value, Value> find_sole_users(const Graph& graph);

/// The tensor, if the value is a constant that no refit changes.
const Tensor* constant_of(Value value);
/// The same for any constant. It may steer a choice of types or kernels, and nothing else.
const Tensor* present_contents(Value value);
/// The number that fills the value, if it is a view of a constant with one element.
std::optional<double> scalar_of(Value value);
inline bool is_scalar(Value value) { return scalar_of(value).has_value(); }
/// The elements of a small integer tensor, if they are known as sizes or numbers.
std::optional<Dims> contents_of(Value value);

/// If the value maps `function` over two operands and one of them satisfies `test`: that one
/// second, and the other first.
std::optional<std::pair<Value, Value>> match_either(Value value, Function function,
                                                    const std::function<bool(Value)>& test);

}  // namespace taut::ir
