// One function an operation. `shape` is the result's.
#pragma once

#include "base/tensor.h"
#include "reference/evaluate.h"

namespace taut::reference {

/// A window with every size known.
struct FixedWindow {
  Shape size, strides, dilations, pad_before;
};

Tensor map(ir::Function function, const Tensors& operands, const Shape& shape, DataType element);

Tensor broadcast(const Tensor& x, const Shape& shape);
Tensor slice(const Tensor& x, const Shape& starts, const Shape& steps, const Shape& shape);
Tensor pad(const Tensor& x, const Tensor& fill, const Shape& before, const Shape& shape);
Tensor concat(const Tensors& parts, int axis, const Shape& shape);
Tensor gather(const Tensors& operands, int axis, const Shape& shape);

Tensor scatter(ir::Function combine, const Tensor& data, const Tensor& rows, const Tensor& updates);
Tensor prefix(ir::Reduction reduction, const Tensor& x);
Tensor sort(const Tensor& x, bool descending);

Tensor reduce(ir::Reduction reduction, const Tensor& x, const Axes& axes, const Shape& shape);
Tensor window_reduce(ir::Reduction reduction, const Tensor& x, const FixedWindow& window,
                     const Shape& shape);
Tensor dot(const Tensor& left, const Tensor& right, const Shape& shape);
Tensor conv(const Tensor& x, const Tensor& weights, const FixedWindow& window, int64_t groups,
            const Shape& shape);

/// Calls `body` with the zero of the widest type in the family of `element`.
template <class Body>
Tensor with_wide_type(DataType element, const Body& body) {
  if (is_float(element)) return body(double{});
  return element == DataType::uint64 ? body(std::uint64_t{}) : body(int64_t{});
}

template <class T>
auto meaning(ir::Function function) {
  if constexpr (std::is_same_v<T, double>) {
    return row(function).real;
  } else if constexpr (std::is_signed_v<T>) {
    return row(function).integer;
  } else {
    return row(function).natural;
  }
}

/// The tensor's elements as T.
template <class T>
std::vector<T> widened(const Tensor& tensor) {
  std::vector<T> values(tensor.count());
  convert(tensor.data(), tensor.type(), values.data(), data_type_of<T>(), tensor.count());
  return values;
}

}  // namespace taut::reference
