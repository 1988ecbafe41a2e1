#include "passes/simplify.h"

namespace taut::passes {
namespace {

constexpr int64_t kChannelMultiple = 8;

/// Pads each spatial axis to `blocks` blocks of `strides` elements, moves the position within a
/// block into the channels, and rounds those up with zeros.
Value blocks_to_channels(Value x, const Dims& pad_before, const Dims& blocks,
                         const Shape& strides) {
  const int rank = length(blocks);
  Dims before{0, 0};
  Dims after{0, 0};
  Dims split{x.size(0), x.size(1)};
  Axes order{0, 1};
  for (int axis = 0; axis < rank; ++axis) {
    before.push_back(pad_before[axis]);
    after.push_back(blocks[axis] * strides[axis] - pad_before[axis] - x.size(axis + 2));
    split.insert(split.end(), {blocks[axis], strides[axis]});
    order.insert(order.begin() + 2 + axis, 3 + 2 * axis);
    order.push_back(2 + 2 * axis);
  }
  const Value zero = scalar(x, 0);
  const Dim channels = x.size(1) * product(to_dims(strides));
  const Value moved = transpose(reshape(pad(x, before, after, zero), split), order);
  Dims extra(x.rank(), 0);
  extra[1] = -channels % kChannelMultiple;
  return pad(reshape(moved, concatenated({x.size(0), channels}, blocks)), Dims(x.rank(), 0), extra,
             zero);
}

Value widen_channels(Value value) {
  const auto* conv = value.as<op::Conv>();
  if (conv == nullptr || conv->groups != 1 || value.operand().size(1).max() >= kChannelMultiple ||
      !is_float(value.element()) || conv->window.dilations != Shape(conv->window.rank(), 1)) {
    return {};
  }
  const ir::Window& old = conv->window;
  const Dims none(old.rank(), 0);
  ir::Window window{{}, old.dilations, old.dilations, none, none};
  Dims blocks;
  for (int axis = 0; axis < old.rank(); ++axis) {
    window.size.push_back(ceil_div(old.size[axis], old.strides[axis]));
    blocks.push_back(value.size(axis + 2) + window.size[axis] - 1);
  }
  return value.graph().add(
      op::Conv{window}, {blocks_to_channels(value.operand(0), old.pad_before, blocks, old.strides),
                         blocks_to_channels(value.operand(1), none, window.size, old.strides)});
}

}  // namespace

void widen_narrow_convolutions(Graph& graph) { rewrite_and_simplify(graph, widen_channels); }

}  // namespace taut::passes
