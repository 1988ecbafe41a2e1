#pragma once

#include "ir/composite.h"

namespace taut::ir {
namespace op {

/// The matmul of a mixture of experts: each row of x [M, K] times the transposed weights of each
/// expert that it has chosen. The other operands are the weights [experts, N, K], and the chosen
/// experts as int64 [M, T], which are indices as a gather's are. The result is [M, T, N], in the
/// accumulators' type. Quantized weights are a reshaped `unpack`, which kernels read packed.
struct GroupedMatmul {
  static constexpr std::string_view kName = "grouped_matmul";
  TAUT_FIELDS()

  static Types infer(const Types& operands);
  static Values decompose(const Values& operands);
  static std::vector<int> matmul_operands() { return {0, 1}; }
};

}  // namespace op

/// A grouped matmul of x [M, 1, K], or of x [M, T, K] with a row for each choice.
Value apply_experts(Value x, Value weights, Value chosen);

/// Whether it is a grouped matmul as kernels take them: of floats of up to 32 bits, with weights of
/// a fixed shape that is not empty.
bool is_usual_grouped_matmul(Value value);

}  // namespace taut::ir
