// The operators that ONNX Runtime's quantizers write. Most are an ordinary one between dequantize
// and quantize nodes.
#include "onnx/operators/common/convolution.h"
#include "onnx/operators/common/narrow_types.h"
#include "onnx/operators/common/quantization.h"

namespace taut::onnx {
namespace {

Item quantized_gemm(Import& op) {
  const Value right = real_input(op, 3, op.flag("transB") ? 0 : 1);
  Value y = op.import_as("Gemm", {real_input(op, 0), right})[0].value;
  if (op.has_input(6)) y = y + real_bias(op, 6) * op.real("alpha", 1);
  return op.has_input(7) ? requantized(op, y, 7) : y;
}

auto qlinear_unary(const std::function<Value(Import&, Value)>& body) {
  return [=](Import& op) {
    const bool moves = op.flag("channels_last");
    const Value x = real_input(op, 0);
    const Value y = body(op, moves ? channels_first(x) : x);
    return requantized(op, moves ? channels_last(y) : y, 3);
  };
}

auto qlinear_unary(const char* type) {
  return qlinear_unary([=](Import& op, Value x) { return op.import_as(type, {x})[0].value; });
}

/// Unlike AveragePool, it counts as padding what ceil_mode adds.
Value qlinear_average_pool(Import& op, Value x) {
  if (!op.flag("ceil_mode") || !op.flag("count_include_pad"))
    return op.import_as("AveragePool", {x})[0].value;
  const Dims size = to_dims(op.attribute<Shape>("kernel_shape"));
  const ir::Window window = round_up_windows(op, x.shape(), read_window(op, x.shape(), size));
  return op.graph().add(ir::op::WindowReduce{Reduction::sum, window}, {x}) /
         static_cast<double>(product(size).offset());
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

Value with_bias(Import& op, Value accumulators, Value scale, int position, DataType type) {
  const Value y = cast(accumulators, DataType::float32) * scale;
  return cast(op.has_input(position) ? y + read_parameter(op, position) : y, type);
}

Value dynamic_quantize_matmul(Import& op) {
  expect_valid(op.input(0).rank() > 0, "a scalar is not a matrix");
  const Quantized left = quantize_dynamically(widen(op.input(0)));
  return with_bias(op, integer_product(op, {left.values, left.zero}, 3),
                   left.scale * cast(op.input(2), DataType::float32), 4, op.input(0).element());
}

/// The scales repeat as in a plain Mul, whose operands the optimiser may have taken in either
/// order.
Value matmul_integer_to_float(Import& op) {
  const Value left = byte_input(op, 0);
  return with_bias(op, integer_product(op, {left, parameter(op, 4, left, -2)}, 5),
                   read_parameter(op, 2) * read_parameter(op, 3), 6, op.input(2).element());
}

/// The first `count` values of each row of bytes, which start in the lowest bits.
Value split_bytes(Value bytes, int bits, Dim count) {
  if (bits == 8) return slice(bytes, 1, 0, count);
  Values parts;
  for (int bit = 0; bit < 8; bit += bits)
    parts.push_back(with_axis(bytes / (1 << bit) & scalar(bytes, (1 << bits) - 1), 2));
  return slice(reshape(concat(parts, 2), {bytes.size(0), bytes.size(1) * (8 / bits)}), 1, 0, count);
}

/// What `unpack` gives when `groups` names the block of each column.
Value unpack_by_groups(const ir::op::Unpack& unpack, const Values& operands, Value groups) {
  groups = with_size(groups, 0, max(groups.size(0), unpack.length), "g_idx is shorter than K");
  const auto by_column = [&](Value given) {
    return cast(gather(given, 1, {slice(groups, 0, 0, unpack.length)}), DataType::float32);
  };
  const Value quantized =
      cast(split_bytes(operands[0], unpack.bits, unpack.length), DataType::float32);
  const Value zero = operands.size() > 2
                         ? by_column(operands[2])
                         : scalar(quantized, unpack.default_zero_point(DataType::uint8));
  return cast((quantized - zero) * by_column(operands[1]), unpack.element);
}

Value matmul_n_bits(Import& op) {
  const auto bits = static_cast<int>(std::clamp<int64_t>(op.integer("bits", 4), 0, 64));
  if (bits != 2 && bits != 4 && bits != 8)
    fail(ErrorCode::unsupported, "weights of {} bits are not supported", bits);
  if (op.flag("weight_prepacked"))
    fail(ErrorCode::unsupported, "prepacked weights are not supported");
  constexpr int64_t kFloat16Accuracy = 2;  // bfloat16 and int8 follow it
  const bool is_approximate = op.integer("accuracy_level", 0) >= kFloat16Accuracy;
  const auto n = op.attribute<int64_t>("N");
  const auto k = op.attribute<int64_t>("K");
  const auto block = op.attribute<int64_t>("block_size");
  expect_valid(
      n > 0 && k > 0 && block > 0 && block % 8 == 0 && op.input(1).element() == DataType::uint8,
      "{} weights of {} by {} cannot be in blocks of {}", op.input(1).element(), k, n, block);

  const Dims blocks{n, ceil_div(k, block)};
  Value quantized = reshape(op.input(1), {n, blocks[1] * (block / 8) * bits});
  const int stored_bits = std::max(bits, 4);
  if (bits == 2) {
    const Value pairs = split_bytes(quantized, 4, 2 * quantized.size(1));
    quantized = (pairs & scalar(pairs, 3)) + pairs / 4 * 16;
  }
  Values operands{slice(quantized, 1, 0, ceil_div(k, 8 / stored_bits)),
                  reshape(op.input(2), blocks)};
  if (op.has_input(3) && op.input(3).element() == DataType::uint8) {
    const Value bytes = reshape(op.input(3), {n, ceil_div(blocks[1], 8 / bits)});
    operands.push_back(split_bytes(bytes, bits, blocks[1]));
  } else if (op.has_input(3) || bits == 2) {
    operands.push_back(op.has_input(3) ? reshape(op.input(3), blocks)
                                       : filled(op.graph(), DataType::uint8, 2, blocks));
  }
  const Value x = op.input(0);
  const ir::op::Unpack unpack{x.element(), stored_bits, k, block, is_approximate};
  const Value weights = op.has_input(4) ? unpack_by_groups(unpack, operands, op.input(4, 1))
                                        : op.graph().add(unpack, operands);
  const Value y = matmul(x, transpose_matrices(weights));
  return op.has_input(5) ? y + op.input(5) : y;
}

/// `split_bytes` along the last of any number of axes.
Value split_last_axis(Value bytes, int bits, Dim count) {
  const Dims outer = sublist(bytes.shape(), 0, bytes.rank() - 1);
  return reshape(split_bytes(reshape(bytes, {product(outer), bytes.size(-1)}), bits, count),
                 concatenated(outer, {count}));
}

/// Only what is gathered is dequantized. An index out of range gives zeros.
Value gather_block_quantized(Import& op) {
  const Item data = op.item(0);
  const int rank = data.value.rank();
  const int axis = normalize_axis(op.integer("gather_axis", 0), rank);
  const int blocked = normalize_axis(op.integer("quantize_axis", 1), rank);
  const auto given_bits = static_cast<int>(std::clamp<int64_t>(op.integer("bits", 4), 0, 64));
  const bool has_bytes = data.element() == DataType::uint8;
  const int bits = has_bytes ? given_bits : 8;  // other types have a code for each element
  expect_valid(bits == 2 || bits == 4 || bits == 8, "weights cannot have {} bits", bits);
  if (axis == blocked || (bits < 8 && blocked != rank - 1)) {
    fail(ErrorCode::unsupported,
         "blocks along the gathered axis, or across packed bytes, are not supported");
  }
  const Dim length = data.value.size(blocked) * (8 / bits);
  const int64_t given_block = op.integer("block_size", 128);
  const Dim block = given_block > 0 ? Dim(given_block) : max(length, 1);
  const Dim blocks = ceil_div(length, block);
  const Value scales = op.input(2, rank);
  expect_valid(scales.size(blocked) == blocks, "{} blocks cannot have {} scales", blocks,
               scales.size(blocked));

  const Value given = reshape(cast(op.input(1), DataType::int64), {op.input(1).type().count()});
  const Value count = ir::sizes(op.graph(), {data.value.size(axis)}, {});
  const Value is_inside = less_equal(-count, given) & less(given, count);
  const auto chosen = [&](Value table) {
    return table.size(axis) == 1 ? table : gather(table, axis, {select(is_inside, given, 0)});
  };
  const auto codes = [&](const Item& item, Dim wanted) {
    const Value rows = chosen(item.value);
    return Item(bits < 8 ? split_last_axis(rows, bits, wanted) : rows, item.narrow);
  };
  const Value block_of = iota(op.graph(), length) / ir::sizes(op.graph(), {block}, {});
  const Value scale = gather(cast(chosen(scales), DataType::float32), blocked, {block_of});
  const Value zero =
      op.has_input(3)
          ? gather(cast(decode(codes(op.item(3), blocks)), DataType::float32), blocked, {block_of})
          : scalar(scale, has_bytes ? 1 << (bits - 1) : 0);
  const Value y = select(along_axis(is_inside, axis, rank),
                         dequantize_item(codes(data, length), scale, zero), 0);
  const Dims before = concatenated(sublist(y.shape(), 0, axis), op.input(1).shape());
  return cast(reshape(y, concatenated(before, sublist(y.shape(), axis + 1, rank))),
              scales.element());
}

/// Input `position`, with its scale and its zero point, for each column or for all, at other
/// inputs.
Item real_weights(Import& op, int position, int scale, int zero) {
  if (!op.has_input(position)) {
    op.ignore_inputs({scale, zero});
    return {};
  }
  const Value quantized = op.input(position);
  return dequantize_item(quantized, parameter(op, scale, quantized, -1),
                         parameter(op, zero, quantized, -1));
}

Items quantized_attention(Import& op) {
  Items results = op.import_as("com.microsoft.Attention",
                               {real_weights(op, 0, 3, 6), real_weights(op, 1, 4, 7), op.item(2),
                                op.optional_item(5), op.optional_item(8)});
  results[0] = cast(results[0].value, op.input(2).element());
  return results;
}

Items quantized_embedding(Import& op) {
  Items inputs{op.item(0), op.optional_item(1)};
  for (int i = 0; i < 5; ++i) inputs.push_back(real_weights(op, 2 + i, 8 + i, 13 + i));
  inputs.push_back(op.optional_item(7));
  return op.import_as("com.microsoft.EmbedLayerNormalization", inputs);
}

/// Only its weights are rounded. They are [directions, inputs, gates], with scales by direction.
Items dynamic_quantize_lstm(Import& op) {
  Items inputs = transformed(axis_range(0, 8), [&](int i) { return op.optional_item(i); });
  for (const int i : {1, 2}) {
    const auto lined_up = [&](int position) {
      const Value given = read_parameter(op, position);
      return given.rank() == 2 ? with_axis(given, 1) : parameter(op, position, op.input(i, 3), 0);
    };
    inputs[i] = transpose_matrices(
        dequantize_item(op.input(i, 3), lined_up(6 + 2 * i), lined_up(7 + 2 * i)));
  }
  return op.import_as("LSTM", inputs);
}

auto same_as(const char* type) {
  return [=](Import& op) {
    return op.import_as(type, {op.item(0), op.item(1), op.optional_item(2)});
  };
}

}  // namespace

Operators microsoft_quantized_operators() {
  return {
      {"com.microsoft.DequantizeLinear", same_as("DequantizeLinear")},
      {"com.microsoft.DynamicQuantizeLSTM", dynamic_quantize_lstm},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul},
      {"com.microsoft.GatherBlockQuantized", gather_block_quantized},
      {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float},
      {"com.microsoft.MatMulNBits", matmul_n_bits},
      {"com.microsoft.QAttention", quantized_attention},
      {"com.microsoft.QEmbedLayerNormalization", quantized_embedding},
      {"com.microsoft.QGemm", quantized_gemm},
      {"com.microsoft.QLinearAdd", qlinear_binary(Function::add)},
      {"com.microsoft.QLinearAveragePool", qlinear_unary(qlinear_average_pool)},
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
