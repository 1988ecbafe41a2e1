#include "ir/index_arithmetic.h"

#include "base/tensor.h"
#include "ir/match.h"
#include "ir/views.h"
#include "shape/indexing.h"

namespace taut::ir {
namespace {

/// Kernels compute positions in 32 bits where their tensors allow it.
constexpr int64_t kLargestIndex = int64_t{1} << 30;

std::optional<Dim> if_small(Dim value) {
  return value.min() > -kLargestIndex && value.max() < kLargestIndex ? std::optional(value)
                                                                     : std::nullopt;
}

std::optional<Dim> apply_to_indices(Function function, Dim a, Dim b) {
  // clang-format off
  switch (function) {
    case Function::add: return if_small(a + b);
    case Function::subtract: return if_small(a - b);
    case Function::multiply: return if_small(a) && if_small(b) ? if_small(a * b) : std::nullopt;
    case Function::divide: return a.min() >= 0 && b.min() > 0 ? if_small(a / b) : std::nullopt;
    case Function::min: return min(a, b);
    case Function::max: return max(a, b);
    case Function::relu: return max(a, 0);
    default: return std::nullopt;
  }
  // clang-format on
}

/// For a vector, in any rank, whose elements are evenly spaced.
std::optional<Dim> progression_at(const Tensor& tensor, const Dims& index) {
  const auto axis = std::ranges::find(tensor.shape(), tensor.count());
  if (axis == tensor.shape().end() || tensor.count() < 2) return std::nullopt;
  const auto entries = tensor.values<int64_t>();
  if (!std::ranges::all_of(entries,
                           [](int64_t x) { return x > -kLargestIndex && x < kLargestIndex; }))
    return std::nullopt;
  const int64_t step = entries[1] - entries[0];
  if (std::ranges::adjacent_find(entries, [&](int64_t a, int64_t b) { return b - a != step; }) !=
      entries.end())
    return std::nullopt;
  return index[axis - tensor.shape().begin()] * step + entries[0];
}

/// `budget` is the number of nodes that it may still visit.
std::optional<Dim> expression_at(Value value, const Dims& index, int& budget) {
  if (value.element() != DataType::int64 || --budget < 0) return std::nullopt;
  if (is_any<op::Iota>(value)) return index[0];
  if (is_view(value)) return expression_at(value.operand(), operand_index(value, index), budget);
  if (value.type().count() == 1 && is_any<op::Constant, op::Sizes>(value))
    return if_small(contents_of(value)->front());
  if (const Tensor* tensor = constant_of(value)) return progression_at(*tensor, index);
  if (const auto* joined = value.as<op::Concat>()) {
    Dims inner = index;
    for (const Value part : value.node().operands) {
      Dim& position = inner[joined->axis];
      if (!always_nonnegative(position)) return std::nullopt;
      if (always_at_most(position + 1, part.size(joined->axis)))
        return expression_at(part, inner, budget);
      position = position - part.size(joined->axis);
    }
  }
  const auto* mapped = value.as<op::Map>();
  if (mapped == nullptr) return std::nullopt;
  Dims operands;
  for (const Value operand : value.node().operands) {
    const auto known = expression_at(operand, repeated_index(index, operand.shape()), budget);
    if (!known) return std::nullopt;
    operands.push_back(*known);
  }
  return apply_to_indices(mapped->function, operands.front(), operands.back());
}

}  // namespace

std::optional<Dim> as_index_expression(Value value) {
  if (value.element() != DataType::int64 || value.type().count() == 0) return std::nullopt;
  int budget = 32;
  return expression_at(value, index_variables(value.shape()), budget);
}

}  // namespace taut::ir
