#include "backends/cuda/build/gemm_operands.h"

#include "backends/cuda/kernels/gemm_config.h"

namespace taut::cuda {
namespace {

constexpr int64_t kAlignment = 8;  // elements

bool is_aligned_constant(Dim size) {
  return size.is_constant() && size.max() > 0 && always_divisible(size, kAlignment);
}

std::optional<TensorMapSpec> operand_map(const loop::Operand& operand, Dim rows, Dim k,
                                         int row_axis, int k_axis) {
  const Dim pitch = rows == 1 ? k : operand.view.strides[row_axis];
  if (operand.view.strides[k_axis] != 1 || !always_divisible(pitch, kAlignment) ||
      !always_divisible(operand.view.offset, kAlignment))
    return std::nullopt;
  return matrix_map(operand.buffer, operand.view.offset, rows, k, pitch);
}

std::optional<GemmOperands> from_matmul(const loop::Matmul& matmul) {
  const ir::DotSizes& sizes = matmul.sizes;
  const auto a = operand_map(matmul.left, sizes.m, sizes.k, 1, 2);
  const auto w = operand_map(matmul.right, sizes.n, sizes.k, 2, 1);
  if (sizes.batch != 1 || !is_aligned_constant(sizes.n) || !is_aligned_constant(sizes.k) || !a ||
      !w)
    return std::nullopt;
  return GemmOperands{matmul.type, sizes.m, sizes.n.offset(), 1, sizes.k.offset(), *a, *w};
}

/// Without padding or dilation along x, a row of the filter lies on consecutive memory. Taken as
/// one tap of overlapping pixels, it fills blocks of K that few channels would leave mostly empty.
void merge_filter_row(loop::Convolution& conv) {
  ir::Window& window = conv.window;
  if (window.pad_before[1] != 0 || window.pad_after[1] != 0 || window.dilations[1] != 1 ||
      always_divisible(conv.channels(), gemm::kBlockK))
    return;
  conv.input_shape[1] = conv.channels() * window.size[1];
  conv.input_shape[3] = conv.input_shape[3] - window.size[1] + 1;
  window.size[1] = 1;
}

std::optional<GemmOperands> from_convolution(loop::Convolution conv) {
  constexpr int64_t kLongestStride = 8;  // the limits of TMA's im2col mode
  constexpr int64_t kFarthestCorner = 127;
  const ir::Window& window = conv.window;
  const auto reach = to_constants(concatenated(concatenated(window.pad_before, window.pad_after),
                                               {window.span(0), window.span(1)}));
  if (conv.groups != 1 || !is_aligned_constant(conv.channels()) ||
      !is_aligned_constant(conv.filters()) || !reach ||
      std::ranges::max(*reach) > kFarthestCorner ||
      std::ranges::max(window.strides) > kLongestStride || conv.input_shape[2].min() <= 0 ||
      conv.input_shape[3].min() <= 0) {
    return std::nullopt;
  }
  const Dim pixel = 2 * conv.channels();
  const Dims strides{pixel, pixel * conv.input_shape[3],
                     pixel * conv.input_shape[3] * conv.input_shape[2]};
  merge_filter_row(conv);

  TensorMapSpec a{conv.input, 0, permuted(conv.input_shape, {1, 3, 2, 0}), strides};
  for (const int axis : {1, 0}) {
    a.lower_corner.push_back(static_cast<int>(-window.pad_before[axis].offset()));
    a.upper_corner.push_back(
        static_cast<int>((window.pad_after[axis] - window.span(axis) + 1).offset()));
    a.steps.push_back(static_cast<int>(window.strides[axis]));
  }
  const Dim k = product(window.size) * conv.channels();
  return GemmOperands{conv.type,
                      conv.result_pixels(),
                      conv.filters().offset(),
                      product(window.size).offset(),
                      conv.channels().offset(),
                      a,
                      matrix_map(conv.weights, 0, conv.filters(), k, k),
                      conv};
}

}  // namespace

TensorMapSpec matrix_map(int buffer, Dim offset, Dim rows, Dim columns, Dim pitch) {
  return {buffer, 2 * offset, {columns, rows}, {2 * pitch}};
}

std::optional<GemmOperands> as_gemm(ir::Value contraction) {
  if (!is_half(contraction.operand().element())) return std::nullopt;
  if (const auto matmul = codegen::as_matmul(contraction)) return from_matmul(*matmul);
  const auto conv = codegen::as_convolution(contraction);
  return conv && conv->window.rank() <= 2 ? from_convolution(codegen::over_two_axes(*conv))
                                          : std::nullopt;
}

}  // namespace taut::cuda
