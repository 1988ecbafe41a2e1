// The operators that ONNX Runtime's optimiser leaves in exported transformers.
#include <utility>

#include "onnx/attending.h"

namespace taut::onnx {
namespace {

void refuse_input(Import& op, int position, std::string_view name) {
  if (op.has_input(position)) fail(ErrorCode::unsupported, "its input {} is not supported", name);
}

void refuse_flag(Import& op, const char* name) {
  if (op.flag(name)) fail(ErrorCode::unsupported, "{} is not supported", name);
}

Value plus_input(Import& op, Value x, int position) {
  return op.has_input(position) ? x + cast(op.input(position), x.element()) : x;
}

auto biased(Function activation) {
  return [=](Import& op) {
    return cast(map(activation, {plus_input(op, widen(op.input(0)), 1)}), op.input(0).element());
  };
}

Value quick_gelu(Import& op) {
  const Value x = widen(op.input(0));
  return cast(x * map(Function::sigmoid, {x * op.real("alpha", 1.702F)}), op.input(0).element());
}

Value fused_matmul(Import& op) {
  const auto operand = [&](int position, const char* batch_last, const char* flipped) {
    Value x = op.input(position);
    if (op.flag(batch_last) && x.rank() > 2) x = move_axis(x, 0, x.rank() - 2);
    return op.flag(flipped) && x.rank() > 1 ? transpose_matrices(x) : x;
  };
  return matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB")) *
         op.real("alpha", 1);
}

/// Over the last axis, with the scale at input `position`.
Value normalized(Import& op, Value x, int position, bool centered) {
  expect_valid(x.rank() > 0, "a scalar has no axis to normalise");
  const Value y =
      op.graph().add(ir::op::Normalize{{x.rank() - 1}, op.real("epsilon", 1e-12F), centered}, {x}) *
      cast(op.input(position), x.element());
  return cast(centered ? plus_input(op, y, position + 1) : y, op.input(position).element());
}

auto skip_normalization(bool centered) {
  return [=](Import& op) {
    const Value total = plus_input(op, plus_input(op, widen(op.input(0)), centered ? 4 : 3), 1);
    return Values{normalized(op, total, 2, centered), {}, {}, cast(total, op.input(0).element())};
  };
}

Values embed_layer_normalization(Import& op) {
  const Value ids = op.input(0, 2);
  const auto rows = [&](int table, Value index) {
    return widen(gather(op.input(table, 2), 0, {index}));
  };
  Value total =
      rows(2, ids) + rows(3, op.has_input(8) ? op.input(8) : iota(op.graph(), ids.size(1)));
  if (op.has_input(1)) total = total + rows(4, op.input(1));
  op.ignore({"mask_index_type"});
  const Value lengths = op.has_input(7)
                            ? flattened(sum(cast(equal(op.input(7, 2), 1), DataType::int32), {1}))
                            : filled(op.graph(), DataType::int32, 0, {ids.size(0)});
  return {normalized(op, total, 5, true), lengths, cast(total, op.input(2).element())};
}

/// A vector has each row's end, and then perhaps each row's start. Otherwise 0 hides a key.
void add_padding(Import& op, Attending& a, int position) {
  const double hidden = op.real("mask_filter_value", -10000);
  if (!op.has_input(position)) return;
  const Value mask = cast(op.input(position), DataType::int64);
  const Dim batch = a.query.size(0);
  if (mask.rank() == 2 || mask.rank() == 3)
    return a.allow_only(less(0, with_axis(mask.rank() == 2 ? with_axis(mask, 1) : mask, 1)),
                        hidden);
  if (mask.rank() != 1)
    fail(ErrorCode::unsupported, "a mask of shape {} is not supported", mask.shape());
  const bool has_starts = mask.size(0) == 2 * batch;
  const Value rows = reshape(mask, {has_starts ? 2 : 1, batch, 1, 1, 1});
  const Value before_end = less(a.key_positions(), pick(rows, 0, 0));
  a.allow_only(
      has_starts ? before_end & less_equal(pick(rows, 0, 1), a.key_positions()) : before_end,
      hidden);
}

Values attention(Import& op) {
  refuse_flag(op, "do_rotary");
  refuse_flag(op, "past_present_share_buffer");
  op.ignore({"rotary_embedding_dim"});
  const Value all = plus_input(op, matmul(op.input(0, 3), op.input(1, 2)), 2);
  const Dims widths = op.has_attribute("qkv_hidden_sizes")
                          ? to_dims(op.attribute<Shape>("qkv_hidden_sizes"))
                          : Dims(3, all.size(2) / 3);
  expect_valid(widths.size() == 3, "qkv_hidden_sizes is {}", widths);
  const auto part = [&](Dim start, Dim width) {
    return split_heads(slice(all, 2, start, width), op.attribute<int64_t>("num_heads"));
  };
  Attending a{part(0, widths[0]), part(widths[0], widths[1]),
              part(widths[0] + widths[1], widths[2]), op.real("scale", 0)};
  if (op.has_input(4)) a.follow(pick(op.input(4, 5), 0, 0), pick(op.input(4), 0, 1));
  add_padding(op, a, 3);
  if (op.has_input(5)) a.add_bias(op.input(5));
  a.causal = op.flag("unidirectional");
  return {join_heads(a.result()),
          op.wants_output(1) ? concat({with_axis(a.key, 0), with_axis(a.value, 0)}, 0) : Value()};
}

Values multi_head_attention(Import& op) {
  refuse_input(op, 8, "past_sequence_length");
  refuse_input(op, 9, "cache_indirection");
  const auto heads = op.attribute<int64_t>("num_heads");
  Dim used = 0;  // of the bias
  const auto operand = [&](int i) {
    // The last of those that are given may hold the rest, as [batch, position, heads, part, size].
    const int given = op.has_input(i) ? i : (op.has_input(1) ? 1 : 0);
    const Value x = op.input(given);
    const Value split = x.rank() == 5 ? transpose(pick(x, 3, i - given), {0, 2, 1, 3})
                                      : (x.rank() == 4 ? x : split_heads(x, heads));
    const Dim width = heads * split.size(3);
    const Dim start = std::exchange(used, used + width);
    if (!op.has_input(3) || x.rank() == 4) return split;
    return split + reshape(slice(op.input(3, 1), 0, start, width), {heads, 1, split.size(3)});
  };
  Attending a{operand(0), operand(1), operand(2), op.real("scale", 0)};
  a.follow(op.optional_input(6), op.optional_input(7));
  add_padding(op, a, 4);
  if (op.has_input(5)) a.add_bias(op.input(5));
  a.causal = op.flag("unidirectional");
  return {join_heads(a.result()), a.key, a.value};
}

/// The cache holds each row's tokens from its start, so the new ones go after that row's own.
Value extend_cache(Value past, Value fresh, Value first_new, Dim capacity) {
  const Value offset = iota(fresh.graph(), capacity, 2, 4) - first_new;
  const Value source = maximum(minimum(offset, number(fresh.graph(), fresh.size(2) - 1)), 0);
  const Value placed = take_along(
      fresh, 2, broadcast_to(source, {fresh.size(0), fresh.size(1), capacity, fresh.size(3)}));
  const Value old = past ? select(less(offset, 0), pad_axis(past, 2, 0, capacity - past.size(2)), 0)
                         : scalar(fresh, 0);
  return select(equal(offset, source), placed, old);
}

Values group_query_attention(Import& op) {
  refuse_flag(op, "smooth_softmax");
  refuse_flag(op, "qk_output");
  refuse_input(op, 11, "head_sink");
  const auto heads = op.attribute<int64_t>("num_heads");
  const auto key_heads = op.attribute<int64_t>("kv_num_heads");
  const Value packed = op.has_input(1) ? Value() : split_heads(op.input(0), heads + 2 * key_heads);
  const auto operand = [&](int i, int64_t first, int64_t count) {
    return packed ? slice(packed, 1, first, count) : split_heads(op.input(i), count);
  };
  Attending a{operand(0, 0, heads), operand(1, heads, key_heads),
              operand(2, heads + key_heads, key_heads), op.real("scale", 0), op.real("softcap", 0)};

  const Dim total = op.size(6);
  const Value length = along_axis(cast(op.input(5), DataType::int64), 0, 4) + 1;
  const Value first_new = maximum(length - number(op.graph(), a.query.size(2)), 0);
  const Value position = first_new + a.query_positions();
  const bool interleaved = op.flag("rotary_interleaved");
  if (op.flag("do_rotary")) {
    const Value rows = op.has_input(9) ? with_axis(op.input(9, 2), 1) : without_axis(position, 3);
    for (Value* x : {&a.query, &a.key})
      *x = rotate(*x, gather(op.input(7, 2), 0, {rows}), gather(op.input(8, 2), 0, {rows}),
                  interleaved);
  }
  const Dim capacity = op.has_input(3) ? max(total, op.input(3, 4).size(2)) : total;
  a.key = extend_cache(op.optional_input(3), a.key, first_new, capacity);
  a.value = extend_cache(op.optional_input(4), a.value, first_new, capacity);

  Value visible = less_equal(a.key_positions(), position) & less(a.key_positions(), length);
  if (const int64_t window = op.integer("local_window_size", -1); window >= 0)
    visible = visible & less(position - a.key_positions(), static_cast<double>(window));
  a.allow_only(visible);
  if (op.has_input(10))
    a.add_bias(pad_axis(op.input(10, 4), 3, 0, capacity - op.input(10).size(3)));
  return {join_heads(a.result()), a.key, a.value};
}

Value rotary_embedding(Import& op) {
  refuse_flag(op, "is_packed_batching");
  op.ignore(
      {"scale", "rotary_embedding_dim"});  // the tables tell the second, and already hold the first
  const Value x = op.input(0);
  const int64_t count = op.integer("num_heads", 0);
  const int64_t implied = (x.size(-1) / (2 * op.input(2, 2).size(1))).constant().value_or(0);
  const Value heads = x.rank() == 4 ? x : split_heads(x, count != 0 ? count : implied);
  const Value ids = op.input(1);
  const Value rows = with_axis(
      ids.rank() == 2 ? ids : iota(op.graph(), heads.size(2), 1, 2) + reshape(ids, {}), 1);
  const Value result = rotate(heads, gather(op.input(2), 0, {rows}),
                              gather(op.input(3, 2), 0, {rows}), op.flag("interleaved"));
  return x.rank() == 4 ? result : join_heads(result);
}

}  // namespace

Operators microsoft_operators() {
  return {
      {"com.microsoft.Attention", attention},
      {"com.microsoft.BiasGelu", biased(Function::gelu)},
      {"com.microsoft.EmbedLayerNormalization", embed_layer_normalization},
      {"com.microsoft.FastGelu", biased(Function::gelu_tanh)},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", biased(Function::gelu)},
      {"com.microsoft.GroupQueryAttention", group_query_attention},
      {"com.microsoft.MultiHeadAttention", multi_head_attention},
      {"com.microsoft.QuickGelu", quick_gelu},
      {"com.microsoft.RotaryEmbedding", rotary_embedding},
      {"com.microsoft.SkipLayerNormalization", skip_normalization(true)},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_normalization(false)},
  };
}

}  // namespace taut::onnx
