// Tensor cores need K in aligned runs of 8 elements, or of 16 for 8-bit types. Padding adds zero
// weights, which must never multiply a real element outside the window or group: it might be NaN.
#include "base/tensor.h"
#include "ir/algorithms.h"
#include "ir/views.h"
#include "passes/layout/pad_channels.h"
#include "passes/layout/pixel_shuffle.h"
#include "passes/patterns.h"
#include "passes/simplify/simplify.h"

namespace taut::passes {
namespace {

/// How one spatial axis is cut. Blocks that are longer than the stride overlap.
struct Blocks {
  Dim count;
  int64_t length, stride;

  /// Of an axis that `split_into_blocks` takes.
  Dim extent() const { return count * stride + (length != stride ? length : 0); }
};

Dims with_axis_as(Dims shape, int axis, const Dims& sizes) {
  shape.insert(shape.erase(shape.begin() + axis), sizes.begin(), sizes.end());
  return shape;
}

/// With the axis as two: the block, and the position in it.
Value split_into_blocks(Value x, int axis, const Blocks& blocks) {
  const auto as = [&](const Dims& sizes) { return with_axis_as(x.shape(), axis, sizes); };
  if (blocks.length == blocks.stride) return reshape(x, as({blocks.count, blocks.length}));
  if (is_constant(x)) {  // a broadcast would not be folded
    const Value starts = iota(x.graph(), blocks.count, 0, 2) * static_cast<double>(blocks.stride);
    return gather(x, axis, {starts + iota(x.graph(), blocks.length, 1, 2)});
  }
  // Copies of the axis, end to end, are read as rows that are one longer. So each row starts one
  // element later than the one before.
  const Dim extent = blocks.extent();
  const Value copies = broadcast_to(reshape(x, as({1, extent})), as({blocks.length + 1, extent}));
  const Value line = slice(reshape(copies, as({(blocks.length + 1) * extent})), axis, 0,
                           blocks.length * (extent + 1));
  const Value rows = reshape(line, as({blocks.length, extent + 1}));
  Shape steps(rows.rank(), 1);
  steps[axis + 1] = blocks.stride;
  Axes order = axis_range(0, rows.rank());
  std::swap(order[axis], order[axis + 1]);
  return transpose(
      x.graph().add(op::Slice{Dims(rows.rank(), 0), steps, as({blocks.length, blocks.count})},
                    {rows}),
      order);
}

/// Pads each spatial axis to its blocks, moves the position within a block into the channels, and
/// rounds those up with zeros.
Value blocks_to_channels(Value x, const Dims& pad_before, const std::vector<Blocks>& cuts) {
  Dims before{0, 0};
  Dims after{0, 0};
  Dims shape{x.size(0), x.size(1)};
  Axes order{0, 1};
  for (int axis = 0; axis < length(cuts); ++axis) {
    before.push_back(pad_before[axis]);
    after.push_back(cuts[axis].extent() - pad_before[axis] - x.size(axis + 2));
    shape[1] = shape[1] * cuts[axis].length;
    shape.push_back(cuts[axis].count);
    order.insert(order.begin() + 2 + axis, 3 + 2 * axis);
    order.push_back(2 + 2 * axis);
  }
  const Value zero = scalar(x, 0);
  Value split = pad(x, before, after, zero);
  for (int axis = 0; axis < length(cuts); ++axis)
    split = split_into_blocks(split, 2 + 2 * axis, cuts[axis]);
  Dims extra(x.rank(), 0);
  extra[1] = -shape[1] % channel_multiple(x);
  return pad(reshape(transpose(split, order), shape), Dims(x.rank(), 0), extra, zero);
}

/// Halves the weights that two overlapping blocks both hold.
Value share_overlaps(Value weights, int axis, const Blocks& blocks) {
  if (blocks.count == 1 || blocks.length <= blocks.stride) return weights;
  std::vector<float> shares(weights.size(axis).offset(), 1);
  for (int64_t block = 1; block < blocks.count.offset(); ++block)
    std::fill_n(shares.begin() + block * blocks.stride, blocks.length - blocks.stride, 0.5F);
  const Value along =
      along_axis(constant(weights.graph(), Tensor({length(shares)}, shares)), axis, weights.rank());
  const Value wide = widen(weights);
  return cast(wide * cast(along, wide.element()), weights.element());
}

/// For a convolution over very few channels.
Value space_to_depth(Value value) {
  const auto* conv = value.as<op::Conv>();
  if (conv == nullptr || conv->groups != 1 || is_stem(value) ||
      value.operand().size(1).max() >= channel_multiple(value.operand()) ||
      !(is_float(value.element()) || has_16_or_8_bits(value.operand())) ||
      conv->window.dilations != Shape(conv->window.rank(), 1)) {
    return {};
  }
  const ir::Window& old = conv->window;
  const auto sizes = to_constants(old.size);
  if (!sizes || contains(*sizes, 0)) return {};
  const Dims none(old.rank(), 0);
  ir::Window window{{}, old.dilations, old.dilations, none, none};
  Value weights = value.operand(1);
  std::vector<Blocks> of_input;
  std::vector<Blocks> of_weights;
  for (int axis = 0; axis < old.rank(); ++axis) {
    // A window of integers may grow to whole strides. One of floats is covered exactly.
    const int64_t size = (*sizes)[axis];
    const int64_t stride = old.strides[axis];
    const bool is_exact = is_float(value.element());
    const int64_t taps = is_exact ? std::max<int64_t>(size / stride, 1) : ceil_div(size, stride);
    const int64_t block = is_exact ? size - (taps - 1) * stride : stride;
    window.size.emplace_back(taps);
    of_input.push_back({value.size(axis + 2) + taps - 1, block, stride});
    of_weights.push_back({taps, block, stride});
    weights = share_overlaps(weights, axis + 2, of_weights.back());
  }
  return value.graph().add(op::Conv{window},
                           {blocks_to_channels(value.operand(0), old.pad_before, of_input),
                            blocks_to_channels(weights, none, of_weights)});
}

Value padded(Value x, int axis, Dim amount) {
  Dims after(x.rank(), 0);
  after[axis] = amount;
  return pad(x, Dims(x.rank(), 0), after, scalar(x, 0));
}

Value pad_k(Value value) {
  constexpr int64_t kLeastWork = 1 << 22;
  const auto* conv = value.as<op::Conv>();
  if ((conv != nullptr ? conv->groups != 1 : !ir::is_any<op::Dot>(value)) || is_stem(value) ||
      !has_16_or_8_bits(value.operand()) || !is_constant(value.operand(1)))
    return {};
  const Value left = value.operand(0);
  const Value right = value.operand(1);
  const int axis = conv != nullptr ? 1 : left.rank() - 1;
  const Dim extra = -left.size(axis) % channel_multiple(left);
  const Dim k = left.size(axis) * (conv != nullptr ? product(conv->window.size) : 1);
  if (extra == 0 || (value.type().count() * k).max() < kLeastWork) return {};
  return rebuild(value, {padded(left, axis, extra),
                         padded(right, conv != nullptr ? 1 : right.rank() - 2, extra)});
}

/// Whether it is a dense convolution's result, after a bias and an activation. There a NaN that
/// reaches one channel of a pixel reaches them all.
bool has_mixed_channels(Value x, int steps = 0) {
  constexpr int kFarthest = 8;
  if (const auto* conv = x.as<op::Conv>()) return conv->groups == 1;
  const bool passes = ir::is_any<op::Cast, op::KeepFp32>(x) ||
                      maps_any(x, {Function::add, Function::subtract, Function::multiply,
                                   Function::min, Function::max, Function::relu, Function::silu,
                                   Function::sigmoid, Function::gelu});
  return passes && steps < kFarthest && std::ranges::all_of(x.node().operands, [&](Value operand) {
           return is_constant(operand) ? is_finite(*present_contents(operand))
                                       : has_mixed_channels(operand, steps + 1);
         });
}

/// Merges small groups into larger ones with block-diagonal weights.
Value merge_groups(Value value) {
  constexpr int64_t kWidestGroup = 64;
  const auto* conv = value.as<op::Conv>();
  if (conv == nullptr || is_depthwise(value) || !has_16_or_8_bits(value.operand()) ||
      !is_constant(value.operand(1)) ||
      (is_float(value.element()) && !has_mixed_channels(value.operand())))
    return {};
  const Value weights = value.operand(1);
  const int64_t channels = weights.size(1).offset();
  const int64_t filters = weights.size(0).offset() / conv->groups;
  int64_t count = std::min(conv->groups, kWidestGroup / std::max<int64_t>({channels, filters, 1}));
  while (count > 1 &&
         (conv->groups % count != 0 || count * channels % channel_multiple(weights) != 0))
    --count;
  if (count <= 1) return {};

  const Dim taps = product(conv->window.size);
  const Value split = reshape(weights, {conv->groups / count, count, filters, channels, taps});
  const Values rows = transformed(axis_range(0, static_cast<int>(count)), [&](int i) {
    return pad(slice(split, 1, i, 1), {0, 0, 0, i * channels, 0},
               {0, 0, 0, (count - 1 - i) * channels, 0}, scalar(split, 0));
  });
  Dims shape = weights.shape();
  shape[1] = count * channels;
  return value.graph().add(op::Conv{conv->window, conv->groups / count},
                           {value.operand(0), reshape(concat(rows, 1), shape)});
}

/// A group of one channel with several filters becomes a depthwise convolution of copies of it.
Value repeat_channels(Value value) {
  constexpr int64_t kMostCopies = 16;
  const auto* conv = value.as<op::Conv>();
  if (conv == nullptr || conv->groups == 1 || value.operand(1).size(1) != 1 || is_depthwise(value))
    return {};
  const auto copies = (value.size(1) / conv->groups).constant();
  if (!copies || *copies == 0 || *copies > kMostCopies) return {};
  const Value x = value.operand(0);
  const Value repeated = broadcast_to(reshape(x, with_axis_as(x.shape(), 1, {conv->groups, 1})),
                                      with_axis_as(x.shape(), 1, {conv->groups, *copies}));
  return value.graph().add(
      op::Conv{conv->window, conv->groups * *copies},
      {reshape(repeated, with_axis_as(x.shape(), 1, {value.size(1)})), value.operand(1)});
}

/// Pads the channels of each group that could not be merged with zeros.
Value pad_groups(Value value) {
  const auto* conv = value.as<op::Conv>();
  if (conv == nullptr || conv->groups == 1 || conv->window.rank() > 2 ||
      value.operand(1).size(1) == 1 || !is_half(value.operand().element()))
    return {};
  const Value x = value.operand(0);
  const Dim channels = value.operand(1).size(1);
  const Dim extra = -channels % channel_multiple(x);
  if (extra == 0) return {};
  const Value groups =
      padded(reshape(x, with_axis_as(x.shape(), 1, {conv->groups, channels})), 2, extra);
  return rebuild(value,
                 {reshape(groups, with_axis_as(x.shape(), 1, {conv->groups * (channels + extra)})),
                  padded(value.operand(1), 1, extra)});
}

/// Zeros add nothing to a score, and the result's extra columns are dropped.
Value pad_heads(Value value) {
  constexpr int64_t kLeastWork = 1 << 24;  // with less, the copies cost more than they gain
  if (!ir::is_any<op::Attention>(value)) return {};
  Values operands = value.node().operands;
  if ((value.type().count() * operands[1].size(2)).max() < kLeastWork) return {};
  for (int i = 0; i < op::Attention::kBias; ++i) {
    const Dim extra = -operands[i].size(3) % channel_multiple(operands[i]);
    if (extra != 0) operands[i] = padded(operands[i], 3, extra);
  }
  if (operands == value.node().operands) return {};
  return slice(rebuild(value, operands), 3, 0, value.size(3));
}

}  // namespace

void align_contractions(Graph& graph) {
  for (const auto rule : {order_filters_for_shuffle, space_to_depth})
    rewrite_and_simplify(graph, rule);
  pad_channels(graph);
  for (const auto rule : {pad_k, merge_groups, repeat_channels, pad_groups, pad_heads})
    rewrite_and_simplify(graph, rule);
}

}  // namespace taut::passes
