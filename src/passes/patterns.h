// Small patterns that several passes look for.
#pragma once

#include "ir/composites/grouped_matmul.h"
#include "passes/passes.h"

namespace taut::passes {

/// Beside one visible key, a key with this bias has a weight of exactly 0 for any sane score.
constexpr double kInvisibleBias = -1e30;

inline bool maps_any(Value value, std::initializer_list<Function> functions) {
  return value.as<op::Map>() != nullptr && contains(functions, value.as<op::Map>()->function);
}

/// Whether it is a contraction or a grouped matmul, whose operands are rounded alike.
inline bool contracts(Value value) {
  return is_contraction(value) || ir::is_any<op::GroupedMatmul>(value);
}

/// Whether it is x * x.
inline bool is_square(Value value) {
  return value.is(Function::multiply) && value.operand(0) == value.operand(1);
}

}  // namespace taut::passes
