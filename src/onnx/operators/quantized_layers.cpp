// Layers whose operands are codes. A QLinear operator is its ordinary one between dequantize and
// quantize nodes, from which the passes make 8-bit kernels again.
#include "ir/quantization.h"
#include "onnx/convolution.h"
#include "onnx/quantizing.h"

namespace taut::onnx {
namespace {

/// If the parameter is a vector, it comes to lie along `axis` of `x`.
Value parameter(Import& op, int position, Value x, int axis) {
  const Value given = read_parameter(op, position);
  if (given.rank() != 1 || x.rank() == 0) return given;
  return along_axis(given, std::clamp(axis < 0 ? axis + x.rank() : axis, 0, x.rank() - 1),
                    x.rank());
}

/// The input at `position`, whose scale and zero point follow it.
Value real_input(Import& op, int position, int axis = 0) {
  const Item& codes = op.item(position);
  expect_valid(codes.value && op.has_input(position + 1), "input {} needs a scale", position);
  return dequantize_item(codes, parameter(op, position + 1, codes.value, axis),
                         parameter(op, position + 2, codes.value, axis));
}

/// With the scale at input `position`, and the zero point after it.
Item requantized(Import& op, Value y, int position, int like = 0, int axis = 0) {
  expect_valid(op.has_input(position), "input {} is missing", position);
  const DataType type = op.item(op.has_input(position + 1) ? position + 1 : like).element();
  return quantize_item(y, type, parameter(op, position, y, axis),
                       parameter(op, position + 1, y, axis));
}

Value byte_input(Import& op, int position) {
  const Value x = op.input(position);
  expect_valid(is_byte_integer(x.element()) && x.rank() > 0,
               "input {} must be int8 or uint8 with an axis, but is {}", position, x.type());
  return x;
}

/// By input 1, whose zero point is input `zero_position`. Either may be a vector.
Value integer_product(Import& op, ir::Centered left, int zero_position) {
  const Value given = byte_input(op, 1);
  const bool is_row = left.codes.rank() == 1;
  if (is_row) left.codes = with_axis(left.codes, 0);
  const Value right = given.rank() == 1 ? with_axis(given, 1) : given;
  Value sums = integer_matmul(left, {right, parameter(op, zero_position, right, -1)});
  if (is_row) sums = without_axis(sums, -2);
  return given.rank() == 1 ? without_axis(sums, -1) : sums;
}

Value matmul_integer(Import& op) {
  const Value left = byte_input(op, 0);
  return integer_product(op, {left, parameter(op, 2, left, -2)}, 3);
}

Value conv_integer(Import& op) {
  Value x = byte_input(op, 0);
  const Value weights = byte_input(op, 1);
  const ir::op::Conv attributes = read_conv(op, x, weights);
  return ir::integer_conv(attributes, {x, read_parameter(op, 2)},
                          {weights, parameter(op, 3, weights, 0)});
}

Item qlinear_matmul(Import& op) {
  return requantized(op, matmul(real_input(op, 0, -2), real_input(op, 3, -1)), 6, 0, -2);
}

/// An int32 bias counts in steps of the sums.
Value real_bias(Import& op, int position) {
  return cast(op.input(position), DataType::float32) *
         (read_parameter(op, 1) * read_parameter(op, 4));
}

Item qlinear_conv(Import& op) {
  const Value sums = convolve(op, real_input(op, 0), real_input(op, 3));
  return requantized(
      op, op.has_input(8) ? sums + along_axis(real_bias(op, 8), 1, sums.rank()) : sums, 6);
}

Item quantized_gemm(Import& op) {
  const Value right = real_input(op, 3, op.flag("transB") ? 0 : 1);
  Value y = op.import_as("Gemm", {real_input(op, 0), right})[0].value;
  if (op.has_input(6)) y = y + real_bias(op, 6) * op.real("alpha", 1);
  return op.has_input(7) ? requantized(op, y, 7) : y;
}

auto qlinear_unary(const char* type) {
  return [=](Import& op) {
    const bool moves = op.flag("channels_last");
    const Value x = real_input(op, 0);
    expect_valid(!moves || x.rank() > 2, "shape {} has no pixels", x.shape());
    const Value y = op.import_as(type, {moves ? move_axis(x, x.rank() - 1, 1) : x})[0].value;
    return requantized(op, moves ? move_axis(y, 1, y.rank() - 1) : y, 3);
  };
}

auto qlinear_binary(Function function) {
  return [=](Import& op) {
    return requantized(op, map(function, {real_input(op, 0), real_input(op, 3)}), 6);
  };
}

Item qlinear_softmax(Import& op) {
  const Value x = real_input(op, 0);
  const int axis = op.axis("axis", -1);
  const Axes axes = axis_range(axis, op.attribute<int64_t>("opset") < 13 ? x.rank() : axis + 1);
  return requantized(op, op.graph().add(ir::op::Softmax{axes}, {x}), 3);
}

Item qlinear_concat(Import& op) {
  Items parts;
  for (int i = 2; i < op.input_count(); i += 3) parts.emplace_back(real_input(op, i));
  return requantized(op, op.import_as("Concat", parts)[0].value, 0, 2);
}

Item qlinear_where(Import& op) {
  return requantized(op, select(op.input(0), real_input(op, 1), real_input(op, 4)), 7, 1);
}

Value with_bias(Import& op, Value sums, Value scale, int position, DataType type) {
  const Value y = cast(sums, DataType::float32) * scale;
  return cast(op.has_input(position) ? y + read_parameter(op, position) : y, type);
}

Value dynamic_quantize_matmul(Import& op) {
  expect_valid(op.input(0).rank() > 0, "a scalar is not a matrix");
  const Quantized left = quantize_dynamically(widen(op.input(0)));
  return with_bias(op, integer_product(op, {left.codes, left.zero}, 3),
                   left.scale * cast(op.input(2), DataType::float32), 4, op.input(0).element());
}

Value matmul_integer_to_float(Import& op) {
  const Value left = byte_input(op, 0);
  return with_bias(op, integer_product(op, {left, parameter(op, 4, left, -2)}, 5),
                   parameter(op, 2, left, -2) * cast(op.input(3), DataType::float32), 6,
                   op.input(2).element());
}

/// The first `count` codes of each row of bytes, which start in the lowest bits.
Value split_bytes(Value bytes, int bits, Dim count) {
  if (bits == 8) return slice(bytes, 1, 0, count);
  Values parts;
  for (int bit = 0; bit < 8; bit += bits)
    parts.push_back(with_axis(bytes / (1 << bit) & scalar(bytes, (1 << bits) - 1), 2));
  return slice(reshape(concat(parts, 2), {bytes.size(0), bytes.size(1) * (8 / bits)}), 1, 0, count);
}

Value matmul_n_bits(Import& op) {
  const auto bits = static_cast<int>(std::clamp<int64_t>(op.integer("bits", 4), 0, 64));
  if (bits != 2 && bits != 4 && bits != 8)
    fail(ErrorCode::unsupported, "weights of {} bits are not supported", bits);
  if (op.has_input(4) || op.flag("weight_prepacked"))
    fail(ErrorCode::unsupported, "g_idx and prepacked weights are not supported");
  op.ignore({"accuracy_level"});  // it allows less precision than is used
  const auto n = op.attribute<int64_t>("N");
  const auto k = op.attribute<int64_t>("K");
  const auto block = op.attribute<int64_t>("block_size");
  expect_valid(
      n > 0 && k > 0 && block > 0 && block % 8 == 0 && op.input(1).element() == DataType::uint8,
      "{} weights of {} by {} cannot be in blocks of {}", op.input(1).element(), k, n, block);

  const Dims blocks{n, ceil_div(k, block)};
  Value codes = reshape(op.input(1), {n, blocks[1] * (block / 8) * bits});
  const int stored_bits = std::max(bits, 4);
  if (bits == 2) {
    const Value pairs = split_bytes(codes, 4, 2 * codes.size(1));
    codes = (pairs & scalar(pairs, 3)) + pairs / 4 * 16;
  }
  Values operands{slice(codes, 1, 0, ceil_div(k, 8 / stored_bits)), reshape(op.input(2), blocks)};
  if (op.has_input(3) && op.input(3).element() == DataType::uint8) {
    const Value bytes = reshape(op.input(3), {n, ceil_div(blocks[1], 8 / bits)});
    operands.push_back(split_bytes(bytes, bits, blocks[1]));
  } else if (op.has_input(3) || bits == 2) {
    operands.push_back(op.has_input(3) ? reshape(op.input(3), blocks)
                                       : filled(op.graph(), DataType::uint8, 2, blocks));
  }
  const Value x = op.input(0);
  const Value weights =
      op.graph().add(ir::op::Unpack{x.element(), stored_bits, k, block}, operands);
  const Value y = matmul(x, transpose_matrices(weights));
  return op.has_input(5) ? y + op.input(5) : y;
}

auto same_as(const char* type) {
  return [=](Import& op) {
    return op.import_as(type, op.has_input(2) ? op.items() : Items{op.item(0), op.item(1)});
  };
}

}  // namespace

Operators quantized_layer_operators() {
  return {
      {"ConvInteger", conv_integer},
      {"MatMulInteger", matmul_integer},
      {"QLinearConv", qlinear_conv},
      {"QLinearMatMul", qlinear_matmul},
  };
}

Operators microsoft_quantized_operators() {
  return {
      {"com.microsoft.DequantizeLinear", same_as("DequantizeLinear")},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float},
      {"com.microsoft.MatMulNBits", matmul_n_bits},
      {"com.microsoft.QGemm", quantized_gemm},
      {"com.microsoft.QLinearAdd", qlinear_binary(Function::add)},
      {"com.microsoft.QLinearAveragePool", qlinear_unary("AveragePool")},
      {"com.microsoft.QLinearConcat", qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", qlinear_unary("GlobalAveragePool")},
      {"com.microsoft.QLinearLeakyRelu", qlinear_unary("LeakyRelu")},
      {"com.microsoft.QLinearMul", qlinear_binary(Function::multiply)},
      {"com.microsoft.QLinearSigmoid", qlinear_unary("Sigmoid")},
      {"com.microsoft.QLinearSoftmax", qlinear_softmax},
      {"com.microsoft.QLinearWhere", qlinear_where},
      {"com.microsoft.QuantizeLinear", same_as("QuantizeLinear")},
  };
}

}  // namespace taut::onnx
