// The payloads of CPU steps. They are data: a plan holds no host code.
#pragma once

#include "loop/contractions.h"
#include "loop/nest.h"
#include "plan/program.h"

namespace taut::cpu {

struct LoopStep {
  static constexpr std::string_view kKind = "cpu.loop";
  loop::Nest program;

  TAUT_FIELDS(program)
};

// The buffers of these five are dense.

/// From buffer 0, [outer, length, inner], to buffer 1, [outer, k, inner]. A sort is one too.
struct TopKStep {
  static constexpr std::string_view kKind = "cpu.top_k";
  DataType type = DataType::float32;
  Dim outer, length, inner, k;
  bool descending = false;

  TAUT_FIELDS(type, outer, length, inner, k, descending)
};

/// From the `length` flags of buffer 0 to the `count` positions of buffer 1.
struct NonZeroStep {
  static constexpr std::string_view kKind = "cpu.nonzero";
  Dim length, count;

  TAUT_FIELDS(length, count)
};

struct NmsStep {
  static constexpr std::string_view kKind = "cpu.nms";
  Dim images, groups, count, rows, candidates;
  bool shares_boxes = false;  ///< Whether an image's groups do.
  /// Buffers, or -1.
  int boxes = 0, scores = 0, eligible = 0, threshold = 0, classes = -1, limit = -1, result = 0;

  TAUT_FIELDS(images, groups, count, rows, candidates, shares_boxes, boxes, scores, eligible,
              threshold, classes, limit, result)
};

/// From buffer 0 to buffer 1.
struct PrefixStep {
  static constexpr std::string_view kKind = "cpu.prefix";
  DataType type = DataType::float32;
  Dim rows, length;
  ir::Reduction reduction = ir::Reduction::sum;

  TAUT_FIELDS(type, rows, length, reduction)
};

/// The result may be in the data's memory.
struct ScatterStep {
  static constexpr std::string_view kKind = "cpu.scatter";
  DataType type = DataType::float32;
  Dim rows, width, update_count;
  ir::Function combine = ir::Function::copy;
  int data = 0, targets = 0, updates = 0, result = 0;  ///< Buffers.

  TAUT_FIELDS(type, rows, width, update_count, combine, data, targets, updates, result)
};

// The contractions compute in float32, which their results, biases and residuals are too. Those of
// 8-bit integers have int8 on the right, give int32, and take no epilogue.

struct MatmulStep {
  static constexpr std::string_view kKind = "cpu.matmul";
  loop::Matmul matmul;
  loop::SimpleEpilogue epilogue;
  bool packs_weights = false;  ///< Whether the right operand is constant, and so packed only once.

  TAUT_FIELDS(matmul, epilogue, packs_weights)
};

struct ConvolutionStep {
  static constexpr std::string_view kKind = "cpu.convolution";
  loop::Convolution convolution;
  loop::SimpleEpilogue epilogue;
  bool packs_weights = false;

  TAUT_FIELDS(convolution, epilogue, packs_weights)
};

/// A float convolution whose filters each read the one channel that they write.
struct DepthwiseStep {
  static constexpr std::string_view kKind = "cpu.depthwise";
  loop::Convolution convolution;
  loop::SimpleEpilogue epilogue;

  TAUT_FIELDS(convolution, epilogue)
};

/// A float32 convolution with constant 3x3 filters, one group, and no stride or dilation.
struct WinogradStep {
  static constexpr std::string_view kKind = "cpu.winograd";
  loop::Convolution convolution;
  loop::SimpleEpilogue epilogue;
  int size = 2;  ///< The side of a tile of the result: 2 or 3.

  TAUT_FIELDS(convolution, epilogue, size)
};

/// A contraction and its tail, a band of rows at a time, so that the tail finds them in the cache.
struct BandedStep {
  static constexpr std::string_view kKind = "cpu.banded";
  plan::Step head;   ///< One whose launches are `RowLaunch`es.
  loop::Nest tail;   ///< Over the rows and columns of the head's result.
  int scratch = -1;  ///< The head's result, if only the tail reads it.

  TAUT_FIELDS(head, tail, scratch)
};

/// The usual tail of an integer contraction, in one pass over its dense rows:
/// quantized = saturate(round(accumulators * scale + shifts + (residual - zero) * residual_scale) +
/// result_zero).
struct RequantizeStep {
  static constexpr std::string_view kKind = "cpu.requantize";
  /// Of float32.
  struct Parameter {
    int buffer = -1;
    bool is_vector = false;

    TAUT_FIELDS(buffer, is_vector)
  };

  Dim rows, columns;
  int accumulators = 0, result = 0, residual = -1;
  DataType type = DataType::uint8, residual_type = DataType::uint8;
  Parameter scale = {}, zero = {}, residual_scale = {}, result_zero = {};
  std::vector<Parameter> shifts = {};

  TAUT_FIELDS(rows, columns, accumulators, result, residual, type, residual_type, scale, zero,
              residual_scale, result_zero, shifts)
};

/// It takes no epilogue.
struct WeightOnlyGemmStep {
  static constexpr std::string_view kKind = "cpu.weight_only_gemm";
  loop::Matmul matmul;
  loop::PackedWeights weights;
  int result = 0;

  TAUT_FIELDS(matmul, weights, result)
};

/// All its buffers are dense.
struct GroupedMatmulStep {
  static constexpr std::string_view kKind = "cpu.grouped_matmul";
  DataType type = DataType::float32;  ///< Of x, and of weights that are not packed.
  Dim rows, choices;
  int64_t experts = 0, columns = 0, depth = 0;
  int x = 0, weights = -1, chosen = 0, result = 0;  ///< Buffers.
  loop::PackedWeights packed;                       ///< In place of `weights`.

  bool is_packed() const { return weights < 0; }
  TAUT_FIELDS(type, rows, choices, experts, columns, depth, x, weights, chosen, result, packed)
};

struct AttentionStep {
  static constexpr std::string_view kKind = "cpu.attention";
  loop::Attention attention;
  int result = 0;

  TAUT_FIELDS(attention, result)
};

/// A convolution with fixed sizes and constant weights of float32 or int8. A matmul is one with a
/// single tap.
struct OnednnStep {
  static constexpr std::string_view kKind = "cpu.onednn";
  loop::Convolution convolution;
  loop::SimpleEpilogue epilogue;
  /// The weights' strides, for [filters, channels of a group, window...].
  Shape weight_strides;
  /// What runs where the plan is loaded without oneDNN, or with one that declines it.
  plan::Step fallback;

  TAUT_FIELDS(convolution, epilogue, weight_strides, fallback)
};

}  // namespace taut::cpu
