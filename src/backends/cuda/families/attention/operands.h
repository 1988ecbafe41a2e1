// An attention fusion in the form that all its kernels take.
#pragma once

#include "backends/cuda/families/attention/bias.h"

namespace taut::cuda {

constexpr int kLargestWholeHead = 256;

/// The head sizes are constants. The other sizes are arguments, so a new shape compiles nothing.
struct AttentionOperands {
  loop::Attention attention;
  codegen::SplitEpilogue split;
  AttentionBias bias;
  /// Null, or the operand that describes packed sequences. `attention` then has their number and
  /// their greatest length, and strides of 0 between them.
  ir::Value skipped;

  explicit AttentionOperands(const KernelRequest& request);

  int depth() const { return static_cast<int>(attention.depth.offset()); }
  /// The accumulators of a larger head would not fit in registers. So it is taken as two heads,
  /// which compute the same scores and each take half of the values' columns.
  int value_parts() const { return attention.value_depth.offset() > kLargestWholeHead ? 2 : 1; }
  /// Of one part.
  int value_depth() const {
    return static_cast<int>(attention.value_depth.offset()) / value_parts();
  }
  /// The tiles of `rows` queries.
  Dim tiles(int rows) const {
    return attention.batch * attention.heads * value_parts() * ceil_div(attention.queries, rows);
  }

  /// The bytes from row to row of a PaddedTile of that width.
  int padded_pitch(int width) const {
    return static_cast<int>(round_up(int64_t{width} * element_bytes(attention.type), 32) + 16);
  }
  bool is_true_float32(const KernelRequest& request) const {
    return !is_half(attention.type) && request.target.precision != Precision::tf32;
  }

  /// Nothing if the head sizes suit the tensor cores.
  std::optional<Declined> why_no_tensor_cores() const;
  /// With the members of the concept AttentionProblem.
  KernelSource source(const KernelRequest& request, const std::string& header,
                      int block_keys) const;
};

/// How the mma and the scalar kernel share queries and keys among a block's warps.
struct AttentionTiling {
  int warps;
  int warp_rows;   ///< The queries of one warp.
  int block_keys;  ///< The keys of one step of the main loop.

  int block_rows() const { return warps * warp_rows; }
  /// Adds the members of the concept TiledAttentionProblem.
  void write(KernelSource& source) const;
};

inline bool is_attention(const KernelRequest& request) {
  return ir::is_any<ir::op::Attention>(request.contraction());
}

}  // namespace taut::cuda
