#include "passes/precision/bounds.h"

#include <cmath>

#include "base/tensor.h"
#include "passes/patterns.h"
#include "passes/precision/ranges.h"

namespace taut::passes {
namespace {

constexpr int kMostMatmuls = 2;

/// The largest sum of magnitudes, and the largest Euclidean length, of a matrix's columns.
std::pair<double, double> column_norms(const Tensor& matrix) {
  const int64_t width = matrix.shape()[1];
  std::vector<float> sums(width);
  std::vector<float> squares(width);
  for_each_row(matrix, [&](int64_t /*row*/, int64_t first, std::span<float> part) {
    for (int64_t i = 0; i < std::ssize(part); ++i) {
      sums[first + i] += std::abs(part[i]);
      squares[first + i] += part[i] * part[i];
    }
  });
  return {std::ranges::max(sums), std::sqrt(std::ranges::max(squares))};
}

double root_of_width(Value value) { return std::sqrt(static_cast<double>(value.size(-1).max())); }

}  // namespace

Bound Bounds::add(Value value) {
  if (!is_real(value.element()) || value.rank() == 0 || is_constant(value)) return {};
  Bound bound = derive(value);
  if (bound.row == 0) bound.row = bound.element * root_of_width(value);
  return bounds_[value] = bound;
}

Bound Bounds::of(Value value) const {
  const auto found = bounds_.find(value);
  return found != bounds_.end() ? found->second : Bound{};
}

Bound Bounds::of_arithmetic(Value value) const {
  const Bound a = of(value.operand(0));
  const Value other = value.operand(1);
  const Tensor* fixed = present_contents(other);
  if (fixed != nullptr && a.element == 0) return {};
  const Bound b = fixed != nullptr
                      ? Bound{.element = largest_magnitude(fixed->cast(DataType::float32)),
                              .is_proof = constant_of(other) != nullptr}
                      : of(other);
  const int matmuls = std::max(a.matmuls, b.matmuls);
  const bool is_proof = a.is_proof && b.is_proof;
  if (value.is(Function::multiply))
    return {a.element * b.element, a.row * b.element, matmuls, is_proof};
  if (b.element > kLargestHalf && fixed != nullptr) return {};  // a mask, which Ranges knows of
  if (fixed == nullptr || value.size(-1) != fixed->count() || other.rank() == 0 ||
      other.size(-1) != value.size(-1))
    return {a.element + b.element, 0, matmuls, is_proof};
  return {a.element + b.element, a.row + column_norms(fixed->reshaped({fixed->count(), 1})).second,
          matmuls, is_proof};
}

Bound Bounds::of_matmul(Value value) const {
  const Bound x = of(value.operand());
  const Tensor* weights = present_contents(value.operand(1));
  if (x.element == 0 || x.matmuls == kMostMatmuls || weights == nullptr ||
      weights->shape().size() != 2 || weights->count() == 0)
    return {};
  const auto [magnitudes, euclidean] = column_norms(*weights);
  return {std::min(x.element * magnitudes, x.row * euclidean), 0, x.matmuls + 1,
          x.is_proof && constant_of(value.operand(1)) != nullptr};
}

Bound Bounds::derive(Value value) const {
  if (const auto* normalize = value.as<op::Normalize>()) {
    const bool of_rows = normalize->axes == Axes{value.rank() - 1} && value.size(-1).is_constant();
    return of_rows ? Bound{root_of_width(value), root_of_width(value), 0, normalize->epsilon >= 0}
                   : Bound{};
  }
  if (maps_any(value, {Function::add, Function::subtract, Function::multiply}))
    return of_arithmetic(value);
  if (ir::is_any<op::Dot>(value)) return of_matmul(value);
  if (ir::is_any<op::Cast, op::KeepFp32>(value) || value.is(Function::copy))
    return of(value.operand());
  const bool never_grows = is_view(value) ||
                           maps_any(value, {Function::relu, Function::gelu, Function::gelu_tanh,
                                            Function::silu, Function::negate}) ||
                           ir::is_any<op::Attention>(value);
  if (!never_grows) return {};
  Bound x = of(value.operand(ir::is_any<op::Attention>(value) ? 2 : 0));
  const bool keeps_rows = ir::is_any<op::Reshape>(value) && value.operand().rank() > 0 &&
                          value.operand().size(-1) == value.size(-1);
  if (!keeps_rows) x.row = 0;
  return x;
}

}  // namespace taut::passes
