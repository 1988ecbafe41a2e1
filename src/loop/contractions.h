// Contractions as kernels and libraries see them: buffers, sizes and strides.
#pragma once

#include "ir/views.h"

namespace taut::loop {

/// Where an operand lies in one of a step's buffers.
struct Operand {
  int buffer = -1;  ///< -1 where an optional operand is absent.
  ir::Strided view = {};

  bool present() const { return buffer >= 0; }
  TAUT_FIELDS(buffer, view)
};

/// result = activation(accumulators + bias + residual): the part of an epilogue that libraries
/// know. The result and the residual are dense, in the contraction's own layout; the bias has one
/// element for each column or channel. All three have the same type.
struct SimpleEpilogue {
  int result = -1;
  DataType type = DataType::float32;
  int bias = -1;
  int residual = -1;
  ir::Function activation = ir::Function::copy;
  int factor = -1;  ///< For a quantized result: a float32 scalar, the reciprocal of its scale.

  TAUT_FIELDS(result, type, bias, residual, activation, factor)
};

/// The strides are those of [batch, M, K] and [batch, K, N].
struct Matmul {
  DataType type = DataType::float32;  ///< The left operand's. Only a sign may differ on the right.
  ir::DotSizes sizes;
  Operand left, right;

  TAUT_FIELDS(type, sizes, left, right)
};

/// The operands of an unpack node, which are dense.
struct PackedWeights {
  struct Part {
    int buffer = -1;
    DataType type = DataType::uint8;

    TAUT_FIELDS(buffer, type)
  };

  int bits = 8;
  int64_t rows = 0, length = 0, block = 1;
  Part values, scales, zeros;
  int default_zero_point = 0;  ///< The zero point, where `zeros` is absent.
  /// Whether the rows that they multiply may be rounded to 16-bit integers, with a scale a block.
  bool may_round_rows = false;

  int64_t row_bytes() const { return ceil_div(length, 8 / bits); }
  int64_t row_blocks() const { return ceil_div(length, block); }
  TAUT_FIELDS(bits, rows, length, block, values, scales, zeros, default_zero_point, may_round_rows)
};

/// All three tensors are dense, with their channels innermost. Depthwise weights have their filters
/// innermost instead, and on a GPU a stem's image may have any strides.
struct Convolution {
  DataType type = DataType::float32;
  int input = 0, weights = 0;
  Dims input_shape, result_shape;
  ir::Window window;
  int64_t groups = 1;

  Dim channels() const { return input_shape[1]; }
  Dim filters() const { return result_shape[1]; }
  Dim result_pixels() const {
    return result_shape[0] * product(sublist(result_shape, 2, length(result_shape)));
  }
  TAUT_FIELDS(type, input, weights, input_shape, result_shape, window, groups)
};

/// The strides are those of the operation's four axes. The bias is float32, and is absent where
/// the kernel must compute it.
struct Attention {
  DataType type = DataType::float32;
  Dim batch, heads, key_heads, queries, keys, depth, value_depth;
  Operand query, key, value, bias;
  double scale = 1;
  bool causal = false;
  double hiding = 0;
  bool unguarded = false;
  double cap = 0;

  Dim heads_per_key() const { return heads == key_heads ? 1 : heads / key_heads; }
  TAUT_FIELDS(type, batch, heads, key_heads, queries, keys, depth, value_depth, query, key, value,
              bias, scale, causal, hiding, unguarded, cap)
};

}  // namespace taut::loop
