// Convolution and pooling.
#include "onnx/operators/common/convolution.h"

namespace taut::onnx {
namespace {

using ir::Window;

Value with_bias(Import& op, Value x) {
  return op.has_input(2) ? x + along_axis(widen(op.input(2)), 1, x.rank()) : x;
}

Value conv(Import& op) {
  return cast(with_bias(op, convolve(op, op.input(0), op.input(1))), op.input(0).element());
}

/// The window's `pad_before` crops the full result, and `result` is what is left of it.
struct Transposed {
  Window window;
  Dims result;

  Transposed(Import& op, const Dims& input)
      : window(read_window(op, input, filter_size(op, op.input(1)))) {
    const int rank = window.rank();
    const Shape extra = op.integers("output_padding", Shape(rank, 0));
    const Shape wanted = op.integers("output_shape", {});
    const std::string mode = op.text("auto_pad", "NOTSET");
    expect_valid(length(extra) == rank && (wanted.empty() || length(wanted) >= rank),
                 "output_padding {} and output_shape {} do not fit {} axes", extra, wanted, rank);
    for (int axis = 0; axis < rank; ++axis) {
      const Dim full =
          (input[axis + 2] - 1) * window.strides[axis] + window.span(axis) + extra[axis];
      if (wanted.empty() && !mode.starts_with("SAME")) {
        result.push_back(full - window.pad_before[axis] - window.pad_after[axis]);
        continue;
      }
      result.push_back(wanted.empty() ? input[axis + 2] * window.strides[axis]
                                      : wanted[wanted.size() - rank + axis]);
      const Dim excess = max(full - result.back(), 0);
      window.pad_before[axis] = mode == "SAME_UPPER" ? excess / 2 : excess - excess / 2;
    }
  }
};

/// Splits the filter along one axis into [taps, stride], with its taps reversed and any dilation
/// spelled out. Each position within a stride is then an ordinary convolution.
Value split_into_phases(Value weights, int axis, int64_t stride, int64_t dilation) {
  Dims shape = weights.shape();
  const Dim span = (shape[axis] - 1) * dilation + 1;
  shape[axis] = shape[axis] * dilation;
  weights = reshape(pad_axis(with_axis(weights, axis + 1), axis + 1, 0, dilation - 1), shape);
  const Dim taps = ceil_div(span, stride);
  weights = pad_axis(weights, axis, 0, taps * stride - shape[axis]);
  shape[axis] = taps;
  shape.insert(shape.begin() + axis + 1, stride);
  return flip(reshape(weights, shape), axis);
}

Value conv_transpose(Import& op) {
  const Value x = with_size(op.input(0), 1, op.input(1).size(0),
                            "the weights and the input differ in channels");
  const auto [given, result] = Transposed(op, x.shape());
  const int rank = given.rank();
  const int64_t groups = op.integer("group", 1);
  expect_valid(groups > 0, "group is {}", groups);
  const Dim filters = op.input(1).size(1) * groups;
  const Dim phases = product(to_dims(given.strides));

  // [group, channel, filter, tap, phase, ...] becomes [group, phase..., filter, channel, tap...].
  Value weights = reshape(op.input(1), concatenated({groups, x.size(1) / groups},
                                                    sublist(op.input(1).shape(), 1, rank + 2)));
  Window window{{}, Shape(rank, 1), Shape(rank, 1)};
  Axes order{0};
  Axes taps{2, 1};
  for (int axis = 0; axis < rank; ++axis) {
    weights = split_into_phases(weights, 3 + 2 * axis, given.strides[axis], given.dilations[axis]);
    order.push_back(4 + 2 * axis);
    taps.push_back(3 + 2 * axis);
    window.size.push_back(weights.size(taps.back()));
    window.pad_before.push_back(window.size.back() - 1);
    window.pad_after.push_back(
        max(ceil_div(given.pad_before[axis] + result[axis], given.strides[axis]) - x.size(axis + 2),
            0));
  }
  weights = reshape(transpose(weights, concatenated(order, taps)),
                    concatenated({filters * phases, x.size(1) / groups}, window.size));
  Value y = op.graph().add(ir::op::Conv{window, groups}, {x, weights});
  y = cast(with_bias(op, ir::shuffle_pixels(y, given.strides, groups)), x.element());
  for (int axis = 0; axis < rank; ++axis)
    y = slice(y, axis + 2, given.pad_before[axis], result[axis]);
  return y;
}

Window pooling_window(Import& op) {
  return read_window(op, op.input(0).shape(), to_dims(op.attribute<Shape>("kernel_shape")));
}

/// The input's coordinates, as tensors of shape [position..., tap...], and where they are inside
/// it.
struct Unfolded {
  Values index;
  Value inside;

  Unfolded(ir::Graph& graph, const Window& window, const Dims& image)
      : inside(filled(graph, DataType::boolean, 1)) {
    const int rank = window.rank();
    for (int axis = 0; axis < rank; ++axis) {
      const Value source = iota(graph, window.result_size(axis, image[axis]), axis, 2 * rank) *
                               static_cast<double>(window.strides[axis]) +
                           iota(graph, window.size[axis], rank + axis, 2 * rank) *
                               static_cast<double>(window.dilations[axis]) -
                           number(graph, window.pad_before[axis]);
      index.push_back(maximum(minimum(source, number(graph, image[axis] - 1)), 0));
      inside = inside & equal(source, index.back());
    }
  }
};

Values max_pool(Import& op) {
  const Value x = op.input(0);
  const bool column_major = op.flag("storage_order");
  const Window window = round_up_windows(op, x.shape(), pooling_window(op));
  const Value largest = op.graph().add(ir::op::WindowReduce{Reduction::max, window}, {x});
  if (!op.wants_output(1)) return {largest};

  const Dims image = sublist(x.shape(), 2, x.rank());
  const Unfolded under(op.graph(), window, image);
  const Value taps = gather(x, 2, under.index);
  const Value found =
      under.inside &
      logical_not(
          less(taps, reshape(largest, concatenated(largest.shape(), Dims(window.rank(), 1)))));
  const Value count = number(op.graph(), product(image));
  Value position =
      reshape(reduce(Reduction::min, select(found, flat_position(under.index, image), count),
                     axis_range(x.rank(), taps.rank())),
              largest.shape());
  if (column_major) {
    const Values place = coordinates(position, image);
    position = ir::flat_position({place.rbegin(), place.rend()}, {image.rbegin(), image.rend()});
  }
  const Value plane = reshape(iota(op.graph(), x.size(0) * x.size(1)),
                              concatenated({x.size(0), x.size(1)}, Dims(window.rank(), 1)));
  return {largest, plane * count + position};
}

Value max_unpool(Import& op) {
  const Value x = op.input(0);
  const Window window = pooling_window(op);
  Dims shape = x.shape();
  for (int axis = 0; axis < window.rank(); ++axis)
    shape[axis + 2] = (x.size(axis + 2) - 1) * window.strides[axis] + window.span(axis) -
                      window.pad_before[axis] - window.pad_after[axis];
  if (op.has_input(2)) shape = op.sizes(2);
  expect_valid(length(shape) == x.rank(), "output_shape {} does not fit shape {}", shape,
               x.shape());
  const Value zeros = filled(op.graph(), x.element(), 0, {product(shape)});
  return reshape(scatter(Function::copy, zeros, {checked_index(op.input(1), product(shape))}, x),
                 shape);
}

Value col2im(Import& op) {
  const Value x = op.input(0, 3);
  const Dims image = op.sizes(1);
  const Window window = read_window(op, concatenated({1, 1}, image), op.sizes(2));
  const Unfolded under(op.graph(), window, image);
  const Dim taps = product(window.size);
  const Dim channels = x.size(1) / taps;
  const Value rows = select(under.inside, flat_position(under.index, image), -1);
  const Value columns =
      transpose(reshape(widen(x), {x.size(0) * channels, taps, x.size(2)}), {2, 1, 0});
  const Value sums = scatter(
      Function::add, filled(op.graph(), columns.element(), 0, {product(image), columns.size(2)}),
      {rows}, columns);
  return cast(reshape(transpose_matrices(sums), concatenated({x.size(0), channels}, image)),
              x.element());
}

Value lp_pool(Import& op) {
  const Value x = widen(op.input(0));
  const auto order = static_cast<double>(op.integer("p", 2));
  const Value powers = map(Function::power, {map(Function::abs, {x}), scalar(x, order)});
  const Value sums = op.graph().add(
      ir::op::WindowReduce{Reduction::sum, round_up_windows(op, x.shape(), pooling_window(op))},
      {powers});
  return cast(map(Function::power, {sums, scalar(x, 1 / order)}), op.input(0).element());
}

Value average_pool(Import& op) {
  const Value x = widen(op.input(0));
  const Window declared = pooling_window(op);
  const Window window = round_up_windows(op, x.shape(), declared);
  const Value sums = op.graph().add(ir::op::WindowReduce{Reduction::sum, window}, {x});

  // A window's divisor is the product, over the axes, of how many of its taps count.
  const bool padding_counts = op.flag("count_include_pad");
  // What ceil_mode adds past the padding does not count in PyTorch, but does in onnx 1.24. That
  // decides for dilated windows, which PyTorch lacks.
  const Window& padded = std::ranges::max(window.dilations) > 1 ? window : declared;
  Value divisor = scalar(x, 1);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim before = padding_counts ? 0 : window.pad_before[axis];
    const Dim after = window.pad_after[axis] - (padding_counts ? padded.pad_after[axis] : 0);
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

Values causal_conv_with_state(Import& op) {
  const Value x = op.input(0, 3);
  const Value weights = op.input(1, 3);
  const int64_t dilation = op.integer("dilation", 1);
  expect_valid(dilation > 0, "dilation is {}, but must be positive", dilation);
  const Dim past = (weights.size(2) - 1) * dilation;
  const Value whole = op.has_input(3) ? concat({op.input(3), x}, 2) : pad_axis(x, 2, past, 0);
  const ir::op::Conv depthwise{{{weights.size(2)}, {1}, {dilation}, {0}, {0}},
                               weights.size(0).constant().value_or(0)};
  Value y = with_bias(
      op, op.graph().add(depthwise, {with_size(whole, 1, weights.size(0),
                                               "the weights and the input differ in channels"),
                                     weights}));
  if (op.choice("activation", {"none", "silu", "swish"}) != "none") y = map(Function::silu, {y});
  return {cast(y, x.element()), slice(whole, 2, whole.size(2) - past, past)};
}

}  // namespace

Operators window_operators() {
  return {
      {"AveragePool", average_pool},
      {"CausalConvWithState", causal_conv_with_state},
      {"Col2Im", col2im},
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
      {"MaxUnpool", max_unpool},
  };
}

}  // namespace taut::onnx
