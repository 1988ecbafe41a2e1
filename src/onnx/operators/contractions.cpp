#include "onnx/import.h"

namespace taut::onnx {
namespace {

Value gemm(Import& op) {
  const auto matrix = [&](int position, const char* flipped) {
    const Value x = op.input(position);
    expect_valid(x.rank() == 2, "input {} has shape {}, but must be a matrix", position, x.shape());
    return op.flag(flipped) ? transpose_matrices(x) : x;
  };
  const Value product = matmul(matrix(0, "transA"), matrix(1, "transB"));
  const double alpha = op.real("alpha", 1);
  const double beta = op.real("beta", 1);
  const Value scaled = alpha == 1 ? product : product * alpha;
  if (!op.has_input(2) || beta == 0) return scaled;
  return scaled + (beta == 1 ? op.input(2) : op.input(2) * beta);
}

}  // namespace

Operators contraction_operators() {
  return {
      {"Gemm", gemm},
      {"MatMul", [](Import& op) { return matmul(op.input(0), op.input(1)); }},
  };
}

}  // namespace taut::onnx
