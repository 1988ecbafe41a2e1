// Matmuls and convolutions in the form that the GEMM kernels take.
#pragma once

#include "backends/cuda/compile/kernel_source.h"

namespace taut::cuda {

/// Matrices in a buffer, with rows that are aligned to 16 bytes. All counts are of elements.
struct Matrices {
  int buffer = -1;
  Dim offset = 0, pitch = 0;
  Dim stride = 0;           ///< From one matrix to the next.
  bool transposed = false;  ///< Whether a row runs across K rather than along it.

  /// Writes the function `name`, which gives the address of a matrix's row.
  void write(KernelSource& source, std::string_view name, const std::string& address) const;
};

/// A result of M x N, for each matrix of a batch or each group of a convolution.
struct GemmSizes {
  Dim batch = 1;
  int64_t groups = 1;
  Dim m, n;
};

/// Gives an epilogue the variables "matrix", "row", "vector" and the lane, and names them.
void place_epilogue(loop::Nest& epilogue, KernelSource& source, ir::Value contraction,
                    const GemmSizes& sizes, int lanes);
/// Writes kLanes, and `finish`, which is the whole epilogue for that many adjacent columns.
void write_vector_epilogue(KernelSource& source, const KernelRequest& request,
                           const GemmSizes& sizes, int lanes);

/// Writes `start_epilogue(row, column)`. It starts the epilogue's loads, and returns a function of
/// the accumulator and an OverflowCheck that does the rest.
void write_early_epilogue(KernelSource& source, const KernelRequest& request,
                          const GemmSizes& sizes);

/// For tensor cores: result[M, N] = A[M, K] * W[N, K]^T, for each matrix of a batch or each group
/// of a convolution.
struct GemmOperands {
  ir::Value contraction;
  DataType type = DataType::float16;
  Dim batch = 1;
  int64_t groups = 1;
  Dim m;
  int64_t n = 0;
  int64_t taps = 1, channels = 0;  ///< K is their product.
  Matrices a, w;
  std::optional<loop::Convolution> image = {};  ///< Over two or three axes. It stands for `a`.
  /// Whether W has 2N rows, and the epilogue takes the sums of rows n and N + n for column n.
  bool is_gated = false;

  int64_t weight_rows() const { return is_gated ? 2 * n : n; }

  /// The length of a block of K in wgmma_gemm.cuh. Up to 64 channels of 8 bits would leave half of
  /// a 128-byte block empty.
  int row_bytes() const { return is_quantized(type) && channels <= 64 ? 64 : 128; }

  /// Writes the members of the concept GemmProblem.
  void write(KernelSource& source) const;
  /// Writes `w`, and `a` or `input`, for a kernel that does not use TMA.
  void write_addresses(KernelSource& source) const;

  GemmSizes sizes() const { return {.batch = batch, .groups = groups, .m = m, .n = n}; }
  /// The matrices that a load or a store of the epilogue, before it is placed, goes through in step
  /// with the result.
  std::optional<Matrices> as_matrices(const loop::Instruction& access) const;
};

/// Whether it is a matmul, or a convolution that is neither depthwise nor a stem.
bool is_gemm(const KernelRequest& request);

/// Nothing if the tensor cores take the operands' types at the build's precision.
std::optional<Declined> why_no_tensor_cores(const KernelRequest& request);

/// N and K must be constant, and rows aligned to 16 bytes. The operands must be floats of at most
/// 32 bits, or 8-bit integers with a signed W.
OrDeclined<GemmOperands> as_gemm(ir::Value contraction);

}  // namespace taut::cuda
