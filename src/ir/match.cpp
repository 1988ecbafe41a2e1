#include "ir/match.h"

#include "ir/composites/grouped_matmul.h"

#include "base/tensor.h"

namespace taut::ir {

Value view_base(Value value) {
  while (is_view(value)) value = value.operand();
  return value;
}

Value find_packed_weights(Value dot) {
  if (is_any<op::GroupedMatmul>(dot)) {
    const Value weights = dot.operand(1);
    const bool is_packed = is_any<op::Reshape>(weights) && is_any<op::Unpack>(weights.operand()) &&
                           weights.operand().size(1) == weights.size(2);
    return is_packed ? weights.operand() : Value();
  }
  const Value right = is_any<op::Dot>(dot) ? dot.operand(1) : Value();
  const bool is_packed = is_any<op::Transpose>(right) && is_any<op::Unpack>(right.operand()) &&
                         right.as<op::Transpose>()->order == Axes{1, 0};
  return is_packed ? right.operand() : Value();
}

Value skip_float_casts(Value value) {
  while (is_any<op::Cast>(value) && is_real(value.element()) && is_real(value.operand().element()))
    value = value.operand();
  return value;
}

std::unordered_map<Value, Value> find_sole_users(const Graph& graph) {
  std::unordered_map<Value, Value> users;
  for (const auto& node : graph.nodes()) {
    for (const Value operand : node->operands) {
      if (operand.uses() == 1) users[operand] = node->result();
    }
  }
  return users;
}

const Tensor* constant_of(Value value) {
  return is_any<op::Constant>(value) ? &value.as<op::Constant>()->tensor : nullptr;
}

const Tensor* present_contents(Value value) {
  return is_any<op::Weight>(value) ? &value.as<op::Weight>()->tensor : constant_of(value);
}

std::optional<double> scalar_of(Value value) {
  const Tensor* tensor = constant_of(view_base(value));
  if (tensor == nullptr || tensor->count() != 1) return std::nullopt;
  return real_at(*tensor, 0);
}

std::optional<Dims> contents_of(Value value) {
  if (const auto* sizes = value.as<op::Sizes>()) return sizes->values;
  if (value.type().count() == 0 && !is_float(value.element())) return Dims{};
  constexpr int64_t kMostElements = 4096;
  const Tensor* tensor = constant_of(value);
  if (tensor == nullptr || is_float(tensor->type()) || tensor->count() > kMostElements) {
    return std::nullopt;
  }
  return to_dims(to_integers(*tensor));
}

std::optional<std::pair<Value, Value>> match_either(Value value, Function function,
                                                    const std::function<bool(Value)>& test) {
  if (!value.is(function)) return std::nullopt;
  if (test(value.operand(1))) return std::pair(value.operand(0), value.operand(1));
  if (test(value.operand(0))) return std::pair(value.operand(1), value.operand(0));
  return std::nullopt;
}

}  // namespace taut::ir
