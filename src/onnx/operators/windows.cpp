// Convolution and pooling.
#include "onnx/import.h"

namespace taut::onnx {
namespace {

using ir::Window;

Window read_window(Import& op, const Dims& size) {
  const Value x = op.input(0);
  const int rank = length(size);
  const Shape pads = op.integers("pads", Shape(2 * size.size(), 0));
  Window window{size, op.integers("strides", Shape(rank, 1)),
                op.integers("dilations", Shape(rank, 1))};
  const auto positive = [&](const Shape& steps) {
    return length(steps) == rank &&
           std::ranges::all_of(steps, [](int64_t step) { return step > 0; });
  };
  expect_valid(
      rank > 0 && x.rank() == rank + 2 && length(pads) == 2 * rank && positive(window.strides) &&
          positive(window.dilations) && std::ranges::min(pads) >= 0,
      "a window of size {}, strides {}, dilations {} and pads {} does not fit input shape {}", size,
      window.strides, window.dilations, pads, x.shape());

  const std::string mode = op.text("auto_pad", "NOTSET");
  for (int axis = 0; axis < rank; ++axis) {
    Dim before = mode == "VALID" ? 0 : pads[axis];
    Dim after = mode == "VALID" ? 0 : pads[axis + rank];
    if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
      const Dim input = x.size(axis + 2);
      const int64_t stride = window.strides[axis];
      const Dim total = max((ceil_div(input, stride) - 1) * stride + window.span(axis) - input, 0);
      before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      after = total - before;
    } else {
      expect_valid(mode == "NOTSET" || mode == "VALID" || mode.empty(), "auto_pad {} is unknown",
                   quote(mode));
    }
    window.pad_before.push_back(before);
    window.pad_after.push_back(after);
  }
  return window;
}

Value conv(Import& op) {
  const Value weights = op.input(1);
  expect_valid(weights.rank() >= 3, "weights of shape {} have no window", weights.shape());
  const Dims size = sublist(weights.shape(), 2, weights.rank());
  if (op.has_attribute("kernel_shape")) {
    const Dims declared = to_dims(op.attribute<Shape>("kernel_shape"));
    expect_valid(declared == size || !to_constants(size),
                 "kernel_shape is {}, but the weights have {}", declared, size);
  }
  const ir::op::Conv attributes{read_window(op, size), op.integer("group", 1)};
  const Dim channels = weights.size(1) * attributes.groups;
  const Value x = with_size(op.input(0), 1, channels,
                            format("weights have {} input channels, but the input has {}", channels,
                                   op.input(0).size(1)));
  Value y = op.graph().add(attributes, {x, weights});
  if (op.has_input(2)) y = y + along_axis(widen(op.input(2)), 1, y.rank());
  return cast(y, x.element());
}

/// Under ceil_mode, pads the far side until a last, partial window fits. That window must start
/// inside the input or its near padding.
Window round_up_windows(Import& op, Window window) {
  if (!op.flag("ceil_mode")) return window;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim reach = op.input(0).size(axis + 2) + window.pad_before[axis];
    const int64_t stride = window.strides[axis];
    const Dim last = min(ceil_div(reach + window.pad_after[axis] - window.span(axis), stride),
                         (reach - 1) / stride);
    window.pad_after[axis] = max(last * stride + window.span(axis) - reach, 0);
  }
  return window;
}

Window pooling_window(Import& op) {
  return read_window(op, to_dims(op.attribute<Shape>("kernel_shape")));
}

Value max_pool(Import& op) {
  op.ignore({"storage_order"});  // it concerns the indices
  return op.graph().add(
      ir::op::WindowReduce{Reduction::max, round_up_windows(op, pooling_window(op))},
      {op.input(0)});
}

Value average_pool(Import& op) {
  const Value x = widen(op.input(0));
  const Window declared = pooling_window(op);
  const Window window = round_up_windows(op, declared);
  const Value sums = op.graph().add(ir::op::WindowReduce{Reduction::sum, window}, {x});

  // A window's divisor is the product, over the axes, of how many of its taps count.
  const bool padding_counts = op.flag("count_include_pad");
  Value divisor = scalar(x, 1);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim before = padding_counts ? 0 : window.pad_before[axis];
    const Dim after = window.pad_after[axis] - (padding_counts ? declared.pad_after[axis] : 0);
    const Dim counted =
        x.size(axis + 2) + window.pad_before[axis] + window.pad_after[axis] - before - after;
    if (before == 0 && after.max() <= 0) {
      divisor = divisor * static_cast<double>(window.size[axis].offset());
      continue;
    }
    const Window line{
        {window.size[axis]}, {window.strides[axis]}, {window.dilations[axis]}, {before}, {after}};
    const Value taps = op.graph().add(ir::op::WindowReduce{Reduction::sum, line},
                                      {broadcast_to(scalar(x, 1), {1, 1, counted})});
    divisor = divisor * along_axis(taps, axis + 2, x.rank());
  }
  return cast(sums / divisor, op.input(0).element());
}

}  // namespace

Operators window_operators() {
  return {{"AveragePool", average_pool}, {"Conv", conv}, {"MaxPool", max_pool}};
}

}  // namespace taut::onnx
