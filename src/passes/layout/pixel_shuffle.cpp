#include "passes/layout/pixel_shuffle.h"

#include <unordered_map>

namespace taut::passes {
namespace {

/// Whether it goes from [n, c, r, r, h, w] to [n, c, h, r, w, r], or likewise over more axes.
bool is_pixel_shuffle(Value value) {
  const auto* transpose = value.as<op::Transpose>();
  if (transpose == nullptr || !ir::is_any<op::Reshape>(value.operand())) return false;
  const Value split = value.operand();
  const Value image = split.operand();
  const int spatial = image.rank() - 2;
  Axes order{0, 1};
  for (int axis = 0; axis < spatial; ++axis)
    order = concatenated(order, {2 + spatial + axis, 2 + axis});
  return spatial >= 2 && transpose->order == order && split.size(0) == image.size(0) &&
         sublist(split.shape(), 2 + spatial, split.rank()) ==
             sublist(image.shape(), 2, image.rank());
}

/// Whether `image` is a dense convolution's result after elementwise nodes with constants, and
/// nothing else reads any of those values.
bool has_own_filters(Value image) {
  constexpr int kMostNodes = 16;
  std::unordered_map<Value, int> uses{{image, 1}};
  for (Values pending{image}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    const auto* conv = value.as<op::Conv>();
    if (value.shape() != image.shape() || length(uses) > kMostNodes) return false;
    if (conv != nullptr && conv->groups == 1 && is_constant(value.operand(1))) continue;
    if (!ir::is_any<op::Map, op::Cast, op::Saturate, op::KeepFp32>(value)) return false;
    for (const Value operand : value.node().operands) {
      if (!is_constant(operand) && ++uses[operand] == 1) pending.push_back(operand);
    }
  }
  return std::ranges::all_of(uses, [](const auto& use) { return use.first.uses() == use.second; });
}

/// Rebuilds such values with their channels as [pixels, channels] rather than [channels, pixels].
class FilterReordering {
 public:
  explicit FilterReordering(Dim channels) : channels_(channels) {}

  Value reordered(Value value) {
    if (is_constant(value))
      return value.rank() == 0 || value.size(1) == 1 ? value : swapped(value, 1);
    if (const auto known = done_.find(value); known != done_.end()) return known->second;
    const Values operands =
        ir::is_any<op::Conv>(value)
            ? Values{value.operand(0), swapped(value.operand(1), 0)}
            : transformed(value.node().operands, [&](Value x) { return reordered(x); });
    return done_[value] = rebuild(value, operands);
  }

 private:
  Value swapped(Value x, int axis) const {
    const Dims split{product(sublist(x.shape(), 0, axis)), channels_, x.size(axis) / channels_,
                     product(sublist(x.shape(), axis + 1, x.rank()))};
    return reshape(transpose(reshape(x, split), {0, 2, 1, 3}), x.shape());
  }

  Dim channels_;
  std::unordered_map<Value, Value> done_;
};

}  // namespace

Value order_filters_for_shuffle(Value value) {
  constexpr int kShortestRun = 8;
  if (!is_pixel_shuffle(value) || value.size(1).min() < kShortestRun) return {};
  const Value split = value.operand();
  if (split.uses() != 1 || !has_own_filters(split.operand())) return {};
  // The channels move from before the axes of the block to after them.
  Axes order = axis_range(0, split.rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.begin() + split.operand().rank());
  const Value image = FilterReordering(value.size(1)).reordered(split.operand());
  return rebuild(value,
                 {transpose(reshape(image, permuted(split.shape(), order)), inverse(order))});
}

}  // namespace taut::passes
