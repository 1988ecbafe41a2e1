// Tensor cores take sums whose terms come in aligned runs of 8, or of 16 bytes. A weight of 0 must
// not meet an element that the convolution does not read: that might be infinite or NaN.
#include <utility>

#include "base/tensor.h"
#include "ir/views.h"
#include "passes/simplify.h"

namespace taut::passes {
namespace {

int64_t channel_multiple(Value operand) { return is_quantized(operand.element()) ? 16 : 8; }

/// Whether its kernels gain more than a copy costs.
bool is_short(Value operand) {
  return is_half(operand.element()) || is_quantized(operand.element());
}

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
  extra[1] = -channels % channel_multiple(x);
  return pad(reshape(moved, concatenated({x.size(0), channels}, blocks)), Dims(x.rank(), 0), extra,
             zero);
}

/// Moves the window's last axis into the channels: each column of the result holds all that one
/// position of the window reads of a row.
Value unfold_last_axis(Value value, ir::Window window) {
  const Value x = value.operand(0);
  const Value weights = value.operand(1);
  const int last = x.rank() - 1;
  const Dim taps = window.size.back();
  const Dim columns = value.size(last);
  Dims before(x.rank(), 0);
  Dims after = before;
  before[last] = std::exchange(window.pad_before.back(), 0);
  after[last] = std::exchange(window.pad_after.back(), 0);
  const Value index = iota(x.graph(), columns, 0, 2) *
                          static_cast<double>(std::exchange(window.strides.back(), 1)) +
                      iota(x.graph(), taps, 1, 2);
  window.size.back() = 1;
  const auto to_channels = [&](Value split) {
    Dims shape = sublist(split.shape(), 0, x.rank());
    shape[1] = shape[1] * taps;
    const Value moved =
        reshape(transpose(split, concatenated({0, 1, x.rank()}, axis_range(2, x.rank()))), shape);
    Dims extra(x.rank(), 0);
    extra[1] = -shape[1] % channel_multiple(x);
    return pad(moved, Dims(x.rank(), 0), extra, scalar(x, 0));
  };
  const Value filters =
      reshape(weights, concatenated(sublist(weights.shape(), 0, last), {1, taps}));
  return value.graph().add(op::Conv{window},
                           {to_channels(gather(pad(x, before, after, scalar(x, 0)), last, {index})),
                            to_channels(filters)});
}

Value widen_channels(Value value) {
  const auto* conv = value.as<op::Conv>();
  if (conv == nullptr || conv->groups != 1 ||
      value.operand().size(1).max() >= channel_multiple(value.operand()) ||
      !(is_float(value.element()) || is_short(value.operand())) ||
      conv->window.dilations != Shape(conv->window.rank(), 1)) {
    return {};
  }
  const ir::Window& old = conv->window;
  if (std::getenv("UNFOLD") && is_float(value.element()) &&
      !always_divisible(old.size.back(), old.strides.back()))
    return unfold_last_axis(value, old);
  const Dims none(old.rank(), 0);
  ir::Window window{{}, old.dilations, old.dilations, none, none};
  Dims blocks;
  Shape block = old.strides;
  for (int axis = 0; axis < old.rank(); ++axis) {
    // The window would grow to whole blocks.
    if (is_float(value.element()) && !always_divisible(old.size[axis], block[axis]))
      std::swap(block[axis], window.strides[axis]);
    window.size.push_back(ceil_div(old.size[axis], block[axis]));
    blocks.push_back(max((value.size(axis + 2) - 1) * window.strides[axis] + window.size[axis], 0));
  }
  return value.graph().add(op::Conv{window},
                           {blocks_to_channels(value.operand(0), old.pad_before, blocks, block),
                            blocks_to_channels(value.operand(1), none, window.size, block)});
}

Value padded(Value x, int axis, Dim amount) {
  Dims after(x.rank(), 0);
  after[axis] = amount;
  return pad(x, Dims(x.rank(), 0), after, scalar(x, 0));
}

Value pad_sum(Value value) {
  constexpr int64_t kLeastWork = 1 << 22;
  const auto* conv = value.as<op::Conv>();
  if ((conv != nullptr ? conv->groups != 1 : !ir::is_any<op::Dot>(value)) ||
      !is_short(value.operand()) || !is_constant(value.operand(1)))
    return {};
  const Value left = value.operand(0);
  const Value right = value.operand(1);
  const int axis = conv != nullptr ? 1 : left.rank() - 1;
  const Dim extra = -left.size(axis) % channel_multiple(left);
  if (extra == 0 || (value.type().count() * left.size(axis)).max() < kLeastWork) return {};
  return rebuild(value, {padded(left, axis, extra),
                         padded(right, conv != nullptr ? 1 : right.rank() - 2, extra)});
}

/// Whether it is a dense convolution's result, after a bias and an activation. There a NaN that
/// reaches one channel of a pixel reaches them all.
bool has_mixed_channels(Value x, int steps = 0) {
  constexpr int kFarthest = 8;
  if (const auto* conv = x.as<op::Conv>()) return conv->groups == 1;
  const auto keeps_numbers = {Function::add,  Function::subtract, Function::multiply,
                              Function::min,  Function::max,      Function::relu,
                              Function::silu, Function::sigmoid,  Function::gelu};
  const bool passes =
      ir::is_any<op::Cast, op::KeepWide>(x) ||
      (ir::is_any<op::Map>(x) && contains(keeps_numbers, x.as<op::Map>()->function));
  return passes && steps < kFarthest && std::ranges::all_of(x.node().operands, [&](Value operand) {
           return is_constant(operand) ? is_finite(*present_contents(operand))
                                       : has_mixed_channels(operand, steps + 1);
         });
}

/// Joins narrow groups into wider ones, whose weights are zeros off the diagonal.
Value merge_groups(Value value) {
  constexpr int64_t kWidestGroup = 64;
  const auto* conv = value.as<op::Conv>();
  if (conv == nullptr || is_depthwise(value) || !is_short(value.operand()) ||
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

}  // namespace

void align_contractions(Graph& graph) {
  for (const auto rule : {widen_channels, pad_sum, merge_groups}) rewrite_and_simplify(graph, rule);
}

}  // namespace taut::passes
