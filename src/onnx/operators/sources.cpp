// Operators that make tensors from attributes and shapes.
#include <cmath>

#include "base/tensor.h"
#include "onnx/import.h"

namespace taut::onnx {
namespace {

template <class T>
Tensor vector_tensor(const std::vector<T>& values) {
  return {{length(values)}, values};
}

Tensor constant_value(Import& op) {
  if (op.has_attribute("value_int")) return {{}, std::vector{op.attribute<int64_t>("value_int")}};
  if (op.has_attribute("value_ints")) return vector_tensor(op.attribute<Shape>("value_ints"));
  if (op.has_attribute("value_float"))
    return scalar_tensor(DataType::float32, op.attribute<double>("value_float"));
  if (op.has_attribute("value_floats")) {
    return vector_tensor(op.attribute<std::vector<double>>("value_floats")).cast(DataType::float32);
  }
  if (op.has_attribute("value_string")) fail(ErrorCode::unsupported, "strings are not supported");
  return op.attribute<Tensor>("value");
}

Value constant_of_shape(Import& op) {
  const Tensor fill =
      op.has_attribute("value") ? op.attribute<Tensor>("value") : Tensor(DataType::float32, {});
  return broadcast_to(constant(op.graph(), fill.reshaped({})), op.sizes(0));
}

Value shape(Import& op) {
  const Value x = op.input(0);
  const auto clamped = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()));
  };
  const int start = clamped(op.integer("start", 0));
  const int end = std::max(start, clamped(op.integer("end", x.rank())));
  return sizes(op.graph(), sublist(x.shape(), start, end), {end - start});
}

/// A scalar as a size, if it is a whole number that follows from shapes.
std::optional<Dim> whole_number(Value x) {
  if (const auto number = scalar_of(x); number && is_float(x.element())) {
    const bool whole = std::abs(*number) < 0x1p53 && *number == std::floor(*number);
    return whole ? std::optional<Dim>(static_cast<int64_t>(*number)) : std::nullopt;
  }
  const auto contents = contents_of(x.as<ir::op::Cast>() != nullptr ? x.operand() : x);
  return contents ? std::optional(contents->at(0)) : std::nullopt;
}

Dim range_length(Value start, Value limit, Value delta) {
  const auto first = whole_number(start);
  const auto end = whole_number(limit);
  const auto step = whole_number(delta);
  expect_valid(scalar_of(delta) != 0.0, "delta must not be 0");
  if (first && end && step && step->min() >= 0) return max(ceil_div(*end - *first, *step), 0);
  if (first && end && step && step->max() < 0) return max(ceil_div(*first - *end, -*step), 0);
  if (!scalar_of(start) || !scalar_of(limit) || !scalar_of(delta)) {
    fail(ErrorCode::unsupported, "its length must follow from shapes and constants, not from data");
  }
  const double count = std::ceil((*scalar_of(limit) - *scalar_of(start)) / *scalar_of(delta));
  expect_valid(count < 0x1p53, "its length is {}", count);
  return static_cast<int64_t>(std::max(count, 0.0));
}

Value range(Import& op) {
  op.ignore({"stash_type"});
  const Value start = reshape(op.input(0), {});
  const Value delta = reshape(op.input(2), {});
  const Value steps = iota(op.graph(), range_length(start, reshape(op.input(1), {}), delta));
  return cast(cast(steps, compute_type(start.element())) * widen(delta) + widen(start),
              start.element());
}

}  // namespace

Operators source_operators() {
  return {
      {"Constant", [](Import& op) { return constant(op.graph(), constant_value(op)); }},
      {"ConstantOfShape", constant_of_shape},
      {"Range", range},
      {"Shape", shape},
      {"Size", [](Import& op) { return sizes(op.graph(), {op.input(0).type().count()}, {}); }},
  };
}

}  // namespace taut::onnx
