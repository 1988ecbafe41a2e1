#include "ir/type_rules.h"

namespace taut::ir {

void expect_count(const Types& operands, int least, int most) {
  expect_valid(length(operands) >= least && length(operands) <= most,
               "{} operands were given, but it takes {}", operands.size(),
               least == most ? format("{}", least) : format("at least {}", least));
}

const Type& only(const Types& operands) {
  expect_count(operands, 1, 1);
  return operands[0];
}

void expect_same_element(const Type& a, const Type& b) {
  expect_valid(a.element == b.element, "operands must have one type, but are {} and {}", a.element,
               b.element);
}

void expect_axes(const Axes& axes, int rank) {
  const bool ascending = std::ranges::adjacent_find(axes, std::greater_equal<>()) == axes.end();
  expect_valid(ascending && (axes.empty() || (axes.front() >= 0 && axes.back() < rank)),
               "axes {} are not distinct axes of a tensor of rank {}", axes, rank);
}

void expect_one_of(std::string_view attribute, const std::string& value,
                   const std::vector<std::string>& options) {
  expect_valid(contains(options, value), "the {} is {}, but must be one of {}", attribute,
               quote(value), options);
}

bool may_be_equal(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return may_be_zero(x - y); });
}

Type shaped(DataType element, Dims shape) {
  for (const Dim& size : shape)
    expect_valid(size.max() >= 0, "shape {} has a negative size", shape);
  Type type{element, std::move(shape)};
  type.bytes();  // throws on overflow
  return type;
}

Dims common_shape(const Types& operands) {
  Dims shape;
  for (const Type& operand : operands) {
    if (shape.empty()) shape = operand.shape;
    if (operand.rank() == 0) continue;
    bool fits = operand.rank() == length(shape);
    for (int axis = 0; fits && axis < operand.rank(); ++axis) {
      if (shape[axis] == 1) shape[axis] = operand.shape[axis];
      fits = operand.shape[axis] == 1 || operand.shape[axis] == shape[axis];
    }
    expect_valid(fits, "shapes {} and {} do not match", shape, operand.shape);
  }
  return shape;
}

Type normalized_type(const Types& operands, const Axes& axes) {
  const Type& input = only(operands);
  expect_axes(axes, input.rank());
  expect_valid(is_float(input.element), "it is not defined for {}", input.element);
  return {input.element, input.shape};
}

}  // namespace taut::ir
