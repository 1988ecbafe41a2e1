// In a pruned network, or one such as HRNet-W18, images have channels that tensor cores cannot read
// in place. Rather than a padded copy for each convolution that reads them, the convolutions that
// compute them repeat their last filter. The spare channels pass through residual sums, pools and
// resizes, and meet weights of zero. As copies, they are NaN only where a real channel is.
#include <unordered_map>

#include "ir/algorithms.h"
#include "ir/views.h"
#include "passes/layout/pad_channels.h"
#include "passes/simplify/simplify.h"

namespace taut::passes {
namespace {

bool has_constant_filters(Value value) {
  return ir::is_any<op::Conv>(value) && is_constant(value.operand(1));
}

bool is_dense_convolution(Value value) {
  return has_constant_filters(value) && value.as<op::Conv>()->groups == 1;
}

/// Of an elementwise node's operand: its axis of channels, or -1 if it is the same for them all.
int channel_axis(Value operand, Value user) {
  const int axis = 1 - user.rank() + operand.rank();
  return axis >= 0 && operand.size(axis) != 1 ? axis : -1;
}

/// The images whose channels the node takes one by one to its own. Empty if it does anything else.
Values channelwise_operands(Value value) {
  if (value.rank() < 3 || value.node().operands.empty()) return {};
  if (is_elementwise(value)) {
    Values images = value.node().operands;
    std::erase_if(images, [&](Value x) { return is_constant(x) || channel_axis(x, value) < 0; });
    const auto has_its_rank = [&](Value x) { return x.rank() == value.rank(); };
    return std::ranges::all_of(images, has_its_rank) ? images : Values();
  }
  const auto* gather = value.as<op::Gather>();
  const auto* pad = value.as<op::Pad>();
  const auto axes = reduced_axes(value);
  const bool keeps_channels =
      ir::is_any<op::WindowReduce>(value) || (has_constant_filters(value) && is_depthwise(value)) ||
      (gather != nullptr && gather->axis > 1) || (axes && !contains(*axes, 1)) ||
      (pad != nullptr && pad->before[1] == 0 && pad->after[1] == 0);
  return keeps_channels ? Values{value.operand()} : Values();
}

/// Sets of images that must have the same channels, by union-find.
class ChannelSets {
 public:
  explicit ChannelSets(const Graph& graph) {
    for (const auto& node : graph.nodes()) add(node->result());
    for (const auto& node : graph.nodes()) count_reader(node->result());
    for (const ir::Output& output : graph.outputs()) count_copy(output.value);
  }

  /// How many channels the value should gain.
  int64_t spare(Value value) {
    if (!parents_.contains(value)) return 0;
    const Readers& readers = readers_[root(value)];
    return readers.aligned > readers.copied ? (-value.size(1) % readers.multiple).offset() : 0;
  }

 private:
  struct Readers {
    int aligned = 0;  ///< The convolutions that would need no padded copy.
    int copied = 0;   ///< The others, which may need a copy without the spare channels.
    int64_t multiple = 1;
  };

  Value root(Value value) {
    while (parents_.at(value) != value) value = parents_[value] = parents_.at(parents_.at(value));
    return value;
  }

  void add(Value value) {
    const Values images = channelwise_operands(value);
    const auto is_known = [&](Value x) { return parents_.contains(x); };
    if (images.empty() ? !is_dense_convolution(value) || value.size(1) == 1
                       : !std::ranges::all_of(images, is_known))
      return;
    parents_[value] = value;
    for (const Value image : images) parents_[root(image)] = value;
  }

  void count_reader(Value value) {
    const bool reads_channels = is_dense_convolution(value) && parents_.contains(value.operand());
    if (reads_channels && has_16_or_8_bits(value.operand()) && !is_stem(value)) {
      Readers& readers = readers_[root(value.operand())];
      ++readers.aligned;
      readers.multiple = std::max(readers.multiple, channel_multiple(value.operand()));
    } else if (!reads_channels) {
      const Values images = parents_.contains(value) ? channelwise_operands(value) : Values();
      for (const Value operand : value.node().operands) {
        if (!contains(images, operand)) count_copy(operand);
      }
    }
  }

  void count_copy(Value value) {
    if (parents_.contains(value)) ++readers_[root(value)].copied;
  }

  std::unordered_map<Value, Value> parents_;
  std::unordered_map<Value, Readers> readers_;
};

Value with_last_repeated(Value constant, int axis, int64_t copies) {
  Graph& graph = constant.graph();
  const Dim size = constant.size(axis);
  return gather(constant, axis,
                {minimum(iota(graph, size + copies, 0, 1), ir::number(graph, size - 1))});
}

class ChannelPadder {
 public:
  explicit ChannelPadder(const Graph& graph) {
    ChannelSets sets(graph);
    for (const auto& node : graph.nodes()) spare_[node->result()] = sets.spare(node->result());
  }

  /// An image is replaced by a slice of its wider form.
  Value rewrite(Value value) {
    const int64_t spare = spare_.at(value);
    const bool is_dense = is_dense_convolution(value);
    if (spare == 0 && !(is_dense && wide_.contains(value.operand()))) return {};
    const Value wide = is_dense ? widen_convolution(value, spare) : widen_channelwise(value, spare);
    if (spare == 0) return wide;
    const Value narrow = slice(wide, 1, 0, value.size(1));
    wide_[narrow] = wide;
    return narrow;
  }

 private:
  Value widen_convolution(Value conv, int64_t spare) const {
    const Value image = wide_.contains(conv.operand()) ? wide_.at(conv.operand()) : conv.operand();
    const Value weights = conv.operand(1);
    const Value padded = ir::pad_axis(weights, 1, 0, image.size(1) - weights.size(1));
    return rebuild(conv, {image, spare > 0 ? with_last_repeated(padded, 0, spare) : padded});
  }

  Value widen_channelwise(Value value, int64_t spare) const {
    if (const auto* conv = value.as<op::Conv>()) {
      return value.graph().add(
          op::Conv{conv->window, conv->groups + spare},
          {wide_.at(value.operand()), with_last_repeated(value.operand(1), 0, spare)});
    }
    const Values images = channelwise_operands(value);
    return rebuild(value, transformed(value.node().operands, [&](Value x) {
                     if (contains(images, x)) return wide_.at(x);
                     const int axis = is_elementwise(value) ? channel_axis(x, value) : -1;
                     return axis < 0 ? x : with_last_repeated(x, axis, spare);
                   }));
  }

  std::unordered_map<Value, int64_t> spare_;
  std::unordered_map<Value, Value> wide_;  ///< By the slice that shows its real channels.
};

}  // namespace

int64_t channel_multiple(Value operand) { return is_quantized(operand.element()) ? 16 : 8; }

bool has_16_or_8_bits(Value operand) {
  return is_half(operand.element()) || is_quantized(operand.element());
}

void pad_channels(Graph& graph) {
  ChannelPadder padder(graph);
  graph.rewrite([&](Value value) { return padder.rewrite(value); });
  simplify(graph);
}

}  // namespace taut::passes
