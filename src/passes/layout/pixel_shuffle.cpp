#include "passes/layout/pixel_shuffle.h"

#include "passes/layout/filters.h"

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

}  // namespace

Value order_filters_for_shuffle(Value value) {
  constexpr int kShortestRun = 8;
  if (!is_pixel_shuffle(value) || value.size(1).min() < kShortestRun) return {};
  const Value split = value.operand();
  if (split.uses() != 1 || !has_own_filters(split.operand())) return {};
  // The channels move from before the axes of the block to after them.
  Axes order = axis_range(0, split.rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.begin() + split.operand().rank());
  const Dim channels = value.size(1);
  const Value image = with_other_filters(split.operand(), [&](Value x, int axis) {
    const Dims parts{product(sublist(x.shape(), 0, axis)), channels, x.size(axis) / channels,
                     product(sublist(x.shape(), axis + 1, x.rank()))};
    return reshape(transpose(reshape(x, parts), {0, 2, 1, 3}), x.shape());
  });
  return rebuild(value,
                 {transpose(reshape(image, permuted(split.shape(), order)), inverse(order))});
}

}  // namespace taut::passes
