#include "passes/padding/token_region.h"

#include "ir/algorithms.h"
#include "passes/patterns.h"

namespace taut::passes {
namespace {

constexpr TokenAxes kAttentionAxes{.sequence = 0, .position = 2};

Dim row_major_stride(const Dims& shape, int axis) {
  return product(sublist(shape, axis + 1, taut::length(shape)));
}

Value padding_mask_of(Value value) {
  if (!ir::is_any<op::Attention>(value) ||
      taut::length(value.node().operands) != op::Attention::kBias + 1)
    return {};
  const Value mask = value.operand(op::Attention::kBias);
  const bool fits = value.operand(1).size(2) == value.size(2) && value.size(2) != 1 &&
                    mask.shape() == Dims{value.size(0), 1, 1, value.size(2)};
  return fits && !is_constant(view_base(mask)) ? mask : Value();
}

}  // namespace

Values find_padding_masks(const Graph& graph) {
  Values masks;
  for (const auto& node : graph.nodes()) {
    if (const Value mask = padding_mask_of(node->result())) find_or_add(masks, mask);
  }
  return masks;
}

int token_operands(Value value) {
  if (ir::is_any<op::Attention>(value)) return op::Attention::kBias;
  return ir::is_any<op::Dot, op::Pad>(value) ? 1 : length(value.node().operands);
}

TokenRegion::TokenRegion(const Graph& graph, Value mask) : mask_(mask) {
  for (const auto& node : graph.nodes()) follow_forwards(node->result());
  // Backwards, it takes in what only the region uses, such as the first layer's projections.
  std::unordered_map<Value, int> uses;
  std::unordered_map<Value, TokenAxes> wanted;
  for (int i = taut::length(graph.nodes()) - 1; i >= 0; --i) {
    const Value value = graph.nodes()[i]->result();
    if (!contains(value)) {
      if (!wanted.contains(value) || uses[value] != value.uses() || follows_attention(value) ||
          !keeps_tokens_apart(value, wanted[value]))
        continue;
      axes_[value] = wanted[value];
    }
    const TokenAxes axes = axes_of_operand(value, axes_of(value));
    for (const Value operand : sublist(value.node().operands, 0, token_operands(value))) {
      if (has_all_tokens(operand, axes) && wanted.try_emplace(operand, axes).first->second == axes)
        ++uses[operand];
    }
  }
}

void TokenRegion::follow_forwards(Value value) {
  const Values& operands = value.node().operands;
  if (is_own_attention(value) ||
      std::ranges::any_of(operands, [&](Value x) { return follows_attention(x); })) {
    for (const Value result : value.node().all_results()) following_.insert(result);
  }
  const auto inner = std::ranges::find_if(operands, [&](Value x) { return contains(x); });
  const auto axes = is_own_attention(value)   ? kAttentionAxes
                    : inner != operands.end() ? axes_of_result(value, *inner)
                                              : std::nullopt;
  if (!axes || !keeps_tokens_apart(value, *axes)) return;
  for (int i = 0; i < taut::length(operands); ++i) {
    if (contains(operands[i]) &&
        (i >= token_operands(value) || axes_of(operands[i]) != axes_of_operand(value, *axes) ||
         token_filter(value, operands[i])))
      return;
  }
  axes_[value] = *axes;
}

bool TokenRegion::is_own_attention(Value value) const { return padding_mask_of(value) == mask_; }

bool TokenRegion::has_all_tokens(Value value, TokenAxes axes) const {
  if (value.rank() <= std::max(axes.sequence, axes.position)) return false;
  return axes.are_merged()
             ? value.size(axes.position) == sequences() * length()
             : value.size(axes.sequence) == sequences() && value.size(axes.position) == length();
}

/// A reshape keeps the distance in row-major order from one token to the next.
std::optional<TokenAxes> TokenRegion::after_reshape(const Dims& from, TokenAxes axes,
                                                    const Dims& to) const {
  const Dim step = row_major_stride(from, axes.position);
  const Dim jump = axes.are_merged() ? step * length() : row_major_stride(from, axes.sequence);
  const auto find = [&](Dim size, std::optional<Dim> stride) -> std::optional<int> {
    for (int axis = 0; axis < taut::length(to); ++axis) {
      if (to[axis] == size && (!stride || row_major_stride(to, axis) == *stride)) return axis;
    }
    return std::nullopt;
  };
  const auto position = find(length(), step);
  const auto sequence = find(sequences(), sequences() == 1 ? std::nullopt : std::optional(jump));
  if (position && sequence) return TokenAxes{*sequence, *position};
  const auto both = find(sequences() * length(), step);
  if (both && (sequences() == 1 || jump == step * length())) return TokenAxes{*both, *both};
  return std::nullopt;
}

std::optional<TokenAxes> TokenRegion::axes_of_result(Value user, Value operand) const {
  const TokenAxes axes = axes_of(operand);
  if (ir::is_any<op::Reshape>(user)) return after_reshape(operand.shape(), axes, user.shape());
  const auto* transpose = user.as<op::Transpose>();
  if (transpose == nullptr) return axes;
  const Axes back = inverse(transpose->order);
  return TokenAxes{back[axes.sequence], back[axes.position]};
}

TokenAxes TokenRegion::axes_of_operand(Value user, TokenAxes axes) const {
  if (ir::is_any<op::Reshape>(user))
    return *after_reshape(user.shape(), axes, user.operand().shape());
  const auto* transpose = user.as<op::Transpose>();
  return transpose == nullptr
             ? axes
             : TokenAxes{transpose->order[axes.sequence], transpose->order[axes.position]};
}

bool TokenRegion::keeps_tokens_apart(Value value, TokenAxes axes) const {
  if (!has_all_tokens(value, axes)) return false;
  const auto avoids = [&](const Axes& own) {
    return std::ranges::none_of(own, [&](int axis) { return axes.has(axis); });
  };
  const auto is_zero_on_tokens = [&](const Dims& amounts) {
    return amounts[axes.sequence] == 0 && amounts[axes.position] == 0;
  };
  if (ir::is_any<op::Attention>(value)) return is_own_attention(value) && axes == kAttentionAxes;
  if (ir::is_any<op::Dot>(value))
    return value.operand(1).rank() == 2 && !axes.has(value.rank() - 1);
  if (ir::is_any<op::Reshape>(value))
    return after_reshape(value.shape(), axes, value.operand().shape()).has_value();
  if (const auto* norm = value.as<op::Normalize>()) return avoids(norm->axes);
  if (const auto* softmax = value.as<op::Softmax>()) return avoids(softmax->axes);
  if (const auto* reduce = value.as<op::Reduce>()) return avoids(reduce->axes);
  if (const auto* concat = value.as<op::Concat>()) return !axes.has(concat->axis);
  if (const auto* pad = value.as<op::Pad>())
    return is_zero_on_tokens(pad->before) && is_zero_on_tokens(pad->after);
  if (const auto* slice = value.as<op::Slice>()) {
    return is_zero_on_tokens(slice->starts) && has_all_tokens(value.operand(), axes) &&
           slice->steps[axes.sequence] == 1 && slice->steps[axes.position] == 1;
  }
  if (ir::is_any<op::Broadcast>(value)) return has_all_tokens(value.operand(), axes);
  return is_elementwise(value) || ir::is_any<op::Transpose>(value);
}

Value TokenRegion::token_filter(Value user, Value operand) const {
  if (!maps_any(user, {Function::multiply, Function::select}) ||
      std::ranges::count(user.node().operands, operand) != 1)
    return {};
  const Value filter =
      user.operand(user.is(Function::multiply) && user.operand(0) == operand ? 1 : 0);
  const TokenAxes axes = axes_of(operand);
  const bool fits = !follows_attention(filter) && has_all_tokens(filter, axes) &&
                    filter.type().count() == sequences() * length();
  return fits ? filter : Value();
}

Value TokenRegion::hidden_tokens(double bias) const {
  return reshape(less_equal(mask_, scalar(mask_, bias)), {sequences(), length()});
}

Value TokenRegion::as_token_matrix(Value value, TokenAxes axes) const {
  return axes.sequence <= axes.position
             ? reshape(value, {sequences(), length()})
             : transpose_matrices(reshape(value, {length(), sequences()}));
}

Value TokenRegion::along_token_axes(Value matrix, TokenAxes axes, int rank) {
  Dims shape(rank, 1);
  shape[axes.sequence] = matrix.size(0);
  shape[axes.position] = shape[axes.position] * matrix.size(1);
  return reshape(axes.sequence <= axes.position ? matrix : transpose_matrices(matrix), shape);
}

}  // namespace taut::passes
