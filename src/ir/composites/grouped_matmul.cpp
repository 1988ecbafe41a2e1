#include "ir/composites/grouped_matmul.h"

#include "ir/algorithms.h"
#include "ir/decompose.h"
#include "ir/type_rules.h"

namespace taut::ir {
namespace op {
namespace {

const CompositeRegistration<GroupedMatmul> kGroupedMatmul;

}  // namespace

Types GroupedMatmul::infer(const Types& operands) {
  expect_count(operands, 3, 3);
  const Type& x = operands[0];
  const Type& weights = operands[1];
  const Type& chosen = operands[2];
  expect_same_element(x, weights);
  expect_valid(x.rank() == 2 && weights.rank() == 3 && x.shape[1] == weights.shape[2],
               "cannot multiply rows of shape {} by weights of shape {}", x.shape, weights.shape);
  expect_valid(
      chosen.element == DataType::int64 && chosen.rank() == 2 && chosen.shape[0] == x.shape[0],
      "the chosen experts {} do not fit rows of shape {}", chosen, x.shape);
  const Type one_expert = shaped(x.element, {weights.shape[2], weights.shape[1]});
  return {shaped(infer_types(Dot{}, {x, one_expert})[0].element,
                 {x.shape[0], chosen.shape[1], weights.shape[1]})};
}

// One matmul by all the experts' weights, of whose results each row keeps those that it chose.
Values GroupedMatmul::decompose(const Values& operands) {
  const Value x = operands[0];
  const Value weights = operands[1];
  const Dims columns = sublist(weights.shape(), 0, 2);
  const Value all =
      matmul_accumulators(x, transpose_matrices(reshape(weights, {product(columns), x.size(1)})));
  return {gather(reshape(all, concatenated({x.size(0)}, columns)), 0,
                 {iota(x.graph(), x.size(0), 0, 2), operands[2]})};
}

}  // namespace op

Value apply_experts(Value x, Value weights, Value chosen) {
  const Dim rows = x.size(0) * x.size(1);
  const Value flat = with_size(reshape(x, {rows, x.size(2)}), 1, weights.size(2),
                               format("cannot multiply rows of {} elements by weights of shape {}",
                                      x.size(2), weights.shape()));
  const Value by_row = x.size(1) == 1 ? chosen : reshape(chosen, {rows, 1});
  return reshape(add_composite(op::GroupedMatmul{}, {flat, weights, by_row})[0],
                 concatenated(chosen.shape(), {weights.size(1)}));
}

bool is_usual_grouped_matmul(Value value) {
  if (value.as<op::GroupedMatmul>() == nullptr) return false;
  const Value weights = value.operand(1);
  const auto shape = to_constants(weights.shape());
  return shape && !contains(*shape, 0) &&
         (is_half(weights.element()) || weights.element() == DataType::float32);
}

}  // namespace taut::ir
