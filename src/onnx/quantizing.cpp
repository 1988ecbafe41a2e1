#include "onnx/quantizing.h"

#include <cmath>

#include "ir/quantization.h"
#include "onnx/narrow_types.h"

namespace taut::onnx {
namespace {

std::optional<std::pair<double, double>> integer_range(DataType type) {
  const std::string_view name = short_name(type);
  if (!name.starts_with('i') && !name.starts_with('u')) return std::nullopt;
  const double count = std::ldexp(1, element_bits(type));
  return name.starts_with('i') ? std::pair(-count / 2, count / 2 - 1) : std::pair(0.0, count - 1);
}

Value bitcast(Value x, DataType type) { return x.graph().add(ir::op::Bitcast{type}, {x}); }

}  // namespace

Value read_parameter(Import& op, int position) {
  if (!op.has_input(position)) return filled(op.graph(), DataType::float32, 0);
  const Value given = cast(decode(op.item(position)), DataType::float32);
  return given.type().count() == 1 ? reshape(given, {}) : given;
}

Item quantize_item(Value x, DataType type, Value scale, Value zero, bool saturates) {
  if (is_byte_integer(type)) return quantize(x, type, scale, zero);
  if (type == kFloat8 && saturates)
    return {bitcast(quantize(x, type, scale, zero), DataType::uint8), type};
  const Value steps = cast(x, DataType::float32) / scale;
  const auto range = integer_range(type);
  if (!range) return encode(steps + zero, type, {saturates});
  return encode(clamp(map(Function::round, {steps}) + zero, range->first, range->second), type);
}

Value dequantize_item(const Item& codes, Value scale, Value zero) {
  expect_valid(!codes.is_sequence && !codes.present, "what is dequantized must be a tensor");
  const Value x = codes.narrow == kFloat8 ? bitcast(codes.value, kFloat8) : decode(codes);
  return is_quantized(x.element()) ? dequantize(x, scale, zero)
                                   : (cast(x, DataType::float32) - zero) * scale;
}

Quantized quantize_dynamically(Value x) {
  const auto extreme = [&](Reduction reduction) {
    return reshape(reduce(reduction, x, axis_range(0, x.rank())), {});
  };
  const Value lowest = minimum(extreme(Reduction::min), 0);
  const Value spread = maximum(extreme(Reduction::max), 0) - lowest;
  const Value scale = select(equal(spread, 0), 1, spread / 255);
  const Value zero = map(Function::round, {clamp(-lowest / scale, 0, 255)});
  return {quantize(x, DataType::uint8, scale, zero), scale, cast(zero, DataType::uint8)};
}

}  // namespace taut::onnx
