#include "ir/composites/grouped_matmul.h"
#include "onnx/import/import.h"
#include "onnx/operators/common/einsum.h"

namespace taut::onnx {
namespace {

Value gemm(Import& op) {
  const auto matrix = [&](int position, const char* flipped) {
    const Value x = op.input(position);
    expect_valid(x.rank() == 2 || (position == 0 && op.opset() >= 29),
                 "input {} has shape {}, but must be a matrix", position, x.shape());
    return op.flag(flipped) && x.rank() > 1 ? transpose_matrices(x) : x;
  };
  const Value product = matmul(matrix(0, "transA"), matrix(1, "transB"));
  const double alpha = op.real("alpha", 1);
  const double beta = op.real("beta", 1);
  const Value scaled = alpha == 1 ? product : product * alpha;
  if (beta == 0) op.ignore_inputs({2});
  if (!op.has_input(2) || beta == 0) return scaled;
  return scaled + (beta == 1 ? op.input(2) : op.input(2) * beta);
}

Value grouped_matmul(Import& op) {
  const Value x = op.input(0, 2);
  const Value weights = op.flag("transB") ? op.input(1, 3) : transpose_matrices(op.input(1, 3));
  const Value given = cast(op.input(2, 2), DataType::int64);
  const Value chosen = broadcast_to(given, {x.size(0), given.size(1)});
  Value y = apply_experts(with_axis(x, 1), weights, chosen);
  if (op.has_input(3)) {
    const Value bias = broadcast_to(op.input(3, 2), sublist(weights.shape(), 0, 2));
    y = y + cast(gather(bias, 0, {chosen}), y.element());
  }
  return cast(y, x.element());
}

/// Gaussian elimination that takes the largest pivot. Rows stay where they are, so the sign comes
/// from how many of those that are left lie above it.
Value determinant(Import& op) {
  const Value given = op.input(0);
  expect_valid(given.rank() >= 2, "shape {} holds no matrices", given.shape());
  const Dim n = given.size(-2);
  const Dims batch = sublist(given.shape(), 0, given.rank() - 2);
  const Value matrices = reshape(widen(with_size(given, -1, n, "the matrices must be square")),
                                 {product(batch), n, n});
  const Values initial{filled(op.graph(), matrices.element(), 1, {product(batch), 1, 1}), matrices,
                       filled(op.graph(), DataType::boolean, 1, {product(batch), n, 1})};
  const Values last =
      add_loop(op.graph(), n, initial, [&](ir::Body& body, Value k, const Values& state) {
        const Value a = state[1];
        const Value is_left = state[2];
        const Value rows = iota(body.graph(), n, 1, 3);
        const Value column = gather(a, 2, {reshape(k, {1})});
        const Value best =
            find_extreme(Reduction::max, select(is_left, map(Function::abs, {column}), -1), 1);
        const Value pivot = take_along(column, 1, best);
        const Value passed = sum(cast(is_left & less(rows, best), DataType::int64), {1});
        const Value factor = select(equal(pivot, 0), 0, column / pivot);
        return ir::Trip{
            {state[0] * select(equal(remainder(passed, scalar(passed, 2)), 0), pivot, -pivot),
             a - factor * take_along(a, 1, broadcast_to(best, {a.size(0), 1, n})),
             is_left & logical_not(equal(rows, best))}};
      });
  return cast(reshape(last[0], batch), given.element());
}

}  // namespace

Operators contraction_operators() {
  return {
      {"Det", determinant},
      {"Einsum",
       [](Import& op) { return einsum(op.attribute<std::string>("equation"), op.inputs()); }},
      {"Gemm", gemm},
      {"GroupedMatMul", grouped_matmul},
      {"MatMul", [](Import& op) { return matmul(op.input(0), op.input(1)); }},
  };
}

}  // namespace taut::onnx
