#include "ir/views.h"

#include "ir/match.h"
#include "shape/indexing.h"

namespace taut::ir {

Dims repeated_index(const Dims& index, const Dims& shape) {
  Dims result(shape.size());
  for (int axis = 0; axis < length(shape); ++axis)
    result[axis] = shape[axis] == 1 ? 0 : index[axis];
  return result;
}

Dims operand_index(Value view, const Dims& index) {
  const Dims& shape = view.operand().shape();
  if (view.as<op::Reshape>() != nullptr) return reshape_index(index, view.shape(), shape);
  if (const auto* transpose = view.as<op::Transpose>()) {
    return permuted(index, inverse(transpose->order));
  }
  const auto* slice = view.as<op::Slice>();
  Dims result = slice != nullptr ? index : repeated_index(index, shape);
  for (int axis = 0; axis < length(shape); ++axis) {
    if (slice != nullptr) {
      result[axis] = slice->starts[axis] + index[axis] * slice->steps[axis];
    } else if (shape[axis] != view.size(axis) && shape[axis].min() <= 1 && shape[axis] != 1) {
      result[axis] = min(index[axis], shape[axis] - 1);  // the size may be 1 at run time
    }
  }
  return result;
}

Dims result_index(Value view, const Dims& index) {
  if (const auto* transpose = view.as<op::Transpose>()) return permuted(index, transpose->order);
  if (const auto* slice = view.as<op::Slice>()) {
    return transformed(axis_range(0, view.rank()),
                       [&](int axis) { return index[axis] - slice->starts[axis]; });
  }
  return reshape_index(index, view.operand().shape(), view.shape());
}

Dims base_index(Value value, Dims index) {
  for (; is_view(value); value = value.operand()) index = operand_index(value, index);
  return index;
}

Dim memory_offset(Value value, const Dims& index) {
  return view_base(value).type().offset(base_index(value, index));
}

std::optional<Strided> strides_of(Value value, const Dims& shape) {
  const Dims index = index_variables(shape);
  return as_strided(memory_offset(value, reshape_index(index, shape, value.shape())), index);
}

std::optional<Strided> as_strided(Dim offset, const Dims& index) {
  Strided result{offset};
  for (const Dim& variable : index) {
    const auto stride = variable == 0 ? Dim(0) : linear_coefficient(result.offset, variable);
    if (!stride) return std::nullopt;
    result.offset = result.offset - *stride * variable;
    result.strides.push_back(*stride);
  }
  for (const Dim& stride : result.strides) {
    const auto varies = [&](Dim variable) { return depends_on(stride, variable); };
    if (std::ranges::any_of(index, varies)) return std::nullopt;
  }
  return result;
}

DotSizes dot_sizes(Value dot) {
  const Value left = dot.operand(0);
  const int batch_rank = dot.operand(1).rank() - 2;
  return {.batch = product(sublist(left.shape(), 0, batch_rank)),
          .m = product(sublist(left.shape(), batch_rank, left.rank() - 1)),
          .n = dot.size(-1),
          .k = left.size(-1)};
}

Axes result_order(Value contraction) {
  if (is_any<op::Attention>(contraction)) return {0, 2, 1, 3};
  return is_any<op::Conv, op::WindowReduce>(contraction) ? channels_last(contraction.rank())
                                                         : axis_range(0, contraction.rank());
}

bool is_depthwise(Value conv) {
  const Value weights = conv.operand(1);
  return weights.size(1) == 1 && weights.size(0) == conv.as<op::Conv>()->groups;
}

bool is_stem(Value value) {
  constexpr int64_t kMostChannels = 7;
  constexpr int64_t kMostFilters = 128;
  constexpr int64_t kLongestK = 200;
  constexpr int64_t kLongestStride = 4;
  const auto* conv = value.as<op::Conv>();
  if (conv == nullptr || conv->groups != 1 || is_depthwise(value) ||
      !is_half(value.operand().element()))
    return false;
  const Window& window = conv->window;
  const auto weights = to_constants(value.operand(1).shape());
  if (!weights || contains(*weights, 0) || window.rank() > 3 || window.is_pointwise()) return false;
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (window.dilations[axis] != 1 ||
        window.strides[axis] > std::min((*weights)[axis + 2], kLongestStride))
      return false;
  }
  return (*weights)[0] <= kMostFilters && (*weights)[1] <= kMostChannels &&
         (product(window.size) * (*weights)[1]).max() <= kLongestK;
}

}  // namespace taut::ir
