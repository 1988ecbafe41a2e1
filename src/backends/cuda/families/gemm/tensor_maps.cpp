#include "backends/cuda/families/gemm/tensor_maps.h"

namespace taut::cuda {
namespace {

/// Along one axis: where a window may start, from the first pixel and from the last.
std::pair<Dim, Dim> corners(const ir::Window& window, int axis) {
  return {-window.pad_before[axis], window.pad_after[axis] - window.span(axis) + 1};
}

std::optional<Declined> why_no_im2col(const loop::Convolution& conv, int axis) {
  constexpr int64_t kLongestStride = 8;
  const ir::Window& window = conv.window;
  // The axes share 16 bits.
  const int64_t span = window.rank() == 2 ? 256 : 32;
  const auto fits = [&](Dim x) {
    return x.is_constant() && x.min() >= -span / 2 && x.max() < span / 2;
  };
  const auto [lower, upper] = corners(window, axis);
  if (!fits(lower) || !fits(upper) || window.span(axis).max() > span) {
    return decline("a window of {} with padding {} and {} is beyond TMA's im2col mode",
                   window.span(axis), window.pad_before[axis], window.pad_after[axis]);
  }
  if (window.strides[axis] > kLongestStride)
    return decline("the stride is {}, and TMA takes at most {}", window.strides[axis],
                   kLongestStride);
  if (conv.input_shape[2 + axis].min() <= 0)
    return decline("the image's size {} may be 0, which TMA does not take",
                   conv.input_shape[2 + axis]);
  return std::nullopt;
}

/// Without padding or dilation along x, a row of the filter lies on consecutive memory. Taken as
/// one tap of overlapping pixels, it fills blocks of K that few channels would leave mostly empty.
void merge_filter_row(GemmOperands& operands) {
  ir::Window& window = operands.image->window;
  if (window.pad_before.back() != 0 || window.pad_after.back() != 0 ||
      window.dilations.back() != 1 || operands.groups > 1 ||
      operands.channels * element_bytes(operands.type) % 128 == 0)
    return;
  operands.channels *= window.size.back().offset();
  operands.taps /= window.size.back().offset();
  window.pad_after.back() = 1 - window.size.back();
  window.size.back() = 1;
}

}  // namespace

OrDeclined<GemmOperands> for_tma(GemmOperands operands) {
  if (!operands.image) return operands;
  for (int axis = 0; axis < operands.image->window.rank(); ++axis) {
    if (const auto declined = why_no_im2col(*operands.image, axis)) return *declined;
  }
  merge_filter_row(operands);
  return operands;
}

TensorMapSpec matrices_map(const Matrices& matrices, DataType type, Dim count, Dim rows,
                           Dim columns, int box_rows, int box_bytes) {
  const int64_t bytes = element_bytes(type);
  const bool is_one = count == 1 || matrices.stride == 0;
  if (matrices.transposed) std::swap(rows, columns);
  return {.buffer = matrices.buffer,
          .type = type,
          .offset = bytes * matrices.offset,
          .sizes = {columns, rows, is_one ? 1 : count},
          .strides = {bytes * matrices.pitch, bytes * (is_one ? matrices.pitch : matrices.stride)},
          .box_rows = matrices.transposed ? 64 : box_rows,
          .box_bytes = box_bytes};
}

TensorMapSpec map_of_a(const GemmOperands& operands, int tile_rows) {
  if (!operands.image)
    return matrices_map(operands.a, operands.type, operands.batch, operands.m, operands.channels,
                        tile_rows, operands.row_bytes());
  loop::Convolution conv = *operands.image;
  // A merged filter row leaves pixels at the right edge that start no tap.
  const Dim cropped = min(conv.window.pad_after.back(), 0);
  conv.window.pad_after.back() = conv.window.pad_after.back() - cropped;
  TensorMapSpec map{.buffer = conv.input,
                    .type = conv.type,
                    .sizes = {operands.groups * operands.channels},
                    .strides = {element_bytes(conv.type) * conv.channels()},
                    .box_rows = tile_rows,
                    .box_bytes = operands.row_bytes()};
  for (int axis = conv.window.rank() - 1; axis >= 0; --axis) {
    map.sizes.push_back(conv.input_shape[2 + axis]);
    map.strides.push_back(map.strides.back() * map.sizes.back());
    const auto [lower, upper] = corners(conv.window, axis);
    map.lower_corner.push_back(static_cast<int>(lower.offset()));
    map.upper_corner.push_back(static_cast<int>(upper.offset()));
    map.steps.push_back(static_cast<int>(conv.window.strides[axis]));
  }
  map.sizes[1] = map.sizes[1] + cropped;
  map.sizes.push_back(conv.input_shape[0]);
  return map;
}

TensorMapSpec map_of_w(const GemmOperands& operands, int tile_rows) {
  Matrices w = operands.w;
  if (operands.image) w.stride = operands.channels;
  return matrices_map(w, operands.type, operands.batch * operands.taps,
                      operands.groups * operands.weight_rows(), operands.channels, tile_rows,
                      operands.row_bytes());
}

TensorMapSpec map_of_permuted_w(const GemmOperands& operands, int tile_rows, int run) {
  // Thread q of a quad gets the rows 8j + 2q + e of a run, which are to be q * run / 4 + 2j + e.
  TensorMapSpec map = map_of_w(operands, 2);
  const Dim row = map.strides[0];
  map.sizes = {operands.channels, 2, 4, run / 8, operands.n / run};
  map.strides = {row, row * (run / 4), row * 2, row * run};
  map.outer_box = {4, run / 8, tile_rows / run};
  return map;
}

}  // namespace taut::cuda
