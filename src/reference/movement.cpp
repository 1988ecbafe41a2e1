#include "reference/kernels.h"

namespace taut::reference {
namespace {

int64_t byte_offset(const Tensor& tensor, const Shape& index) {
  const Shape strides = row_major_strides(tensor.shape());
  return storage_bytes(tensor.type(),
                       std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0}));
}

void copy_box(const Tensor& from, const Shape& from_corner, Tensor& to, const Shape& to_corner,
              const Shape& box) {
  if (contains(box, 0)) return;
  copy_strided(static_cast<const char*>(from.data()) + byte_offset(from, from_corner),
               row_major_strides(from.shape()),
               static_cast<char*>(to.data()) + byte_offset(to, to_corner),
               row_major_strides(to.shape()), box, element_bytes(to.type()));
}

/// The strides that repeat a map's operand of shape `from` over a result of `rank` axes.
Shape repeating_strides(const Shape& from, int rank) {
  Shape strides = from.empty() ? Shape(rank, 0) : row_major_strides(from);
  for (int axis = 0; axis < length(from); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

}  // namespace

Tensor broadcast(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return gather_strided(x.data(), x.type(), shape, repeating_strides(x.shape(), length(shape)));
}

Tensor slice(const Tensor& x, const Shape& starts, const Shape& steps, const Shape& shape) {
  if (contains(shape, 0)) return {x.type(), shape};
  Shape strides = row_major_strides(x.shape());
  for (int axis = 0; axis < length(shape); ++axis) strides[axis] *= steps[axis];
  return gather_strided(static_cast<const char*>(x.data()) + byte_offset(x, starts), x.type(),
                        shape, strides);
}

Tensor pad(const Tensor& x, const Tensor& fill, const Shape& before, const Shape& shape) {
  Tensor result = gather_strided(fill.data(), fill.type(), shape, Shape(shape.size(), 0));
  Shape from = before;
  Shape to = before;
  Shape box = before;
  for (int axis = 0; axis < length(shape); ++axis) {
    from[axis] = std::max<int64_t>(-before[axis], 0);
    to[axis] = std::max<int64_t>(before[axis], 0);
    box[axis] =
        std::max<int64_t>(std::min(x.shape()[axis] - from[axis], shape[axis] - to[axis]), 0);
  }
  copy_box(x, from, result, to, box);
  return result;
}

Tensor concat(const Tensors& parts, int axis, const Shape& shape) {
  Tensor result = uninitialized_tensor(parts[0].type(), shape);
  const Shape origin(shape.size(), 0);
  Shape corner = origin;
  for (const Tensor& part : parts) {
    copy_box(part, origin, result, corner, part.shape());
    corner[axis] += part.shape()[axis];
  }
  return result;
}

Tensor gather(const Tensors& operands, int axis, const Shape& shape) {
  const Tensor& data = operands[0];
  const int end = axis + length(operands) - 1;
  const Shape trailing = sublist(data.shape(), end, length(data.shape()));
  const Shape index_shape = sublist(shape, axis, length(shape) - length(trailing));

  std::vector<int64_t> rows(element_count(index_shape), 0);
  for (int indexed = axis; indexed < end; ++indexed) {
    const int64_t size = data.shape()[indexed];
    const auto indices = to_integers(broadcast(operands[indexed - axis + 1], index_shape));
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (indices[i] < -size || indices[i] >= size) {
        fail(ErrorCode::invalid_argument, "index {} is out of range for an axis of size {}",
             indices[i], size);
      }
      rows[i] = rows[i] * size + indices[i] + (indices[i] < 0 ? size : 0);
    }
  }

  Tensor result = uninitialized_tensor(data.type(), shape);
  const int64_t row_bytes = storage_bytes(data.type(), element_count(trailing));
  const int64_t row_count = element_count(sublist(data.shape(), axis, end));
  char* to = static_cast<char*>(result.data());
  for (int64_t outer = 0, count = element_count(sublist(shape, 0, axis)); outer < count; ++outer) {
    const char* from = static_cast<const char*>(data.data()) + outer * row_count * row_bytes;
    for (const int64_t row : rows) to = std::copy_n(from + row * row_bytes, row_bytes, to);
  }
  return result;
}

}  // namespace taut::reference
