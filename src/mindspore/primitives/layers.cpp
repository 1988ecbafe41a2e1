// Matrix products and normalizations.
#include "base/limits.h"
#include "mindspore/primitive.h"

namespace taut::mindspore {
namespace {

/// Input `position`, with its last two axes swapped if `is_transposed`.
Name matrix(Primitive& op, int position, bool is_transposed, int64_t channel_axis) {
  Name x = op.operand(position, channel_axis);
  if (!is_transposed) return x;
  const int rank = op.rank(position);
  if (rank < 0) return op.add("Einsum", {x}, {{"equation", "...ij->...ji"}});
  expect_valid(rank >= 2, "input {} is to be transposed, but is not a matrix", position);
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 2], order[rank - 1]);
  return op.add("Transpose", {x}, {{"perm", order}});
}

void finish_product(Primitive& op, const Name& left, const Name& right, int activation) {
  Name result = op.add("MatMul", {left, right});
  if (op.input_count() > 2) result = op.add("Add", {result, op.input(2)});
  op.set_output(activate(op, result, activation));
}

void matmul(Primitive& op) {
  enum Field { transposes_left, transposes_right, activation };
  const bool left = op.fields().flag(transposes_left), right = op.fields().flag(transposes_right);
  const Name first = matrix(op, 0, left, left ? -1 : -2);
  finish_product(op, first, matrix(op, 1, right, right ? -2 : -1), activation);
}

void fully_connected(Primitive& op) {
  enum Field { has_bias, uses_axis, axis, activation };
  op.fields().ignore({has_bias, axis});  // the inputs show whether there is a bias
  const Shape& shape = op.stored(1).shape;
  expect_implemented(op.is_constant(1) && shape.size() == 2, "only a constant matrix is supported");
  Name target = op.list({-1, shape[1]});
  if (op.fields().flag(uses_axis)) {
    const Name outer = op.add("Shape", {op.input(0)}, {{"end", op.integer(axis)}});
    target = op.add("Concat", {outer, op.list({shape[1]})}, {{"axis", int64_t{0}}});
  }
  const Name rows = op.add("Reshape", {op.input(0), target});
  finish_product(op, rows, matrix(op, 1, true, 0), activation);
}

/// The factors' axes line up with the input's from `axis` on.
void scale(Primitive& op) {
  enum Field { axis, activation };
  const int64_t first = op.integer(axis), rank = op.rank(0), factor_rank = op.rank(1);
  expect_implemented(factor_rank >= 0 && (first < 0 || rank >= 0),
                     "inputs of unknown rank are not supported");
  expect_valid(first >= -limits::kAxes && first <= limits::kAxes, "there is no axis {}", first);
  const int64_t after = factor_rank == 0 ? 0 : (first < 0 ? -first : rank - first) - factor_rank;
  expect_valid(after >= 0, "its factors have {} axes, which do not fit from axis {}", factor_rank,
               first);
  const Layout layout = after == 0 ? op.shared_layout(op.input_count()) : Layout::stored;
  const auto aligned = [&](int input) {
    Shape axes(after);
    std::iota(axes.begin(), axes.end(), -after);
    return after == 0 ? op.input(input, layout)
                      : op.add("Unsqueeze", {op.input(input), op.list(axes)});
  };
  Name result = op.add("Mul", {op.input(0, layout), aligned(1)});
  if (op.input_count() > 2) result = op.add("Add", {result, aligned(2)});
  op.set_output(activate(op, result, activation), layout);
}

void batch_norm(Primitive& op) {
  enum Field { epsilon, momentum, mode };
  op.fields().ignore({momentum, mode});  // they are for training
  const Names inputs{op.input(0, Layout::channels_first), op.input(1), op.input(2), op.input(3),
                     op.input(4)};
  op.set_output(op.add("BatchNormalization", inputs, {{"epsilon", op.real(epsilon, 1e-4F)}}),
                Layout::channels_first);
}

void layer_norm(Primitive& op) {
  enum Field { axis, epsilon, is_affine, parameter_axis };
  op.fields().ignore({is_affine, parameter_axis});  // the parameters' shapes show both
  op.set_output(op.add("LayerNormalization", {op.input(0), op.input(1), op.input(2)},
                       {{"axis", op.integer(axis)}, {"epsilon", op.real(epsilon, 1e-5F)}}));
  op.set_output_rank(op.rank(0));
}

/// Unlike the other primitives for images, it follows the layout that its input states.
void instance_norm(Primitive& op) {
  const int stated = op.stored(0).layout;
  expect_implemented(stated == kNchw || stated == kNhwc, "only NCHW and NHWC are supported");
  const Layout layout = stated == kNhwc ? Layout::channels_first : Layout::stored;
  const Names inputs{op.input(0, layout), op.input(1), op.input(2)};
  op.set_output(op.add("InstanceNormalization", inputs, {{"epsilon", op.real(0)}}), layout);
}

}  // namespace

Rules layer_rules() {
  return {{"FullConnection", fully_connected},
          {"FusedBatchNorm", batch_norm},
          {"InstanceNorm", instance_norm},
          {"LayerNormFusion", layer_norm},
          {"MatMulFusion", matmul},
          {"ScaleFusion", scale}};
}

}  // namespace taut::mindspore
