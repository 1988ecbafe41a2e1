// Casts, and the operators of quantized models. They compute what they stand for, in wide types.
#include <cmath>

#include "onnx/convolution.h"
#include "onnx/narrow_types.h"

namespace taut::onnx {
namespace {

Item cast_to(Import& op, DataType type) {
  const Rounding rounding{op.flag("saturate", true), op.text("round_mode", "up")};
  return op.item(0).narrow == type
             ? op.item(0)
             : encode(op.item(0).narrow ? decode(op.item(0)) : op.input(0), type, rounding);
}

Item bitcast(Import& op) {
  const DataType type = element_type(op.attribute<int64_t>("to"));
  const DataType source = op.item(0).element();
  expect_valid(element_bits(source) == element_bits(type), "{} and {} differ in width", source,
               type);
  const Value bits = op.item(0).narrow ? op.item(0).value : op.input(0);
  const Value result =
      op.graph().add(ir::op::Bitcast{is_narrow(type) ? DataType::uint8 : type}, {bits});
  return {result, is_narrow(type) ? std::optional(type) : std::nullopt};
}

/// A scale or a zero point as `type`, lined up with `x`: one for all, one for each position along
/// an axis, or one for each block of that axis.
Value line_up(Import& op, int position, Value x, DataType type) {
  const Value given =
      op.has_input(position) ? cast(decode(op.item(position)), type) : filled(op.graph(), type, 0);
  const int64_t block = op.integer("block_size", 0);
  op.ignore({"axis"});
  if (given.type().count() == 1) return reshape(given, {});
  const int axis = op.axis("axis", 1);
  if (block <= 0) return along_axis(given, axis, x.rank());
  expect_valid(given.rank() == x.rank(), "blocks of shape {} do not fit shape {}", given.shape(),
               x.shape());
  return gather(given, axis, {iota(op.graph(), x.size(axis)) / static_cast<double>(block)});
}

std::optional<std::pair<double, double>> integer_range(DataType type) {
  const std::string_view name = short_name(type);
  if (!name.starts_with('i') && !name.starts_with('u')) return std::nullopt;
  const double count = std::ldexp(1, element_bits(type));
  return name.starts_with('i') ? std::pair(-count / 2, count / 2 - 1) : std::pair(0.0, count - 1);
}

/// `scaled` has been divided by the scale.
Item quantize(Value scaled, Value zero, DataType type, bool saturates = true) {
  const auto range = integer_range(type);
  if (!range) return encode(scaled + zero, type, {saturates});
  return encode(clamp(map(Function::round, {scaled}) + zero, range->first, range->second), type);
}

Item quantize_linear(Import& op) {
  const Value x = op.input(0);
  const int64_t named = op.integer("output_dtype", 0);
  const DataType type =
      op.has_input(2) ? op.item(2).element() : (named != 0 ? element_type(named) : DataType::uint8);
  const DataType scale_type = op.item(1).element();
  const int64_t precision = op.integer("precision", 0);
  const DataType divided_in = precision != 0
                                  ? element_type(precision)
                                  : (is_float(scale_type) ? scale_type : DataType::float32);
  const Value scaled = widen(cast(x, divided_in) / line_up(op, 1, x, divided_in));
  return quantize(scaled, line_up(op, 2, x, scaled.element()), type, op.flag("saturate", true));
}

Value dequantize_linear(Import& op) {
  const Value x = decode(op.item(0));
  const int64_t named = op.integer("output_dtype", 0);
  const DataType type = named != 0 ? element_type(named) : decode(op.item(1)).element();
  const DataType wide = compute_type(type);
  return cast((cast(x, wide) - line_up(op, 2, x, wide)) * line_up(op, 1, x, wide), type);
}

Items dynamic_quantize_linear(Import& op) {
  const Value x = op.input(0);
  const auto extreme = [&](Reduction reduction) {
    return reshape(reduce(reduction, x, axis_range(0, x.rank())), {});
  };
  const Value lowest = minimum(extreme(Reduction::min), 0);
  const Value spread = maximum(extreme(Reduction::max), 0) - lowest;
  const Value scale = select(equal(spread, 0), 1, spread / 255);
  const Value zero = map(Function::round, {clamp(-lowest / scale, 0, 255)});
  return {quantize(x / scale, zero, DataType::uint8), scale, cast(zero, DataType::uint8)};
}

/// Input `position` as float32 or int32, shaped to lie along `axis` of `x` if it is a vector.
Value parameter(Import& op, int position, Value x, int axis) {
  const Value given = decode(op.item(position));
  const Value wide = cast(given, is_float(given.element()) ? DataType::float32 : DataType::int32);
  if (wide.type().count() == 1) return reshape(wide, {});
  return wide.rank() == 1
             ? along_axis(wide, std::max(axis < 0 ? axis + x.rank() : axis, 0), x.rank())
             : wide;
}

/// An operand less its zero point.
Value centered(Import& op, int position, int zero_position, int axis) {
  const Value x = decode(op.item(position));
  const Value wide = is_float(x.element()) ? x : cast(x, DataType::int32);
  return op.has_input(zero_position) ? wide - parameter(op, zero_position, x, axis) : wide;
}

/// The last step of the QLinear operators, whose scales are inputs 1, 4 and 6.
Item requantize(Import& op, Value sums, int left_axis, int right_axis) {
  const Value scale = parameter(op, 1, sums, left_axis) * parameter(op, 4, sums, right_axis) /
                      parameter(op, 6, sums, left_axis);
  return quantize(cast(sums, DataType::float32) * scale,
                  cast(parameter(op, 7, sums, left_axis), DataType::float32), op.item(7).element());
}

Value matmul_integer(Import& op) { return matmul(centered(op, 0, 2, -2), centered(op, 1, 3, -1)); }
Value conv_integer(Import& op) {
  return convolve(op, centered(op, 0, 2, 1), centered(op, 1, 3, 0));
}

Item qlinear_matmul(Import& op) {
  return requantize(op, matmul(centered(op, 0, 2, -2), centered(op, 3, 5, -1)), -2, -1);
}

Item qlinear_conv(Import& op) {
  const Value sums = convolve(op, centered(op, 0, 2, 1), centered(op, 3, 5, 0));
  return requantize(op, op.has_input(8) ? sums + parameter(op, 8, sums, 1) : sums, 1, 1);
}

}  // namespace

Operators quantization_operators() {
  return {
      {"BitCast", bitcast},
      {"Cast", [](Import& op) { return cast_to(op, element_type(op.attribute<int64_t>("to"))); }},
      {"CastLike", [](Import& op) { return cast_to(op, op.item(1).element()); }},
      {"ConvInteger", conv_integer},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger", matmul_integer},
      {"QLinearConv", qlinear_conv},
      {"QLinearMatMul", qlinear_matmul},
      {"QuantizeLinear", quantize_linear},
  };
}

}  // namespace taut::onnx
