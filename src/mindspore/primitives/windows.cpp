// Convolutions and pools.
#include "mindspore/primitive.h"

namespace taut::mindspore {
namespace {

enum class PadMode { listed, same, valid };

Shape pair_of(Primitive& op, int field, std::string_view noun) {
  Shape values = op.integers(field);
  expect_implemented(values.size() == 2, "only 2-D windows are supported, but its {} is {}", noun,
                     values);
  return values;
}

/// The file lists top, bottom, left and right.
Shape listed_padding(Primitive& op, int field) {
  const Shape pads = op.integers(field);
  if (pads.empty()) return Shape(4, 0);
  expect_valid(pads.size() == 4, "its padding must be 4 numbers, but is {}", pads);
  return permuted(pads, {0, 2, 1, 3});
}

PadMode pad_mode(Primitive& op, int field) {
  const int mode = op.choice(field);
  expect_implemented(mode >= 0 && mode <= 2, "padding mode {} is not supported", mode);
  return static_cast<PadMode>(mode);
}

/// Filters have their channels last.
Name filters(Primitive& op, int64_t channel_axis, int kernel_field) {
  if (!op.is_constant(1)) return op.input(1, Layout::channels_first);
  const Shape &shape = op.stored(1).shape, kernel = op.integers(kernel_field);
  expect_implemented(shape.size() == 4, "only 2-D filters are supported");
  expect_valid(kernel.empty() || kernel == Shape{-1, -1} || kernel == sublist(shape, 1, 3),
               "its kernel is {}, but its filters are {}", kernel, shape_text(shape));
  return op.add("Transpose", {op.operand(1, channel_axis)}, {{"perm", Shape{0, 3, 1, 2}}});
}

void finish_convolution(Primitive& op, const std::string& type, const Name& weights,
                        const Attributes& attributes, int activation) {
  Names inputs{op.input(0, Layout::channels_first), weights};
  if (op.input_count() > 2) inputs.push_back(op.input(2));
  op.set_output(activate(op, op.add(type, inputs, attributes), activation), Layout::channels_first);
}

void convolution(Primitive& op) {
  enum Field {
    layout,
    kernel,
    stride,
    dilation,
    mode,
    pads,
    kind,
    groups,
    channels,
    filter_count,
    activation
  };
  expect_channels_last(op, layout);
  op.fields().ignore({kernel, pads, kind, channels, filter_count});
  Attributes attributes{{"strides", pair_of(op, stride, "stride")},
                        {"dilations", pair_of(op, dilation, "dilation")},
                        {"group", std::max<int64_t>(op.integer(groups), 1)}};
  if (pad_mode(op, mode) == PadMode::same) attributes["auto_pad"] = "SAME_UPPER";
  if (pad_mode(op, mode) == PadMode::listed) attributes["pads"] = listed_padding(op, pads);
  finish_convolution(op, "Conv", filters(op, 0, kernel), attributes, activation);
}

void transposed_convolution(Primitive& op) {
  enum Field {
    layout,
    kernel,
    stride,
    dilation,
    mode,
    unused_pads,
    pads,
    kind,
    groups,
    channels,
    filter_count,
    activation,
    extra
  };
  expect_channels_last(op, layout);
  op.fields().ignore({kernel, unused_pads, pads, kind, channels, filter_count});
  const int64_t group_count = op.integer(groups);
  const Shape& shape = op.stored(1).shape;
  const bool is_depthwise = shape.size() == 4 && shape[0] == group_count && shape[3] == 1;
  expect_implemented(group_count == 1 || is_depthwise, "groups are supported only if depthwise");
  Attributes attributes{{"strides", pair_of(op, stride, "stride")},
                        {"dilations", pair_of(op, dilation, "dilation")},
                        {"group", group_count}};
  if (!op.integers(extra).empty())
    attributes["output_padding"] = pair_of(op, extra, "output padding");
  expect_implemented(pad_mode(op, mode) == PadMode::listed, "only explicit padding is supported");
  attributes["pads"] = listed_padding(op, pads);
  finish_convolution(op, "ConvTranspose", filters(op, is_depthwise ? 0 : 3, kernel), attributes,
                     activation);
}

/// In ONNX a window that starts in the far padding is dropped. MindSpore Lite keeps it.
void expect_no_empty_window(const Shape& kernel, const Shape& strides, const Shape& pads) {
  for (int axis = 0; axis < 2; ++axis) {
    expect_valid(kernel[axis] > 0 && strides[axis] > 0, "its kernel and strides must be positive");
    expect_implemented(kernel[axis] - strides[axis] >= pads[axis + 2],
                       "rounding up is not supported where the last window may be empty");
  }
}

void pool(Primitive& op, const std::string& type) {
  enum Field { kernel, stride, pads, mode, rounding, layout, is_global, activation };
  expect_channels_last(op, layout);
  op.fields().ignore({kernel, stride, pads, mode, rounding});
  const Name x = op.input(0, Layout::channels_first);
  const bool is_same = pad_mode(op, mode) == PadMode::same;
  const Shape padding = listed_padding(op, pads);
  if (op.fields().flag(is_global)) {
    expect_implemented(!is_same && padding == Shape(4, 0), "a padded global pool is not supported");
    return op.set_output(activate(op, op.add("Global" + type, {x}), activation),
                         Layout::channels_first);
  }
  const Shape window = pair_of(op, kernel, "kernel"), strides = pair_of(op, stride, "stride");
  Attributes attributes{{"kernel_shape", window}, {"strides", strides}};
  if (is_same) {
    attributes["auto_pad"] = "SAME_UPPER";
  } else {
    const int64_t rounds_up = op.choice(rounding);
    expect_implemented(rounds_up == 0 || rounds_up == 1, "rounding mode {} is not supported",
                       rounds_up);
    if (rounds_up == 1) expect_no_empty_window(window, strides, padding);
    attributes["pads"] = padding;
    attributes["ceil_mode"] = rounds_up;
  }
  op.set_output(activate(op, op.add(type, {x}, attributes), activation), Layout::channels_first);
}

}  // namespace

Rules window_rules() {
  return {{"AvgPoolFusion", [](Primitive& op) { pool(op, "AveragePool"); }},
          {"Conv2DFusion", convolution},
          {"Conv2dTransposeFusion", transposed_convolution},
          {"MaxPoolFusion", [](Primitive& op) { pool(op, "MaxPool"); }}};
}

}  // namespace taut::mindspore
