#pragma once

#include "base/archive.h"
#include "base/element.h"
#include "shape/dim.h"

namespace taut::ir {

struct Type {
  DataType element = DataType::float32;
  Dims shape = {};
  /// The layout: the logical axes from outermost to innermost in memory. Empty means row-major.
  Axes order = {};

  int rank() const { return length(shape); }
  Dim count() const { return product(shape); }
  Dim bytes() const {
    return element_bits(element) < 8 ? ceil_div(count(), 8 / element_bits(element))
                                     : count() * element_bytes(element);
  }
  /// `order`, spelled out even where it is row-major.
  Axes memory_order() const { return order.empty() ? axis_range(0, rank()) : order; }
  /// The element offset of `index` in a buffer of this type.
  Dim offset(const Dims& index) const;

  bool operator==(const Type&) const = default;
  TAUT_FIELDS(element, shape, order)
};

/// The layout that puts axis 1 innermost.
inline Axes channels_last(int rank) {
  return concatenated(concatenated({0}, axis_range(2, rank)), {1});
}

/// Such as "f16[batch,64,56,56]{0,2,3,1}".
std::string to_string(const Type& type);

/// One of the network's tensors, as it lies in memory that a kernel writes.
struct Watchable {
  std::string name;
  Type type;       ///< As the network has it. The memory may hold narrower floats.
  int result = 0;  ///< Which of the kernel's.
  Dim offset = 0;
  Dims strides = {};

  TAUT_FIELDS(name, type, result, offset, strides)
};

/// How a filter moves over the spatial axes, which are all but the first two.
struct Window {
  Dims size = {};
  Shape strides = {}, dilations = {};
  Dims pad_before = {}, pad_after = {};

  int rank() const { return length(size); }
  /// Whether each position of the result reads just that position of the input.
  bool is_pointwise() const {
    const Dims none(rank(), 0);
    return product(size) == 1 && strides == Shape(rank(), 1) && pad_before == none &&
           pad_after == none;
  }
  /// The window over only some of its axes.
  Window over(int begin, int end) const {
    return {sublist(size, begin, end), sublist(strides, begin, end), sublist(dilations, begin, end),
            sublist(pad_before, begin, end), sublist(pad_after, begin, end)};
  }
  /// How much of the input one position of the filter spans.
  Dim span(int axis) const { return (size[axis] - 1) * dilations[axis] + 1; }
  Dim result_size(int axis, Dim input) const {
    return max((input + pad_before[axis] + pad_after[axis] - span(axis)) / strides[axis] + 1, 0);
  }
  /// The input coordinate under `tap` of the filter at output `position`. It may be in the padding.
  Dim source(int axis, Dim position, Dim tap) const {
    return position * strides[axis] + tap * dilations[axis] - pad_before[axis];
  }

  TAUT_FIELDS(size, strides, dilations, pad_before, pad_after)
};

}  // namespace taut::ir
